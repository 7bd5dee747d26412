// Turns batches into the Trace Event format's JSON, which Perfetto opens. Each channel is a process, whose threads
// are the three streams.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "ipc/wire/tap.hpp"

namespace framering::cli {

class TraceWriter {
 public:
  struct Channel {
    std::uint64_t id = 0;
    std::string pipeline;
    std::string producer;
    std::string priority;
    std::vector<std::string> stages;
  };

  explicit TraceWriter(std::function<void(std::string_view)> write);

  void add(const Channel& channel);
  /// After its channel.
  void add(const wire::BatchEvent& batch, std::span<const std::int64_t> stage_ns);
  void finish(std::uint64_t missed_batches);

  [[nodiscard]] std::uint64_t batches() const { return batches_; }
  [[nodiscard]] std::size_t channels() const { return tracks_.size(); }

 private:
  enum Thread { upload = 1, compute, download, events, threads };
  struct Tracks {
    /// As JSON.
    std::vector<std::string> stages;
    std::array<std::int64_t, threads> busy_until_ns{};
  };

  void event(char phase, std::uint64_t channel, Thread thread, std::int64_t at_ns, const std::string& fields);

  std::function<void(std::string_view)> write_;
  std::string pending_;
  const char* separator_ = "\n";
  std::map<std::uint64_t, Tracks> tracks_;
  std::uint64_t batches_ = 0;
};

}  // namespace framering::cli
