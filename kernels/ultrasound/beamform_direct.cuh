// Beamforming one frame at a time, straight from complex64. A lane is one pixel of an 8 x 4 tile. The warps of a block
// either share one tile's channels, so that even one small image fills the card, or take neighbouring tiles and several
// transmits at a time, which share the work on distances and weights. So do a tile's mirror images.
// Instruction issue and the second-level cache's latency limit it. A term takes about 26 instructions, 21 with mirror
// images, and 18 with shared transmits.
#pragma once

#include "kernels/runtime/portable/repeat.hpp"
#include "kernels/ultrasound/bmode.hpp"
#include "kernels/ultrasound/mirrors.cuh"

namespace framering::ultrasound::direct {

inline constexpr int tile_columns = Magnitudes::narrow_patch.columns;
inline constexpr int tile_rows = Magnitudes::narrow_patch.rows;
inline constexpr int most_slices = 8;
/// A warp sums this many in about 20 microseconds on a full card. Each kernel of a live job may wait that long.
inline constexpr int slice_terms = 128;
inline constexpr int compound_tiles = 4;
inline constexpr int compound_transmits = 4;
/// Nearly twice as many as fit at once, so that the shallow tiles, which start last, fill the gaps.
inline constexpr int warps_per_processor = 60;
/// Adding this leaves a smaller number's whole part in the low bits.
inline constexpr float to_whole = 0x1p23F;
inline constexpr int to_whole_bits = 0x4b000000;

__device__ __forceinline__ Complex load(const Complex* from) {
  const float2 value = __ldg(reinterpret_cast<const float2*>(from));
  return {value.x, value.y};
}

/// The samples around a position, which lies `fraction` of a sample after `b`. Only cubic interpolation has `a` and
/// `d`.
template <Variant V>
struct Taps {
  /// `before` and `after` are where the outer samples lie.
  __device__ __forceinline__ static Taps around(const Complex* at, float fraction, int before = -1, int after = 2) {
    return {fraction, is_cubic<V> ? load(at + before) : Complex{}, load(at), load(at + 1),
            is_cubic<V> ? load(at + after) : Complex{}};
  }

  [[nodiscard]] __device__ __forceinline__ Complex interpolate() const {
    if constexpr (is_cubic<V>) {
      // Catmull and Rom's weights.
      const float bend = 0.5F * fraction * (fraction - 1);
      const float of_d = bend * fraction;
      const float of_a = of_d - bend;
      const float of_c = fmaf(-3, of_d, fraction + bend);
      const float of_b = fmaf(3, of_a, bend + 1 - fraction);
      return {fmaf(-of_a, a.re, fmaf(of_b, b.re, fmaf(of_c, c.re, of_d * d.re))),
              fmaf(-of_a, a.im, fmaf(of_b, b.im, fmaf(of_c, c.im, of_d * d.im)))};
    } else {
      return {fmaf(fraction, c.re - b.re, b.re), fmaf(fraction, c.im - b.im, b.im)};
    }
  }

  float fraction;
  Complex a, b, c, d;
};

/// The trace at a position that may lie anywhere; the result only means something within the trace.
template <Variant V>
__device__ __forceinline__ Complex interpolate_anywhere(const Complex* trace, int samples, float position) {
  // Just short of the last sample, so that the next one exists.
  const unsigned almost_last = __float_as_uint(static_cast<float>(samples - 1)) - 1;
  position = __uint_as_float(min(__float_as_uint(position), almost_last));
  const float shifted = __fadd_rd(position, to_whole);
  const int below = __float_as_int(shifted) - to_whole_bits;
  return Taps<V>::around(trace + below, position - (shifted - to_whole), below > 0 ? -1 : 0,
                         below + 2 < samples ? 2 : 1)
      .interpolate();
}

/// A warp's sums for its tile, and for the tile's mirror images.
template <Variant V, int Mirrors>
class Summer {
 public:
  __device__ Summer(const Focusing& focusing, const Complex* iq, Pixel pixel, int slice, int slices)
      : target(focusing, pixel),
        focusing_(focusing),
        iq_(iq),
        groups_(focusing, target, target, slice, slices),
        counts_transmits_(slice == 0) {
    if constexpr (!is_general<V>) {
      target.span_aperture(focusing, 0);
      farthest_ = groups_.farthest(focusing, target);
    }
  }

