// `color_doppler` and `power_doppler`: the lag-one autocorrelation and the power along an ensemble.
#pragma once

#include "kernels/ultrasound/bmode.hpp"

namespace framering::ultrasound {

/// The input of every Doppler stage: complex64 [frames, pixels].
struct Ensemble {
  int frames = 1;
  int pixels = 1;
};

/// Checks the input of a Doppler stage at open.
Ensemble describe_ensemble(const PlanContext& context, int least_frames);

/// Takes on the size that a live grid gives the input.
Status follow_ensemble(const Frame& input, Ensemble& ensemble);

struct alignas(16) Moments {
  Complex correlation;
  float power;
};

struct SmoothingAxis {
  int extent = 1;
  /// In pixels.
  int stride = 1;
};

struct Doppler {
  static constexpr int max_smooth = 63;

  Ensemble ensemble;
  /// Only the mean power is wanted.
  bool power_only = false;
  std::vector<float> window;
  int axis_count = 0;
  std::array<SmoothingAxis, 3> axes{};
  float velocity_per_radian = 0;
};

/// Where one job's results go; null if they are not wanted.
struct FlowMaps {
  float* velocity;
  float* power;
  float* variance;
};

struct FlowBuffers {
  Buffer velocity;
  Buffer power;
  Buffer variance;

  [[nodiscard]] FRAMERING_HD FlowMaps job(int index) const {
    return {velocity.data == nullptr ? nullptr : velocity.job<float>(index),
            power.data == nullptr ? nullptr : power.job<float>(index),
            variance.data == nullptr ? nullptr : variance.job<float>(index)};
  }
};

FRAMERING_HD Moments smooth_at(const Moments* moments, int pixel, SmoothingAxis axis, const float* window, int taps) {
  const int centre = pixel / axis.stride % axis.extent;
  Moments sum{};
  for (int tap = 0; tap < taps; ++tap) {
    int at = centre + tap - taps / 2;
    while (at < 0 || at >= axis.extent) {
      at = at < 0 ? -1 - at : 2 * axis.extent - 1 - at;
    }
    const Moments value = moments[pixel + (at - centre) * axis.stride];
    sum.correlation.re += window[tap] * value.correlation.re;
    sum.correlation.im += window[tap] * value.correlation.im;
    sum.power += window[tap] * value.power;
  }
  return sum;
}

/// Where there is no signal, all three are 0.
FRAMERING_HD void store_flow(const FlowMaps& maps, int pixel, Moments moments, int frames, float velocity_per_radian) {
  const bool silent = moments.power == 0;
  if (maps.velocity != nullptr) {
    maps.velocity[pixel] = silent ? 0 : velocity_per_radian * atan2f(moments.correlation.im, moments.correlation.re);
  }
  if (maps.power != nullptr) {
    maps.power[pixel] = moments.power;
  }
  if (maps.variance != nullptr) {
    maps.variance[pixel] =
        silent ? 0 : 1 - magnitude_of(moments.correlation) / (static_cast<float>(frames - 1) * moments.power);
  }
}

Kernel color_doppler_kernel();
Kernel power_doppler_kernel();

std::unique_ptr<Runner> make_doppler_cpu(const Doppler& doppler, Setup& setup);
std::unique_ptr<Runner> make_doppler_cuda(const Doppler& doppler, Setup& setup);

}  // namespace framering::ultrasound
