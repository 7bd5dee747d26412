// Errors: an exception for set-up, and a fixed-size status for the per-job path.
#pragma once

#include <array>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <sstream>
#include <stdexcept>
#include <string>

namespace framering {

/// The numbers are those of `framering_status` in the C ABI and of the wire protocol.
enum class Code : std::int32_t {
  ok = 0,
  timeout = 1,      ///< Nothing happened in the time allowed.
  cancelled = 2,    ///< Another thread called `cancel`.
  interrupted = 3,  ///< A signal handler ran during the wait.
  invalid = 4,      ///< A wrong argument, parameter, name or file.
  shape = 5,        ///< An array's shape does not fit.
  dtype = 6,        ///< An array's element type does not fit.
  limit = 7,        ///< A quota or a limit of the device would be exceeded.
  unavailable = 8,  ///< No daemon answers.
  denied = 9,       ///< This user may not do that.
  version = 10,     ///< Client and daemon have no protocol in common.
  protocol = 11,    ///< The other side broke the protocol.
  device = 12,      ///< The device or a kernel failed.
  system = 13,      ///< A system call failed.
  skipped = 14,     ///< A newer job replaced this one.
  misuse = 15,      ///< The call is not allowed in this state.
};

/// Streams its arguments into one string.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  text.precision(10);
  (text << ... << parts);
  return text.str();
}

/// "a, b or c".
template <typename Range>
std::string list_of(const Range& items, const char* last_separator = " or ") {
  std::string text;
  std::size_t left = std::size(items);
  for (const auto& item : items) {
    --left;
    text += concat(item, left > 1 ? ", " : left == 1 ? last_separator : "");
  }
  return text;
}

/// "1.5 GiB".
inline std::string format_bytes(double bytes) {
  constexpr std::array units{"bytes", "KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.size(); ++unit) {
    bytes /= 1024;
  }
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), "%.4g %s", bytes, units[unit]);
  return text.data();
}

class Error : public std::runtime_error {
 public:
  template <typename... Parts>
  explicit Error(Code code, const Parts&... parts) : std::runtime_error(concat(parts...)), code_(code) {}

  [[nodiscard]] Code code() const noexcept { return code_; }

 private:
  Code code_;
};

/// An outcome that allocates nothing. A longer message is cut.
class [[nodiscard]] Status {
 public:
  static constexpr std::size_t max_message = 256;

  Status() { message_[0] = '\0'; }

  [[gnu::format(printf, 2, 3)]] static Status failure(Code code, const char* format, ...) {
    Status status;
    status.code_ = code;
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(status.message_.data(), max_message, format, arguments);
    va_end(arguments);
    return status;
  }

  [[nodiscard]] bool ok() const { return code_ == Code::ok; }
  [[nodiscard]] Code code() const { return code_; }
  [[nodiscard]] const char* message() const { return message_.data(); }

  void throw_if_failed() const {
    if (!ok()) {
      throw Error(code_, message());
    }
  }

 private:
  Code code_ = Code::ok;
  std::array<char, max_message> message_;
};

}  // namespace framering