  /// Adds `Count` transmits at once if none of their terms lies near an end of the record, as is usual.
  template <int Count>
  __device__ __forceinline__ bool add_if_inside(int first) {
    constexpr float margin = is_cubic<V> ? 1.01F : 0.01F;
    Arrival arrivals[Count * Mirrors];
    bool inside = static_cast<float>(focusing_.channels * focusing_.samples) < to_whole;
    bool reached = false;
#pragma unroll
    for (int k = 0; k < Count * Mirrors; ++k) {
      arrivals[k] = arrival_of(first + k / Mirrors, k % Mirrors);
      const float earliest = fmaf(fabsf(target.at.z), focusing_.samples_per_metre, arrivals[k].sample);
      const float latest = fmaf(farthest_, focusing_.samples_per_metre, arrivals[k].sample);
      inside &= earliest >= margin && latest <= focusing_.last_sample - margin;
      reached |= arrivals[k].reaches();
    }
    if (is_shaped<V> && !__any_sync(all_lanes, reached)) {
      return true;
    }
    if (!__all_sync(all_lanes, inside)) {
      return false;
    }
    add_inside<Count>(first, arrivals);
    return true;
  }

  __device__ __forceinline__ void add_anywhere(int transmit) {
#pragma unroll 1
    for (int mirror = 0; mirror < Mirrors; ++mirror) {
      const Totals added = sum_anywhere(transmit, mirror);
#pragma unroll
      for (int other = 0; other < Mirrors; ++other) {
        totals[other] = other == mirror ? totals[other] + added : totals[other];
      }
    }
  }

  Target<V> target;
  Totals totals[Mirrors] = {};

 private:
  [[nodiscard]] __device__ __forceinline__ Arrival arrival_of(int transmit, int mirror) const {
    const int place = focusing_.outward.place(mirrored(focusing_.grid, target.pixel, mirror));
    return arrival_at<is_shaped<V>>(focusing_, transmit, mirrored(target.at, mirror), place);
  }

  __device__ __forceinline__ Totals sum_anywhere(int transmit, int mirror) {
    const Arrival arrival = arrival_of(transmit, mirror);
    if (!__any_sync(all_lanes, arrival.reaches())) {
      return {};
    }
    if constexpr (is_general<V>) {
      target.span_aperture(focusing_, transmit);
    }
    Totals added{};
    for (groups_.rewind(); groups_.advance(focusing_, transmit);) {
      const int first = groups_.channel();
      const int image = mirrored_group<V>(focusing_, first, mirror);
#pragma unroll
      for (int i = 0; i < group_channels; ++i) {
        const Term<V> term(focusing_, target, arrival, element_of<V>(focusing_, transmit, first, i));
        const int channel = is_general<V> ? min(first + i, focusing_.channels - 1) : image + mirrored_member(i, mirror);
        const Complex* trace = iq_ + (transmit * focusing_.channels + channel) * focusing_.samples;
        const Complex value = interpolate_anywhere<V>(trace, focusing_.samples, term.position);
        if (term.counts) {
          added.sum = multiply_add(value, term.factor, added.sum);
          added.weight += term.weight;
          added.energy += is_general<V> ? term.weight * norm(value) : 0;
        }
      }
    }
    added.weight = divisor_of(added.weight, arrival.weight);
    return added;
  }

