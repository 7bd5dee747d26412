#include "kernels/view/pyramid.hpp"

namespace framering::view {
namespace {

double nominal_size(int level) { return std::ldexp(1, 2 * level); }

/// The first and the count of the texels that may depend on some pixels. The margin covers a clamped level's apron,
/// and the texels of the finer levels that straddle a boundary.
std::pair<std::int64_t, std::int64_t> affected(const LevelAxis& axis, std::int64_t first, std::int64_t count) {
  const auto texel = [&](std::int64_t pixel, int margin) {
    return static_cast<std::int64_t>(
        clamped(std::floor(axis.to_texels(static_cast<double>(pixel))) + margin, 0.0, axis.count - 1.0));
  };
  return {texel(first, -1), texel(first + count, 1) - texel(first, -1) + 1};
}

}  // namespace

int level_for(double zoom, double picture_pixels, Edge edge) {
  int level = 0;
  while (level < top_level && zoom * nominal_size(level) * widest_footprint < 1) {
    ++level;
  }
  // Within a border the image bounds the work. Without one, a picture far larger than any screen could take seconds;
  // it makes do with a footprint of 2 texels or more.
  constexpr double most_taps = 0x1p33;
  const double span = 1 / (zoom * nominal_size(level));
  const bool too_long = edge != Edge::border && picture_pixels * span * span > most_taps;
  return too_long && span >= 8 && level < top_level ? level + 1 : level;
}

LevelAxis::LevelAxis(int pixels, int level, Edge edge) : count(pixels) {
  if (level == 0) {
    return;
  }
  size = nominal_size(level);
  if (pixels >= size) {
    count = static_cast<int>(std::lround(pixels / size));
    size = 1.0 * pixels / count;
  } else {
    // One texel holds the whole axis and some of what surrounds it.
    count = 1;
    origin = is_periodic(edge) ? 0 : (pixels - size) / 2;
  }
  if (edge == Edge::clamp) {
    // An apron, since what repeats outwards is the last pixel and not the last texel.
    count += 2;
    origin -= size;
  }
}

Region Level::affected_by(const Region& pixels) const {
  const auto [row, rows] = affected(y, pixels.row, pixels.rows);
  const auto [column, columns] = affected(x, pixels.column, pixels.columns);
  return {row, column, rows, columns};
}

std::size_t texels_before(const Source& image, int level) {
  std::size_t texels = 0;
  for (int finer = 1; finer < level; ++finer) {
    texels += Level(image, finer).texels();
  }
  return texels;
}

}  // namespace framering::view
