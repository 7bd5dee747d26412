// Means over upright boxes. A warp owns a run of one target row, whose boxes span at most 256 source columns. Each
// lane first sums 8 of those columns down the box's rows; the sums pass through shared memory, and each lane then
// sums across one box. Every source element is read about once. Memory bandwidth limits it, or with a table the
// look-ups, which is why as much of the table as fits is kept in shared memory.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/view/pass.hpp"

namespace framering::view {

inline constexpr int columns_per_lane = 8;
inline constexpr int warp_columns = columns_per_lane * cuda::warp_size;
/// Rows that are loaded before the first is used, to hide the memory's latency.
#ifndef VIEW_ROWS
#define VIEW_ROWS 3
#endif
inline constexpr int rows_in_flight = VIEW_ROWS;

template <Mix mix, typename T>
inline constexpr bool looks_up = mix == Mix::table && !std::is_same_v<T, Texel>;

/// A block that caches the table is alone on its multiprocessor.
inline constexpr int box_threads = 128;
inline constexpr int caching_box_threads = 512;

struct BoxLayout {
  int run = 0;  ///< Boxes for each warp.
  int runs_per_row = 0;
  int cached_entries = 0;
  float box_width = 0;
  float box_height = 0;
  float per_width = 0;
  float per_height = 0;
  float step = 0;
};

/// Boxes start a constant stride apart, often a power of two; this spreads them over the banks.
__device__ __forceinline__ int swizzled(int column) { return column ^ (column >> 4); }

/// The sum down one column.
template <Mix mix, typename T, bool = looks_up<mix, T>>
struct ColumnSum {
  using Weight = float;
  __device__ static Weight weight(float before, float through) { return through - before; }

  __device__ void add(const Shading& shading, const std::uint32_t* /*cache*/, int /*cached*/, T element, Weight w) {
    add_element<mix>(sums, shading, element, w);
  }
  __device__ void add_outside(const Shading& shading, Weight w) { add_missing<mix>(sums, shading, w); }
  [[nodiscard]] __device__ Texel texel() const { return to_texel<mix>(sums); }

  Sums sums;
};

/// A table's bytes need no unpacking for a dot product with a 16-bit weight.
template <Mix mix, typename T>
struct ColumnSum<mix, T, true> {
  using Weight = std::uint32_t;
  __device__ static Weight weight(float before, float through) {
    return round_to_small(through * 65535) - round_to_small(before * 65535);
  }

  __device__ void add(const Shading& shading, const std::uint32_t* cache, int cached, T value, Weight w) {
    const int entry = table_entry(shading, value);
    const std::uint32_t colour = entry < cached ? cache[entry] : __ldg(shading.table + entry);
    add_word(is_missing(value) ? shading.border : colour, w);
  }
  __device__ void add_outside(const Shading& shading, Weight w) { add_word(shading.border, w); }
  __device__ void add_word(std::uint32_t colour, Weight w) {
    r = __dp2a_lo(w, colour, r);
    g = __dp2a_lo(w << 16U, colour, g);
    b = __dp2a_hi(w, colour, b);
    a = __dp2a_hi(w << 16U, colour, a);
  }
  [[nodiscard]] __device__ Texel texel() const { return {__byte_perm(r, g, 0x6521), __byte_perm(b, a, 0x6521)}; }

