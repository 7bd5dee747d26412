// What the tests of `distance` share.
#pragma once

#include "kernels/distance/family.hpp"
#include "tests/support/kernel_test.hpp"
#include "tools/simulate/distance.hpp"

namespace framering::test {

using DistanceTest = KernelTest<distance::add_kernels>;

inline constexpr float infinity = std::numeric_limits<float>::infinity();

inline std::vector<float> floats_of(const Array& array) {
  return {array.values<float>().begin(), array.values<float>().end()};
}

inline std::vector<int> ints_of(const Array& array) { return {array.values<int>().begin(), array.values<int>().end()}; }

}  // namespace framering::test
