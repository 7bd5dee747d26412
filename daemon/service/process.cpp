#include "daemon/service/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <framering/text.hpp>
#include <fstream>
#include <thread>

#include "daemon/service/log.hpp"

namespace framering::service {
namespace {

/// "PID START_TIME", which no later process shares.
std::string process_identity(pid_t pid) {
  std::string line;
  std::getline(std::ifstream(concat("/proc/", pid, "/stat")), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  constexpr int fields_up_to_start_time = 20;
  std::string start_time;
  for (int field = 0; field < fields_up_to_start_time; ++field) {
    fields >> start_time;
  }
  return concat(pid, " ", start_time);
}

}  // namespace

void prepare_environment(char** arguments) {
  // A kernel that loads on first use stalls every stream.
  setenv("CUDA_MODULE_LOADING", "EAGER", 0);
  // Streams that share a hardware queue wait for one another.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "16", 0);
  // Otherwise idle OpenMP threads spin.
  if (std::getenv("OMP_WAIT_POLICY") == nullptr) {
    setenv("OMP_WAIT_POLICY", "passive", 1);
    std::error_code ignored;
    execv(std::filesystem::read_symlink("/proc/self/exe", ignored).c_str(), arguments);
  }
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

Fd watch_process(pid_t pid) { return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

Succession::Succession(const std::filesystem::path& lock_file, const std::string& socket)
    : lock_(check_system(open(lock_file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600),
                         ("cannot open " + lock_file.string()).c_str())) {
  const auto holder = [this] {
    std::array<char, 64> text{};
    return std::string(text.data(),
                       static_cast<std::size_t>(std::max<ssize_t>(pread(lock_.get(), text.data(), text.size(), 0), 0)));
  };
  // A daemon that was just killed, or is stopping, holds the lock a little longer.
  for (const Deadline patience(2'000'000'000); flock(lock_.get(), LOCK_EX | LOCK_NB) != 0;) {
    if (patience.passed()) {
      throw Error(Code::unavailable, "process ", std::strtol(holder().c_str(), nullptr, 10), " already serves ",
                  printable(socket), "; stop it, or choose another --socket");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  const std::string before = holder();
  const auto pid = static_cast<pid_t>(std::strtol(before.c_str(), nullptr, 10));
  Fd process = watch_process(pid);
  if (pid != getpid() && process_identity(pid) == before) {
    predecessor_ = std::move(process);
  }
}

void Succession::await_predecessor() {
  constexpr int patience_ms = 5000;
  for (pollfd exited{predecessor_.get(), POLLIN, 0}; predecessor_ && poll(&exited, 1, patience_ms) <= 0;) {
    log::warning("still waiting for the previous daemon to exit");
  }
  predecessor_ = Fd();
  const std::string identity = process_identity(getpid());
  check_system(ftruncate(lock_.get(), 0), "truncating the lock file");
  check_system(pwrite(lock_.get(), identity.data(), identity.size(), 0), "writing the lock file");
}

}  // namespace framering::service
