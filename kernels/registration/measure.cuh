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
inline Pieces line_pieces(const Size& size, int axis, const Crew& crew) {
  constexpr int overhead = 4;
  return Pieces::cut(size[axis == 2 ? 1 : 2] - 2 * filter_radius,
                     ceil_div(size[0] - 2 * lane_margin(axis), cuda::warp_size - 2 * lane_margin(axis)),
                     size[axis == 2 ? 2 : 1] - 2 * walk_margin(axis), steps_at_once, overhead, crew);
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

/// `from + stride * count` as one wide multiply-add, which takes fewer instructions and registers than the
/// compiler's own index arithmetic.
template <typename T>
__device__ __forceinline__ const T* strides_away(const T* from, int stride, int count) {
#ifdef FRAMERING_EMULATED
  return from + stride * count;
#else
  if (count != 0) {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(from) : "r"(stride), "r"(count * static_cast<int>(sizeof(T))));
  }
  __builtin_assume(__isGlobal(from));
  return from;
#endif
}

/// The seven values that one step smooths across the sheets.
using Taps = std::array<float, filter_taps>;

__device__ __forceinline__ float smooth_taps(const Taps& taps) {
  return smooth([&](int n) { return taps[filter_radius + n]; });
}

/// What some steps read. It is asked for before the steps ahead of them are worked out, which hides the wait.
struct Loads {
  std::array<Taps, steps_at_once> taps;
  std::array<Complex, steps_at_once> reference;
};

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

  __device__ __forceinline__ Taps taps(int row) const {
    const float* centre = strides_away(warped, offset(row), 1);
    Taps values;
#pragma unroll
    for (int n = 0; n < filter_taps; ++n) {
      values[n] = *strides_away(centre, sheet_stride, n - filter_radius);
    }
    return values;
  }

  /// Each is read once an iteration, so it should not push the volumes out of the caches.
  __device__ __forceinline__ Complex response(int row) const {
    const float2 pair = __ldcs(reinterpret_cast<const float2*>(strides_away(reference, offset(row), 1)));
    return {pair.x, pair.y};
  }

  /// For the responses from `row` on.
  __device__ __forceinline__ Loads load(int row) const {
    Loads loads;
#pragma unroll
    for (int i = 0; i < steps_at_once; ++i) {
      loads.reference[i] = response(row + i);
      loads.taps[i] = taps(row + i + filter_radius);
    }
    return loads;
  }

  __device__ __forceinline__ void add(Line& line, int row, const Responses& here, Complex steps) const {
    const float t = static_cast<float>(row) - static_cast<float>(rows - 1) / 2;
    const Line terms = voxel_terms(here, steps, t, row < end);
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
    window[n] = smooth_taps(walk.taps(walk.first - filter_radius + n));
  }
  Loads loads = walk.load(walk.first);
  Line line;
#pragma unroll 1
  for (int row = walk.first; row < walk.end; row += steps_at_once) {
    const std::array<Complex, steps_at_once> reference = loads.reference;
#pragma unroll
    for (int i = 0; i < steps_at_once; ++i) {
      window[2 * filter_radius + i] = smooth_taps(loads.taps[i]);
    }
    if (row + steps_at_once < walk.end) {
      loads = walk.load(row + steps_at_once);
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
  const auto smoothed = [&](const Taps& taps) {
    const float value = smooth_taps(taps);
    return smooth([&](int n) { return from_lane(value, n); });
  };
  Window window;
  std::array<float, 2 * gradient_radius> start;
#pragma unroll
  for (int n = 0; n < 2 * gradient_radius; ++n) {
    start[n] = smoothed(walk.taps(walk.first - gradient_radius + n));
  }
  Loads loads = walk.load(walk.first + 1);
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
    const std::array<Complex, steps_at_once> reference = loads.reference;
#pragma unroll
    for (int i = 0; i < steps_at_once; ++i) {
      window[2 * filter_radius + i] = smoothed(loads.taps[i]);
    }
    if (row + steps_at_once < walk.end) {
      loads = walk.load(row + steps_at_once + 1);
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

/// A thread's share of an axis's equations, in that axis's `block`.
__device__ __forceinline__ Moments<float> measure_axis(const Image& warped, const Complex* reference, int axis,
                                                       const Pieces& pieces, int block) {
  const int width = warped.size[0];
  const int rows = axis == 2 ? warped.size[2] : warped.size[1];
  const int sheets = axis == 2 ? warped.size[1] : warped.size[2];
  const int row_stride = warped.index(0, axis != 2, axis == 2);
  const int sheet_stride = warped.index(0, axis == 2, axis != 2);
  const int lane = threadIdx.x % cuda::warp_size;
  const int margin = lane_margin(axis);
  Moments<float> sums{};
  pieces.each(block, [&](const Size& place) {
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
  });
  return sums;
}

}  // namespace framering::registration::gpu
