// Kernels, pipelines and channels as the protocol's JSON.
#pragma once

#include "daemon/control/context.hpp"

namespace framering::control {

wire::Json describe_stages(const std::vector<StageSpec>& stages);
/// Answers `describe`.
void serve_describe(const Context& context, const Call& call);

}  // namespace framering::control
