// What the device does for an armed job in place of the daemon. On the way in it checks the job's descriptor against
// what was armed, and fetches the inputs; on the way out it delivers the outputs and writes the completion. The
// producer can change the descriptor at any moment, so only a copy is checked and used.
#pragma once

#include "ipc/wire/layout.hpp"
#include "kernels/runtime/pipeline/pipeline.hpp"

namespace framering::engine {

inline constexpr std::uint32_t most_armed_jobs = 64;
inline constexpr std::size_t most_live_numbers = Pipeline::max_live_params * wire::numbers_per_live_param;

struct EntryWords {
  wire::Submission submission;
  /// One `InputRef` for each input, then the live numbers.
  std::uint64_t tail[2 * wire::max_inputs + most_live_numbers];
};

/// What the daemon learns of an armed job.
struct Receipt {
  std::uint64_t tag;
  std::uint32_t slot;
  std::uint32_t flags;
  /// If `fault` is not 0, the job has no completion yet, and no later one has run.
  std::uint32_t fault;
  std::uint32_t faulty_stage;
  framering_timing timing;
  /// 1 if the stages were timed.
  std::uint64_t stamped;
  std::int64_t stage_ns[max_stages];
};

/// In device memory.
struct GateState {
  /// Of the next job, in the submission ring and in the completion ring.
  std::uint64_t position;
  std::uint64_t completed;
  /// No armed job that follows has any effect.
  std::uint32_t halted;
  std::uint32_t blocks_done;
  /// The last job's, until the next has been admitted.
  wire::Submission job;
  std::byte* snapshot;
  std::uint32_t buffers[wire::max_inputs];
  /// The position after the last entry that has been admitted or refused.
  std::uint64_t checked;
  /// Of the first input, for the next job. Fetching starts before its descriptor is known.
  std::uint32_t likely_buffer;

  // On the device's clock.
  std::int64_t entered_ns;
  std::int64_t fetched_ns;
  std::int64_t leaving_ns;
  std::int64_t stage_end_ns[max_stages];
  /// The device's clock less the host's: the least lag between a submission and its entry seen lately.
  std::int64_t clock_offset_ns;
  std::int64_t offset_age_ns;

  std::uint64_t live_numbers[most_live_numbers];
  wire::OutputRecord records[wire::max_outputs];
};

/// In the daemon's pinned memory, which no producer can reach.
struct Mailbox {
  // The daemon writes these.
  std::uint32_t cancelled;
  std::byte* snapshots[most_armed_jobs];
  GateState first_state;

  // The device writes these.
  /// The position after the last job that has a receipt.
  alignas(wire::cache_line) std::uint64_t received;
  std::uint32_t halted;
  Receipt receipts[most_armed_jobs];
};

struct GatePort {
  /// The lowest byte of the frame in buffer 0, aligned to 16 bytes.
  std::byte* slots;
  std::size_t stride;
  std::byte* bay;
  std::size_t bytes;
  /// For an input, the offset that its jobs have. For an output, its place in a snapshot.
  std::uint64_t offset;
};

/// All that is fixed while a channel is armed.
struct Gate {
  std::byte* memory;
  wire::Table submissions;
  wire::Table completions;
  std::uint32_t slots;
  /// A longer queue is a burst, for which batches are faster.
  std::uint32_t most_backlog;
  std::int64_t deadline_ns;
  std::uint64_t live_mask;
  std::uint32_t live_count;
  std::uint32_t input_count;
  std::uint32_t output_count;
  std::uint32_t stage_count;
  GatePort inputs[wire::max_inputs];
  GatePort outputs[wire::max_outputs];
  /// In device memory: one word for each stage, this far apart.
  std::uint32_t* faults;
  std::uint32_t fault_stride;
  GateState* state;
  Mailbox* mailbox;

