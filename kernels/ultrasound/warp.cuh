// Small device helpers that the family's kernels share.
#pragma once

#include <cuda_fp16.h>

#include <cstring>

#include "kernels/cuda/launch.cuh"
#include "kernels/ultrasound/frames.hpp"

namespace framering::ultrasound {

using cuda::all_lanes;
using cuda::warp_size;

__device__ __forceinline__ std::uint32_t word_of(__half2 pair) {
  std::uint32_t word;
  memcpy(&word, static_cast<const void*>(&pair), sizeof word);
  return word;
}

__device__ __forceinline__ std::uint32_t pack_half(Complex value, float scale) {
  return word_of(__floats2half2_rn(value.re * scale, value.im * scale));
}

/// Over the lanes whose numbers differ in the bits from `First` to below `End`.
template <int First = 1, int End = warp_size>
__device__ __forceinline__ float lanes_max(float value) {
#pragma unroll
  for (int flip = First; flip < End; flip *= 2) {
    value = fmaxf(value, __shfl_xor_sync(all_lanes, value, flip));
  }
  return value;
}

template <int First = 1, int End = warp_size>
__device__ __forceinline__ float lanes_min(float value) {
#pragma unroll
  for (int flip = First; flip < End; flip *= 2) {
    value = fminf(value, __shfl_xor_sync(all_lanes, value, flip));
  }
  return value;
}

template <typename T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
  for (int flip = 1; flip < warp_size; flip *= 2) {
    value += __shfl_xor_sync(all_lanes, value, flip);
  }
  return value;
}

/// The largest of a one-dimensional block's non-negative values, for every thread. Call it once in a kernel.
__device__ __forceinline__ float block_max(float value) {
  __shared__ float of_warp[warp_size];
  const unsigned lane = threadIdx.x % warp_size;
  value = lanes_max(value);
  if (lane == 0) {
    of_warp[threadIdx.x / warp_size] = value;
  }
  __syncthreads();
  return lanes_max(lane < blockDim.x / warp_size ? of_warp[lane] : 0);
}

/// In a grid whose y counts an ensemble's frames and whose z counts jobs.
__device__ __forceinline__ int frame_of_block() { return static_cast<int>(blockIdx.z * gridDim.y + blockIdx.y); }

inline int tuning(const char* name, int usual) {
  const char* text = std::getenv(name);
  return text == nullptr ? usual : std::atoi(text);
}

}  // namespace framering::ultrasound