  /// They start at the most that dropping the low byte loses.
  std::uint32_t r = 255, g = 255, b = 255, a = 255;
};

/// Fills `columns` with the sums down `count` source columns from `first_column`, over the boxes of target row j.
template <Mix mix, typename T>
__device__ __forceinline__ void sum_down(const Pass& pass, const BoxLayout& layout, const Shading& shading,
                                         const std::uint32_t* cache, int j, int first_column, int count,
                                         Texel* columns) {
  using Sum = ColumnSum<mix, T>;
  const Source& source = pass.source;
  const int lane = threadIdx.x % cuda::warp_size;
  int offsets[columns_per_lane];
#pragma unroll
  for (int n = 0; n < columns_per_lane; ++n) {
    offsets[n] = first_column + min(lane + n * cuda::warp_size, count - 1);
  }
  unsigned outside = 0;
  if (first_column < 0 || first_column + count > source.width) {
#pragma unroll
    for (int n = 0; n < columns_per_lane; ++n) {
      const int column = resolve(offsets[n], source.width, source.edge);
      outside |= column < 0 ? 1U << n : 0;
      offsets[n] = max(column, 0);
    }
  }

  const Position top = split(pass.mapping.y + j * pass.mapping.yj - pass.box_height / 2, source.height, source.edge);
  const Overlap down(top.fraction, layout.box_height, layout.per_height);
  const bool beside = source.edge == Edge::border && (first_column >= source.width || first_column + count <= 0);
  const int rows = beside ? 0 : down.last() + 1;
  Sum sums[columns_per_lane];
  typename Sum::Weight outside_weight = 0;
  float before = 0;
  for (int first = 0; first < rows; first += rows_in_flight) {
    T elements[rows_in_flight][columns_per_lane];
    bool inside[rows_in_flight];
#pragma unroll
    for (int k = 0; k < rows_in_flight; ++k) {
      const int row = first + k < rows ? resolve(top.index + first + k, source.height, source.edge) : -1;
      inside[k] = row >= 0;
      if (inside[k]) {
        const T* line = source.row<T>(blockIdx.y, row);
#pragma unroll
        for (int n = 0; n < columns_per_lane; ++n) {
          elements[k][n] = line[static_cast<unsigned>(offsets[n])];
        }
      }
    }
#pragma unroll
    for (int k = 0; k < rows_in_flight; ++k) {
      const float through = first + k + 1 < rows ? down.before(small_to_float(first + k + 1)) : 1;
      const auto weight = Sum::weight(before, through);
      before = through;
      if (inside[k]) {
#pragma unroll
        for (int n = 0; n < columns_per_lane; ++n) {
          sums[n].add(shading, cache, layout.cached_entries, elements[k][n], weight);
        }
      } else {
        outside_weight += weight;
      }
    }
  }

  if (outside_weight > 0 || outside != 0) {
#pragma unroll
    for (int n = 0; n < columns_per_lane; ++n) {
      const bool whole = (outside >> n & 1U) != 0;
      sums[n] = whole ? Sum{} : sums[n];
      sums[n].add_outside(shading, whole ? Sum::weight(0, 1) : outside_weight);
    }
  }
#pragma unroll
  for (int n = 0; n < columns_per_lane; ++n) {
    columns[swizzled(lane + n * cuda::warp_size)] = sums[n].texel();
  }
}

template <Mix mix, typename T>
__global__ void __launch_bounds__(looks_up<mix, T> ? caching_box_threads : box_threads)
    box_filter(const Pass pass, const BoxLayout layout) {
  const int warps = blockDim.x / cuda::warp_size;
  const int warp = threadIdx.x / cuda::warp_size;
  Texel* columns = cuda::dynamic_shared<Texel>() + warp * warp_columns;
  auto* cache = reinterpret_cast<std::uint32_t*>(cuda::dynamic_shared<Texel>() + warps * warp_columns);
  const int job = blockIdx.y;
  const Shading shading = pass.shading_of(job);
  if constexpr (looks_up<mix, T>) {
    // The table's allocation and the cache are both padded to whole vectors.
    for (int vector = threadIdx.x; vector * 4 < layout.cached_entries; vector += blockDim.x) {
      reinterpret_cast<uint4*>(cache)[vector] = reinterpret_cast<const uint4*>(shading.table)[vector];
    }
    __syncthreads();
  }

  const unsigned runs = layout.runs_per_row * pass.target.height;
  for (unsigned run = blockIdx.x * warps + warp; run < runs; run += gridDim.x * warps) {
    const int j = run / layout.runs_per_row;
    const int first = (run - j * layout.runs_per_row) * layout.run;
    const int boxes = min(layout.run, pass.target.width - first);
    const Position left =
        split(pass.mapping.x + first * pass.mapping.xi - pass.box_width / 2, pass.source.width, pass.source.edge);
    const auto box = [&](int n) {
      return Overlap(fmaf(small_to_float(n), layout.step, left.fraction), layout.box_width, layout.per_width);
    };
    sum_down<mix, T>(pass, layout, shading, cache, j, left.index, box(boxes - 1).last() + 1, columns);
    __syncwarp();

    for (int n = threadIdx.x % cuda::warp_size; n < boxes; n += cuda::warp_size) {
      const Overlap across = box(n);
      const int last = across.last();
      Sums sums;
      float before = 0;
      for (int column = across.first(); column < last; ++column) {
        const float through = across.before(small_to_float(column + 1));
        add_element<mix>(sums, shading, columns[swizzled(column)], through - before);
        before = through;
      }
      add_element<mix>(sums, shading, columns[swizzled(last)], 1 - before);
      if (pass.target.holds_texels) {
        pass.target.at<Texel>(job, first + n, j) = to_texel<mix>(sums);
      } else {
        pass.target.at<std::uint32_t>(job, first + n, j) = to_pixel<mix>(shading, sums);
      }
    }
    __syncwarp();
  }
}

}  // namespace framering::view
