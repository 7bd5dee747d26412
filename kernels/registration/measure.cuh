// The filters and the equations of one axis, in one pass that stores nothing. A warp's lanes lie along x, and it
// walks along y or z. Each step smooths across the third axis with seven coalesced loads, filters along x by
// shuffles, and filters along the walk in registers. Arithmetic limits it.
#pragma once

#include "kernels/registration/resample.cuh"

namespace framering::registration::gpu {

/// Steps whose loads are in flight together.
inline constexpr int steps_at_once = 4;

/// The margins that an axis's filter and gradient leave along x, and along the walk.
FRAMERING_HD constexpr int lane_margin(int axis) { return axis == 0 ? gradient_radius : filter_radius; }
FRAMERING_HD constexpr int walk_margin(int axis) { return axis == 0 ? filter_radius : gradient_radius; }

/// Neighbouring warps have neighbouring sheets, and so share six of their seven loads in the L1 cache.
inline Pieces line_pieces(const Size& size, int axis, int warps) {
  constexpr int overhead = 4;
  return Pieces::cut(size[axis == 2 ? 1 : 2] - 2 * filter_radius,
                     ceil_div(size[0] - 2 * lane_margin(axis), cuda::warp_size - 2 * lane_margin(axis)),
                     size[axis == 2 ? 2 : 1] - 2 * walk_margin(axis), steps_at_once, overhead, warps);
}

/// The value of the lane n further on. Lanes in the margins get one that means nothing.
__device__ __forceinline__ float from_lane(float value, int n) {
  return n == 0  ? value
         : n > 0 ? __shfl_down_sync(cuda::all_lanes, value, n)
                 : __shfl_up_sync(cuda::all_lanes, value, -n);
}
__device__ __forceinline__ Complex from_lane(Complex value, int n) {
  return {from_lane(value.re, n), from_lane(value.im, n)};
}

/// One lane's line: rows `first` to `end` of the walk.
struct Walk {
  /// At row 0.
  const float* warped;
  const Complex* reference;
  int row_stride;
  int sheet_stride;
  int rows;
  int first;
  int end;

