// Floating-point intrinsics. The fast ones are exact here, so only the card shows their error.
#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

namespace emulator {

/// Saturates and turns NaN into 0, as the card's conversions from float do.
template <typename Integer>
Integer to_integer(double whole) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(whole)) {
    return 0;
  }
  if (whole <= static_cast<double>(Limits::min())) {
    return Limits::min();
  }
  return whole >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<Integer>(whole);
}

inline float round_down(long double exact) {
  const auto nearest = static_cast<float>(exact);
  return nearest > exact ? std::nextafter(nearest, -INFINITY) : nearest;
}
inline float round_up(long double exact) { return -round_down(-exact); }
inline float round_to_zero(long double exact) { return exact < 0 ? round_up(exact) : round_down(exact); }

/// Keeps the compiler from fusing the operation that made the value with the next one.
template <typename T>
T rounded(T value) {
  const volatile T stored = value;
  return stored;
}

inline double sin_pi(double x) { return std::sin(std::numbers::pi * std::remainder(x, 2.0)); }
inline double cos_pi(double x) { return std::cos(std::numbers::pi * std::remainder(x, 2.0)); }
template <typename T>
void sin_cos_pi(double x, T* sine, T* cosine) {
  *sine = static_cast<T>(sin_pi(x));
  *cosine = static_cast<T>(cos_pi(x));
}
inline float sin_pi_float(float x) { return static_cast<float>(sin_pi(x)); }
inline float cos_pi_float(float x) { return static_cast<float>(cos_pi(x)); }
template <typename T>
T reciprocal_root(T x) {
  return 1 / std::sqrt(x);
}

}  // namespace emulator

// Macros, because some versions of the C library declare these names.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __sincosf sincosf
#define sinpi emulator::sin_pi
#define cospi emulator::cos_pi
#define sinpif emulator::sin_pi_float
#define cospif emulator::cos_pi_float
#define sincospi emulator::sin_cos_pi<double>
#define sincospif emulator::sin_cos_pi<float>
#define rsqrt emulator::reciprocal_root<double>
#define rsqrtf emulator::reciprocal_root<float>

inline float __fdividef(float a, float b) { return a / b; }
inline float fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return x > 0 ? std::fmin(x, 1.0F) : 0; }
inline float norm3df(float x, float y, float z) { return std::hypot(x, y, z); }
inline float rnorm3df(float x, float y, float z) { return 1 / norm3df(x, y, z); }
inline float rhypotf(float x, float y) { return 1 / std::hypot(x, y); }

#define EMULATOR_NEAREST(prefix, T)                                                             \
  inline T __##prefix##add_rn(T a, T b) { return emulator::rounded(a) + emulator::rounded(b); } \
  inline T __##prefix##sub_rn(T a, T b) { return emulator::rounded(a) - emulator::rounded(b); } \
  inline T __##prefix##mul_rn(T a, T b) { return emulator::rounded(a * b); }                    \
  inline T __##prefix##div_rn(T a, T b) { return a / b; }                                       \
  inline T __##prefix##rcp_rn(T x) { return 1 / x; }                                            \
  inline T __##prefix##sqrt_rn(T x) { return std::sqrt(x); }
EMULATOR_NEAREST(f, float)
EMULATOR_NEAREST(d, double)
#undef EMULATOR_NEAREST
inline float __frsqrt_rn(float x) { return static_cast<float>(rsqrt(x)); }
inline float __fmaf_rn(float a, float b, float c) { return std::fma(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return std::fma(a, b, c); }

#define EMULATOR_DIRECTED(mode, round)                                                            \
  inline float __fadd_##mode(float a, float b) { return round(static_cast<long double>(a) + b); } \
  inline float __fsub_##mode(float a, float b) { return round(static_cast<long double>(a) - b); } \
  inline float __fmul_##mode(float a, float b) { return round(static_cast<long double>(a) * b); } \
  inline float __fmaf_##mode(float a, float b, float c) { return round(static_cast<long double>(a) * b + c); }
EMULATOR_DIRECTED(rd, emulator::round_down)
EMULATOR_DIRECTED(ru, emulator::round_up)
EMULATOR_DIRECTED(rz, emulator::round_to_zero)
#undef EMULATOR_DIRECTED

#define EMULATOR_CONVERSIONS(mode, whole, round)                                                                       \
  inline int __float2int_##mode(float x) { return emulator::to_integer<int>(whole(x)); }                               \
  inline unsigned __float2uint_##mode(float x) { return emulator::to_integer<unsigned>(whole(x)); }                    \
  inline long long __float2ll_##mode(float x) { return emulator::to_integer<long long>(whole(x)); }                    \
  inline unsigned long long __float2ull_##mode(float x) { return emulator::to_integer<unsigned long long>(whole(x)); } \
  inline int __double2int_##mode(double x) { return emulator::to_integer<int>(whole(x)); }                             \
  inline unsigned __double2uint_##mode(double x) { return emulator::to_integer<unsigned>(whole(x)); }                  \
  inline long long __double2ll_##mode(double x) { return emulator::to_integer<long long>(whole(x)); }                  \
  inline float __int2float_##mode(int x) { return round(x); }                                                          \
  inline float __uint2float_##mode(unsigned x) { return round(x); }                                                    \
  inline float __ll2float_##mode(long long x) { return round(x); }                                                     \
  inline float __ull2float_##mode(unsigned long long x) { return round(x); }                                           \
  inline float __double2float_##mode(double x) { return round(x); }
EMULATOR_CONVERSIONS(rn, std::rint, static_cast<float>)
EMULATOR_CONVERSIONS(rd, std::floor, emulator::round_down)
EMULATOR_CONVERSIONS(ru, std::ceil, emulator::round_up)
EMULATOR_CONVERSIONS(rz, std::trunc, emulator::round_to_zero)
#undef EMULATOR_CONVERSIONS
inline double __int2double_rn(int x) { return x; }
inline double __ll2double_rn(long long x) { return static_cast<double>(x); }

inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return std::bit_cast<double>(x); }
inline int __double2hiint(double x) { return static_cast<int>(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return static_cast<int>(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double(static_cast<long long>(high) << 32 | static_cast<unsigned>(low));
}

#define EMULATOR_EXTREME(name, floating, comparison)                                                 \
  template <typename A, typename B>                                                                  \
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>                                        \
  constexpr auto name(A a, B b) {                                                                    \
    using T = decltype(a + b);                                                                       \
    if constexpr (std::is_floating_point_v<T>) {                                                     \
      return floating(static_cast<T>(a), static_cast<T>(b));                                         \
    } else {                                                                                         \
      return static_cast<T>(a) comparison static_cast<T>(b) ? static_cast<T>(a) : static_cast<T>(b); \
    }                                                                                                \
  }
EMULATOR_EXTREME(min, std::fmin, <)
EMULATOR_EXTREME(max, std::fmax, >)
#undef EMULATOR_EXTREME
