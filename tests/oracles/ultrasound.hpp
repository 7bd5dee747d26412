// The ultrasound kernels in plain float64, written from their definitions. Each takes one frame or one ensemble, and
// the kernel's own parameters by name.
#pragma once

#include <complex>
#include <framering/array.hpp>
#include <framering/value.hpp>

namespace framering::oracle {

using Signal = std::vector<std::complex<double>>;

/// `shape` is [elements, samples] or [transmits, elements, samples].
Signal demodulate(const Signal& rf, const Shape& shape, const Params& params);

/// Resources are float64. Real RF needs `fd` = 0.
Signal beamform(const Signal& iq, const Shape& shape, const Params& params,
                const std::map<std::string, Array>& resources = {});

std::vector<int> bmode(const Signal& image, double dynamic_range, double gain, double reference);

Signal remove_polynomial(const Signal& ensemble, int frames, int order);
Signal remove_strongest_components(const Signal& ensemble, int frames, int rank);

struct Flow {
  Signal velocity;
  Signal power;
  Signal variance;
};

/// `shape` is [ensemble, ...image]. `nyquist` is c prf / (4 fc).
Flow color_doppler(const Signal& ensemble, const Shape& shape, int smooth, double nyquist);

}  // namespace framering::oracle
