#include "tests/oracles/view.hpp"

#include <numbers>

namespace framering::oracle {
namespace {

using Colour = std::array<double, 4>;
using Point = std::array<double, 2>;

std::string word(const Params& params, const char* name, const char* fallback) {
  return params.contains(name) ? params.at(name).text() : fallback;
}

std::vector<double> numbers(const Params& params, const char* name, std::vector<double> fallback) {
  return params.contains(name) ? params.at(name).numbers() : std::move(fallback);
}

double unit(double value) { return std::clamp(value, 0.0, 1.0); }

/// The image on the whole plane. NaN stands for the border.
class Plane {
 public:
  Plane(const Array& image, const std::string& edge)
      : image_(image), clamp_(edge == "clamp"), wrap_(edge == "wrap"), mirror_(edge == "mirror") {}

  [[nodiscard]] double at(std::int64_t x, std::int64_t y) const {
    x = fold(x, image_.frame.shape[1]);
    y = fold(y, image_.frame.shape[0]);
    double value = NAN;
    if (x >= 0 && y >= 0) {
      visit_as<std::uint16_t, std::int16_t, std::uint8_t, float>(image_.frame.dtype, [&](auto type) {
        value = image_.values<decltype(type)>()[y * image_.frame.shape[1] + x];
      });
    }
    return value;
  }

 private:
  [[nodiscard]] std::int64_t fold(std::int64_t k, std::int64_t n) const {
    if (wrap_) {
      return (k % n + n) % n;
    }
    if (mirror_) {
      k = (k < 0 ? -1 - k : k) % (2 * n);
      return std::min(k, 2 * n - 1 - k);
    }
    return clamp_ ? std::clamp<std::int64_t>(k, 0, n - 1) : k < n ? k : -1;
  }

  const Array& image_;
  bool clamp_, wrap_, mirror_;
};

/// The kernel estimates the quantiles, so an image must have no values near the fences, and few bad pixels.
Point usual_window(const Array& image) {
  std::vector<double> values;
  visit_real(image.frame.dtype, [&](auto type) {
    std::ranges::copy_if(image.values<decltype(type)>(), std::back_inserter(values),
                         [](double value) { return std::isfinite(value); });
  });
  std::ranges::sort(values);
  if (values.empty() || values.front() == values.back()) {
    return {0, values.empty() ? 0 : std::max(values.front(), 0.0)};
  }
  const double low = values[values.size() / 700];
  const double high = values[values.size() - 1 - values.size() / 700];
  std::erase_if(values,
                [=](double value) { return high > low && std::abs(value - (low + high) / 2) > 0.75 * (high - low); });
  return {values.front(), values.back()};
}

class Palette {
 public:
  Palette(const Array& image, const Array* lut, const Params& params)
      : lut_(lut), first_(numbers(params, "lut_first", {0})[0]), level_(numbers(params, "level", {})) {
    const std::string shape = word(params, "level_shape", image.frame.dtype == float32 ? "exact" : "linear");
    linear_ = shape == "linear";
    sigmoid_ = shape == "sigmoid";
    hot_ = word(params, "colormap", "") == "hot";
    inverted_ = word(params, "colormap", "") == "inverted";
    if (lut == nullptr && level_.empty()) {
      const auto [least, most] = image.frame.dtype == uint8 ? Point{0, 255} : usual_window(image);
      level_ = {(least + most) / 2 + (linear_ ? 0.5 : 0), most - least + (linear_ ? 1 : 0)};
    }
  }

  Colour operator()(double value) const {
    if (lut_ != nullptr && level_.empty()) {
      return entry_near(value - first_);
    }
    const double centre = level_[0] - (linear_ ? 0.5 : 0);
    const double width = level_[1] - (linear_ ? 1 : 0);
    double t = width == 0 ? (value > centre ? 1 : 0)
               : sigmoid_ ? 1 / (1 + std::exp(-4 * (value - centre) / width))
                          : unit((value - centre) / width + 0.5);
    if (lut_ != nullptr) {
      return entry_near(t * static_cast<double>(lut_->frame.shape[0] - 1));
    }
    if (hot_) {
      return {255 * unit(3 * t), 255 * unit(3 * t - 1), 255 * unit(3 * t - 2), 255};
    }
    t = inverted_ ? 1 - t : t;
    return {255 * t, 255 * t, 255 * t, 255};
  }

 private:
  [[nodiscard]] Colour entry_near(double place) const {
    const Shape& shape = lut_->frame.shape;
    const double entry = std::clamp(std::floor(place + 0.5), 0.0, static_cast<double>(shape[0] - 1));
    Colour colour{0, 0, 0, 255};
    std::copy_n(&lut_->values<std::uint8_t>()[static_cast<std::size_t>(entry) * shape[1]], shape[1], colour.begin());
    return colour;
  }

  const Array* lut_;
  double first_;
  std::vector<double> level_;
  bool linear_, sigmoid_, hot_, inverted_;
};

struct Polygon {
  std::array<Point, 12> points{};
  int count = 0;

  /// The part where side * (coordinate - limit) >= 0.
  [[nodiscard]] Polygon cut(int axis, double limit, double side) const {
    Polygon kept;
    for (int n = 0; n < count; ++n) {
      const Point& a = points[n];
      const Point& b = points[(n + 1) % count];
      const double at_a = side * (a[axis] - limit);
      const double at_b = side * (b[axis] - limit);
      if (at_a >= 0) {
        kept.points[kept.count++] = a;
      }
      if (at_a * at_b < 0) {
        const double t = at_a / (at_a - at_b);
        kept.points[kept.count++] = {a[0] + t * (b[0] - a[0]), a[1] + t * (b[1] - a[1])};
      }
    }
    return kept;
  }

