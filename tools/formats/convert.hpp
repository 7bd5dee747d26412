// Changing the element type.
#pragma once

#include <functional>

#include "tools/formats/formats.hpp"

namespace framering::formats {

template <typename T, typename Byte>
std::span<T> as(std::span<Byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

/// Converts each element. Returns the index of the first one that loses more than a rounding to float32's digits,
/// if any does: a fraction or an imaginary part dropped, a value out of range, or an integer that is not kept exactly.
std::optional<std::size_t> cast_elements(DType from_dtype, std::span<const std::byte> from, DType to_dtype,
                                         std::span<std::byte> to);

/// Real elements as float64, and complex ones as their real and imaginary parts in turn.
std::vector<double> as_doubles(DType dtype, std::span<const std::byte> elements);

using ElementMap = std::function<void(std::span<const std::byte> from, std::span<std::byte> to)>;
/// A source whose elements are of `dtype`, made by `map` from as many of the given source's.
std::unique_ptr<Source> map_elements(std::unique_ptr<Source> source, DType dtype, ElementMap map);

/// The source in one of the `allowed` types (any, if none is listed) that loses nothing by `cast_elements`' rule.
/// `taker` names what needs that, for the error if there is none.
std::unique_ptr<Source> convert_for(std::unique_ptr<Source> source, std::span<const DType> allowed,
                                    const std::string& taker);

}  // namespace framering::formats
