// Beamforming many frames at once on the matrix units. The sum is a matrix product: the packed samples of 16 frames
// times the weights of 8 pixels, over 4 channels x 2 samples x (re, im).
//
// A warp owns 8 x 2 pixels. Lane 4 g + t works out channel t's terms for the two pixels of column g, which is just the
// part of the weights that the product wants from it, and fetches channel t's samples for frames 2 g and 2 g + 1.
// The tile's pixels need nearly the same samples, so a window of four usually serves them all; coarser grids take
// more windows. Instruction issue and the matrix units limit it about equally.
#pragma once

#include "kernels/ultrasound/aperture.cuh"
#include "kernels/ultrasound/bmode.hpp"
#include "kernels/ultrasound/mma.cuh"
#include "kernels/ultrasound/packing.cuh"

namespace framering::ultrasound::matrix {

inline constexpr int tile_columns = 8;
inline constexpr int tile_rows = Magnitudes::wide_patch.rows;
inline constexpr int block_columns = Magnitudes::wide_patch.columns;
/// One row of tiles: small blocks fill the card more evenly, which outweighs what larger ones share in the cache.
inline constexpr int block_warps = block_columns / tile_columns;
inline constexpr int block_threads = block_warps * warp_size;
inline constexpr int window = 4;
/// The frames of one product.
inline constexpr int sheet_frames = 16;

/// The right-hand sides of a window's products: [row][for the real or the imaginary part][pair of samples].
struct Weights {
  uint2 words[tile_rows][2][window / 2];
};

/// One lane's channel of a group: its terms for the two pixels, and the window of samples that is to serve them next.
template <Variant V>
class Step {
 public:
  __device__ __forceinline__ Step(const Focusing& focusing, const Target<V> (&targets)[tile_rows],
                                  const Arrival (&arrivals)[tile_rows], int transmit, int channel) {
    const Element element = element_of<V>(focusing, transmit, channel);
#pragma unroll
    for (int row = 0; row < tile_rows; ++row) {
      const Term<V> term(focusing, targets[row], arrivals[row], element);
      const Complex factor = term.factor;
      term_weights[row] = term.counts ? term.weight : 0;
      positions_[row] = term.counts ? term.position : NAN;
      to_re_[row] = __floats2half2_rn(factor.re, -factor.im);
      to_im_[row] = __floats2half2_rn(factor.im, factor.re);
    }
    trace = transmit * focusing.channels + (is_line<V> ? channel : min(channel, focusing.channels - 1));
    place_window(focusing, earliest());
  }

  /// Whether any of the warp's terms reaches past its window.
  [[nodiscard]] __device__ __forceinline__ bool overflows() const {
    return __any_sync(all_lanes, is_pending(0) || is_pending(1));
  }

  __device__ __forceinline__ void move_window(const Focusing& focusing) {
#pragma unroll
    for (int row = 0; row < tile_rows; ++row) {
      positions_[row] = is_pending(row) ? positions_[row] : NAN;
    }
    place_window(focusing, fmaxf(earliest(), shifted_start_ - to_slot + window));
  }

  [[nodiscard]] __device__ __forceinline__ unsigned slot() const {
    return __float_as_uint(shifted_start_) - 0x4b000000U;
  }

  [[nodiscard]] __device__ __forceinline__ Weights weights() const {
    __half2 shares[window];
#pragma unroll
    for (int i = 0; i < window; ++i) {
      const float sample = static_cast<float>(i) - middle;
      if constexpr (is_cubic<V>) {
        shares[i] = __floats2half2_rn(cubic_weight(offset(0) - sample), cubic_weight(offset(1) - sample));
      } else {
        const __half2 apart = __hsub2(__floats2half2_rn(offset(0), offset(1)), __float2half2_rn(sample));
        shares[i] = __hsub2_sat(__float2half2_rn(1), __habs2(apart));
      }
    }
    Weights weights;
#pragma unroll
    for (int entry = 0; entry < tile_rows * window; ++entry) {
      const int row = entry / window;
      const int pair = entry % 2 * 2;
      const __half2 factor = entry / 2 % 2 == 0 ? to_re_[row] : to_im_[row];
      const auto weigh = [&](__half2 both) {
        return word_of(__hmul2(factor, row == 0 ? __low2half2(both) : __high2half2(both)));
      };
      weights.words[row][entry / 2 % 2][entry % 2] = make_uint2(weigh(shares[pair]), weigh(shares[pair + 1]));
    }
    return weights;
  }

