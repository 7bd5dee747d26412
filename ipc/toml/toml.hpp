// TOML as people save it, for the daemon's configuration and the tools' parameter files. The client library does not
// use it.
#pragma once

#include <filesystem>
#include <framering/value.hpp>
#include <string_view>
#include <vector>

namespace framering::toml {

/// A table, a list of tables, or a value, with its place in the file.
struct Node {
  enum class Kind { value, table, list };

  Kind kind = Kind::value;
  /// The key that leads here.
  std::string name{};
  /// "FILE:LINE".
  std::string where{};
  Value value{};
  /// A table's entries in the file's order, or the items of a list that holds a table.
  std::vector<Node> children{};
};

inline constexpr std::size_t max_file_bytes = std::size_t{4} << 20U;

/// Takes UTF-8 with or without a byte-order mark, or UTF-16 with one, and any line ending. Errors give the line.
Node parse(std::string text, const std::string& source_name);
Node parse_file(const std::filesystem::path& path);

/// A table's values by key, where an inner table gives `stage.key`, each with its "FILE:LINE".
std::vector<Node> flatten(const Node& table);
Params to_params(const Node& table);

/// The right-hand side of `--set key=VALUE`: a TOML value, or else a bare word.
Value parse_value(std::string_view text);

}  // namespace framering::toml
