#include <cuda_runtime.h>

#include "tests/plugin/fault_plugin.hpp"

namespace fault_plugin {
namespace {

__device__ uint64_t now_ns() {
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// One thread, so that a delay or a hang leaves the rest of the card to other channels. `nowhere` is null.
__global__ void misbehave(Order order, int jobs, volatile int* nowhere) {
  const uint64_t end = now_ns() + order.delay_us * 1000 * jobs;
  while (now_ns() < end || order.mode == Mode::hang) {
    __nanosleep(1000);
  }
  if (order.mode == Mode::fault) {
    *nowhere = 1;
  }
  for (int job = 0; job < jobs && order.mode == Mode::fail_job; ++job) {
    order.faults[job] = 1;
  }
}

}  // namespace

const char* run_on_gpu(framering_plugin_call* call) {
  const Order order(call);
  if (order.mode == Mode::fail_batch) {
    return batch_failure;
  }
  auto* stream = static_cast<cudaStream_t>(call->stream);
  misbehave<<<1, 1, 0, stream>>>(order, call->jobs, nullptr);
  cudaError_t error = cudaGetLastError();
  for (int job = 0; job < call->jobs && error == cudaSuccess; ++job) {
    error = cudaMemcpyAsync(static_cast<char*>(order.output.data) + job * order.output.stride,
                            static_cast<const char*>(order.input.data) + job * order.input.stride, order.bytes,
                            cudaMemcpyDefault, stream);
  }
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace fault_plugin
