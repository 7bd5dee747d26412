#include "kernels/distance/passes.hpp"

#include <algorithm>

namespace framering::distance {
namespace {

float squared_ratio(double step, double unit) { return static_cast<float>(step * step / (unit * unit)); }

}  // namespace

Schedule::Schedule(const Problem& problem, Setup& setup) : problem_(problem) {
  const std::size_t stride = problem.voxels() * sizeof(std::uint32_t);
  for (std::size_t index = 0; index < problem.index_buffers(); ++index) {
    scratch_.at(index) = {setup.allocate<std::byte>(stride * static_cast<std::size_t>(setup.max_jobs)), stride};
  }
}

RowPass Schedule::rows(const Batch& batch) const {
  return {.source = source(batch),
          .length = problem_.size[0],
          .rows = problem_.size[1] * problem_.size[2],
          .wrapped = problem_.wrapped && !problem_.level,
          .scale = squared_ratio(problem_.spacing[0], problem_.spacing[problem_.column_axes[0]]),
          .field = field(batch),
          .nearest = indices(batch, 0)};
}

ColumnPass Schedule::columns(const Batch& batch, std::size_t step) const {
  const auto& [width, height, depth] = problem_.size;
  const std::size_t axis = problem_.column_axes[step];
  const double spacing = problem_.spacing[axis];
  const bool last = step + 1 == problem_.column_axes.size();
  // A voxel's crossing lies up to one step from it, and the disc there has a radius of one more.
  const double band = problem_.max_distance + (problem_.level ? 2 * longest_step() : 0);
  constexpr double rounding_margin = 1.0001;
  const double band_steps = band / spacing * rounding_margin;
  const int stride = axis == 1 ? width : width * height;
  return {.source = source(batch),
          .length = problem_.size[axis],
          .stride = stride,
          .by_stride = Divider(stride),
          .columns = axis == 1 ? width * depth : width * height,
          .wrapped = problem_.wrapped && !problem_.level,
          .reach = static_cast<int>(std::min<double>(band_steps, RowPass::far)),
          .last = last,
          .scale = last ? static_cast<float>(spacing)
                        : squared_ratio(spacing, problem_.spacing[problem_.column_axes[step + 1]]),
          .finish = problem_.level ? Finish{.max_distance = static_cast<float>(band)} : finish(),
          .field = field(batch),
          .writes_field = !last || (problem_.wants_distance && !problem_.level),
          .earlier_nearest = indices(batch, step),
          .nearest = indices(batch, step + 1)};
}

LevelPass Schedule::level(const Batch& batch) const {
  const auto step = [&](std::size_t axis) { return static_cast<float>(problem_.spacing.at(axis) / longest_step()); };
  return {.source = source(batch),
          .rank = problem_.rank,
          .size = problem_.size,
          .width = Divider(problem_.size[0]),
          .height = Divider(problem_.size[1]),
          .steps = {step(0), step(1), step(2)},
          .per_step = {1 / step(0), 1 / step(1), 1 / step(2)},
          .longest_step = static_cast<float>(longest_step()),
          .wrapped = problem_.wrapped,
          .finish = finish(),
          .opposite = field(batch),
          .distance = batch.outputs[0],
          .nearest = batch.outputs[1]};
}

Source Schedule::source(const Batch& batch) const {
  Source source = problem_.source;
  source.buffer = batch.inputs[0];
  return source;
}

Buffer Schedule::field(const Batch& batch) const { return batch.outputs[problem_.wants_distance ? 0 : 1]; }

Buffer Schedule::indices(const Batch& batch, std::size_t step) const {
  if (!problem_.tracks_nearest()) {
    return {};
  }
  const std::size_t passes_left = problem_.column_axes.size() - step;
  if (passes_left == 0 && problem_.level) {
    return field(batch);
  }
  return passes_left == 0 || passes_left > problem_.index_buffers() ? batch.outputs[1] : scratch_[passes_left - 1];
}

Finish Schedule::finish() const {
  if (problem_.source.labels) {
    return {problem_.max_distance, 1, 0};
  }
  return {problem_.max_distance, problem_.is_signed ? -1.0F : 0.0F, 1};
}

double Schedule::longest_step() const {
  return *std::max_element(problem_.spacing.begin(), problem_.spacing.begin() + problem_.rank);
}

}  // namespace framering::distance
