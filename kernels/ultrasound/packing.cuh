// From complex64 or int16 pairs to `Packed`, each frame at a scale at which half precision holds it, whatever its size.
// Finding the peak first would read the input twice, so the scale comes from a few samples and leaves 90 dB of room
// above them. A frame that still overflows, such as a simulation that is mostly silence, is packed again at its true
// peak. Memory bandwidth limits it.
#pragma once

#include "kernels/ultrasound/bmode.hpp"
#include "kernels/ultrasound/packed.hpp"
#include "kernels/ultrasound/warp.cuh"

namespace framering::ultrasound::packing {

inline constexpr int block_threads = 256;
inline constexpr int tile_slots = 96;
inline constexpr float largest_half = 65504;

struct Source {
  Frames frames;
  bool pairs;
  int count;
  int samples;
};

/// For each frame.
struct Scaling {
  /// What undoes the scale.
  float* inverses;
  /// The bits of the peak if the frame overflowed, else 0. The beamformer sets them back to 0.
  unsigned* overflows;
};

__device__ __forceinline__ float larger_part(Complex value) { return fmaxf(fabsf(value.re), fabsf(value.im)); }

/// The power of two that brings a value to between 2^`octaves` and twice that.
__device__ __forceinline__ float scale_for(float value, int octaves) {
  return __int_as_float((2 * 127 + octaves - min(max(__float_as_int(value) >> 23, 15), 253)) << 23);
}

/// A block packs `tile_slots` slots of one group of frames, and a warp reads `Width / 8` of the frames.
template <int Width, bool Again>
__device__ __forceinline__ void pack_tile(const Source& source, const Packed& packed, const Scaling& scaling, int group,
                                          int first_slot) {
  constexpr int per_warp = Width * warp_size / block_threads;
  constexpr int per_lane = tile_slots / warp_size;
  __shared__ std::uint32_t tile[Width][tile_slots + 1];
  const int lane = static_cast<int>(threadIdx.x % warp_size);
  const int first_frame = warp_index() * per_warp;
  const int all_slots = packed.traces * packed.slots;

  int traces[per_lane];
  int indices[per_lane];
#pragma unroll
  for (int k = 0; k < per_lane; ++k) {
    const int slot = min(first_slot + k * warp_size + lane, all_slots - 1);
    traces[k] = slot / packed.slots;
    const int sample = slot - traces[k] * packed.slots - Packed::slots_before;
    indices[k] = traces[k] * source.samples + min(max(sample, 0), source.samples - 1);
  }
  // Eight runs of four samples, spread by the golden ratio.
  const auto frame_samples = static_cast<unsigned>(packed.traces * source.samples);
  const unsigned probe =
      min((__umulhi((lane / 4 + 1) * 0x9e3779b9U, frame_samples) & ~3U) + lane % 4, frame_samples - 1);
  Complex values[per_warp][per_lane];
  Complex probes[per_warp];
  const auto load = [&]<typename Pair>(Pair) {
    const auto widen = [](Pair pair) { return Complex{static_cast<float>(pair.x), static_cast<float>(pair.y)}; };
#pragma unroll
    for (int i = 0; i < per_warp; ++i) {
      const Pair* from = source.frames.at<const Pair>(min(group * Width + first_frame + i, source.count - 1));
      probes[i] = widen(from[probe]);
#pragma unroll
      for (int k = 0; k < per_lane; ++k) {
        values[i][k] = widen(from[indices[k]]);
      }
    }
  };
  if (source.pairs) {
    load(short2{});
  } else {
    load(float2{});
  }

#pragma unroll
  for (int i = 0; i < per_warp; ++i) {
    const int frame = group * Width + first_frame + i;
    float scale = scale_for(warp_peak(finite_or_zero(larger_part(probes[i]))), 0);
    if (Again && scaling.overflows[frame] != 0) {
      scale = scale_for(__uint_as_float(scaling.overflows[frame]), 14);
    }
    if (first_slot == 0 && lane == 0) {
      scaling.inverses[frame] = __int_as_float((2 * 127 << 23) - __float_as_int(scale));
    }
    float peak = 0;
#pragma unroll
    for (int k = 0; k < per_lane; ++k) {
      tile[Packed::place(Width, traces[k], first_frame + i)][k * warp_size + lane] = pack_half(values[i][k], scale);
      peak = fmaxf(peak, finite_or_zero(larger_part(values[i][k])));
    }
    if (!Again && frame < source.count) {
      peak = warp_peak(peak);
      if (lane == 0 && peak * scale > largest_half) {
        atomicMax(&scaling.overflows[frame], __float_as_uint(peak));
      }
    }
  }
  __syncthreads();

  auto* to =
      reinterpret_cast<uint4*>(packed.words + packed.group_words() * group + std::size_t{1} * first_slot * Width);
  for (int quad = static_cast<int>(threadIdx.x); quad < tile_slots * Width / 4; quad += block_threads) {
    const int slot = quad / (Width / 4);
    const int frame = quad % (Width / 4) * 4;
    if (first_slot + slot < all_slots) {
      to[quad] = make_uint4(tile[frame][slot], tile[frame + 1][slot], tile[frame + 2][slot], tile[frame + 3][slot]);
    }
  }
}

/// blockIdx.x is the tile. The first groups come last, so that they are in the cache when beamforming starts.
template <int Width>
__global__ void __launch_bounds__(block_threads) pack(Source source, Packed packed, Scaling scaling) {
  follow_previous_kernel();
  pack_tile<Width, false>(source, packed, scaling, static_cast<int>(gridDim.y - 1 - blockIdx.y),
                          static_cast<int>(blockIdx.x) * tile_slots);
}

/// A few blocks for each group, which usually find nothing to do.
template <int Width>
__global__ void __launch_bounds__(block_threads) repack(Source source, Packed packed, Scaling scaling) {
  admit_next_kernel();
  follow_previous_kernel();
  const auto group = static_cast<int>(blockIdx.y);
  if (__any_sync(all_lanes, scaling.overflows[group * Width + threadIdx.x % Width] != 0)) {
    for (unsigned tile = blockIdx.x; tile < ceil_div(unsigned(packed.traces * packed.slots), tile_slots);
         tile += gridDim.x) {
      pack_tile<Width, true>(source, packed, scaling, group, static_cast<int>(tile) * tile_slots);
      __syncthreads();
    }
  }
}

}  // namespace framering::ultrasound::packing
