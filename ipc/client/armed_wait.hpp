// How a producer waits for an armed job. No thread of the daemon's sees such a job end, so nobody sends a wake-up. The
// producer naps for most of what such jobs have lately taken, polls briefly, and then looks at growing intervals.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace framering::client {

class ArmedWait {
 public:
  void submitted(std::int64_t now_ns) {
    interval_ns_ = now_ns - last_submission_ns_;
    last_submission_ns_ = now_ns;
  }
  /// By the job's own timing, so that a late look does not lengthen the next nap.
  void took(std::int64_t ns) { recent_ns_[jobs_++ % recent_ns_.size()] = ns; }

  /// For how long to sleep when the job is this old. 0: poll instead, for `poll_ns`.
  [[nodiscard]] std::int64_t nap_ns(std::int64_t age_ns) const {
    if (is_overdue(age_ns)) {
      return std::clamp(age_ns / 4, least_nap_ns, longest_nap_ns);
    }
    // A thread that has rested for long wakes slowly, and then the poll is a small share of a core.
    const bool polls_throughout = expected_ns() < poll_beyond_ns && interval_ns_ > seldom * expected_ns();
    const std::int64_t left_ns = expected_ns() - expected_ns() / 32 - timer_delay_ns - age_ns;
    return polls_throughout || left_ns < least_nap_ns ? 0 : left_ns;
  }
  [[nodiscard]] std::int64_t poll_ns(std::int64_t age_ns) const { return expected_ns() + poll_beyond_ns - age_ns; }
  [[nodiscard]] bool is_overdue(std::int64_t age_ns) const { return poll_ns(age_ns) <= 0; }
  /// When to make the descriptor readable for a caller who does not wait in the library.
  [[nodiscard]] std::int64_t alarm_ns(std::int64_t age_ns) const {
    return is_overdue(age_ns) ? nap_ns(age_ns) : std::max(expected_ns() - age_ns, least_nap_ns);
  }

 private:
  /// What a job's timing leaves out: the doorbell's way to the device, and the completion's way back.
  static constexpr std::int64_t link_ns = 8'000;
  static constexpr std::int64_t timer_delay_ns = 7'000;
  static constexpr std::int64_t least_nap_ns = 8'000;
  static constexpr std::int64_t longest_nap_ns = 50'000'000;
  static constexpr std::int64_t poll_beyond_ns = 60'000;
  static constexpr std::int64_t seldom = 20;

  /// The least, because waking early costs only a poll.
  [[nodiscard]] std::int64_t expected_ns() const { return std::ranges::min(recent_ns_) + link_ns; }

  std::array<std::int64_t, 4> recent_ns_{};
  std::size_t jobs_ = 0;
  std::int64_t last_submission_ns_ = 0;
  std::int64_t interval_ns_ = 0;
};

}  // namespace framering::client
