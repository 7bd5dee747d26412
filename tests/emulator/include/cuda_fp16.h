// Half-precision numbers and pairs of them.
#pragma once

#include "cuda_runtime.h"

struct __half {
  __half() = default;
  template <typename T>
  requires std::is_arithmetic_v<T> __half(T number) : value(static_cast<_Float16>(number)) {}
  operator float() const { return static_cast<float>(value); }
  _Float16 value;
};
struct alignas(4) __half2 {
  __half x, y;
};
using half = __half;
using half2 = __half2;

inline __half __float2half(float x) { return x; }
inline __half __float2half_rn(float x) { return x; }
inline __half __double2half(double x) { return x; }
inline __half __int2half_rn(int x) { return static_cast<float>(x); }
inline __half __uint2half_rn(unsigned x) { return static_cast<float>(x); }
inline __half __short2half_rn(short x) { return static_cast<float>(x); }
inline __half __ushort2half_rn(unsigned short x) { return static_cast<float>(x); }
inline float __half2float(__half x) { return x; }
inline int __half2int_rn(__half x) { return __float2int_rn(x); }
inline int __half2int_rz(__half x) { return __float2int_rz(x); }
inline int __half2int_rd(__half x) { return __float2int_rd(x); }
inline unsigned short __half_as_ushort(__half x) { return std::bit_cast<unsigned short>(x); }
inline short __half_as_short(__half x) { return std::bit_cast<short>(x); }
inline __half __ushort_as_half(unsigned short x) { return std::bit_cast<__half>(x); }
inline __half __short_as_half(short x) { return std::bit_cast<__half>(x); }

inline __half2 make_half2(__half x, __half y) { return {x, y}; }
inline __half2 __halves2half2(__half x, __half y) { return {x, y}; }
inline __half2 __half2half2(__half x) { return {x, x}; }
inline __half2 __float2half2_rn(float x) { return {x, x}; }
inline __half2 __floats2half2_rn(float x, float y) { return {x, y}; }
inline __half2 __float22half2_rn(float2 pair) { return {pair.x, pair.y}; }
inline float2 __half22float2(__half2 pair) { return {pair.x, pair.y}; }
inline __half __low2half(__half2 pair) { return pair.x; }
inline __half __high2half(__half2 pair) { return pair.y; }
inline float __low2float(__half2 pair) { return pair.x; }
inline float __high2float(__half2 pair) { return pair.y; }
inline __half2 __low2half2(__half2 pair) { return {pair.x, pair.x}; }
inline __half2 __high2half2(__half2 pair) { return {pair.y, pair.y}; }
inline __half2 __lowhigh2highlow(__half2 pair) { return {pair.y, pair.x}; }
inline __half2 __lows2half2(__half2 a, __half2 b) { return {a.x, b.x}; }
inline __half2 __highs2half2(__half2 a, __half2 b) { return {a.y, b.y}; }

#define EMULATOR_HALF_BINARY(name, result) \
  inline __half name(__half x, __half y) { \
    const float a = x;                     \
    const float b = y;                     \
    return static_cast<float>(result);     \
  }                                        \
  inline __half2 name##2(__half2 a, __half2 b) { return {name(a.x, b.x), name(a.y, b.y)}; }
EMULATOR_HALF_BINARY(__hadd, a + b)
EMULATOR_HALF_BINARY(__hsub, a - b)
EMULATOR_HALF_BINARY(__hmul, (a * b))
EMULATOR_HALF_BINARY(__hdiv, a / b)
EMULATOR_HALF_BINARY(__hmin, std::fmin(a, b))
EMULATOR_HALF_BINARY(__hmax, std::fmax(a, b))
#undef EMULATOR_HALF_BINARY

#define EMULATOR_HALF_COMPARISON(name, comparison)                                \
  inline bool name(__half a, __half b) { return float{a} comparison float{b}; }   \
  inline __half2 name##2(__half2 a, __half2 b) {                                  \
    return {name(a.x, b.x) ? 1.0F : 0.0F, name(a.y, b.y) ? 1.0F : 0.0F};          \
  }                                                                               \
  inline unsigned name##2_mask(__half2 a, __half2 b) {                            \
    return (name(a.x, b.x) ? 0xffffU : 0U) | (name(a.y, b.y) ? 0xffff0000U : 0U); \
  }
EMULATOR_HALF_COMPARISON(__heq, ==)
EMULATOR_HALF_COMPARISON(__hlt, <)
EMULATOR_HALF_COMPARISON(__hle, <=)
EMULATOR_HALF_COMPARISON(__hgt, >)
EMULATOR_HALF_COMPARISON(__hge, >=)
#undef EMULATOR_HALF_COMPARISON

#define EMULATOR_HALF_OPERATOR(symbol, name)                                        \
  inline __half operator symbol(__half a, __half b) { return name(a, b); }          \
  inline __half2 operator symbol(__half2 a, __half2 b) { return name##2(a, b); }    \
  inline __half& operator symbol##=(__half& a, __half b) { return a = a symbol b; } \
  inline __half2& operator symbol##=(__half2& a, __half2 b) { return a = a symbol b; }
EMULATOR_HALF_OPERATOR(+, __hadd)
EMULATOR_HALF_OPERATOR(-, __hsub)
EMULATOR_HALF_OPERATOR(*, __hmul)
EMULATOR_HALF_OPERATOR(/, __hdiv)
#undef EMULATOR_HALF_OPERATOR

inline __half __hneg(__half x) { return -float{x}; }
inline __half __habs(__half x) { return std::fabs(float{x}); }
inline bool __hisnan(__half x) { return std::isnan(float{x}); }
inline __half2 __hneg2(__half2 a) { return {__hneg(a.x), __hneg(a.y)}; }
inline __half2 __habs2(__half2 a) { return {__habs(a.x), __habs(a.y)}; }
inline __half2 operator-(__half2 a) { return __hneg2(a); }
inline __half2 __h2div(__half2 a, __half2 b) { return a / b; }
inline __half __hfma(__half a, __half b, __half c) { return std::fma(float{a}, float{b}, float{c}); }
inline __half2 __hfma2(__half2 a, __half2 b, __half2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
inline __half2 __hfma2_relu(__half2 a, __half2 b, __half2 c) { return __hmax2(__hfma2(a, b, c), {0.0F, 0.0F}); }
inline __half2 __hcmadd(__half2 a, __half2 b, __half2 c) {
  return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}
