// A `frameringd` for one command alone.
#pragma once

#include <string>
#include <vector>

#include "ipc/wire/system.hpp"

namespace framering::cli {

/// A keeper process stands between the command and the daemon. However the command ends, even by SIGKILL, the keeper
/// stops the daemon and removes its folder.
class PrivateDaemon {
 public:
  /// Starts it with these arguments and a socket of its own. It does not answer yet.
  explicit PrivateDaemon(std::vector<std::string> arguments);
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  ~PrivateDaemon();

  [[nodiscard]] std::string socket() const { return folder_ + "/control.sock"; }
  /// The error holds the end of its log.
  void throw_if_ended() const;

 private:
  std::string folder_;
  Fd log_;
  pid_t keeper_ = -1;
};

}  // namespace framering::cli
