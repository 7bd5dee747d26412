// The .npy reader either reads its input or refuses it with an `Error`.
#include <sys/mman.h>
#include <unistd.h>

#include "tools/formats/format.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace framering;
  const int file = memfd_create("npy", MFD_CLOEXEC);
  if (write(file, data, size) != static_cast<ssize_t>(size)) {
    std::abort();
  }
  try {
    formats::read_all(*formats::open_with({&formats::npy_reader, 1}, concat("/proc/self/fd/", file), ""));
  } catch (const Error& error) {
    if (*error.what() == '\0') {
      std::abort();
    }
  }
  close(file);
  return 0;
}
