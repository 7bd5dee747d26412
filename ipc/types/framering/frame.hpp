// The description of an array: element type, shape and place in the world.
#pragma once

#include <array>
#include <cmath>
#include <framering/dtype.hpp>
#include <framering/shape.hpp>
#include <optional>

namespace framering {

/// Takes an index (x, y, z, 1), x being the fastest spatial axis, to world coordinates.
struct Geometry {
  /// The top three rows of the 4 x 4 voxel-to-world matrix.
  std::array<double, 12> matrix{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0};

  static Geometry from_spacing(double x, double y, double z = 1) { return {{x, 0, 0, 0, 0, y, 0, 0, 0, 0, z, 0}}; }

  /// The length of one step along index axis 0 (x), 1 (y) or 2 (z).
  [[nodiscard]] double spacing(std::size_t axis) const {
    return std::hypot(matrix[axis], matrix[4 + axis], matrix[8 + axis]);
  }

  bool operator==(const Geometry&) const = default;
};

/// A dense array in C order.
struct Frame {
  DType dtype = uint8;
  Shape shape{};
  std::optional<Geometry> geometry{};

  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(shape.count()) * size_of(dtype); }

  /// The bytes at one row and column.
  [[nodiscard]] std::size_t cell_bytes() const { return Frame{dtype, shape.without_first().without_first()}.bytes(); }

  bool operator==(const Frame&) const = default;
};

inline std::ostream& operator<<(std::ostream& out, const Frame& frame) {
  return out << frame.dtype << ' ' << frame.shape;
}

}  // namespace framering