  /// Rows past the volume's end repeat its last; nothing that is summed depends on them.
  __device__ __forceinline__ int offset(int row) const { return std::min(row, rows - 1) * row_stride; }
  __device__ __forceinline__ float smoothed(int row) const {
    const float* centre = warped + offset(row);
    return smooth([&](int n) { return centre[n * sheet_stride]; });
  }
  __device__ __forceinline__ Complex response(int row) const {
    const float2 pair = __ldg(reinterpret_cast<const float2*>(reference + offset(row)));
    return {pair.x, pair.y};
  }
  __device__ __forceinline__ void add(Line& line, int row, const Responses& here, Complex steps) const {
    steps.re = row < end ? steps.re : missing;
    steps.im = row < end ? steps.im : missing;
    const Line terms = voxel_terms(here, steps, static_cast<float>(row) - static_cast<float>(rows - 1) / 2);
    line = {line.a + terms.a, line.at + terms.at, line.att + terms.att, line.h + terms.h, line.ht + terms.ht};
  }
};

/// The rows that the next steps' filters read: the first 2 * `filter_radius` are left from earlier steps.
using Window = std::array<float, 2 * filter_radius + steps_at_once>;

__device__ __forceinline__ void slide(Window& window) {
#pragma unroll
  for (int n = 0; n < 2 * filter_radius; ++n) {
    window[n] = window[n + steps_at_once];
  }
}

/// For the x filter: the walk smooths, and the lanes hold the filter and the gradient.
__device__ __forceinline__ Line walk_across_filter(const Walk& walk) {
  Window window;
#pragma unroll
  for (int n = 0; n < 2 * filter_radius; ++n) {
    window[n] = walk.smoothed(walk.first - filter_radius + n);
  }
  Line line;
#pragma unroll 1
  for (int row = walk.first; row < walk.end; row += steps_at_once) {
    std::array<Complex, steps_at_once> reference;
#pragma unroll
    for (int i = 0; i < steps_at_once; ++i) {
      reference[i] = walk.response(row + i);
      window[2 * filter_radius + i] = walk.smoothed(row + i + filter_radius);
    }
#pragma unroll
    for (int i = 0; i < steps_at_once; ++i) {
      const float value = smooth([&](int n) { return window[filter_radius + i + n]; });
      const Responses here{reference[i], quadrature([&](int n) { return from_lane(value, n); })};
      const Complex step = phase_step(here, {from_lane(here.reference, 1), from_lane(here.moving, 1)});
      walk.add(line, row + i, here, step + from_lane(step, -1));
    }
    slide(window);
  }
  return line;
}

/// For the y and z filters: the lanes smooth, and the walk holds the filter and the gradient.
__device__ __forceinline__ Line walk_along_filter(const Walk& walk) {
  const auto smoothed = [&](int row) {
    const float value = walk.smoothed(row);
    return smooth([&](int n) { return from_lane(value, n); });
  };
  Window window;
  std::array<float, 2 * gradient_radius> start;
#pragma unroll
  for (int n = 0; n < 2 * gradient_radius; ++n) {
    start[n] = smoothed(walk.first - gradient_radius + n);
  }
  const auto respond_at_start = [&](int back) {
    return Responses{walk.response(walk.first - back),
                     quadrature([&](int n) { return start[gradient_radius - back + n]; })};
  };
  Responses here = respond_at_start(0);
  Complex step_in = phase_step(respond_at_start(1), here);
#pragma unroll
  for (int n = 0; n < 2 * filter_radius; ++n) {
    window[n] = start[n + 2];
  }
  Line line;
#pragma unroll 1
  for (int row = walk.first; row < walk.end; row += steps_at_once) {
    std::array<Complex, steps_at_once> reference;
#pragma unroll
    for (int i = 0; i < steps_at_once; ++i) {
      reference[i] = walk.response(row + i + 1);
      window[2 * filter_radius + i] = smoothed(row + i + gradient_radius);
    }
#pragma unroll
    for (int i = 0; i < steps_at_once; ++i) {
      const Responses next{reference[i], quadrature([&](int n) { return window[filter_radius + i + n]; })};
      const Complex step_out = phase_step(here, next);
      walk.add(line, row + i, here, step_in + step_out);
      here = next;
      step_in = step_out;
    }
    slide(window);
  }
  return line;
}

/// A thread's share of an axis's equations: its warp takes every `warps`th piece from `first_piece`.
__device__ __forceinline__ Moments<float> measure_axis(const Image& warped, const Complex* reference, int axis,
                                                       const Pieces& pieces, int first_piece, int warps) {
  const int width = warped.size[0];
  const int rows = axis == 2 ? warped.size[2] : warped.size[1];
  const int sheets = axis == 2 ? warped.size[1] : warped.size[2];
  const int row_stride = warped.index(0, axis != 2, axis == 2);
  const int sheet_stride = warped.index(0, axis == 2, axis != 2);
  const int lane = threadIdx.x % cuda::warp_size;
  const int margin = lane_margin(axis);
  Moments<float> sums{};
  for (int piece = first_piece; piece < pieces.count; piece += warps) {
    const Size place = pieces.place(piece);
    const int sheet = filter_radius + place[0];
    const int x = place[1] * (cuda::warp_size - 2 * margin) + lane;
    const int first = walk_margin(axis) + place[2];
    const int origin = sheet * sheet_stride + std::min(x, width - 1);
    const Walk walk{warped.data + origin,
                    reference + origin,
                    row_stride,
                    sheet_stride,
                    rows,
                    first,
                    std::min(first + pieces.length, rows - walk_margin(axis))};
    const Line line = axis == 0 ? walk_across_filter(walk) : walk_along_filter(walk);
    if (lane >= margin && lane < cuda::warp_size - margin && x < width - margin) {
      add_line(sums, line, axis, x - (width - 1) / 2.0F, sheet - (sheets - 1) / 2.0F);
    }
  }
  return sums;
}

}  // namespace framering::registration::gpu
