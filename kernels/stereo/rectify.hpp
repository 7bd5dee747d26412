// From an input image to a rectified grey plane.
#pragma once

#include "kernels/stereo/search.hpp"

namespace framering::stereo {

struct Camera {
  ImageLayout image;
  /// Source x and y for each rectified pixel, or null.
  const float* map = nullptr;
  const std::byte* pixels = nullptr;

  /// In no particular unit: both methods measure the scale for themselves.
  [[nodiscard]] FRAMERING_HD float grey(int x, int y) const {
    if (image.dtype == uint8) {
      return static_cast<float>(image.weighted<int>(reinterpret_cast<const std::uint8_t*>(pixels), x, y));
    }
    if (image.dtype == uint16) {
      return static_cast<float>(image.weighted<int>(reinterpret_cast<const std::uint16_t*>(pixels), x, y));
    }
    return image.weighted<float>(reinterpret_cast<const float*>(pixels), x, y);
  }

  /// Bilinear, in a form that keeps a flat patch exactly flat. NaN outside the image.
  [[nodiscard]] FRAMERING_HD float interpolated(float x, float y) const {
    const auto last_x = static_cast<float>(image.width - 1);
    const auto last_y = static_cast<float>(image.height - 1);
    if (!(x >= -0.5F && x <= last_x + 0.5F && y >= -0.5F && y <= last_y + 0.5F)) {
      return not_a_number;
    }
    x = x < 0 ? 0 : x > last_x ? last_x : x;
    y = y < 0 ? 0 : y > last_y ? last_y : y;
    const auto x0 = static_cast<int>(x);
    const auto y0 = static_cast<int>(y);
    const float across = x - static_cast<float>(x0);
    const float down = y - static_cast<float>(y0);
    const int x1 = across > 0 ? x0 + 1 : x0;
    const int y1 = down > 0 ? y0 + 1 : y0;
    const auto mix = [](float from, float to, float part) { return std::fma(to - from, part, from); };
    return mix(mix(grey(x0, y0), grey(x1, y0), across), mix(grey(x0, y1), grey(x1, y1), across), down);
  }

  [[nodiscard]] FRAMERING_HD float rectified(int x, int y, int width) const {
    float value = 0;
    if (map == nullptr) {
      value = grey(x, y);
    } else {
      const float* source = map + std::size_t{2} * (y * width + x);
      value = interpolated(read_only(source), read_only(source + 1));
    }
    return is_finite(value) ? value : not_a_number;
  }
};

using Cameras = std::array<Camera, views>;

std::unique_ptr<Runner> make_stereo_cpu(const Search& search, const Cameras& cameras, Setup& setup);
std::unique_ptr<Runner> make_stereo_cuda(const Search& search, const Cameras& cameras, Setup& setup);

}  // namespace framering::stereo
