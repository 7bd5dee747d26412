// Finds out which job ruined the device, across restarts. A dying daemon notes what was in flight. The next one runs
// those jobs one at a time; if it dies of one, the one after refuses that user's pipeline until a reload.
#pragma once

#include <filesystem>
#include <vector>

#include "ipc/wire/system.hpp"

namespace framering::service {

struct Identity {
  uid_t user = 0;
  /// The channel's, chosen by its client.
  std::string id;
  std::string pipeline;

  /// One line of JSON.
  [[nodiscard]] std::string line() const;
  bool operator==(const Identity&) const = default;
};

class Quarantine {
 public:
  struct Case {
    Identity channel;
    /// The ring position after its last job in flight.
    std::uint64_t end = 0;
    /// Empty for a suspect; for a culprit, what happened.
    std::string verdict;
  };

  /// Reads what earlier daemons left at `stem` + ".crash" and ".faults".
  explicit Quarantine(const std::filesystem::path& stem);

  /// Throws if the pipeline is refused. Otherwise returns the ring position before which jobs must run alone.
  [[nodiscard]] std::uint64_t admit(const Identity& channel, bool resumed) const;
  void pardon_all();
  [[nodiscard]] const std::vector<Case>& cases() const { return cases_; }

  /// Open and empty. The note is a line with the reason, then `Engine::write_flights`.
  [[nodiscard]] int crash_note() const { return crash_note_.get(); }

 private:
  void read_crash_note(const std::filesystem::path& path);
  void save() const;

  std::filesystem::path file_;
  std::vector<Case> cases_;
  Fd crash_note_;
};

}  // namespace framering::service
