#include "tests/oracles/distance.hpp"

#include <algorithm>
#include <cmath>

namespace framering::oracle {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

}  // namespace

Distance::Distance(const Array& image, const DistanceOptions& options) : image_(image), options_(options) {
  const Shape& shape = image.frame.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    size_.at(axis) = shape[-1 - axis];
  }
  // The nearest voxel of another class touches a different class: its neighbour one step nearer.
  std::vector<bool> touches(static_cast<std::size_t>(shape.count()));
  const Place strides{1, size_[0], size_[0] * size_[1]};
  for (std::int64_t voxel = 0; voxel < shape.count(); ++voxel) {
    const Place place = place_of(voxel);
    const double kind = class_of(voxel);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (place[axis] + 1 < size_[axis] && class_of(voxel + strides[axis]) != kind) {
        touches[voxel] = touches[voxel + strides[axis]] = true;
      }
    }
    if (touches[voxel]) {
      candidates_.push_back({place, kind});
    }
  }
}

double Distance::at(std::int64_t voxel) const {
  const double kind = class_of(voxel);
  const bool inside = kind != 0;
  if (options_.labels ? !inside : inside && !options_.is_signed) {
    return 0;
  }
  const Place place = place_of(voxel);
  double least = infinity;
  for (const Candidate& candidate : candidates_) {
    least = std::min(least, candidate.kind == kind ? infinity : squared_distance(place, candidate.place));
  }
  const double distance = std::min({std::sqrt(least), to_border(voxel), options_.max_distance});
  return inside && !options_.labels ? -distance : distance;
}

double Distance::between(std::int64_t voxel, std::int64_t other) const {
  return std::sqrt(squared_distance(place_of(voxel), place_of(other)));
}

double Distance::to_border(std::int64_t voxel) const {
  double least = infinity;
  if (options_.border_outside && class_of(voxel) != 0) {
    const Place place = place_of(voxel);
    for (int axis = 0; axis < image_.frame.shape.rank(); ++axis) {
      const std::int64_t steps = std::min(place[axis] + 1, size_[axis] - place[axis]);
      least = std::min(least, static_cast<double>(steps) * options_.spacing[axis]);
    }
  }
  return least;
}

double Distance::class_of(std::int64_t voxel) const {
  double value = 0;
  visit_real(image_.frame.dtype, [&]<typename T>(T) { value = static_cast<double>(image_.values<T>()[voxel]); });
  if (options_.labels) {
    return value;
  }
  return (options_.invert ? value < options_.threshold : value > options_.threshold) ? 1 : 0;
}

Distance::Place Distance::place_of(std::int64_t voxel) const {
  return {voxel % size_[0], voxel / size_[0] % size_[1], voxel / size_[0] / size_[1]};
}

double Distance::squared_distance(const Place& from, const Place& to) const {
  double sum = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double length = static_cast<double>(to[axis] - from[axis]) * options_.spacing[axis];
    sum += length * length;
  }
  return sum;
}

}  // namespace framering::oracle
