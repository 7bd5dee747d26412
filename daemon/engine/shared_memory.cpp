#include "daemon/engine/shared_memory.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <boost/interprocess/mapped_region.hpp>
#include <thread>

#include "kernels/device/portable.hpp"

namespace framering::engine {
namespace {

namespace interprocess = boost::interprocess;

/// Pinning this much takes under half a millisecond.
constexpr std::size_t piece_bytes = std::size_t{8} << 20U;
/// Long enough for a thread that waits on the driver's lock to wake and take it.
constexpr std::chrono::microseconds pause_between_pieces{100};

/// What `mapped_region` needs of the thing it maps.
struct Mappable {
  int descriptor;
  [[nodiscard]] interprocess::mapping_handle_t get_mapping_handle() const { return {descriptor, false}; }
};

void check_file(int descriptor, std::size_t bytes) {
  const int seals = fcntl(descriptor, F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || (seals & F_SEAL_GROW) == 0) {
    throw Error(Code::protocol, "shared memory must be a memfd sealed with F_SEAL_SHRINK and F_SEAL_GROW");
  }
  struct statfs system {};
  if (fstatfs(descriptor, &system) == 0 && system.f_type == HUGETLBFS_MAGIC) {
    throw Error(Code::protocol, "shared memory cannot use MFD_HUGETLB, where a punched hole can raise SIGBUS");
  }
  struct stat file {};
  check_system(fstat(descriptor, &file), "fstat");
  if (static_cast<std::size_t>(file.st_size) < bytes) {
    throw Error(Code::protocol, "the shared memory has ", file.st_size, " bytes; it needs ", bytes);
  }
}

}  // namespace

Mapping::Mapping(const Fd& file, std::size_t bytes, Access access) : size_(bytes) {
  check_file(file.get(), bytes);
  try {
    region_ = std::make_unique<interprocess::mapped_region>(
        Mappable{file.get()}, access == Access::read ? interprocess::read_only : interprocess::read_write, 0, bytes);
  } catch (const interprocess::interprocess_exception& error) {
    throw Error(Code::protocol, "cannot map the shared memory: ", error.what());
  }
  data_ = static_cast<std::byte*>(region_->get_address());
  madvise(data_, size_, MADV_DONTDUMP);
}

Mapping::Mapping(Mapping&&) noexcept = default;
Mapping& Mapping::operator=(Mapping&&) noexcept = default;
Mapping::~Mapping() = default;

PinnedMapping::PinnedMapping(Device& device, const Fd& file, std::size_t bytes, std::size_t unsplit_bytes)
    : mapping_(file, bytes, Mapping::Access::write),
      split_(device.info().backend != Backend::cpu),
      first_piece_bytes_(round_up(std::max<std::size_t>(unsplit_bytes, 1), piece_bytes)) {
  for (std::size_t done = 0; done < bytes;) {
    std::byte* start = data() + done;
    const std::size_t length = std::min(piece_left(start), bytes - done);
    madvise(start, length, MADV_POPULATE_WRITE);  // Fault the pages in here, outside the driver's lock.
    pieces_.push_back(device.pin(start, length));
    reachable_ = reachable_ && pieces_.back().get() == start;
    if ((done += length) < bytes) {
      pause();
    }
  }
}

PinnedMapping::~PinnedMapping() {
  while (pieces_.size() > 1) {
    pieces_.pop_back();
    pause();
  }
}

void PinnedMapping::pause() const { std::this_thread::sleep_for(pause_between_pieces); }

std::size_t PinnedMapping::piece_left(const std::byte* address) const {
  const auto offset = static_cast<std::size_t>(address - data());
  if (!split_) {
    return mapping_.size() - offset;
  }
  return offset < first_piece_bytes_ ? first_piece_bytes_ - offset : piece_bytes - offset % piece_bytes;
}

}  // namespace framering::engine
