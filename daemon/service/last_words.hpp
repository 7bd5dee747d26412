// How the daemon dies when the device is ruined or a kernel crashes: it notes what was in flight, tells systemd, and
// skips all clean-up, which could hang.
#pragma once

#include "daemon/engine/engine.hpp"

namespace framering::service {

/// Differs from the 1 of a failed start, so that the service restarts at once.
inline constexpr int fault_exit_status = 70;

/// While it exists, it also handles the signals of a crash. There is at most one.
class LastWords {
 public:
  LastWords(int crash_note, const engine::Engine& engine);
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;
  ~LastWords();

  /// Any thread may call it, also when there is no `LastWords`.
  [[noreturn]] static void die(const char* reason);
};

}  // namespace framering::service
