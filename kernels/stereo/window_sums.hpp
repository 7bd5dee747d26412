// Sums of values and of their squares over a sliding square. They are whole numbers that may wrap around, so adding
// a row and taking it away again leaves no trace, however long a sum runs.
//
// A backend's `WindowSums` runs a task, which is a copyable type with
//   Total                          a `Sums` type
//   Window window() const          the image's size and the radius
//   bool select(int job)           turns this copy to one job; false if there is nothing to do
//   Total at(int x, int y) const   one pixel's share
//   void put(int x, int y, Total)  takes the sums of the window around a pixel
#pragma once

#include "kernels/stereo/image.hpp"

namespace framering::stereo {

template <typename SumType, typename SquareType>
struct Sums {
  using Sum = SumType;
  using Square = SquareType;

  FRAMERING_HD Sums operator+(const Sums& other) const { return {sum + other.sum, squares + other.squares}; }
  FRAMERING_HD Sums operator-(const Sums& other) const { return {sum - other.sum, squares - other.squares}; }

  Sum sum = 0;
  Square squares = 0;
};

/// For values below 2^16.
using NarrowSums = Sums<std::uint32_t, std::uint64_t>;
/// For values within +-2^47.
using WideSums = Sums<std::uint64_t, __uint128_t>;

struct Window {
  int width = 0;
  int height = 0;
  int radius = 0;

  [[nodiscard]] FRAMERING_HD int side() const { return 2 * radius + 1; }
  [[nodiscard]] FRAMERING_HD int area() const { return side() * side(); }
};

FRAMERING_HD NarrowSums narrow_share(std::uint32_t value) { return {value, std::uint64_t{value} * value}; }

/// The variance times the square of the area: exact, and so never negative.
FRAMERING_HD float spread_of(const NarrowSums& sums, int area) {
  return static_cast<float>(sums.squares * static_cast<std::uint32_t>(area) - std::uint64_t{sums.sum} * sums.sum);
}

/// What a column's sums gain when the window moves from row `y` to the next.
template <typename Task>
FRAMERING_HD typename Task::Total column_step(const Task& task, int x, int y) {
  const Window window = task.window();
  return task.at(x, clamp_index(y + window.radius + 1, window.height)) -
         task.at(x, clamp_index(y - window.radius, window.height));
}

}  // namespace framering::stereo
