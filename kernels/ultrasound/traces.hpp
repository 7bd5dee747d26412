// Channel data as a producer sends it: one trace of samples for each transmit and channel.
#pragma once

#include "kernels/ultrasound/frames.hpp"

namespace framering::ultrasound {

inline constexpr int max_samples = 65536;
inline constexpr int max_channels = 16384;
inline constexpr int max_transmits = 4096;
/// With padding, a sample's index within its frame still fits 31 bits.
inline constexpr std::int64_t max_frame_samples = std::int64_t{1} << 30;

struct Traces {
  DType dtype = int16;
  /// A sample is two numbers of `dtype`, I and Q.
  bool pairs = false;
  /// The axes of channels and samples are swapped.
  bool swapped = false;
  bool has_ensemble = false;
  int ensemble = 1;
  int transmits = 1;
  int channels = 1;
  int samples = 1;

  [[nodiscard]] FRAMERING_HD int per_frame() const { return transmits * channels; }
  [[nodiscard]] FRAMERING_HD std::size_t frame_samples() const {
    return static_cast<std::size_t>(per_frame()) * static_cast<std::size_t>(samples);
  }
  [[nodiscard]] bool is_real() const { return !pairs && !is_complex(dtype); }
  [[nodiscard]] Frames frames(const Buffer& buffer) const {
    return {buffer, ensemble, frame_samples() * size_of(dtype) * (pairs ? 2 : 1)};
  }
};

/// `fs`, `t0`, `layout` and `elements`, followed by `more`.
std::vector<Param> trace_params(std::initializer_list<Param> more);
ArrayDecl channel_map_resource();

/// Makes sense of the stage's input. `transmits` is how many the parameters describe, or 0 if they leave it open.
Traces describe_traces(PlanContext& context, int transmits, bool pairs);

/// `t0` for each transmit.
std::vector<double> start_times(const PlanContext& context, int transmits);

/// Converts one trace of a frame on the CPU. The first form takes real traces only.
void read_trace(const Traces& traces, const std::byte* frame, int trace, float* to);
void read_trace(const Traces& traces, const std::byte* frame, int trace, Complex* to);

}  // namespace framering::ultrasound
