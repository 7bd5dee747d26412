// Child processes and scratch folders that never outlive their test.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace framering::test {

/// Long enough for a loaded machine under a sanitizer. Only a failing test waits it out.
inline constexpr std::chrono::seconds patience{60};

/// Polls until the condition holds. False if it never does.
bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds limit = patience);

/// A program beside the running one, or else on PATH.
std::filesystem::path find_program(const std::string& name);

std::string read_file(const std::filesystem::path& path);

class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  /// Returns the file's path.
  std::filesystem::path write(const std::string& name, const std::string& text) const;

 private:
  std::filesystem::path path_;
};

/// Killed when destroyed.
class Process {
 public:
  /// Runs a program. `environment` has NAME=VALUE entries to add; both output streams are appended to `log`, if given.
  Process(const std::vector<std::string>& command, const std::vector<std::string>& environment,
          const std::filesystem::path& log);
  /// Runs a function in a forked child, whose exit status is what it returns, or 99 if it throws.
  explicit Process(const std::function<int()>& body);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number) const;
  /// The exit status, or 128 plus the signal. Nothing while it runs.
  std::optional<int> status();
  /// Waits for the status; -1 if the process is still running after `limit`.
  int wait(std::chrono::milliseconds limit = patience);

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
};

struct ProcessUsage {
  /// Of all its threads that still run.
  double cpu_seconds = 0;
  /// How often any of them was given a core.
  long wake_ups = 0;
  long descriptors = 0;
  long mappings_of_clients = 0;
  long anonymous_kib = 0;
};
ProcessUsage usage_of(pid_t pid);

}  // namespace framering::test
