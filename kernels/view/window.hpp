// The automatic window: from a channel's least value to its greatest, outliers left out. Groups of scattered pixels
// say where nearly all values lie, as the median of the groups' least values and that of their greatest. What is
// further than a quarter of that span beyond it is an outlier. A sensor may have more bad pixels than that leaves out,
// but they stand alone or in lines, so the same is done for the values that a diagonal neighbour reaches too.
#pragma once

#include <numeric>

#include "kernels/view/channels.hpp"

namespace framering::view {

/// The least and greatest of some finite values.
struct Range {
  float least = std::numeric_limits<float>::infinity();
  float most = -std::numeric_limits<float>::infinity();

  /// What leaves nothing finite out.
  FRAMERING_HD static Range everything() {
    return {-std::numeric_limits<float>::max(), std::numeric_limits<float>::max()};
  }

  FRAMERING_HD void include(const Range& other) {
    least = lesser_of(least, other.least);
    most = greater_of(most, other.most);
  }
  FRAMERING_HD void include(float value, const Range& fences) {
    const bool within = value >= fences.least && value <= fences.most;
    least = within && value < least ? value : least;
    most = within && value > most ? value : most;
  }

  /// Of the range where nearly all values lie. Where that is one value, as in a mask, the rest is the picture.
  [[nodiscard]] FRAMERING_HD Range fences() const {
    const float margin = most / 4 - least / 4;
    const Range all = everything();
    return margin > 0 ? Range{greater_of(least - margin, all.least), lesser_of(most + margin, all.most)} : all;
  }

  /// A flat image is white, unless it is 0 or less.
  [[nodiscard]] FRAMERING_HD Ramp ramp() const {
    const double low = least == most && most > 0 ? 0 : least;
    return least <= most ? Ramp::around((low + most) / 2, most - low) : Ramp::around(0, 0);
  }

  bool operator==(const Range&) const = default;
};

/// Of a group of samples, or the medians of all groups'.
struct Extremes {
  Range of_pixels;
  /// How far down, and how far up, both a pixel and its neighbour go.
  Range of_pairs;

  FRAMERING_HD void include(float value, float neighbour) {
    of_pixels.include(value, Range::everything());
    if (is_finite(value) && is_finite(neighbour)) {
      of_pairs.include({greater_of(value, neighbour), lesser_of(value, neighbour)});
    }
  }

  /// Where nearly all good pixels' values lie. Noise and fine detail stay within a few spans of the pairs.
  [[nodiscard]] FRAMERING_HD Range usual() const {
    const float span = of_pairs.most - of_pairs.least;
    const auto is_far = [span](float beyond) { return span > 0 && beyond > 4 * span; };
    return {is_far(of_pairs.least - of_pixels.least) ? of_pairs.least - span / 2 : of_pixels.least,
            is_far(of_pixels.most - of_pairs.most) ? of_pairs.most + span / 2 : of_pixels.most};
  }
};

/// Sample s is pixel s * `stride` modulo the pixels, and a group is consecutive samples.
struct Scatter {
  static constexpr int most_groups = 32;
  /// The median of such groups' greatest values has about one value in 700 above it.
  static constexpr int usual_group_size = 512;

  Scatter() = default;
  explicit Scatter(const Source& image) {
    // Among fewer pixels, none counts as an outlier.
    constexpr int least_pixels = 100;
    const std::int64_t pixels = std::int64_t{image.width} * image.height;
    if (pixels >= least_pixels) {
      groups = static_cast<int>(clamped<std::int64_t>(pixels / usual_group_size, 3, most_groups));
      group_size = static_cast<int>(lesser_of<std::int64_t>(pixels / groups, usual_group_size));
    }
    // Powers of the plastic number, whose multiples cover a square evenly.
    stride = std::llround(0.5698403 * image.height) * image.width + std::llround(0.7548777 * image.width);
    while (std::gcd(stride, pixels) != 1) {
      ++stride;
    }
    to_neighbour = (image.width + 1) % pixels;
  }

  /// The pixel that is `step` further on, round the image's end.
  FRAMERING_HD static std::int64_t after(std::int64_t pixel, std::int64_t step, std::int64_t pixels) {
    return pixel + step < pixels ? pixel + step : pixel + step - pixels;
  }

  int groups = 0;
  int group_size = 0;
  std::int64_t stride = 1;
  std::int64_t to_neighbour = 0;
};

/// The fences of one channel of one job.
struct Fences {
  Range range;
  /// They are not those that the ranges of the bands were found with.
  bool moved;
};

/// Finds the fences, then the ranges of the bands of rows that need it, then each window from all its bands.
struct RangeScan {
  Channels image{};
  int jobs = 1;
  Scatter scatter{};
  /// So many of the first channels share one window, which keeps a picture's colours.
  int shared_channels = 1;
  int band_rows = 1;
  int bands = 0;
  int first_stale = 0;
  int end_stale = 0;
  Fences* fences = nullptr;  ///< [jobs, max_channels]
  Range* ranges = nullptr;   ///< [jobs, channels, bands]
  Ramp* ramps = nullptr;     ///< [jobs, max_channels]

  FRAMERING_HD void set_fences(int job, int channel, const Range& usual) const {
    Fences& kept = fences[job * max_channels + channel];
    const Range now = usual.fences();
    kept = {now, now.least != kept.range.least || now.most != kept.range.most};
  }
  [[nodiscard]] FRAMERING_HD bool is_stale(int job, int channel, int band) const {
    return (band >= first_stale && band < end_stale) || fences[job * max_channels + channel].moved;
  }
  [[nodiscard]] FRAMERING_HD int pixels_in(int band) const {
    return lesser_of(band_rows, image.source.height - band * band_rows) * image.source.width;
  }
  template <typename T>
  [[nodiscard]] FRAMERING_HD const T* start_of(int job, int channel, int band) const {
    return image.channel<T>(job, channel) + std::int64_t{band} * band_rows * image.source.width * image.pixel_step;
  }
  [[nodiscard]] FRAMERING_HD Range* ranges_of(int job, int channel) const {
    return ranges + std::int64_t{job * image.count + channel} * bands;
  }
  /// The ranges that a channel's window spans start at those of `first_of` it, and are `ranges_in` it many.
  [[nodiscard]] FRAMERING_HD int first_of(int channel) const { return channel < shared_channels ? 0 : channel; }
  [[nodiscard]] FRAMERING_HD int ranges_in(int channel) const {
    return (channel < shared_channels ? shared_channels : 1) * bands;
  }
};

}  // namespace framering::view
