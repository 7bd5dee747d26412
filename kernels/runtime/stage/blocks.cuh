// A block of threads, as code that serves both backends sees it. On the CPU a block is one thread, so a loop of the
// form `for (i = block.thread(); i < count; i += block.threads())` does the same work on both.
#pragma once

#include <cstring>

#include "kernels/runtime/portable/arithmetic.hpp"
#include "kernels/runtime/stage/runner.hpp"
#if FRAMERING_WITH_CUDA
#include "kernels/runtime/device/overlap.cuh"
#endif

namespace framering {

/// What every card gives a block.
inline constexpr std::size_t most_shared_bytes = std::size_t{48} << 10U;

/// The numbers of a block or an item, or how many there are.
struct Place {
  int x = 1;
  int y = 1;
  int plane = 1;
  int job = 1;
};

struct CpuBlock {
  static constexpr bool alone = true;
  std::byte* shared_memory;

  [[nodiscard]] FRAMERING_HD static constexpr int thread() { return 0; }
  [[nodiscard]] FRAMERING_HD static constexpr int threads() { return 1; }
  template <typename T>
  [[nodiscard]] FRAMERING_HD T* shared() const {
    return reinterpret_cast<T*>(shared_memory);
  }
  FRAMERING_HD static void sync() {}

  // Every thread gets the result over the block.
  FRAMERING_HD static double sum(double value) { return value; }
  FRAMERING_HD static double least(double value) { return value; }
  FRAMERING_HD static double greatest(double value) { return value; }

  /// Adds one to a counter in shared memory.
  FRAMERING_HD static void count(unsigned* counter) { ++*counter; }
  /// Adds to a counter that other blocks add to.
  FRAMERING_HD static void add([[maybe_unused]] unsigned* counter, [[maybe_unused]] unsigned amount) {
#ifndef __CUDA_ARCH__
    __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
#endif
  }

  /// The threads copy together, in the widest words that the addresses allow.
  FRAMERING_HD static void copy(std::byte* to, const std::byte* from, int bytes) { memcpy(to, from, bytes); }
  /// A `copy` into shared memory, which has ended only after `await_fetches`. That is also a barrier.
  FRAMERING_HD static void fetch(std::byte* to, const std::byte* from, int bytes) { memcpy(to, from, bytes); }
  FRAMERING_HD static void await_fetches() {}
};

#if FRAMERING_WITH_CUDA

/// `Threads` threads, of which this is `thread`, copy in the widest words that the addresses allow.
template <int Threads>
__device__ __forceinline__ void copy_together(int thread, std::byte* __restrict__ to,
                                              const std::byte* __restrict__ from, int bytes) {
  const auto copy_words = [&]<typename Word>(Word, int first, int end) {
#pragma unroll 1
    for (int word = first + thread; word < end; word += Threads) {
      reinterpret_cast<Word*>(to)[word] = reinterpret_cast<const Word*>(from)[word];
    }
    return end * static_cast<int>(sizeof(Word));
  };
  const auto misalignment = reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
  int done = 0;
  if (misalignment % sizeof(uint4) == 0) {
    done = copy_words(uint4{}, 0, bytes >> 4);
  } else if (misalignment % sizeof(unsigned) == 0) {
    done = copy_words(unsigned{}, 0, bytes >> 2);
  }
  copy_words(std::uint8_t{}, done, bytes);
}

/// The same members as `CpuBlock`.
template <int Threads>
struct GpuBlock {
  static constexpr bool alone = false;

  [[nodiscard]] __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  [[nodiscard]] __device__ static constexpr int threads() { return Threads; }
  template <typename T>
  [[nodiscard]] __device__ static T* shared() {
    return cuda::dynamic_shared<T>();
  }
  __device__ static void sync() { __syncthreads(); }

  __device__ static double sum(double value) { return cuda::block_sum(value); }
  __device__ static double least(double value) { return cuda::block_reduce(value, cuda::Least(), value); }
  __device__ static double greatest(double value) { return cuda::block_reduce(value, cuda::Greatest(), value); }

  __device__ static void count(unsigned* counter) { atomicAdd(counter, 1U); }
  __device__ static void add(unsigned* counter, unsigned amount) { atomicAdd(counter, amount); }

  __device__ __forceinline__ static void copy(std::byte* to, const std::byte* from, int bytes) {
    copy_together<Threads>(thread(), to, from, bytes);
  }

  __device__ __forceinline__ static void fetch(std::byte* to, const std::byte* from, int bytes) {
    const auto misalignment = reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
    const int whole = misalignment % sizeof(uint4) == 0 ? bytes & ~15 : 0;
    fetch_words(to, from, whole);
    if (whole < bytes) {
      copy(to + whole, from + whole, bytes - whole);
    }
  }

  // The GPU's alone: leaner forms for addresses that are multiples of 16. They round `bytes` up to one too.
  __device__ __forceinline__ static void copy_words(std::byte* to, const std::byte* from, int bytes) {
#pragma unroll 1
    for (int at = 16 * thread(); at < bytes; at += 16 * Threads) {
      *reinterpret_cast<uint4*>(to + at) = *reinterpret_cast<const uint4*>(from + at);
    }
  }

  __device__ __forceinline__ static void fetch_words(std::byte* to, const std::byte* from, int bytes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    // These copies need no registers, so all of them are in flight at once.
    const auto target = static_cast<unsigned>(__cvta_generic_to_shared(to));
#pragma unroll 1
    for (int at = 16 * thread(); at < bytes; at += 16 * Threads) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target + at), "l"(from + at) : "memory");
    }
#else
    copy_words(to, from, bytes);
#endif
  }

  __device__ static void await_fetches() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
  }
};

#endif

}  // namespace framering
