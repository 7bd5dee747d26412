// What arming needs of a device: to record a job's work once, and to queue it behind a wait on a word of memory.
#pragma once

#include <functional>

#include "daemon/engine/gate.hpp"

namespace framering::engine {

/// One armed job: the gate's way in, the stages, and the way out.
class Recording {
 public:
  virtual ~Recording() = default;
  /// Queues it to start once the word has reached the value, counting in a circle of 2^32.
  virtual void launch_when(const void* word, std::uint32_t value, Stream stream) = 0;
};

class Trigger {
 public:
  struct Job {
    Gate gate;
    /// Puts one stage's work on a stream.
    std::function<void(std::size_t stage, Stream stream)> run_stage;
    /// The stages have state, so they must not run for a job that the gate refused. That costs 5 us, and destroying
    /// such a recording waits for every stream. Other stages then run on the bay, to no effect.
    bool guarded = false;
    /// Each stage is timed, for about 1.5 us.
    bool stamped = false;
  };

  virtual ~Trigger() = default;
  /// Runs nothing. Throws if a stage's work cannot be recorded.
  virtual std::unique_ptr<Recording> record(const Job& job, Stream stream) = 0;
  /// Has the device itself write a word of pinned memory. A copy from host memory would not do: the CPU makes that.
  virtual void store(void* word, std::uint32_t value, Stream stream) = 0;
};

/// Null if the device cannot arm. A program chooses its definition by the library that it links.
std::unique_ptr<Trigger> open_trigger(Device& device);

}  // namespace framering::engine
