// Which channels a warp visits for its tile of pixels, and what each adds to a pixel. Both GPU beamformers take
// channels in groups of four neighbours.
#pragma once

#include "kernels/ultrasound/beamform.hpp"
#include "kernels/ultrasound/warp.cuh"

namespace framering::ultrasound {

inline constexpr int group_channels = 4;

/// What a kernel is compiled for. `line` is the common case, which needs no table: a straight array of a multiple of
/// four elements, an image in its plane, and linear interpolation.
enum class Variant { line, shaped_line, any, any_cubic };

template <Variant V>
inline constexpr bool is_line = V == Variant::line || V == Variant::shaped_line;

inline Variant variant_for(const Focusing& focusing) {
  if (focusing.interpolation == Interpolation::cubic) {
    return Variant::any_cubic;
  }
  const Grid& grid = focusing.grid;
  const bool line = focusing.pitch > 0 && focusing.channels % group_channels == 0 && grid.first.y == 0 &&
                    grid.row_y == 0 && focusing.interpolation == Interpolation::linear;
  return !line ? Variant::any : focusing.shaped ? Variant::shaped_line : Variant::line;
}

/// Where a kernel puts its pixels.
struct Image {
  Frames frames;
  PixelForm form;
  /// One for each block and frame, if `count` is not 0.
  Peaks peaks;
  /// Blocks in a row of blocks, and such rows in a slab.
  int across;
  int down;
  /// Of the pixels of one warp.
  float tile_radius;
};

/// The first pixel of a block. The deepest, which have the widest apertures, start first.
struct Corner {
  __device__ Corner(const Image& image, int columns, int rows) {
    const auto block = static_cast<int>(gridDim.x - 1 - blockIdx.x);
    const int strip = block / image.across;
    column = (block - strip * image.across) * columns;
    slab = strip < image.down ? 0 : strip / image.down;
    row = (strip - slab * image.down) * rows;
  }

  int column;
  int row;
  int slab;
};

/// One channel's term for one pixel, before the data.
struct Term {
  Sight sight;
  /// In samples.
  float position;
  bool counts;
};

/// A pixel during one transmit.
template <Variant V>
struct Target {
  /// Lanes past the grid's edge work on the edge pixel.
  __device__ Target(const Focusing& focusing, int column, int row, int slab) {
    const Grid& grid = focusing.grid;
    inside = column < grid.columns && row < grid.rows;
    column = min(column, grid.columns - 1);
    row = min(row, grid.rows - 1);
    index = grid.index(column, row, slab);
    at = grid.at(column, row, slab);
    half_aperture = at.z < 0 ? -1 : focusing.cone == 0 ? far_away : fast_divide(at.z, focusing.cone);
  }

  __device__ __forceinline__ Term term(const Focusing& focusing, const Element& element) const {
    Term term;
    if constexpr (is_line<V>) {
      const float dx = at.x - element.at.x;
      term.sight = {at.z, dx * dx, fast_sqrt(fmaf(dx, dx, at.z * at.z))};
      term.counts = fabsf(dx) <= half_aperture;
    } else {
      term.sight = sight_from(element, at);
      term.counts = in_aperture(focusing, term.sight);
    }
    term.position = fmaf(term.sight.distance, focusing.samples_per_metre, arrival.sample);
    // As unsigned numbers, negative floats are larger than all others.
    term.counts &= __float_as_uint(term.position) <= __float_as_uint(focusing.last_sample);
    if (V == Variant::any && focusing.interpolation == Interpolation::nearest) {
      term.position = floorf(term.position + 0.5F);
    }
    return term;
  }

  /// The weight times the rotation. It is finite, whether or not the term counts.
  __device__ __forceinline__ Complex factor(const Focusing& focusing, const Sight& sight) const {
    const float angle = fmaf(sight.distance, focusing.radians_per_metre, two_pi * arrival.cycles);
    Complex factor{__cosf(angle), __sinf(angle)};
    if (V == Variant::shaped_line || (V != Variant::line && focusing.shaped)) {
      const float weight = (focusing.window_rate > 0 ? window_weight(focusing, sight) : 1) *
                           (focusing.half_width >= 0 ? directivity_weight(focusing, sight) : 1);
      factor = {factor.re * weight, factor.im * weight};
    }
    return factor;
  }

