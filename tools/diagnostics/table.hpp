// Columns of text for a terminal.
#pragma once

#include <string>
#include <vector>

namespace framering::cli {

class Table {
 public:
  /// A heading that starts with '<' is that of a column of words, set to the left; numbers are set to the right.
  explicit Table(const std::vector<std::string>& headings);

  /// Cells may be users' text: control characters are escaped, and a long one is cut.
  void add(const std::vector<std::string>& cells);
  [[nodiscard]] std::string text() const;

 private:
  std::vector<bool> is_left_;
  std::vector<std::vector<std::string>> rows_;
};

/// "12.3 GB/s".
std::string readable_flow(double bytes_per_second);
/// "85%".
std::string percent(double fraction);

}  // namespace framering::cli
