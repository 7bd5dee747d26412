#include "ipc/wire/system.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

#include <memory>

namespace framering {

SealedMemory::SealedMemory(const char* name, std::size_t bytes, std::size_t alignment) : SealedMemory() {
  const auto fail = [&](const char* what) {
    const std::string reason = errno_text();
    throw Error(Code::limit, "cannot ", what, " ", format_bytes(static_cast<double>(bytes)),
                " of shared memory: ", reason);
  };
  const auto machine_bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (bytes > machine_bytes) {
    errno = ENOMEM;
    fail("allocate");
  }
  file_ = Fd(check_system(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create"));
  check_system(ftruncate(fd(), static_cast<off_t>(bytes)), "ftruncate");
  // Filling the pages here charges them to this process, and fails now instead of by SIGBUS later.
  while (fallocate(fd(), 0, 0, static_cast<off_t>(bytes)) != 0) {
    if (errno != EINTR) {
      fail("allocate");
    }
  }
  check_system(fcntl(fd(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "sealing shared memory");

  void* place = mmap(nullptr, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (place == MAP_FAILED) {
    fail("map");
  }
  reservation_ = place;
  reserved_bytes_ = bytes + alignment;
  std::size_t room = reserved_bytes_;
  std::align(std::max<std::size_t>(alignment, 1), bytes, place, room);
  if (mmap(place, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd(), 0) == MAP_FAILED) {
    fail("map");
  }
  data_ = static_cast<std::byte*>(place);
  size_ = bytes;
  madvise(data_, size_, MADV_DONTDUMP);
}

SealedMemory::~SealedMemory() {
  if (reservation_ != nullptr) {
    munmap(reservation_, reserved_bytes_);
  }
}

void SealedMemory::swap(SealedMemory& other) noexcept {
  std::swap(file_, other.file_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(reservation_, other.reservation_);
  std::swap(reserved_bytes_, other.reserved_bytes_);
}

Poller::Poller() : set_(check_system(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")) {}

void Poller::add(int descriptor, std::uint32_t events, std::uint64_t key) const {
  epoll_event event{events, {.u64 = key}};
  check_system(epoll_ctl(fd(), EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
}

void Poller::modify(int descriptor, std::uint32_t events, std::uint64_t key) const {
  epoll_event event{events, {.u64 = key}};
  check_system(epoll_ctl(fd(), EPOLL_CTL_MOD, descriptor, &event), "epoll_ctl");
}

void Poller::remove(int descriptor) const { epoll_ctl(fd(), EPOLL_CTL_DEL, descriptor, nullptr); }

Bell::Bell() : event_(check_system(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {}

void Bell::ring() const noexcept { eventfd_write(fd(), 1); }

void Bell::silence() const noexcept {
  eventfd_t count = 0;
  eventfd_read(fd(), &count);
}

Alarm::Alarm() : timer_(check_system(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create")) {}

void Alarm::set(std::int64_t after_ns) const {
  after_ns = std::max<std::int64_t>(after_ns, 1);
  const itimerspec when{{}, {after_ns / 1'000'000'000, after_ns % 1'000'000'000}};
  timerfd_settime(fd(), 0, &when, nullptr);
}

void Alarm::clear() const {
  const itimerspec never{};
  timerfd_settime(fd(), 0, &never, nullptr);
}

}  // namespace framering