  /// Either `Count` or `Mirrors` is 1. Each transmit has an address of its own, or else each member of a group.
  template <int Count>
  __device__ __forceinline__ void add_inside(int first_transmit, const Arrival (&arrivals)[Count * Mirrors]) {
    constexpr int addresses = Mirrors > 1 ? group_channels : Count;
    const auto samples = static_cast<float>(focusing_.samples);
    // The bits of a position plus `shift` count the samples from these addresses.
    const Complex* bases[addresses];
#pragma unroll
    for (int k = 0; k < addresses; ++k) {
      const int trace = first_transmit * focusing_.channels + (Mirrors > 1 ? k : k * focusing_.channels);
      const auto address = reinterpret_cast<std::uintptr_t>(iq_ + trace * focusing_.samples);
      bases[k] = opaque(reinterpret_cast<const Complex*>(address - sizeof(Complex) * to_whole_bits));
    }
    Complex sums[Count * Mirrors] = {};
    float weights = 0;
    struct Member {
      bool heard;
      Complex factor;
      Taps<V> taps[Count * Mirrors];
    };
    const auto fetch = [&](int i) {
      const int first = groups_.channel();
      const Sight sight = target.sight_of(focusing_, element_of<V>(focusing_, first_transmit, first, i));
      const float distance = is_line<V> ? sight.distance : fminf(sight.distance, farthest_);
      const float weight = target.weight_of(focusing_, sight);
      const float angle = distance * focusing_.radians_per_metre;
      Member member{target.is_heard(focusing_, sight), Complex{__cosf(angle), __sinf(angle)} * weight};
      weights += member.heard ? weight : 0;
#pragma unroll
      for (int k = 0; k < Count * Mirrors; ++k) {
        const float of_group =
            fmaf(static_cast<float>(mirrored_group<V>(focusing_, first, k % Mirrors)), samples, to_whole);
        const float shift = Mirrors > 1 || i == 0 ? of_group : fmaf(static_cast<float>(i), samples, of_group);
        const float position = fmaf(distance, focusing_.samples_per_metre, arrivals[k].sample);
        const float shifted = __fadd_rd(position, shift);
        const Complex* base = bases[Mirrors > 1 ? mirrored_member(i, k) : k];
        member.taps[k] = Taps<V>::around(base + __float_as_uint(shifted), position - (shifted - shift));
      }
      return member;
    };
    const auto add = [&](const Member& member) {
#pragma unroll
      for (int k = 0; k < Count * Mirrors; ++k) {
        // Without a branch, which would hold the loads back.
        const Complex added = multiply_add(member.taps[k].interpolate(), member.factor, sums[k]);
        sums[k] = {member.heard ? added.re : sums[k].re, member.heard ? added.im : sums[k].im};
      }
    };
    // Nearly every load misses the first-level cache. Where the registers allow, a member is added one turn late.
    constexpr bool lags = Count > 1 && !is_shaped<V>;
    Member last{};
    for (groups_.rewind(); groups_.advance(focusing_, first_transmit);) {
      repeat<group_channels>([&](int i) {
        if constexpr (lags) {
          add(last);
          last = fetch(i);
        } else {
          add(fetch(i));
        }
      });
    }
    if constexpr (lags) {
      add(last);
    }
#pragma unroll
    for (int k = 0; k < Count * Mirrors; ++k) {
      Totals& own = totals[k % Mirrors];
      own.sum = multiply_add(sums[k], turn(arrivals[k].cycles) * arrivals[k].weight, own.sum);
      if constexpr (is_shaped<V>) {
        own.weight += divisor_of(weights * arrivals[k].weight, arrivals[k].weight);
      }
    }
  }

  /// This warp's share of what a transmit adds to the divisor.
  [[nodiscard]] __device__ __forceinline__ float divisor_of(float of_terms, float of_transmit) const {
    if constexpr (is_shaped<V>) {
      return focusing_.divisor == Divisor::terms ? of_terms : counts_transmits_ ? of_transmit : 0;
    } else {
      return 0;
    }
  }

