#include "tools/simulate/registration.hpp"

#include <algorithm>
#include <numbers>

namespace framering::simulate {
namespace {

/// Rises smoothly from 0 at -1 to 1 at 1.
double edge(double t) {
  const double u = std::clamp(t, -1.0, 1.0);
  return 0.5 + u * (0.75 - 0.25 * u * u);
}

/// Like a cosine of period 1, and much cheaper. The phase is above -64.
double wave(double phase) {
  const double positive = phase + 64;
  const double u = 4 * std::abs(positive - static_cast<int>(positive) - 0.5) - 1;
  return u * (1.5 - 0.5 * u * u);
}

/// About how far a point lies inside an ellipsoid.
double depth_mm(const Point& p, const Point& centre, const Point& radii) {
  double square = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double part = (p[axis] - centre[axis]) / radii[axis];
    square += part * part;
  }
  return (1 - std::sqrt(square)) * *std::min_element(radii.begin(), radii.end());
}

/// Scalp, skull, a folded brain with ventricles and a fissure, and air in the sinuses.
double head_at(const Point& p) {
  constexpr double edge_mm = 5;
  const auto [x, y, z] = p;
  const double depth = depth_mm(p, {0, 0, -6}, {72, 90, 70});
  if (depth < -edge_mm) {
    return 0;
  }
  const double lobes = wave(x / 67 + 0.3 * wave(z / 97)) * wave(y / 59 + 0.1) + wave(z / 49 + 0.3 * wave(y / 103));
  const double folds = wave(x / 29 + 0.3 * wave(y / 71)) * wave(y / 33 + 0.3 * wave(z / 63)) +
                       wave(z / 27 + 0.3 * wave(x / 57 + 0.2)) * wave((x + y) / 53 + 0.1);
  const double tissue = 800 + 110 * lobes + 140 * folds + 50 * wave((x - z) / 19) * wave(y / 15 + z / 47);
  const double fluid = std::max(edge(depth_mm({std::abs(x), y, z}, {13, -4, 4}, {9, 28, 12}) / edge_mm),
                                edge(1 - std::abs(x) / 3.5) * edge((z - 22) / edge_mm));
  const double brain = tissue + (1400 - tissue) * fluid;
  const double scalp = 450 * edge(depth / edge_mm) - 200 * edge((depth - 8) / edge_mm);
  const double air = edge(depth_mm({std::abs(x), y, z}, {17, 58, -38}, {19, 30, 22}) / edge_mm);
  return (scalp + (brain - 250) * edge((depth - 13) / edge_mm)) * (1 - air);
}

/// The standard distributions differ between libraries, and a seed must mean the same everywhere.
double uniform(std::mt19937& random) { return (static_cast<double>(random()) + 0.5) / 4294967296.0; }

}  // namespace

Point map_point(const Geometry& map, const Point& point) {
  const auto row = [&](std::size_t i) {
    return map.matrix[i] * point[0] + map.matrix[i + 1] * point[1] + map.matrix[i + 2] * point[2] + map.matrix[i + 3];
  };
  return {row(0), row(4), row(8)};
}

Geometry compose(const Geometry& second, const Geometry& first) {
  Geometry product;
  for (std::size_t n = 0; n < 12; ++n) {
    product.matrix[n] = n % 4 == 3 ? second.matrix[n] : 0;
    for (std::size_t k = 0; k < 3; ++k) {
      product.matrix[n] += second.matrix[n / 4 * 4 + k] * first.matrix[4 * k + n % 4];
    }
  }
  return product;
}

Geometry invert(const Geometry& map) {
  const auto at = [&](std::size_t i, std::size_t j) { return map.matrix[i % 3 * 4 + j % 3]; };
  const auto cofactor = [&](std::size_t i, std::size_t j) {
    return at(i + 1, j + 1) * at(i + 2, j + 2) - at(i + 1, j + 2) * at(i + 2, j + 1);
  };
  const double determinant = at(0, 0) * cofactor(0, 0) + at(0, 1) * cofactor(0, 1) + at(0, 2) * cofactor(0, 2);
  Geometry linear;
  for (std::size_t n = 0; n < 9; ++n) {
    linear.matrix[n / 3 * 4 + n % 3] = cofactor(n % 3, n / 3) / determinant;
  }
  return compose(linear, {{1, 0, 0, -map.matrix[3], 0, 1, 0, -map.matrix[7], 0, 0, 1, -map.matrix[11]}});
}

