// Checked CUDA calls and launches. Kernels are launched through `launch`, never with <<< >>>, so that the same
// source also compiles as plain C++ against the tests' emulator.
#pragma once

#include <cuda_runtime.h>

#include <framering/error.hpp>

#include "kernels/runtime/device/device.hpp"
#include "kernels/runtime/portable/warp.cuh"

#define FRAMERING_CUDA_CHECK(call) ::framering::cuda::check((call), #call)

namespace framering::cuda {

inline void check(cudaError_t error, const char* call) {
  if (error != cudaSuccess) {
    cudaGetLastError();
    const std::string_view text = call;
    throw Error(error == cudaErrorMemoryAllocation ? Code::limit : Code::device, text.substr(0, text.find('(')), ": ",
                cudaGetErrorString(error), " (CUDA error ", static_cast<int>(error), ")");
  }
}

inline cudaStream_t native(Stream stream) { return static_cast<cudaStream_t>(stream.handle); }

struct LaunchShape {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  Stream stream{};
  /// All blocks are resident at once, and may call `cooperative_groups::this_grid().sync()`.
  bool cooperative = false;
};

template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), const LaunchShape& shape, Arguments&&... arguments) {
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = shape.grid;
  config.blockDim = shape.block;
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = native(shape.stream);
  config.attrs = &cooperative;
  config.numAttrs = shape.cooperative ? 1 : 0;
  FRAMERING_CUDA_CHECK(cudaLaunchKernelEx(&config, kernel, static_cast<Arguments&&>(arguments)...));
}

/// Call while a channel opens, for each kernel that it will launch. Allows the kernel all the shared memory of the
/// card, and returns how many such blocks fit on one multiprocessor. Throws `Code::limit` if none does.
template <typename... Parameters>
int require_launch(const DeviceInfo& device, void (*kernel)(Parameters...), int threads, std::size_t shared_bytes = 0) {
  cudaFuncAttributes needs{};
  FRAMERING_CUDA_CHECK(cudaFuncGetAttributes(&needs, kernel));
  if (needs.sharedSizeBytes + shared_bytes > device.shared_bytes_per_block) {
    throw Error(Code::limit, "a block needs ", needs.sharedSizeBytes + shared_bytes, " bytes of shared memory, and ",
                device.name, " has ", device.shared_bytes_per_block);
  }
  // Always the most: the attribute belongs to the kernel, which other channels launch with other sizes.
  const auto most = static_cast<int>(device.shared_bytes_per_block - needs.sharedSizeBytes);
  if (shared_bytes > 0 && needs.maxDynamicSharedSizeBytes < most) {
    FRAMERING_CUDA_CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
  }
  int blocks = 0;
  FRAMERING_CUDA_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes));
  if (blocks == 0 || threads > needs.maxThreadsPerBlock) {
    throw Error(Code::limit, "a block needs ", threads, " threads of ", needs.numRegs, " registers, and ", device.name,
                " allows ", needs.maxThreadsPerBlock);
  }
  return blocks;
}

/// For `__launch_bounds__`: the blocks that just fit a multiprocessor of sm_90. Code for other cards takes a few more
/// registers, and gets room for them rather than spill.
constexpr int resident_blocks(int on_sm_90) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 900
  return on_sm_90 - 1;
#else
  return on_sm_90;
#endif
}

/// The block's dynamic shared memory, aligned to 16 bytes.
template <typename T>
__device__ __forceinline__ T* dynamic_shared() {
#ifdef FRAMERING_EMULATED
  return static_cast<T*>(emulator::dynamic_shared());
#else
  extern __shared__ __align__(16) unsigned char dynamic_shared_bytes[];
  return reinterpret_cast<T*>(dynamic_shared_bytes);
#endif
}

}  // namespace framering::cuda
