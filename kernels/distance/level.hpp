// `surface = "level"`. The nearest voxel on the other side always has a face neighbour across the threshold. The
// input, taken as linear there, crosses the threshold on a plane; the surface near that voxel is a disc in that plane
// with a radius of one voxel.
#pragma once

#include "kernels/distance/passes.hpp"

namespace framering::distance {

class LevelSurface {
 public:
  using Place = std::array<int, 3>;

  FRAMERING_HD LevelSurface(const LevelPass& pass, int job) : pass_(pass), job_(job) {}

  /// Writes the outputs of one voxel.
  FRAMERING_HD void measure(std::uint32_t voxel) const { measure(voxel, place_of(voxel)); }

  FRAMERING_HD void measure(std::uint32_t voxel, const Place& place) const {
    const bool inside = heights_of<1>({voxel})[0] > 0;
    std::uint32_t found = pass_.opposite.job<const std::uint32_t>(job_)[voxel];
    float length = infinity;
    if (found != no_voxel) {
      const Place site = place_of(found);
      const Offset offset = offset_between(site, place);
      length = distance_to_disc(offset, found, site);
      // A voxel beside the surface has a disc of its own. Its nearest voxel is then no further than the longest step.
      if (dot(offset, offset) < 1.001F) {
        length = fminf(length, distance_to_disc({}, voxel, place));
      }
    }
    if (const float to_face = inside && pass_.wrapped ? distance_to_face(place) : infinity; to_face < length) {
      length = to_face;
      found = no_voxel;
    }
    if (pass_.distance.data != nullptr) {
      pass_.distance.job<float>(job_)[voxel] = pass_.finish.distance(length, inside);
    }
    if (pass_.nearest.data != nullptr) {
      pass_.nearest.job<std::uint32_t>(job_)[voxel] = pass_.finish.nearest(length, inside, found, voxel);
    }
  }

 private:
  /// Larger values count as this, so that differences and slopes stay finite.
  static constexpr float huge = 1e25F;

  /// In units of the longest step.
  using Offset = std::array<float, 3>;
  /// A voxel, then its neighbours down and up each axis; the voxel again where the volume ends.
  template <typename T>
  using Stencil = std::array<T, 7>;

  static FRAMERING_HD float dot(const Offset& a, const Offset& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

  [[nodiscard]] FRAMERING_HD Offset offset_between(const Place& from, const Place& to) const {
    const auto along = [&](int axis) { return static_cast<float>(to[axis] - from[axis]) * pass_.steps[axis]; };
    return {along(0), along(1), along(2)};
  }

  [[nodiscard]] FRAMERING_HD Place place_of(std::uint32_t voxel) const {
    const std::uint32_t row = pass_.width.quotient(voxel);
    const std::uint32_t plane = pass_.height.quotient(row);
    return {static_cast<int>(voxel - row * pass_.width.divisor), static_cast<int>(row - plane * pass_.height.divisor),
            static_cast<int>(plane)};
  }

  /// The voxels' values less the threshold, turned so that inside is positive.
  template <std::size_t Count>
  [[nodiscard]] FRAMERING_HD std::array<float, Count> heights_of(const std::array<std::uint32_t, Count>& voxels) const {
    const auto read = [&](const auto* values) {
      std::array<float, Count> heights{};
      for (std::size_t i = 0; i < Count; ++i) {
        heights[i] = pass_.source.height_of(values[voxels[i]]);
      }
      return heights;
    };
    // Nearly every level set is float32, which then takes one test and no jump.
    return pass_.source.dtype == float32 ? read(pass_.source.buffer.job<const float>(job_))
                                         : pass_.source.visit(job_, read);
  }

  /// Makes the heights finite. A NaN is outside, and beside it the crossing is half way.
  static FRAMERING_HD void tame(Stencil<float>& heights) {
    const bool unknown = std::isnan(heights[0]);
    const float depth = unknown ? 1 : lesser_size(huge, heights[0]);
    for (float& height : heights) {
      const float size = unknown || std::isnan(height) ? depth : lesser_size(huge, height);
      height = height > 0 ? size : -size;
    }
  }

  [[nodiscard]] FRAMERING_HD float distance_to_face(const Place& place) const {
    float length = infinity;
    for (int axis = 0; axis < 3; ++axis) {
      const int steps = place[axis] * 2 < pass_.size[axis] ? place[axis] : pass_.size[axis] - 1 - place[axis];
      length = axis < pass_.rank ? fminf(length, (static_cast<float>(steps) + 0.5F) * pass_.steps[axis]) : length;
    }
    return length * pass_.longest_step;
  }

  /// From a point at `offset` from the site. Infinite if the site has no face neighbour across the threshold.
  [[nodiscard]] FRAMERING_HD float distance_to_disc(const Offset& offset, std::uint32_t site, const Place& at) const {
    Stencil<std::uint32_t> stencil{site};
    Offset shares{};
    std::uint32_t stride = 1;
    for (int axis = 0; axis < 3; ++axis) {
      const bool has_down = at[axis] > 0;
      const bool has_up = at[axis] + 1 < pass_.size[axis];
      stencil[2 * axis + 1] = has_down ? site - stride : site;
      stencil[2 * axis + 2] = has_up ? site + stride : site;
      shares[axis] = has_down && has_up ? 0.5F : 1;
      stride *= static_cast<std::uint32_t>(pass_.size[axis]);
    }
    Stencil<float> heights = heights_of(stencil);
    float total = 0;
    for (const float height : heights) {
      total += fabsf(height);
    }
    if (!(total < huge)) {
      tame(heights);
    }

    // The rise for one step up an axis is taken across the threshold where it can be, so that the plane goes through
    // that crossing; of two crossings, the one that faces the point, or else the nearer.
    const bool inside = heights[0] > 0;
    Offset slope{};
    bool on_surface = false;
    for (int axis = 0; axis < 3; ++axis) {
      const float down = heights[0] - heights[2 * axis + 1];
      const float up = heights[2 * axis + 2] - heights[0];
      const bool crosses_down = (heights[2 * axis + 1] > 0) != inside;
      const bool crosses_up = (heights[2 * axis + 2] > 0) != inside;
      const float preference = offset[axis] != 0 ? offset[axis] : fabsf(up) - fabsf(down);
      const float otherwise = crosses_down ? down : (up + down) * shares[axis];
      slope[axis] = (crosses_up && (!crosses_down || preference > 0) ? up : otherwise) * pass_.per_step[axis];
      on_surface = on_surface || crosses_down || crosses_up;
    }
    const float steepest = fmaxf(fmaxf(fabsf(slope[0]), fabsf(slope[1])), fabsf(slope[2]));
    const float scale = fast_divide(1, steepest);
    const Offset normal{slope[0] * scale, slope[1] * scale, slope[2] * scale};
    const float per_norm = fast_inverse_sqrt(dot(normal, normal));
    const float along = dot(offset, normal) * per_norm;
    const float above = along + heights[0] * scale * per_norm;
    const float squared = dot(offset, offset);
    const float beside = fmaxf(fast_sqrt(fmaxf(squared - along * along, 0)) - 1, 0);
    // Values too small for a float leave no slope: the disc shrinks to the site.
    const float to_disc = steepest < std::numeric_limits<float>::min() ? squared : above * above + beside * beside;
    return on_surface ? fast_sqrt(to_disc) * pass_.longest_step : infinity;
  }

  const LevelPass& pass_;
  int job_;
};

}  // namespace framering::distance
