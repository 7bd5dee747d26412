// Google Benchmark on a rig: kernels alone, with their data on the device.
#pragma once

#include <benchmark/benchmark.h>

#include "tests/support/rig.hpp"

namespace framering::test {

/// The GPU if there is one, else the CPU. `FRAMERING_BACKEND=cpu` chooses the CPU.
inline Device& bench_device() {
  const char* chosen = std::getenv("FRAMERING_BACKEND");
  try {
    return device_for(chosen != nullptr && std::string_view(chosen) == "cpu" ? Backend::cpu : Backend::cuda);
  } catch (const Error&) {
    return device_for(Backend::cpu);
  }
}

/// Reports the median device time of the rig's last batch, from 9 timings of a few milliseconds of runs each, and
/// returns it in seconds. Register the benchmark with `->Apply(timed_by_rig)`.
inline double measure(benchmark::State& state, Rig& rig, const std::function<Params(int)>& live = {}) {
  constexpr double seconds_per_timing = 4e-3;
  const int repeats = std::clamp(static_cast<int>(seconds_per_timing / rig.seconds_per_batch(2, live)), 1, 200);
  std::array<double, 9> seconds{};
  for (double& timing : seconds) {
    timing = rig.seconds_per_batch(repeats, live);
  }
  std::sort(seconds.begin(), seconds.end());
  const double median = seconds[seconds.size() / 2];
  for ([[maybe_unused]] auto iteration : state) {
    state.SetIterationTime(median);
  }
  state.SetLabel(bench_device().info().name);
  return median;
}

inline void timed_by_rig(benchmark::internal::Benchmark* benchmark) {
  benchmark->UseManualTime()->Iterations(1)->Unit(benchmark::kMicrosecond);
}

}  // namespace framering::test
