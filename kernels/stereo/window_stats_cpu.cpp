#include "kernels/stereo/window_stats.hpp"
#include "kernels/stereo/window_sums_cpu.hpp"

namespace framering::stereo {
namespace {

template <typename Task>
class IntegerStatsCpu final : public Runner {
 public:
  IntegerStatsCpu(const WindowStats& stats, Setup& setup) : stats_(stats), sums_(setup, stats.window()) {}

  void run(const Batch& batch) override { sums_.run(Task(stats_, batch), batch.jobs); }

 private:
  WindowStats stats_;
  WindowSumsCpu<Task> sums_;
};

FRAMERING_VECTORISED Peaks peaks_of_row(const ImageLayout image, const float* pixels, int y) {
  Peaks peaks;
  const double per_weight = 1.0 / image.weight_sum();
  for (int x = 0; x < image.width; ++x) {
    peaks.include(image.weighted<double>(pixels, x, y) * per_weight);
  }
  return peaks;
}

class FloatStatsCpu final : public Runner {
 public:
  FloatStatsCpu(const WindowStats& stats, Setup& setup)
      : stats_(stats),
        sums_(setup, stats.window()),
        peaks_(setup.allocate<Peaks>(setup.max_jobs)),
        row_peaks_(setup.allocate<Peaks>(stats.image.height)) {}

  void run(const Batch& batch) override {
    for (int job = 0; job < batch.jobs; ++job) {
      parallel_for(stats_.image.height, [&](std::int64_t y, int) {
        row_peaks_[y] = peaks_of_row(stats_.image, batch.inputs[0].job<const float>(job), static_cast<int>(y));
      });
      peaks_[job] = {};
      for (const Peaks& row : std::span(row_peaks_, stats_.image.height)) {
        peaks_[job].include(row.finite);
        peaks_[job].include(row.ordinary);
      }
    }
    for (const bool with_outliers : {true, false}) {
      sums_.run({stats_, batch, peaks_, with_outliers}, batch.jobs);
    }
  }

 private:
  WindowStats stats_;
  WindowSumsCpu<FloatStatsTask> sums_;
  Peaks* peaks_;
  Peaks* row_peaks_;
};

}  // namespace

std::unique_ptr<Runner> make_window_stats_cpu(const WindowStats& stats, Setup& setup) {
  if (stats.image.dtype == float32) {
    return std::make_unique<FloatStatsCpu>(stats, setup);
  }
  if (stats.image.dtype == uint8) {
    return std::make_unique<IntegerStatsCpu<NarrowStatsTask<std::uint8_t>>>(stats, setup);
  }
  if (stats.narrow()) {
    return std::make_unique<IntegerStatsCpu<NarrowStatsTask<std::uint16_t>>>(stats, setup);
  }
  return std::make_unique<IntegerStatsCpu<WideStatsTask>>(stats, setup);
}

}  // namespace framering::stereo
