// Users' text in messages: making it harmless, and suggesting the name that was meant.
#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

namespace framering {

/// Replaces C0 and C1 control characters by `\xNN`, so that the text can neither steer a terminal nor forge a
/// log line.
inline std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string safe;
  for (std::size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<unsigned char>(text[i]);
    const bool is_c1 = byte == 0xc2 && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
    if (is_c1) {
      byte = static_cast<unsigned char>(text[++i]);
    }
    if (is_c1 || byte < 0x20 || byte == 0x7f) {
      safe += {'\\', 'x', digits[byte >> 4U], digits[byte & 15U]};
    } else {
      safe += text[i];
    }
  }
  return safe;
}

/// The text made printable, cut to a readable length and put in double quotes.
inline std::string quote(std::string_view text) {
  constexpr std::size_t longest = 200;
  return '"' + printable(text.substr(0, longest)) + (text.size() > longest ? "...\"" : "\"");
}

inline std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

/// `the nearest known name is "x"`, for the end of an error message.
inline std::string nearest_name_hint(std::string_view name, const std::vector<std::string>& known) {
  constexpr std::size_t longest_compared = 64;
  name = name.substr(0, longest_compared);
  const auto nearest = std::min_element(known.begin(), known.end(), [&](const auto& a, const auto& b) {
    return edit_distance(name, a) < edit_distance(name, b);
  });
  return nearest == known.end() ? "there are none" : "the nearest known name is " + quote(*nearest);
}

}  // namespace framering
