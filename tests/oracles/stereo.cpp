#include "tests/oracles/stereo.hpp"

#include <bitset>
#include <cmath>

namespace framering::oracle {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

template <typename Visit>
void for_each_pixel(const Picture& picture, const Visit& visit) {
  for (int y = 0; y < picture.height; ++y) {
    for (int x = 0; x < picture.width; ++x) {
      visit(x, y);
    }
  }
}

template <typename Term>
double window_mean(int radius, const Term& term) {
  double sum = 0;
  for (int dy = -radius; dy <= radius; ++dy) {
    for (int dx = -radius; dx <= radius; ++dx) {
      sum += term(dx, dy);
    }
  }
  return sum / ((2 * radius + 1) * (2 * radius + 1));
}

/// A cost for each pixel and candidate.
class Volume {
 public:
  Volume(const Picture& picture, int disparities)
      : width_(picture.width), costs_(picture.values.size() * disparities), count_(disparities) {}
  std::span<double> at(int x, int y) { return {&costs_[(static_cast<std::size_t>(y) * width_ + x) * count_], count_}; }

 private:
  int width_;
  std::vector<double> costs_;
  std::size_t count_;
};

Volume correlation_costs(const Picture& left, const Picture& right, const StereoOptions& options) {
  const WindowStats of_left = window_stats(left, options.radius);
  const WindowStats of_right = window_stats(right, options.radius);
  Volume volume(left, options.disparities);
  for_each_pixel(left, [&](int x, int y) {
    for (int k = 0; k < options.disparities; ++k) {
      const int other = x - options.min_disparity - k;
      const double left_mean = of_left.mean.at(x, y);
      const double right_mean = of_right.mean.at(other, y);
      const double covariance = window_mean(options.radius, [&](int dx, int dy) {
        return (left.at(x + dx, y + dy) - left_mean) * (right.at(other + dx, y + dy) - right_mean);
      });
      const double deviations = of_left.deviation.at(x, y) * of_right.deviation.at(other, y);
      volume.at(x, y)[k] = deviations > 0 ? 1 - covariance / deviations : 1;
    }
  });
  return volume;
}

/// 5.5 over the mean step between neighbours in a row, at 4096 scattered places, the largest fiftieth cut down.
double units_per_grey(const Picture& picture) {
  constexpr double plastic = 1.32471795724474602596;
  std::vector<double> steps;
  for (int sample = 0; sample < 4096; ++sample) {
    const auto x = static_cast<int>(std::fmod(sample / plastic, 1) * picture.width);
    const auto y = static_cast<int>(std::fmod(sample / (plastic * plastic), 1) * picture.height);
    if (const double step = std::abs(picture.at(x + 1, y) - picture.at(x, y)); step > 0) {
      steps.push_back(step);
    }
  }
  std::sort(steps.begin(), steps.end());
  double sum = 0;
  for (const double step : steps) {
    sum += std::min(step, steps[steps.size() - 1 - steps.size() / 50]);
  }
  return steps.empty() ? 0 : 5.5 * static_cast<double>(steps.size()) / sum;
}

struct Feature {
  std::bitset<25> darker;
  double slope = 0;
};

std::vector<Feature> features_of(const Picture& picture) {
  const double units = units_per_grey(picture);
  std::vector<Feature> features;
  for_each_pixel(picture, [&](int x, int y) {
    Feature& feature = features.emplace_back();
    for (int tap = 0; tap < 25; ++tap) {
      feature.darker[tap] = picture.at(x + tap % 5 - 2, y + tap / 5 - 2) < picture.at(x, y);
    }
    feature.slope = std::clamp(std::round((picture.at(x + 1, y) - picture.at(x - 1, y)) * units), -127.0, 127.0);
  });
  return features;
}

Volume census_costs(const Picture& left, const Picture& right, const StereoOptions& options) {
  const std::vector<Feature> of_left = features_of(left);
  const std::vector<Feature> of_right = features_of(right);
  Volume volume(left, options.disparities);
  for_each_pixel(left, [&](int x, int y) {
    for (int k = 0; k < options.disparities; ++k) {
      const int other = x - options.min_disparity - k;
      volume.at(x, y)[k] = 10;
      if (other >= 0 && other < left.width) {
        const Feature& a = of_left[y * left.width + x];
        const Feature& b = of_right[y * left.width + other];
        volume.at(x, y)[k] =
            static_cast<double>((a.darker ^ b.darker).count()) + std::min(std::abs(a.slope - b.slope), 7.0);
      }
    }
  });
  return volume;
}

void carry_on(std::span<const double> before, double p1, double p2, std::span<double> here) {
  const double lowest = *std::min_element(before.begin(), before.end());
  for (std::size_t k = 0; k < here.size(); ++k) {
    const double beside = std::min(k > 0 ? before[k - 1] : infinity, k + 1 < here.size() ? before[k + 1] : infinity);
    here[k] += std::min({before[k], beside + p1, lowest + p2}) - lowest;
  }
}

Volume semi_global_costs(const Picture& left, const Picture& right, const StereoOptions& options) {
  constexpr std::array<std::array<int, 2>, 8> directions{
      {{1, 0}, {0, 1}, {-1, 0}, {0, -1}, {1, 1}, {1, -1}, {-1, 1}, {-1, -1}}};
  const Volume costs = census_costs(left, right, options);
  const double units = units_per_grey(left);
  Volume sums(left, options.disparities);
  Volume along = costs;
  for (int path = 0; path < options.paths; ++path) {
    const int dx = directions[path][0];
    const int dy = directions[path][1];
    along = costs;
    for_each_pixel(left, [&](int column, int row) {
      const int x = dx < 0 ? left.width - 1 - column : column;
      const int y = dy < 0 ? left.height - 1 - row : row;
      if (column >= std::abs(dx) && row >= std::abs(dy)) {
        const double step = std::abs(left.at(x, y) - left.at(x - dx, y - dy)) * units;
        const double p2 = std::max<double>(options.p1, std::floor(options.p2 / (1 + step / 8)));
        carry_on(along.at(x - dx, y - dy), options.p1, p2, along.at(x, y));
      }
      for (int k = 0; k < options.disparities; ++k) {
        sums.at(x, y)[k] += along.at(x, y)[k];
      }
    });
  }
  return sums;
}

StereoResult choose(Volume& volume, const Picture& left, const StereoOptions& options) {
  const auto cost = [&](int x, int y, int k) {
    const int other = x - options.min_disparity - k;
    const bool exists = k >= 0 && k < options.disparities && std::min(x, other) >= 0 && std::max(x, other) < left.width;
    return exists ? volume.at(x, y)[k] : infinity;
  };
  const auto cheapest = [&](const auto& cost_of) {
    int best = 0;
    for (int k = 1; k < options.disparities; ++k) {
      best = cost_of(k) < cost_of(best) ? k : best;
    }
    return best;
  };
  const Picture deviation = window_stats(left, options.zncc ? options.radius : 4).deviation;
  StereoResult result{{left.width, left.height, not_a_number}, {left.width, left.height}};
  for_each_pixel(left, [&](int x, int y) {
    const int best = cheapest([&](int k) { return cost(x, y, k); });
    if (cost(x, y, best) == infinity || deviation.at(x, y) == 0) {
      return;
    }
    double second = infinity;
    for (int k = 0; k < options.disparities; ++k) {
      second = std::abs(k - best) > 1 ? std::min(second, cost(x, y, k)) : second;
    }
    result.confidence(x, y) = second > 0 ? 1 - cost(x, y, best) / second : 0;
    const int from_right = cheapest([&](int k) { return cost(x - best + k, y, k); });
    if (result.confidence(x, y) < options.uniqueness - 1e-12 || (options.lr_check && std::abs(from_right - best) > 1)) {
      return;
    }
    const double fall = cost(x, y, best - 1) - cost(x, y, best);
    const double rise = cost(x, y, best + 1) - cost(x, y, best);
    const double shift = (fall - rise) / (2 * (options.zncc ? fall + rise : std::max(fall, rise)));
    result.disparity(x, y) = options.min_disparity + best + (fall + rise < infinity ? shift : 0);
  });
  return result;
}

Picture median_filtered(const Picture& picture) {
  Picture filtered = picture;
  for_each_pixel(picture, [&](int x, int y) {
    std::vector<double> valid;
    for (int row = std::max(y - 1, 0); row <= std::min(y + 1, picture.height - 1); ++row) {
      for (int column = std::max(x - 1, 0); column <= std::min(x + 1, picture.width - 1); ++column) {
        if (!std::isnan(picture.at(column, row))) {
          valid.push_back(picture.at(column, row));
        }
      }
    }
    std::sort(valid.begin(), valid.end());
    filtered(x, y) = std::isnan(picture.at(x, y)) ? not_a_number : valid[(valid.size() - 1) / 2];
  });
  return filtered;
}

Picture filled(const Picture& picture) {
  Picture result = picture;
  for_each_pixel(picture, [&](int x, int y) {
    const auto nearest = [&](int step) {
      int column = x;
      while (column >= 0 && column < picture.width && std::isnan(picture.at(column, y))) {
        column += step;
      }
      return picture.at(column, y);
    };
    result(x, y) = std::fmin(nearest(-1), nearest(1));
  });
  return result;
}

}  // namespace

