// Small device helpers that the family's kernels share.
#pragma once

#include <cuda_fp16.h>

#include <cstring>

#include "kernels/runtime/device/overlap.cuh"
#include "kernels/runtime/portable/warp.cuh"
#include "kernels/ultrasound/frames.hpp"

namespace framering::ultrasound {

using cuda::admit_next_kernel;
using cuda::all_lanes;
using cuda::block_peak;
using cuda::follow_previous_kernel;
using cuda::resident_blocks;
using cuda::warp_index;
using cuda::warp_peak;
using cuda::warp_size;
using cuda::warp_sum;

__device__ __forceinline__ std::uint32_t word_of(__half2 pair) {
  std::uint32_t word;
  memcpy(&word, static_cast<const void*>(&pair), sizeof word);
  return word;
}

__device__ __forceinline__ std::uint32_t pack_half(Complex value, float scale) {
  return word_of(__floats2half2_rn(value.re * scale, value.im * scale));
}

/// `a * b + sum`, in four instructions.
__device__ __forceinline__ Complex multiply_add(Complex a, Complex b, Complex sum) {
  return {fmaf(a.re, b.re, fmaf(-a.im, b.im, sum.re)), fmaf(a.re, b.im, fmaf(a.im, b.re, sum.im))};
}

/// In a grid whose y counts an ensemble's frames and whose z counts jobs.
__device__ __forceinline__ int frame_of_block() { return static_cast<int>(blockIdx.z * gridDim.y + blockIdx.y); }

}  // namespace framering::ultrasound
