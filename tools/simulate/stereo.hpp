// Stereo pairs whose disparity is known.
#pragma once

#include <framering/array.hpp>

namespace framering::simulate {

struct StereoScene {
  Array left;       ///< uint8 [h, w, 3]
  Array right;      ///< uint8 [h, w, 3]
  Array disparity;  ///< float32 [h, w], of the left view
  Array visible;    ///< uint8 [h, w]: 1 where the right camera sees the left pixel's point too
  double focal = 0;
  double baseline = 0;
};

/// Balls on a floor before a slanted wall, seen by two parallel cameras with a little noise. The baseline is chosen
/// so that every disparity lies between 0 and `disparities`. The seed places the balls and paints everything.
StereoScene stereo_scene(int width, int height, int disparities, unsigned seed = 1);

/// A float32 [h, w] view of an endless textured sheet, with values from 0 to 255, from column `first_x` on. Two views
/// whose `first_x` differ by d are a pair with the disparity d everywhere.
Array textured_sheet(int width, int height, double first_x = 0, unsigned seed = 1);

/// The percentage of the `scored` (uint8, not zero) pixels that are NaN, or off by more than `tolerance`.
double bad_percent(const Array& disparity, const Array& truth, const Array& scored, double tolerance = 1);

}  // namespace framering::simulate
