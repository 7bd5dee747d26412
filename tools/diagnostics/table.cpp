#include "tools/diagnostics/table.hpp"

#include <framering/text.hpp>

#include "tools/cli/meter.hpp"

namespace framering::cli {
namespace {

constexpr std::size_t widest_cell = 44;

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }
std::size_t width_of(const std::string& text) { return std::ranges::count_if(text, starts_character); }

std::string fit(std::string text) {
  if (width_of(text) <= widest_cell) {
    return text;
  }
  std::size_t kept = 0;
  text.erase(std::ranges::find_if(text, [&](char byte) { return starts_character(byte) && ++kept > widest_cell - 3; }),
             text.end());
  return text + "...";
}

}  // namespace

Table::Table(const std::vector<std::string>& headings) : rows_(1) {
  for (const std::string& heading : headings) {
    is_left_.push_back(heading.starts_with('<'));
    rows_[0].push_back(heading.substr(is_left_.back() ? 1 : 0));
  }
}

void Table::add(const std::vector<std::string>& cells) {
  std::ranges::transform(cells, rows_.emplace_back(is_left_.size()).begin(),
                         [](const std::string& cell) { return fit(printable(cell)); });
}

std::string Table::text() const {
  std::vector<std::size_t> widths(is_left_.size());
  for (const auto& row : rows_) {
    std::ranges::transform(row, widths, widths.begin(),
                           [](const std::string& cell, std::size_t width) { return std::max(width, width_of(cell)); });
  }
  std::string text;
  for (const auto& row : rows_) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      text += (is_left_[column] ? row[column] + padding : padding + row[column]) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string readable_flow(double bytes_per_second) {
  return bytes_per_second >= 1e9   ? readable(bytes_per_second / 1e9) + " GB/s"
         : bytes_per_second >= 1e6 ? readable(bytes_per_second / 1e6) + " MB/s"
                                   : readable(bytes_per_second / 1e3) + " kB/s";
}

std::string percent(double fraction) { return concat(std::lround(fraction * 100), '%'); }

}  // namespace framering::cli
