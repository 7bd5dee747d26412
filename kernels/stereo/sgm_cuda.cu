// The costs are written once, four bits for each pixel and candidate. All paths then run at once, each into a volume of
// its own, and the winners are picked from their sum. Memory bandwidth limits every step.
#include "kernels/stereo/sgm_paths.cuh"
#include "kernels/stereo/winners.cuh"

namespace framering::stereo {
namespace {

constexpr int describe_width = 32;
constexpr int describe_height = 32;
constexpr int describe_warps = 8;
constexpr int describe_threads = describe_width * describe_warps;

/// A thread takes a few pixels of one column; blockIdx.z is the view.
__global__ void __launch_bounds__(describe_threads) describe(Search search, Planes planes, SgmPlanes sgm) {
  cuda::follow_previous_kernel();
  constexpr int pitch = describe_width + 2 * describe_reach_x;
  constexpr int rows = describe_height + 2 * describe_reach_y;
  constexpr int raw_pitch = pitch + 2;
  constexpr int raw_count = (rows + 2) * raw_pitch;
  __shared__ float raw[raw_count];
  __shared__ float greys[rows * pitch];
  const int view = blockIdx.z;
  const int first_x = blockIdx.x * describe_width;
  const int first_y = blockIdx.y * describe_height;
  const int thread = threadIdx.y * describe_width + threadIdx.x;
  const float units = units_per_grey(search, planes, view);
  const Smoothing smoothing(search, planes);
#pragma unroll
  for (int pass = 0; pass < ceil_div(raw_count, describe_threads); ++pass) {
    if (const unsigned i = pass * describe_threads + thread; i < raw_count) {
      raw[i] = planes.grey.layer(view).clamped(first_x + i % raw_pitch - describe_reach_x - 1,
                                               first_y + i / raw_pitch - describe_reach_y - 1);
    }
  }
  __syncthreads();
  // A thread smooths a part of one column, whose pixels share their rows' sums.
  constexpr int part_rows = ceil_div(rows, describe_threads / pitch);
  if (const int top = min(thread / pitch * part_rows, rows - part_rows); thread / pitch * part_rows < rows) {
    float column[part_rows];
#pragma unroll
    for (int row = 0; row < part_rows; ++row) {
      const float* centre = &raw[(top + row + 1) * raw_pitch + thread % pitch + 1];
      column[row] = smoothed([=](int dx, int dy) { return centre[dy * raw_pitch + dx]; }, smoothing);
    }
#pragma unroll
    for (int row = 0; row < part_rows; ++row) {
      if (top + row >= thread / pitch * part_rows) {
        greys[(top + row) * pitch + thread % pitch] = column[row];
      }
    }
  }
  __syncthreads();
  const int x = first_x + threadIdx.x;
#pragma unroll 1
  for (int row = threadIdx.y; row < describe_height && search.contains(x, first_y + row); row += describe_warps) {
    const int y = first_y + row;
    const float* centre = &greys[(row + describe_reach_y) * pitch + threadIdx.x + describe_reach_x];
    const auto around = [=](int dx, int dy) { return centre[dy * pitch + dx]; };
    planes.descriptors.layer(view)(x, y) = descriptor_of(around, units);
    planes.textured.layer(view)(x, y) = is_textured(around) ? 1 : 0;
    if (view == left_view) {
      sgm.penalties(x, y) = penalties_of(search, around, units, x, y);
    }
  }
}

constexpr int cost_threads = 256;
constexpr int cost_tile = 256;
/// Neighbouring pixels meet nearly the same right pixels, so a thread takes a chunk of each of a few.
constexpr int cost_run = 4;

/// Sets the costs of those of a word's four candidates that lie outside the right image or the search.
__device__ unsigned mark_outside(unsigned costs, int first, const Range& range, int disparities) {
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    if (!range.contains(first + k)) {
      const unsigned cost = first + k < disparities ? outside_cost : max_cost;
      costs = (costs & ~(0xffU << 8 * k)) | cost << 8 * k;
    }
  }
  return costs;
}

__global__ void __launch_bounds__(cost_threads)
    compute_costs(Search search, Plane<std::uint32_t> descriptors, SgmPlanes sgm) {
  cuda::follow_previous_kernel();
  __shared__ __align__(16) unsigned lefts[cost_tile];
  // In the order in which the candidates of the tile's last pixel meet them.
  __shared__ __align__(16) unsigned rights[cost_tile + max_disparities];
  const int first_x = blockIdx.x * cost_tile;
  const int y = blockIdx.y;
  for (int i = threadIdx.x; i < cost_tile + search.padded; i += cost_threads) {
    rights[i] = descriptors.layer(right_view).clamped(search.right_column(first_x + cost_tile - 1, i), y);
  }
  lefts[threadIdx.x] = descriptors.clamped(first_x + threadIdx.x, y);
  __syncthreads();

  const unsigned chunks = search.padded / chunk_size;
  const int pixels = min(cost_tile, search.width - first_x);
  for (unsigned item = threadIdx.x; item < ceil_div(pixels, cost_run) * chunks; item += cost_threads) {
    const int first_pixel = item / chunks * cost_run;
    const int first = item % chunks * chunk_size;
    unsigned right[chunk_size + cost_run];
    unsigned slopes[chunk_words + 1];
#pragma unroll
    for (int word = 0; word <= chunk_words; ++word) {
      const uint4 four =
          *reinterpret_cast<const uint4*>(&rights[cost_tile - cost_run - first_pixel + first + 4 * word]);
      right[4 * word] = four.x;
      right[4 * word + 1] = four.y;
      right[4 * word + 2] = four.z;
      right[4 * word + 3] = four.w;
      slopes[word] = __byte_perm(__byte_perm(four.x, four.y, 0x73), __byte_perm(four.z, four.w, 0x73), 0x5410);
    }
#pragma unroll
    for (int i = 0; i < cost_run; ++i) {
      const int x = first_x + first_pixel + i;
      const int shift = cost_run - 1 - i;
      const unsigned left = lefts[first_pixel + i];
      unsigned costs[chunk_words];
#pragma unroll
      for (int word = 0; word < chunk_words; ++word) {
        const unsigned right_slopes = __funnelshift_r(slopes[word], slopes[word + 1], 8 * shift);
        costs[word] = __vminu4(__vabsdiffu4(__byte_perm(left, 0, 0x3333), right_slopes), max_slope_cost * 0x01010101U);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          costs[word] += __popc((left ^ right[4 * word + k + shift]) & ((1U << census_bits) - 1)) << 8 * k;
        }
        // A sum is below 32, so its fifth bit says that it is too large.
        costs[word] = (costs[word] | (costs[word] >> 4U & 0x01010101U) * max_cost) & 0x0f0f0f0fU;
      }
      const Range range = search.candidates(x);
      if (first < range.first || first + chunk_size > range.end) {
#pragma unroll
        for (int word = 0; word < chunk_words; ++word) {
          costs[word] = mark_outside(costs[word], first + 4 * word, range, search.disparities);
        }
      }
      if (x < search.width) {
        reinterpret_cast<uint2*>(sgm.costs)[static_cast<std::size_t>(y * search.width + x) * chunks + item % chunks] =
            pack_costs(costs);
      }
    }
  }
}

