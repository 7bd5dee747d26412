// The fixture of the kernel tests.
#pragma once

#include "kernels/basic/family.hpp"
#include "tests/support/backend_test.hpp"
#include "tests/support/rig.hpp"

namespace framering::test {

/// `AddKernels` are families' `add_kernels`; `copy` and `select` are always there.
template <auto... AddKernels>
class KernelTest : public testing::TestWithParam<Backend> {
 protected:
  KernelTest() {
    basic::add_kernels(registry);
    (AddKernels(registry), ...);
  }

  void SetUp() override {
    try {
      device_for(GetParam());
    } catch (const Error& error) {
      FRAMERING_WITHOUT_GPU(error.what());
    }
  }

  static Device& device() { return device_for(GetParam()); }
  /// The CUDA code is running on the emulator, about as fast as an oracle: keep inputs small.
  static bool emulated() { return device().info().name == "Emulator"; }

  Rig open(const std::string& kernels, const Params& params, const std::vector<Frame>& inputs,
           const Resources& resources = {}, const std::vector<std::string>& outputs = {}, int max_jobs = 1) {
    PipelineSpec spec = parse_pipeline(kernels);
    spec.params = params;
    spec.outputs = outputs;
    return {device(), registry, spec, inputs, resources, max_jobs};
  }

  /// Opens the pipeline and runs one job.
  Arrays run(const std::string& kernels, const Params& params, const Arrays& inputs, const Resources& resources = {},
             const std::vector<std::string>& outputs = {}) {
    std::vector<Frame> frames;
    for (const Array& input : inputs) {
      frames.push_back(input.frame);
    }
    return open(kernels, params, frames, resources, outputs).run(inputs);
  }

  Registry registry;
};

}  // namespace framering::test
