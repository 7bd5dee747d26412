// Acquires 50 frames a second of a moving disc, and publishes their distance fields as "field". Run show.c or show.py
// beside it: they may come, stall and go as they please. Usage: acquire [FRAMES]
#include <framering/framering.hpp>
#include <iostream>
#include <thread>

int main(int argc, char** argv) try {
  using namespace std::chrono_literals;
  constexpr int rows = 24;
  constexpr int columns = 40;
  const long frames = argc > 1 ? std::stol(argv[1]) : 3000;
  auto channel = framering::open("distance", {.inputs = {{framering::uint8, {rows, columns}}}, .publish = "field"});

  for (long frame = 0; frame < frames; ++frame) {
    auto slot = channel.acquire();
    const auto mask = slot.input<std::uint8_t>();
    const double x = 20 + 12 * std::cos(frame / 20.0);
    const double y = 12 + 6 * std::sin(frame / 20.0);
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        mask[row * columns + column] = std::hypot(column - x, row - y) < 4 ? 1 : 0;
      }
    }
    channel.submit(std::move(slot), frame);
    if (const auto result = channel.wait(); !result.ok()) {
      std::cerr << "frame " << result.tag() << ": " << result.message() << '\n';
    }
    std::this_thread::sleep_for(20ms);
  }
} catch (const framering::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
