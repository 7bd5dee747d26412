#include "tools/demo/draw.hpp"

#include "tools/formats/convert.hpp"

namespace framering::demo {
namespace {

using Colour = std::array<double, 3>;

std::vector<Colour> stops_of(Colormap colormap) {
  switch (colormap) {
    case Colormap::hot:
      return {{0, 0, 0}, {255, 0, 0}, {255, 255, 0}, {255, 255, 255}};
    case Colormap::spectrum:
      return {{40, 20, 90},   {50, 110, 240}, {30, 210, 190}, {150, 240, 70},
              {250, 190, 50}, {235, 80, 20},  {140, 10, 10}};
    case Colormap::diverging:
      return {{20, 60, 150}, {110, 170, 220}, {248, 248, 248}, {235, 140, 110}, {160, 20, 35}};
    case Colormap::flow:
      return {{0, 255, 255}, {0, 60, 255}, {0, 0, 0}, {255, 30, 0}, {255, 255, 0}};
    case Colormap::gray:
      break;
  }
  return {{0, 0, 0}, {255, 255, 255}};
}

std::vector<double> plane_of(const Array& values) {
  if (values.frame.shape.rank() != 2 || is_complex(values.frame.dtype)) {
    throw Error(Code::shape, "a real [height, width] array is needed, not ", values.frame);
  }
  return formats::as_doubles(values.frame.dtype, values.bytes);
}

/// Reads any of the three kinds of picture as RGB.
struct Pixels {
  explicit Pixels(const Array& picture)
      : values(picture.values<std::uint8_t>()),
        height(picture.frame.shape[0]),
        width(picture.frame.shape[1]),
        channels(picture.frame.shape.rank() == 3 ? picture.frame.shape[2] : 1) {}

  [[nodiscard]] std::uint8_t at(std::int64_t y, std::int64_t x, std::int64_t channel) const {
    return values[(y * width + x) * channels + (channels >= 3 ? channel : 0)];
  }

  std::span<const std::uint8_t> values;
  std::int64_t height;
  std::int64_t width;
  std::int64_t channels;
};

/// `level(y, x, channel)` gives each value.
template <typename Level>
Array paint(std::int64_t height, std::int64_t width, Level level) {
  Array picture(uint8, {height, width, 3});
  const std::span<std::uint8_t> values = picture.values<std::uint8_t>();
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<std::uint8_t>(std::lround(level(i / 3 / width, i / 3 % width, i % 3)));
  }
  return picture;
}

}  // namespace

Array colorize(const Array& values, double least, double most, Colormap colormap) {
  const std::vector<double> plane = plane_of(values);
  const std::vector<Colour> stops = stops_of(colormap);
  const std::int64_t width = values.frame.shape[1];
  return paint(values.frame.shape[0], width, [&](std::int64_t y, std::int64_t x, std::int64_t channel) {
    const double place = std::clamp((plane[y * width + x] - least) / (most - least), 0.0, 1.0) * (stops.size() - 1);
    if (std::isnan(place)) {
      return 0.0;
    }
    const std::size_t stop = std::min(static_cast<std::size_t>(place), stops.size() - 2);
    return std::lerp(stops[stop][channel], stops[stop + 1][channel], place - static_cast<double>(stop));
  });
}

Array blend(const Array& base, const Array& top, const Array& weight) {
  const Pixels below(base);
  const Pixels above(top);
  const std::vector<double> weights = plane_of(weight);
  if (Shape{below.height, below.width} != weight.frame.shape ||
      Shape{above.height, above.width} != weight.frame.shape) {
    throw Error(Code::shape, "cannot blend ", base.frame, " and ", top.frame, " by ", weight.frame);
  }
  return paint(below.height, below.width, [&](std::int64_t y, std::int64_t x, std::int64_t channel) {
    const double share = weights[y * below.width + x];
    return std::lerp(below.at(y, x, channel), above.at(y, x, channel), share > 0 ? std::min(share, 1.0) : 0.0);
  });
}

Array enlarge(const Array& picture, int across, int down) {
  const Pixels pixels(picture);
  return paint(pixels.height * down, pixels.width * across, [&](std::int64_t y, std::int64_t x, std::int64_t channel) {
    return pixels.at(y / down, x / across, channel);
  });
}

Array montage(const std::vector<std::vector<Array>>& rows) {
  constexpr std::int64_t gap = 4;
  constexpr std::byte background{48};
  struct Place {
    Pixels pixels;
    std::int64_t top;
    std::int64_t left;
  };
  std::vector<Place> places;
  std::int64_t height = -gap;
  std::int64_t width = 0;
  for (const std::vector<Array>& row : rows) {
    const std::int64_t top = height + gap;
    std::int64_t left = 0;
    for (const Array& picture : row) {
      const Pixels& pixels = places.emplace_back(Place{Pixels(picture), top, left}).pixels;
      height = std::max(height, top + pixels.height);
      width = std::max(width, left + pixels.width);
      left += pixels.width + gap;
    }
  }
  Array whole(uint8, {std::max<std::int64_t>(height, 0), width, 3});
  std::ranges::fill(whole.bytes, background);
  for (const auto& [pixels, top, left] : places) {
    for (std::int64_t y = 0; y < pixels.height; ++y) {
      for (std::int64_t i = 0; i < 3 * pixels.width; ++i) {
        whole.bytes[((top + y) * width + left) * 3 + i] = std::byte{pixels.at(y, i / 3, i % 3)};
      }
    }
  }
  return whole;
}

}  // namespace framering::demo