Picture grey_of(const Array& image, bool blue_first) {
  const Shape& shape = image.frame.shape;
  Picture grey(static_cast<int>(shape[1]), static_cast<int>(shape[0]));
  visit_as<std::uint8_t, std::uint16_t, float>(image.frame.dtype, [&](auto type) {
    const auto values = image.values<decltype(type)>();
    for (std::size_t pixel = 0; pixel < grey.values.size(); ++pixel) {
      if (shape.rank() == 2) {
        grey.values[pixel] = values[pixel];
      } else {
        const auto* colour = &values[pixel * shape[2]];
        grey.values[pixel] =
            (30.0 * colour[blue_first ? 2 : 0] + 59.0 * colour[1] + 11.0 * colour[blue_first ? 0 : 2]) / 100;
      }
    }
  });
  return grey;
}

WindowStats window_stats(const Picture& grey, int radius) {
  WindowStats stats{grey, grey};
  for_each_pixel(grey, [&](int x, int y) {
    // Relative to the centre, so that a flat window gives exactly 0.
    const auto relative = [&](int dx, int dy) { return grey.at(x + dx, y + dy) - grey.at(x, y); };
    const double mean = window_mean(radius, relative);
    stats.mean(x, y) += mean;
    stats.deviation(x, y) = std::sqrt(window_mean(radius, [&](int dx, int dy) {
      const double difference = relative(dx, dy) - mean;
      return difference * difference;
    }));
  });
  return stats;
}

StereoResult stereo(const Picture& left, const Picture& right, const StereoOptions& options) {
  Volume volume = options.zncc ? correlation_costs(left, right, options) : semi_global_costs(left, right, options);
  StereoResult result = choose(volume, left, options);
  result.disparity = median_filtered(result.disparity);
  if (options.fill) {
    result.disparity = filled(result.disparity);
  }
  return result;
}

}  // namespace framering::oracle