  int trace;
  float term_weights[tile_rows];

 private:
  /// Samples that interpolation needs before the one just below a position, and beyond the one just above.
  static constexpr float lead = is_cubic<V> ? 1 : 0;
  /// Adding this to a sample's index leaves its slot in the low bits.
  static constexpr float to_slot = 0x1p23F + Packed::slots_before;
  static constexpr float middle = 0.5F * (window - 1);

  /// From the window's middle, where half precision is finest.
  [[nodiscard]] __device__ __forceinline__ float offset(int row) const {
    return positions_[row] - (shifted_start_ - to_slot + middle);
  }
  [[nodiscard]] __device__ __forceinline__ bool is_pending(int row) const { return offset(row) > middle - lead; }
  [[nodiscard]] __device__ __forceinline__ float earliest() const {
    const float least = cuda::warp_min<warp_size, group_channels>(fminf(positions_[0], positions_[1]));
    return lead == 0 ? least : least - lead;
  }
  __device__ __forceinline__ void place_window(const Focusing& focusing, float from) {
    shifted_start_ = __fadd_rd(fminf(from, focusing.last_sample + 2), to_slot);
  }

  /// NaN if the term does not count or has been served: minima pass over it, and its weights come out as 0.
  float positions_[tile_rows];
  __half2 to_re_[tile_rows];
  __half2 to_im_[tile_rows];
  float shifted_start_;
};

/// A warp's sums for `Count` frames, which are one packed group or two of the widest.
template <int Count>
struct Sums {
  static constexpr int width = Count < Packed::widest ? Count : Packed::widest;
  static constexpr int sheets = ceil_div(Count, sheet_frames);

  /// Where this lane's frames of a sheet lie in the first slot, for traces that are stored like this one.
  __device__ __forceinline__ void aim(const std::uint32_t* words, std::size_t to_second_group, int trace, int g) {
#pragma unroll
    for (int sheet = 0; sheet < sheets; ++sheet) {
      const int frame = sheet * sheet_frames + (width < sheet_frames ? g : 2 * g);
      lane_words[sheet] =
          opaque(words + sheet * sheet_frames / width * to_second_group + Packed::place(width, trace, frame % width));
    }
  }

  __device__ __forceinline__ void fetch(unsigned slot) {
#pragma unroll
    for (int pair = 0; pair < window / 2; ++pair) {
#pragma unroll
      for (int sheet = 0; sheet < sheets; ++sheet) {
        const std::uint32_t* from = lane_words[sheet] + std::size_t{slot} * width + 2 * pair * width;
        if constexpr (width < sheet_frames) {
          samples[sheet][pair] = make_uint4(__ldg(from), 0, __ldg(from + width), 0);
        } else {
          const uint2 first = __ldg(reinterpret_cast<const uint2*>(from));
          const uint2 second = __ldg(reinterpret_cast<const uint2*>(from + width));
          samples[sheet][pair] = make_uint4(first.x, first.y, second.x, second.y);
        }
      }
    }
  }

  __device__ __forceinline__ void add(const Weights& weights) {
#pragma unroll
    for (int pair = 0; pair < window / 2; ++pair) {
#pragma unroll
      for (int entry = 0; entry < sheets * tile_rows * 2; ++entry) {
        const int sheet = entry / (tile_rows * 2);
        const int row = entry / 2 % tile_rows;
        multiply_add(values[sheet][row][entry % 2], samples[sheet][pair], weights.words[row][entry % 2][pair]);
      }
    }
  }

