// Beamforming many frames at once on the matrix units. The sum over channels and samples is a matrix product: weights
// (8 pixels x re, im) times packed samples (8 frames), over (4 channels x re, im) for one sample of each channel.
//
// A warp owns 8 x 2 pixels. Lane 4 g + t works out channel t's terms for the two pixels of column g, which is just the
// part of the weights that `mma.m16n8k8` wants from it, and fetches channel t's samples for its share of the frames.
// The tile's pixels need nearly the same samples, so a window of four usually serves them all; coarser grids take
// more windows. Instruction issue limits it.
#pragma once

#include "kernels/ultrasound/aperture.cuh"
#include "kernels/ultrasound/bmode.hpp"
#include "kernels/ultrasound/packed.hpp"

namespace framering::ultrasound::matrix {

inline constexpr int tile_columns = 8;
inline constexpr int tile_rows = 2;
inline constexpr int warps_across = 4;
inline constexpr int warps_down = 2;
inline constexpr int block_threads = warps_across * warps_down * warp_size;
inline constexpr int window = 4;

/// One lane's words of a packed slot.
template <int Count>
struct alignas(Count * sizeof(std::uint32_t)) Words {
  std::uint32_t word[Count];
};

/// sums[i] += (weights of 8 pixels: `to_re` gives their real parts, `to_im` their imaginary ones) x (8 frames: word i).
template <int Count>
__device__ __forceinline__ void multiply_add(float (&sums)[Count][4], __half2 to_re, __half2 to_im,
                                             const Words<Count>& samples) {
#ifdef FRAMERING_EMULATED
  struct Operands {
    float2 weights[2];
    float2 samples[Count];
  };
  __shared__ Operands of_thread[block_threads];
  Operands& mine = of_thread[threadIdx.x] = {{__half22float2(to_re), __half22float2(to_im)}, {}};
  for (int i = 0; i < Count; ++i) {
    mine.samples[i] = __half22float2(std::bit_cast<__half2>(samples.word[i]));
  }
  __syncwarp();
  for (unsigned entry = 0; entry < 4; ++entry) {
    const Operands* row = of_thread + threadIdx.x / 4 * 4;
    const Operands* column = of_thread + threadIdx.x / warp_size * warp_size + (threadIdx.x % 4 * 2 + entry % 2) * 4;
    for (int k = 0; k < 4; ++k) {
      const float2 weight = row[k].weights[entry / 2];
      for (int i = 0; i < Count; ++i) {
        sums[i][entry] += weight.x * column[k].samples[i].x + weight.y * column[k].samples[i].y;
      }
    }
  }
  __syncwarp();
#else
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
        : "r"(word_of(to_re)), "r"(word_of(to_im)), "r"(samples.word[i]));
  }
#endif
}

template <int Count>
__device__ __forceinline__ Words<Count> load(const std::uint32_t* from) {
  if constexpr (Count == 4) {
    const uint4 words = __ldg(reinterpret_cast<const uint4*>(from));
    return {{words.x, words.y, words.z, words.w}};
  } else if constexpr (Count == 2) {
    const uint2 words = __ldg(reinterpret_cast<const uint2*>(from));
    return {{words.x, words.y}};
  } else {
    return {{__ldg(from)}};
  }
}

template <Variant V>
__device__ __forceinline__ float sample_weight(float offset) {
  return V == Variant::any_cubic ? cubic_weight(offset) : __saturatef(1 - fabsf(offset));
}

/// One lane's channel of a group: its terms for the two pixels, and the window of samples that is to serve them next.
template <Variant V>
struct Step {
  /// Samples that interpolation needs before the one just below a position, and beyond the one just above.
  static constexpr float lead = V == Variant::any_cubic ? 1 : 0;
  /// Adding this to a sample's index leaves its slot in the low bits.
  static constexpr float to_slot = 0x1p23F + Packed::slots_before;

  __device__ __forceinline__ Step(const Focusing& focusing, const Target<V> (&targets)[tile_rows], int transmit,
                                  int channel) {
    const Element element = element_of<V>(focusing, transmit, channel);
#pragma unroll
    for (int row = 0; row < tile_rows; ++row) {
      const Term term = targets[row].term(focusing, element);
      const Complex factor = targets[row].factor(focusing, term.sight);
      positions[row] = term.counts ? term.position : far_away;
      to_re[row] = __floats2half2_rn(factor.re, -factor.im);
      to_im[row] = __floats2half2_rn(factor.im, factor.re);
    }
    trace = transmit * focusing.channels + (is_line<V> ? channel : min(channel, focusing.channels - 1));
    place_window(focusing, earliest());
  }

