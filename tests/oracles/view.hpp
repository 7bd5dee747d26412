// `view` in plain float64, one output pixel and one tap at a time.
#pragma once

#include <framering/array.hpp>
#include <framering/value.hpp>

namespace framering::oracle {

/// The picture before rounding: float64 [height, width, 4]. `lut` may be null.
Array view(const Array& image, const Array* lut, const Params& params);

}  // namespace framering::oracle
