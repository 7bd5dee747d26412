// The phase search on the device: a cooperative grid iterates, and returns to the host only to give way.
#pragma once

#include <cooperative_groups.h>

#include "kernels/registration/begin.cuh"
#include "kernels/registration/measure.cuh"

namespace framering::registration::gpu {

/// One block a multiprocessor, with the 128 registers a thread that keep a sample's or four steps' loads in flight.
inline constexpr int search_threads = 512;
inline constexpr int search_warps = search_threads / cuda::warp_size;

/// All that an iteration needs to know of its level.
struct LevelWork {
  Level level;
  Image moving;
  /// The same as quads, if the level is sampled by cubics.
  const float4* quads;
  Triple<const Complex*> responses;
  Pieces tiles;
  Triple<Pieces> lines;
  /// An iteration resamples in this many slices, then measures in as many. Each has all the blocks.
  int slices;
  /// What one slice takes of a launch's budget.
  int cost;
};

using Levels = std::array<LevelWork, max_levels>;

struct SearchWork {
  Method method;
  const Levels* levels;
  State* state;
  Progress* progress;
  float* warped;
  /// Each axis has a third of the blocks, and each block leaves its sums for each slice here.
  Moments<float>* parts;
  int blocks_per_axis;
  int parts_per_axis;
  /// The launch ends once its iterations have cost this much.
  int budget;
};

using Word [[gnu::may_alias]] = int;

template <typename T>
__device__ __forceinline__ void copy_by_block(T& to, const T& from) {
  static_assert(sizeof(T) % sizeof(int) == 0);
  for (unsigned word = threadIdx.x; word < sizeof(T) / sizeof(int); word += search_threads) {
    reinterpret_cast<Word*>(&to)[word] = reinterpret_cast<const Word*>(&from)[word];
  }
}

__device__ __forceinline__ void warp_level(const LevelWork& work, const Warp& warp, float scale, int slice,
                                           float* warped) {
  const auto block = static_cast<int>(slice * gridDim.x + blockIdx.x);
  const Image moving = work.moving;
  if (const float4* quads = work.quads; quads != nullptr) {
    each_sample(work.level.size, work.tiles, block, warp, [&](int index, const Triple<float>& p) {
      warped[index] = contains(moving.size, p) ? sample_quads(quads, moving.size, cell_of(p)) : missing;
    });
  } else {
    each_sample(work.level.size, work.tiles, block, warp, [&](int index, const Triple<float>& p) {
      warped[index] = contains(moving.size, p) ? scale * sample_linear(moving, cell_of(p)) : missing;
    });
  }
}

__device__ __forceinline__ void measure_level(const SearchWork& work, const LevelWork& level, int slice) {
  const auto axis = static_cast<int>(blockIdx.x % 3);
  const int block = slice * work.blocks_per_axis + static_cast<int>(blockIdx.x / 3);
  if (block < (slice + 1) * work.blocks_per_axis && block < level.lines[axis].busy.blocks) {
    const Moments<float> sums =
        measure_axis({work.warped, level.level.size}, level.responses[axis], axis, level.lines[axis], block);
    block_sum<search_threads>(sums, work.parts[axis * work.parts_per_axis + block]);
  }
}

/// Each axis has four warps, which read its parts as one coalesced run: a thread meets the same number in each.
__device__ __forceinline__ void gather_equations(const SearchWork& work, const LevelWork& level, Equations& equations) {
  constexpr int threads_per_axis = 128;
  constexpr int parts_at_once = threads_per_axis / moment_count;
  __shared__ float sums[3][threads_per_axis];
  const unsigned axis = threadIdx.x / threads_per_axis;
  const unsigned thread = threadIdx.x % threads_per_axis;
  if (axis < 3) {
    const Moments<float>* parts = work.parts + axis * work.parts_per_axis;
    const int count = level.lines[axis].busy.blocks;
    float sum = 0;
    for (int first = static_cast<int>(thread / moment_count); first < count; first += 5 * parts_at_once) {
#pragma unroll
      for (int n = 0; n < 5; ++n) {
        const int part = first + n * parts_at_once;
        sum += part < count ? parts[part][thread % moment_count] : 0.0F;
      }
    }
    sums[axis][thread] = sum;
  }
  __syncthreads();
  if (axis < 3 && thread < moment_count) {
    float sum = 0;
#pragma unroll
    for (int n = 0; n < parts_at_once; ++n) {
      sum += sums[axis][n * moment_count + thread];
    }
    equations[axis][thread] = sum;
  }
  __syncthreads();
}

/// Every block solves the same equations and keeps its own copy of the search, which saves a barrier.
static __global__ void __launch_bounds__(search_threads, 1) iterate(SearchWork work) {
  __shared__ Search search;
  __shared__ Levels levels;
  __shared__ Equations equations;
  __shared__ Warp warp;
  __shared__ Survey survey;
  __shared__ int spent;
  __shared__ int slice;
  if (work.state->search.level < 0) {
    return;
  }
  if (threadIdx.x == 0) {
    spent = 0;
    slice = work.progress->slice;
    warp = warp_of(work.state->search.matrix, (*work.levels)[work.state->search.level].level);
  }
  copy_by_block(search, work.state->search);
  copy_by_block(levels, *work.levels);
  copy_by_block(survey, work.state->moving);
  __syncthreads();
  while (search.level >= 0 && spent < work.budget) {
    const LevelWork& level = levels[search.level];
    const int now = slice;
    if (now < level.slices) {
      warp_level(level, warp, scale_of(survey, search.level), now, work.warped);
    } else {
      measure_level(work, level, now - level.slices);
    }
    cooperative_groups::this_grid().sync();
    const bool ends = now + 1 == 2 * level.slices;
    if (ends) {
      gather_equations(work, level, equations);
    }
    if (threadIdx.x == 0) {
      spent += level.cost;
      slice = ends ? 0 : slice + 1;
      if (ends) {
        advance(search, work.method, level.level, equations);
        warp = warp_of(search.matrix, levels[max(search.level, 0)].level);
      }
    }
    __syncthreads();
  }
  if (blockIdx.x == 0) {
    copy_by_block(work.state->search, search);
    if (search.level < 0) {
      copy_by_block(work.state->equations, equations);
    }
    if (threadIdx.x == 0) {
      work.progress->slice = slice;
    }
  }
}

}  // namespace framering::registration::gpu
