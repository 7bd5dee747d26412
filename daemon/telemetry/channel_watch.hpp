// The engine's observer of one channel: it counts, and passes batches on to a recording or a trace.
#pragma once

#include <mutex>

#include "daemon/telemetry/stats.hpp"

namespace framering::telemetry {

/// The calls come from the engine, under the rules of `engine::Observer`.
class Tap {
 public:
  virtual void before_completion(const engine::Channel& /*channel*/, const engine::BatchRecord& /*batch*/) {}
  virtual void after_completion(const engine::BatchRecord& /*batch*/) {}
  /// From the control thread, after the engine's last call.
  virtual void channel_closed() {}
  [[nodiscard]] virtual bool needs_timing() const { return false; }

 protected:
  ~Tap() = default;
};

class ChannelWatch final : public engine::Observer {
 public:
  static constexpr std::size_t most_taps = 4;

  struct Options {
    bool time_every_batch = false;
    /// Once a second, time a few batches in a row, for `timeline`.
    bool sample_timeline = false;
  };

  ChannelWatch(const std::vector<StageName>& stages, std::shared_ptr<Stats> pipeline_stats, Options options);

  void before_completion(const engine::Channel& channel, const engine::BatchRecord& batch) override;
  void after_completion(const engine::BatchRecord& batch) override;

  [[nodiscard]] const Stats& stats() const { return stats_; }
  /// The latest run of timed batches.
  [[nodiscard]] std::vector<framering_timing> timeline() const;

  /// False if there are `most_taps` already.
  [[nodiscard]] bool attach(Tap& tap);
  /// Once it returns, the engine no longer uses the tap.
  void detach(Tap& tap);
  void close();

 private:
  /// Enough to show the phases overlap, and too few to slow the channel.
  static constexpr std::size_t timeline_batches = 12;

  template <typename Visit>
  void visit_taps(const Visit& visit);
  bool sample_timeline(const engine::BatchRecord& batch);

  const Options options_;
  Stats stats_;
  const std::shared_ptr<Stats> pipeline_stats_;

  std::array<std::atomic<Tap*>, most_taps> taps_{};
  std::atomic<int> tap_count_ = 0;
  /// Odd while the taps are in use.
  std::atomic<std::uint64_t> visits_ = 0;

  std::int64_t sampled_second_ = -1;
  std::size_t sampled_ = timeline_batches;
  /// The engine only ever tries it, and skips a batch rather than wait.
  mutable std::mutex timeline_mutex_;
  std::vector<framering_timing> timeline_;
};

}  // namespace framering::telemetry
