// The C++ peer of map_rate.py: streams a frame, copying it into each slot, and prints jobs a second.
// Usage: map_rate PIPELINE ROWS COLUMNS SLOTS JOBS
#include <framering/framering.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  using Clock = std::chrono::steady_clock;
  const std::vector<std::string> arguments(argv, argv + argc);
  framering::Array frame(framering::int16, {std::stol(arguments.at(2)), std::stol(arguments.at(3))});
  std::ranges::generate(frame.values<std::int16_t>(), [n = 0]() mutable { return n = (n + 389) % 1000; });
  auto channel = framering::open(arguments[1], {.inputs = {framering::Input::like(frame.frame)},
                                                .slots = static_cast<std::uint32_t>(std::stoul(arguments.at(4)))});
  const long jobs = std::stol(arguments.at(5));
  const auto start = Clock::now();
  for (long job = 0; job < jobs + channel.slots(); ++job) {
    if (job >= channel.slots()) {
      static_cast<void>(channel.wait().output<std::byte>());
    }
    if (job < jobs) {
      auto slot = channel.acquire();
      std::memcpy(slot.input<std::byte>().data(), frame.bytes.data(), frame.bytes.size());
      channel.submit(std::move(slot), job);
    }
  }
  std::cout << static_cast<double>(jobs) / std::chrono::duration<double>(Clock::now() - start).count() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
