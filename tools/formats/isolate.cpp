#include "tools/formats/isolate.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tools/formats/format.hpp"

namespace framering::formats {
namespace {

/// The child's answer begins with this. The message, the palette and the elements follow.
struct Summary {
  Code code = Code::ok;
  std::size_t message_bytes = 0;
  std::optional<Frame> palette;
  Frame frame;
  Details details;
};
static_assert(std::is_trivially_copyable_v<Summary>);

using Pipe = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void answer(std::FILE* pipe, const std::string& damaged, const std::function<Decoded()>& decode) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  const int nowhere = open("/dev/null", O_WRONLY);
  dup2(nowhere, STDOUT_FILENO);
  dup2(nowhere, STDERR_FILENO);
  Summary summary;
  std::string message;
  Decoded decoded;
  try {
    decoded = decode();
  } catch (const Error& error) {
    summary.code = error.code();
    message = error.what();
  } catch (...) {
    summary.code = Code::invalid;
    message = damaged;
  }
  summary.message_bytes = message.size();
  summary.frame = decoded.array.frame;
  summary.details = decoded.details;
  if (decoded.palette) {
    summary.palette = decoded.palette->frame;
  }
  std::fwrite(&summary, sizeof summary, 1, pipe);
  std::fwrite(message.data(), 1, message.size(), pipe);
  if (decoded.palette) {
    std::fwrite(decoded.palette->bytes.data(), 1, decoded.palette->bytes.size(), pipe);
  }
  if (summary.code == Code::ok) {
    std::fwrite(decoded.array.bytes.data(), 1, decoded.array.bytes.size(), pipe);
  }
  std::fflush(pipe);
  _exit(0);
}

struct Child {
  Child() : id(fork()) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (id > 0) {
      kill(id, SIGKILL);
      waitpid(id, nullptr, 0);
    }
  }

  pid_t id;
};

}  // namespace

std::unique_ptr<Source> decode_in_child(const std::string& name, const char* format,
                                        const std::function<Decoded()>& decode) {
  const std::string damaged =
      concat(name, ": it is truncated or damaged ", format, ", or of a kind that cannot be decoded");
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error(Code::system, name, ": cannot make a pipe: ", std::strerror(errno));
  }
  const Pipe from_child(fdopen(ends[0], "rb"), std::fclose);
  Pipe to_parent(fdopen(ends[1], "wb"), std::fclose);
  const Child child;
  if (child.id < 0) {
    throw Error(Code::system, name, ": cannot start a decoder: ", std::strerror(errno));
  }
  if (child.id == 0) {
    answer(to_parent.get(), damaged, decode);
  }
  to_parent.reset();

  const auto receive = [&](void* into, std::size_t bytes) {
    if (std::fread(into, 1, bytes, from_child.get()) != bytes) {
      throw Error(Code::invalid, damaged);
    }
  };
  const auto receive_array = [&](const Frame& frame) {
    Array array = allocate(name, frame);
    receive(array.bytes.data(), array.bytes.size());
    return array;
  };
  Summary summary;
  receive(&summary, sizeof summary);
  if (summary.code != Code::ok) {
    std::string message(summary.message_bytes, '\0');
    receive(message.data(), message.size());
    throw Error(summary.code, message);
  }
  std::optional<Array> palette = summary.palette ? std::optional(receive_array(*summary.palette)) : std::nullopt;
  auto source = hold(name, receive_array(summary.frame), summary.details);
  source->palette = std::move(palette);
  return source;
}

}  // namespace framering::formats
