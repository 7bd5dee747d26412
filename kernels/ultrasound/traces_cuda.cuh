// Brings traces of any type and layout into the form that the fast kernels read.
#pragma once

#include "kernels/ultrasound/traces.hpp"

namespace framering::ultrasound {

/// `Sample` is float or Complex.
template <typename Sample>
class TraceConverter {
 public:
  /// Takes no memory unless `needed`.
  TraceConverter(const Traces& traces, bool needed, Setup& setup);

  /// The batch's frames as [transmits, channels, samples]: converted, or the input itself.
  [[nodiscard]] Frames convert(const Batch& batch) const;

 private:
  Traces traces_;
  Sample* converted_ = nullptr;
};

}  // namespace framering::ultrasound