  /// Whether any of the warp's terms reaches past its window.
  [[nodiscard]] __device__ __forceinline__ bool overflows() const {
    return __any_sync(all_lanes, is_pending(positions[0]) || is_pending(positions[1]));
  }

  __device__ __forceinline__ void move_window(const Focusing& focusing) {
#pragma unroll
    for (float& position : positions) {
      position = is_pending(position) ? position : far_away;
    }
    place_window(focusing, fmaxf(earliest(), start() + window));
  }

  [[nodiscard]] __device__ __forceinline__ float start() const { return shifted_start - to_slot; }
  [[nodiscard]] __device__ __forceinline__ unsigned slot() const {
    return __float_as_uint(shifted_start) - 0x4b000000U;
  }

  /// `far_away` if the term does not count, or has been served.
  float positions[tile_rows];
  __half2 to_re[tile_rows];
  __half2 to_im[tile_rows];
  int trace;
  float shifted_start;

 private:
  [[nodiscard]] __device__ __forceinline__ float earliest() const {
    const float least = lanes_min<group_channels>(fminf(positions[0], positions[1]));
    return lead == 0 ? least : least - lead;
  }
  [[nodiscard]] __device__ __forceinline__ bool is_pending(float position) const {
    return position - start() > window - 1 - lead && position < far_away;
  }
  __device__ __forceinline__ void place_window(const Focusing& focusing, float from) {
    shifted_start = __fadd_rd(fminf(from, focusing.last_sample + 2), to_slot);
  }
};

/// A warp's sums for `Planes` packed groups of `Width` frames.
template <Variant V, int Width, int Planes>
struct Sums {
  static constexpr int per_lane = Width / 8;

  /// `words` points at this lane's share of the first plane's first slot.
  __device__ __forceinline__ void fetch(const Step<V>& step, const std::uint32_t* words, int slots,
                                        std::size_t plane_words) {
    const std::uint32_t* from = words + std::size_t{step.trace * slots + step.slot()} * Width;
#pragma unroll
    for (int plane = 0; plane < Planes; ++plane) {
#pragma unroll
      for (int i = 0; i < window; ++i) {
        samples[plane][i] = load<per_lane>(from + plane * plane_words + i * Width);
      }
    }
  }

  __device__ __forceinline__ void add(const Step<V>& step) {
#pragma unroll
    for (int i = 0; i < window; ++i) {
      const __half2 shares = __floats2half2_rn(sample_weight<V>(step.positions[0] - step.start() - i),
                                               sample_weight<V>(step.positions[1] - step.start() - i));
#pragma unroll
      for (int row = 0; row < tile_rows; ++row) {
        const __half2 share = row == 0 ? __low2half2(shares) : __high2half2(shares);
#pragma unroll
        for (int plane = 0; plane < Planes; ++plane) {
          multiply_add(values[plane][row], __hmul2(step.to_re[row], share), __hmul2(step.to_im[row], share),
                       samples[plane][i]);
        }
      }
    }
  }

  Words<per_lane> samples[Planes][window];
  /// [plane][row][i][re of two frames, then their im]. The frames are (2 t + 0 or 1) * per_lane + i.
  float values[Planes][tile_rows][per_lane][4] = {};
};

struct Scales {
  /// What undoes each frame's packing scale; null if it is `common` for all.
  const float* each;
  float common;
};

