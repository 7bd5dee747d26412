// Simulated MRI scans of a head that moves. The head is a formula, so a moved scan is exact and not interpolated.
#pragma once

#include <framering/array.hpp>
#include <random>

namespace framering::simulate {

using Point = std::array<double, 3>;

// A `Geometry` also serves as a map from one world point to another.
Point map_point(const Geometry& map, const Point& point);
Geometry compose(const Geometry& second, const Geometry& first);
Geometry invert(const Geometry& map);

/// Scales, then turns by Rz Ry Rx, both about a centre, then shifts.
struct HeadPose {
  Point shift_mm{};
  Point angles_deg{};
  Point scale{1, 1, 1};

  [[nodiscard]] Geometry about(const Point& centre = {}) const;
};

/// Each number is uniform within plus or minus its bound.
HeadPose random_pose(std::mt19937& random, double shift_mm, double angle_deg, double scale = 0);

/// A float32 grid of this shape and voxel size [x, y, z], centred on the world's origin, where the head is.
Frame centred_grid(const Shape& shape, const Point& spacing_mm);
/// The world point in the middle of a frame.
Point centre_of(const Frame& frame);

/// Tissue is between 250 and 1,400, and air is 0. `frame` is float32.
Array scan_head(const Frame& frame, const Geometry& motion = {});

/// Multiplies a float32 volume by a gain that ramps from 1 - `shading` to 1 + `shading` along an axis (0 is x), and
/// adds Gaussian noise: `noise` times the mean of the values above 200.
Array degrade(Array volume, double noise, double shading, int axis, std::mt19937& random);

/// Rounds a float32 volume to what a scanner delivers.
Array to_int16(const Array& volume);

}  // namespace framering::simulate