  const Focusing& focusing_;
  const Complex* iq_;
  Groups<V> groups_;
  bool counts_transmits_;
  float farthest_ = 0;
};

/// Stores a pixel and returns what counts towards the peak, or keeps its totals for the next pass.
__device__ __forceinline__ float store(const Focusing& focusing, const Image& image, const Pass& pass, Pixel pixel,
                                       float gain, Totals totals) {
  const int frame = frame_of_block();
  const int index = focusing.grid.index(pixel);
  const std::int64_t kept = std::int64_t{frame} * focusing.grid.pixels() + index;
  if (pass.first > 0) {
    totals = totals + pass.totals[kept];
  }
  if (pass.end < focusing.transmits) {
    pass.totals[kept] = totals;
    return 0;
  }
  const Complex sum = pixel_value(focusing, totals, gain);
  if (image.form == PixelForm::complex) {
    image.frames.at<Complex>(frame)[index] = sum;
    return 0;
  }
  const float value = image.form == PixelForm::magnitude ? magnitude_of(sum) : sum.re;
  image.frames.at<float>(frame)[index] = value;
  return finite_or_zero(value);
}

/// A warp stores a tile and its mirror images, and gives them all one peak.
template <int Mirrors>
__device__ __forceinline__ void store_tiles(const Focusing& focusing, const Image& image, const Pass& pass, int tile,
                                            Pixel pixel, Point at, const Totals (&totals)[Mirrors]) {
  const float gain = gain_at(focusing, at);
  float peak = 0;
#pragma unroll
  for (int mirror = 0; mirror < Mirrors; ++mirror) {
    if (owns_pixel<Mirrors>(focusing.grid, pixel, mirror)) {
      peak = fmaxf(peak, store(focusing, image, pass, mirrored(focusing.grid, pixel, mirror), gain, totals[mirror]));
    }
  }
  if (image.peaks.count > 0) {
    peak = warp_peak(peak);
    const auto lane = static_cast<int>(threadIdx.x % warp_size);
    if (lane < Mirrors && tile + lane * image.tiles < image.peaks.count) {
      image.peaks.frames.at<float>(frame_of_block())[tile + lane * image.tiles] = peak;
    }
  }
}

template <Variant V, bool Compound, int Mirrors>
inline constexpr int blocks_per_processor = Compound       ? (is_shaped<V> ? 6 : 5)
                                            : Mirrors > 2  ? 2
                                            : is_shaped<V> ? 3
                                                           : 4;

/// Traces hold two samples or more. A later pass has its input already, and waits only before it takes over the totals.
template <Variant V, bool Compound, int Mirrors = 1>
__global__ void __launch_bounds__((Compound ? compound_tiles : most_slices) * warp_size,
                                  resident_blocks(blocks_per_processor<V, Compound, Mirrors>))
    beamform(const __grid_constant__ Focusing focusing, Frames input, Image image, Pass pass) {
  const int lane = static_cast<int>(threadIdx.x % warp_size);
  const int slice = Compound ? 0 : warp_index();
  const int slices = Compound ? 1 : static_cast<int>(blockDim.x / warp_size);
  const int tile =
      Compound ? static_cast<int>(blockIdx.x) * compound_tiles + warp_index() : static_cast<int>(blockIdx.x);
  if (Compound && tile >= image.tiles) {
    return;
  }
  const Pixel corner = corner_of(image, tile, tile_columns, tile_rows);
  const Pixel pixel{corner.column + lane % tile_columns, corner.row + lane / tile_columns, corner.slab};
  Summer<V, Mirrors> summer(focusing, input.at<const Complex>(frame_of_block()), pixel, slice, slices);
  if (pass.vigil.gives_up()) {
    return follow_previous_kernel();
  }
  if (pass.follows_pass) {
    admit_next_kernel();
  } else {
    follow_previous_kernel();
  }

  for (int transmit = pass.first; transmit < pass.end; ++transmit) {
    if constexpr (Compound) {
      if (transmit + compound_transmits <= pass.end && summer.template add_if_inside<compound_transmits>(transmit)) {
        transmit += compound_transmits - 1;
        continue;
      }
    }
    if constexpr (!is_general<V>) {
      if (summer.template add_if_inside<1>(transmit)) {
        continue;
      }
    }
    summer.add_anywhere(transmit);
  }

  Totals(&totals)[Mirrors] = summer.totals;
  if constexpr (!Compound) {
    __shared__ Totals partial[most_slices][Mirrors][warp_size];
    repeat<Mirrors>([&](int mirror) { partial[slice][mirror][lane] = totals[mirror]; });
    __syncthreads();
    if (slice != 0) {
      return;
    }
#pragma unroll 1
    for (int other = 1; other < slices; ++other) {
      repeat<Mirrors>([&](int mirror) { totals[mirror] = totals[mirror] + partial[other][mirror][lane]; });
    }
  }
  if (pass.follows_pass) {
    follow_previous_kernel();
  }
  store_tiles(focusing, image, pass, tile, pixel, summer.target.at, totals);
}

}  // namespace framering::ultrasound::direct
