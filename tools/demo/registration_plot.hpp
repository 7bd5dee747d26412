// The motion plot of the registration demo.
#pragma once

#include <vector>

#include "tools/simulate/registration.hpp"

namespace framering::demo {

/// Shifts above and angles below, against the volume's number: lines for the true poses, and dots for those found.
Array plot_motion(const std::vector<simulate::HeadPose>& truth, const std::vector<simulate::HeadPose>& found);

}  // namespace framering::demo
