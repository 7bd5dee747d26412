// The probe and its transmit sequence, from parameters and resources to the tables that the kernels read.
#pragma once

#include "kernels/ultrasound/focusing.hpp"
#include "kernels/ultrasound/traces.hpp"

namespace framering::ultrasound {

class Acquisition {
 public:
  /// Rows of the element table are padded with unused channels to a multiple of this.
  static constexpr int row_multiple = 32;

  struct Tables {
    /// One row, or one for each transmit where there is a channel map.
    std::vector<Element> elements;
    std::vector<Transmit> transmits;
    /// [transmits][elements], for tabulated transmits.
    std::vector<Firing> firings;
  };

  explicit Acquisition(PlanContext& context);

  /// Built from the resources as they are now, always to the same sizes. Throws if one holds a wrong value.
  [[nodiscard]] Tables tables() const;

  [[nodiscard]] const Traces& traces() const { return traces_; }
  [[nodiscard]] Wave wave() const { return wave_; }
  [[nodiscard]] int element_count() const { return element_count_; }
  [[nodiscard]] int element_stride() const { return channel_map_ == nullptr ? 0 : row_length(); }
  /// The pitch if the channels are a straight array's elements in order, else 0.
  [[nodiscard]] double line_pitch() const {
    return positions_ == nullptr && channel_map_ == nullptr && radius_ == 0 ? pitch_ : 0;
  }

 private:
  struct Place {
    double x = 0;
    double y = 0;
    double z = 0;
    double facing_x = 0;
    double facing_z = 1;
  };

  int describe_transmits(const PlanContext& context);
  void describe_array(const PlanContext& context);
  [[nodiscard]] int row_length() const { return round_up(traces_.channels, row_multiple); }
  [[nodiscard]] std::vector<Place> places() const;
  [[nodiscard]] std::vector<Element> channel_elements(const std::vector<Place>& places) const;
  [[nodiscard]] std::vector<Firing> firings(const std::vector<Place>& places) const;
  [[nodiscard]] Transmit plane_wave(std::size_t index, const std::vector<Place>& places) const;
  [[nodiscard]] Transmit spherical_wave(std::size_t index, const std::vector<Place>& places) const;

  const Resource* positions_;
  const Resource* channel_map_;
  const Resource* tx_delays_;
  bool from_first_element_;
  Wave wave_ = Wave::plane;
  /// Two numbers for each transmit: its angle and tilt in radians, or the x and z of its source or focus.
  std::vector<double> aims_;
  Traces traces_;
  std::vector<double> first_samples_;
  int element_count_ = 0;
  double pitch_ = 0;
  double radius_ = 0;
};

}  // namespace framering::ultrasound
