// Plain float64 registration: one iteration's equations, resampling, and the error of an answer.
#pragma once

#include "tools/simulate/registration.hpp"

namespace framering::oracle {

struct Volume {
  /// Any real type. Without a geometry, the world is the voxel indices.
  explicit Volume(const Array& array);

  [[nodiscard]] std::size_t index(int x, int y, int z) const {
    return (static_cast<std::size_t>(z) * size[1] + y) * size[0] + x;
  }
  [[nodiscard]] Array to_float32() const;

  std::array<int, 3> size{};  ///< x, y, z.
  Geometry geometry;
  std::vector<double> values;
};

enum class Interpolant { linear, catmull_rom, lagrange, b_spline };

/// `moving` at `matrix` times each world point of `grid`. Edge voxels repeat for half a voxel; `outside` lies beyond.
Volume resample(const Volume& moving, const Volume& grid, const Geometry& matrix, Interpolant interpolant,
                double outside);

/// What a scan on the same grid shows after the subject moved, by a cubic spline, which the kernel does not use.
/// What comes into view is 0.
Array move_subject(const Volume& volume, const Geometry& motion);

/// Divided by its local mean.
Volume remove_shading(const Volume& volume);

/// To the filters along x, y and z; NaN where one does not fit.
using Responses = std::array<std::vector<std::complex<double>>, 3>;
Responses respond(const Volume& volume);

/// [3, 4, 5]: for x, y and z, A with h as a fifth column. The volumes are on one grid; NaN is left out.
std::array<double, 60> phase_equations(const Responses& reference, const Volume& warped);

/// The RMS distance between where two matrices put the voxels of `head` that are above 200.
double rms_error(const Volume& head, const Geometry& found, const Geometry& truth);

/// Over the voxels where neither is NaN.
double correlation(const Volume& first, const Volume& second);

}  // namespace framering::oracle
