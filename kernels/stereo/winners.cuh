// Picks the winners of both views. A block brings the costs of a run of pixels in one row into shared memory. Then a
// lane has a pixel, and warps share out its candidates: neighbouring lanes meet neighbouring right pixels, so the
// right view's minima are atomics without conflicts. Reading the costs limits it.
//
// A `Source` is a method's volume of costs, with
//   void load(const Tile& tile) const    the block's threads together `put` every group of every pixel
#pragma once

#include "kernels/runtime/device/overlap.cuh"
#include "kernels/stereo/decide.hpp"

namespace framering::stereo {

inline constexpr int winner_threads = 256;
/// Costs of 16 bits in a `uint4`.
inline constexpr int group_size = 8;

/// The least of each half of two words.
__device__ __forceinline__ unsigned least_halves(unsigned a, unsigned b) { return __vminu2(a, b); }
__device__ __forceinline__ unsigned least_halves(unsigned a, unsigned b, unsigned c) { return __vimin3_u16x2(a, b, c); }

struct Tile {
  /// As many as keep the costs within 35 KiB.
  static FRAMERING_HD int most_pixels(const Search& search) {
    return search.padded <= 128 ? 128 : search.padded <= 256 ? 64 : 32;
  }
  /// Odd, so that lanes that read a group of their own pixel use different banks.
  static FRAMERING_HD int pitch(const Search& search) { return search.padded / group_size + 1; }

  __device__ void put(int pixel, int group, uint4 values) const {
    const Range range = search.candidates(first_x + pixel);
    const int first = group * group_size;
    if (first < range.first || first + group_size > range.end) {
      const auto outside = [&](int k) {
        return (range.contains(first + k) ? 0 : no_cost) | (range.contains(first + k + 1) ? 0 : no_cost << 16U);
      };
      values = make_uint4(values.x | outside(0), values.y | outside(2), values.z | outside(4), values.w | outside(6));
    }
    costs[pixel * pitch(search) + group] = values;
  }

  const Search& search;
  int first_x;
  int y;
  int pixels;
  uint4* costs;
};

template <typename Source>
__global__ void __launch_bounds__(winner_threads) pick_winners(Search search, Planes planes, Source source) {
  cuda::follow_previous_kernel();
  const int most_pixels = Tile::most_pixels(search);
  const int first_x = blockIdx.x * most_pixels;
  const Tile tile{search, first_x, static_cast<int>(blockIdx.y), min(most_pixels, search.width - first_x),
                  cuda::dynamic_shared<uint4>()};
  Key* bests = reinterpret_cast<Key*>(tile.costs + most_pixels * Tile::pitch(search));
  unsigned* seconds = bests + most_pixels;
  // Entry i is the right pixel that candidate `padded` of pixel i would meet.
  Key* right_keys = seconds + most_pixels;
  for (int i = threadIdx.x; i < 3 * most_pixels + search.padded; i += winner_threads) {
    bests[i] = no_key;
  }
  source.load(tile);
  __syncthreads();

  const int pixel = threadIdx.x % most_pixels;
  const int slice = threadIdx.x / most_pixels;
  const int slices = winner_threads / most_pixels;
  const int groups = pixel < tile.pixels ? search.padded / group_size : 0;
  uint4* costs = tile.costs + pixel * Tile::pitch(search);
  Key best = no_key;
#pragma unroll 2
  for (int group = slice; group < groups; group += slices) {
    const uint4 values = costs[group];
    const unsigned pairs[] = {values.x, values.y, values.z, values.w};
    const int first = group * group_size;
    Key* met = right_keys + (pixel + search.padded - first);
#pragma unroll
    for (int k = 0; k < group_size; ++k) {
      const Key key = __byte_perm(first, pairs[k / 2], k % 2 == 0 ? 0x5410 : 0x7610) + k;
      best = min(best, key);
      atomicMin(met - k, key);
    }
  }
  atomicMin(&bests[pixel], best);
  __syncthreads();

  Winner winner;
  if (slice == 0) {
    winner = Winner::take(bests[pixel], reinterpret_cast<std::uint16_t*>(costs), search.padded);
  }
  for (int i = threadIdx.x; i < most_pixels + search.padded; i += winner_threads) {
    if (cost_of(right_keys[i]) != no_cost) {
      atomicMin(&planes.right_keys(search.right_column(first_x + i, search.padded), tile.y), right_keys[i]);
    }
  }
  __syncthreads();

  unsigned second = no_key;
#pragma unroll 4
  for (int group = slice; group < groups; group += slices) {
    const uint4 values = costs[group];
    second = least_halves(least_halves(second, values.x, values.y), values.z, values.w);
  }
  atomicMin(&seconds[pixel], min(second & no_cost, second >> 16U));
  __syncthreads();
  if (slice == 0 && pixel < tile.pixels) {
    planes.matches(first_x + pixel, tile.y) = winner.refine(search.method, seconds[pixel]);
  }
}

template <typename Source>
class WinnerPicker {
 public:
  WinnerPicker(const Search& search, const DeviceInfo& device)
      : search_(search),
        shared_bytes_(Tile::most_pixels(search) * (Tile::pitch(search) * sizeof(uint4) + 3 * sizeof(Key)) +
                      search.padded * sizeof(Key)) {
    cuda::require_launch(device, pick_winners<Source>, winner_threads, shared_bytes_);
  }

  void run(const Planes& planes, const Source& source, Stream stream) const {
    const dim3 grid(ceil_div(search_.width, Tile::most_pixels(search_)), search_.height);
    cuda::launch_early(pick_winners<Source>, {grid, winner_threads, shared_bytes_, stream}, search_, planes, source);
  }

 private:
  Search search_;
  std::size_t shared_bytes_;
};

}  // namespace framering::stereo
