#include "tools/diagnostics/trace_writer.hpp"

#include <framering/convert.hpp>

namespace framering::cli {
namespace {

using std::to_string;

constexpr std::size_t flush_bytes = std::size_t{1} << 20U;

/// Exact, so that slices that touch do not overlap by a rounding error.
std::string microseconds(std::int64_t ns) { return to_string(ns / 1000) + "." + to_string(1000 + ns % 1000).substr(1); }

std::string json_string(const std::string& text) { return detail::json_text(Value(text)); }

}  // namespace

TraceWriter::TraceWriter(std::function<void(std::string_view)> write)
    : write_(std::move(write)), pending_(R"({"displayTimeUnit":"ns","traceEvents":[)") {}

void TraceWriter::event(char phase, std::uint64_t channel, Thread thread, std::int64_t at_ns,
                        const std::string& fields) {
  // A process id of 0 or 1 means something else to trace viewers.
  constexpr std::uint64_t first_id = 1000;
  const std::uint64_t process = first_id + channel * threads;
  pending_ += std::exchange(separator_, ",\n") + std::string(R"({"ph":")") + phase + R"(","pid":)" +
              to_string(process) + R"(,"tid":)" + to_string(process + thread) + R"(,"ts":)" + microseconds(at_ns) +
              "," + fields + "}";
  if (pending_.size() >= flush_bytes) {
    write_(pending_);
    pending_.clear();
  }
}

void TraceWriter::add(const Channel& channel) {
  std::ranges::transform(channel.stages, std::back_inserter(tracks_[channel.id].stages), json_string);
  const std::string title =
      concat(channel.pipeline, ", channel ", channel.id, " of ", channel.producer, " (", channel.priority, ")");
  event('M', channel.id, upload, 0, R"("name":"process_name","args":{"name":)" + json_string(title) + "}");
  for (const auto& [thread, name] :
       {std::pair{upload, "upload"}, {compute, "compute"}, {download, "download"}, {events, "events"}}) {
    event('M', channel.id, thread, 0, concat(R"("name":"thread_name","args":{"name":")", name, "\"}"));
    event('M', channel.id, thread, 0, concat(R"("name":"thread_sort_index","args":{"sort_index":)", thread, "}"));
  }
}

void TraceWriter::add(const wire::BatchEvent& batch, std::span<const std::int64_t> stage_ns) {
  Tracks& tracks = tracks_.at(batch.channel);
  const framering_timing& timing = batch.timing;
  const std::string number = to_string(++batches_);
  const std::string about = R"(,"args":{"batch":)" + number + R"(,"jobs":)" + to_string(timing.batch_size) +
                            R"(,"first_tag":)" + to_string(batch.first_tag);
  const auto slice = [&](Thread thread, const std::string& name, std::int64_t start_ns, std::int64_t ns,
                         const std::string& more) {
    event('X', batch.channel, thread, start_ns,
          R"("name":)" + name + R"(,"dur":)" + microseconds(ns) + about + more + "}");
  };
  // The device's clock is tied to the host's anew every few seconds, which can move it back a little.
  const auto phase = [&](Thread thread, const char* name, std::int64_t start_ns, std::int64_t ns,
                         const std::string& more) {
    start_ns = std::max(start_ns, tracks.busy_until_ns[thread]);
    tracks.busy_until_ns[thread] = start_ns + ns;
    slice(thread, name, start_ns, ns, more);
    return start_ns;
  };
  // Several batches wait, or are under way, at once; an asynchronous slice may overlap its neighbours.
  const auto wait = [&](const std::string& name, std::int64_t from_ns, std::int64_t to_ns) {
    const std::string fields = R"("cat":")" + name + R"(","name":")" + name + R"(","id2":{"local":")" + number + "\"}";
    event('b', batch.channel, events, from_ns, fields + about + "}");
    event('e', batch.channel, events, to_ns, fields);
  };

  event('C', batch.channel, events, timing.picked_up_ns,
        R"("name":"queue","args":{"depth":)" + to_string(batch.queue_depth) + "}");
  if (timing.submitted_ns > 0 && timing.submitted_ns <= timing.picked_up_ns) {
    wait("queued", timing.submitted_ns, timing.picked_up_ns);
  }
  if (batch.code != Code::ok) {
    const char* name = batch.code == Code::skipped ? "skipped" : "failed";
    event('i', batch.channel, events, timing.completed_ns, concat(R"("s":"t","name":")", name, '"', about, "}"));
  }
  wait(timing.batch_size == 0 ? "resource update" : "under way", timing.picked_up_ns, timing.completed_ns);
  if (timing.compute_ns < 0) {
    return;
  }
  phase(upload, "\"upload\"", timing.upload_start_ns, timing.upload_ns,
        R"(,"bytes":)" + to_string(batch.uploaded_bytes));
  std::int64_t at_ns = phase(compute, "\"compute\"", timing.compute_start_ns, timing.compute_ns, "");
  for (std::size_t stage = 0; stage < stage_ns.size(); at_ns += stage_ns[stage++]) {
    slice(compute, tracks.stages.at(stage), at_ns, stage_ns[stage], "");
  }
  phase(download, "\"download\"", timing.download_start_ns, timing.download_ns,
        R"(,"bytes":)" + to_string(batch.downloaded_bytes));
}

void TraceWriter::finish(std::uint64_t missed_batches) {
  write_(concat(pending_, "\n],\"otherData\":{\"missed_batches\":", missed_batches, "}}\n"));
}

}  // namespace framering::cli
