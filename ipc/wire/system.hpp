// Owners for descriptors and mappings, and the clock.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <ctime>
#include <framering/error.hpp>
#include <system_error>
#include <utility>

namespace framering {

inline std::int64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// When a wait must end. A negative time-out never does.
class Deadline {
 public:
  explicit Deadline(std::int64_t timeout_ns)
      : at_ns_(timeout_ns < 0 || timeout_ns > never / 2 ? never
               : timeout_ns == 0                        ? 0
                                                        : now_ns() + timeout_ns) {}

  /// -1 without a limit.
  [[nodiscard]] std::int64_t left_ns() const {
    return at_ns_ == never ? -1 : at_ns_ == 0 ? 0 : std::max<std::int64_t>(at_ns_ - now_ns(), 0);
  }
  /// For poll: rounded up, and at most a day.
  [[nodiscard]] int left_ms() const {
    const std::int64_t left = left_ns();
    return left < 0 ? -1 : static_cast<int>(std::min<std::int64_t>((left + 999'999) / 1'000'000, 86'400'000));
  }
  [[nodiscard]] bool passed() const { return left_ns() == 0; }

 private:
  static constexpr std::int64_t never = INT64_MAX;
  std::int64_t at_ns_;
};

inline std::string errno_text(int number = errno) { return std::generic_category().message(number); }

/// Returns a system call's result, or throws if it is negative.
template <typename T>
T check_system(T result, const char* what) {
  if (result < 0) {
    const int number = errno;
    const bool exhausted = number == ENOMEM || number == EMFILE || number == ENFILE || number == ENOSPC;
    throw Error(exhausted ? Code::limit : Code::system, what, ": ", errno_text(number));
  }
  return result;
}

class Fd {
 public:
  Fd() = default;
  explicit Fd(int descriptor) : descriptor_(descriptor) {}
  Fd(Fd&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    Fd taken(std::move(other));
    std::swap(descriptor_, taken.descriptor_);
    return *this;
  }
  ~Fd() {
    if (descriptor_ >= 0) {
      close(descriptor_);
    }
  }

  [[nodiscard]] int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }

 private:
  int descriptor_ = -1;
};

/// A `memfd` of this process's own making: filled, sealed against resizing, and mapped.
class SealedMemory {
 public:
  SealedMemory() = default;
  SealedMemory(const char* name, std::size_t bytes, std::size_t alignment = 0);
  SealedMemory(SealedMemory&& other) noexcept { swap(other); }
  SealedMemory& operator=(SealedMemory&& other) noexcept {
    SealedMemory(std::move(other)).swap(*this);
    return *this;
  }
  ~SealedMemory();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] int fd() const { return file_.get(); }

 private:
  void swap(SealedMemory& other) noexcept;

  Fd file_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  void* reservation_ = nullptr;
  std::size_t reserved_bytes_ = 0;
};

/// An epoll set, level-triggered.
class Poller {
 public:
  Poller();
  void add(int descriptor, std::uint32_t events, std::uint64_t key = 0) const;
  void modify(int descriptor, std::uint32_t events, std::uint64_t key) const;
  /// Closing alone is not enough: a forked child may hold the same socket.
  void remove(int descriptor) const;
  [[nodiscard]] int fd() const { return set_.get(); }

 private:
  Fd set_;
};

/// An eventfd that stays inside the process.
class Bell {
 public:
  Bell();
  /// Safe in a signal handler.
  void ring() const noexcept;
  void silence() const noexcept;
  [[nodiscard]] int fd() const { return event_.get(); }

 private:
  Fd event_;
};

/// A timerfd.
class Alarm {
 public:
  Alarm();
  /// Setting or clearing it also makes it unreadable.
  void set(std::int64_t after_ns) const;
  void clear() const;
  [[nodiscard]] int fd() const { return timer_.get(); }

 private:
  Fd timer_;
};

}  // namespace framering
