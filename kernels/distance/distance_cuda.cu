// One launch for each axis; blockIdx.y is the job.
// - Rows: a warp owns a row, a lane four voxels at a time, and their edges are kept as bits. Integer
//   arithmetic limits it.
// - Columns: a block owns a tile of neighbouring columns in shared memory, and a thread owns a few segments of one of
//   them. Arithmetic limits it. A tile is small, so its block ends soon and an urgent stream gets its turn.
#include <algorithm>
#include <bit>

#include "kernels/distance/column.hpp"
#include "kernels/distance/level.hpp"
#include "kernels/runtime/device/overlap.cuh"

namespace framering::distance {
namespace {

using cuda::all_lanes;
using cuda::warp_size;

constexpr int row_warps = 4;
/// Neighbouring voxels that a lane has, and that a warp has.
constexpr int lane_voxels = 4;
constexpr int stretch_voxels = lane_voxels * warp_size;
/// A block's threads; a tile so large that few fit a multiprocessor gets twice as many.
constexpr int tile_threads = 256;
/// A warp takes a patch rather than a run, since fewer of those touch the surface.
constexpr int level_patch_width = 8;
constexpr int level_width = 32;
constexpr int level_height = 8;
constexpr int level_threads = level_width * level_height;

/// What the way back along a row leaves for the way forth.
struct Stretch {
  /// The first edge past it.
  int ahead;
  /// For each lane. Bit k: its voxel k differs in class from the one before. Bit 4 + k: it is inside.
  std::uint8_t bits[warp_size];
};

constexpr unsigned edge_bits = (1U << lane_voxels) - 1;

template <typename T>
struct alignas(lane_voxels * sizeof(T)) Four {
  T at[lane_voxels];
};

template <typename T>
__device__ __forceinline__ bool is_in_fours(const T* row, int length) {
  return length % lane_voxels == 0 && reinterpret_cast<std::uintptr_t>(row) % sizeof(Four<T>) == 0;
}

/// The last voxel repeats past the row's end, so no edge lies there.
template <typename T>
__device__ __forceinline__ unsigned classify_voxels(const RowPass& pass, const T* values, int x) {
  T loaded[lane_voxels + 1];
  if (sizeof(T) <= sizeof(float) && is_in_fours(values, pass.length) && x < pass.length) {
    const Four<T> four = *reinterpret_cast<const Four<T>*>(values + x);
    loaded[0] = values[max(x - 1, 0)];
    repeat<lane_voxels>([&](int k) { loaded[k + 1] = four.at[k]; });
  } else {
    repeat<lane_voxels + 1>([&](int k) { loaded[k] = values[clamp_index(x + k - 1, pass.length)]; });
  }
  unsigned inside = 0;
  unsigned edges = 0;
  if (pass.source.labels) {
#pragma unroll
    for (int k = 0; k < lane_voxels; ++k) {
      inside |= loaded[k + 1] != 0 ? 1U << k : 0;
      edges |= label_of(loaded[k + 1]) != label_of(loaded[k]) ? 1U << k : 0;
    }
  } else {
#pragma unroll
    for (int k = 0; k <= lane_voxels; ++k) {
      inside |= pass.source.passes_threshold(loaded[k]) ? 1U << k : 0;
    }
    edges = (inside ^ inside >> 1U) & edge_bits;
    inside >>= 1U;
  }
  return inside << lane_voxels | edges | (x == 0 && pass.wrapped ? inside & 1U : 0);
}

template <typename T>
__device__ __forceinline__ void store_voxels(T* row, int x, int length, const T (&values)[lane_voxels]) {
  if (x < length && is_in_fours(row, length)) {
    *reinterpret_cast<Four<T>*>(row + x) = {{values[0], values[1], values[2], values[3]}};
    return;
  }
#pragma unroll
  for (int k = 0; k < lane_voxels; ++k) {
    if (x + k < length) {
      row[x + k] = values[k];
    }
  }
}

template <bool Tracks>
__global__ void __launch_bounds__(row_warps* warp_size) measure_rows(const __grid_constant__ RowPass pass) {
  cuda::follow_previous_kernel();
  const int lane = threadIdx.x;
  const int job = blockIdx.y;
  const int row = blockIdx.x * row_warps + threadIdx.y;
  if (row >= pass.rows) {
    return;
  }
  const std::size_t start = static_cast<std::size_t>(row) * pass.length;
  const int count = ceil_div(pass.length, stretch_voxels);
  Stretch* stretches = cuda::dynamic_shared<Stretch>() + threadIdx.y * count;
  pass.source.visit(job, [&](const auto* values) {
#pragma unroll 2
    for (int index = 0; index < count; ++index) {
      stretches[index].bits[lane] = classify_voxels(pass, values + start, index * stretch_voxels + lane * lane_voxels);
    }
  });
  __syncwarp();
  const bool ends_inside = stretches[count - 1].bits[warp_size - 1] >> (2 * lane_voxels - 1) != 0;
  int ahead = pass.wrapped && ends_inside ? pass.length : RowPass::far;
#pragma unroll 1
  for (int index = count - 1; index > 0; --index) {
    if (lane == 0) {
      stretches[index].ahead = ahead;
    }
    const unsigned edges = stretches[index].bits[lane] & edge_bits;
    const int first = edges != 0 ? index * stretch_voxels + lane * lane_voxels + lowest_bit(edges) : ahead;
    ahead = __shfl_sync(all_lanes, first, lowest_bit(__ballot_sync(all_lanes, edges != 0) | 1U << 31U));
  }
  if (lane == 0) {
    stretches[0].ahead = ahead;
  }
  __syncwarp();

  // The nearest voxel of another class before the current stretch.
  int behind = -RowPass::far;
  float* field = opaque(pass.field.job<float>(job) + start);
#pragma unroll 1
  for (int index = 0; index < count; ++index) {
    const unsigned bits = stretches[index].bits[lane];
    const unsigned edges = bits & edge_bits;
    const int x = index * stretch_voxels + lane * lane_voxels;
    const unsigned lanes = __ballot_sync(all_lanes, edges != 0);
    const unsigned earlier = lanes & ((1U << lane) - 1);
    const unsigned later = lanes & ~1U << lane;
    const int last_before = __shfl_sync(all_lanes, x + highest_bit(edges | 1U) - 1, highest_bit(earlier | 1U));
    const int first_after = __shfl_sync(all_lanes, x + lowest_bit(edges | 1U << 31U), lowest_bit(later | 1U << 31U));
    const int before = earlier != 0 ? last_before : behind;
    const int after = later != 0 ? first_after : stretches[index].ahead;
    behind = __shfl_sync(all_lanes, edges != 0 ? x + highest_bit(edges | 1U) - 1 : before, warp_size - 1);
    // The steps to either side are floats, since the integer unit is the busiest.
    const auto steps = [&](int count) {
      return count > pass.length + lane_voxels ? infinity : static_cast<float>(count);
    };
    float lefts[lane_voxels];
    float rights[lane_voxels];
    float left = steps(x - 1 - before);
    float right = steps(after - (x + lane_voxels));
    repeat<lane_voxels>([&](int k) {
      lefts[k] = left = (edges >> k & 1U) != 0 ? 1 : left + 1;
      const int back = lane_voxels - 1 - k;
      rights[back] = right = (edges >> (back + 1) & 1U) != 0 ? 1 : right + 1;
    });
    float values[lane_voxels];
    repeat<lane_voxels>(
        [&](int k) { values[k] = pass.value(lesser(lefts[k], rights[k]), (bits >> (lane_voxels + k) & 1U) != 0); });
    store_voxels(field, x, pass.length, values);
    if constexpr (Tracks) {
      const auto whole = [](float count) { return static_cast<int>(lesser(count, RowPass::far)); };
      std::uint32_t voxels[lane_voxels];
#pragma unroll
      for (int k = 0; k < lane_voxels; ++k) {
        voxels[k] = pass.index(start, x + k, x + k - whole(lefts[k]), x + k + whole(rights[k]));
      }
      store_voxels(pass.nearest.job<std::uint32_t>(job) + start, x, pass.length, voxels);
    }
  }
}

/// threadIdx.x is the column within the tile. Tiles that are too long for shared memory lie in `spilled`.
template <bool Tracks, bool Spills>
__global__ void __launch_bounds__(2 * tile_threads, 2)
    measure_columns(const __grid_constant__ ColumnPass pass, Buffer spilled) {
  cuda::follow_previous_kernel();
  const int job = blockIdx.y;
  const int lanes = blockDim.x;
  // Backwards, since the last pass's end is still in the cache.
  const int number = (gridDim.x - 1 - blockIdx.x) * lanes + threadIdx.x;
  const int before = static_cast<int>(pass.by_stride.quotient(number)) * pass.stride;
  const std::int64_t origin = std::int64_t{before} * pass.length + (number - before);
  const ColumnPorts ports{pass.field.job<float>(job) + origin,
                          Tracks ? pass.nearest.job<std::uint32_t>(job) + origin : nullptr, pass.stride};
  Quad* tile = Spills ? spilled.job<Quad>(std::int64_t{job} * gridDim.x + blockIdx.x) : cuda::dynamic_shared<Quad>();
  const Column column(pass, job, origin, ports, tile, lanes, threadIdx.x);
  transform_tile<Tracks>(pass, [&](int count, const auto& task) {
    for (int index = threadIdx.y; index < count && number < pass.columns; index += blockDim.y) {
      task(column, index);
    }
    __syncthreads();
  });
}

/// blockIdx.x counts the blocks `across` a row, and then the jobs.
__global__ void __launch_bounds__(level_threads, cuda::resident_blocks(5))
    measure_to_level(const __grid_constant__ LevelPass pass, Divider across) {
  cuda::follow_previous_kernel();
  const int job = across.quotient(blockIdx.x);
  const int x = (blockIdx.x - job * across.divisor) * level_width + threadIdx.z * level_patch_width + threadIdx.x;
  const int y = blockIdx.y * level_height + threadIdx.y;
  const int z = blockIdx.z;
  if (x < pass.size[0] && y < pass.size[1]) {
    LevelSurface(pass, job).measure((static_cast<unsigned>(z) * pass.size[1] + y) * pass.size[0] + x, {x, y, z});
  }
}

/// How one column pass is launched. It is chosen for the shape at open, and serves any smaller one.
struct Tiling {
  void (*kernel)(ColumnPass, Buffer) = nullptr;
  dim3 block;
  std::size_t shared_bytes = 0;
  Buffer spilled;
};

/// The number of columns in a tile.
int choose_lanes(int length, std::size_t columns, const DeviceInfo& device) {
  // 64 bytes of each row. With 32, device memory delivers less: 512^3 takes a third longer.
  constexpr int usual_lanes = 16;
  // While a block's few brackets are sought, other blocks keep the multiprocessor busy.
  constexpr int wanted_blocks = 3;
  const int one_segment_each = std::bit_floor<unsigned>(tile_threads / ceil_div(length, segment_length));
  // With two segments each, a warp's threads are all neighbours, and fewer of them idle while brackets are sought.
  const bool fills_card = columns >= std::size_t{warp_size} * wanted_blocks * device.processors;
  const int lanes = one_segment_each == usual_lanes && fills_card ? warp_size : std::max(one_segment_each, usual_lanes);
  if (Column::tile_bytes(length, lanes) * wanted_blocks <= device.shared_bytes_per_block) {
    return lanes;
  }
  return Column::tile_bytes(length, lanes / 2) <= device.shared_bytes_per_block ? lanes / 2 : lanes / 4;
}

Tiling choose_tiling(const Problem& problem, std::size_t axis, Setup& setup) {
  const DeviceInfo& device = setup.device.info();
  const int length = problem.size.at(axis);
  const int segments = ceil_div(length, segment_length);
  const std::size_t columns = problem.voxels() / length;
  const auto lanes =
      static_cast<int>(std::min<std::size_t>(choose_lanes(length, columns, device), std::bit_ceil(columns)));
  const int threads = segments * lanes > 2 * tile_threads ? 2 * tile_threads : tile_threads;
  const std::size_t bytes = Column::tile_bytes(length, lanes);
  const bool tracks = problem.tracks_nearest();

  Tiling tiling;
  tiling.block = dim3(lanes, std::min(segments, threads / lanes));
  if (bytes <= device.shared_bytes_per_block) {
    tiling.kernel = tracks ? measure_columns<true, false> : measure_columns<false, false>;
    tiling.shared_bytes = bytes;
  } else {
    tiling.kernel = tracks ? measure_columns<true, true> : measure_columns<false, true>;
    tiling.spilled = {setup.allocate<std::byte>(bytes * ceil_div(columns, lanes) * setup.max_jobs), bytes};
  }
  cuda::require_launch(device, tiling.kernel, tiling.block.x * tiling.block.y, tiling.shared_bytes);
  return tiling;
}

std::size_t row_shared_bytes(int length) { return sizeof(Stretch) * ceil_div(length, stretch_voxels) * row_warps; }

class DistanceCuda final : public Runner {
 public:
  DistanceCuda(const Problem& problem, Setup& setup)
      : problem_(problem),
        schedule_(problem, setup),
        row_kernel_(problem.tracks_nearest() ? measure_rows<true> : measure_rows<false>) {
    cuda::require_launch(setup.device.info(), row_kernel_, row_warps * warp_size, row_shared_bytes(problem.size[0]));
    for (const std::size_t axis : problem.column_axes) {
      tilings_.push_back(choose_tiling(problem, axis, setup));
    }
    if (problem.level) {
      cuda::require_launch(setup.device.info(), measure_to_level, level_threads);
    }
  }