/// blockIdx.y counts runs of `Width * Planes` frames.
template <Variant V, int Width, int Planes>
__global__ void __launch_bounds__(block_threads, Planes == 2 ? 1 : 2)
    beamform(Focusing focusing, Packed packed, Scales scales, int frames, Image image) {
  constexpr int block_frames = Width * Planes;
  __shared__ std::byte* outputs[block_frames];
  __shared__ float frame_scales[block_frames];
  __shared__ unsigned peaks[block_frames];
  const auto thread = static_cast<int>(threadIdx.x);
  const int own_frame = static_cast<int>(blockIdx.y) * block_frames + thread;
  if (thread < block_frames) {
    outputs[thread] = own_frame < frames ? image.frames.at<std::byte>(own_frame) : nullptr;
    frame_scales[thread] = own_frame < frames && scales.each != nullptr ? scales.each[own_frame] : scales.common;
    peaks[thread] = 0;
  }
  __syncthreads();

  const int t = thread % group_channels;
  const int g = thread % warp_size / group_channels;
  const Corner corner(image, tile_columns * warps_across, tile_rows * warps_down);
  const int column = corner.column + thread / warp_size % warps_across * tile_columns;
  const int row = corner.row + thread / warp_size / warps_across * tile_rows;
  Target<V> targets[] = {{focusing, column + g, row, corner.slab}, {focusing, column + g, row + 1, corner.slab}};
  const Point centre = focusing.grid.at(column + 0.5F * (tile_columns - 1), row + 0.5F, corner.slab);
  Groups<V> groups(focusing, targets[0], targets[1], centre, image.tile_radius, 0, 1);
  const std::size_t plane_words = packed.group_words();
  const std::uint32_t* words = packed.words + plane_words * Planes * blockIdx.y;

  using Accumulator = Sums<V, Width, Planes>;
  Accumulator sums;
  const int transmits = column < focusing.grid.columns && row < focusing.grid.rows ? focusing.transmits : 0;
  for (int transmit = 0; transmit < transmits; ++transmit) {
#pragma unroll
    for (Target<V>& target : targets) {
      target.arrival = arrival_at(focusing, transmit, target.at, target.index);
    }
    if (!__any_sync(all_lanes, targets[0].arrival.reaches() || targets[1].arrival.reaches())) {
      continue;
    }
    groups.rewind();
    if (!groups.advance(focusing, transmit)) {
      continue;
    }
    // Each step is worked out while the samples of the one before are on their way.
    Step<V> step(focusing, targets, transmit, groups.channel() + t);
    const int first_trace = step.trace;
    const auto fetch = [&] {
      const int place = Packed::place(Width, is_line<V> ? first_trace : step.trace, g * Accumulator::per_lane);
      sums.fetch(step, words + place, packed.slots, plane_words);
    };
    for (bool more = true; more;) {
      fetch();
      more = groups.advance(focusing, transmit);
      const Step<V> next(focusing, targets, transmit, groups.channel() + t);
      sums.add(step);
      while (step.overflows()) {
        step.move_window(focusing);
        fetch();
        sums.add(step);
      }
      step = next;
    }
  }

#pragma unroll
  for (int entry = 0; entry < Planes * Accumulator::per_lane * 2; ++entry) {
    const int plane = entry / (Accumulator::per_lane * 2);
    const int i = entry / 2 % Accumulator::per_lane;
    const int frame = plane * Width + (2 * t + entry % 2) * Accumulator::per_lane + i;
    std::byte* output = outputs[frame];
    const float scale = frame_scales[frame];
    float peak = 0;
#pragma unroll
    for (int r = 0; r < tile_rows; ++r) {
      const float re = sums.values[plane][r][i][entry % 2];
      const float im = sums.values[plane][r][i][entry % 2 + 2];
      if (output == nullptr || !targets[r].inside) {
        continue;
      }
      if (image.form == PixelForm::complex) {
        reinterpret_cast<Complex*>(output)[targets[r].index] = {re * scale, im * scale};
      } else {
        const float value = scale * (image.form == PixelForm::real ? re : fast_sqrt(re * re + im * im));
        reinterpret_cast<float*>(output)[targets[r].index] = value;
        peak = fmaxf(peak, finite_or_zero(value));
      }
    }
    if (image.peaks.count > 0) {
      peak = lanes_max<group_channels>(peak);
      if (g == 0) {
        atomicMax(&peaks[frame], __float_as_uint(peak));
      }
    }
  }
  if (image.peaks.count > 0) {
    __syncthreads();
    if (thread < block_frames && own_frame < frames) {
      image.peaks.values[static_cast<std::size_t>(own_frame) * image.peaks.count + blockIdx.x] =
          __uint_as_float(peaks[thread]);
    }
  }
}

}  // namespace framering::ultrasound::matrix
