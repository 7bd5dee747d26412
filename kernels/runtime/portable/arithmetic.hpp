// Small arithmetic for both backends. Like all of this folder it uses no standard library, so NVRTC compiles it too.
#pragma once

#include "kernels/runtime/portable/macros.hpp"

/// Unrolls the short loop that follows. Small arrays stay in registers only if the loops over them are unrolled.
#ifdef __CUDA_ARCH__
#define FRAMERING_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define FRAMERING_UNROLL
#else
#define FRAMERING_UNROLL _Pragma("GCC unroll 32")
#endif

namespace framering {

template <typename T>
inline constexpr bool is_floating = static_cast<T>(0.5) != static_cast<T>(0);

/// The range of an integer type.
template <typename T>
inline constexpr T highest_integer = static_cast<T>(~0ULL >> (64 - 8 * sizeof(T) + (static_cast<T>(-1) > 0 ? 0 : 1)));
template <typename T>
inline constexpr T lowest_integer = static_cast<T>(~highest_integer<T>);

template <typename To, typename From>
FRAMERING_HD To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

template <typename T>
FRAMERING_HD constexpr T lesser_of(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
FRAMERING_HD constexpr T greater_of(T a, T b) {
  return a < b ? b : a;
}

/// The nearest index that exists, as when the edge repeats.
FRAMERING_HD int clamp_index(int index, int count) { return greater_of(lesser_of(index, count - 1), 0); }

// The GPU's name for a function of the C library, or the host compiler's.
#ifdef __CUDA_ARCH__
#define FRAMERING_MATH(name) ::name
#else
#define FRAMERING_MATH(name) __builtin_##name
#endif

FRAMERING_HD float absolute(float value) { return FRAMERING_MATH(fabsf)(value); }
FRAMERING_HD double absolute(double value) { return FRAMERING_MATH(fabs)(value); }
FRAMERING_HD float floor_of(float value) { return FRAMERING_MATH(floorf)(value); }
FRAMERING_HD double floor_of(double value) { return FRAMERING_MATH(floor)(value); }
/// Halves go to the even neighbour.
FRAMERING_HD float rounded(float value) { return FRAMERING_MATH(rintf)(value); }
FRAMERING_HD double rounded(double value) { return FRAMERING_MATH(rint)(value); }

/// Unlike `std::isfinite`, a single comparison, which vectorises.
FRAMERING_HD bool is_finite(float value) { return absolute(value) <= 0x1.fffffep127F; }
FRAMERING_HD bool is_finite(double value) { return absolute(value) <= 0x1.fffffffffffffp1023; }

/// To a few units in the last place, which the GPU does in one instruction. There a subnormal number counts as 0.
FRAMERING_HD float fast_sqrt(float value) {
#ifdef __CUDA_ARCH__
  float root;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(value));
  return root;
#else
  return __builtin_sqrtf(value);
#endif
}

/// As `fast_sqrt`.
FRAMERING_HD float fast_inverse_sqrt(float value) {
#ifdef __CUDA_ARCH__
  float inverse;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(value));
  return inverse;
#else
  return 1 / __builtin_sqrtf(value);
#endif
}

/// As `fast_sqrt`, in two instructions.
FRAMERING_HD float fast_divide(float value, float divisor) {
#ifdef __CUDA_ARCH__
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(divisor));
  return value * inverse;
#else
  return value / divisor;
#endif
}

/// Hides how an address was made, or the GPU's compiler repeats that arithmetic for every load from it.
template <typename T>
FRAMERING_HD T* opaque(T* pointer) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(pointer));
#endif
  return pointer;
}

/// The nearest value that `To` holds. For an integer type, halves go to the even neighbour and NaN becomes 0.
template <typename To, typename From>
FRAMERING_HD To saturate(From value) {
  if constexpr (is_floating<To>) {
    return static_cast<To>(value);
  } else if constexpr (!is_floating<From>) {
    using Unsigned = unsigned long long;
    constexpr bool wider = static_cast<Unsigned>(highest_integer<From>) > static_cast<Unsigned>(highest_integer<To>);
    constexpr bool deeper = static_cast<long long>(lowest_integer<From>) < static_cast<long long>(lowest_integer<To>);
    if constexpr (wider) {
      value = lesser_of(value, static_cast<From>(highest_integer<To>));
    }
    if constexpr (deeper) {
      value = greater_of(value, static_cast<From>(lowest_integer<To>));
    }
    return static_cast<To>(value);
  } else {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(From) == sizeof(float) && sizeof(To) < sizeof(int)) {
      return saturate<To>(__float2int_rn(value));
    }
#endif
    // The highest value of a wide type rounds up here, to one that it cannot hold.
    constexpr auto top = static_cast<From>(highest_integer<To>);
    constexpr auto bottom = static_cast<From>(lowest_integer<To>);
    const From whole = value == value ? greater_of(rounded(value), bottom) : 0;  // NOLINT(misc-redundant-expression)
    if constexpr (sizeof(To) < sizeof(int)) {
      return static_cast<To>(static_cast<int>(lesser_of(whole, top)));
    } else {
      return whole < top ? static_cast<To>(whole) : highest_integer<To>;
    }
  }
}

}  // namespace framering