  void run(const Batch& batch) override {
    const auto grid = [&](std::size_t items, unsigned per_block) {
      return dim3(ceil_div(items, per_block), batch.jobs);
    };
    const RowPass rows = schedule_.rows(batch);
    cuda::launch_early(
        row_kernel_,
        {grid(rows.rows, row_warps), dim3(warp_size, row_warps), row_shared_bytes(rows.length), batch.stream}, rows);
    for (std::size_t step = 0; step < tilings_.size(); ++step) {
      const Tiling& tiling = tilings_[step];
      const ColumnPass pass = schedule_.columns(batch, step);
      cuda::launch_early(tiling.kernel,
                         {grid(pass.columns, tiling.block.x), tiling.block, tiling.shared_bytes, batch.stream}, pass,
                         tiling.spilled);
    }
    if (problem_.level) {
      const auto [width, height, depth] = problem_.size;
      const Divider across(ceil_div(width, level_width));
      const dim3 block(level_patch_width, level_height, level_width / level_patch_width);
      cuda::launch_early(
          measure_to_level,
          {dim3(across.divisor * batch.jobs, ceil_div(height, level_height), depth), block, 0, batch.stream},
          schedule_.level(batch), across);
    }
  }

 private:
  const Problem& problem_;
  Schedule schedule_;
  void (*row_kernel_)(RowPass);
  std::vector<Tiling> tilings_;
};

}  // namespace

std::unique_ptr<Runner> make_distance_cuda(const Problem& problem, Setup& setup) {
  return std::make_unique<DistanceCuda>(problem, setup);
}

}  // namespace framering::distance