  Point at;
  int index;
  bool inside;
  float half_aperture;
  Arrival arrival;
};

template <Variant V>
__device__ __forceinline__ Element element_of(const Focusing& focusing, int transmit, int channel, int further = 0) {
  if constexpr (is_line<V>) {
    const float from_middle = static_cast<float>(channel) - 0.5F * static_cast<float>(focusing.channels - 1);
    return {{(further == 0 ? from_middle : from_middle + static_cast<float>(further)) * focusing.pitch, 0, 0}};
  } else {
    const Element* element = focusing.elements + transmit * focusing.element_stride + channel + further;
    const float4 most = __ldg(reinterpret_cast<const float4*>(element));
    return {{most.x, most.y, most.z}, most.w, __ldg(&element->facing_z)};
  }
}

/// Walks over the groups of channels that may hear a warp's pixels. All lanes of the warp use it together. With
/// `slices` warps on the same pixels, each gets its share of the groups.
template <Variant V>
class Groups {
 public:
  /// `first` and `second` are this lane's pixels, and `centre` that of the tile.
  __device__ Groups(const Focusing& focusing, const Target<V>& first, const Target<V>& second, Point centre,
                    float radius, int slice, int slices)
      : centre_(centre), radius_(radius), slice_(slice), slices_(slices) {
    if constexpr (is_line<V>) {
      // In elements. A hundredth of one is far more than any rounding error.
      const float reach = fast_divide(fmaxf(first.half_aperture, second.half_aperture), focusing.pitch) + 0.01F;
      const auto last = static_cast<float>(focusing.channels - 1);
      const float nearest = fast_divide(first.at.x, focusing.pitch) + 0.5F * last;
      const float low = last - warp_peak(fmaxf(last - fmaxf(ceilf(nearest - reach), 0), 0));
      const float high = warp_peak(fmaxf(fminf(floorf(nearest + reach), last), 0));
      const int count = round_up(static_cast<int>(fmaxf(high - low + 1, 0)), group_channels);
      first_ = min(static_cast<int>(low), focusing.channels - count);
      end_ = first_ + count;
    }
  }

  /// Starts a transmit's walk.
  __device__ __forceinline__ void rewind() {
    at_ = is_line<V> ? first_ + (slice_ - slices_) * group_channels : -warp_size;
    heard_ = 0;
    turn_ = slice_;
  }

  /// Moves to the next group; false if there is none.
  __device__ __forceinline__ bool advance(const Focusing& focusing, int transmit) {
    if constexpr (is_line<V>) {
      at_ += slices_ * group_channels;
      return at_ < end_;
    } else {
      do {
        while (heard_ == 0) {
          at_ = (at_ & -warp_size) + warp_size;
          if (at_ >= focusing.channels) {
            at_ = 0;
            return false;
          }
          const Element element = element_of<V>(focusing, transmit, at_ + static_cast<int>(threadIdx.x % warp_size));
          heard_ = __ballot_sync(all_lanes, may_hear(focusing, element, centre_, radius_));
        }
        const int offset = (__ffs(static_cast<int>(heard_)) - 1) & -group_channels;
        heard_ &= ~(0xfU << offset);
        at_ = (at_ & -warp_size) + offset;
      } while (slices_ > 1 && turn_-- != 0);
      turn_ = slices_ - 1;
      return true;
    }
  }

  /// The group's first channel. Past the last group it is still safe to give to `element_of`.
  [[nodiscard]] __device__ __forceinline__ int channel() const { return at_; }

 private:
  Point centre_;
  float radius_;
  int slice_;
  int slices_;
  int first_ = 0;
  int end_ = 0;
  int at_ = 0;
  unsigned heard_ = 0;
  int turn_ = 0;
};

}  // namespace framering::ultrasound
