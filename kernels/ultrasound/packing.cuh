// From complex64 to `Packed`, in two passes: each frame's peak, which sets a scale at which half precision holds it
// whatever its size, and then the transposition. Memory bandwidth limits both.
#pragma once

#include "kernels/ultrasound/bmode.hpp"
#include "kernels/ultrasound/packed.hpp"
#include "kernels/ultrasound/warp.cuh"

namespace framering::ultrasound::packing {

inline constexpr int block_threads = 256;
inline constexpr int block_slots = 96;
inline constexpr int most_peaks = 64;

/// blockIdx.x is the part of the frame.
__global__ void __launch_bounds__(block_threads) find_peaks(Frames input, int samples, Peaks peaks) {
  constexpr int in_flight = 8;
  admit_next_kernel();
  const Complex* frame = input.at<const Complex>(frame_of_block());
  float peak = 0;
  for (int first = blockIdx.x * block_threads * in_flight + threadIdx.x; first < samples;
       first += gridDim.x * block_threads * in_flight) {
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const Complex value = frame[min(first + i * block_threads, samples - 1)];
      peak = fmaxf(peak, finite_or_zero(fmaxf(fabsf(value.re), fabsf(value.im))));
    }
  }
  peak = block_peak(peak);
  if (threadIdx.x == 0) {
    peaks.values[frame_of_block() * peaks.count + blockIdx.x] = peak;
  }
}

/// The power of two that brings a peak to between 2^14 and 2^15.
__device__ __forceinline__ float scale_for(float peak) {
  const int exponent = max(__float_as_int(peak) >> 23, 15);
  return __int_as_float((127 + 14 + 127 - exponent) << 23);
}

/// A block takes `block_slots` slots of one group of frames, and a warp reads `Width / 8` of the frames.
template <int Width>
__global__ void __launch_bounds__(block_threads)
    pack(Frames input, int frames, int samples, Peaks peaks, Packed packed, float* inverse_scales) {
  constexpr int per_warp = Width * warp_size / block_threads;
  constexpr int per_lane = block_slots / warp_size;
  __shared__ std::uint32_t tile[Width][block_slots + 1];
  const int lane = static_cast<int>(threadIdx.x % warp_size);
  const int first_frame = static_cast<int>(threadIdx.x / warp_size) * per_warp;
  const int first_slot = static_cast<int>(blockIdx.x) * block_slots;
  const int all_slots = packed.traces * packed.slots;
  // The last frames were the last to be read, and are the likeliest to be in the cache.
  const auto group = static_cast<int>(gridDim.y - 1 - blockIdx.y);

  int traces[per_lane];
  int sources[per_lane];
#pragma unroll
  for (int k = 0; k < per_lane; ++k) {
    const int slot = min(first_slot + k * warp_size + lane, all_slots - 1);
    traces[k] = slot / packed.slots;
    sources[k] = traces[k] * samples + min(max(slot - traces[k] * packed.slots - Packed::slots_before, 0), samples - 1);
  }
  Complex values[per_warp][per_lane];
#pragma unroll
  for (int i = 0; i < per_warp; ++i) {
    const int frame = min(group * Width + first_frame + i, frames - 1);
    const Complex* from = input.at<const Complex>(frame);
#pragma unroll
    for (int k = 0; k < per_lane; ++k) {
      values[i][k] = from[sources[k]];
    }
  }
  // The input was complete before `find_peaks` began.
  follow_previous_kernel();
  float frame_peaks[per_warp];
#pragma unroll
  for (int i = 0; i < per_warp; ++i) {
    const float* parts = peaks.values + min(group * Width + first_frame + i, frames - 1) * peaks.count;
    frame_peaks[i] = fmaxf(parts[min(lane, peaks.count - 1)], parts[min(lane + warp_size, peaks.count - 1)]);
  }
#pragma unroll
  for (int i = 0; i < per_warp; ++i) {
    const float scale = scale_for(warp_peak(frame_peaks[i]));
    if (const int frame = group * Width + first_frame + i; blockIdx.x == 0 && lane == 0 && frame < frames) {
      inverse_scales[frame] = __int_as_float((2 * 127 << 23) - __float_as_int(scale));
    }
#pragma unroll
    for (int k = 0; k < per_lane; ++k) {
      tile[Packed::place(Width, traces[k], first_frame + i)][k * warp_size + lane] = pack_half(values[i][k], scale);
    }
  }
  __syncthreads();

  auto* to =
      reinterpret_cast<uint4*>(packed.words + packed.group_words() * group + std::size_t{1} * first_slot * Width);
  for (int quad = static_cast<int>(threadIdx.x); quad < block_slots * Width / 4; quad += block_threads) {
    const int slot = quad / (Width / 4);
    const int frame = quad % (Width / 4) * 4;
    if (first_slot + slot < all_slots) {
      to[quad] = make_uint4(tile[frame][slot], tile[frame + 1][slot], tile[frame + 2][slot], tile[frame + 3][slot]);
    }
  }
}

}  // namespace framering::ultrasound::packing
