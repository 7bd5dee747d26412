#include "tools/simulate/ultrasound.hpp"

#include <numbers>
#include <random>

namespace framering::simulate {
namespace {

using std::numbers::pi;

constexpr double radians_per_degree = pi / 180;
constexpr double phantom_pitch = 0.3e-3;

double distance(const Position& a, const Scatterer& b) {
  return std::sqrt((a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y) + (a.z - b.z) * (a.z - b.z));
}

/// Adds copies of the pulse to a trace at any time, from a table of finely shifted ones.
class Pulse {
 public:
  explicit Pulse(const Scanner& scanner) : scanner_(scanner) {
    const double sigma_s = std::sqrt(2 * std::log(2.0)) / (pi * scanner.bandwidth * scanner.fc);
    half_ = static_cast<int>(std::ceil(4 * sigma_s * scanner.fs)) + 1;
    for (int shift = 0; shift < shifts; ++shift) {
      for (int n = -half_; n < half_; ++n) {
        const double t = (n - (shift + 0.5) / shifts) / scanner.fs;
        table_.push_back(
            static_cast<float>(std::exp(-t * t / (2 * sigma_s * sigma_s)) * std::cos(2 * pi * scanner.fc * t)));
      }
    }
  }

  void add(float* trace, double time_s, float amplitude) const {
    const double position = (time_s - scanner_.t0) * scanner_.fs + half_;
    if (!(position >= 0 && position < scanner_.samples + 2 * half_)) {
      return;
    }
    const auto fine = static_cast<std::int64_t>(position * shifts);
    const int first = static_cast<int>(fine / shifts) - 2 * half_;
    const float* shape = table_.data() + fine % shifts * 2 * half_;
    const int end = std::min(2 * half_, scanner_.samples - first);
    for (int n = std::max(-first, 0); n < end; ++n) {
      trace[first + n] += amplitude * shape[n];
    }
  }

 private:
  /// Rounding a delay to these leaves noise 65 dB below the echoes, so blood shows under strong tissue.
  static constexpr int shifts = 1024;

  const Scanner& scanner_;
  int half_;
  std::vector<float> table_;
};

/// A scatterer that a wave reaches at this time.
struct Echo {
  Scatterer source;
  double time_s;
};

std::vector<float> record(const Scanner& scanner, const std::vector<Echo>& echoes) {
  const Pulse pulse(scanner);
  const double slowness = 1 / scanner.c;
  std::vector<float> rf(scanner.elements.size() * static_cast<std::size_t>(scanner.samples));
  float* trace = rf.data();
  for (const Position& element : scanner.elements) {
    for (const auto& [source, time_s] : echoes) {
      const double range = distance(element, source);
      const double cosine = scanner.directional ? source.z / range : 1;
      pulse.add(trace, time_s + range * slowness,
                static_cast<float>(source.amplitude * cosine * cosine * cosine * cosine));
    }
    trace += scanner.samples;
  }
  return rf;
}

/// The same numbers with every standard library.
class Dice {
 public:
  double between(double least, double most) { return least + (most - least) * 0x1p-32 * static_cast<double>(bits_()); }

 private:
  std::mt19937 bits_;
};

Recording digitise(const Scanner& scanner, const std::vector<float>& rf, const Shape& shape) {
  const auto [least, most] = std::ranges::minmax(rf);
  const float gain = 30000 / std::max(-least, most);
  Array samples(int16, shape);
  std::ranges::transform(rf, samples.values<std::int16_t>().begin(),
                         [gain](float value) { return static_cast<std::int16_t>(std::lrint(gain * value)); });
  return {samples,
          {{"fs", scanner.fs}, {"fc", scanner.fc}, {"c", scanner.c}, {"t0", scanner.t0}, {"pitch", phantom_pitch}}};
}

}  // namespace

std::vector<Position> linear_array(int elements, double pitch) { return matrix_array(elements, 1, pitch); }

std::vector<Position> convex_array(int elements, double pitch, double radius) {
  std::vector<Position> positions = linear_array(elements, pitch);
  for (Position& at : positions) {
    at = {radius * std::sin(at.x / radius), 0, radius * (std::cos(at.x / radius) - 1)};
  }
  return positions;
}

std::vector<Position> matrix_array(int columns, int rows, double pitch) {
  std::vector<Position> positions;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      positions.push_back({(column - (columns - 1) / 2.0) * pitch, (row - (rows - 1) / 2.0) * pitch, 0});
    }
  }
  return positions;
}

std::vector<float> plane_wave(const Scanner& scanner, double angle_deg, const std::vector<Scatterer>& scatterers) {
  const double sine = std::sin(angle_deg * radians_per_degree);
  const double cosine = std::cos(angle_deg * radians_per_degree);
  std::vector<Echo> echoes;
  echoes.reserve(scatterers.size());
  for (const Scatterer& scatterer : scatterers) {
    echoes.push_back({scatterer, (scatterer.x * sine + scatterer.z * cosine) / scanner.c});
  }
  return record(scanner, echoes);
}

