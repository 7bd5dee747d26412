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
#ifdef PROFILE
  int jobs;
  int marks[8][8];
#endif
};

/// Of the kernels that have one block.
inline constexpr int lone_threads = 256;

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
  sum_parts<lone_threads>(parts, sums);
  const Survey survey = survey_of(sums, to_world);
  const Starts starts = starts_of(method, coarsest, state->history, state->reference, survey);
#pragma unroll
  for (int start = 0; start < Starts::count; ++start) {
    if (starts.contested() && starts.offered[start]) {
      const Warp warp = warp_of(starts.matrices[start], coarsest);
      PairSums mine{};
      for (int probe = threadIdx.x; probe < probe_count; probe += lone_threads) {
        add_probe(mine, probe, reference, moving, warp);
      }
      block_sum<lone_threads>(mine, probes[start]);
    } else if (threadIdx.x == 0) {
      probes[start] = {};
    }
  }
  if (threadIdx.x == 0) {
    state->moving = survey;
    state->search = begin_search(method, state->reference, survey, starts, probes);
  }
}

/// One block a multiprocessor, with the 128 registers a thread that keep a sample's or four steps' loads in flight.
#ifndef SEARCH_T
#define SEARCH_T 512
#endif
inline constexpr int search_threads = SEARCH_T;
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

struct SearchWork {
  Method method;
  const LevelWork* levels;
  State* state;
  float* warped;
  /// Part n belongs to axis n % 3.
  Parts<Moments<float>> parts;
  /// The launch ends once its iterations have cost this much.
  int budget;
};

template <typename T>
__device__ __forceinline__ void copy_by_block(T& to, const T& from) {
  static_assert(sizeof(T) % sizeof(int) == 0);
  for (unsigned word = threadIdx.x; word < sizeof(T) / sizeof(int); word += search_threads) {
    memcpy(reinterpret_cast<int*>(&to) + word, reinterpret_cast<const int*>(&from) + word, sizeof(int));
  }
}

__device__ __forceinline__ void warp_level(const LevelWork& work, const Warp& warp, float scale, float* warped) {
  const Image moving = work.moving;
  if (const float4* quads = work.quads; quads != nullptr) {
    each_sample<search_threads, 1>(work.level.size, work.tiles, warp, [&](int index, const Triple<float>& p) {
      warped[index] = contains(moving.size, p) ? sample_quads(quads, moving.size, p) : missing;
    });
  } else {
    each_sample<search_threads, 1>(work.level.size, work.tiles, warp, [&](int index, const Triple<float>& p) {
      warped[index] = contains(moving.size, p) ? scale * sample_linear(moving, cell_of(p)) : missing;
    });
  }
}

/// Eight threads add up each of the equations' numbers.
__device__ __forceinline__ void gather_equations(const Parts<Moments<float>>& parts, Equations& equations) {
  constexpr int group = 8;
  constexpr int numbers = 3 * moment_count;
  static_assert(numbers * group <= search_threads);
  const int number = threadIdx.x / group;
  float sum = 0;
  if (number < numbers) {
#pragma unroll 6
    for (int part = threadIdx.x % group * 3 + number / moment_count; part < parts.count; part += 3 * group) {
      sum += parts.data[part][number % moment_count];
    }
  }
  sum = warp_sum<group>(sum);
  if (number < numbers && threadIdx.x % group == 0) {
    equations[number / moment_count][number % moment_count] = sum;
  }
}

#ifdef PROFILE
#define MARK(n)                              \
  if (blockIdx.x == 0 && threadIdx.x == 0) { \
    long long now = clock64();               \
    marks[n] = now - last;                   \
    last = now;                              \
  }
#else
#define MARK(n)
#endif

/// Every block solves the same equations and keeps its own copy of the search, which saves a barrier.
static __global__ void __launch_bounds__(search_threads, 1) iterate(SearchWork work) {
  __shared__ Search search;
  __shared__ LevelWork levels[max_levels];
  __shared__ Equations equations;
  __shared__ Warp warp;
  if (work.state->search.level < 0) {
    return;
  }
  copy_by_block(search, work.state->search);
  for (int level = 0; level < work.method.levels; ++level) {
    copy_by_block(levels[level], work.levels[level]);
  }
  const Survey survey = work.state->moving;
  __syncthreads();
#ifdef PROFILE
  __shared__ int marks[8];
  long long last = clock64();
#endif
  for (int spent = 0; search.level >= 0 && spent < work.budget;) {
    const LevelWork& level = levels[search.level];
    spent += level.cost;
    if (threadIdx.x == 0) {
      warp = warp_of(search.matrix, level.level);
    }
    __syncthreads();
    MARK(0)
    warp_level(level, warp, scale_of(survey, search.level), work.warped);
    MARK(1)
    cooperative_groups::this_grid().sync();
    MARK(2)
    for (int part = blockIdx.x; part < work.parts.count; part += gridDim.x) {
      const int axis = part % 3;
      block_sum<search_threads>(
          measure_axis({work.warped, level.level.size}, level.responses[axis], axis, level.lines[axis],
                       part / 3 * search_warps + threadIdx.x / cuda::warp_size, work.parts.count / 3 * search_warps),
          work.parts.data[part]);
    }
    MARK(3)
    cooperative_groups::this_grid().sync();
    MARK(4)
    gather_equations(work.parts, equations);
    __syncthreads();
    MARK(5)
    if (threadIdx.x == 0) {
      advance(search, work.method, level.level, equations);
    }
    __syncthreads();
    MARK(6)
#ifdef PROFILE
    if (blockIdx.x == 0 && threadIdx.x == 0) {
      for (int i = 0; i < 7; ++i) work.state->marks[&level - levels][i] = marks[i];
    }
#endif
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
  each_sample<output_threads, 1>(reference.size, tiles, warp, [&](int index, const Triple<float>& p) {
    float value = 0;
    if (contains(moving.size, p)) {
      const float partner = reference.data[index];
      value = cubic ? sample_cubic<Cubic::catmull_rom>(moving, cell_of(p)) : missing;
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
#ifdef PROFILE
    if (++state->jobs == 3)
      for (int l = 0; l < method.levels; ++l) {
        int* m = state->marks[l];
        printf("level %d its %d: warp_of %d resample %d sync %d measure %d sync %d gather %d solve %d\n", l,
               state->search.iterations[l], m[0], m[1], m[2], m[3], m[4], m[5], m[6]);
      }
#endif
  }
}

}  // namespace framering::registration::gpu
