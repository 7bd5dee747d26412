// Window sums on the GPU, in two launches whose work does not depend on the radius. The first finds the column sums
// at the top of every band of a few rows. In the second, a block slides those down its band, takes prefix sums along
// each row, and gives each pixel the difference of two. Latency limits both: a frame barely fills the card.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/stage/runner.hpp"
#include "kernels/stereo/window_sums.hpp"

namespace framering::stereo {

/// Applies a warp shuffle to each word of a value.
template <typename T, typename Shuffle>
__device__ __forceinline__ T shuffle_words(T value, Shuffle shuffle) {
  T result = 0;
#pragma unroll
  for (unsigned bit = 0; bit < 8 * sizeof(T); bit += 32) {
    result |= static_cast<T>(shuffle(static_cast<unsigned>(value >> bit))) << bit;
  }
  return result;
}

template <typename Sum, typename Square, typename Shuffle>
__device__ __forceinline__ Sums<Sum, Square> shuffle_words(Sums<Sum, Square> value, Shuffle shuffle) {
  return {shuffle_words(value.sum, shuffle), shuffle_words(value.squares, shuffle)};
}

/// The sum of the values of this lane and the lanes below it. The block must be one-dimensional.
template <typename T>
__device__ __forceinline__ T warp_prefix(T value) {
#pragma unroll
  for (unsigned reach = 1; reach < cuda::warp_size; reach *= 2) {
    const T below = shuffle_words(value, [=](unsigned word) { return __shfl_up_sync(cuda::all_lanes, word, reach); });
    if (threadIdx.x % cuda::warp_size >= reach) {
      value = value + below;
    }
  }
  return value;
}

/// Sums in shared memory, their two parts apart so that nothing is lost to alignment.
template <typename Total, int Count>
struct SharedSums {
  __device__ Total get(int index) const { return {sum[index], squares[index]}; }
  __device__ void set(int index, const Total& total) {
    sum[index] = total.sum;
    squares[index] = total.squares;
  }

  typename Total::Square squares[Count];
  typename Total::Sum sum[Count];
};

/// The column sums at the top of each band. A column is cut into one segment of bands for each lane of a warp, and
/// its sums at a band are those at the segment's top plus what they gained since.
template <typename Total>
struct BandTops {
  /// As many rows as leave room in shared memory for six blocks on a multiprocessor.
  static constexpr int band_rows = sizeof(Total) <= 16 ? 4 : 2;
  static constexpr int segments = cuda::warp_size;

  explicit BandTops(const Window& window)
      : width(window.width), bands(ceil_div(window.height, band_rows)), segment_bands(ceil_div(bands, segments)) {}

  [[nodiscard]] FRAMERING_HD std::size_t count_per_job() const { return std::size_t{1} * width * (segments + bands); }
  __device__ Total* at_segment(int job, int segment) const { return data + job * count_per_job() + segment * width; }
  __device__ Total* gained(int job, int band) const { return at_segment(job, segments + band); }

