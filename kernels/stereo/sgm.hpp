// Semi-global matching (Hirschmueller, 2008). A pixel's cost compares a 5 x 5 census and the slope along the row;
// neither sees an offset, and the slope is measured in the view's own mean step, which cancels a gain. Along each
// path, L(p, d) = C(p, d) + min(L(q, d), L(q, d +- 1) + p1, min L(q) + p2) - min L(q), where q comes before p.
#pragma once

#include "kernels/stereo/contrast.hpp"

namespace framering::stereo {

/// A descriptor has the census in its low three bytes, and the slope in the fourth.
inline constexpr unsigned census_bits = 24;
inline constexpr int max_slope_cost = 7;
/// Of a candidate outside the right image: between a true match and a chance one, so paths carry on through it.
inline constexpr int outside_cost = 10;
/// Of the padding after the last candidate: no path can prefer it.
inline constexpr int padding_cost = 255;
/// Keeps L within a byte.
inline constexpr int max_penalty = 255 - census_bits - max_slope_cost;
inline constexpr int max_paths = 8;

/// Slopes are measured in units of which the mean step has this many: about grey levels, in an 8-bit photograph.
inline constexpr float units_per_mean_step = 5.5F;
/// A step of this many units along a path halves p2, since depth tends to jump where brightness does.
inline constexpr float halving_step = 8;
/// A pixel is flat if all within this distance equal it.
inline constexpr int flat_radius = 4;

/// Paths 0 to 3 run along the axes, and 4 to 7 along the diagonals.
FRAMERING_HD int path_dx(int path) { return path == 2 || path == 3 ? 0 : path % 2 == 0 ? 1 : -1; }
FRAMERING_HD int path_dy(int path) { return path < 2 ? 0 : path == 2 || path == 4 || path == 7 ? 1 : -1; }
FRAMERING_HD int path_lines(const Search& search, int path) { return path < 2 ? search.height : search.width; }
FRAMERING_HD int path_steps(const Search& search, int path) { return path < 2 ? search.width : search.height; }

/// One line of a path. A diagonal that leaves the image at one side enters it again at the other, so that all lines
/// are equally long; a p2 of 0 makes it start afresh there.
struct Walk {
  Walk() = default;
  FRAMERING_HD Walk(const Search& search, int path, int line)
      : width(search.width), dx(path_dx(path)), row_step(path_dy(path) * width) {
    if (row_step == 0) {
      x = dx > 0 ? 0 : width - 1;
      row_start = line * width;
    } else {
      x = line;
      row_start = row_step > 0 ? 0 : (search.height - 1) * width;
    }
  }

  /// Returns the pixel's index, and moves on.
  FRAMERING_HD std::uint32_t next() {
    const auto pixel = static_cast<std::uint32_t>(row_start + x);
    x += dx;
    x = x < 0 ? width - 1 : x == width ? 0 : x;
    row_start += row_step;
    return pixel;
  }

  int width = 0;
  int dx = 0;
  int row_step = 0;
  int x = 0;
  int row_start = 0;
};

struct SgmPlanes {
  static constexpr std::size_t bytes_per_pixel = views * sizeof(std::uint32_t) + max_paths;

  SgmPlanes(Setup& setup, const Search& search)
      : contrast(allocate_plane<float>(setup, views, measures)),
        descriptors(allocate_plane<std::uint32_t>(setup, search.width, search.height, views)),
        penalties(allocate_plane<std::uint64_t>(setup, search.width, search.height)),
        costs(setup.allocate<std::uint8_t>(search.cells())) {}

  [[nodiscard]] FRAMERING_HD float units_per_grey(int view) const {
    const float units = units_per_mean_step / contrast(view, mean_step);
    return is_finite(units) ? units : 0;
  }
  [[nodiscard]] FRAMERING_HD const std::uint8_t* p2(std::uint32_t pixel, int path) const {
    return reinterpret_cast<const std::uint8_t*>(penalties.data + pixel) + path;
  }

  Contrast contrast;
  Plane<std::uint32_t> descriptors;
  /// Byte i is p2 for the step of path i onto the pixel.
  Plane<std::uint64_t> penalties;
  /// [y][x][padded]
  std::uint8_t* costs;
};

// In these, `around(dx, dy)` is the grey value at that offset from the pixel.

template <typename Around>
FRAMERING_HD std::uint32_t descriptor_of(const Around& around, float units_per_grey) {
  const float centre = around(0, 0);
  std::uint32_t census = 0;
  FRAMERING_STEREO_UNROLL
  for (int tap = 0; tap < 25; ++tap) {
    if (tap != 12) {
      census = 2 * census + (around(tap % 5 - 2, tap / 5 - 2) < centre ? 1 : 0);
    }
  }
  float slope = (around(1, 0) - around(-1, 0)) * units_per_grey;
  slope = std::fabs(slope) <= 127 ? slope : slope > 0 ? 127 : slope < 0 ? -127 : 0;
  return census | static_cast<std::uint32_t>(static_cast<int>(std::rint(slope)) + 128) << census_bits;
}

template <typename Around>
FRAMERING_HD std::uint64_t penalties_of(const Search& search, const Around& around, float units_per_grey, int x,
                                        int y) {
  std::uint64_t penalties = 0;
  FRAMERING_STEREO_UNROLL
  for (int path = 0; path < max_paths; ++path) {
    if (path == 4 && search.paths == 4) {
      break;
    }
    const float step = std::fabs(around(0, 0) - around(-path_dx(path), -path_dy(path)));
    const float eased = static_cast<float>(search.p2) / std::fma(step, units_per_grey / halving_step, 1.0F);
    const int p2 = static_cast<int>(eased > static_cast<float>(search.p1) ? eased : static_cast<float>(search.p1));
    const bool continues = search.contains(x - path_dx(path), y - path_dy(path));
    penalties |= static_cast<std::uint64_t>(continues ? p2 : 0) << 8U * path;
  }
  return penalties;
}

template <typename Around>
FRAMERING_HD bool is_textured(const Around& around) {
  const float centre = around(0, 0);
  if (around(1, 0) != centre || around(0, 1) != centre) {
    return true;
  }
  for (int dy = -flat_radius; dy <= flat_radius; ++dy) {
    bool differs = false;
    for (int dx = -flat_radius; dx <= flat_radius; ++dx) {
      differs |= around(dx, dy) != centre;
    }
    if (differs) {
      return true;
    }
  }
  return false;
}

std::unique_ptr<Matcher> make_sgm_cpu(const Search& search, Setup& setup);
std::unique_ptr<Matcher> make_sgm_cuda(const Search& search, Setup& setup);

}  // namespace framering::stereo