  const std::uint32_t* lane_words[sheets];
  uint4 samples[sheets][window / 2];
  /// [sheet][row][re or im][columns 2 t and 2 t + 1 of the lane's first frame, then of its second].
  float values[sheets][tile_rows][2][4] = {};
};

/// A block's results for one frame, on their way to being stored in whole rows. The padding spreads frames over banks.
struct alignas(16) Patch {
  Complex pixels[tile_rows][block_columns];
  Complex padding[4];
};

/// What a pixel's sums still need, in every frame.
struct Factors {
  float weight;
  float gain;
};

/// A warp stores one frame's patch, or keeps its totals for the next pass. `factors` is null if the sums are final.
__device__ __forceinline__ void store(const Focusing& focusing, const Patch& patch,
                                      const Factors (*factors)[block_columns], Pixel corner, const Image& image,
                                      const Pass& pass, int frame, float scale) {
  const Grid& grid = focusing.grid;
  const int lane = static_cast<int>(threadIdx.x % warp_size);
  const int rows = corner.column + lane < grid.columns ? grid.rows - corner.row : 0;
  const int first = grid.index(corner) + lane;
  Complex values[tile_rows];
#pragma unroll
  for (int row = 0; row < tile_rows; ++row) {
    values[row] = patch.pixels[row][lane];
  }
  if (factors != nullptr) {
#pragma unroll
    for (int row = 0; row < tile_rows; ++row) {
      const std::int64_t kept = std::int64_t{frame} * grid.pixels() + first + row * grid.columns;
      Totals totals{values[row], factors[row][lane].weight, 0};
      if (pass.first > 0 && row < rows) {
        totals = totals + pass.totals[kept];
      }
      if (pass.end < focusing.transmits && row < rows) {
        pass.totals[kept] = totals;
      }
      values[row] = pixel_value(focusing, totals, factors[row][lane].gain);
    }
    if (pass.end < focusing.transmits) {
      return;
    }
  }
  std::byte* output = image.frames.at<std::byte>(frame);
  if (image.form == PixelForm::complex) {
#pragma unroll
    for (int row = 0; row < tile_rows; ++row) {
      if (row < rows) {
        reinterpret_cast<Complex*>(output)[first + row * grid.columns] = values[row] * scale;
      }
    }
    return;
  }
  float peak = 0;
#pragma unroll
  for (int row = 0; row < tile_rows; ++row) {
    const float value = scale * (image.form == PixelForm::real ? values[row].re : fast_sqrt(norm(values[row])));
    if (row < rows) {
      reinterpret_cast<float*>(output)[first + row * grid.columns] = value;
      peak = fmaxf(peak, finite_or_zero(value));
    }
  }
  if (image.peaks.count > 0) {
    peak = warp_peak(peak);
    if (lane == 0) {
      image.peaks.frames.at<float>(frame)[blockIdx.x] = peak;
    }
  }
}

/// `weights` are this lane's shares of its two pixels' divisors.
template <Variant V, int Count>
__device__ __forceinline__ void add_transmit(const Focusing& focusing, Target<V> (&targets)[tile_rows], int transmit,
                                             Groups<V>& groups, const Packed& packed, int frames, Sums<Count>& sums,
                                             float (&weights)[tile_rows]) {
  const Arrival arrivals[] = {targets[0].arrival_of(focusing, transmit), targets[1].arrival_of(focusing, transmit)};
  if (is_shaped<V> && !__any_sync(all_lanes, arrivals[0].reaches() || arrivals[1].reaches())) {
    return;
  }
  const float of_terms = focusing.divisor == Divisor::terms ? 1 : 0;
#pragma unroll
  for (int row = 0; row < tile_rows; ++row) {
    targets[row].span_aperture(focusing, transmit);
    weights[row] += (1 - of_terms) / group_channels * arrivals[row].weight;
  }
  groups.rewind();
  if (!groups.advance(focusing, transmit)) {
    return;
  }
  const int t = static_cast<int>(threadIdx.x % group_channels);
  const int g = static_cast<int>(threadIdx.x % warp_size / group_channels);
  const std::uint32_t* words = packed.words + packed.group_words() * (Count / Sums<Count>::width) * blockIdx.y;
  const bool has_second_group = static_cast<int>(blockIdx.y) * Count + Sums<Count>::width < frames;
  const std::size_t to_second_group = has_second_group ? packed.group_words() : 0;
  Step<V> step(focusing, targets, arrivals, transmit, groups.channel() + t);
  sums.aim(words, to_second_group, step.trace, g);
  for (bool more = true; more;) {
    if constexpr (!is_line<V>) {
      sums.aim(words, to_second_group, step.trace, g);
    }
    sums.fetch(step.trace * packed.slots + step.slot());
#pragma unroll
    for (int row = 0; row < tile_rows; ++row) {
      weights[row] = fmaf(of_terms, step.term_weights[row], weights[row]);
    }
    // The next step is worked out while this one's samples are on their way.
    more = groups.advance(focusing, transmit);
    const Step<V> next(focusing, targets, arrivals, transmit, groups.channel() + t);
    Weights shares = step.weights();
    while (step.overflows()) {
      step.move_window(focusing);
      sums.add(shares);
      sums.fetch(step.trace * packed.slots + step.slot());
      shares = step.weights();
    }
    sums.add(shares);
    step = next;
  }
}

/// blockIdx.y counts runs of `Count` frames. `scaling` is null if `demodulate` packed them.
template <Variant V, int Count>
__global__ void __launch_bounds__(block_threads, resident_blocks(Count <= Packed::widest && !is_general<V> ? 4 : 3))
    beamform(const __grid_constant__ Focusing focusing, Packed packed, packing::Scaling scaling, int frames,
             Image image, Pass pass) {
  constexpr int width = Sums<Count>::width;
  __shared__ Patch patches[width];
  __shared__ Factors factors[tile_rows][block_columns];
  const int warp = warp_index();
  const int t = static_cast<int>(threadIdx.x % group_channels);
  const int g = static_cast<int>(threadIdx.x % warp_size / group_channels);
  const Pixel corner = corner_of(image, static_cast<int>(blockIdx.x), block_columns, tile_rows);
  const int across = warp * tile_columns;
  const int column = corner.column + across;
  Target<V> targets[] = {{focusing, {column + g, corner.row, corner.slab}},
                         {focusing, {column + g, corner.row + 1, corner.slab}}};
  if constexpr (is_line<V>) {
    targets[1].at.x = targets[0].at.x;
  }
  Groups<V> groups(focusing, targets[0], targets[1], 0, 1);
  const bool gives_up = pass.vigil.gives_up();
  follow_previous_kernel();
  if (gives_up) {
    return;
  }

  Sums<Count> sums;
  float weights[tile_rows] = {};
  const int end = column < focusing.grid.columns ? pass.end : 0;
  for (int transmit = pass.first; transmit < end; ++transmit) {
    add_transmit(focusing, targets, transmit, groups, packed, frames, sums, weights);
  }
  const bool are_final = pass.end - pass.first == focusing.transmits && focusing.divisor == Divisor::none &&
                         focusing.octaves_per_metre == 0;
  if (!are_final) {
#pragma unroll
    for (int row = 0; row < tile_rows; ++row) {
      factors[row][across + g] = {is_shaped<V> ? warp_sum<group_channels>(weights[row]) : 0,
                                  gain_at(focusing, targets[row].at)};
    }
  }

#pragma unroll
  for (int first = 0; first < Count; first += width) {
    constexpr int per_warp = width / block_warps;
    const int first_frame = static_cast<int>(blockIdx.y) * Count + first + warp * per_warp;
    float own_scale = 1 / Packed::scale_for_16_bits;
    if (const int frame = first_frame + static_cast<int>(threadIdx.x % warp_size) % per_warp;
        scaling.inverses != nullptr && frame < frames) {
      own_scale = scaling.inverses[frame];
      if (blockIdx.x == 0) {
        scaling.overflows[frame] = 0;
      }
    }
    if (first > 0) {
      __syncthreads();
    }
#pragma unroll
    for (int entry = 0; entry < width / 8 * tile_rows; ++entry) {
      const int sheet = entry / (2 * tile_rows);
      const int second = entry / tile_rows % 2;
      const auto& [re, im] = sums.values[first / sheet_frames + sheet][entry % tile_rows];
      Patch& patch = patches[width < sheet_frames ? g : sheet * sheet_frames + 2 * g + second];
      *reinterpret_cast<float4*>(&patch.pixels[entry % tile_rows][across + 2 * t]) =
          make_float4(re[2 * second], im[2 * second], re[2 * second + 1], im[2 * second + 1]);
    }
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < min(per_warp, frames - first_frame); ++i) {
      store(focusing, patches[warp * per_warp + i], are_final ? nullptr : factors, corner, image, pass, first_frame + i,
            __shfl_sync(all_lanes, own_scale, i));
    }
  }
}

}  // namespace framering::ultrasound::matrix
