#include "daemon/service/quarantine.hpp"

#include <fcntl.h>

#include <framering/text.hpp>
#include <fstream>

#include "daemon/service/log.hpp"
#include "ipc/wire/message.hpp"

namespace framering::service {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Identity, user, id, pipeline)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Quarantine::Case, channel, end, verdict)

namespace {

/// The oldest are forgotten beyond this.
constexpr std::size_t most_cases = 256;

}  // namespace

std::string Identity::line() const { return wire::to_text(*this); }

Quarantine::Quarantine(const std::filesystem::path& stem) : file_(stem.string() + ".faults") {
  const std::string note = stem.string() + ".crash";
  try {
    if (std::ifstream saved(file_); saved) {
      wire::Json::parse(saved).at("cases").get_to(cases_);
    }
    read_crash_note(note);
  } catch (const wire::Json::exception& error) {
    log::warning(concat("the record of earlier faults is damaged, and part of it is ignored: ", error.what()));
  }
  save();
  crash_note_ =
      Fd(check_system(open(note.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600),
                      ("cannot open " + note).c_str()));
}

void Quarantine::read_crash_note(const std::filesystem::path& path) {
  std::ifstream note(path);
  std::string reason;
  std::getline(note, reason);
  std::uint64_t end = 0;
  bool alone = false;
  for (std::string line; note >> end >> alone && std::getline(note, line);) {
    const Identity channel = wire::Json::parse(line);
    const auto earlier =
        std::find_if(cases_.begin(), cases_.end(), [&](const Case& one) { return one.channel == channel; });
    Case& found = earlier != cases_.end() ? *earlier : cases_.emplace_back(Case{channel});
    found.end = std::max(found.end, end);
    found.verdict = alone ? reason : "";
    log::write(alone ? log::Level::error : log::Level::warning,
               concat("pipeline ", quote(channel.pipeline), " of user ", channel.user,
                      alone ? " ruined the device while running alone, and is refused until a reload: "
                            : " was in flight at a fault, and those jobs will run one at a time: ",
                      reason),
               {{"FRAMERING_PIPELINE", channel.pipeline}, {"FRAMERING_PRODUCER_UID", concat(channel.user)}});
  }
  cases_.erase(cases_.begin(), cases_.end() - static_cast<std::ptrdiff_t>(std::min(cases_.size(), most_cases)));
}

void Quarantine::save() const {
  std::error_code error;
  if (cases_.empty()) {
    std::filesystem::remove(file_, error);
    return;
  }
  const std::string draft = file_.string() + ".new";
  std::ofstream(draft) << wire::to_text({{"version", 1}, {"cases", cases_}}) << '\n';
  std::filesystem::rename(draft, file_, error);
  if (error) {
    log::warning(concat("cannot save ", file_.string(), ": ", error.message()));
  }
}

std::uint64_t Quarantine::admit(const Identity& channel, bool resumed) const {
  std::uint64_t end = 0;
  for (const Case& one : cases_) {
    // The user's other channels of that pipeline were running before the fault, and may go on.
    const bool same_pipeline = one.channel.user == channel.user && one.channel.pipeline == channel.pipeline;
    if (!one.verdict.empty() && (one.channel == channel || (same_pipeline && !resumed))) {
      throw Error(Code::device, "pipeline ", quote(channel.pipeline),
                  " is refused, because one of its jobs stopped the daemon (", one.verdict,
                  "); mend it, then run `framering reload`");
    }
    end = one.channel == channel ? one.end : end;
  }
  return end;
}

void Quarantine::pardon_all() {
  std::erase_if(cases_, [](const Case& one) { return !one.verdict.empty(); });
  save();
}

}  // namespace framering::service
