// Element types. Names are NumPy's; numbers are those of the C ABI and the wire protocol.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string_view>
#include <type_traits>

namespace framering {

enum class DType : std::uint32_t {
  uint8,
  int8,
  uint16,
  int16,
  uint32,
  int32,
  uint64,
  int64,
  float32,
  float64,
  complex64,
  complex128,
};

inline constexpr DType uint8 = DType::uint8;
inline constexpr DType int8 = DType::int8;
inline constexpr DType uint16 = DType::uint16;
inline constexpr DType int16 = DType::int16;
inline constexpr DType uint32 = DType::uint32;
inline constexpr DType int32 = DType::int32;
inline constexpr DType uint64 = DType::uint64;
inline constexpr DType int64 = DType::int64;
inline constexpr DType float32 = DType::float32;
inline constexpr DType float64 = DType::float64;
inline constexpr DType complex64 = DType::complex64;
inline constexpr DType complex128 = DType::complex128;

inline constexpr std::array<const char*, 12> dtype_names{"uint8",   "int8",    "uint16",    "int16",
                                                         "uint32",  "int32",   "uint64",    "int64",
                                                         "float32", "float64", "complex64", "complex128"};

constexpr const char* name_of(DType dtype) { return dtype_names.at(static_cast<std::size_t>(dtype)); }

constexpr std::size_t size_of(DType dtype) {
  constexpr std::array<std::size_t, dtype_names.size()> sizes{1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16};
  return sizes.at(static_cast<std::size_t>(dtype));
}

constexpr bool is_integer(DType dtype) { return dtype < float32; }
constexpr bool is_complex(DType dtype) { return dtype >= complex64; }

constexpr std::optional<DType> parse_dtype(std::string_view name) {
  for (std::size_t i = 0; i < dtype_names.size(); ++i) {
    if (name == dtype_names[i]) {
      return static_cast<DType>(i);
    }
  }
  return std::nullopt;
}

inline std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

template <typename T>
constexpr DType dtype_of() {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_integral_v<Plain>) {
    constexpr std::uint32_t width = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
    return static_cast<DType>(2 * width + (std::is_signed_v<Plain> ? 1 : 0));
  } else if constexpr (std::is_same_v<Plain, float>) {
    return float32;
  } else if constexpr (std::is_same_v<Plain, double>) {
    return float64;
  } else if constexpr (std::is_same_v<Plain, std::complex<float>>) {
    return complex64;
  } else {
    static_assert(std::is_same_v<Plain, std::complex<double>>, "no dtype holds this type");
    return complex128;
  }
}

/// Calls `function(T{})` for the listed type T that `dtype` names. False if none does.
template <typename... Types, typename Function>
bool visit_as(DType dtype, Function&& function) {
  return ((dtype == dtype_of<Types>() && (function(Types{}), true)) || ...);
}

/// `visit_as` over every type that is not complex.
template <typename Function>
bool visit_real(DType dtype, Function&& function) {
  return visit_as<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t, std::int32_t, std::uint64_t,
                  std::int64_t, float, double>(dtype, function);
}

}  // namespace framering
