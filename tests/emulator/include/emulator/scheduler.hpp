// Runs a grid's threads as fibers, and lets them meet.
#pragma once

#include <cstddef>
#include <cstdint>

#include "vectors.hpp"

extern constinit thread_local uint3 threadIdx;
extern constinit thread_local uint3 blockIdx;
extern constinit thread_local dim3 blockDim;
extern constinit thread_local dim3 gridDim;
inline constexpr int warpSize = 32;

namespace emulator {

struct Grid {
  dim3 blocks;
  dim3 threads;
  std::size_t shared_bytes = 0;
  bool cooperative = false;
  void (*body)(const void* closure) = nullptr;
  const void* closure = nullptr;
};
void run(const Grid& grid);

/// What the lanes brought to a warp operation.
struct Meeting {
  unsigned lanes = 0;
  std::uint64_t values[warpSize];
  unsigned arguments[warpSize];
};
using WarpOperation = std::uint64_t (*)(const Meeting& meeting, unsigned lane);

/// Waits for the living lanes of `mask`, and returns the operation's result for the calling lane.
std::uint64_t meet_warp(unsigned mask, WarpOperation operation, std::uint64_t value = 0, unsigned argument = 0);

struct Votes {
  int threads = 0;
  int in_favour = 0;
};
/// Waits for the block's living threads.
Votes meet_block(bool vote);
void meet_grid();
/// Lets other threads run, for code that polls.
void yield();
unsigned lane();

/// The block's dynamic shared memory. It starts with every bit set (NaN, or -1).
void* dynamic_shared();

/// Memory that ends at a page which must not be touched.
void* map_guarded(std::size_t bytes);
void unmap_guarded(void* memory, std::size_t bytes);

[[noreturn]] void fail(const char* problem);

}  // namespace emulator
