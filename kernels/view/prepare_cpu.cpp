#include "kernels/view/prepare_cpu.hpp"

#include <algorithm>
#include <array>

#include "kernels/runtime/device/parallel.hpp"

namespace framering::view {
namespace {

constexpr int composed_piece = 16384;

/// Where nearly all of a channel's values lie.
Range usual_range(const RangeScan& scan, int job, int channel) {
  const Scatter& scatter = scan.scatter;
  if (scatter.groups == 0) {
    return {};
  }
  std::array<Extremes, Scatter::most_groups> groups{};
  const std::int64_t pixels = scan.image.pixels();
  visit_pixels(scan.image.source.storage, [&](auto type) {
    const auto* elements = scan.image.channel<decltype(type)>(job, channel);
    const auto value_of = [&](std::int64_t pixel) {
      return static_cast<float>(elements[pixel * scan.image.pixel_step]);
    };
    std::int64_t pixel = 0;
    for (int group = 0; group < scatter.groups; ++group) {
      for (int sample = 0; sample < scatter.group_size; ++sample) {
        groups[group].include(value_of(pixel), value_of(Scatter::after(pixel, scatter.to_neighbour, pixels)));
        pixel = (pixel + scatter.stride) % pixels;
      }
    }
  });
  const auto ranked = [&](Range Extremes::*kind, float Range::*end, int rank) {
    std::array<float, Scatter::most_groups> values{};
    std::ranges::transform(groups, values.begin(), [=](const Extremes& group) { return group.*kind.*end; });
    std::nth_element(values.begin(), values.begin() + rank, values.begin() + scatter.groups);
    return values[rank];
  };
  const auto median = [&](Range Extremes::*kind) {
    return Range{ranked(kind, &Range::least, scatter.groups / 2), ranked(kind, &Range::most, (scatter.groups - 1) / 2)};
  };
  return Extremes{median(&Extremes::of_pixels), median(&Extremes::of_pairs)}.usual();
}

FRAMERING_VECTORISED Range range_of(const RangeScan& scan, int job, int channel, int band) {
  const Range fences = scan.fences[job * max_channels + channel].range;
  const int count = scan.pixels_in(band);
  const std::ptrdiff_t step = scan.image.pixel_step;
  float least = Range{}.least;
  float most = Range{}.most;
  visit_pixels(scan.image.source.storage, [&](auto type) {
    const auto* elements = scan.start_of<decltype(type)>(job, channel, band);
    std::array<float, 1024> values;
    for (int first = 0; first < count; first += std::ssize(values)) {
      const int length = std::min(count - first, static_cast<int>(values.size()));
      if (step == 1) {
        std::copy_n(elements + first, length, values.begin());
      } else {
        for (int n = 0; n < length; ++n) {
          values[n] = elements[(first + n) * step];
        }
      }
#pragma omp simd reduction(min : least) reduction(max : most)
      for (int n = 0; n < length; ++n) {
        const float value = values[n];
        const bool within = value >= fences.least && value <= fences.most;
        least = std::min(least, within ? value : Range{}.least);
        most = std::max(most, within ? value : Range{}.most);
      }
    }
  });
  return {least, most};
}

FRAMERING_VECTORISED void compose_piece(const ComposePass& pass, int job, std::int64_t first) {
  constexpr int run = 64;
  const std::int64_t end = std::min(first + composed_piece, pass.end_pixel());
  visit_pixels(pass.image.source.storage, [&](auto type) {
    for (std::int64_t pixel = first; pixel < end; pixel += run) {
      pass.compose<decltype(type), run>(job, pixel, 1, end);
    }
  });
}

}  // namespace

void scan_on_cpu(const RangeScan& scan) {
  for (int job = 0; job < scan.jobs; ++job) {
    for (int channel = 0; channel < scan.image.count; ++channel) {
      scan.set_fences(job, channel, usual_range(scan, job, channel));
    }
    parallel_for(scan.bands, [&](std::int64_t index, int) {
      const auto band = static_cast<int>(index);
      for (int channel = 0; channel < scan.image.count; ++channel) {
        if (scan.is_stale(job, channel, band)) {
          scan.ranges_of(job, channel)[band] = range_of(scan, job, channel, band);
        }
      }
    });
    for (int channel = 0; channel < scan.image.count; ++channel) {
      Range whole;
      std::for_each_n(scan.ranges_of(job, scan.first_of(channel)), scan.ranges_in(channel),
                      [&whole](const Range& range) { whole.include(range); });
      scan.ramps[job * max_channels + channel] = whole.ramp();
    }
  }
}

void compose_on_cpu(const ComposePass& pass) {
  const std::int64_t pieces = ceil_div(pass.end_pixel() - pass.first_pixel(), composed_piece);
  parallel_for(pieces * pass.jobs, [&](std::int64_t piece, int) {
    compose_piece(pass, static_cast<int>(piece / pieces), pass.first_pixel() + piece % pieces * composed_piece);
  });
}

}  // namespace framering::view
