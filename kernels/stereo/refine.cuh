// From votes to filtered disparities and their regions. A block takes a square tile through every step in shared
// memory, and finds the regions within it. Two small launches then join those across the tiles' seams.
#pragma once

#include "kernels/stereo/prepare.cuh"
#include "kernels/stereo/speckles.hpp"
#include "kernels/stereo/votes.hpp"

namespace framering::stereo {
namespace {

constexpr int refine_side = cuda::warp_size;
/// The median needs a ring of disparities around the tile, and those need votes around them.
constexpr int counted_side = refine_side + 2;
constexpr int voting_side = counted_side + 2 * evidence_radius;
constexpr int rows_per_warp = refine_side / pixel_block_rows;

/// Joins two regions, whatever other threads are joining.
__device__ __forceinline__ void unite(int* parents, int a, int b) {
  const auto root = [parents](int pixel) {
    const volatile int* current = parents;
    for (int parent = current[pixel]; parent != pixel; parent = current[pixel]) {
      pixel = parent;
    }
    return pixel;
  };
  for (a = root(a), b = root(b); a != b; a = root(a), b = root(b)) {
    const int later = max(a, b);
    a = min(a, b);
    b = atomicMin(&parents[later], a);
    if (b == later) {
      return;
    }
  }
}

/// A warp takes consecutive rows of the tile `filtered`. A run of a row is a tree at once,
/// and a run joins one above it only where they first touch.
__device__ __forceinline__ void find_regions(const Search& search, const Regions& regions, const float* filtered,
                                             int* parents, int* sizes) {
  const int lane = static_cast<int>(threadIdx.x);
  const int first = static_cast<int>(threadIdx.y) * rows_per_warp * refine_side + lane;
  unsigned continues[rows_per_warp];
#pragma unroll
  for (int row = 0; row < rows_per_warp; ++row) {
    const int pixel = first + row * refine_side;
    continues[row] = __ballot_sync(cuda::all_lanes, lane > 0 && joined(filtered[pixel], filtered[pixel - 1]));
    parents[pixel] = pixel - __clz(~continues[row] << (refine_side - 1 - lane));
    sizes[pixel] = 0;
  }
  __syncthreads();
#pragma unroll
  for (int row = 0; row < rows_per_warp; ++row) {
    const int pixel = first + row * refine_side;
    const int above = max(pixel - refine_side, 0);
    const unsigned touches =
        __ballot_sync(cuda::all_lanes, pixel >= refine_side && joined(filtered[pixel], filtered[above]));
    const bool joined_before =
        ((touches << 1U & continues[row]) >> lane & 1U) != 0 && joined(filtered[above], filtered[above - 1]);
    if ((touches >> lane & 1U) != 0 && !joined_before) {
      unite(parents, pixel, above);
    }
  }
  __syncthreads();
  int roots[rows_per_warp];
#pragma unroll
  for (int row = 0; row < rows_per_warp; ++row) {
    roots[row] = root_of(parents, first + row * refine_side);
    if ((continues[row] >> lane & 1U) == 0) {
      atomicAdd(&sizes[roots[row]], __ffs(static_cast<int>(~(continues[row] >> lane >> 1U))));
    }
  }
  __syncthreads();
  const auto in_image = [&](int pixel) {
    return static_cast<int>((blockIdx.y * refine_side + pixel / refine_side) * search.width + blockIdx.x * refine_side +
                            pixel % refine_side);
  };
#pragma unroll
  for (int row = 0; row < rows_per_warp; ++row) {
    if (const int pixel = first + row * refine_side;
        search.contains(own_x(), blockIdx.y * refine_side + pixel / refine_side)) {
      regions.parents[in_image(pixel)] = in_image(roots[row]);
      regions.sizes[in_image(pixel)] = sizes[pixel];
    }
  }
}

__global__ void __launch_bounds__(pixel_threads) refine_tiles(Search search, Plane<Vote> votes, Regions regions) {
  cuda::follow_previous_kernel();
  constexpr int window = 2 * evidence_radius + 1;
  __shared__ uint2 ballots[voting_side * voting_side];
  __shared__ int columns[counted_side * voting_side];
  __shared__ float counted[counted_side * counted_side];
  const int thread = static_cast<int>(threadIdx.y * cuda::warp_size + threadIdx.x);
  const int first_x = static_cast<int>(blockIdx.x) * refine_side;
  const int first_y = static_cast<int>(blockIdx.y) * refine_side;
  const auto vote_at = [&](int index) { return bits_as<Vote>(ballots[index]); };
#pragma unroll
  for (int pass = 0; pass < ceil_div(voting_side * voting_side, pixel_threads); ++pass) {
    if (const int index = pass * pixel_threads + thread; index < voting_side * voting_side) {
      const int x = first_x + index % voting_side - 1 - evidence_radius;
      const int y = first_y + index / voting_side - 1 - evidence_radius;
      ballots[index] =
          search.contains(x, y) ? __ldg(reinterpret_cast<const uint2*>(&votes(x, y))) : bits_as<uint2>(Vote{});
    }
  }
  __syncthreads();

  // A thread slides the evidence's sum down a part of one column.
  constexpr int part_rows = ceil_div(counted_side, pixel_threads / voting_side);
  if (const int top = thread / voting_side * part_rows; search.texture != 0 && top < counted_side) {
    const int start = top * voting_side + thread % voting_side;
    int sum = 0;
#pragma unroll
    for (int row = 0; row < window - 1; ++row) {
      sum += vote_at(start + row * voting_side).evidence;
    }
#pragma unroll
    for (int row = 0; row < part_rows; ++row) {
      if (top + row < counted_side) {
        sum += vote_at(start + (row + window - 1) * voting_side).evidence;
        columns[start + row * voting_side] = sum;
        sum -= vote_at(start + row * voting_side).evidence;
      }
    }
  }
  __syncthreads();

  for (int index = thread; index < counted_side * counted_side; index += pixel_threads) {
    const int corner = index / counted_side * voting_side + index % counted_side;
    int evidence = 0;
    if (search.texture != 0) {
#pragma unroll
      for (int column = 0; column < window; ++column) {
        evidence += columns[corner + column];
      }
    }
    const int centre = corner + evidence_radius * (voting_side + 1);
    counted[index] = count_votes(
        search, [&](int dx, int dy) { return vote_at(centre + dy * voting_side + dx); }, evidence);
  }
  __syncthreads();

  // The votes' memory is free now.
  auto* filtered = reinterpret_cast<float*>(ballots);
#pragma unroll
  for (int row = 0; row < rows_per_warp; ++row) {
    const int y = static_cast<int>(threadIdx.y) * rows_per_warp + row;
    const float* centre = &counted[(y + 1) * counted_side + threadIdx.x + 1];
    const float disparity = median_of([&](int dx, int dy) { return centre[dy * counted_side + dx]; });
    filtered[y * refine_side + threadIdx.x] = disparity;
    if (search.contains(own_x(), first_y + y)) {
      regions.disparities(own_x(), first_y + y) = disparity;
    }
  }
  if (search.speckle > 0) {
    __syncthreads();
    find_regions(search, regions, filtered, columns, reinterpret_cast<int*>(filtered + refine_side * refine_side));
  }
}

/// A warp takes the upper or the left seam of a tile. Two parts that are each large already need not be joined, which
/// keeps the trees small.
__global__ void join_seams(Search search, Regions regions) {
  cuda::follow_previous_kernel();
  const bool upper = threadIdx.y == 0;
  const int x = static_cast<int>(blockIdx.x * refine_side + (upper ? threadIdx.x : 0));
  const int y = static_cast<int>(blockIdx.y * refine_side + (upper ? 0 : threadIdx.x));
  if (!search.contains(x, y) || (upper ? y : x) == 0) {
    return;
  }
  const int pixel = y * search.width + x;
  const int other = pixel - (upper ? search.width : 1);
  // A pixel that has a size is the root of its part, but may have gained a parent.
  const auto part_size = [&](int member) { return max(regions.sizes[member], regions.sizes[regions.parents[member]]); };
  const bool both_large = min(part_size(pixel), part_size(other)) > search.speckle;
  if (joined(regions.disparities.data[pixel], regions.disparities.data[other]) && !both_large) {
    unite(regions.parents, pixel, other);
  }
}

/// Adds the size of each part that was joined to that of its root. Only roots' sizes change, and only others' are read.
__global__ void __launch_bounds__(pixel_threads) add_sizes(Search search, Regions regions) {
  cuda::follow_previous_kernel();
  const int pixel = own_y() * search.width + own_x();
  if (search.contains(own_x(), own_y()) && regions.sizes[pixel] > 0 && regions.parents[pixel] != pixel) {
    atomicAdd(&regions.sizes[root_of(regions.parents, pixel)], regions.sizes[pixel]);
  }
}

}  // namespace
}  // namespace framering::stereo
