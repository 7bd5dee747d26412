// A job's search on the device: one block begins it, a cooperative grid iterates, and one block ends it.
#pragma once

#include <cooperative_groups.h>

#include "kernels/registration/measure.cuh"
#include "kernels/registration/search.hpp"

namespace framering::registration::gpu {

/// What a channel keeps in device memory besides its volumes.
struct State {
  Survey reference;
  Survey moving;
  History history;
  Search search;
  Equations equations;
};

/// Of the kernels that have one block.
inline constexpr int lone_threads = 288;
static_assert(probe_count % lone_threads == 0);

static __global__ void __launch_bounds__(lone_threads)
    begin_reference(Parts<SurveySums> parts, Affine to_world, State* state) {
  __shared__ SurveySums sums;
  sum_parts<lone_threads>(parts, sums);
  if (threadIdx.x == 0) {
    state->reference = survey_of(sums, to_world);
    state->history = {};
  }
}

/// The images are those of the coarsest level.
static __global__ void __launch_bounds__(lone_threads)
    begin_job(Parts<SurveySums> parts, Affine to_world, Method method, Level coarsest, Image reference, Image moving,
              State* state) {
  __shared__ SurveySums sums;
  __shared__ std::array<PairSums, Starts::count> probes;
  __shared__ Survey survey;
  __shared__ Starts starts;
  sum_parts<lone_threads>(parts, sums);
  if (threadIdx.x == 0) {
    survey = survey_of(sums, to_world);
    starts = starts_of(method, coarsest, state->history, state->reference, survey);
    probes = {};
  }
  __syncthreads();
#pragma unroll 1
  for (int start = 0; start < Starts::count; ++start) {
    if (starts.contested() && starts.offered[start]) {
      const Warp warp = warp_of(starts.matrices[start], coarsest);
      PairSums mine{};
#pragma unroll
      for (int first = 0; first < probe_count; first += lone_threads) {
        add_probe(mine, first + threadIdx.x, reference, moving, warp);
      }
      block_sum<lone_threads>(mine, probes[start]);
    }
  }
  if (threadIdx.x == 0) {
    state->moving = survey;
    state->search = begin_search(method, state->reference, survey, starts, probes);
  }
}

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
  /// What one iteration takes of a launch's budget.
  int cost;
};

using Levels = std::array<LevelWork, max_levels>;

struct SearchWork {
  Method method;
  const Levels* levels;
  State* state;
  float* warped;
  /// Each axis has a third of the blocks, and each block leaves its sums here.
  Moments<float>* parts;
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

__device__ __forceinline__ void warp_level(const LevelWork& work, const Warp& warp, float scale, float* warped) {
  const Image moving = work.moving;
  if (const float4* quads = work.quads; quads != nullptr) {
    each_sample(work.level.size, work.tiles, warp, [&](int index, const Triple<float>& p) {
      warped[index] = contains(moving.size, p) ? sample_quads(quads, moving.size, cell_of(p)) : missing;
    });
  } else {
    each_sample(work.level.size, work.tiles, warp, [&](int index, const Triple<float>& p) {
      warped[index] = contains(moving.size, p) ? scale * sample_linear(moving, cell_of(p)) : missing;
    });
  }
}

__device__ __forceinline__ void measure_level(const SearchWork& work, const LevelWork& level) {
  const auto axis = static_cast<int>(blockIdx.x % 3);
  const auto block = static_cast<int>(blockIdx.x / 3);
  if (block < level.lines[axis].busy.blocks) {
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
  if (work.state->search.level < 0) {
    return;
  }
  if (threadIdx.x == 0) {
    spent = 0;
  }
  copy_by_block(search, work.state->search);
  copy_by_block(levels, *work.levels);
  copy_by_block(survey, work.state->moving);
  __syncthreads();
  while (search.level >= 0 && spent < work.budget) {
    const LevelWork& level = levels[search.level];
    if (threadIdx.x == 0) {
      warp = warp_of(search.matrix, level.level);
    }
    __syncthreads();
    warp_level(level, warp, scale_of(survey, search.level), work.warped);
    cooperative_groups::this_grid().sync();
    measure_level(work, level);
    cooperative_groups::this_grid().sync();
    gather_equations(work, level, equations);
    if (threadIdx.x == 0) {
      spent += level.cost;
      advance(search, work.method, level.level, equations);
    }
    __syncthreads();
  }
  if (blockIdx.x == 0) {
    copy_by_block(work.state->search, search);
    copy_by_block(work.state->equations, equations);
  }
}

inline constexpr int output_threads = 256;

/// Resamples the moving volume into `output`, unless that is null, and compares it with the reference.
static __global__ void __launch_bounds__(output_threads, 3)
    resample_output(Image moving, Image reference, Level level, Pieces tiles, bool cubic, const State* state,
                    float* output, PairSums* parts) {
  __shared__ Warp warp;
  if (threadIdx.x == 0) {
    warp = warp_of(state->search.matrix, level);
  }
  __syncthreads();
  PairSums sums{};
  each_sample(reference.size, tiles, warp, [&](int index, const Triple<float>& p) {
    float value = 0;
    if (contains(moving.size, p)) {
      const float partner = reference.data[index];
      value = cubic ? sample_image<Cubic::catmull_rom>(moving, cell_of(p)) : missing;
      value = is_finite(value) ? value : sample_beside_hole(moving, cell_of(p));
      add_pair(sums, partner, value);
    }
    if (output != nullptr) {
      output[index] = value;
    }
  });
  block_sum<output_threads>(sums, parts[blockIdx.x]);
}

static __global__ void __launch_bounds__(lone_threads)
    end_job(Parts<PairSums> parts, Method method, Level finest, State* state, Report report) {
  __shared__ PairSums overlap;
  sum_parts<lone_threads>(parts, overlap);
  if (threadIdx.x == 0) {
    end_search(state->search, method, finest, state->equations, overlap, state->history, report);
  }
}

}  // namespace framering::registration::gpu
