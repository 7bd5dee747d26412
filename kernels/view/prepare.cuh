// The kernels that come before the filters: the automatic window, and the colours of an image with channels.
#pragma once

#include "kernels/runtime/device/launch.cuh"
#include "kernels/view/window.hpp"

namespace framering::view {

inline constexpr int prepare_threads = 256;
inline constexpr int fence_threads = Scatter::most_groups * cuda::warp_size;
/// Pixels for each thread, whose loads are in flight together.
inline constexpr int composed_pixels = 4;

namespace {

/// Every lane gets the value that `rank` of the first `count` lanes' values come before.
__device__ float ranked(float value, int count, int rank) {
  const int lane = threadIdx.x % cuda::warp_size;
  int before = 0;
#pragma unroll 8
  for (int other = 0; other < count; ++other) {
    const float its = __shfl_sync(cuda::all_lanes, value, other);
    before += its < value || (its == value && other < lane) ? 1 : 0;
  }
  return __shfl_sync(cuda::all_lanes, value, __ffs(__ballot_sync(cuda::all_lanes, lane < count && before == rank)) - 1);
}

/// A block for each channel and job, and a warp for each group. One round of loads limits it.
__global__ void __launch_bounds__(fence_threads) find_fences(const RangeScan scan) {
  // Of the pixels, and of the pairs.
  __shared__ float least[2][Scatter::most_groups];
  __shared__ float most[2][Scatter::most_groups];
  const Scatter& scatter = scan.scatter;
  const int lane = threadIdx.x % cuda::warp_size;
  const int group = cuda::warp_index();
  const std::int64_t pixels = scan.image.pixels();
  const std::int64_t step = scatter.stride * cuda::warp_size % pixels;
  std::int64_t pixel = scatter.stride * (group * scatter.group_size + lane) % pixels;
  Extremes own;
  visit_pixels(scan.image.source.storage, [&](auto type) {
    const auto* elements = scan.image.channel<decltype(type)>(blockIdx.y, blockIdx.x);
    const auto value_of = [&](std::int64_t at) { return static_cast<float>(elements[at * scan.image.pixel_step]); };
#pragma unroll
    for (int sample = 0; sample < Scatter::usual_group_size; sample += cuda::warp_size) {
      const float value = value_of(pixel);
      own.include(sample + lane < scatter.group_size ? value : missing,
                  value_of(Scatter::after(pixel, scatter.to_neighbour, pixels)));
      pixel = Scatter::after(pixel, step, pixels);
    }
  });
  const auto note = [&](int kind, const Range& range) {
    const Range whole{cuda::warp_min(range.least), cuda::warp_max(range.most)};
    if (lane == 0) {
      least[kind][group] = whole.least;
      most[kind][group] = whole.most;
    }
  };
  note(0, own.of_pixels);
  note(1, own.of_pairs);
  __syncthreads();
  if (group == 0) {
    const int groups = scatter.groups;
    const auto median = [&](int kind) {
      return Range{ranked(least[kind][min(lane, groups - 1)], groups, groups / 2),
                   ranked(most[kind][min(lane, groups - 1)], groups, (groups - 1) / 2)};
    };
    const Range usual = groups > 0 ? Extremes{median(0), median(1)}.usual() : Range{};
    if (lane == 0) {
      scan.set_fences(blockIdx.y, blockIdx.x, usual);
    }
  }
}

__device__ Range across_block(const Range& range) {
  return {cuda::block_reduce(range.least, cuda::Least(), Range{}.least),
          cuda::block_reduce(range.most, cuda::Greatest(), Range{}.most)};
}

/// A block for each channel, band and job. Memory bandwidth limits it.
__global__ void __launch_bounds__(prepare_threads) scan_bands(const RangeScan scan) {
  const int channel = blockIdx.x % scan.image.count;
  const int band = blockIdx.x / scan.image.count;
  const int job = blockIdx.y;
  if (!scan.is_stale(job, channel, band)) {
    return;
  }
  const Range fences = scan.fences[job * max_channels + channel].range;
  const int count = scan.pixels_in(band);
  Range range;
  visit_pixels(scan.image.source.storage, [&](auto type) {
    const auto* elements = scan.start_of<decltype(type)>(job, channel, band);
#pragma unroll 8
    for (int n = threadIdx.x; n < count; n += prepare_threads) {
      range.include(static_cast<float>(elements[n * scan.image.pixel_step]), fences);
    }
  });
  range = across_block(range);
  if (threadIdx.x == 0) {
    scan.ranges_of(job, channel)[band] = range;
  }
}

/// A block for each channel and job.
__global__ void __launch_bounds__(prepare_threads) join_bands(const RangeScan scan) {
  const Range* ranges = scan.ranges_of(blockIdx.y, scan.first_of(blockIdx.x));
  Range range;
  for (int band = threadIdx.x; band < scan.ranges_in(blockIdx.x); band += prepare_threads) {
    range.include(ranges[band]);
  }
  range = across_block(range);
  if (threadIdx.x == 0) {
    scan.ramps[blockIdx.y * max_channels + blockIdx.x] = range.ramp();
  }
}

/// blockIdx.y is the job.
__global__ void __launch_bounds__(prepare_threads) compose_channels(const __grid_constant__ ComposePass pass) {
  const std::int64_t first =
      pass.first_pixel() + std::int64_t{blockIdx.x} * prepare_threads * composed_pixels + threadIdx.x;
  visit_pixels(pass.image.source.storage, [&](auto type) {
    if (pass.shading.table != nullptr) {
      pass.look_up<decltype(type), composed_pixels>(blockIdx.y, first, prepare_threads, pass.end_pixel());
    } else {
      pass.compose<decltype(type), composed_pixels>(blockIdx.y, first, prepare_threads, pass.end_pixel());
    }
  });
}

}  // namespace
}  // namespace framering::view
