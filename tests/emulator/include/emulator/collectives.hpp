// Barriers, shuffles, votes and reductions.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>

#include "scheduler.hpp"

namespace emulator {

template <typename T>
std::uint64_t to_word(T value) {
  static_assert(sizeof(T) <= sizeof(std::uint64_t));
  std::uint64_t word = 0;
  std::memcpy(&word, &value, sizeof value);
  return word;
}

template <typename T>
T from_word(std::uint64_t word) {
  T value;
  std::memcpy(static_cast<void*>(&value), &word, sizeof value);
  return value;
}

/// A lane that takes no part gives an undefined value on the card, and a conspicuous one here.
inline std::uint64_t read_lane(const Meeting& meeting, unsigned lane) {
  const unsigned source = meeting.arguments[lane];
  return (meeting.lanes >> source & 1U) != 0 ? meeting.values[source] : 0x7ff9dead7fdead00U;
}

/// Small integers are promoted, as the card's overloads do.
template <typename T>
auto shuffle(unsigned mask, T value, unsigned source) {
  using Word = std::conditional_t<std::is_integral_v<T> && sizeof(T) < sizeof(int), int, T>;
  return from_word<Word>(meet_warp(mask, read_lane, to_word<Word>(value), source));
}

inline std::uint64_t lanes_with(const Meeting& meeting, std::uint64_t value) {
  unsigned lanes = 0;
  for (unsigned other = 0; other < warpSize; ++other) {
    lanes |= meeting.values[other] == value ? 1U << other : 0U;
  }
  return lanes & meeting.lanes;
}
inline std::uint64_t ballot(const Meeting& meeting, unsigned) { return lanes_with(meeting, 1); }
inline std::uint64_t match(const Meeting& meeting, unsigned lane) { return lanes_with(meeting, meeting.values[lane]); }
inline std::uint64_t all_match(const Meeting& meeting, unsigned lane) { return match(meeting, lane) == meeting.lanes; }
inline std::uint64_t nothing(const Meeting&, unsigned) { return 0; }

template <typename T, typename Combine>
std::uint64_t reduce(const Meeting& meeting, unsigned lane) {
  T result = static_cast<T>(meeting.values[lane]);
  for (unsigned lanes = meeting.lanes & ~(1U << lane); lanes != 0; lanes &= lanes - 1) {
    result = Combine{}(result, static_cast<T>(meeting.values[__builtin_ctz(lanes)]));
  }
  return static_cast<unsigned>(result);
}

struct Least {
  auto operator()(auto a, auto b) const { return b < a ? b : a; }
};
struct Greatest {
  auto operator()(auto a, auto b) const { return a < b ? b : a; }
};

}  // namespace emulator

inline void __syncthreads() { emulator::meet_block(false); }
inline int __syncthreads_count(int vote) { return emulator::meet_block(vote != 0).in_favour; }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(vote == 0) == 0; }
inline void __syncwarp(unsigned mask = ~0U) { emulator::meet_warp(mask, emulator::nothing); }
inline void __nanosleep(unsigned) { emulator::yield(); }
[[noreturn]] inline void __trap() { emulator::fail("__trap()"); }
/// Lanes never run together here, which CUDA permits.
inline unsigned __activemask() { return 1U << emulator::lane(); }

template <typename T>
auto __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return emulator::shuffle(mask, value, (emulator::lane() & ~(width - 1)) | (source & (width - 1)));
}
template <typename T>
auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const unsigned lane = emulator::lane();
  delta %= warpSize;
  return emulator::shuffle(mask, value, lane % width >= delta ? lane - delta : lane);
}
template <typename T>
auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  const unsigned lane = emulator::lane();
  delta %= warpSize;
  return emulator::shuffle(mask, value, lane % width + delta < static_cast<unsigned>(width) ? lane + delta : lane);
}
template <typename T>
auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
  const unsigned lane = emulator::lane();
  const unsigned source = lane ^ (flip & (warpSize - 1));
  return emulator::shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return emulator::meet_warp(mask, emulator::ballot, vote != 0);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote == 0) == 0; }
template <typename T>
unsigned __match_any_sync(unsigned mask, T value) {
  return emulator::meet_warp(mask, emulator::match, emulator::to_word(value));
}
template <typename T>
unsigned __match_all_sync(unsigned mask, T value, int* same) {
  *same = static_cast<int>(emulator::meet_warp(mask, emulator::all_match, emulator::to_word(value)));
  return *same != 0 ? mask : 0;
}

#define EMULATOR_REDUCTION(name, T, Computed, Combine)                                            \
  inline T __reduce_##name##_sync(unsigned mask, T value) {                                       \
    return static_cast<T>(emulator::meet_warp(mask, emulator::reduce<Computed, Combine>, value)); \
  }
EMULATOR_REDUCTION(add, int, unsigned, std::plus<>)
EMULATOR_REDUCTION(add, unsigned, unsigned, std::plus<>)
EMULATOR_REDUCTION(min, int, int, emulator::Least)
EMULATOR_REDUCTION(min, unsigned, unsigned, emulator::Least)
EMULATOR_REDUCTION(max, int, int, emulator::Greatest)
EMULATOR_REDUCTION(max, unsigned, unsigned, emulator::Greatest)
EMULATOR_REDUCTION(and, unsigned, unsigned, std::bit_and<>)
EMULATOR_REDUCTION(or, unsigned, unsigned, std::bit_or<>)
EMULATOR_REDUCTION(xor, unsigned, unsigned, std::bit_xor<>)
#undef EMULATOR_REDUCTION
