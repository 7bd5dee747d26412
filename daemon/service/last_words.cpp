#include "daemon/service/last_words.hpp"

#include <systemd/sd-daemon.h>

#include <csignal>
#include <cstring>
#include <framering/text.hpp>

#include "daemon/service/log.hpp"

namespace framering::service {
namespace {

constexpr std::array crash_signals{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

/// A signal handler can reach nothing but a global.
struct {
  std::atomic<const engine::Engine*> engine = nullptr;
  int note = -1;
  std::atomic_flag dying;
  std::array<struct sigaction, NSIG> earlier_actions{};
} crash;

void write_note(std::initializer_list<const char*> reason) {
  if (const engine::Engine* engine = crash.engine) {
    for (const char* part : reason) {
      [[maybe_unused]] const ssize_t written = write(crash.note, part, std::strlen(part));
    }
    engine->write_flights(crash.note);
  }
}

void on_crash_signal(int number) {
  if (!crash.dying.test_and_set()) {
    write_note({"the daemon got SIG", sigabbrev_np(number), "\n"});
  }
  sigaction(number, &crash.earlier_actions[static_cast<std::size_t>(number)], nullptr);
  raise(number);
}

}  // namespace

LastWords::LastWords(int crash_note, const engine::Engine& engine) {
  crash.note = crash_note;
  crash.engine = &engine;
  struct sigaction action {};
  action.sa_handler = on_crash_signal;
  for (const int number : crash_signals) {
    sigaction(number, &action, &crash.earlier_actions[static_cast<std::size_t>(number)]);
  }
}

LastWords::~LastWords() {
  for (const int number : crash_signals) {
    sigaction(number, &crash.earlier_actions[static_cast<std::size_t>(number)], nullptr);
  }
  crash.engine = nullptr;
}

void LastWords::die(const char* reason) {
  // Every lane meets the same error. One writes the note, and the others must not complete anything meanwhile.
  while (crash.dying.test_and_set()) {
    pause();
  }
  const std::string line = printable(reason);
  write_note({line.c_str(), "\n"});
  sd_notifyf(0, "STATUS=Restarting after a fault: %s", line.c_str());
  log::error("exiting, to be restarted: " + line);
  _exit(fault_exit_status);
}

}  // namespace framering::service
