#include "tools/demo/registration_plot.hpp"

#include <algorithm>

namespace framering::demo {
namespace {

using simulate::HeadPose;
using Colour = std::array<std::uint8_t, 3>;

constexpr int width = 840;
constexpr int panel_height = 280;
constexpr int margin = 44;
constexpr Colour ink{40, 40, 40};
constexpr Colour rule{220, 220, 220};
constexpr std::array<Colour, 3> axis_colours{{{200, 80, 20}, {0, 140, 100}, {20, 100, 190}}};

/// Seven-segment digits and the few letters that the labels need, as strokes between the points of a keypad:
/// 7 is the top left and 3 the bottom right, and a space lifts the pen.
constexpr std::string_view lettered = "0123456789-DEGLMOUVXYZ";
constexpr std::array<std::string_view, lettered.size()> strokes{
    "79317",  "82",      "796413", "7931 46", "746 93", "974631", "971364", "793", "79317 46", "647931", "46",
    "786217", "9713 45", "971365", "713",     "17593",  "79317",  "7139",   "729", "73 91",    "759 52", "7913"};

class Canvas {
 public:
  Canvas() { std::ranges::fill(picture.bytes, std::byte{255}); }

  void dot(double x, double y, double radius, const Colour& colour) {
    for (int row = std::max(static_cast<int>(y - radius), 0); row <= y + radius && row < 2 * panel_height; ++row) {
      for (int column = std::max(static_cast<int>(x - radius), 0); column <= x + radius && column < width; ++column) {
        if (std::hypot(column - x, row - y) <= radius) {
          std::ranges::copy(colour, &picture.values<std::uint8_t>()[3 * (row * width + column)]);
        }
      }
    }
  }

  void line(double x0, double y0, double x1, double y1, const Colour& colour) {
    const int steps = 1 + static_cast<int>(2 * std::hypot(x1 - x0, y1 - y0));
    for (int step = 0; step <= steps; ++step) {
      dot(x0 + (x1 - x0) * step / steps, y0 + (y1 - y0) * step / steps, 0.7, colour);
    }
  }

  /// From the middle of its left edge.
  void text(double x, double y, std::string_view label, const Colour& colour) {
    for (const char letter : label) {
      const std::string_view keys = strokes.at(lettered.find(letter));
      const auto across = [&](std::size_t n) { return x + 3 * ((keys[n] - '1') % 3); };
      const auto down = [&](std::size_t n) {
        const int row = (keys[n] - '1') / 3;
        return y + 5 - 5 * row;
      };
      for (std::size_t n = 1; n < keys.size(); ++n) {
        if (keys[n - 1] != ' ' && keys[n] != ' ') {
          line(across(n - 1), down(n - 1), across(n), down(n), colour);
        }
      }
      x += 10;
    }
  }

  Array picture{uint8, {2 * panel_height, width, 3}};
};

void draw_panel(Canvas& canvas, int top, std::string_view unit, simulate::Point HeadPose::*part,
                const std::vector<HeadPose>& truth, const std::vector<HeadPose>& found) {
  int bound = 1;
  for (const HeadPose& pose : truth) {
    for (const double value : pose.*part) {
      bound = std::max(bound, static_cast<int>(std::ceil(std::abs(value))));
    }
  }
  const double pitch = (width - 2.0 * margin) / static_cast<double>(truth.size() - 1);
  const auto x_of = [&](std::size_t volume) { return std::round(margin + pitch * static_cast<double>(volume)); };
  const auto y_of = [&](double value) { return top + panel_height / 2.0 - value / bound * (panel_height / 2.0 - 34); };
  for (int value = -bound; value <= bound; ++value) {
    const double y = std::round(y_of(value));
    canvas.line(margin, y, width - margin, y, rule);
    canvas.text(value < 0 ? 16 : 26, y, std::to_string(value), ink);
  }
  for (std::size_t volume = 0; volume < truth.size(); volume += 10) {
    canvas.line(x_of(volume), y_of(bound), x_of(volume), y_of(-bound), rule);
    canvas.text(x_of(volume) - 6, top + panel_height - 20, std::to_string(volume), ink);
  }
  canvas.text(16, top + 14, unit, ink);
  canvas.text(width - margin - 56, top + panel_height - 20, "VOLUME", ink);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const Colour& colour = axis_colours[axis];
    canvas.text(width - margin - 56 + 24 * static_cast<double>(axis), top + 14, std::string_view("XYZ").substr(axis, 1),
                colour);
    for (std::size_t volume = 0; volume < truth.size(); ++volume) {
      const std::size_t before = std::max<std::size_t>(volume, 1) - 1;
      canvas.line(x_of(before), y_of((truth[before].*part)[axis]), x_of(volume), y_of((truth[volume].*part)[axis]),
                  colour);
      canvas.dot(x_of(volume), y_of((found[volume].*part)[axis]), 3, colour);
    }
  }
}

}  // namespace

Array plot_motion(const std::vector<HeadPose>& truth, const std::vector<HeadPose>& found) {
  Canvas canvas;
  draw_panel(canvas, 0, "MM", &HeadPose::shift_mm, truth, found);
  draw_panel(canvas, panel_height, "DEG", &HeadPose::angles_deg, truth, found);
  return canvas.picture;
}

}  // namespace framering::demo
