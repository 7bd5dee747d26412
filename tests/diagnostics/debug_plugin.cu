// Built with -G.
#include "slow_kernels.cuh"

namespace {

__global__ void forgotten_flag(const float* in, float* out) { iterate(in, out, 100); }

const framering_plugin_kernel kernels[] = {declare("debugged", for_each_value<forgotten_flag>)};

}  // namespace

FRAMERING_PLUGIN(kernels)
