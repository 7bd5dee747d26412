#pragma once

#include "kernels/stage/kernel.hpp"

namespace framering {

/// The kernels of every family in this build.
Registry builtin_kernels();

}  // namespace framering
