// The output and the check, in one launch after the phase search. In the check a warp has a patch, and a lane a sample.
#pragma once

#include "kernels/registration/begin.cuh"
#include "kernels/registration/resample.cuh"
#include "kernels/registration/wide.hpp"

namespace framering::registration::gpu {

static_assert(patch_samples == cuda::warp_size);
inline constexpr int check_blocks = check_patches / pass_warps;
/// Of `Progress::tally`.
inline constexpr float tally_unit = 0x1p-20F;

struct OutputWork {
  Image moving;
  Image reference;
  Level level;
  Pieces tiles;
  bool cubic;
  Fill fill;
  /// May be null.
  float* volume;
  /// One for each block that resamples: none if neither the volume nor its correlation is wanted.
  Parts<PairSums> parts;
};

/// Resamples a block's share of the moving volume, and compares it with the reference.
__device__ __forceinline__ void resample_output(const OutputWork& work, const State& state, const Warp& warp,
                                                int block) {
  const Image& moving = work.moving;
  const float fill = work.fill.of(state.moving);
  PairSums sums{};
  each_sample(work.reference.size, work.tiles, block, warp, [&](int index, const Triple<float>& p) {
    float value = fill;
    if (contains(moving.size, p)) {
      const float partner = work.reference.data[index];
      value = work.cubic ? sample_image<Cubic::catmull_rom>(moving, cell_of(p)) : missing;
      value = is_finite(value) ? value : sample_beside_hole(moving, cell_of(p));
      add_pair(sums, partner, value);
    }
    if (work.volume != nullptr) {
      work.volume[index] = value;
    }
  });
  block_sum<pass_threads>(sums, work.parts.data[block]);
}

__device__ __forceinline__ void check_patch(const Scale& scale, const Warp& to_target, const Units& source,
                                            const Units& target, Progress& progress) {
  const unsigned lane = threadIdx.x % cuda::warp_size;
  const int patch = static_cast<int>(blockIdx.x * pass_warps + threadIdx.x / cuda::warp_size);
  const auto [x, y, z] =
      plus(check_centre(scale, patch), {scale.offsets[0][lane], scale.offsets[1][lane], scale.offsets[2][lane]});
  const float of_warp = warp_sums(check_terms(source.at(scale.source.image, scale.source.from_frame, x, y, z),
                                              target.at(scale.target.image, to_target, x, y, z)));
  CheckSums sums;
#pragma unroll
  for (std::size_t n = 0; n < sums.size(); ++n) {
    sums[n] = __shfl_sync(cuda::all_lanes, of_warp, static_cast<int>(2 * n));
  }
  const auto tally = bits_as<std::array<float, Tally::count>>(tally_of(sums));
  float mine = 0;
#pragma unroll
  for (unsigned n = 0; n < Tally::count; ++n) {
    mine = lane == n ? tally[n] : mine;
  }
  if (lane < Tally::count) {
    atomicAdd(&progress.tally[lane], saturate<int>(mine / tally_unit));
  }
}

static __global__ void __launch_bounds__(pass_threads, 3)
    resample_and_check(const __grid_constant__ OutputWork work, const Scale* scale, Pairing pairing, const State* state,
                       Progress* progress) {
  cuda::follow_previous_kernel();
  __shared__ Warp warp;
  __shared__ Warp to_target;
  const auto block = static_cast<int>(blockIdx.x);
  if (threadIdx.x == 0) {
    warp = warp_of(state->search.matrix, work.level);
  } else if (threadIdx.x == cuda::warp_size && block < check_blocks) {
    to_target = scale->target.from_frame * pairing.pose_of(state->search.matrix);
  } else if (threadIdx.x == 2 * cuda::warp_size && block == 0) {
    progress->checked = state->search.fault == Fault::none;
    progress->close = state->search.close;
    progress->bar = state->history.bar;
  }
  __syncthreads();
  if (block < check_blocks) {
    check_patch(*scale, to_target, Units(pairing.source(*state)), Units(pairing.target(*state)), *progress);
  }
  if (block < work.parts.count) {
    resample_output(work, *state, warp, block);
  }
}

__device__ __forceinline__ void end_by_block(const Parts<PairSums>& parts, const Method& method, const Level& finest,
                                             State& state, const Report& report) {
  __shared__ PairSums overlap;
  sum_parts<pass_threads>(parts, overlap);
  if (threadIdx.x == 0) {
    end_search(state, method, finest, overlap, report);
  }
}

static __global__ void __launch_bounds__(pass_threads)
    end_job(Parts<PairSums> parts, Method method, Level finest, State* state, Report report) {
  end_by_block(parts, method, finest, *state, report);
}

}  // namespace framering::registration::gpu
