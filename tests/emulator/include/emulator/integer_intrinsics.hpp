// Bit, dot-product, packed (SIMD) and DPX intrinsics.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <limits>

#include "vectors.hpp"

inline int __popc(unsigned x) { return std::popcount(x); }
inline int __popcll(unsigned long long x) { return std::popcount(x); }
inline int __clz(unsigned x) { return std::countl_zero(x); }
inline int __clzll(unsigned long long x) { return std::countl_zero(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __brev(unsigned x) {
  x = (x & 0x55555555U) << 1U | (x >> 1U & 0x55555555U);
  x = (x & 0x33333333U) << 2U | (x >> 2U & 0x33333333U);
  return __builtin_bswap32((x & 0x0f0f0f0fU) << 4U | (x >> 4U & 0x0f0f0f0fU));
}
inline unsigned long long __brevll(unsigned long long x) {
  return static_cast<unsigned long long>(__brev(x)) << 32U | __brev(x >> 32U);
}
inline unsigned umin(unsigned a, unsigned b) { return std::min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return std::max(a, b); }
inline int __mulhi(int a, int b) { return static_cast<int>(std::int64_t{a} * b >> 32U); }
inline unsigned __umulhi(unsigned a, unsigned b) { return std::uint64_t{a} * b >> 32U; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<__uint128_t>(a) * b >> 64U;
}
inline int __mul24(int a, int b) { return static_cast<int>(std::int64_t{a << 8 >> 8} * (b << 8 >> 8)); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffffU) * (b & 0xffffffU); }
inline unsigned __sad(int a, int b, unsigned sum) { return sum + std::abs(std::int64_t{a} - b); }
inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + (a > b ? a - b : b - a); }

