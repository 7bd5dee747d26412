// Puts batches on the device. Uploads, kernels and downloads each have a stream, so that three batches overlap.
#pragma once

#include "daemon/engine/channel.hpp"
#include "daemon/engine/copy_queue.hpp"

namespace framering::engine {

/// A batch under way. A lane owns a few and reuses them.
struct Flight {
  Flight(Device& device, bool blocking, std::uint32_t* fault_words);

  static constexpr std::size_t most_fault_words = max_stages * max_batch_jobs;
  enum Mark { upload_start, upload_end, compute_start, download_start, download_end, marks };

  Channel* channel = nullptr;
  BatchRecord batch;
  const Bay* bay = nullptr;
  int snapshot = -1;
  /// All its work is on the compute stream: nothing else is under way that it could overlap with.
  bool lone = false;
  /// A lone flight whose end is polled for. It does without the blocking event, whose interrupt wakes the driver.
  bool polled = false;
  bool timed = false;
  /// A higher priority is open, so copies go in short pieces and the completing thread issues the download.
  bool paced = false;
  /// Counted in `Traffic::copying`.
  bool copying = false;
  /// Bit i: the kernels wrote output i into the slot itself.
  unsigned direct_outputs = 0;
  /// `end()` was recorded.
  bool on_device = false;

  std::uint32_t* const faults;
  OwnedEvent uploaded;
  OwnedEvent computed;
  OwnedEvent done;
  /// The marks, then the end of each stage.
  std::vector<OwnedEvent> owned_timers;
  std::vector<Event> timers;

  [[nodiscard]] Event end() const { return polled ? computed : done; }
};

class Executor {
 public:
  Executor(Device& device, Priority priority, bool blocking, PriorityCounts& copying);

  /// Enqueues the flight's work. Called by the dispatch thread.
  void launch(Flight& flight);
  /// Sleeps until the flight's work has ended.
  void await(Flight& flight);
  /// After its end: downloads a paced flight and reads the timers. Called by the completing thread.
  void land(Flight& flight);
  /// Lower priorities make way from the flight's first copy until this is called with false.
  void count_as_copying(Flight& flight, bool copying);
  /// Waits until no stream has work, after a launch that failed halfway.
  void drain();

 private:
  enum class Direction { up, down };

  void launch_update(Flight& flight);
  [[nodiscard]] bool may_use_slots(const Flight& flight, const std::byte* frame, std::size_t bytes) const;
  void upload(Flight& flight, std::span<Buffer> inputs);
  void compute(Flight& flight, std::span<Buffer> inputs);
  void download(Flight& flight, Stream stream);
  void move_jobs(Flight& flight, Direction direction, std::size_t port, std::size_t bytes, Stream stream);
  void move_bytes(const Flight& flight, Direction direction, std::byte* host, std::byte* device, std::size_t bytes,
                  Stream stream);
  void mark(const Flight& flight, Flight::Mark mark, Stream stream);
  void read_timers(Flight& flight);

  Device& device_;
  const Priority priority_;
  const bool on_cpu_;
  PriorityCounts& copying_;
  CopyQueue uploads_;
  CopyQueue downloads_;
  OwnedStream compute_;

  // Ties the device's clock to CLOCK_MONOTONIC.
  OwnedStream clock_stream_;
  OwnedEvent anchor_;
  std::int64_t anchor_ns_ = 0;
};

}  // namespace framering::engine
