#include "tests/oracles/registration.hpp"

#include <algorithm>
#include <numbers>

namespace framering::oracle {
namespace {

using Complex = std::complex<double>;
using Voxel = std::array<int, 3>;
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

template <typename Visit>
void each_voxel(const Volume& volume, const Visit& visit) {
  std::size_t index = 0;
  for (int z = 0; z < volume.size[2]; ++z) {
    for (int y = 0; y < volume.size[1]; ++y) {
      for (int x = 0; x < volume.size[0]; ++x) {
        visit(index++, Voxel{x, y, z});
      }
    }
  }
}

simulate::Point point_of(const Voxel& voxel) { return {1.0 * voxel[0], 1.0 * voxel[1], 1.0 * voxel[2]}; }

std::size_t stride_of(const Volume& volume, int axis) { return volume.index(axis == 0, axis == 1, axis == 2); }

/// A tap past the volume's end reads `beyond`, or the edge voxel if there is no such value.
template <typename Tap>
std::vector<Tap> convolve(const Volume& grid, const std::vector<double>& values, int axis, const std::vector<Tap>& taps,
                          std::optional<double> beyond) {
  const int radius = static_cast<int>(taps.size() / 2);
  const std::size_t stride = stride_of(grid, axis);
  std::vector<Tap> result(values.size());
  each_voxel(grid, [&](std::size_t index, const Voxel& voxel) {
    const double* line = &values[index - voxel[axis] * stride];
    Tap sum = 0;
    for (int n = -radius; n <= radius; ++n) {
      const int at = std::clamp(voxel[axis] - n, 0, grid.size[axis] - 1);
      sum += taps[n + radius] * (beyond && at != voxel[axis] - n ? *beyond : line[at * stride]);
    }
    result[index] = sum;
  });
  return result;
}

std::vector<double> gaussian(double sigma, int radius) {
  std::vector<double> taps;
  double sum = 0;
  for (int n = -radius; n <= radius; ++n) {
    sum += taps.emplace_back(std::exp(-n * n / (2 * sigma * sigma)));
  }
  for (double& tap : taps) {
    tap /= sum;
  }
  return taps;
}

std::vector<Complex> quadrature_response(const Volume& volume, int axis) {
  const std::vector<double> g = gaussian(1.3, 3);
  const auto carrier = [](int n) { return std::polar(1.0, std::numbers::pi * n / 3); };
  Complex dc = 0;
  for (int n = -3; n <= 3; ++n) {
    dc += g[n + 3] * carrier(n);
  }
  std::vector<Complex> gabor;
  for (int n = -3; n <= 3; ++n) {
    gabor.push_back(g[n + 3] * (carrier(n) - dc));
  }
  std::vector<double> smooth = convolve(volume, volume.values, (axis + 1) % 3, g, not_a_number);
  smooth = convolve(volume, smooth, (axis + 2) % 3, g, not_a_number);
  return convolve(volume, smooth, axis, gabor, not_a_number);
}

/// The weight of a sample at distance d, which is at most 2.
double weight_of(Interpolant interpolant, double d) {
  switch (interpolant) {
    case Interpolant::linear:
      return std::max(1 - d, 0.0);
    case Interpolant::catmull_rom:
      return d < 1 ? 1.5 * d * d * d - 2.5 * d * d + 1 : -0.5 * d * d * d + 2.5 * d * d - 4 * d + 2;
    case Interpolant::lagrange:
      return d < 1 ? (d + 1) * (d - 1) * (d - 2) / 2 : (1 - d) * (d - 2) * (d - 3) / 6;
    default:
      return d < 1 ? 2.0 / 3 - d * d + d * d * d / 2 : (2 - d) * (2 - d) * (2 - d) / 6;
  }
}

double sample(const Volume& volume, const simulate::Point& p, Interpolant interpolant, double outside) {
  std::array<std::array<double, 4>, 3> weights{};
  std::array<std::array<int, 4>, 3> at{};
  for (int axis = 0; axis < 3; ++axis) {
    if (p[axis] < -0.5 || p[axis] > volume.size[axis] - 0.5) {
      return outside;
    }
    for (int n = 0; n < 4; ++n) {
      const int place = static_cast<int>(std::floor(p[axis])) - 1 + n;
      weights[axis][n] = weight_of(interpolant, std::abs(p[axis] - place));
      at[axis][n] = std::clamp(place, 0, volume.size[axis] - 1);
    }
  }
  const int first = interpolant == Interpolant::linear ? 1 : 0;
  double sum = 0;
  for (int k = first; k < 4 - first; ++k) {
    for (int j = first; j < 4 - first; ++j) {
      for (int i = first; i < 4 - first; ++i) {
        sum +=
            weights[0][i] * weights[1][j] * weights[2][k] * volume.values[volume.index(at[0][i], at[1][j], at[2][k])];
      }
    }
  }
  return sum;
}

}  // namespace

Volume::Volume(const Array& array) : geometry(array.frame.geometry.value_or(Geometry{})) {
  for (int axis = 0; axis < 3; ++axis) {
    size[axis] = static_cast<int>(array.frame.shape[2 - axis]);
  }
  visit_real(array.frame.dtype,
             [&]<typename T>(T) { values.assign(array.values<T>().begin(), array.values<T>().end()); });
}

Array Volume::to_float32() const {
  Array array(Frame{float32, {size[2], size[1], size[0]}, geometry});
  std::copy(values.begin(), values.end(), array.values<float>().begin());
  return array;
}

Volume resample(const Volume& moving, const Volume& grid, const Geometry& matrix, Interpolant interpolant,
                double outside) {
  const Geometry warp = simulate::compose(simulate::invert(moving.geometry), simulate::compose(matrix, grid.geometry));
  Volume result = grid;
  each_voxel(grid, [&](std::size_t index, const Voxel& voxel) {
    result.values[index] = sample(moving, simulate::map_point(warp, point_of(voxel)), interpolant, outside);
  });
  return result;
}

Array move_subject(const Volume& volume, const Geometry& motion) {
  // The spline's coefficients: the inverse of the filter (1, 4, 1) / 6, cut off where it is below 1e-4.
  std::vector<double> inverse;
  for (int n = -7; n <= 7; ++n) {
    inverse.push_back(std::sqrt(3.0) * std::pow(std::sqrt(3.0) - 2, std::abs(n)));
  }
  Volume coefficients = volume;
  for (int axis = 0; axis < 3; ++axis) {
    coefficients.values = convolve(volume, coefficients.values, axis, inverse, std::nullopt);
  }
  return resample(coefficients, volume, simulate::invert(motion), Interpolant::b_spline, 0).to_float32();
}

Volume remove_shading(const Volume& volume) {
  std::vector<double> sums;
  std::vector<double> weights;
  double squares = 0;
  double magnitudes = 0;
  for (const double value : volume.values) {
    const double magnitude = sums.emplace_back(std::isnan(value) ? 0 : std::abs(value));
    weights.push_back(std::isnan(value) ? 0 : 1);
    squares += magnitude * magnitude;
    magnitudes += magnitude;
  }
  for (int axis = 0; axis < 3; ++axis) {
    sums = convolve(volume, sums, axis, gaussian(4, 10), 0.0);
    weights = convolve(volume, weights, axis, gaussian(4, 10), 0.0);
  }
  Volume result = volume;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    result.values[i] /= sums[i] / weights[i] + 0.15 * squares / magnitudes;
  }
  return result;
}

