// A pipeline with the files that it is to run on: what `run`, `bench` and `profile` have in common.
//
//     Daemon daemon(options.daemon);
//     Workload workload(daemon, options);
//     Channel channel = workload.open({.slots = 4});
//     Slot slot = channel.acquire();
//     workload.fill(slot, 0);
#pragma once

#include "tools/cli/settings.hpp"

namespace framering::cli {

struct PipelineOptions {
  /// PIPELINE, INPUT..., --set, --params, --resource, --axes and the daemon's options.
  void declare(Arguments& arguments);
  /// --shape, --dtype and -o NAME, for a command that measures and keeps no result.
  void declare_for_measuring(Arguments& arguments);

  std::string pipeline;
  std::vector<std::string> inputs;
  std::vector<std::string> sets;
  std::vector<std::string> params_files;
  std::vector<std::string> resources;
  std::vector<int> axes;
  std::vector<int> shape;
  std::string dtype = "uint8";
  /// Each `[NAME=]FILE`, or for measuring also `NAME`.
  std::vector<std::string> outputs;
  DaemonOptions daemon;
};

/// The NAME and FILE of `[NAME=]FILE`; NAME may be empty.
std::pair<std::string, std::string> split_output(const std::string& text);

class Workload {
 public:
  Workload(const Daemon& daemon, const PipelineOptions& options);

  /// Opens a channel with `base`, after filling in its inputs, parameters, resources and socket, and its outputs if it
  /// names none. The first call finds out whether the files are one job or a sequence; with `no_spare_slots` one job
  /// gets one slot.
  Channel open(Options base, bool no_spare_slots = false);
  /// What the last `open` passed to the library. It points into this object.
  [[nodiscard]] const Options& options() const { return options_; }
  /// How long the library took over that.
  [[nodiscard]] std::int64_t open_ns() const { return open_ns_; }

  [[nodiscard]] bool is_sequence() const { return is_sequence_; }
  [[nodiscard]] std::int64_t jobs() const { return jobs_; }
  /// Writes the inputs of one job.
  void fill(const Slot& slot, std::int64_t job);
  /// Gives every slot of an idle channel a job's inputs, going round the sequence.
  void fill_all(Channel& channel);

  /// Instead of `open`'s own choice: makes each job this many of the first input's last axes.
  void split(int job_rank);

  [[nodiscard]] const PipelineInfo& pipeline() const { return info_; }
  [[nodiscard]] const std::vector<std::unique_ptr<formats::Source>>& sources() const { return sources_; }
  /// The `stage.output` that a name, or none, stands for. An unknown name comes back as it is.
  [[nodiscard]] std::string resolve_output(const std::string& name) const;

 private:
  Channel open_as_chosen(bool no_spare_slots);
  void choose_sequence();
  [[nodiscard]] bool has_declared_ranks() const;

  const Daemon& daemon_;
  std::string name_;
  PipelineInfo info_;
  Settings settings_;
  std::vector<std::unique_ptr<formats::Source>> sources_;
  std::vector<std::string> outputs_;
  Options options_;
  /// For each input, one job's part of it.
  std::vector<Frame> parts_;
  bool is_chosen_ = false;
  bool is_sequence_ = false;
  std::int64_t jobs_ = 1;
  std::int64_t open_ns_ = 0;
};

}  // namespace framering::cli
