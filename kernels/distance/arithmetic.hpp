// Small operations that each backend spells in its own way.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "kernels/runtime/portable/repeat.hpp"

// Before a loop: its turns are independent, so it becomes registers or one vector.
#ifdef __CUDA_ARCH__
#define FRAMERING_ACROSS_PART _Pragma("unroll")
#else
#define FRAMERING_ACROSS_PART _Pragma("omp simd")
#endif

namespace framering::distance {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
/// -1 as an int32.
inline constexpr std::uint32_t no_voxel = 0xffffffffU;

/// Exact division of 32-bit numbers by a multiplication with 2^64 / divisor, rounded up.
struct Divider {
  explicit Divider(std::uint32_t by = 1)
      : divisor(by),
        high(by == 1 ? std::uint64_t{1} << 32U : (~std::uint64_t{0} / by + 1) >> 32U),
        low(static_cast<std::uint32_t>(~std::uint64_t{0} / by + 1)) {}

  [[nodiscard]] FRAMERING_HD std::uint32_t quotient(std::uint32_t number) const {
    return static_cast<std::uint32_t>((number * high + (std::uint64_t{number} * low >> 32U)) >> 32U);
  }

  std::uint32_t divisor;
  std::uint64_t high;
  std::uint32_t low;
};

/// The positions of the lowest and highest set bit of a word that is not zero.
FRAMERING_HD int lowest_bit(unsigned word) {
#ifdef __CUDA_ARCH__
  return __ffs(static_cast<int>(word)) - 1;
#else
  return __builtin_ctz(word);
#endif
}
FRAMERING_HD int highest_bit(unsigned word) {
#ifdef __CUDA_ARCH__
  return 31 - __clz(static_cast<int>(word));
#else
  return 31 - __builtin_clz(word);
#endif
}

/// The lesser of two numbers that are neither negative nor NaN. Those order as their bits do, and newer cards take
/// the least of three integers in one instruction.
FRAMERING_HD float lesser(float a, float b) {
#ifdef __CUDA_ARCH__
  return __int_as_float(min(__float_as_int(a), __float_as_int(b)));
#else
  return a < b ? a : b;
#endif
}

/// The lesser of `size` and the magnitude of `number`.
FRAMERING_HD float lesser_size(float size, float number) {
#ifdef __CUDA_ARCH__
  return fminf(size, fabsf(number));
#else
  return lesser(size, fabsf(number));
#endif
}

/// The square root of a positive normal number. On the GPU that of infinity is NaN, which `lesser_size` drops.
FRAMERING_HD float root(float squared) {
#ifdef __CUDA_ARCH__
  // One Newton step, without sqrtf's branch for other numbers.
  const float inverse = fast_inverse_sqrt(squared);
  const float rough = squared * inverse;
  return fmaf(fmaf(-rough, rough, squared), 0.5F * inverse, rough);
#else
  return sqrtf(squared);
#endif
}

}  // namespace framering::distance
