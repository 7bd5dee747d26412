// A recording, understood: how to open its channel, and the jobs and resource updates to send.
#pragma once

#include <framering/framering.hpp>
#include <variant>

#include "ipc/wire/message.hpp"
#include "tools/diagnostics/recording.hpp"

namespace framering::cli {

class Script {
 public:
  struct Job {
    wire::JobRecord record;
    /// The live parameters' numbers, then the inputs.
    std::span<const std::byte> rest;
  };
  struct Update {
    wire::UpdateRecord record;
    std::span<const std::byte> rows;
  };

  /// Throws if a record that is whole does not fit the description.
  explicit Script(const std::filesystem::path& path);

  void fill(Slot& slot, const Job& job) const;
  void apply(Channel& channel, const Update& update) const;

  wire::Json description;
  /// Its resources point into the file.
  Options options;
  std::vector<std::variant<Job, Update>> steps;
  std::uint64_t frames = 0;
  std::uint64_t missed = 0;
  std::uint64_t not_run = 0;
  /// It has no end record.
  bool is_cut_short = true;

  [[nodiscard]] std::size_t unreadable_bytes() const { return file_.unreadable_bytes(); }

 private:
  struct LiveParam {
    std::string key;
    std::size_t numbers;
  };

  void read_description(std::string_view text);
  void read_record(const RecordingFile::Record& record);
  [[nodiscard]] Frame frame_of(const wire::UpdateRecord& update) const;

  RecordingFile file_;
  std::vector<LiveParam> live_;
  std::size_t job_bytes_ = 0;
  std::size_t resources_read_ = 0;
};

}  // namespace framering::cli
