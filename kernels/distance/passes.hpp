// The passes of a transform, as both backends run them.
//
// One field serves both signs and all labels. After each pass it holds, for every voxel, the squared distance to the
// nearest voxel of another class within the axes done so far, negated if the voxel is inside. Its unit is the next
// pass's step, so that pass adds plain squares of whole numbers. The field lives in an output's buffer, and every
// pass works in place.
#pragma once

#include <array>
#include <cmath>

#include "kernels/distance/source.hpp"
#include "kernels/runtime/stage/plan.hpp"

namespace framering::distance {

/// What the plan settles. `size` and `spacing` are in x, y, z order, and may change between batches.
struct Problem {
  Source source;
  int rank = 3;
  std::array<int, 3> size{1, 1, 1};
  std::array<double, 3> spacing{1, 1, 1};
  bool is_signed = true;
  bool wrapped = false;  ///< `border = "outside"`.
  bool level = false;
  float max_distance = infinity;
  bool wants_distance = true;
  bool wants_nearest = false;
  /// The axes after x that need a pass: 1 for y, 2 for z.
  std::vector<std::size_t> column_axes;

  [[nodiscard]] std::size_t voxels() const { return std::size_t{1} * size[0] * size[1] * size[2]; }
  /// The passes carry the index of the nearest voxel along.
  [[nodiscard]] bool tracks_nearest() const { return wants_nearest || level; }
  /// Indices cannot be updated in place. `nearest` itself can hold them on the way, unless it holds the field.
  [[nodiscard]] std::size_t index_buffers() const {
    return !tracks_nearest() ? 0 : wants_distance && wants_nearest ? 1 : column_axes.size();
  }
};

/// How a distance becomes the outputs.
struct Finish {
  float max_distance = infinity;
  /// The sign of each side's distances; 0 where that side is not measured.
  float inside_sign = -1;
  float outside_sign = 1;

  /// `length` may come from `root`.
  [[nodiscard]] FRAMERING_HD float distance(float length, bool inside) const {
    const float inner = inside_sign == 0 ? 0 : max_distance;
    const float outer = outside_sign == 0 ? 0 : max_distance;
    return (inside ? inside_sign : outside_sign) * lesser_size(inside ? inner : outer, length);
  }
  [[nodiscard]] FRAMERING_HD std::uint32_t nearest(float length, bool inside, std::uint32_t found,
                                                   std::uint32_t self) const {
    return (inside ? inside_sign : outside_sign) == 0 ? self : length > max_distance ? no_voxel : found;
  }
};

/// Along x: the distance to the end of each run of one class.
struct RowPass {
  /// Stands for the position of a run's end where there is none.
  static constexpr int far = 1 << 20;

  Source source;
  int length = 1;
  int rows = 1;
  bool wrapped = false;
  float scale = 1;
  Buffer field;
  Buffer nearest;  ///< Null unless tracked.

  /// `left` and `right` are the nearest positions of another class: -far and far for none.
  [[nodiscard]] FRAMERING_HD float value(int x, int left, int right, bool inside) const {
    const int steps = x - left < right - x ? x - left : right - x;
    return value(steps > length ? infinity : static_cast<float>(steps), inside);
  }
  [[nodiscard]] FRAMERING_HD float value(float steps, bool inside) const {
    return steps * steps * (inside ? -scale : scale);
  }
  [[nodiscard]] FRAMERING_HD std::uint32_t index(std::size_t row_start, int x, int left, int right) const {
    const int found = x - left < right - x ? left : right;
    return found < 0 || found >= length ? no_voxel : static_cast<std::uint32_t>(row_start + found);
  }
};

/// Along y or z: see column.hpp.
struct ColumnPass {
  Source source;
  int length = 1;
  int stride = 1;  ///< Voxels from one position of a column to the next.
  Divider by_stride;
  int columns = 1;
  bool wrapped = false;
  /// Nothing further than this many steps can matter to a voxel within the band.
  int reach = 1;
  /// The last pass takes the root, multiplies it by `scale` and applies `finish`; another just multiplies.
  bool last = false;
  float scale = 1;
  Finish finish;
  Buffer field;
  bool writes_field = true;
  Buffer earlier_nearest;  ///< These two are null unless tracked.
  Buffer nearest;
};

/// From voxel centres to the crossing of the threshold: see level.hpp.
struct LevelPass {
  Source source;
  int rank = 3;
  std::array<int, 3> size{};
  Divider width;
  Divider height;
  /// The steps in units of the longest, so that no spacing takes their squares out of range, and their inverses.
  std::array<float, 3> steps{};
  std::array<float, 3> per_step{};
  float longest_step = 1;
  bool wrapped = false;
  Finish finish;
  Buffer opposite;  ///< The nearest voxel on the other side. It shares its memory with an output.
  Buffer distance;  ///< Either may be null.
  Buffer nearest;
};

/// Owns the index buffers, and lays out the passes for each batch.
class Schedule {
 public:
  Schedule(const Problem& problem, Setup& setup);

  [[nodiscard]] RowPass rows(const Batch& batch) const;
  /// `step` counts through `Problem::column_axes`.
  [[nodiscard]] ColumnPass columns(const Batch& batch, std::size_t step) const;
  [[nodiscard]] LevelPass level(const Batch& batch) const;

 private:
  [[nodiscard]] Source source(const Batch& batch) const;
  [[nodiscard]] Buffer field(const Batch& batch) const;
  /// Where the indices lie before column pass `step`, or after the last.
  [[nodiscard]] Buffer indices(const Batch& batch, std::size_t step) const;
  [[nodiscard]] Finish finish() const;
  [[nodiscard]] double longest_step() const;

  const Problem& problem_;
  std::array<Buffer, 2> scratch_{};
};

/// The runners read `problem` at each batch; it belongs to the plan.
std::unique_ptr<Runner> make_distance_cpu(const Problem& problem, Setup& setup);
std::unique_ptr<Runner> make_distance_cuda(const Problem& problem, Setup& setup);

}  // namespace framering::distance
