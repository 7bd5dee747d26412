// Stacks the slices of a DICOM file, or of a folder of them, into one array with its geometry.
#include "tools/formats/dicom.hpp"

#include <map>
#include <numeric>

#include "tools/formats/convert.hpp"
#include "tools/formats/file.hpp"
#include "tools/formats/format.hpp"

namespace framering::formats {
namespace {

using dicom::Image;
using dicom::Slice;
using dicom::Vector;

constexpr std::size_t preamble_bytes = 128;
constexpr double same_place_mm = 1e-3;
/// Positions are stored with few digits. A missing slice doubles a gap.
constexpr double gap_tolerance = 0.1;

bool is_dicom(std::string_view head) {
  using namespace std::string_view_literals;
  // Without a preamble, a file begins with a low element of group 2 or 8.
  const bool is_bare =
      (head.starts_with("\x08\0"sv) || head.starts_with("\x02\0"sv)) && head.size() > 8 && head[3] == 0;
  return is_bare || (head.size() > preamble_bytes && head.substr(preamble_bytes, 4) == "DICM");
}

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

double distance(const Vector& a, const Vector& b) { return std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]); }

Vector normal_of(const Image& image) {
  const auto& [a, b] = std::tie(image.across, image.down);
  const Vector cross{a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
  const double length = distance(cross, {});
  return length > 0 ? Vector{cross[0] / length, cross[1] / length, cross[2] / length} : Vector{0, 0, 1};
}

Vector position_of(const Slice& slice) { return slice.position.value_or(Vector{}); }

/// Orders slices by place and repeats of a place by instance number, as [repeats, places]. Returns the repeats.
std::size_t sort_slices(const std::string& name, Image& image) {
  std::vector<Slice>& slices = image.slices;
  std::ranges::stable_sort(slices, {}, &Slice::instance);
  const Vector normal = normal_of(image);
  std::map<double, std::vector<Slice>> places;
  for (Slice& slice : slices) {
    const double height = dot(position_of(slice), normal);
    const auto near = places.lower_bound(height - same_place_mm);
    const bool is_known = near != places.end() && near->first < height + same_place_mm;
    places[is_known ? near->first : height].push_back(std::move(slice));
  }
  slices.clear();
  const std::size_t repeats = places.begin()->second.size();
  for (std::size_t repeat = 0; repeat < repeats; ++repeat) {
    for (auto& [height, here] : places) {
      if (here.size() != repeats) {
        throw bad_file(name, "it has ", here.size(), " slices at ", height, " mm but ", repeats, " at ",
                       places.begin()->first, " mm; a slice is missing or is there twice");
      }
      slices.push_back(std::move(here[repeat]));
    }
  }
  return places.size() == 1 ? 1 : repeats;
}

/// The step between the first `count` slices, if they have places and those are evenly spaced; else the uneven gap.
struct Stacking {
  Stacking(const Image& image, std::size_t count) : step(normal_of(image)) {
    const Vector first = position_of(image.slices[0]);
    const Vector last = position_of(image.slices[count - 1]);
    const double mean = distance(first, last) / static_cast<double>(std::max<std::size_t>(count - 1, 1));
    for (std::size_t i = 0; i < 3; ++i) {
      step[i] =
          mean > same_place_mm ? (last[i] - first[i]) / static_cast<double>(count - 1) : step[i] * image.thickness;
    }
    std::vector<double> gaps{};
    for (std::size_t i = 1; i < count; ++i) {
      gaps.push_back(distance(position_of(image.slices[i - 1]), position_of(image.slices[i])));
    }
    if (!gaps.empty() && std::ranges::max(gaps) - std::ranges::min(gaps) > gap_tolerance * mean + same_place_mm) {
      unevenness = concat("its slices lie from ", std::ranges::min(gaps), " to ", std::ranges::max(gaps), " mm apart");
    }
  }

  Vector step;
  std::string unevenness;
};

/// In NIfTI's world, whose x and y run against DICOM's, so that files of both kinds can be used together.
Geometry geometry_of(const Image& image, const Vector& step) {
  const Vector origin = position_of(image.slices[0]);
  Geometry geometry;
  for (std::size_t row = 0; row < 3; ++row) {
    const double sign = image.is_oriented && row < 2 ? -1 : 1;
    std::ranges::copy(
        std::array{sign * image.across[row], sign * image.down[row], sign * step[row], sign * origin[row]},
        &geometry.matrix.at(4 * row));
  }
  return geometry;
}

/// The frames of one file stay in their order. The slices of several files are sorted, and must form a grid.
Decoded stack(const std::string& name, Image image, bool sorts) {
  const std::size_t repeats = sorts ? sort_slices(name, image) : 1;
  const std::size_t places = image.slices.size() / repeats;
  const Stacking stacking(image, places);
  if (sorts && !stacking.unevenness.empty()) {
    throw bad_file(name, stacking.unevenness, "; a slice is missing, or they do not form one volume");
  }
  Frame frame = image.slices[0].pixels.frame;
  for (const std::size_t extent : {places, repeats}) {
    frame.shape = extent > 1 ? frame.shape.with_first(static_cast<std::int64_t>(extent)) : frame.shape;
  }
  if ((image.is_oriented || image.details.unit != Details::Unit::unknown) && stacking.unevenness.empty()) {
    frame.geometry = geometry_of(image, stacking.step);
  }
  const bool rescales =
      std::ranges::any_of(image.slices, [](const Slice& slice) { return slice.slope != 1 || slice.intercept != 0; });
  frame.dtype = rescales ? float64 : frame.dtype;
  Array array = allocate(name, frame);
  const std::size_t bytes = array.bytes.size() / image.slices.size();
  for (std::size_t i = 0; i < image.slices.size(); ++i) {
    const Slice slice = std::move(image.slices[i]);
    const auto part = std::span(array.bytes).subspan(i * bytes, bytes);
    cast_elements(slice.pixels.frame.dtype, slice.pixels.bytes, frame.dtype, part);
    for (double& value : rescales ? as<double>(part) : std::span<double>()) {
      value = value * slice.slope + slice.intercept;
    }
  }
  return {std::move(array), image.details, std::move(image.palette)};
}

void add_slices(const std::string& name, Image& all, Image more) {
  const Frame first = all.slices[0].pixels.frame;
  if (more.series != all.series) {
    throw bad_file(name, "it holds more than one series: ", all.name, " is of ", all.series, " and ", more.name, " of ",
                   more.series, "; give each series its own folder");
  }
  if (more.slices[0].pixels.frame != first) {
    throw bad_file(name, more.name, " is ", more.slices[0].pixels.frame, ", but ", all.name, " is ", first);
  }
  if (distance(more.across, all.across) + distance(more.down, all.down) > 0.01 * distance(all.across, {})) {
    throw bad_file(name, more.name, " differs from ", all.name, " in orientation or pixel spacing");
  }
  std::ranges::move(more.slices, std::back_inserter(all.slices));
  check_size(name, {first.dtype, first.shape.with_first(std::ssize(all.slices))}, max_array_bytes);
}

Decoded decode_files(const std::string& name, const std::vector<std::filesystem::path>& paths) {
  std::optional<Image> all;
  bool several = false;
  for (const std::filesystem::path& path : paths) {
    if (std::optional<Image> image = dicom::decode(path); image && all) {
      add_slices(name, *all, std::move(*image));
      several = true;
    } else if (image) {
      all = std::move(image);
    }
  }
  if (!all) {
    throw bad_file(name, "it holds no DICOM picture");
  }
  return stack(name, std::move(*all), several);
}

std::unique_ptr<Source> open_dicom(const std::filesystem::path& path, const std::string& /*variable*/) {
  return decode_in_child(name_of(path), "DICOM", [&] { return decode_files(name_of(path), {path}); });
}

}  // namespace

const Reader dicom_reader{"DICOM", is_dicom, open_dicom};

std::unique_ptr<Source> open_dicom_folder(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.is_regular_file(error) && is_dicom(InputFile(entry.path()).head(2 * preamble_bytes))) {
      paths.push_back(entry.path());
    }
  }
  if (paths.empty()) {
    throw bad_file(name_of(folder), error ? error.message() : "the folder has no DICOM files directly in it");
  }
  std::ranges::sort(paths);
  return decode_in_child(name_of(folder), "DICOM", [&] { return decode_files(name_of(folder), paths); });
}

}  // namespace framering::formats
