// Kernels that are slow, each for its own reason.
#include "slow_kernels.cuh"

namespace {

constexpr size_t swept_bytes = size_t{512} << 20U;

__global__ void compute_long(const float* in, float* out) { iterate(in, out, 8000); }

/// Keeps more values alive than its 32 registers hold.
__global__ void __maxnreg__(32) hoard_registers(const float* in, float* out) {
  constexpr int alive = 96;
  const unsigned i = blockIdx.x * threads + threadIdx.x;
  float state[alive];
#pragma unroll
  for (int k = 0; k < alive; ++k) {
    state[k] = in[i] + k;
  }
#pragma unroll 1
  for (int round = 0; round < 20; ++round) {
#pragma unroll
    for (int k = 0; k < alive; ++k) {
      state[k] = state[k] * state[(k + 37) % alive] + 1;
    }
  }
  out[i] = state[0];
}

__global__ void hoard_shared(const float* in, float* out) {
  __shared__ volatile float tile[11 * 1024];
  tile[threadIdx.x] = 0;
  iterate(in, out, 100 + tile[threadIdx.x]);
}

/// Copies one half of the scratch memory to the other.
__global__ void sweep_memory(uint4* scratch) {
  const size_t i = size_t{blockIdx.x} * threads + threadIdx.x;
  scratch[i] = scratch[i + swept_bytes / 2 / sizeof(uint4)];
}

const char* plan_sweep(framering_plugin_call* call) {
  call->scratch_bytes = swept_bytes;
  return nullptr;
}

const char* sweep(framering_plugin_call* call) {
  for (int job = 0; job < call->jobs; ++job) {
    sweep_memory<<<swept_bytes / 2 / sizeof(uint4) / threads, threads, 0, static_cast<cudaStream_t>(call->stream)>>>(
        static_cast<uint4*>(call->scratch));
  }
  return launched();
}

const char* compute_and_wait(framering_plugin_call* call) {
  for_each_value<compute_long>(call);
  cudaStreamSynchronize(static_cast<cudaStream_t>(call->stream));
  return launched();
}

const framering_plugin_kernel kernels[] = {
    declare("computing", for_each_value<compute_long>), declare("spilling", for_each_value<hoard_registers>),
    declare("sharing", for_each_value<hoard_shared>), declare("sweeping", sweep, plan_sweep),
    declare("waiting", compute_and_wait)};

}  // namespace

FRAMERING_PLUGIN(kernels)
