// From sm_90 on, a kernel's blocks may take their places while the kernel before it still runs, which hides about two
// microseconds for each launch. Such a kernel is started by `launch_early`, and all its threads wait for the previous
// kernel before they touch anything that earlier work reads or writes.
#pragma once

#include "kernels/runtime/device/launch.cuh"

namespace framering::cuda {

/// Lets the next kernel's blocks start once all of this kernel's have come this far. They keep urgent work out while
/// they wait, so a kernel with long blocks does not call it.
__device__ __forceinline__ void admit_next_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ __forceinline__ void await_previous_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ __forceinline__ void follow_previous_kernel() {
  await_previous_kernel();
  admit_next_kernel();
}

/// Not for a cooperative grid.
template <typename... Parameters, typename... Arguments>
void launch_early(void (*kernel)(Parameters...), const LaunchShape& shape, const Arguments&... arguments) {
#ifndef FRAMERING_EMULATED
  // Code that was compiled for an older card does not wait, whatever it runs on. All kernels are compiled alike.
  static const bool waits = [kernel] {
    cudaFuncAttributes compiled{};
    FRAMERING_CUDA_CHECK(cudaFuncGetAttributes(&compiled, kernel));
    return compiled.ptxVersion >= 90;
  }();
  if (waits) {
    cudaLaunchAttribute early{};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{shape.grid, shape.block, shape.shared_bytes, native(shape.stream), &early, 1};
    FRAMERING_CUDA_CHECK(cudaLaunchKernelEx(&config, kernel, arguments...));
    return;
  }
#endif
  launch(kernel, shape, arguments...);
}

}  // namespace framering::cuda