  [[nodiscard]] FRAMERING_HD const std::byte* submission(std::uint64_t position) const {
    return memory + submissions.offset + position % submissions.count * submissions.stride;
  }
  [[nodiscard]] FRAMERING_HD std::byte* completion(std::uint64_t number) const {
    return memory + completions.offset + number % completions.count * completions.stride;
  }
  /// How many 8-byte words of an entry matter.
  [[nodiscard]] FRAMERING_HD std::uint32_t entry_words() const {
    return sizeof(wire::Submission) / 8 + 2 * input_count + (live_mask != 0 ? live_count : 0);
  }
  [[nodiscard]] FRAMERING_HD std::uint64_t* counter(std::size_t offset) const {
    return reinterpret_cast<std::uint64_t*>(memory + offset);
  }
};

inline constexpr std::size_t submitted_offset = offsetof(wire::Header, submitted);
inline constexpr std::size_t completed_offset = offsetof(wire::Header, completed);

/// Whether the entry is a job like the one that was armed. `backlog` counts it too.
FRAMERING_HD bool is_as_armed(const Gate& gate, const EntryWords& entry, std::uint64_t backlog) {
  const wire::Submission& job = entry.submission;
  bool fits = backlog >= 1 && backlog <= gate.most_backlog && job.size == sizeof job &&
              job.kind == wire::EntryKind::job && job.slot < gate.slots && job.live_mask == gate.live_mask;
  for (std::uint32_t port = 0; port < gate.input_count; ++port) {
    const std::uint64_t memory_and_buffer = entry.tail[2 * port];
    fits &= static_cast<std::uint32_t>(memory_and_buffer) == wire::host_memory &&
            memory_and_buffer >> 32U < gate.slots && entry.tail[2 * port + 1] == gate.inputs[port].offset;
  }
  for (std::uint32_t index = 0; gate.live_mask != 0 && index < gate.live_count; ++index) {
    fits &= entry.tail[2 * gate.input_count + index] == gate.state->live_numbers[index];
  }
  return fits;
}

/// Takes the job on. `now_ns` is the device's clock.
FRAMERING_HD void admit(const Gate& gate, const EntryWords& entry, std::byte* snapshot, std::int64_t now_ns) {
  // Two clocks drift apart by less than one part in this many.
  constexpr std::int64_t drift = 8192;
  // Far beyond any clock, and so far below the limit that no sum overflows.
  constexpr std::int64_t latest_ns = std::int64_t{1} << 61U;
  GateState& state = *gate.state;
  wire::Submission job = entry.submission;
  job.submitted_ns = job.submitted_ns < 0 ? 0 : job.submitted_ns > latest_ns ? latest_ns : job.submitted_ns;
  const std::int64_t lag_ns = now_ns - job.submitted_ns;
  const std::int64_t drifted_ns = state.clock_offset_ns + (now_ns - state.offset_age_ns) / drift;
  state.clock_offset_ns = state.offset_age_ns == 0 || lag_ns < drifted_ns ? lag_ns : drifted_ns;
  state.offset_age_ns = state.entered_ns = now_ns;
  state.job = job;
  state.snapshot = snapshot;
  for (std::uint32_t port = 0; port < gate.input_count; ++port) {
    state.buffers[port] = static_cast<std::uint32_t>(entry.tail[2 * port] >> 32U);
  }
  for (std::uint32_t stage = 0; stage < gate.stage_count; ++stage) {
    gate.faults[stage * gate.fault_stride] = 0;
  }
}

/// Writes the job's receipt, and unless a stage failed it, its completion without the output records. The caller then
/// makes them visible and stores the counters. Returns whether there is a completion.
FRAMERING_HD bool conclude(const Gate& gate, bool stamped, std::int64_t now_ns) {
  GateState& state = *gate.state;
  const wire::Submission job = state.job;
  const std::int64_t offset_ns = state.clock_offset_ns;
  const std::int64_t entered_ns = state.entered_ns - offset_ns;
  const std::int64_t fetched_ns = (state.fetched_ns > state.entered_ns ? state.fetched_ns - offset_ns : entered_ns);
  const std::int64_t leaving_ns = state.leaving_ns - offset_ns;
  const std::int64_t done_ns = now_ns - offset_ns;
  const framering_timing timing{sizeof timing,
                                1,
                                job.submitted_ns,
                                entered_ns,
                                done_ns,
                                entered_ns,
                                fetched_ns - entered_ns,
                                fetched_ns,
                                leaving_ns - fetched_ns,
                                leaving_ns,
                                done_ns - leaving_ns};
  const std::uint32_t flags =
      gate.deadline_ns > 0 && done_ns - job.submitted_ns > gate.deadline_ns ? FRAMERING_LATE : 0;

  std::uint32_t fault = 0;
  std::uint32_t faulty_stage = 0;
  for (std::uint32_t stage = gate.stage_count; stage-- > 0;) {
    if (const std::uint32_t code = gate.faults[stage * gate.fault_stride]; code != 0) {
      fault = code;
      faulty_stage = stage;
    }
  }
  Receipt& receipt = gate.mailbox->receipts[state.position % most_armed_jobs];
  receipt.tag = job.tag;
  receipt.slot = job.slot;
  receipt.flags = flags;
  receipt.fault = fault;
  receipt.faulty_stage = faulty_stage;
  receipt.timing = timing;
  receipt.stamped = stamped ? 1 : 0;
  for (std::uint32_t stage = 0; stamped && stage < gate.stage_count; ++stage) {
    receipt.stage_ns[stage] =
        state.stage_end_ns[stage] - (stage > 0 ? state.stage_end_ns[stage - 1] : fetched_ns + offset_ns);
  }
  ++state.position;
  state.likely_buffer = (state.buffers[0] + 1) % gate.slots;
  if (fault != 0) {
    state.halted = 1;
    return false;
  }
  auto& completion = *reinterpret_cast<wire::Completion*>(gate.completion(state.completed++));
  completion.size = sizeof completion;
  completion.code = Code::ok;
  completion.tag = job.tag;
  completion.slot = job.slot;
  completion.flags = flags;
  completion.timing = timing;
  *reinterpret_cast<char*>(&completion.message) = '\0';
  return true;
}

}  // namespace framering::engine
