// `wall_filter`. Both kinds project a few orthonormal vectors out of each pixel's ensemble: polynomials, or the
// strongest eigenvectors of the job's frame-by-frame covariance.
#pragma once

#include "kernels/ultrasound/doppler.hpp"

namespace framering::ultrasound {

struct WallFilter {
  Ensemble ensemble;
  /// How many vectors are removed.
  int vectors = 1;
  /// [vectors][frames] for a polynomial filter; empty if each job's own are to be found.
  std::vector<Complex> basis;
};

/// One bad pixel must not spoil the covariance that all pixels are filtered by.
FRAMERING_HD Complex finite_or_zero(Complex value) {
  const bool finite = fabsf(value.re) + fabsf(value.im) <= 3.4e38F;
  return {finite ? value.re : 0, finite ? value.im : 0};
}

Kernel wall_filter_kernel();

std::unique_ptr<Runner> make_wall_filter_cpu(const WallFilter& filter, Setup& setup);
std::unique_ptr<Runner> make_wall_filter_cuda(const WallFilter& filter, Setup& setup);

}  // namespace framering::ultrasound
