// How the dispatch thread waits for a channel's lone jobs. Sleeping on a blocking event costs about 100 us of CPU, in
// this thread and the driver's, which is more than a small job takes and most of what a 60 Hz stream costs. So it first
// tries what is cheaper: a short poll, or for the longer jobs of a slow stream, a timed sleep.
#pragma once

#include <thread>

#include "ipc/wire/wake.hpp"

namespace framering::engine {

class LoneWait {
 public:
  /// Returns once `has_ended()` holds, calling `block()` if the cheaper ways fail. `sparse` says that the stream is
  /// slow, so that waking a little late costs it nothing.
  template <typename HasEnded, typename Block>
  void wait(bool sparse, const HasEnded& has_ended, const Block& block) {
    if (sparse && failed_polls_ >= 3 && !getenv("X_NONAP")) {
      return nap(has_ended, block);
    }
    if (polls_to_skip_ > 0) {
      --polls_to_skip_;
    } else if (wire::spin_until(poll_ns, has_ended)) {
      failed_polls_ = 0;
      return;
    } else {
      polls_to_skip_ = (1 << failed_polls_) / 4;
      failed_polls_ = std::min(failed_polls_ + 1, 8);
    }
    block();
  }

 private:
  static constexpr std::int64_t poll_ns = 50'000;
  static constexpr std::int64_t longest_nap_ns = 1'000'000;

  /// Sleeps for about as long as recent jobs took: a little less each time that was enough, and more when it was not.
  template <typename HasEnded, typename Block>
  void nap(const HasEnded& has_ended, const Block& block) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(nap_ns_));
    if (has_ended()) {
      nap_ns_ -= nap_ns_ / 32;
      failed_polls_ = nap_ns_ < poll_ns / 4 ? 0 : failed_polls_;
      return;
    }
    const std::int64_t woke_ns = now_ns();
    block();
    nap_ns_ = std::min(nap_ns_ + (now_ns() - woke_ns) * 3 / 4, longest_nap_ns);
  }

  int failed_polls_ = 0;
  int polls_to_skip_ = 0;
  std::int64_t nap_ns_ = 0;
};

}  // namespace framering::engine
