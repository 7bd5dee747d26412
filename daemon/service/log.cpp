#include "daemon/service/log.hpp"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <syslog.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include <framering/error.hpp>
#include <framering/text.hpp>

namespace framering::log {
namespace {

bool standard_error_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file {};
  return stream != nullptr && fstat(STDERR_FILENO, &file) == 0 && stream == concat(file.st_dev, ":", file.st_ino);
}

bool send_to_journal(Level level, const std::string& message, const Fields& fields) {
  constexpr std::array priorities{LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERR};
  std::vector<std::string> lines{"MESSAGE=" + message,
                                 concat("PRIORITY=", priorities.at(static_cast<std::size_t>(level))),
                                 "SYSLOG_IDENTIFIER=frameringd"};
  for (const auto& [name, value] : fields) {
    lines.push_back(name + "=" + printable(value));
  }
  std::vector<iovec> parts(lines.size());
  std::transform(lines.begin(), lines.end(), parts.begin(), [](std::string& line) {
    return iovec{line.data(), line.size()};
  });
  return sd_journal_sendv(parts.data(), static_cast<int>(parts.size())) == 0;
}

}  // namespace

void start() {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("frameringd"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e frameringd %l: %v");
}

void set_level(const std::string& name) { spdlog::set_level(spdlog::level::from_str(name)); }

void write(Level level, const std::string& message, const Fields& fields) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  static const bool to_journal = standard_error_is_journal();
  const spdlog::level::level_enum severity = levels.at(static_cast<std::size_t>(level));
  if (!spdlog::should_log(severity)) {
    return;
  }
  const std::string line = printable(message);
  if (!to_journal || !send_to_journal(level, line, fields)) {
    spdlog::default_logger_raw()->log(severity, spdlog::string_view_t(line));
  }
}

}  // namespace framering::log
