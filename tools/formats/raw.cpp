#include "tools/formats/raw.hpp"

#include <bit>

#include "tools/formats/convert.hpp"

namespace framering::formats {

static_assert(std::endian::native == std::endian::little, "the writers label their files as little-endian");

RawSource::RawSource(std::unique_ptr<InputFile> file, std::uint64_t offset, const Frame& stored, bool swapped)
    : file_(std::move(file)), offset_(offset), swapped_(swapped) {
  name = file_->name();
  frame = stored;
  check_size(name, frame, max_series_bytes);
  file_->expect(offset + frame.bytes());
}

void RawSource::read(std::int64_t first, std::span<std::byte> into) {
  file_->read(offset_ + static_cast<std::uint64_t>(first) * size_of(frame.dtype), into);
  if (swapped_) {
    const std::size_t word = size_of(frame.dtype) / (is_complex(frame.dtype) ? 2 : 1);
    for (std::size_t at = 0; at < into.size(); at += word) {
      std::reverse(into.data() + at, into.data() + at + word);
    }
  }
}

std::unique_ptr<Source> rescale(std::unique_ptr<Source> source, double slope, double intercept) {
  const DType stored = source->frame.dtype;
  const DType scaled = is_complex(stored) ? complex128 : float64;
  return map_elements(std::move(source), scaled, [=](std::span<const std::byte> from, std::span<std::byte> to) {
    cast_elements(stored, from, scaled, to);
    for (double& value : as<double>(to)) {
      value = value * slope + intercept;
    }
  });
}

std::unique_ptr<Source> widen_halves(std::unique_ptr<Source> source) {
  return map_elements(std::move(source), float32, [](std::span<const std::byte> from, std::span<std::byte> to) {
    std::ranges::transform(as<const std::uint16_t>(from), as<float>(to).begin(), [](std::uint32_t half) {
      const std::uint32_t bits = (half & 0x7fffU) << 13U;
      const bool is_finite = (half & 0x7c00U) != 0x7c00U;
      // The factor makes up the difference of the exponents' biases, for subnormal numbers too.
      const float size = is_finite ? std::bit_cast<float>(bits) * 0x1p112F : std::bit_cast<float>(bits | 0x7f800000U);
      return (half & 0x8000U) != 0 ? -size : size;
    });
  });
}

std::vector<int> reversed_axes(int rank) {
  std::vector<int> axes;
  for (int axis = rank - 1; axis >= 0; --axis) {
    axes.push_back(axis);
  }
  return axes;
}

}  // namespace framering::formats