std::vector<float> fire(const Scanner& scanner, const std::vector<double>& delays_s,
                        const std::vector<Scatterer>& scatterers) {
  std::vector<Echo> echoes;
  for (const Scatterer& scatterer : scatterers) {
    for (std::size_t element = 0; element < scanner.elements.size(); ++element) {
      echoes.push_back({scatterer, delays_s.at(element) + distance(scanner.elements[element], scatterer) / scanner.c});
    }
  }
  return record(scanner, echoes);
}

Recording cyst_phantom(const std::vector<double>& angles_deg) {
  const Scanner scanner{.elements = linear_array(128, phantom_pitch), .samples = 1280, .directional = true};
  constexpr int speckle_scatterers = 24000;
  Dice dice;
  std::vector<Scatterer> scatterers;
  for (int i = 0; i < speckle_scatterers; ++i) {
    const Scatterer drawn{dice.between(-0.018, 0.018), 0, dice.between(0.004, 0.041), dice.between(-1, 1)};
    if (std::hypot(drawn.x + 0.008, drawn.z - 0.020) > 0.0045) {
      scatterers.push_back(drawn);
      scatterers.back().amplitude *= std::hypot(drawn.x - 0.009, drawn.z - 0.020) < 0.003 ? 3.5 : 1;
    }
  }
  for (const double step : {-2, -1, 0, 1, 2}) {
    scatterers.push_back({0.001, 0, 0.019 + 0.005 * step, 25});
    scatterers.push_back({0.001 + 0.005 * step, 0, 0.034, 25});
  }
  std::vector<float> rf;
  for (const double angle : angles_deg) {
    const std::vector<float> transmit = plane_wave(scanner, angle, scatterers);
    rf.insert(rf.end(), transmit.begin(), transmit.end());
  }
  const Shape frame{128, scanner.samples};
  Recording recording =
      digitise(scanner, rf, angles_deg.size() == 1 ? frame : frame.with_first(std::ssize(angles_deg)));
  recording.params.insert({{"angles_deg", angles_deg}, {"x", {-0.0175, 0.0175, 512}}, {"z", {0.005, 0.040, 512}}});
  return recording;
}

Recording flow_phantom(const Vessel& vessel) {
  Scanner scanner{.elements = linear_array(vessel.elements, phantom_pitch), .bandwidth = 0.3, .directional = true};
  const double top = vessel.depth - vessel.height / 2;
  const double bottom = vessel.depth + vessel.height / 2;
  scanner.t0 = 2 * top / scanner.c - 2e-6;
  scanner.samples = static_cast<int>((2.1 * bottom / scanner.c + 2e-6 - scanner.t0) * scanner.fs);

  // Scatterers to a square metre: several in each resolution cell.
  constexpr double density = 15e6;
  const double length =
      std::hypot(vessel.width, vessel.height) + 2 * std::abs(vessel.speed) * vessel.ensemble / vessel.prf;
  const Position way{std::cos(vessel.angle_deg * radians_per_degree), 0,
                     -std::sin(vessel.angle_deg * radians_per_degree)};
  Dice dice;
  std::vector<Scatterer> scatterers;
  std::vector<Position> velocities;
  for (int i = 0; i < density * vessel.width * vessel.height; ++i) {
    scatterers.push_back({dice.between(-0.5, 0.5) * vessel.width, 0, dice.between(top, bottom),
                          dice.between(-1, 1) * std::pow(10, vessel.tissue_db / 20)});
    velocities.push_back({0, 0, -vessel.tissue_speed * (1 + 2 * scatterers.back().x / vessel.width)});
  }
  for (int i = 0; i < density * length * 2 * vessel.radius; ++i) {
    const double along = dice.between(-0.5, 0.5) * length;
    const double across = dice.between(-1, 1);
    scatterers.push_back({along * way.x - across * vessel.radius * way.z, 0,
                          vessel.depth + along * way.z + across * vessel.radius * way.x, dice.between(-1, 1)});
    const double speed = vessel.speed * (vessel.parabolic ? 1 - across * across : 1);
    velocities.push_back({speed * way.x, 0, speed * way.z});
  }

  std::vector<float> rf;
  for (int frame = 0; frame < vessel.ensemble; ++frame) {
    const std::vector<float> echoes = plane_wave(scanner, 0, scatterers);
    rf.insert(rf.end(), echoes.begin(), echoes.end());
    for (std::size_t i = 0; i < scatterers.size(); ++i) {
      scatterers[i].x += velocities[i].x / vessel.prf;
      scatterers[i].z += velocities[i].z / vessel.prf;
    }
  }
  Recording recording = digitise(scanner, rf, {vessel.ensemble, vessel.elements, scanner.samples});
  const auto count = [](double extent) { return static_cast<int>(std::lround(extent / 5e-5)) + 1; };
  recording.params.insert({{"prf", vessel.prf},
                           {"bandwidth", 0.6},
                           {"x", {-vessel.width / 2, vessel.width / 2, count(vessel.width)}},
                           {"z", {top, bottom, count(vessel.height)}}});
  return recording;
}

}  // namespace framering::simulate
