// What the plugins for the profiler's tests share. Each kernel takes float32 and gives as much.
#pragma once

#include <cuda_runtime.h>
#include <framering/plugin.h>

inline constexpr int threads = 256;
inline const framering_plugin_port values[] = {
    {"values", "a multiple of 256", FRAMERING_BIT(FRAMERING_PLUGIN_FLOAT32)}};

inline const char* launched() {
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

/// One thread for each value of the batch.
template <void (*kernel)(const float*, float*)>
const char* for_each_value(framering_plugin_call* call) {
  const auto blocks = static_cast<unsigned>(call->jobs * framering_plugin_count(call->inputs[0]) / threads);
  kernel<<<blocks, threads, 0, static_cast<cudaStream_t>(call->stream)>>>(static_cast<float*>(call->inputs[0]->data),
                                                                          static_cast<float*>(call->outputs[0]->data));
  return launched();
}

__device__ inline void iterate(const float* in, float* out, int rounds) {
  const unsigned i = blockIdx.x * threads + threadIdx.x;
  float value = in[i];
  for (int round = 0; round < rounds; ++round) {
    value = value * value + 0.125F;
  }
  out[i] = value;
}

inline framering_plugin_kernel declare(const char* name, framering_plugin_function cuda,
                                       framering_plugin_function plan = nullptr) {
  return {.name = name,
          .help = "For the profiler's tests.",
          .inputs = FRAMERING_LIST(values),
          .outputs = FRAMERING_LIST(values),
          .plan = plan,
          .cuda = cuda};
}