  [[nodiscard]] double area() const {
    double twice = 0;
    for (int n = 0; n < count; ++n) {
      twice += points[n][0] * points[(n + 1) % count][1] - points[n][1] * points[(n + 1) % count][0];
    }
    return std::abs(twice) / 2;
  }
};

/// Calls `tap(x, y, weight)` for the pixels under the parallelogram about (x, y) whose sides are `a` and `b`.
template <typename Tap>
void footprint_taps(double x, double y, const Point& a, const Point& b, const Tap& tap) {
  Polygon outline;
  for (const auto& [u, v] : {Point{-0.5, -0.5}, {0.5, -0.5}, {0.5, 0.5}, {-0.5, 0.5}}) {
    outline.points[outline.count++] = {u * a[0] + v * b[0], u * a[1] + v * b[1]};
  }
  const double whole = outline.area();
  const double reach_x = (std::abs(a[0]) + std::abs(b[0])) / 2;
  const double reach_y = (std::abs(a[1]) + std::abs(b[1])) / 2;
  const auto overlap = [](double from, double reach) { return std::min(from + 1, reach) - std::max(from, -reach); };
  for (auto row = static_cast<std::int64_t>(std::floor(y - reach_y)); row < y + reach_y; ++row) {
    for (auto column = static_cast<std::int64_t>(std::floor(x - reach_x)); column < x + reach_x; ++column) {
      const double left = column - x;
      const double top = row - y;
      const double area = a[1] == 0
                              ? overlap(left, reach_x) * overlap(top, reach_y)
                              : outline.cut(0, left, 1).cut(0, left + 1, -1).cut(1, top, 1).cut(1, top + 1, -1).area();
      tap(column, row, area / whole);
    }
  }
}

}  // namespace

Array view(const Array& image, const Array* lut, const Params& params) {
  const double aspect = numbers(params, "pixel_aspect", {1})[0];
  const Point pixel{std::max(1 / aspect, 1.0), std::max(aspect, 1.0)};
  const double w = static_cast<double>(image.frame.shape[1]) * pixel[0];
  const double h = static_cast<double>(image.frame.shape[0]) * pixel[1];
  const double shrink = std::min({1.0, 1600 / w, 1200 / h});
  const auto size =
      numbers(params, "size", {std::max(1.0, std::round(w * shrink)), std::max(1.0, std::round(h * shrink))});
  const auto centre = numbers(params, "center", {w / 2 / pixel[0], h / 2 / pixel[1]});
  const double zoom = numbers(params, "zoom", {std::min(size[0] / w, size[1] / h)})[0];
  const double angle = numbers(params, "rotate_deg", {0})[0] * std::numbers::pi / 180;
  const double cos = std::cos(angle);
  const double sin = std::sin(angle);
  const std::string filter = word(params, "filter", "auto");
  const bool nearest = filter == "nearest";
  const bool area = filter == "area" || (filter == "auto" && zoom < 1);
  const bool mix_values = word(params, "interpolate", "colors") == "values";
  const bool bgra = word(params, "format", "rgba") == "bgra";
  const bool flip = numbers(params, "flip_y", {0})[0] != 0;
  auto border = numbers(params, "border_color", {0, 0, 0});
  border.resize(4, 255);
  const Plane plane(image, word(params, "edge", "border"));
  const Palette palette(image, lut, params);

  Point across{cos / zoom / pixel[0], sin / zoom / pixel[1]};
  Point down{-sin / zoom / pixel[0], cos / zoom / pixel[1]};
  if (filter == "auto" && sin == 0) {
    across[0] = std::max(across[0], 1.0);
    down[1] = std::max(down[1], 1.0);
  }

  const auto width = static_cast<std::int64_t>(size[0]);
  const auto height = static_cast<std::int64_t>(size[1]);
  Array picture(float64, {height, width, 4});
  for (std::int64_t j = 0; j < height; ++j) {
    for (std::int64_t i = 0; i < width; ++i) {
      const double u = (i + 0.5 - size[0] / 2) / zoom;
      const double v = (j + 0.5 - size[1] / 2) / zoom;
      const double x = centre[0] + (u * cos - v * sin) / pixel[0];
      const double y = centre[1] + (u * sin + v * cos) / pixel[1];
      Colour sum{};
      double value_sum = 0;
      double value_weight = 0;
      const auto add = [&sum](const auto& colour, double weight) {
        for (std::size_t channel = 0; channel < 4; ++channel) {
          sum[channel] += weight * colour[channel];
        }
      };
      const auto tap = [&](std::int64_t column, std::int64_t row, double weight) {
        const double value = plane.at(column, row);
        if (std::isnan(value)) {
          add(border, weight);
        } else if (!mix_values) {
          add(palette(value), weight);
        } else if (weight > 0) {
          value_sum += weight * value;
          value_weight += weight;
        }
      };
      if (nearest) {
        tap(std::llround(std::floor(x)), std::llround(std::floor(y)), 1);
      } else if (area) {
        footprint_taps(x, y, across, down, tap);
      } else {
        const std::int64_t left = std::llround(std::floor(x - 0.5));
        const std::int64_t top = std::llround(std::floor(y - 0.5));
        for (const std::int64_t row : {top, top + 1}) {
          for (const std::int64_t column : {left, left + 1}) {
            tap(column, row, (1 - std::abs(column + 0.5 - x)) * (1 - std::abs(row + 0.5 - y)));
          }
        }
      }
      if (value_weight > 0) {
        add(palette(value_sum / value_weight), value_weight);
      }
      if (bgra) {
        std::swap(sum[0], sum[2]);
      }
      std::copy(sum.begin(), sum.end(), &picture.values<double>()[((flip ? height - 1 - j : j) * width + i) * 4]);
    }
  }
  return picture;
}

}  // namespace framering::oracle
