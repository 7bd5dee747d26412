// Whether the dispatch thread polls for a channel's lone job before it sleeps. Sleeping on a blocking event costs about
// 100 us of CPU, in this thread and the driver's, which is more than a small job takes. So a short poll saves both time
// and CPU, and a channel whose jobs outlast it is polled for less and less often.
#pragma once

#include "ipc/wire/wake.hpp"

namespace framering::engine {

class LoneWait {
 public:
  /// True if `has_ended()` came to hold.
  template <typename HasEnded>
  bool poll(const HasEnded& has_ended) {
    if (polls_to_skip_ > 0) {
      --polls_to_skip_;
      return false;
    }
    const bool ended = wire::spin_until(poll_ns, has_ended);
    polls_to_skip_ = ended ? 0 : (1 << failed_polls_) / 4;
    failed_polls_ = ended ? 0 : std::min(failed_polls_ + 1, 8);
    return ended;
  }

 private:
  static constexpr std::int64_t poll_ns = 50'000;

  int failed_polls_ = 0;
  int polls_to_skip_ = 0;
};

}  // namespace framering::engine
