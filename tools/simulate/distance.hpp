// Masks and fields for the distance transform. Shapes are [z, y, x] or [y, x]; a seed gives the same array everywhere.
#pragma once

#include <framering/array.hpp>

namespace framering::simulate {

/// An array of `value(x, y, z)`.
template <typename T, typename Function>
Array sampled(const Shape& shape, const Function& value) {
  Array array(dtype_of<T>(), shape);
  T* next = array.values<T>().data();
  const std::int64_t width = shape[-1];
  for (std::int64_t z = 0; z < (shape.rank() == 3 ? shape[0] : 1); ++z) {
    for (std::int64_t y = 0; y < shape[-2]; ++y) {
      for (std::int64_t x = 0; x < width; ++x) {
        *next++ = static_cast<T>(value(static_cast<int>(x), static_cast<int>(y), static_cast<int>(z)));
      }
    }
  }
  return array;
}

/// A smooth random float32 field from -1 to 1, with `cells` hills or hollows along each axis.
Array smooth_field(const Shape& shape, int cells, unsigned seed);

/// uint8: 1 where that field is positive, which is about half the voxels.
Array blobs(const Shape& shape, int cells, unsigned seed);

/// uint8: each voxel is 1 with the given probability.
Array speckles(const Shape& shape, double density, unsigned seed);

}  // namespace framering::simulate
