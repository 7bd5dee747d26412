// The few declarations of nvml.h that are needed stand here, as that header is not part of every toolkit.
#include "daemon/telemetry/nvml.hpp"

#include <dlfcn.h>

#include <cstdint>

namespace framering::telemetry {
namespace {

struct Memory {
  unsigned long long total, free, used;
};
struct Utilization {
  unsigned gpu, memory;
};
constexpr int gpu_temperature_sensor = 0;
constexpr int multiprocessor_clock = 1;
/// The bits of nvmlClocksThrottleReasons that each of `throttle_reasons` stands for. Being idle is not one.
constexpr unsigned long long throttle_bits[] = {0x04 | 0x80, 0x20 | 0x40, 0x08, 0x02};
static_assert(std::size(throttle_bits) == std::size(throttle_reasons));

}  // namespace

template <typename... Arguments>
bool Nvml::call(const char* name, Arguments... arguments) const {
  void* function = library_ != nullptr ? dlsym(library_, name) : nullptr;
  return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

Nvml::Nvml(const std::string& uuid, const char* library)
    : library_(dlopen(library, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)), started_(call("nvmlInit_v2")) {
  if (started_ && !call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &card_)) {
    card_ = nullptr;
  }
}

Nvml::~Nvml() {
  if (started_) {
    call("nvmlShutdown");
  }
  if (library_ != nullptr) {
    dlclose(library_);
  }
}

std::optional<GpuReadings> Nvml::read() const {
  if (card_ == nullptr) {
    return std::nullopt;
  }
  const auto number = [&](const char* name, double unit, auto... selector) {
    unsigned value = 0;
    return call(name, card_, selector..., &value) ? std::optional(value * unit) : std::nullopt;
  };
  GpuReadings readings;
  if (Memory memory{}; call("nvmlDeviceGetMemoryInfo", card_, &memory)) {
    readings.memory_used_bytes = memory.used;
    readings.memory_total_bytes = memory.total;
  }
  if (Utilization percent{}; call("nvmlDeviceGetUtilizationRates", card_, &percent)) {
    readings.load = percent.gpu / 100.0;
  }
  readings.temperature_c = number("nvmlDeviceGetTemperature", 1, gpu_temperature_sensor);
  readings.power_w = number("nvmlDeviceGetPowerUsage", 1e-3);
  readings.clock_hz = number("nvmlDeviceGetClockInfo", 1e6, multiprocessor_clock);
  readings.link_width = number("nvmlDeviceGetCurrPcieLinkWidth", 1);
  readings.link_width_max = number("nvmlDeviceGetMaxPcieLinkWidth", 1);
  readings.link_generation = number("nvmlDeviceGetCurrPcieLinkGeneration", 1);
  readings.link_generation_max = number("nvmlDeviceGetMaxPcieLinkGeneration", 1);
  if (unsigned long long bits = 0; call("nvmlDeviceGetCurrentClocksThrottleReasons", card_, &bits)) {
    std::vector<std::string> reasons;
    for (std::size_t reason = 0; reason < std::size(throttle_bits); ++reason) {
      if ((bits & throttle_bits[reason]) != 0) {
        reasons.emplace_back(throttle_reasons[reason]);
      }
    }
    readings.throttling = reasons;
  }
  return readings;
}

}  // namespace framering::telemetry
