// Sums over a block and over a grid. Their order is fixed by the launch shape, so each run gives the same bits.
#pragma once

#include "kernels/registration/statistics.hpp"
#include "kernels/runtime/device/overlap.cuh"

namespace framering::registration::gpu {

/// Leaves the warp's sum of value i in lanes 2i and 2i + 1. In each round a lane hands half of its values to its
/// partner, so 16 values take 16 shuffles instead of 80.
template <typename T, std::size_t count>
__device__ __forceinline__ T warp_sums(const std::array<T, count>& values) {
  constexpr int most = cuda::warp_size / 2;
  static_assert(count <= most);
  std::array<T, most> mine{};
#pragma unroll
  for (std::size_t i = 0; i < count; ++i) {
    mine[i] = values[i];
  }
#pragma unroll
  for (int round = 1; round <= 4; ++round) {
    const int half = most >> round;
    const bool upper = (threadIdx.x & (2 * half)) != 0;
#pragma unroll
    for (int i = 0; i < most / 2; ++i) {
      if (i < half) {
        const T given = __shfl_xor_sync(cuda::all_lanes, upper ? mine[i] : mine[i + half], 2 * half);
        mine[i] = (upper ? mine[i + half] : mine[i]) + given;
      }
    }
  }
  return cuda::warp_sum<2>(mine[0]);
}

/// Stores the sum of all threads' values in `total`, in shared or global memory. It ends with a barrier.
template <int threads, typename T, std::size_t count>
__device__ __forceinline__ void block_sum(const std::array<T, count>& values, std::array<T, count>& total) {
  constexpr int warps = threads / cuda::warp_size;
  __shared__ T parts[warps][cuda::warp_size / 2];
  const T of_warp = warp_sums(values);
  if (threadIdx.x % 2 == 0) {
    parts[threadIdx.x / cuda::warp_size][threadIdx.x % cuda::warp_size / 2] = of_warp;
  }
  __syncthreads();
  if (threadIdx.x < count) {
    T sum = 0;
#pragma unroll
    for (int warp = 0; warp < warps; ++warp) {
      sum += parts[warp][threadIdx.x];
    }
    total[threadIdx.x] = sum;
  }
  __syncthreads();
}

/// The partial sums that the blocks of an earlier launch left.
template <typename Sums>
struct Parts {
  Sums* data;
  int count;
};

template <int threads, typename Sums>
__device__ __forceinline__ void sum_parts(const Parts<Sums>& parts, Sums& total) {
  Sums sums{};
  for (int part = threadIdx.x; part < parts.count; part += threads) {
    add_to(sums, parts.data[part]);
  }
  block_sum<threads>(sums, total);
}

}  // namespace framering::registration::gpu
