// What the tests of `register` share.
#pragma once

#include "kernels/registration/family.hpp"
#include "tests/oracles/registration.hpp"
#include "tests/support/kernel_test.hpp"

namespace framering::test {

/// All of a job's outputs.
struct Alignment {
  explicit Alignment(const Arrays& outputs) : volume(outputs[0]) {
    std::copy_n(outputs[1].values<double>().begin(), matrix.matrix.size(), matrix.matrix.begin());
    std::ranges::copy(outputs[2].values<double>(), motion.begin());
    correlation = outputs[3].values<double>()[0];
    settled = outputs[3].values<double>()[1] == 1;
    iterations.assign(outputs[4].values<std::int32_t>().begin(), outputs[4].values<std::int32_t>().end());
    std::ranges::copy(outputs[5].values<double>(), equations.begin());
  }

  Array volume;
  Geometry matrix;
  std::array<double, 7> motion{};
  double correlation = 0;
  bool settled = false;
  std::vector<int> iterations;
  std::array<double, 60> equations{};
};

class RegisterTest : public KernelTest<registration::add_kernels> {
 protected:
  Rig open_on(const Array& reference, const Frame& moving, const Params& params = {}, int max_jobs = 1) {
    return open("register", params, {moving}, {{"reference", reference}},
                {"volume", "matrix", "motion", "quality", "iterations", "equations"}, max_jobs);
  }

  Alignment align(const Array& reference, const Array& moving, const Params& params = {}) {
    return Alignment(open_on(reference, moving.frame, params).run({moving}));
  }

  /// A functional scan's grid, or the smallest with two levels where the code is slow.
  static Frame head_grid() {
    return emulated() ? simulate::centred_grid({32, 33, 32}, {5, 5.5, 4.5})
                      : simulate::centred_grid({35, 64, 64}, {3.25, 3.25, 3.6});
  }

  static double voxel_mm() { return head_grid().geometry.value_or(Geometry{}).spacing(0); }

  /// One level, for what does not depend on size: the middle of the head.
  static Frame small_grid() { return simulate::centred_grid({17, 21, 19}, {3.5, 3, 4}); }

  static double error_mm(const Array& reference, const Alignment& found, const Geometry& truth) {
    return oracle::rms_error(oracle::Volume(reference), found.matrix, truth);
  }

  std::mt19937 random{1};
};

}  // namespace framering::test
