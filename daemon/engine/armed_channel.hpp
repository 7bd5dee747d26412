// One channel's armed jobs: recording their work, keeping enough of them queued, catching up with those that the device
// has completed, and standing down. Only the armoury's thread calls it, unless a function says otherwise.
#pragma once

#include "daemon/engine/channel.hpp"
#include "daemon/engine/trigger.hpp"

namespace framering::engine {

class ArmedChannel {
 public:
  /// It must be destroyed while arming is paused.
  ArmedChannel(Device& device, Channel& channel);

  /// Arms the channel for jobs like its last, whose work has ended. Returns `armed`, or why it cannot.
  Channel::Arming arm(Trigger& trigger);
  /// Reports the jobs that have completed since the last call, and returns how many.
  int catch_up();
  void top_up();
  /// The device has refused a job, or one has failed, or `cancel` was called.
  [[nodiscard]] bool halted() const;
  /// When to call `catch_up` and `top_up` again, if the producer does not ask first.
  std::int64_t rest_ns(std::int64_t now_ns);

  /// Makes every job that has not started pass without effect. It calls no driver, and any thread may call it.
  void cancel();
  /// Call it, after `cancel`, until it returns true: then nothing is left on the device.
  bool drain(Trigger& trigger, Stream rescue);

  [[nodiscard]] Channel& channel() const { return channel_; }
  /// Since `arm`.
  [[nodiscard]] std::uint64_t jobs_run() const { return channel_.position() - first_position_; }
  [[nodiscard]] std::int64_t last_job_ns() const { return last_job_ns_; }
  /// For how long the producer has been known to wait for a job.
  [[nodiscard]] std::int64_t watched_ns(std::int64_t now_ns) const;
  /// The position after the job that may be running; 0 if none is. Safe in a signal handler.
  [[nodiscard]] std::uint64_t running_end() const;

 private:
  [[nodiscard]] Mailbox& mailbox() const { return *static_cast<Mailbox*>(mailbox_.get()); }
  [[nodiscard]] Gate describe_gate() const;
  void record(Trigger& trigger);
  void run_stage(std::size_t stage, Stream stream) const;
  void send_first_state();
  void report(const Receipt& receipt);
  [[nodiscard]] std::uint64_t depth() const;
  [[nodiscard]] std::uint32_t release_value() const;
  void release_waits();

  Device& device_;
  Channel& channel_;
  OwnedStream stream_;
  OwnedEvent drained_;
  Owned mailbox_;
  std::unique_ptr<Recording> plain_;
  std::unique_ptr<Recording> stamped_;
  /// Guarded recordings that are out of date, and cannot be destroyed before the channel is.
  std::vector<std::unique_ptr<Recording>> retired_;
  std::uint64_t recorded_version_ = 0;
  BatchRecord batch_;
  std::array<int, most_armed_jobs> snapshots_{};

  std::uint64_t first_position_ = 0;
  std::atomic<std::uint64_t> armed_until_ = 0;
  /// The producer may sleep through the jobs before this position, so the daemon watches them and wakes it.
  std::uint64_t watched_until_ = 0;
  std::int64_t watched_since_ns_ = 0;
  std::int64_t last_job_ns_ = 0;
  std::int64_t last_stamp_ns_ = 0;
  std::int64_t interval_ns_ = 0;
  std::int64_t compute_ns_ = 0;
  /// 0 until `drain` is first called.
  std::int64_t draining_since_ns_ = 0;
  std::int64_t last_rescue_ns_ = 0;
};

}  // namespace framering::engine
