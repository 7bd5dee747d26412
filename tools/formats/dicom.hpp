// DICOM in two steps: each file is decoded to slices, and the slices are stacked.
#pragma once

#include "tools/formats/isolate.hpp"

namespace framering::formats::dicom {

using Vector = std::array<double, 3>;

struct Slice {
  Array pixels;  ///< As stored, with colour interleaved.
  double slope = 1;
  double intercept = 0;
  std::optional<Vector> position{};  ///< Of the first pixel, in DICOM's patient coordinates.
  double instance = 0;
};

struct Image {
  std::string name;
  std::string series;
  std::vector<Slice> slices{};
  /// One step along a row and one down a column, in mm, and the distance of slices that have no positions.
  Vector across{1, 0, 0};
  Vector down{0, 1, 0};
  double thickness = 1;
  bool is_oriented = false;
  Details details{};
  std::optional<Array> palette{};
};

/// The elements that give one colour of a palette. It has entries or segments.
struct Channel {
  std::string descriptor;
  std::string entries;
  std::string segments;
};

void set_palette(const std::array<Channel, 3>& channels, bool is_signed, Image& image);

/// Absent if the file is sound DICOM but holds no picture. Call it only in a child process.
std::optional<Image> decode(const std::filesystem::path& path);

}  // namespace framering::formats::dicom