  int width;
  int bands;
  int segment_bands;
  Total* data = nullptr;
};

/// Few enough that a pair of 1024-wide frames gives every multiprocessor a block.
inline constexpr int top_columns = 16;
inline constexpr int top_threads = top_columns * cuda::warp_size;

template <typename Task>
__global__ void __launch_bounds__(top_threads) find_band_tops(Task task, BandTops<typename Task::Total> tops) {
  using Total = typename Task::Total;
  constexpr int pitch = top_columns + 1;
  __shared__ SharedSums<Total, pitch * cuda::warp_size> gains;
  __shared__ SharedSums<Total, pitch * cuda::warp_size> first_window;
  const int job = blockIdx.y;
  if (!task.select(job)) {
    return;
  }
  const Window window = task.window();
  const int column = threadIdx.x % top_columns;
  const int segment = threadIdx.x / top_columns;
  const int x = blockIdx.x * top_columns + column;
  Total gain;
  Total part;
  if (x < window.width) {
#pragma unroll
    for (int i = 0; i < ceil_div(2 * max_radius + 1, tops.segments); ++i) {
      const int y = segment + i * tops.segments - window.radius;
      const Total share = task.at(x, clamp_index(y, window.height));
      part = y <= window.radius ? part + share : part;
    }
    const int end_band = min((segment + 1) * tops.segment_bands, tops.bands);
#pragma unroll 2
    for (int band = segment * tops.segment_bands; band < end_band; ++band) {
      tops.gained(job, band)[x] = gain;
#pragma unroll
      for (int row = 0; row < tops.band_rows; ++row) {
        gain = gain + column_step(task, x, band * tops.band_rows + row);
      }
    }
  }
  gains.set(segment * pitch + column, gain);
  first_window.set(segment * pitch + column, part);
  __syncthreads();

  // Now a warp has a column, and a lane a segment.
  const int slot = threadIdx.x % cuda::warp_size * pitch + threadIdx.x / cuda::warp_size;
  const Total first = shuffle_words(warp_prefix(first_window.get(slot)), [](unsigned word) {
    return __shfl_sync(cuda::all_lanes, word, cuda::warp_size - 1);
  });
  gain = gains.get(slot);
  gains.set(slot, first + warp_prefix(gain) - gain);
  __syncthreads();
  if (x < window.width) {
    tops.at_segment(job, segment)[x] = gains.get(segment * pitch + column);
  }
}

inline constexpr int band_threads = 128;
inline constexpr int band_tile = 512;

template <typename Task>
__global__ void __launch_bounds__(band_threads) sum_bands(Task task, BandTops<typename Task::Total> tops) {
  using Total = typename Task::Total;
  constexpr int columns = round_up(band_tile + 2 * max_radius + 1, band_threads);
  // Odd, so that lanes that each walk a run of columns use different banks.
  constexpr int run = columns / cuda::warp_size | 1;
  __shared__ SharedSums<Total, columns> rows[BandTops<Total>::band_rows];
  const int job = blockIdx.z;
  if (!task.select(job)) {
    return;
  }
  const Window window = task.window();
  const int first_x = blockIdx.x * band_tile;
  const int first_y = blockIdx.y * tops.band_rows;
  const Total* at_segment = tops.at_segment(job, blockIdx.y / tops.segment_bands);
  const Total* gained = tops.gained(job, blockIdx.y);
#pragma unroll
  for (int pass = 0; pass < columns / band_threads; ++pass) {
    const int column = pass * band_threads + threadIdx.x;
    const int x = clamp_index(first_x + column - window.radius, window.width);
    Total total = at_segment[x] + gained[x];
    rows[0].set(column, total);
#pragma unroll
    for (int row = 1; row < tops.band_rows; ++row) {
      total = total + column_step(task, x, first_y + row - 1);
      rows[row].set(column, total);
    }
  }
  __syncthreads();

  if (const int row = threadIdx.x / cuda::warp_size; row < tops.band_rows) {
    const int first = threadIdx.x % cuda::warp_size * run;
    const int end = min(first + run, columns);
    Total mine;
    for (int column = first; column < end; ++column) {
      mine = mine + rows[row].get(column);
    }
    Total before = warp_prefix(mine) - mine;
    for (int column = first; column < end; ++column) {
      const Total here = rows[row].get(column);
      rows[row].set(column, before);
      before = before + here;
    }
  }
  __syncthreads();

  for (int column = threadIdx.x; column < min(band_tile, window.width - first_x); column += band_threads) {
#pragma unroll
    for (int row = 0; row < tops.band_rows; ++row) {
      if (first_y + row < window.height) {
        task.put(first_x + column, first_y + row, rows[row].get(column + window.side()) - rows[row].get(column));
      }
    }
  }
}

template <typename Task>
class WindowSumsCuda {
 public:
  WindowSumsCuda(Setup& setup, const Window& window, int max_jobs) : tops_(window) {
    cuda::require_launch(setup.device.info(), find_band_tops<Task>, top_threads);
    cuda::require_launch(setup.device.info(), sum_bands<Task>, band_threads);
    tops_.data = setup.allocate<typename Task::Total>(tops_.count_per_job() * max_jobs);
  }

  void run(const Task& task, int jobs, Stream stream) const {
    const dim3 strips(ceil_div(tops_.width, top_columns), jobs);
    cuda::launch(find_band_tops<Task>, {strips, top_threads, 0, stream}, task, tops_);
    const dim3 tiles(ceil_div(tops_.width, band_tile), tops_.bands, jobs);
    cuda::launch(sum_bands<Task>, {tiles, band_threads, 0, stream}, task, tops_);
  }

 private:
  BandTops<typename Task::Total> tops_;
};

}  // namespace framering::stereo
