#include "tools/simulate/view.hpp"

namespace framering::simulate {
namespace {

constexpr int cell_pixels = 32;
constexpr int hairline_spacing = 500;

std::uint32_t scramble(std::uint32_t x, std::uint32_t y, std::uint32_t seed) {
  std::uint32_t bits = x * 0x9e3779b1U + y * 0x85ebca6bU + seed * 0xc2b2ae35U + 1;
  bits = (bits ^ bits >> 15U) * 0x2c1b3c6dU;
  bits = (bits ^ bits >> 12U) * 0x297a2d39U;
  return bits ^ bits >> 15U;
}

float uniform(int x, int y, int seed) { return static_cast<float>(scramble(x, y, seed) >> 8U) * 0x1p-24F; }

/// Smooth noise from 0 to 1 at a corner of the grid of cells.
float tissue(int x, int y) {
  float sum = 0;
  for (const auto& [period, weight] : {std::pair(61, 0.45F), {23, 0.3F}, {7, 0.17F}, {2, 0.08F}}) {
    const auto ease = [period = period](int at) {
      const float t = static_cast<float>(at % period) / static_cast<float>(period);
      return t * t * (3 - 2 * t);
    };
    const auto along = [&, period = period](int row) {
      return std::lerp(uniform(x / period, row, period), uniform(x / period + 1, row, period), ease(x));
    };
    sum += weight * std::lerp(along(y / period), along(y / period + 1), ease(y));
  }
  return std::clamp(2.6F * sum - 0.75F, 0.0F, 1.0F);
}

using Cell = std::array<std::array<std::uint16_t, cell_pixels>, cell_pixels>;

/// The square at (x, y) of the grid of cells. Its nucleus grows with the density of the tissue.
void draw_cell(int x, int y, Cell& cell) {
  const std::array corners{tissue(x, y), tissue(x + 1, y), tissue(x, y + 1), tissue(x + 1, y + 1)};
  const float radius = 0.1F + 10 * corners[0] * (0.4F + 0.6F * uniform(x, y, 1));
  const float centre_x = radius + (cell_pixels - 2 * radius) * uniform(x, y, 3);
  const float centre_y = radius + (cell_pixels - 2 * radius) * uniform(x, y, 4);
  const float per_area = 3 / (radius * radius);
  for (int v = 0; v < cell_pixels; ++v) {
    const float down = static_cast<float>(v) / cell_pixels;
    const float left = corners[0] + (corners[2] - corners[0]) * down;
    const float slope = (corners[1] + (corners[3] - corners[1]) * down - left) / cell_pixels;
    const float dy = static_cast<float>(v) + 0.5F - centre_y;
    for (int u = 0; u < cell_pixels; ++u) {
      const float dx = static_cast<float>(u) + 0.5F - centre_x;
      // The two magnitudes clamp it between 0 and 1 without a branch, so that the loop vectorises.
      const float depth = 3 - (dx * dx + dy * dy) * per_area;
      const float nucleus = (std::abs(depth) - std::abs(depth - 1) + 1) / 2;
      const auto noise = static_cast<int>(scramble(x * cell_pixels + u, y * cell_pixels + v, 5) >> 22U);
      cell[v][u] = static_cast<int>(1000 + 36000 * (left + slope * static_cast<float>(u)) + 26000 * nucleus) + noise;
    }
  }
}

}  // namespace

Array slide(int width, int height) {
  Array image(uint16, {height, width});
  std::uint16_t* pixels = image.values<std::uint16_t>().data();
  Cell cell;
  for (int y = 0; y < height; y += cell_pixels) {
    for (int x = 0; x < width; x += cell_pixels) {
      draw_cell(x / cell_pixels, y / cell_pixels, cell);
      for (int v = 0; v < std::min(cell_pixels, height - y); ++v) {
        std::copy_n(cell[v].begin(), std::min(cell_pixels, width - x), pixels + std::int64_t{y + v} * width + x);
      }
    }
  }
  for (std::int64_t y = 0; y < height; ++y) {
    const bool on_line = y % hairline_spacing == hairline_spacing / 2;
    for (int x = on_line ? 0 : hairline_spacing / 2; x < width; x += on_line ? 1 : hairline_spacing) {
      pixels[y * width + x] = 65535;
    }
  }
  return image;
}

Array noise_image(int width, int height, std::uint32_t seed) {
  Array image(uint16, {height, width});
  std::uint32_t index = 0;
  for (std::uint16_t& pixel : image.values<std::uint16_t>()) {
    pixel = scramble(index++, 0, seed) >> 16U;
  }
  return image;
}

Array stain_table() {
  constexpr int entries = 65536;
  constexpr std::array<std::array<double, 3>, 5> stops{
      {{250, 247, 244}, {240, 170, 200}, {205, 85, 150}, {105, 45, 140}, {25, 15, 75}}};
  Array table(uint8, {entries, 3});
  const auto bytes = table.values<std::uint8_t>();
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const std::size_t entry = i / 3;
    const double place = static_cast<double>(entry * (stops.size() - 1)) / entries;
    const auto stop = static_cast<std::size_t>(place);
    bytes[i] = std::lround(std::lerp(stops[stop][i % 3], stops[stop + 1][i % 3], place - std::floor(place)));
  }
  return table;
}

Array random_table(int entries, int columns, std::uint32_t seed) {
  Array table(uint8, {entries, columns});
  std::uint32_t index = 0;
  for (std::uint8_t& byte : table.values<std::uint8_t>()) {
    byte = scramble(index++, 1, seed) >> 24U;
  }
  return table;
}

}  // namespace framering::simulate
