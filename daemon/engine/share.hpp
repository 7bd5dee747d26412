// Fair shares within one priority: the channel that has had the least of the lane's time goes next.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace framering::engine {

/// One channel's account. The dispatch thread calls everything but `served`.
class Share {
 public:
  /// The time that the channel has had, and is about to have. A channel that was idle catches up to just behind
  /// `lane_clock_ns`, so that it goes first but cannot shut the others out.
  std::int64_t clock_ns(std::int64_t lane_clock_ns) {
    constexpr std::int64_t most_credit_ns = 5'000'000;
    const std::int64_t under_way = jobs_launched_ - jobs_served_.load(std::memory_order_relaxed);
    const std::int64_t used_ns = served_ns_.load(std::memory_order_relaxed) + under_way * job_ns();
    idle_ns_ = std::max(idle_ns_, lane_clock_ns - most_credit_ns - used_ns);
    return used_ns + idle_ns_;
  }

  void launched(int jobs) { jobs_launched_ += jobs; }

  /// Called by the completing thread with the time for which a batch held the lane.
  void served(int jobs, std::int64_t held_ns, bool representative) {
    const std::int64_t usual_ns = job_ns();
    if (representative) {
      // A hiccup of the machine is not this channel's doing. So a slow batch is charged and believed only in part, and
      // while the estimate is new, a much faster one replaces it.
      const std::int64_t charged_ns = std::min(held_ns, 3 * usual_ns * jobs + 100'000);
      const std::int64_t sample_ns = std::max<std::int64_t>((usual_ns == 0 ? held_ns : charged_ns) / jobs, 1);
      const bool start_over = usual_ns == 0 || (sample_ns < usual_ns / 4 && batches_served_ < settling_batches);
      job_ns_.store(start_over ? sample_ns : usual_ns + (sample_ns - usual_ns) / 4, std::memory_order_relaxed);
      held_ns = charged_ns;
      ++batches_served_;
    }
    served_ns_.fetch_add(held_ns, std::memory_order_relaxed);
    jobs_served_.fetch_add(jobs, std::memory_order_relaxed);
  }

  /// What a job has cost lately; 0 before the first.
  [[nodiscard]] std::int64_t job_ns() const { return job_ns_.load(std::memory_order_relaxed); }

 private:
  static constexpr std::int64_t settling_batches = 8;

  std::int64_t jobs_launched_ = 0;
  std::int64_t idle_ns_ = 0;
  std::int64_t batches_served_ = 0;
  std::atomic<std::int64_t> jobs_served_ = 0;
  std::atomic<std::int64_t> served_ns_ = 0;
  std::atomic<std::int64_t> job_ns_ = 0;
};

}  // namespace framering::engine
