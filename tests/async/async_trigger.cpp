// Armed jobs on the tests' device: a stream's thread waits for the doorbell, and then does what the gate's kernels do.
#include <cstring>
#include <thread>

#include "daemon/engine/trigger.hpp"
#include "ipc/wire/system.hpp"
#include "tests/async/async_device.hpp"

namespace framering::engine {
namespace {

/// Like a card's, it has nothing to do with the host's.
std::int64_t device_clock_ns() { return now_ns() + 1'700'000'000'000'000'000; }

void enter(const Gate& gate) {
  GateState& state = *gate.state;
  if (state.halted != 0) {
    return;
  }
  const std::uint64_t submitted = std::atomic_ref(*gate.counter(submitted_offset));
  EntryWords entry{};
  std::memcpy(&entry, gate.submission(state.position), gate.entry_words() * sizeof(std::uint64_t));
  if (std::atomic_ref(gate.mailbox->cancelled) != 0 || !is_as_armed(gate, entry, submitted - state.position)) {
    std::atomic_ref(gate.mailbox->halted) = state.halted = 1;
    return;
  }
  admit(gate, entry, gate.mailbox->snapshots[state.position % most_armed_jobs], device_clock_ns());
  for (std::size_t index = 0; index < gate.input_count; ++index) {
    const GatePort& port = gate.inputs[index];
    std::memcpy(port.bay, port.slots + state.buffers[index] * port.stride, port.bytes);
  }
  state.fetched_ns = device_clock_ns();
}

void leave(const Gate& gate, bool stamped) {
  GateState& state = *gate.state;
  if (state.halted != 0) {
    return;
  }
  state.leaving_ns = device_clock_ns();
  for (const GatePort& port : std::span(gate.outputs, gate.output_count)) {
    std::memcpy(port.slots + state.job.slot * port.stride, port.bay, port.bytes);
    if (state.snapshot != nullptr) {
      std::memcpy(state.snapshot + port.offset, port.bay, port.bytes);
    }
  }
  std::memcpy(gate.completion(state.completed) + sizeof(wire::Completion), state.records,
              gate.output_count * sizeof(wire::OutputRecord));
  if (conclude(gate, stamped, device_clock_ns())) {
    std::atomic_ref(*gate.counter(completed_offset)) = state.completed;
  }
  std::atomic_ref(gate.mailbox->received) = state.position;
}

void run(const Trigger::Job& job) {
  const Gate& gate = job.gate;
  enter(gate);
  for (std::size_t stage = 0; stage < gate.stage_count && !(job.guarded && gate.state->halted != 0); ++stage) {
    job.run_stage(stage, {});
    gate.state->stage_end_ns[stage] = device_clock_ns();
  }
  leave(gate, job.stamped);
}

class AsyncRecording final : public Recording {
 public:
  AsyncRecording(Device& device, Trigger::Job job) : device_(device), job_(std::move(job)) {}

  void launch_when(const void* word, std::uint32_t value, Stream stream) override {
    test::enqueue(device_, stream, [this, doorbell = static_cast<const std::atomic<std::uint32_t>*>(word), value] {
      while (static_cast<std::int32_t>(*doorbell - value) < 0) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
      run(job_);
    });
  }

 private:
  Device& device_;
  const Trigger::Job job_;
};

class AsyncTrigger final : public Trigger {
 public:
  explicit AsyncTrigger(Device& device) : device_(device) {}

  std::unique_ptr<Recording> record(const Job& job, Stream /*stream*/) override {
    return std::make_unique<AsyncRecording>(device_, job);
  }

  void store(void* word, std::uint32_t value, Stream stream) override {
    test::enqueue(device_, stream, [word, value] { *static_cast<std::atomic<std::uint32_t>*>(word) = value; });
  }

 private:
  Device& device_;
};

}  // namespace

std::unique_ptr<Trigger> open_trigger(Device& device) {
  return device.info().backend == Backend::cpu ? std::make_unique<AsyncTrigger>(device) : nullptr;
}

}  // namespace framering::engine
