// Sampling the moving volume on a level's grid. A warp has a small tile in x and y and walks along z, so that the
// rows of one sample are still in the L1 cache for the next. That cache's bandwidth limits it.
#pragma once

#include "kernels/registration/sums.cuh"

namespace framering::registration::gpu {

#ifndef TILE_W
#define TILE_W 16
#endif
inline constexpr int tile_width = TILE_W;
inline constexpr int tile_height = cuda::warp_size / tile_width;

/// Work for warps: `across` times `beside` lines, each cut into pieces of `length`.
struct Pieces {
  int across;
  int beside;
  int length;
  int count;

  /// Cuts lines so that `warps` end soonest, when starting a piece costs as much as `overhead` of its voxels.
  static Pieces cut(int across, int beside, int line, int multiple, int overhead, int warps) {
    Pieces best{};
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    for (int length = multiple; length < line + multiple; length += multiple) {
      const int count = across * beside * ceil_div(line, length);
      const std::int64_t cost = std::int64_t{ceil_div(count, warps)} * (length + overhead);
      if (cost < least) {
        least = cost;
        best = {across, beside, length, count};
      }
    }
    return best;
  }

  /// The piece's place across and beside, and where on its line it starts.
  __device__ __forceinline__ Size place(unsigned piece) const {
    const unsigned rest = piece / across;
    return {static_cast<int>(piece - rest * across), static_cast<int>(rest % beside),
            static_cast<int>(rest / beside) * length};
  }
};

inline Pieces tile_pieces(const Size& size, int warps) {
  return Pieces::cut(ceil_div(size[0], tile_width), ceil_div(size[1], tile_height), size[2], 1, 1, warps);
}

/// Calls `visit(index, place)` for each voxel of a grid, with its place in the moving volume.
template <int threads, int unroll, typename Visit>
__device__ __forceinline__ void each_sample(const Size& size, const Pieces& pieces, const Warp& warp,
                                            const Visit& visit) {
  constexpr int warps = threads / cuda::warp_size;
  const int lane = threadIdx.x % cuda::warp_size;
  for (int piece = blockIdx.x * warps + threadIdx.x / cuda::warp_size; piece < pieces.count;
       piece += gridDim.x * warps) {
    const Size place = pieces.place(piece);
    const int x = place[0] * tile_width + lane % tile_width;
    const int y = place[1] * tile_height + lane / tile_width;
    if (x >= size[0] || y >= size[1]) {
      continue;
    }
    const Triple<float> base = warp({static_cast<float>(x), static_cast<float>(y), 0});
    const Triple<float> step = warp.column(2);
    const int end = std::min(place[2] + pieces.length, size[2]);
#pragma unroll unroll
    for (int z = place[2]; z < end; ++z) {
      const auto t = static_cast<float>(z);
      visit((z * size[1] + y) * size[0] + x,
            Triple<float>{base[0] + t * step[0], base[1] + t * step[1], base[2] + t * step[2]});
    }
  }
}

/// `sample_cubic` from the quads of `even_volume`. Left of the first voxel's centre, its quad is moved over by one.
__device__ __forceinline__ float sample_quads(const float4* quads, const Size& size, const Triple<float>& p) {
  const Cell cell = cell_of(p);
  std::array<float, 4> along_x = cubic_weights<Cubic::lagrange>(cell.fraction[0]);
  if (cell.voxel[0] < 0) {
    along_x = {0, along_x[0] + along_x[1] + along_x[2], along_x[3], 0};
  }
  const int x = std::max(cell.voxel[0], 0);
  return mix_cubic<Cubic::lagrange>(size, cell, along_x, [&](int row) {
    const float4 quad = __ldg(quads + (row + x));
    return std::array<float, 4>{quad.x, quad.y, quad.z, quad.w};
  });
}

}  // namespace framering::registration::gpu
