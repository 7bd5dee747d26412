#include "tools/simulate/distance.hpp"

#include <random>

namespace framering::simulate {
namespace {

/// Where an index falls on a lattice: the node before it, and a smooth weight for the node after.
struct Tap {
  std::size_t node;
  float weight;
};

std::vector<Tap> taps_along(std::int64_t length, int cells) {
  std::vector<Tap> taps;
  for (std::int64_t index = 0; index < length; ++index) {
    const double position = (static_cast<double>(index) + 0.5) * cells / static_cast<double>(length);
    const double part = position - std::floor(position);
    taps.push_back({static_cast<std::size_t>(position), static_cast<float>(part * part * (3 - 2 * part))});
  }
  return taps;
}

float mix(float from, float to, float weight) { return from + (to - from) * weight; }

/// Interpolates random values on a lattice, and stores `convert` of the result.
template <typename T, typename Convert>
Array from_lattice(const Shape& shape, int cells, unsigned seed, const Convert& convert) {
  const auto nodes = static_cast<std::size_t>(cells) + 1;
  std::minstd_rand random(seed);
  std::vector<float> lattice(nodes * nodes * nodes);
  for (float& value : lattice) {
    value = static_cast<float>(random() % 2001) / 1000 - 1;
  }
  const std::vector<Tap> along_x = taps_along(shape[-1], cells);
  const std::vector<Tap> along_y = taps_along(shape[-2], cells);
  Array array(dtype_of<T>(), shape);
  T* next = array.values<T>().data();
  std::vector<float> row(nodes);
  for (const Tap z : taps_along(shape.rank() == 3 ? shape[0] : 1, cells)) {
    for (const Tap y : along_y) {
      for (std::size_t node = 0; node < nodes; ++node) {
        const float* near = &lattice[(z.node * nodes + y.node) * nodes + node];
        const float* far = near + nodes * nodes;
        row[node] = mix(mix(near[0], near[nodes], y.weight), mix(far[0], far[nodes], y.weight), z.weight);
      }
      for (const Tap x : along_x) {
        *next++ = convert(mix(row[x.node], row[x.node + 1], x.weight));
      }
    }
  }
  return array;
}

}  // namespace

Array smooth_field(const Shape& shape, int cells, unsigned seed) {
  return from_lattice<float>(shape, cells, seed, [](float value) { return value; });
}

Array blobs(const Shape& shape, int cells, unsigned seed) {
  return from_lattice<std::uint8_t>(shape, cells, seed, [](float value) { return value > 0; });
}

Array speckles(const Shape& shape, double density, unsigned seed) {
  // Knuth's 64-bit congruential generator, which is quick enough for the largest volumes.
  std::linear_congruential_engine<std::uint64_t, 6364136223846793005U, 1442695040888963407U, 0> random(seed);
  const auto bound = static_cast<std::uint64_t>(std::ldexp(density, 32));
  return sampled<std::uint8_t>(shape, [&](int, int, int) { return random() >> 32U < bound; });
}

}  // namespace framering::simulate
