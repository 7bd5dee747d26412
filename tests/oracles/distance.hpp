// The distance transform by brute force, in float64.
#pragma once

#include <array>
#include <cstdint>
#include <framering/array.hpp>
#include <limits>
#include <vector>

namespace framering::oracle {

struct DistanceOptions {
  double threshold = 0;
  bool invert = false;
  bool is_signed = true;
  bool labels = false;
  bool border_outside = false;
  std::array<double, 3> spacing{1, 1, 1};  ///< x, y, z.
  double max_distance = std::numeric_limits<double>::infinity();
};

class Distance {
 public:
  /// The image must outlive the oracle.
  Distance(const Array& image, const DistanceOptions& options);

  /// The right output for a voxel. It tries every voxel that touches another class.
  [[nodiscard]] double at(std::int64_t voxel) const;
  [[nodiscard]] double between(std::int64_t voxel, std::int64_t other) const;
  /// To the outside voxels around the volume; infinite where those do not count.
  [[nodiscard]] double to_border(std::int64_t voxel) const;
  /// 0 outside; inside 1, or the label.
  [[nodiscard]] double class_of(std::int64_t voxel) const;

 private:
  using Place = std::array<std::int64_t, 3>;
  struct Candidate {
    Place place;
    double kind;
  };

  [[nodiscard]] Place place_of(std::int64_t voxel) const;
  [[nodiscard]] double squared_distance(const Place& from, const Place& to) const;

  const Array& image_;
  DistanceOptions options_;
  Place size_{1, 1, 1};
  std::vector<Candidate> candidates_;
};

}  // namespace framering::oracle
