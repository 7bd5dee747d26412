// Living inside the interpreter: the GIL, signals, exceptions and values.
#pragma once

#include <nanobind/nanobind.h>

#include <framering/framering.hpp>

namespace framering::python {

namespace nb = nanobind;

/// Seconds; nothing means no limit.
using Timeout = std::optional<double>;

/// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Runs Python's signal handlers, and throws what they raise.
void handle_signals();

Duration to_duration(Timeout timeout);

/// Repeats `attempt(time)` without the GIL until it returns something, and calls `between()` with the GIL after each
/// failure. The time is cut into slices, because Ctrl-C may be delivered to another thread and not end the sleep.
template <typename Attempt, typename Between>
auto wait_for(Timeout timeout, const Attempt& attempt, const Between& between) {
  using Clock = std::chrono::steady_clock;
  constexpr Duration slice = std::chrono::milliseconds(100);
  const Clock::time_point end = timeout ? Clock::now() + to_duration(timeout) : Clock::time_point::max();
  for (;;) {
    auto outcome = [&] {
      const WithoutGil unlocked;
      return attempt(std::clamp<Duration>(end - Clock::now(), {}, slice));
    }();
    if (outcome) {
      return outcome;
    }
    handle_signals();
    between();
    if (Clock::now() >= end) {
      return outcome;
    }
  }
}

/// A job's failure, which Python sees with the job's tag.
struct JobError : Error {
  JobError(Code code, const char* message, std::uint64_t job_tag) : Error(code, message), tag(job_tag) {}
  std::uint64_t tag;
};

/// Makes `Error` arrive as its class in framering.errors.
void translate_errors();

/// Sets Python's exception as a bound function would, for code that Python calls without nanobind.
void raise_in_python(const std::exception_ptr& thrown);

/// Truth values, numbers, texts and sequences of them, also NumPy's.
Value to_value(nb::handle value, const std::string& key, int depth = 0);

}  // namespace framering::python
