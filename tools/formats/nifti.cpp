// NIfTI 1 and 2, as one file or a pair, gzipped or not. nifticlib gives the headers and the quaternion mathematics;
// its own reader goes by the file's name and holds a series whole, so the elements are streamed here.
#include <nifti2_io.h>

#include "tools/formats/raw.hpp"

namespace framering::formats {
namespace {

constexpr int max_dimensions = 7;
/// In the order of `DType`.
constexpr std::array<int, dtype_names.size()> codes{DT_UINT8,   DT_INT8,    DT_UINT16,    DT_INT16,
                                                    DT_UINT32,  DT_INT32,   DT_UINT64,    DT_INT64,
                                                    DT_FLOAT32, DT_FLOAT64, DT_COMPLEX64, DT_COMPLEX128};

/// 1, 2, or 0 for another format.
int version_of(std::string_view head) {
  for (const std::uint32_t version : {1, 2}) {
    const std::uint32_t size = version == 1 ? sizeof(nifti_1_header) : sizeof(nifti_2_header);
    std::uint32_t first = 0;
    head.copy(reinterpret_cast<char*>(&first), sizeof first);
    if (first == size || first == __builtin_bswap32(size)) {
      return static_cast<int>(version);
    }
  }
  return 0;
}

/// The other file of a pair, if `path` ends in `own`. It may be gzipped on its own, and spelt in capitals.
std::optional<std::filesystem::path> partner(const std::filesystem::path& path, std::string_view own,
                                             std::initializer_list<const char*> spellings) {
  const std::filesystem::path plain = has_extension(path, ".gz") ? path.parent_path() / path.stem() : path;
  if (!has_extension(plain, own)) {
    return std::nullopt;
  }
  for (const char* spelling : spellings) {
    for (const char* packing : {"", ".gz", ".GZ"}) {
      std::filesystem::path other = plain.parent_path() / concat(plain.stem().native(), spelling, packing);
      if (std::error_code error; exists(other, error)) {
        return other;
      }
    }
  }
  return std::nullopt;
}

template <typename Header>
Geometry geometry_of(const Header& header) {
  const auto step = [&](int axis) {
    const double length = std::abs(header.pixdim[axis]);
    return std::isfinite(length) && length > 0 ? length : 1.0;
  };
  Geometry geometry = Geometry::from_spacing(step(1), step(2), step(3));
  // Some writers set the code and leave the rows empty.
  const auto has_column = [&](int i) {
    return header.srow_x[i] != 0 || header.srow_y[i] != 0 || header.srow_z[i] != 0;
  };
  if (header.sform_code > 0 && has_column(0) && has_column(1) && has_column(2)) {
    std::copy_n(header.srow_x, 4, &geometry.matrix[0]);
    std::copy_n(header.srow_y, 4, &geometry.matrix[4]);
    std::copy_n(header.srow_z, 4, &geometry.matrix[8]);
  } else if (header.qform_code > 0) {
    const nifti_dmat44 matrix = nifti_quatern_to_dmat44(header.quatern_b, header.quatern_c, header.quatern_d,
                                                        header.qoffset_x, header.qoffset_y, header.qoffset_z, step(1),
                                                        step(2), step(3), header.pixdim[0] < 0 ? -1 : 1);
    std::memcpy(geometry.matrix.data(), matrix.m, sizeof geometry.matrix);
  }
  return geometry;
}

template <typename Header>
Frame frame_of(const std::string& name, const Header& header) {
  if (header.dim[0] < 1 || header.dim[0] > max_dimensions) {
    throw bad_file(name, "its NIfTI header claims ", header.dim[0], " dimensions; it must have 1 to ", max_dimensions);
  }
  Frame frame{uint8, {}, geometry_of(header)};
  if (!std::ranges::all_of(frame.geometry->matrix, [](double value) { return std::isfinite(value); })) {
    throw bad_file(name, "its voxel-to-world matrix holds NaN or infinity");
  }
  for (auto axis = header.dim[0]; axis > 0; --axis) {
    frame.shape.push_back(header.dim[axis]);
  }
  if (header.datatype == DT_RGB24 || header.datatype == DT_RGBA32) {
    frame.shape.push_back(header.datatype == DT_RGB24 ? 3 : 4);
    return frame;
  }
  const auto* known = std::ranges::find(codes, header.datatype);
  if (known == codes.end()) {
    throw Error(Code::dtype, name, ": its NIfTI datatype ", header.datatype, " (",
                nifti_datatype_string(header.datatype), ") cannot be read");
  }
  frame.dtype = static_cast<DType>(known - codes.begin());
  return frame;
}

template <typename Header>
Details details_of(const Header& header) {
  Details details{.colour = header.datatype == DT_RGB24 || header.datatype == DT_RGBA32};
  if (const int unit = XYZT_TO_SPACE(header.xyzt_units); unit <= NIFTI_UNITS_MICRON) {
    details.unit = static_cast<Details::Unit>(unit);
  }
  details.space = std::max<int>(header.sform_code > 0 ? header.sform_code : header.qform_code, 1);
  if (header.dim[0] > 3 && header.pixdim[4] > 0) {
    const int unit = XYZT_TO_TIME(header.xyzt_units);
    details.time_step_s = header.pixdim[4] * (unit == NIFTI_UNITS_MSEC ? 1e-3 : unit == NIFTI_UNITS_USEC ? 1e-6 : 1.0);
  }
  if (const double width = header.cal_max - header.cal_min; width > 0 && std::isfinite(width)) {
    details.window = {header.cal_min + width / 2, width, Details::Window::Curve::exact};
  }
  return details;
}

template <typename Header>
std::unique_ptr<Source> open_version(const std::filesystem::path& path, std::unique_ptr<InputFile> file, int version) {
  const std::string name = file->name();
  Header header{};
  file->read(0, std::as_writable_bytes(std::span(&header, 1)));
  const bool swapped = header.sizeof_hdr != sizeof header;
  if (swapped) {
    swap_nifti_header(&header, version);
  }
  if (NIFTI_VERSION(header) != version) {
    throw bad_file(name, "it lacks NIfTI's mark; if it is Analyze 7.5, convert it to NIfTI first");
  }
  const auto claimed_offset = static_cast<double>(header.vox_offset);
  if (!(claimed_offset >= 0 && claimed_offset <= max_array_bytes)) {
    throw bad_file(name, "its NIfTI header claims that the voxels start at byte ", claimed_offset);
  }
  auto offset = static_cast<std::uint64_t>(claimed_offset);
  if (NIFTI_ONEFILE(header)) {
    offset = std::max(offset, sizeof header + sizeof(nifti1_extender));
  } else if (const auto voxels = partner(path, ".hdr", {".img", ".IMG", ".Img"})) {
    file = std::make_unique<InputFile>(*voxels);
  } else {
    throw bad_file(name, "it is the .hdr of a NIfTI pair, but no .img of the same name lies beside it");
  }
  auto source = std::make_unique<RawSource>(std::move(file), offset, frame_of(name, header), swapped);
  source->details = details_of(header);
  const double slope = header.scl_slope;
  const double intercept = std::isfinite(header.scl_inter) ? header.scl_inter : 0;
  if (source->details.colour == true || !std::isfinite(slope) || slope == 0 || (slope == 1 && intercept == 0)) {
    return source;
  }
  return rescale(std::move(source), slope, intercept);
}

std::unique_ptr<Source> open_nifti(const std::filesystem::path& path, const std::string& /*variable*/) {
  auto file = std::make_unique<InputFile>(path);
  if (version_of(file->head(4)) == 1) {
    return open_version<nifti_1_header>(path, std::move(file), 1);
  }
  return open_version<nifti_2_header>(path, std::move(file), 2);
}

template <typename Header>
void set_geometry(Header& header, const Geometry& geometry, int space) {
  std::copy_n(&geometry.matrix[0], 4, header.srow_x);
  std::copy_n(&geometry.matrix[4], 4, header.srow_y);
  std::copy_n(&geometry.matrix[8], 4, header.srow_z);
  nifti_dmat44 matrix{};
  std::memcpy(matrix.m, geometry.matrix.data(), sizeof geometry.matrix);
  matrix.m[3][3] = 1;
  std::array<double, 10> q{};
  nifti_dmat44_to_quatern(matrix, &q[0], &q[1], &q[2], &q[3], &q[4], &q[5], &q[7], &q[8], &q[9], &q[6]);
  header.quatern_b = q[0];
  header.quatern_c = q[1];
  header.quatern_d = q[2];
  header.qoffset_x = q[3];
  header.qoffset_y = q[4];
  header.qoffset_z = q[5];
  for (std::size_t i = 0; i < 4; ++i) {
    header.pixdim[i] = q[6 + i];
  }
  header.sform_code = header.qform_code = space;
}

/// `extents` are in NIfTI's order, the fastest first.
template <typename Header>
std::string header_for(const Layout& layout, const std::vector<std::int64_t>& extents, std::int64_t channels,
                       std::string_view mark) {
  Header header{};
  header.sizeof_hdr = sizeof header;
  mark.copy(header.magic, sizeof header.magic);
  header.vox_offset = sizeof header + sizeof(nifti1_extender);
  std::fill_n(header.dim, max_dimensions + 1, 1);
  std::fill_n(header.pixdim, max_dimensions + 1, 1);
  header.dim[0] = extents.size();
  std::ranges::copy(extents, header.dim + 1);
  header.datatype = channels == 1   ? codes.at(static_cast<std::size_t>(layout.frame.dtype))
                    : channels == 3 ? DT_RGB24
                                    : DT_RGBA32;
  header.bitpix = 8 * size_of(layout.frame.dtype) * channels;
  header.scl_slope = 1;
  header.xyzt_units = static_cast<int>(layout.details.unit);
  if (extents.size() > 3 && layout.details.time_step_s > 0) {
    header.pixdim[4] = layout.details.time_step_s;
    header.xyzt_units |= NIFTI_UNITS_SEC;
  }
  if (const auto& window = layout.details.window) {
    header.cal_min = window->centre - window->width / 2;
    header.cal_max = window->centre + window->width / 2;
  }
  if (layout.frame.geometry) {
    set_geometry(header, *layout.frame.geometry, layout.details.space);
  }
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + std::string(sizeof(nifti1_extender), 0);
}

}  // namespace

const Reader nifti_reader{"NIfTI", [](std::string_view head) { return version_of(head) != 0; }, open_nifti, true};

std::filesystem::path nifti_header_of(const std::filesystem::path& path) {
  return partner(path, ".img", {".hdr", ".HDR", ".Hdr"}).value_or(path);
}

std::unique_ptr<Sink> create_nifti(const std::filesystem::path& path, const Layout& layout) {
  using namespace std::string_view_literals;
  const Shape& shape = layout.frame.shape;
  std::vector<std::int64_t> extents(std::reverse_iterator(shape.end()), std::reverse_iterator(shape.begin()));
  std::int64_t channels = 1;
  if (layout.details.colour == true && layout.frame.dtype == uint8 && shape.rank() > 2 &&
      (shape[-1] == 3 || shape[-1] == 4)) {
    channels = shape[-1];
    extents.erase(extents.begin());
  }
  if (extents.empty()) {
    extents.push_back(1);
  }
  if (extents.size() > max_dimensions) {
    throw Error(Code::shape, name_of(path), ": NIfTI holds at most ", max_dimensions, " axes, not ", shape);
  }
  const bool fits_version_1 = std::ranges::max(extents) <= std::numeric_limits<std::int16_t>::max();
  return std::make_unique<RawSink>(
      path, fits_version_1 ? header_for<nifti_1_header>(layout, extents, channels, "n+1\0"sv)
                           : header_for<nifti_2_header>(layout, extents, channels, "n+2\0\r\n\032\n"sv));
}

}  // namespace framering::formats