/// The source of the winners: the sum of the paths' volumes.
template <int Paths>
struct PathSum {
  __device__ void load(const Tile& tile) const {
    const unsigned chunks = tile.search.padded / chunk_size;
    const std::size_t volume_chunks = tile.search.cells() / chunk_size;
    const uint4* first = volumes + static_cast<std::size_t>(tile.y * tile.search.width + tile.first_x) * chunks;
#pragma unroll(max_paths / Paths)
    for (unsigned item = threadIdx.x; item < tile.pixels * chunks; item += winner_threads) {
      // Whole words are summed, bytes spilling into their neighbours; taking the odd bytes' sum away undoes that.
      unsigned whole[chunk_words] = {};
      unsigned odd[chunk_words] = {};
#pragma unroll
      for (int path = 0; path < Paths; ++path) {
        const uint4 chunk = __ldcs(first + path * volume_chunks + item);
        const unsigned words[] = {chunk.x, chunk.y, chunk.z, chunk.w};
#pragma unroll
        for (int w = 0; w < chunk_words; ++w) {
          whole[w] += words[w];
          odd[w] += __byte_perm(words[w], 0, 0x4341);
        }
      }
      unsigned pairs[2 * chunk_words];
#pragma unroll
      for (int w = 0; w < chunk_words; ++w) {
        const unsigned even = whole[w] - (odd[w] << 8U);
        pairs[w] = __byte_perm(even, odd[w], 0x5410);
        pairs[chunk_words + w] = __byte_perm(even, odd[w], 0x7632);
      }
      tile.put(item / chunks, item % chunks * 2, make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]));
      tile.put(item / chunks, item % chunks * 2 + 1, make_uint4(pairs[4], pairs[5], pairs[6], pairs[7]));
    }
  }

  const uint4* volumes;
};

template <int Paths>
class SgmCuda final : public Matcher {
 public:
  SgmCuda(const Search& search, const Planes& planes, Setup& setup)
      : search_(search),
        planes_(planes),
        sgm_(setup, search, search.cells() / 2),
        volumes_(setup.allocate<std::uint8_t>(search.cells() * Paths)),
        paths_(search, setup.device.info()),
        winners_(search, setup.device.info()) {
    const DeviceInfo& device = setup.device.info();
    cuda::require_launch(device, describe, describe_threads);
    cuda::require_launch(device, compute_costs, cost_threads);
  }

  void match(Stream stream) override {
    const dim3 tiles(ceil_div(search_.width, describe_width), ceil_div(search_.height, describe_height), views);
    cuda::launch_early(describe, {tiles, dim3(describe_width, describe_warps), 0, stream}, search_, planes_, sgm_);
    const dim3 runs(ceil_div(search_.width, cost_tile), search_.height);
    cuda::launch_early(compute_costs, {runs, cost_threads, 0, stream}, search_, planes_.descriptors, sgm_);
    paths_.run(sgm_, volumes_, stream);
    winners_.run(planes_, {reinterpret_cast<const uint4*>(volumes_)}, stream);
  }

 private:
  const Search& search_;
  Planes planes_;
  SgmPlanes sgm_;
  std::uint8_t* volumes_;
  PathWalker paths_;
  WinnerPicker<PathSum<Paths>> winners_;
};

}  // namespace

std::unique_ptr<Matcher> make_sgm_cuda(const Search& search, const Planes& planes, Setup& setup) {
  if (search.paths == max_paths) {
    return std::make_unique<SgmCuda<max_paths>>(search, planes, setup);
  }
  return std::make_unique<SgmCuda<4>>(search, planes, setup);
}

}  // namespace framering::stereo
