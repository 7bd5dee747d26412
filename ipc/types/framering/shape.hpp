// The extents of an array, slowest axis first. A plain value that never allocates.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <framering/error.hpp>
#include <initializer_list>
#include <limits>
#include <ostream>

namespace framering {

class Shape {
 public:
  static constexpr int max_rank = 8;
  static constexpr std::int64_t max_extent = std::numeric_limits<std::int32_t>::max();

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> extents) : Shape(extents.begin(), extents.end()) {}
  template <typename Iterator, typename = decltype(*std::declval<Iterator>())>
  Shape(Iterator first, Iterator last) {
    for (; first != last; ++first) {
      push_back(static_cast<std::int64_t>(*first));
    }
  }

  void push_back(std::int64_t extent) {
    if (rank_ == max_rank) {
      throw Error(Code::shape, "an array may have at most ", max_rank, " axes");
    }
    extents_[static_cast<std::size_t>(rank_++)] = extent;
  }

  [[nodiscard]] int rank() const { return rank_; }
  /// A negative axis counts from the end.
  std::int64_t operator[](int axis) const { return extents_[index(axis)]; }
  std::int64_t& operator[](int axis) { return extents_[index(axis)]; }
  [[nodiscard]] const std::int64_t* begin() const { return extents_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return extents_.data() + rank_; }

  /// The number of elements. It saturates at 2^58, so that a size in bytes cannot overflow.
  [[nodiscard]] std::int64_t count() const {
    constexpr std::int64_t most = std::int64_t{1} << 58;
    std::int64_t product = 1;
    for (const std::int64_t extent : *this) {
      if (__builtin_mul_overflow(product, extent, &product) || product > most) {
        product = most;
      }
    }
    return product;
  }

  /// The first two axes, in which a part of a resource is a rectangle. An axis that is not there counts as 1.
  [[nodiscard]] std::int64_t rows() const { return rank_ > 0 ? extents_[0] : 1; }
  [[nodiscard]] std::int64_t columns() const { return rank_ > 1 ? extents_[1] : 1; }

  [[nodiscard]] Shape without_first() const { return {begin() + std::min(rank_, 1), end()}; }
  [[nodiscard]] Shape with_first(std::int64_t extent) const {
    Shape longer{extent};
    for (const std::int64_t rest : *this) {
      longer.push_back(rest);
    }
    return longer;
  }

  bool operator==(const Shape&) const = default;

 private:
  [[nodiscard]] std::size_t index(int axis) const { return static_cast<std::size_t>(axis < 0 ? axis + rank_ : axis); }

  std::array<std::int64_t, max_rank> extents_{};
  int rank_ = 0;
};

inline std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '[';
  for (int axis = 0; axis < shape.rank(); ++axis) {
    out << (axis > 0 ? ", " : "") << shape[axis];
  }
  return out << ']';
}

}  // namespace framering
