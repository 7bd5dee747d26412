// Tells a forked child from the process that made the guard, without a system call or an atfork handler.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <framering/error.hpp>

namespace framering::client {

class ForkGuard {
 public:
  ForkGuard() {
    void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED && madvise(page, 1, MADV_WIPEONFORK) == 0) {
      mark_ = static_cast<char*>(page);
      *mark_ = 1;
    } else if (page != MAP_FAILED) {
      munmap(page, 1);
    }
  }
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard() {
    if (mark_ != nullptr) {
      munmap(mark_, 1);
    }
  }

  [[nodiscard]] bool in_child() const { return mark_ != nullptr ? *mark_ == 0 : getpid() != owner_; }

  void check() const {
    if (in_child()) {
      throw Error(Code::misuse, "this was opened by process ", owner_, ", before a fork; open another in the child");
    }
  }

 private:
  pid_t owner_ = getpid();
  char* mark_ = nullptr;
};

}  // namespace framering::client
