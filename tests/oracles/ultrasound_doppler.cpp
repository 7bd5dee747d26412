#include <numbers>
#include <numeric>

#include "tests/oracles/ultrasound.hpp"

namespace framering::oracle {
namespace {

using Complex = std::complex<double>;

Complex inner(const Signal& a, const Signal& b) {
  Complex sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    sum += std::conj(a[i]) * b[i];
  }
  return sum;
}

void remove_from(Signal& signal, const Signal& direction) {
  const Complex share = inner(direction, signal) / inner(direction, direction);
  for (std::size_t i = 0; i < signal.size(); ++i) {
    signal[i] -= share * direction[i];
  }
}

Signal smoothed(Signal image, const Shape& shape, int points) {
  std::vector<double> window;
  window.reserve(points);
  for (int i = 0; i < points; ++i) {
    window.push_back(points == 1 ? 1 : 0.54 - 0.46 * std::cos(2 * std::numbers::pi * i / (points - 1)));
  }
  const double sum = std::accumulate(window.begin(), window.end(), 0.0);
  std::int64_t stride = shape.count();
  for (const std::int64_t extent : shape) {
    stride /= extent;
    const Signal before = std::exchange(image, Signal(image.size()));
    for (std::int64_t pixel = 0; pixel < shape.count(); ++pixel) {
      const std::int64_t here = pixel / stride % extent;
      for (int i = 0; i < points; ++i) {
        const std::int64_t folded = (here + i - points / 2 + 2 * extent * points) % (2 * extent);
        image[pixel] += window[i] / sum * before[pixel + (std::min(folded, 2 * extent - 1 - folded) - here) * stride];
      }
    }
  }
  return image;
}

}  // namespace

Signal remove_polynomial(const Signal& ensemble, int frames, int order) {
  std::vector<Signal> basis;
  for (int degree = 0; degree <= order; ++degree) {
    Signal power;
    for (int frame = 0; frame < frames; ++frame) {
      power.emplace_back(std::pow(2.0 * frame / frames - 1, degree));
    }
    for (const Signal& earlier : basis) {
      remove_from(power, earlier);
    }
    basis.push_back(power);
  }
  const std::size_t pixels = ensemble.size() / frames;
  Signal filtered(ensemble.size());
  for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
    Signal series;
    for (int frame = 0; frame < frames; ++frame) {
      series.push_back(ensemble[frame * pixels + pixel]);
    }
    for (const Signal& polynomial : basis) {
      remove_from(series, polynomial);
    }
    for (int frame = 0; frame < frames; ++frame) {
      filtered[frame * pixels + pixel] = series[frame];
    }
  }
  return filtered;
}

// One-sided Jacobi: rotating pairs of frames until all are orthogonal leaves the spatial singular vectors.
Signal remove_strongest_components(const Signal& ensemble, int frames, int rank) {
  const auto pixels = std::ssize(ensemble) / frames;
  std::vector<Signal> rows;
  rows.reserve(frames);
  for (int frame = 0; frame < frames; ++frame) {
    rows.emplace_back(ensemble.begin() + frame * pixels, ensemble.begin() + (frame + 1) * pixels);
  }
  std::vector<Signal> vectors = rows;
  for (bool rotated = true; std::exchange(rotated, false);) {
    for (int p = 0; p < frames; ++p) {
      for (int q = p + 1; q < frames; ++q) {
        Signal& a = vectors[p];
        Signal& b = vectors[q];
        const Complex cross = inner(a, b);
        const double a_energy = inner(a, a).real();
        const double b_energy = inner(b, b).real();
        if (std::norm(cross) > 1e-20 * a_energy * b_energy) {
          rotated = true;
          const double angle = std::atan2(2 * std::abs(cross), a_energy - b_energy) / 2;
          const Complex sine = std::polar(1.0, -std::arg(cross)) * std::sin(angle);
          const double cosine = std::cos(angle);
          for (std::int64_t i = 0; i < pixels; ++i) {
            const Complex old = a[i];
            a[i] = cosine * old + sine * b[i];
            b[i] = cosine * b[i] - std::conj(sine) * old;
          }
        }
      }
    }
  }
  std::ranges::sort(vectors, std::greater(), [](const Signal& vector) { return inner(vector, vector).real(); });
  Signal filtered;
  for (Signal& row : rows) {
    for (int component = 0; component < rank; ++component) {
      remove_from(row, vectors[component]);
    }
    filtered.insert(filtered.end(), row.begin(), row.end());
  }
  return filtered;
}

Flow color_doppler(const Signal& ensemble, const Shape& shape, int smooth, double nyquist) {
  const auto frames = static_cast<double>(shape[0]);
  const auto pixels = static_cast<std::size_t>(shape.without_first().count());
  Signal correlation(pixels);
  Signal power(pixels);
  for (std::size_t i = 0; i < ensemble.size(); ++i) {
    correlation[i % pixels] += i < pixels ? 0 : ensemble[i] * std::conj(ensemble[i - pixels]);
    power[i % pixels] += std::norm(ensemble[i]) / frames;
  }
  correlation = smoothed(correlation, shape.without_first(), smooth);
  Flow flow{.power = smoothed(power, shape.without_first(), smooth)};
  for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
    flow.velocity.emplace_back(nyquist * std::arg(correlation[pixel]) / std::numbers::pi);
    flow.variance.push_back(1.0 - std::abs(correlation[pixel]) / ((frames - 1) * flow.power[pixel]));
  }
  return flow;
}

}  // namespace framering::oracle
