// The matrix units' 16 x 16 by 16 x 8 product of halves, summed in float32.
#pragma once

#include "kernels/ultrasound/warp.cuh"

namespace framering::ultrasound {

/// sums += left * right. Each word is two neighbours along the inner axis k, and lane 4 g + t holds:
///
///     left:  x = (row g, k = 2 t), y = (row g + 8, k = 2 t), z and w the same at k = 2 t + 8
///     right: x = (k = 2 t, column g), y = (k = 2 t + 8, column g)
///     sums:  (row g, columns 2 t and 2 t + 1), then the same of row g + 8
__device__ __forceinline__ void multiply_add(float (&sums)[4], uint4 left, uint2 right) {
#if defined(FRAMERING_EMULATED)
  __shared__ float2 words[1024][6];
  int index = 0;
  for (const std::uint32_t word : {left.x, left.y, left.z, left.w, right.x, right.y}) {
    words[threadIdx.x][index++] = __half22float2(std::bit_cast<__half2>(word));
  }
  __syncwarp();
  for (unsigned entry = 0; entry < 4; ++entry) {
    const auto* row = words + threadIdx.x / 4 * 4;
    const auto* column = words + threadIdx.x / warp_size * warp_size + (threadIdx.x % 4 * 2 + entry % 2) * 4;
    for (unsigned k = 0; k < 8; ++k) {
      const float2 a = row[k % 4][k / 4 * 2 + entry / 2];
      const float2 b = column[k % 4][4 + k / 4];
      sums[entry] += a.x * b.x + a.y * b.y;
    }
  }
  __syncwarp();
#elif __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
#else
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
#endif
}

}  // namespace framering::ultrasound
