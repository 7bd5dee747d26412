// A snapshot for its readers: as the JSON of docs/telemetry.md, and as Prometheus text.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "daemon/telemetry/ledger.hpp"
#include "daemon/telemetry/nvml.hpp"

namespace framering::telemetry {

struct Report {
  struct Quota {
    const char* name;
    std::size_t used;
    std::size_t limit;
    std::size_t user_limit;
  };

  [[nodiscard]] nlohmann::json status() const;
  /// What the live page shows: no process or user, and each channel's timeline.
  [[nodiscard]] std::string page_data() const;
  [[nodiscard]] std::string prometheus_text() const;

  Snapshot snapshot;
  DeviceInfo device;
  /// Empty if the daemon is healthy.
  std::string problem;
  double uptime_s = 0;
  std::vector<Quota> quotas;
  std::optional<GpuReadings> gpu;
};

}  // namespace framering::telemetry
