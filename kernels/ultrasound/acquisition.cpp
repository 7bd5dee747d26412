#include "kernels/ultrasound/acquisition.hpp"

#include <numbers>

namespace framering::ultrasound {
namespace {

enum class TimeOrigin { center, first_element };

constexpr double radians_per_degree = std::numbers::pi / 180;
constexpr double infinity = std::numeric_limits<double>::infinity();
/// No probe is this large, so a coordinate beyond it is in another unit.
constexpr double largest_position = 2;
constexpr double longest_delay_s = 0.1;

std::vector<double> numbers_of(const Resource& resource) {
  std::vector<double> numbers;
  const bool real = visit_real(resource.frame.dtype, [&]<typename T>(T) {
    const auto values = resource.host.values<T>();
    numbers.assign(values.begin(), values.end());
  });
  if (!real) {
    throw Error(Code::dtype, "resource ", resource.name, " is ", resource.frame.dtype, "; it must be real");
  }
  return numbers;
}

std::int64_t rows_of(const Resource& resource) { return resource.frame.shape.count() / resource.frame.shape[-1]; }

Point point_at(double x, double y, double z) {
  return {static_cast<float>(x), static_cast<float>(y), static_cast<float>(z)};
}

}  // namespace

Acquisition::Acquisition(PlanContext& context)
    : positions_(context.resource("positions")),
      channel_map_(context.resource("channel_map")),
      tx_delays_(context.resource("tx_delays")),
      from_first_element_(context.choice<TimeOrigin>("time_origin") == TimeOrigin::first_element) {
  const bool pairs = context.boolean("iq_pairs");
  if (pairs && context.inputs[0].dtype != int16) {
    throw Error(Code::dtype, "iq_pairs is true, but the input is ", context.inputs[0].dtype, "; pairs must be int16");
  }
  traces_ = describe_traces(context, describe_transmits(context), pairs);
  first_samples_ = start_times(context, traces_.transmits);
  for (double& first : first_samples_) {
    first *= context.real("fs");
  }
  describe_array(context);
}

int Acquisition::describe_transmits(const PlanContext& context) {
  std::vector<const char*> given;
  for (const char* name : {context.has("angles_deg") ? "angles_deg" : "tilts_deg", "sources", "foci"}) {
    if (context.has(name)) {
      given.push_back(name);
    }
  }
  if (tx_delays_ != nullptr) {
    given.push_back("tx_delays");
  }
  if (given.size() > 1) {
    throw Error(Code::invalid, list_of(given, " and "), " each describe the transmits; give only one of them");
  }
  if (tx_delays_ != nullptr) {
    wave_ = Wave::tabulated;
    return static_cast<int>(rows_of(*tx_delays_));
  }
  if (context.has("sources") || context.has("foci")) {
    wave_ = context.has("foci") ? Wave::focused : Wave::diverging;
    aims_ = context.reals(given[0]);
    for (std::size_t i = 1; i < aims_.size(); i += 2) {
      if ((aims_[i] > 0) != (wave_ == Wave::focused)) {
        throw Error(Code::invalid, given[0], " has a point at z = ", aims_[i],
                    "; sources lie behind the array (z of 0 or less), and foci in front of it");
      }
    }
    return static_cast<int>(aims_.size() / 2);
  }
  const auto degrees = [&](const char* name) { return context.has(name) ? context.reals(name) : std::vector{0.0}; };
  const std::vector<double> angles = degrees("angles_deg");
  const std::vector<double> tilts = degrees("tilts_deg");
  if (angles.size() != tilts.size() && angles.size() != 1 && tilts.size() != 1) {
    throw Error(Code::invalid, "tilts_deg has ", tilts.size(), " values for ", angles.size(),
                " angles_deg; give one number, or one for each angle");
  }
  for (std::size_t i = 0; i < std::max(angles.size(), tilts.size()); ++i) {
    aims_.push_back(angles[i % angles.size()] * radians_per_degree);
    aims_.push_back(tilts[i % tilts.size()] * radians_per_degree);
  }
  return static_cast<int>(aims_.size() / 2);
}

void Acquisition::describe_array(const PlanContext& context) {
  if (positions_ == nullptr) {
    pitch_ = context.real("pitch");
    radius_ = context.has("curvature_radius") ? context.real("curvature_radius") : 0;
  } else if (positions_->frame.shape[1] != 3) {
    throw Error(Code::invalid, "positions has the shape ", positions_->frame.shape, "; it must be [elements, 3]");
  }

  std::int64_t count = traces_.channels;
  if (channel_map_ != nullptr) {
    const std::int64_t rows = rows_of(*channel_map_);
    if (channel_map_->frame.shape[-1] != traces_.channels || (rows != 1 && rows != traces_.transmits)) {
      throw Error(Code::shape, "channel_map has the shape ", channel_map_->frame.shape, ", but a frame has ",
                  traces_.transmits, " transmits of ", traces_.channels, " channels");
    }
    const std::vector<double> map = numbers_of(*channel_map_);
    const double highest = *std::max_element(map.begin(), map.end());
    count = context.has("elements") ? context.integer("elements")
            : positions_ != nullptr ? positions_->frame.shape[0]
            : tx_delays_ != nullptr ? tx_delays_->frame.shape[-1]
                                    : static_cast<std::int64_t>(std::fmin(std::fmax(highest + 1, 1), max_channels));
  }
  if (count > max_channels) {
    throw Error(Code::limit, "the probe has ", count, " elements; the limit is ", max_channels);
  }
  for (const auto& [resource, axis] : {std::pair{positions_, 0}, std::pair{tx_delays_, -1}}) {
    if (resource != nullptr && resource->frame.shape[axis] != count) {
      throw Error(Code::shape, resource->name, " has the shape ", resource->frame.shape, ", but the probe has ", count,
                  " elements");
    }
  }
  element_count_ = static_cast<int>(count);
}

std::vector<Acquisition::Place> Acquisition::places() const {
  std::vector<Place> all;
  if (positions_ != nullptr) {
    const std::vector<double> xyz = numbers_of(*positions_);
    for (std::size_t i = 0; i < xyz.size(); ++i) {
      if (!(std::abs(xyz[i]) <= largest_position)) {
        throw Error(Code::invalid, "positions holds ", xyz[i], " for element ", i / 3,
                    "; coordinates are in metres, within ", largest_position, " of the origin");
      }
      if (i % 3 == 2) {
        all.push_back({xyz[i - 2], xyz[i - 1], xyz[i]});
      }
    }
    return all;
  }
  for (int element = 0; element < element_count_; ++element) {
    const double arc = (element - (element_count_ - 1) / 2.0) * pitch_;
    const double angle = radius_ == 0 ? 0 : arc / radius_;
    all.push_back({radius_ == 0 ? arc : radius_ * std::sin(angle), 0, radius_ * (std::cos(angle) - 1), std::sin(angle),
                   std::cos(angle)});
  }
  return all;
}

std::vector<Element> Acquisition::channel_elements(const std::vector<Place>& places) const {
  const std::vector<double> map = channel_map_ == nullptr ? std::vector<double>() : numbers_of(*channel_map_);
  const auto channels = static_cast<std::size_t>(traces_.channels);
  const auto length = static_cast<std::size_t>(row_length());
  std::vector<Element> table(length * static_cast<std::size_t>(map.empty() ? 1 : traces_.transmits));
  for (std::size_t row = 0; row < table.size() / length; ++row) {
    for (std::size_t channel = 0; channel < channels; ++channel) {
      const double element = map.empty() ? static_cast<double>(channel) : map[(row * channels + channel) % map.size()];
      if (element != std::floor(element) || element < -1 || element >= element_count_) {
        throw Error(Code::invalid, "channel_map holds ", element, " for channel ", channel, " of transmit ", row,
                    "; it must be an element from 0 to ", element_count_ - 1, ", or -1");
      }
      if (element >= 0) {
        const Place& place = places[static_cast<std::size_t>(element)];
        table[row * length + channel] = {point_at(place.x, place.y, place.z), static_cast<float>(place.facing_x),
                                         static_cast<float>(place.facing_z)};
      }
    }
  }
  return table;
}

std::vector<Firing> Acquisition::firings(const std::vector<Place>& places) const {
  std::vector<Firing> table;
  for (const double delay : numbers_of(*tx_delays_)) {
    if (std::abs(delay) > longest_delay_s) {
      throw Error(Code::invalid, "tx_delays holds ", delay, "; delays are in seconds, at most ", longest_delay_s,
                  ", or NaN for a silent element");
    }
    const Place& place = places[table.size() % places.size()];
    table.push_back({point_at(place.x, place.y, place.z), std::isnan(delay) ? far_away : static_cast<float>(delay)});
  }
  return table;
}

Transmit Acquisition::plane_wave(std::size_t index, const std::vector<Place>& places) const {
  const double angle = aims_[2 * index];
  const double tilt = aims_[2 * index + 1];
  const Place direction{std::sin(angle) * std::cos(tilt), std::sin(tilt), std::cos(angle) * std::cos(tilt)};
  double earliest = infinity;
  for (const Place& place : places) {
    earliest = std::min(earliest, place.x * direction.x + place.y * direction.y + place.z * direction.z);
  }
  return {point_at(direction.x, direction.y, direction.z), from_first_element_ ? static_cast<float>(-earliest) : 0};
}

Transmit Acquisition::spherical_wave(std::size_t index, const std::vector<Place>& places) const {
  const double x = aims_[2 * index];
  const double z = aims_[2 * index + 1];
  const double range = std::hypot(x, z);
  double nearest = infinity;
  double farthest = 0;
  for (const Place& place : places) {
    const double distance = std::hypot(place.x - x, place.y, place.z - z);
    nearest = std::min(nearest, distance);
    farthest = std::max(farthest, distance);
  }
  const double offset = wave_ == Wave::diverging ? range - nearest : farthest - range;
  Transmit transmit{point_at(x, 0, z), from_first_element_ ? static_cast<float>(offset) : 0};
  if (wave_ == Wave::diverging) {
    return transmit;
  }

  transmit.axis_x = static_cast<float>(x / range);
  transmit.axis_z = static_cast<float>(z / range);
  for (const Place& place : places) {
    const double depth = std::max(((x - place.x) * x + (z - place.z) * z) / range, 1e-3 * range);
    const auto slope = static_cast<float>(((place.x - x) * z - (place.z - z) * x) / range / depth);
    const auto slope_y = static_cast<float>(place.y / depth);
    transmit.least_slope = std::min(transmit.least_slope, slope);
    transmit.most_slope = std::max(transmit.most_slope, slope);
    transmit.least_slope_y = std::min(transmit.least_slope_y, slope_y);
    transmit.most_slope_y = std::max(transmit.most_slope_y, slope_y);
  }
  // Diffraction keeps the focus about one f-number of wavelengths wide on either side.
  transmit.waist = 1 / std::max(transmit.most_slope - transmit.least_slope, 1e-3F);
  return transmit;
}

Acquisition::Tables Acquisition::tables() const {
  const std::vector<Place> all = places();
  Tables built{.elements = channel_elements(all)};
  for (std::size_t index = 0; index < first_samples_.size(); ++index) {
    built.transmits.push_back(wave_ == Wave::tabulated ? Transmit{}
                              : wave_ == Wave::plane   ? plane_wave(index, all)
                                                       : spherical_wave(index, all));
    built.transmits.back().first_sample = static_cast<float>(first_samples_[index]);
  }
  if (wave_ == Wave::tabulated) {
    built.firings = firings(all);
  }
  return built;
}

}  // namespace framering::ultrasound
