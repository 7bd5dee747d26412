// A stream of jobs in C++: a marked pixel moves away from the corner of an image.
#include <framering/framering.hpp>
#include <iostream>

int main() try {
  constexpr int rows = 48;
  constexpr int columns = 64;
  constexpr int frames = 10;
  auto channel = framering::open("distance", {.inputs = {{framering::uint8, {rows, columns}}}, .slots = 4});

  int submitted = 0;
  for (int taken = 0; taken < frames; ++taken) {
    // Keep every slot busy, so that transfers and kernels overlap.
    while (submitted < frames) {
      auto slot = channel.try_acquire();
      if (!slot) {
        break;
      }
      ++submitted;
      const auto mask = slot->input<std::uint8_t>();
      std::ranges::fill(mask, 0);
      mask[3 * submitted * columns + 4 * submitted] = 1;
      channel.submit(std::move(*slot), submitted);
    }
    const auto result = channel.wait();
    std::cout << "frame " << result.tag() << ": the corner is " << result.output<float>()[0] << " pixels away, after "
              << result.timing().total().count() / 1000 << " us\n";
  }
} catch (const framering::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
