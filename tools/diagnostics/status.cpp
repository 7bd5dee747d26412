#include "tools/diagnostics/status.hpp"

#include <framering/text.hpp>
#include <iostream>

#include "tools/cli/meter.hpp"
#include "tools/diagnostics/table.hpp"

namespace framering::cli {
namespace {

using wire::Json;

std::string text_at(const Json& json, const char* key) { return printable(json.at(key).get<std::string>()); }
std::string count_at(const Json& json, const char* key) {
  const auto count = json.at(key).get<std::uint64_t>();
  return count < 1000 ? concat(count) : readable(static_cast<double>(count));
}
std::string time_at(const Json& times, const char* key) {
  return times.at(key).is_null() ? "-" : readable_time(times.at(key));
}

std::string readable_age(double seconds) {
  const auto whole = static_cast<std::int64_t>(seconds);
  return whole < 120    ? concat(whole, " s")
         : whole < 7200 ? concat(whole / 60, " min")
                        : concat(whole / 3600, " h ", whole / 60 % 60, " min");
}

std::string gpu_line(const Json& gpu) {
  std::vector<std::string> parts;
  const auto add = [&](const char* key, const auto& describe) {
    if (!gpu.at(key).is_null()) {
      parts.push_back(describe(gpu.at(key)));
    }
  };
  add("load", [](double load) { return "load " + percent(load); });
  add("memory_used_bytes",
      [&](double used) { return format_bytes(used) + " of " + format_bytes(gpu.at("memory_total_bytes")); });
  add("temperature_c", [](double degrees) { return concat(degrees, " C"); });
  add("power_w", [](double watts) { return readable(watts) + " W"; });
  add("clock_hz", [](double hertz) { return readable(hertz / 1e6) + " MHz"; });
  add("throttling", [](const std::vector<std::string>& reasons) {
    return reasons.empty() ? "not throttled" : "THROTTLED by " + printable(list_of(reasons, " and "));
  });
  return "GPU: " + list_of(parts, ", ") + "\n";
}

std::string heading(const Json& status) {
  std::string text = concat("frameringd ", text_at(status, "version"), ", ",
                            status.at("healthy").get<bool>() ? "healthy" : "UNHEALTHY: " + text_at(status, "problem"),
                            ", up ", readable_age(status.at("uptime_s")), ", ", text_at(status, "backend"),
                            " backend on ", text_at(status, "device"), "\n");
  if (!status.at("gpu").is_null()) {
    text += gpu_line(status.at("gpu"));
  }
  const Json& quotas = status.at("quotas");
  const auto bytes = [&](const char* name) {
    return format_bytes(quotas.at(name).at("used")) + " of " + format_bytes(quotas.at(name).at("limit"));
  };
  text += concat("Held: ", count_at(quotas.at("channels"), "used"), " of ", count_at(quotas.at("channels"), "limit"),
                 " channels, ", bytes("pinned_bytes"), " pinned, ", bytes("device_bytes"), " on the device\n");
  if (const std::string address = text_at(status, "http"); !address.empty()) {
    text += "Live page: http://" + address + "/\n";
  }
  for (const Json& refused : status.at("refused")) {
    text += concat("REFUSED until a reload: ", quote(refused.at("pipeline").get<std::string>()), " of user ",
                   refused.at("uid").get<std::int64_t>(), ": ", text_at(refused, "reason"), "\n");
  }
  return text;
}

std::string pipeline_table(const Json& pipelines) {
  Table table({"<PIPELINE", "OPEN", "JOBS/S", "UP", "DOWN", "JOBS", "SKIPPED", "FAILED", "LATE"});
  for (const Json& pipeline : pipelines) {
    const Json& recent = pipeline.at("recent");
    table.add({pipeline.at("name"), count_at(pipeline, "channels"), readable(recent.at("jobs_per_second")),
               readable_flow(recent.at("uploaded_bytes_per_second")),
               readable_flow(recent.at("downloaded_bytes_per_second")), count_at(pipeline, "jobs"),
               count_at(pipeline, "skipped"), count_at(pipeline, "failed"), count_at(pipeline, "late")});
  }
  return table.text();
}

std::string channel_table(const Json& channels) {
  Table table({"CHANNEL", "<PIPELINE", "<PRODUCER", "PID", "<PRIORITY", "JOBS/S", "BATCH", "QUEUE", "P50", "P99",
               "SKIPPED", "FAILED", "LATE"});
  for (const Json& channel : channels) {
    const Json& recent = channel.at("recent");
    const Json& total = recent.at("time_us").at("total");
    table.add({channel.at("id").dump(), channel.at("pipeline"), channel.at("producer"), channel.at("pid").dump(),
               channel.at("priority"), readable(recent.at("jobs_per_second")), readable(recent.at("batch_size")),
               readable(recent.at("queue_depth")), time_at(total, "p50"), time_at(total, "p99"),
               count_at(channel, "skipped"), count_at(channel, "failed"), count_at(channel, "late")});
  }
  return table.text();
}

std::string time_table(const Json& pipeline) {
  Table table({"<RECENT TIME", "MEAN", "P50", "P99", "MAX"});
  const auto add = [&](const std::string& name, const Json& times) {
    table.add({name, time_at(times, "mean"), time_at(times, "p50"), time_at(times, "p99"), time_at(times, "max")});
  };
  const Json& times = pipeline.at("recent").at("time_us");
  add("queue, of a job", times.at("queue"));
  add("upload, of a batch", times.at("upload"));
  add("compute, of a batch", times.at("compute"));
  for (const Json& stage : pipeline.at("recent").at("stages")) {
    add("  " + stage.at("name").get<std::string>(), stage.at("time_us"));
  }
  add("download, of a batch", times.at("download"));
  add("total, of a job", times.at("total"));
  return "Pipeline " + quote(pipeline.at("name").get<std::string>()) + "\n" + table.text();
}

}  // namespace

Json fetch_status(const std::string& socket) { return Json::parse(query(R"({"type": "status"})", socket)); }

std::string render_status(const Json& status) {
  std::string text = heading(status);
  if (!status.at("pipelines").empty()) {
    text += "\n" + pipeline_table(status.at("pipelines"));
  }
  text += status.at("channels").empty() ? "\nNo channel is open.\n" : "\n" + channel_table(status.at("channels"));
  for (const Json& pipeline : status.at("pipelines")) {
    text += pipeline.at("recent").at("batches") > 0 ? "\n" + time_table(pipeline) : "";
  }
  return text;
}

void print_json(const Json& json) { std::cout << json.dump(2, ' ', true, Json::error_handler_t::replace) << '\n'; }

}  // namespace framering::cli