namespace emulator {

inline std::uint64_t join(unsigned low, unsigned high) { return std::uint64_t{high} << 32U | low; }

template <typename Part>
std::int64_t part(unsigned word, unsigned index) {
  return static_cast<Part>(word >> (8 * sizeof(Part) * index));
}

/// Applies the operation to each `Part` of the words.
template <typename Part, typename Operation>
unsigned packed(unsigned a, unsigned b, const Operation& operation) {
  unsigned result = 0;
  for (unsigned i = 0; i < 4 / sizeof(Part); ++i) {
    const auto bits = static_cast<std::make_unsigned_t<Part>>(operation(part<Part>(a, i), part<Part>(b, i)));
    result |= unsigned{bits} << (8 * sizeof(Part) * i);
  }
  return result;
}

template <typename Part>
std::int64_t saturate(std::int64_t value) {
  return std::clamp<std::int64_t>(value, std::numeric_limits<Part>::min(), std::numeric_limits<Part>::max());
}

template <typename A, typename B>
unsigned dot(unsigned a, unsigned b, unsigned sum) {
  for (unsigned i = 0; i < 4 / sizeof(A); ++i) {
    sum += part<A>(a, i) * part<B>(b, i);
  }
  return sum;
}

}  // namespace emulator

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (unsigned i = 0; i < 4; ++i) {
    result |= (emulator::join(low, high) >> 8 * (selector >> 4 * i & 7U) & 0xffU) << 8 * i;
  }
  return result;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
  return emulator::join(low, high) << umin(by, 32) >> 32U;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) {
  return emulator::join(low, high) >> umin(by, 32);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return __funnelshift_lc(low, high, by % 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return __funnelshift_rc(low, high, by % 32);
}

#define EMULATOR_DOTS(T, Byte, Half, Bytes)                                                                  \
  inline T __dp4a(T a, T b, T sum) { return emulator::dot<Byte, Byte>(a, b, sum); }                          \
  inline T __dp4a(Bytes a, Bytes b, T sum) { return __dp4a(std::bit_cast<T>(a), std::bit_cast<T>(b), sum); } \
  inline T __dp2a_lo(T a, T b, T sum) { return emulator::dot<Half, Byte>(a, b, sum); }                       \
  inline T __dp2a_hi(T a, T b, T sum) { return emulator::dot<Half, Byte>(a, b >> 16, sum); }
EMULATOR_DOTS(int, std::int8_t, std::int16_t, char4)
EMULATOR_DOTS(unsigned, std::uint8_t, std::uint16_t, uchar4)
#undef EMULATOR_DOTS

#define EMULATOR_PACKED(name, Type, result)                                                     \
  inline unsigned name(unsigned x, unsigned y) {                                                \
    return emulator::packed<Type>(x, y, [](std::int64_t a, std::int64_t b) { return result; }); \
  }
#define EMULATOR_PACKED_ORDERED(sign, n, Type)                               \
  EMULATOR_PACKED(__vadd##sign##s##n, Type, emulator::saturate<Type>(a + b)) \
  EMULATOR_PACKED(__vsub##sign##s##n, Type, emulator::saturate<Type>(a - b)) \
  EMULATOR_PACKED(__vmin##sign##n, Type, std::min(a, b))                     \
  EMULATOR_PACKED(__vmax##sign##n, Type, std::max(a, b))                     \
  EMULATOR_PACKED(__vabsdiff##sign##n, Type, std::abs(a - b))                \
  EMULATOR_PACKED(__vavg##sign##n, Type, (a + b + (a + b >= 0)) >> 1)        \
  EMULATOR_PACKED(__vcmplt##sign##n, Type, -(a < b))                         \
  EMULATOR_PACKED(__vcmple##sign##n, Type, -(a <= b))                        \
  EMULATOR_PACKED(__vcmpgt##sign##n, Type, -(a > b))                         \
  EMULATOR_PACKED(__vcmpge##sign##n, Type, -(a >= b))                        \
  EMULATOR_PACKED(__vsetlt##sign##n, Type, a < b)                            \
  EMULATOR_PACKED(__vsetle##sign##n, Type, a <= b)                           \
  EMULATOR_PACKED(__vsetgt##sign##n, Type, a > b)                            \
  EMULATOR_PACKED(__vsetge##sign##n, Type, a >= b)
#define EMULATOR_PACKED_ALL(n, Signed, Unsigned, ones)                       \
  EMULATOR_PACKED_ORDERED(s, n, Signed)                                      \
  EMULATOR_PACKED_ORDERED(u, n, Unsigned)                                    \
  EMULATOR_PACKED(__vadd##n, Unsigned, a + b)                                \
  EMULATOR_PACKED(__vsub##n, Unsigned, a - b)                                \
  EMULATOR_PACKED(__vhaddu##n, Unsigned, (a + b) >> 1)                       \
  EMULATOR_PACKED(__vcmpeq##n, Unsigned, -(a == b))                          \
  EMULATOR_PACKED(__vcmpne##n, Unsigned, -(a != b))                          \
  EMULATOR_PACKED(__vseteq##n, Unsigned, a == b)                             \
  EMULATOR_PACKED(__vsetne##n, Unsigned, a != b)                             \
  inline unsigned __vneg##n(unsigned x) { return __vsub##n(0, x); }          \
  inline unsigned __vabs##n(unsigned x) { return __vabsdiffs##n(x, 0); }     \
  inline unsigned __vsadu##n(unsigned x, unsigned y) {                       \
    return emulator::dot<Unsigned, Unsigned>(__vabsdiffu##n(x, y), ones, 0); \
  }                                                                          \
  inline unsigned __vsads##n(unsigned x, unsigned y) {                       \
    return emulator::dot<Unsigned, Unsigned>(__vabsdiffs##n(x, y), ones, 0); \
  }
EMULATOR_PACKED_ALL(2, std::int16_t, std::uint16_t, 0x00010001U)
EMULATOR_PACKED_ALL(4, std::int8_t, std::uint8_t, 0x01010101U)
#undef EMULATOR_PACKED_ALL
#undef EMULATOR_PACKED_ORDERED
#undef EMULATOR_PACKED

#define EMULATOR_DPX(which, kind, T, extreme, add)                                    \
  inline T __vi##which##3_##kind(T a, T b, T c) { return extreme(extreme(a, b), c); } \
  inline T __viadd##which##_##kind(T a, T b, T c) { return extreme(add(a, b), c); }
#define EMULATOR_DPX_RELU(which, kind, T, extreme, greatest)                                                   \
  inline T __vi##which##_##kind##_relu(T a, T b) { return greatest(extreme(a, b), 0); }                        \
  inline T __vi##which##3_##kind##_relu(T a, T b, T c) { return greatest(__vi##which##3_##kind(a, b, c), 0); } \
  inline T __viadd##which##_##kind##_relu(T a, T b, T c) { return greatest(__viadd##which##_##kind(a, b, c), 0); }
#define EMULATOR_DPX_CHOICE(which, sign, T, extreme)                                           \
  inline T __vib##which##_##sign##32(T a, T b, bool* first) {                                  \
    *first = std::which(a, b) == a;                                                            \
    return std::which(a, b);                                                                   \
  }                                                                                            \
  inline unsigned __vib##which##_##sign##16x2(unsigned a, unsigned b, bool* high, bool* low) { \
    const unsigned result = extreme(a, b);                                                     \
    *high = (result ^ a) >> 16U == 0;                                                          \
    *low = ((result ^ a) & 0xffffU) == 0;                                                      \
    return result;                                                                             \
  }
#define EMULATOR_DPX_ALL(which)                                         \
  EMULATOR_DPX(which, s32, int, std::which<int>, std::plus<unsigned>{}) \
  EMULATOR_DPX(which, u32, unsigned, std::which, std::plus<unsigned>{}) \
  EMULATOR_DPX(which, s16x2, unsigned, __v##which##s2, __vadd2)         \
  EMULATOR_DPX(which, u16x2, unsigned, __v##which##u2, __vadd2)         \
  EMULATOR_DPX_RELU(which, s32, int, std::which, std::max)              \
  EMULATOR_DPX_RELU(which, s16x2, unsigned, __v##which##s2, __vmaxs2)   \
  EMULATOR_DPX_CHOICE(which, s, int, __v##which##s2)                    \
  EMULATOR_DPX_CHOICE(which, u, unsigned, __v##which##u2)
EMULATOR_DPX_ALL(min)
EMULATOR_DPX_ALL(max)
#undef EMULATOR_DPX_ALL
#undef EMULATOR_DPX_CHOICE
#undef EMULATOR_DPX_RELU
#undef EMULATOR_DPX
