// Turning results into pictures. A picture is uint8 [height, width, 3]; where one is expected, uint8 grey and RGBA
// are taken too.
#pragma once

#include <framering/array.hpp>

namespace framering::demo {

enum class Colormap {
  gray,
  hot,        ///< Black, red, yellow, white.
  spectrum,   ///< Dark blue through green to red, for depths and distances.
  diverging,  ///< Blue, white in the middle, red.
  flow,       ///< Cyan, blue, black in the middle, red, yellow.
};

/// A real [height, width] array of any type, with `least` to `most` spread over the colours. NaN is black.
Array colorize(const Array& values, double least, double most, Colormap colormap = Colormap::gray);
/// `top` where `weight`, a real [height, width] array, is 1, and `base` where it is 0.
Array blend(const Array& base, const Array& top, const Array& weight);
/// Each pixel repeated.
Array enlarge(const Array& picture, int across, int down);
/// Rows of pictures, with a thin gap between them.
Array montage(const std::vector<std::vector<Array>>& rows);

}  // namespace framering::demo
