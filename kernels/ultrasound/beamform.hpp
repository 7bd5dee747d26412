// `beamform`: delay and sum onto a grid.
#pragma once

#include "kernels/ultrasound/acquisition.hpp"
#include "kernels/ultrasound/demodulate.hpp"

namespace framering::ultrasound {

/// What a pixel of the output holds. `magnitude` is a float32 that only `bmode` is given.
enum class PixelForm { complex, real, magnitude };

/// The largest finite magnitudes of parts of each frame, [frames][count].
struct Peaks {
  float* values = nullptr;
  int count = 0;
};

struct Beamforming {
  explicit Beamforming(PlanContext& context) : acquisition(context) {}

  Acquisition acquisition;
  /// For the coming batch, without its tables.
  Focusing focusing;
  float c = 0;
  /// Counts the changes of `c` and the grid.
  std::uint64_t revision = 0;
  Grid largest_grid;
  PixelForm form = PixelForm::complex;
  /// The stage before, if nothing else reads its output.
  Demodulation* demodulation = nullptr;
  /// With `PixelForm::magnitude`, what the last batch found; `count` is 0 if it left that to `bmode`.
  Peaks peaks;

  [[nodiscard]] Frames output(const Buffer& buffer) const {
    const std::size_t pixel_bytes = form == PixelForm::complex ? sizeof(Complex) : sizeof(float);
    return {buffer, acquisition.traces().ensemble, static_cast<std::size_t>(focusing.grid.pixels()) * pixel_bytes};
  }
};

/// The acquisition's tables in the device's memory, on either backend.
class DeviceTables {
 public:
  DeviceTables(const Beamforming& plan, Setup& setup);

  /// A resource has changed.
  void refresh(Stream stream);
  /// The plan's `focusing`, with these tables.
  [[nodiscard]] Focusing focusing() const;
  /// True once after each change that the paths of tabulated transmits depend on: the caller then fills them.
  bool paths_outdated();

  [[nodiscard]] const Firing* firings() const { return firings_; }
  [[nodiscard]] float* paths() const { return paths_; }

 private:
  const Beamforming& plan_;
  Device& device_;
  Element* elements_ = nullptr;
  Transmit* transmits_ = nullptr;
  Firing* firings_ = nullptr;
  float* paths_ = nullptr;
  std::optional<std::uint64_t> paths_revision_;
};

Kernel beamform_kernel();

/// Null unless the plan is one of `beamform`.
Beamforming* beamforming_of(Plan* plan);

std::unique_ptr<Runner> make_beamform_cpu(const Beamforming& beamforming, Setup& setup);
std::unique_ptr<Runner> make_beamform_cuda(Beamforming& beamforming, Setup& setup);

}  // namespace framering::ultrasound
