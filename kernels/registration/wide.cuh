// The wide search in one launch. Each block takes the next number, which gives it a few tasks of one stage, and waits
// until all blocks of earlier stages have ended. Those have started already, so the wait cannot last; and blocks are
// short, so other streams get in between. A thread has a patch, and the L1 cache's bandwidth limits it.
// If the phase search's answer has passed, the first block ends the job and all others return at once.
#pragma once

#include "kernels/registration/output.cuh"
#include "kernels/registration/wide_tasks.hpp"

namespace framering::registration::gpu {

struct ScheduledStage {
  Stage stage;
  int first_block;
  /// So many blocks must have ended before it starts.
  int after;
};

struct Schedule {
  const ScheduledStage* stages;
  int count;
};

FRAMERING_HD int team_threads(const Stage& stage) {
  return fits_poses(stage)         ? lesser_of(stage.patches, pass_threads)
         : stage.task == Task::cut ? task_patches
                                   : pass_threads;
}

/// Whole warps. The teams of a block share its barriers, so they have equal work.
class WarpTeam {
 public:
  static constexpr int interleaved = cuda::warp_size;

  __device__ explicit WarpTeam(int threads)
      : threads_(threads), thread_(static_cast<int>(threadIdx.x) & (threads - 1)) {}

  [[nodiscard]] __device__ int number() const { return static_cast<int>(threadIdx.x) / threads_; }
  [[nodiscard]] __device__ bool leads() const { return thread_ == 0; }
  static __device__ bool all(bool condition) { return __syncthreads_or(condition ? 0 : 1) == 0; }

  [[nodiscard]] __device__ std::array<Warp, 2>& warps() const {
    __shared__ std::array<Warp, 2> of_team[pass_warps];
    return of_team[number()];
  }

  template <typename Body>
  __device__ __forceinline__ void each(int count, const Body& body) const {
#pragma unroll 1
    for (int n = thread_; n < count; n += threads_) {
      body(n);
    }
  }

  /// The result lies in shared memory, until the next call.
  template <typename Terms>
  __device__ __forceinline__ const auto& sum(int count, const Terms& terms) const {
    using Sums = decltype(terms(0));
    constexpr int size = sizeof(Sums) / sizeof(float);
    constexpr int group = cuda::warp_size / 2;
    constexpr int groups = ceil_div(size, group);
    __shared__ float of_warp[pass_warps][groups * group];
    __shared__ Sums totals[pass_warps];
    std::array<float, groups> mine{};
#pragma unroll 1
    for (int first = 0; first < count; first += threads_) {
      const Sums own = terms(lesser_of(first + thread_, count - 1));
#pragma unroll
      for (int g = 0; g < groups; ++g) {
        std::array<float, group> some{};
#pragma unroll
        for (int i = 0; i < group; ++i) {
          some[i] = g * group + i < size && first + thread_ < count ? own[lesser_of(g * group + i, size - 1)] : 0.0F;
        }
        mine[g] += warp_sums(some);
      }
    }
#pragma unroll
    for (int g = 0; g < groups; ++g) {
      if (threadIdx.x % 2 == 0) {
        of_warp[threadIdx.x / cuda::warp_size][g * group + threadIdx.x % cuda::warp_size / 2] = mine[g];
      }
    }
    __syncthreads();
    const int members = threads_ / cuda::warp_size;
    each(size, [&](int i) {
      float total = 0;
      for (int warp = 0; warp < members; ++warp) {
        total += of_warp[number() * members + warp][i];
      }
      totals[number()][i] = total;
    });
    __syncthreads();
    return totals[number()];
  }

 private:
  int threads_;
  int thread_;
};

struct Turn {
  Stage stage;
  /// Within its stage.
  int block;
  bool needed;
};

/// For one thread of a block.
__device__ __forceinline__ Turn await_turn(const WideWork& work, const Schedule& schedule, Progress& progress) {
  const int block = atomicAdd(&progress.started, 1);
  int low = 0;
  for (int high = schedule.count; high - low > 1;) {
    const int middle = (low + high) / 2;
    if (schedule.stages[middle].first_block <= block) {
      low = middle;
    } else {
      high = middle;
    }
  }
  const ScheduledStage scheduled = schedule.stages[low];
  const volatile int& ended = progress.ended;
  while (ended < scheduled.after) {
    __nanosleep(100);
  }
  // Pairs with the fence before a block counts itself as ended.
  __threadfence();
  return {scheduled.stage, block - scheduled.first_block, is_needed(work, scheduled.stage)};
}

__device__ __forceinline__ FirstCheck first_check(const Progress& progress) {
  const auto sum = [&](int n) { return static_cast<float>(progress.tally[n]) * tally_unit; };
  return {progress.close, progress.bar, {sum(0), sum(1), sum(2), sum(3), sum(4), sum(5)}};
}

/// A report without a fault word leaves the job to be ended later.
static __global__ void __launch_bounds__(pass_threads, 2)
    search_widely(const __grid_constant__ WideWork work, Schedule schedule, const __grid_constant__ OutputWork output,
                  Progress* progress, const __grid_constant__ Report report) {
  cuda::await_previous_kernel();
  __shared__ Turn turn;
  __shared__ Warp warp;
  const Progress seen = *progress;
  const FirstCheck first = first_check(seen);
  const bool searches = seen.checked && first.needs_patches(work);
  if (!searches && blockIdx.x != 0) {
    return;
  }
  if (threadIdx.x == 0) {
    turn = searches ? await_turn(work, schedule, *progress) : Turn{{.task = Task::end}, 0, true};
    if (!searches || turn.stage.task == Task::survey) {
      work.state->finding = first.finding();
    }
  }
  __syncthreads();
  const Stage& stage = turn.stage;
  WarpTeam team(team_threads(stage));
  const int task = turn.block * (pass_threads / team_threads(stage)) + team.number();
  if (turn.needed && task < stage.tasks) {
    if (fits_poses(stage)) {
      fit_pose(team, work, stage, task);
    } else if (stage.task == Task::resample && task < output.parts.count) {
      if (threadIdx.x == 0) {
        warp = warp_of(work.state->search.matrix, output.level);
      }
      __syncthreads();
      resample_output(output, *work.state, warp, task);
    } else if (stage.task == Task::end && report.fault != nullptr) {
      end_by_block(output.parts, work.method, output.level, *work.state, report);
    } else {
      run_other_task(team, work, stage, task);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(&progress->ended, 1);
  }
}

}  // namespace framering::registration::gpu
