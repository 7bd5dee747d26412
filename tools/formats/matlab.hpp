// What MATLAB's two kinds of file have in common: variables by name, some of them structs of further ones.
#pragma once

#include "tools/formats/formats.hpp"

namespace framering::formats::matlab {

struct Variable {
  std::string name;
  bool is_struct = false;
  /// Of the real part. Absent unless it is a full array of numbers.
  std::optional<DType> dtype{};
  bool is_complex = false;
  /// The slowest first, which is the reverse of MATLAB's order.
  std::vector<std::int64_t> extents{};
};

/// A variable's name, then those of the fields that lead down from it.
using Route = std::vector<std::string>;

/// Use it only in a child process.
class Contents {
 public:
  virtual ~Contents() = default;
  /// The fields of a struct, or with an empty route the file's variables.
  virtual std::vector<Variable> list(const Route& route) = 0;
  /// `frame` is the variable's own, except that its complex type may be wider.
  virtual Array read(const Route& route, const Frame& frame) = 0;
};

std::unique_ptr<Contents> open_version_5(const std::filesystem::path& path);
std::unique_ptr<Contents> open_version_7_3(const std::filesystem::path& path);

}  // namespace framering::formats::matlab
