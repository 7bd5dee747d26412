// The kernel `misbehave`, which copies its input, or goes wrong in the way that its live `mode` asks for.
#pragma once

#include <framering/plugin.h>

#include <framering/dtype.hpp>

namespace fault_plugin {

enum class Mode { work, fault, hang, fail_job, fail_batch };

struct Order {
  explicit Order(const framering_plugin_call* call)
      : input(*call->inputs[0]),
        output(*call->outputs[0]),
        bytes(static_cast<size_t>(framering_plugin_count(&input)) * size_of(framering::DType{input.dtype})),
        mode(static_cast<Mode>(static_cast<int>(framering_plugin_number(call, "mode")))),
        delay_us(static_cast<uint64_t>(framering_plugin_number(call, "delay_us"))),
        faults(call->faults) {}

  framering_plugin_array input;
  framering_plugin_array output;
  size_t bytes;
  Mode mode;
  uint64_t delay_us;
  uint32_t* faults;
};

inline constexpr const char* batch_failure = "the batch was asked to fail";

const char* run_on_gpu(framering_plugin_call* call);

}  // namespace fault_plugin
