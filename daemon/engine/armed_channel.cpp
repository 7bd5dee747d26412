#include "daemon/engine/armed_channel.hpp"

#include <cstring>

#include "daemon/engine/options.hpp"
#include "ipc/wire/wake.hpp"

namespace framering::engine {
namespace {

/// Standing down runs the stages of every queued job for nothing, and the next job waits for that.
constexpr std::int64_t most_wasted_ns = 400'000;
constexpr std::uint64_t least_depth = 4;
constexpr std::uint64_t guarded_depth = 16;
constexpr std::size_t most_retired_recordings = 32;
constexpr std::uint32_t most_armed_backlog = 3;
constexpr std::int64_t stamp_interval_ns = 200'000'000;
/// Telemetry is no older than this.
constexpr std::int64_t longest_rest_ns = 200'000'000;
constexpr std::int64_t shortest_rest_ns = 20'000;
/// Waits that outlast this are being held up by the producer.
constexpr std::int64_t rescue_after_ns = 2'000'000;

template <typename T>
T load_acquire(T& word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

}  // namespace

ArmedChannel::ArmedChannel(Device& device, Channel& channel)
    : device_(device),
      channel_(channel),
      stream_(device.make_stream(urgency_of(channel.options().priority, Length::brief))),
      drained_(device.make_event({})),
      mailbox_(device.allocate_host(sizeof(Mailbox))) {}

Gate ArmedChannel::describe_gate() const {
  const wire::Layout& layout = channel_.layout();
  const Pipeline& pipeline = channel_.pipeline();
  const Bay& bay = channel_.first_bay();
  std::byte* memory = channel_.memory().data();
  Gate gate{.memory = memory,
            .submissions = layout.submissions,
            .completions = layout.completions,
            .slots = static_cast<std::uint32_t>(layout.slots),
            .most_backlog = channel_.options().latest ? 1 : most_armed_backlog,
            .deadline_ns = channel_.options().deadline_ns,
            .live_mask = channel_.live_values().mask,
            .live_count = static_cast<std::uint32_t>(pipeline.live_params().size() * wire::numbers_per_live_param),
            .input_count = static_cast<std::uint32_t>(layout.inputs.size()),
            .output_count = static_cast<std::uint32_t>(layout.outputs.size()),
            .stage_count = static_cast<std::uint32_t>(pipeline.stages().size()),
            .faults = reinterpret_cast<std::uint32_t*>(channel_.gate_memory() + sizeof(GateState)),
            .fault_stride = static_cast<std::uint32_t>(channel_.max_batch()),
            .state = reinterpret_cast<GateState*>(channel_.gate_memory()),
            .mailbox = &mailbox()};
  Job first_buffers = channel_.last_job();
  for (std::size_t port = 0; port < gate.input_count; ++port) {
    first_buffers.inputs[port].buffer = 0;
    gate.inputs[port] = {channel_.input_of(first_buffers, port), layout.inputs[port].stride, bay.inputs[port].data,
                         static_cast<std::size_t>(channel_.input_layout(port).span), first_buffers.inputs[port].offset};
  }
  for (std::size_t port = 0; port < gate.output_count; ++port) {
    gate.outputs[port] = {layout.outputs[port].item(memory, 0), layout.outputs[port].stride, bay.outputs[port].data,
                          pipeline.output_frame(port).bytes(),
                          channel_.snapshots() != nullptr ? channel_.snapshots()->offsets()[port] : 0};
  }
  return gate;
}

void ArmedChannel::run_stage(std::size_t stage, Stream stream) const {
  const Bay& bay = channel_.first_bay();
  std::array<Buffer, wire::max_inputs> inputs;
  for (std::size_t port = 0; port < bay.inputs.size(); ++port) {
    const StridedLayout& layout = channel_.input_layout(port);
    inputs[port] = layout.dense() ? bay.inputs[port] : channel_.dense_input(port);
    if (stage == 0 && !layout.dense()) {
      repack(device_.info().backend, layout, bay.inputs[port], inputs[port], 1, stream);
    }
  }
  auto* faults = reinterpret_cast<std::uint32_t*>(channel_.gate_memory() + sizeof(GateState));
  channel_.pipeline().run_stage(stage, {1, {inputs.data(), bay.inputs.size()}, bay.outputs, faults, stream});
}

void ArmedChannel::record(Trigger& trigger) {
  Trigger::Job job{describe_gate(), [this](std::size_t stage, Stream stream) { run_stage(stage, stream); },
                   channel_.pipeline().stateful()};
  for (std::unique_ptr<Recording>* recording : {&plain_, &stamped_}) {
    if (job.guarded && *recording) {
      retired_.push_back(std::move(*recording));
    }
    job.stamped = recording == &stamped_;
    *recording = trigger.record(job, stream_);
  }
  recorded_version_ = channel_.job_version();
  compute_ns_ = 0;
}

void ArmedChannel::send_first_state() {
  const Pipeline& pipeline = channel_.pipeline();
  GateState& state = mailbox().first_state = {};
  state.position = channel_.position();
  state.completed = channel_.jobs_completed();
  std::memcpy(state.live_numbers, channel_.live_values().numbers.data(), sizeof state.live_numbers);
  for (std::size_t port = 0; port < pipeline.outputs().size(); ++port) {
    batch_.outputs[port] = pipeline.output_frame(port);
    write_record(batch_.outputs[port], state.records[port]);
  }
  mailbox().received = state.position;
  mailbox().halted = 0;
  std::atomic_ref(mailbox().cancelled).store(0);
  device_.copy(channel_.gate_memory(), &state, sizeof state, stream_);
}

Channel::Arming ArmedChannel::arm(Trigger& trigger) {
  for (std::size_t port = 0; port < channel_.layout().inputs.size(); ++port) {
    if (reinterpret_cast<std::uintptr_t>(channel_.input_of(channel_.last_job(), port)) % 16 != 0) {
      return Channel::Arming::misaligned;
    }
  }
  if (!stamped_ || recorded_version_ != channel_.job_version()) {
    if (retired_.size() >= most_retired_recordings) {
      return Channel::Arming::restless;
    }
    record(trigger);
  }
  channel_.note_arming(Channel::Arming::armed);
  if (channel_.steering.has_news() || !channel_.reset_doorbell()) {
    return Channel::Arming::awaiting_calm;
  }
  send_first_state();
  batch_.live = channel_.live_values();
  armed_until_ = watched_until_ = first_position_ = channel_.position();
  last_job_ns_ = now_ns();
  interval_ns_ = draining_since_ns_ = 0;
  return Channel::Arming::armed;
}

std::uint64_t ArmedChannel::depth() const {
  if (channel_.snapshots() != nullptr) {
    return Channel::published_armed_jobs;
  }
  if (channel_.pipeline().stateful()) {
    return guarded_depth;
  }
  // A job that passes without effect still takes a few microseconds at the gate.
  const std::int64_t wasted_ns = compute_ns_ + 5'000;
  return compute_ns_ == 0 ? least_depth
                          : std::clamp<std::uint64_t>(most_wasted_ns / wasted_ns, least_depth, most_armed_jobs);
}

void ArmedChannel::top_up() {
  const std::uint64_t from = armed_until_;
  bool asked = false;
  const std::int64_t now = now_ns();
  for (std::uint64_t position = from; position < channel_.position() + depth(); ++position) {
    const std::size_t index = position % most_armed_jobs;
    snapshots_[index] = channel_.claim_snapshot();
    mailbox().snapshots[index] = snapshots_[index] < 0 ? nullptr : channel_.snapshots()->memory(snapshots_[index]);
    armed_until_ = position + 1;
    const bool stamps = channel_.observer->time_every_batch || now - last_stamp_ns_ >= stamp_interval_ns;
    last_stamp_ns_ = stamps ? now : last_stamp_ns_;
    (stamps ? stamped_ : plain_)->launch_when(channel_.doorbell(), static_cast<std::uint32_t>(position + 1), stream_);
    // One by one, since a fast producer may use them up meanwhile.
    asked |= channel_.announce_armed(armed_until_);
  }
  asked |= channel_.announce_armed(armed_until_);
  // A job that came before it was announced as armed has a producer who expects a wake-up.
  const std::uint64_t submitted = std::min<std::uint64_t>(channel_.submitted(), armed_until_);
  const bool overdue = submitted > channel_.position() && now - last_job_ns_ > longest_rest_ns;
  if (asked || overdue || submitted > from) {
    watched_since_ns_ = channel_.position() < watched_until_ ? watched_since_ns_ : now;
    watched_until_ = std::max(watched_until_, submitted);
  }
}

void ArmedChannel::report(const Receipt& receipt) {
  batch_.position = channel_.position();
  batch_.job_count = 1;
  batch_.queue_depth = 1;
  batch_.status = {};
  batch_.timing = receipt.timing;
  batch_.jobs[0] = {.tag = receipt.tag, .submitted_ns = receipt.timing.submitted_ns, .slot = receipt.slot};
  batch_.jobs[0].flags = receipt.flags;
  batch_.stages_timed = receipt.stamped != 0;
  std::copy_n(receipt.stage_ns, batch_.stages_timed ? channel_.pipeline().stages().size() : 0, batch_.stage_ns.begin());
  batch_.uploaded_bytes = batch_.downloaded_bytes = 0;
  for (std::size_t port = 0; port < channel_.layout().inputs.size(); ++port) {
    batch_.uploaded_bytes += static_cast<std::size_t>(channel_.input_layout(port).span);
  }
  for (std::size_t port = 0; port < channel_.layout().outputs.size(); ++port) {
    batch_.downloaded_bytes += batch_.outputs[port].bytes();
  }
  if (receipt.fault != 0) {
    const Pipeline::Stage& stage = channel_.pipeline().stages()[receipt.faulty_stage];
    batch_.status =
        Status::failure(Code::invalid, "%s: %s", stage.name.c_str(), stage.plan->describe_fault(receipt.fault));
    cancel();
  }
  channel_.adopt(batch_);
  channel_.publish(snapshots_[batch_.position % most_armed_jobs], batch_);
  compute_ns_ = compute_ns_ == 0 ? receipt.timing.compute_ns : (3 * compute_ns_ + receipt.timing.compute_ns) / 4;
}

int ArmedChannel::catch_up() {
  const bool watched = channel_.position() < watched_until_;
  int jobs = 0;
  for (const std::uint64_t received = load_acquire(mailbox().received); channel_.position() < received; ++jobs) {
    report(mailbox().receipts[channel_.position() % most_armed_jobs]);
  }
  if (jobs > 0) {
    const std::int64_t now = now_ns();
    interval_ns_ = (now - last_job_ns_) / jobs;
    last_job_ns_ = now;
    if (watched) {
      channel_.wake_producer();
    }
  }
  return jobs;
}

bool ArmedChannel::halted() const {
  return load_acquire(mailbox().halted) != 0 || load_acquire(mailbox().cancelled) != 0;
}

std::int64_t ArmedChannel::rest_ns(std::int64_t now) {
  if (draining_since_ns_ != 0 || channel_.position() < watched_until_) {
    const std::int64_t waited_ns = draining_since_ns_ != 0 ? now - draining_since_ns_ : watched_ns(now);
    return std::clamp(waited_ns / 4, shortest_rest_ns, rescue_after_ns);
  }
  // Back when half of the queue is used up. Near its end the producer asks, at the cost of a system call.
  const auto queued = static_cast<std::int64_t>(armed_until_ - channel_.position());
  const std::int64_t interval_ns = std::max(interval_ns_, now - last_job_ns_);
  return interval_ns_ == 0 || queued <= wire::armed_reserve
             ? longest_rest_ns
             : std::clamp(interval_ns * std::min(queued / 2, queued - wire::armed_reserve), shortest_rest_ns,
                          longest_rest_ns);
}

std::uint32_t ArmedChannel::release_value() const {
  // Far ahead of every wait, on a circle of 2^32.
  return static_cast<std::uint32_t>(armed_until_ + (1U << 30U));
}

void ArmedChannel::release_waits() { channel_.set_doorbell(release_value()); }

void ArmedChannel::cancel() {
  // Before the waits end: the gate reads it after its wait.
  std::atomic_ref(mailbox().cancelled).store(1);
  channel_.withdraw_armed();
  release_waits();
}

bool ArmedChannel::drain(Trigger& trigger, Stream rescue) {
  const std::int64_t now = now_ns();
  if (draining_since_ns_ == 0) {
    last_rescue_ns_ = draining_since_ns_ = now;
    device_.record(drained_, stream_);
  }
  // Again and again, since the producer stores to the doorbell too.
  release_waits();
  if (!device_.reached(drained_)) {
    if (now - last_rescue_ns_ >= rescue_after_ns) {
      // A producer may scribble on the doorbell, or punch its page out of the file, so that only the device has it.
      last_rescue_ns_ = now;
      trigger.store(channel_.doorbell(), release_value(), rescue);
      wire::spin_until(shortest_rest_ns * 5, [this] { return release_waits(), false; });
    }
    return false;
  }
  if (last_rescue_ns_ != draining_since_ns_) {
    device_.wait(rescue);
  }
  catch_up();
  for (std::uint64_t position = channel_.position(); position < armed_until_; ++position) {
    if (const int snapshot = snapshots_[position % most_armed_jobs]; snapshot >= 0) {
      channel_.snapshots()->finish(snapshot, nullptr, 0);
    }
  }
  if (jobs_run() > 0) {
    channel_.wake_producer();
  }
  return true;
}

std::int64_t ArmedChannel::watched_ns(std::int64_t now) const {
  return channel_.position() < watched_until_ ? now - std::max(watched_since_ns_, last_job_ns_) : 0;
}

std::uint64_t ArmedChannel::running_end() const {
  const std::uint64_t received = load_acquire(mailbox().received);
  return received < std::min<std::uint64_t>(channel_.submitted(), armed_until_) ? received + 1 : 0;
}

}  // namespace framering::engine
