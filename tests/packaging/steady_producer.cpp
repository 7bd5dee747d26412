// Streams numbered frames until SIGTERM, and fails unless each comes back once, in order and whole.
#include <csignal>
#include <framering/framering.hpp>
#include <iostream>
#include <thread>

namespace {
volatile std::sig_atomic_t stopped = 0;
}

int main() try {
  std::signal(SIGTERM, [](int /*signal*/) { stopped = 1; });
  auto channel = framering::open("copy", {.inputs = {{framering::uint64, {1024}}}});
  std::uint64_t frame = 0;
  for (; stopped == 0; ++frame) {
    auto slot = channel.acquire();
    std::ranges::fill(slot.input<std::uint64_t>(), frame);
    channel.submit(std::move(slot), frame);
    const auto result = channel.wait();
    if (result.tag() != frame || std::ranges::count(result.output<std::uint64_t>(), frame) != 1024) {
      throw std::runtime_error("frame " + std::to_string(frame) + " came back wrong");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  std::cout << frame << " frames came back\n";
  return frame > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