Responses respond(const Volume& volume) {
  return {quadrature_response(volume, 0), quadrature_response(volume, 1), quadrature_response(volume, 2)};
}

std::array<double, 60> phase_equations(const Responses& reference, const Volume& warped) {
  std::array<double, 60> equations{};
  for (int axis = 0; axis < 3; ++axis) {
    const std::vector<Complex>& q1 = reference[axis];
    const std::vector<Complex> q2 = quadrature_response(warped, axis);
    const std::size_t step = stride_of(warped, axis);
    each_voxel(warped, [&](std::size_t i, const Voxel& voxel) {
      if (voxel[axis] == 0 || voxel[axis] == warped.size[axis] - 1) {
        return;
      }
      const auto turn = [&](const std::vector<Complex>& q) {
        return q[i + step] * std::conj(q[i]) + q[i] * std::conj(q[i - step]);
      };
      const double gradient = std::arg(turn(q1) + turn(q2));
      if (std::isnan(gradient)) {
        return;
      }
      const double difference = std::arg(q1[i] * std::conj(q2[i]));
      const double certainty = std::abs(q1[i] * q2[i]) * std::pow(std::cos(difference / 2), 2);
      const auto centred = [&](int along) { return voxel[along] - (warped.size[along] - 1) / 2.0; };
      const std::array<double, 4> b{1, centred(0), centred(1), centred(2)};
      for (int row = 0; row < 4; ++row) {
        for (int column = 0; column < 4; ++column) {
          equations[20 * axis + 5 * row + column] += certainty * gradient * gradient * b[row] * b[column];
        }
        equations[20 * axis + 5 * row + 4] += certainty * gradient * difference * b[row];
      }
    });
  }
  return equations;
}

double rms_error(const Volume& head, const Geometry& found, const Geometry& truth) {
  const Geometry first = simulate::compose(found, head.geometry);
  Geometry apart = simulate::compose(truth, head.geometry);
  std::ranges::transform(first.matrix, apart.matrix, apart.matrix.begin(), std::minus{});
  double squares = 0;
  double count = 0;
  each_voxel(head, [&](std::size_t index, const Voxel& voxel) {
    if (head.values[index] > 200) {
      const auto [x, y, z] = simulate::map_point(apart, point_of(voxel));
      squares += x * x + y * y + z * z;
      count += 1;
    }
  });
  return std::sqrt(squares / count);
}

double correlation(const Volume& first, const Volume& second) {
  const auto sum = [&](const auto& term) {
    double total = 0;
    for (std::size_t i = 0; i < first.values.size(); ++i) {
      total += std::isnan(first.values[i] + second.values[i]) ? 0 : term(first.values[i], second.values[i]);
    }
    return total;
  };
  const double count = sum([](double, double) { return 1.0; });
  const double mean_a = sum([](double a, double) { return a; }) / count;
  const double mean_b = sum([](double, double b) { return b; }) / count;
  return sum([&](double a, double b) { return (a - mean_a) * (b - mean_b); }) /
         std::sqrt(sum([&](double a, double) { return (a - mean_a) * (a - mean_a); }) *
                   sum([&](double, double b) { return (b - mean_b) * (b - mean_b); }));
}

}  // namespace framering::oracle
