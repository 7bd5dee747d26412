// How the dispatch thread waits for a channel's lone job. Sleeping on a blocking event goes through an interrupt and
// the driver's own thread, which adds about 100 us of latency and as much CPU. A timer costs a fifth of that. So the
// thread naps for as long as such jobs have lately taken, polls briefly, and leaves only the late ones to the blocking
// event.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace framering::engine {

class LoneWait {
 public:
  static constexpr std::int64_t poll_ns = 50'000;
  /// The longest for which the dispatch thread means to leave the rings unwatched.
  static constexpr std::int64_t longest_nap_ns = 1'000'000;

  /// 0 for jobs so short that polling alone is cheaper.
  [[nodiscard]] std::int64_t nap_ns() const {
    // The least, because waking early costs only a poll, and one slow job then delays no other.
    const std::int64_t least_ns = std::ranges::min(right_naps_ns_);
    return least_ns < shortest_nap_ns ? 0 : least_ns;
  }

  /// The job had ended at the first look, and nothing tells how long before. The nap shrinks, faster each time.
  void was_over() {
    learn(nap_ns() - (nap_ns() >> (gentlest_cut - overslept_)));
    overslept_ = std::min(overslept_ + 1, gentlest_cut - 1);
  }

  /// The job was seen to end so long after the first look: by polling, or later than that by the blocking event.
  void ended_after(std::int64_t waited_ns) {
    const std::int64_t short_by_ns = waited_ns <= poll_ns ? waited_ns : std::max(waited_ns - event_delay_ns, poll_ns);
    learn(nap_ns() + short_by_ns - (nap_ns() == 0 ? timer_delay_ns : 0));
    overslept_ = 0;
  }

 private:
  /// How late a sleeping thread runs after its timer, and after a blocking event.
  static constexpr std::int64_t timer_delay_ns = 20'000;
  static constexpr std::int64_t event_delay_ns = 120'000;
  static constexpr std::int64_t shortest_nap_ns = 20'000;
  /// As a power of two: the first cut takes a 32nd off.
  static constexpr int gentlest_cut = 5;

  void learn(std::int64_t right_nap_ns) {
    right_naps_ns_[jobs_++ % right_naps_ns_.size()] = std::min(right_nap_ns, longest_nap_ns);
  }

  /// The naps that would have suited the last few jobs.
  std::array<std::int64_t, 4> right_naps_ns_{};
  std::size_t jobs_ = 0;
  int overslept_ = 0;
};

}  // namespace framering::engine
