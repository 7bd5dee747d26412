// What the tests of `view` share.
#pragma once

#include "kernels/view/family.hpp"
#include "tests/oracles/view.hpp"
#include "tests/support/kernel_test.hpp"
#include "tools/simulate/view.hpp"

namespace framering::test {

using Rgba = std::array<int, 4>;

inline Rgba grey(int level) { return {level, level, level, 255}; }

inline Rgba pixel_at(const Array& picture, std::int64_t x, std::int64_t y) {
  const auto bytes = picture.values<std::uint8_t>().subspan((y * picture.frame.shape[1] + x) * 4, 4);
  return {bytes[0], bytes[1], bytes[2], bytes[3]};
}

inline std::vector<int> reds(const Array& picture) {
  std::vector<int> values;
  for (std::size_t i = 0; i < picture.bytes.size(); i += 4) {
    values.push_back(static_cast<int>(picture.bytes[i]));
  }
  return values;
}

/// `changes` win.
inline Params with(const Params& params, Params changes) {
  changes.insert(params.begin(), params.end());
  return changes;
}

inline std::string describe(const Params& params) {
  std::string text;
  for (const auto& [key, value] : params) {
    text += concat(key, "=", value, " ");
  }
  return text;
}

struct Difference {
  /// From the oracle's picture before rounding, so 0.5 at best.
  double worst = 0;
  /// Over red, green and blue.
  double psnr_db = 0;
};

inline Difference compare(const Array& picture, const Array& answer) {
  if (picture.frame.shape != answer.frame.shape) {
    throw Error(Code::shape, "the picture is ", picture.frame, ", and the answer ", answer.frame);
  }
  const auto got = picture.values<std::uint8_t>();
  const auto wanted = answer.values<double>();
  double worst = 0;
  double squares = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double error = std::abs(got[i] - wanted[i]);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    squares += i % 4 < 3 ? error * error : 0;
  }
  return {worst, 10 * std::log10(255.0 * 255 * 0.75 * static_cast<double>(got.size()) / squares)};
}

/// Half a grey level is rounding; a tenth is left for the arithmetic.
inline constexpr double exact = 0.6;

class ViewTest : public KernelTest<view::add_kernels> {
 protected:
  /// The image as a job's input.
  Array show(const Array& image, const Array* lut, const Params& params) {
    return run("view", params, {image}, lut != nullptr ? Resources{{"lut", *lut}} : Resources{})[0];
  }

  Difference against_oracle(const Array& image, const Array* lut, const Params& params) {
    return compare(show(image, lut, params), oracle::view(image, lut, params));
  }

  void expect_exact(const Array& image, const Array* lut, const Params& params) {
    EXPECT_LE(against_oracle(image, lut, params).worst, exact)
        << image.frame << (lut != nullptr ? " with a table " : " ") << describe(params);
  }
};

}  // namespace framering::test