Geometry HeadPose::about(const Point& centre) const {
  Geometry map = Geometry::from_spacing(scale[0], scale[1], scale[2]);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double angle = angles_deg[axis] * std::numbers::pi / 180;
    const std::size_t i = (axis + 1) % 3;
    const std::size_t j = (axis + 2) % 3;
    Geometry turn;
    turn.matrix[4 * i + i] = turn.matrix[4 * j + j] = std::cos(angle);
    turn.matrix[4 * j + i] = std::sin(angle);
    turn.matrix[4 * i + j] = -std::sin(angle);
    map = compose(turn, map);
  }
  const Point moved = map_point(map, centre);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    map.matrix[4 * axis + 3] = centre[axis] - moved[axis] + shift_mm[axis];
  }
  return map;
}

HeadPose random_pose(std::mt19937& random, double shift_mm, double angle_deg, double scale) {
  HeadPose pose;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    pose.shift_mm[axis] = shift_mm * (2 * uniform(random) - 1);
    pose.angles_deg[axis] = angle_deg * (2 * uniform(random) - 1);
    pose.scale[axis] = 1 + scale * (2 * uniform(random) - 1);
  }
  return pose;
}

Frame centred_grid(const Shape& shape, const Point& spacing_mm) {
  const Geometry spaced = Geometry::from_spacing(spacing_mm[0], spacing_mm[1], spacing_mm[2]);
  const auto [x, y, z] = centre_of({float32, shape, spaced});
  return {float32, shape, compose(HeadPose{{-x, -y, -z}}.about(), spaced)};
}

Point centre_of(const Frame& frame) {
  const auto middle = [&](int axis) { return static_cast<double>(frame.shape[axis] - 1) / 2; };
  return map_point(frame.geometry.value_or(Geometry{}), {middle(2), middle(1), middle(0)});
}

Array scan_head(const Frame& frame, const Geometry& motion) {
  const Geometry to_head = compose(invert(motion), frame.geometry.value_or(Geometry{}));
  Array volume(frame);
  float* value = volume.values<float>().data();
  for (int z = 0; z < frame.shape[0]; ++z) {
    for (int y = 0; y < frame.shape[1]; ++y) {
      for (int x = 0; x < frame.shape[2]; ++x) {
        *value++ = static_cast<float>(head_at(map_point(to_head, {1.0 * x, 1.0 * y, 1.0 * z})));
      }
    }
  }
  return volume;
}

Array degrade(Array volume, double noise, double shading, int axis, std::mt19937& random) {
  const std::span<float> values = volume.values<float>();
  double sum = 0;
  double count = 0;
  for (const float value : values) {
    sum += value > 200 ? value : 0;
    count += value > 200 ? 1 : 0;
  }
  const double deviation = noise * sum / std::max(count, 1.0);
  const Shape& shape = volume.frame.shape;
  const auto length = static_cast<std::size_t>(shape[2 - axis]);
  const auto stride = static_cast<std::size_t>(axis == 0 ? 1 : axis == 1 ? shape[2] : shape[2] * shape[1]);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double place = static_cast<double>(i / stride % length) / static_cast<double>(length - 1);
    const float radius = std::sqrt(-2 * std::log(static_cast<float>(uniform(random))));
    const float normal = radius * std::cos(static_cast<float>(2 * std::numbers::pi * uniform(random)));
    values[i] = static_cast<float>(values[i] * (1 + shading * (2 * place - 1)) + deviation * normal);
  }
  return volume;
}

Array to_int16(const Array& volume) {
  Array rounded(Frame{int16, volume.frame.shape, volume.frame.geometry});
  std::ranges::transform(volume.values<float>(), rounded.values<std::int16_t>().begin(),
                         [](float value) { return static_cast<std::int16_t>(std::lround(value)); });
  return rounded;
}

}  // namespace framering::simulate
