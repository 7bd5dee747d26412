// The card's own readings, from the driver's management library if it is installed.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace framering::telemetry {

/// A reading that the card does not offer is absent.
struct GpuReadings {
  std::optional<double> memory_used_bytes;
  std::optional<double> memory_total_bytes;
  /// The share of the last moment in which a kernel ran.
  std::optional<double> load;
  std::optional<double> temperature_c;
  std::optional<double> power_w;
  std::optional<double> clock_hz;
  std::optional<double> link_width;
  std::optional<double> link_width_max;
  std::optional<double> link_generation;
  std::optional<double> link_generation_max;
  /// Those of `throttle_reasons` that hold the clock down.
  std::optional<std::vector<std::string>> throttling;
};

inline constexpr const char* throttle_reasons[] = {"power", "temperature", "hardware", "clock_setting"};

class Nvml {
 public:
  /// `uuid` is "GPU-...".
  explicit Nvml(const std::string& uuid, const char* library = "libnvidia-ml.so.1");
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  /// Nothing if the library or the card is not there.
  [[nodiscard]] std::optional<GpuReadings> read() const;

 private:
  template <typename... Arguments>
  bool call(const char* name, Arguments... arguments) const;

  void* library_ = nullptr;
  bool started_ = false;
  void* card_ = nullptr;
};

}  // namespace framering::telemetry
