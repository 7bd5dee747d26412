#include "tools/formats/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <random>
#include <utility>

#include "tools/formats/format.hpp"

namespace framering::formats {
namespace {

/// zlib counts in `int`.
constexpr std::size_t largest_piece = std::size_t{1} << 30U;
constexpr unsigned gzip_buffer_bytes = 128U << 10U;

}  // namespace

InputFile::InputFile(const std::filesystem::path& path)
    : name_(name_of(path)), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    throw bad_file(name_, "cannot open it: ", std::strerror(errno));
  }
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    throw bad_file(name_, S_ISDIR(status.st_mode) ? "it is a folder, not a file"
                                                  : "it is a pipe or a device; save its content to a file first");
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
  std::array<char, 3> magic{};
  if (pread(descriptor_, magic.data(), magic.size(), 0) > 0 && magic == std::array{'\x1f', '\x8b', '\x08'}) {
    packed_ = gzdopen(descriptor_, "rb");
    gzbuffer(packed_, gzip_buffer_bytes);
  }
}

InputFile::~InputFile() { packed_ != nullptr ? gzclose(packed_) : ::close(descriptor_); }

std::size_t InputFile::read_some(std::uint64_t offset, std::span<std::byte> into) {
  std::size_t done = 0;
  while (done < into.size()) {
    const std::size_t wanted = std::min(into.size() - done, largest_piece);
    const auto position = static_cast<off_t>(offset + done);
    ssize_t got = -1;
    if (packed_ == nullptr) {
      got = pread(descriptor_, &into[done], wanted, position);
    } else if (gzseek(packed_, position, SEEK_SET) == position) {
      got = gzread(packed_, &into[done], static_cast<unsigned>(wanted));
    }
    if (got < 0) {
      throw bad_file(name_, "cannot read it: ", packed_ != nullptr ? "its gzip data is damaged" : std::strerror(errno));
    }
    if (got == 0) {
      break;
    }
    done += static_cast<std::size_t>(got);
  }
  return done;
}

std::string InputFile::head(std::size_t most) {
  std::string text(most, '\0');
  text.resize(read_some(0, std::as_writable_bytes(std::span(text))));
  return text;
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> into) {
  const std::uint64_t end = offset + into.size();
  if (read_some(offset, into) != into.size()) {
    throw bad_file(name_, "the file is truncated: it ends before byte ", std::max(end, expected_));
  }
  if (gzipped() && end == expected_) {
    check_sequel();
    int state = Z_OK;
    gzerror(packed_, &state);
    if (state != Z_OK) {
      throw bad_file(name_, "the file is truncated: its gzip checksum is missing");
    }
  }
}

void InputFile::expect(std::uint64_t bytes) {
  expected_ = bytes;
  if (bytes > size_ * (gzipped() ? best_deflate_ratio : 1)) {
    throw bad_file(name_, "the file is truncated: its header calls for ", bytes, " bytes, but it has ", size_,
                   gzipped() ? " of gzip data" : "");
  }
}

void InputFile::forbid_sequel(std::string_view text, std::string_view reason) {
  forbidden_ = text;
  why_forbidden_ = reason;
  if (!gzipped()) {
    check_sequel();
  }
}

void InputFile::check_sequel() {
  // At least one byte, which takes zlib as far as the checksum.
  std::string next(std::max<std::size_t>(forbidden_.size(), 1), '\0');
  read_some(expected_, std::as_writable_bytes(std::span(next)));
  if (next == forbidden_) {
    throw bad_file(name_, why_forbidden_);
  }
}

OutputFile::OutputFile(const std::filesystem::path& path, bool gzipped) : name_(name_of(path)) {
  // Through a symbolic link, it is the file pointed at that is replaced.
  std::error_code error;
  target_ = std::filesystem::weakly_canonical(std::filesystem::absolute(path), error);
  if (error) {
    throw bad_file(name_, "cannot write it: ", error.message());
  }
  struct stat old {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) {
    throw bad_file(name_, "cannot write it: it exists and is not an ordinary file");
  }
  if (replaces && access(target_.c_str(), W_OK) != 0) {
    fail();
  }
  std::random_device random;
  hidden_ = target_.parent_path() / concat(".framering-", std::hex, random(), random());
  // A file without a name vanishes even if the process is killed. Not every file system has them.
  constexpr mode_t everyone = 0666;
  if (access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = ::open(target_.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, everyone);
  }
  if (descriptor_ < 0) {
    descriptor_ = ::open(hidden_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, everyone);
    is_linked_ = descriptor_ >= 0;
  }
  if (descriptor_ < 0) {
    fail();
  }
  if (replaces) {
    fchmod(descriptor_, old.st_mode & everyone);
  }
  // "T" writes the bytes as they are, through the same buffer.
  packed_ = gzdopen(fcntl(descriptor_, F_DUPFD_CLOEXEC, 0), gzipped ? "wb1" : "wbT");
  if (packed_ == nullptr) {
    discard();
    fail();
  }
  gzbuffer(packed_, gzip_buffer_bytes);
}

OutputFile::~OutputFile() { discard(); }

void OutputFile::discard() {
  if (packed_ != nullptr) {
    gzclose(packed_);
  }
  if (descriptor_ >= 0) {
    ::close(descriptor_);
  }
  if (is_linked_) {
    unlink(hidden_.c_str());
  }
}

void OutputFile::fail() const { throw Error(Code::system, name_, ": cannot write it: ", std::strerror(errno)); }

void OutputFile::write(std::span<const std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size(); done += largest_piece) {
    if (gzwrite(packed_, &bytes[done], static_cast<unsigned>(std::min(bytes.size() - done, largest_piece))) == 0) {
      fail();
    }
  }
}

void OutputFile::finish() {
  if (gzclose(std::exchange(packed_, nullptr)) != Z_OK) {
    fail();
  }
  if (!is_linked_ && linkat(AT_FDCWD, concat("/proc/self/fd/", descriptor_).c_str(), AT_FDCWD, hidden_.c_str(),
                            AT_SYMLINK_FOLLOW) != 0) {
    fail();
  }
  is_linked_ = true;
  if (::close(std::exchange(descriptor_, -1)) != 0) {
    fail();
  }
}

void OutputFile::commit() {
  if (rename(hidden_.c_str(), target_.c_str()) != 0) {
    fail();
  }
  is_linked_ = false;
}

}  // namespace framering::formats
