// One DICOM file, through GDCM.
#include <gdcmImageReader.h>
#include <gdcmSequenceOfItems.h>

#include <framering/text.hpp>

#include "tools/formats/dicom.hpp"
#include "tools/formats/format.hpp"

namespace framering::formats::dicom {
namespace {

enum Key : std::uint32_t {
  slice_thickness = 0x0018'0050,
  spacing_between_slices = 0x0018'0088,
  imager_pixel_spacing = 0x0018'1164,
  series_uid = 0x0020'000e,
  instance_number = 0x0020'0013,
  image_position = 0x0020'0032,
  image_orientation = 0x0020'0037,
  photometric_interpretation = 0x0028'0004,
  image_rows = 0x0028'0010,
  pixel_spacing = 0x0028'0030,
  window_centre = 0x0028'1050,
  window_width = 0x0028'1051,
  rescale_intercept = 0x0028'1052,
  rescale_slope = 0x0028'1053,
  window_function = 0x0028'1056,
  red_descriptor = 0x0028'1101,
  red_entries = 0x0028'1201,
  red_segments = 0x0028'1221,
  shared_groups = 0x5200'9229,
  per_frame_groups = 0x5200'9230,
};

/// The functional groups in which an enhanced multi-frame file keeps the attributes above.
constexpr std::array<std::uint32_t, 5> groups{0x0020'9113, 0x0020'9116, 0x0028'9110, 0x0028'9132, 0x0028'9145};

/// Notices a read that the file's end cuts short. GDCM would fill the missing pixels with zeros.
class WatchedFile : public std::filebuf {
 public:
  bool was_cut = false;

 protected:
  std::streamsize xsgetn(char* into, std::streamsize wanted) override {
    constexpr std::streamsize tag_bytes = 4;
    constexpr std::streamoff preamble_bytes = 132;
    const std::streamsize got = std::filebuf::xsgetn(into, wanted);
    // Neither the look for one more tag nor the look for a preamble counts.
    was_cut |= got < wanted && (got > 0 || wanted > tag_bytes) && pubseekoff(0, std::ios::cur) > preamble_bytes;
    return got;
  }
};

/// The attributes that hold for one frame: its own, then those that the frames share, then the file's.
class Attributes {
 public:
  Attributes(const gdcm::DataSet& file, std::size_t frame) {
    for (const gdcm::DataSet* item : {item_of(file, per_frame_groups, frame), item_of(file, shared_groups, 0)}) {
      for (const std::uint32_t group : groups) {
        if (const gdcm::DataSet* set = item != nullptr ? item_of(*item, group, 0) : nullptr) {
          sets_.push_back(set);
        }
      }
    }
    sets_.push_back(&file);
  }

  [[nodiscard]] std::string bytes(Key key) const {
    for (const gdcm::DataSet* set : sets_) {
      const gdcm::Tag tag(key);
      if (const gdcm::ByteValue* value =
              set->FindDataElement(tag) ? set->GetDataElement(tag).GetByteValue() : nullptr) {
        return {value->GetPointer(), value->GetLength()};
      }
    }
    return "";
  }

  [[nodiscard]] std::string text(Key key) const {
    const std::string padded = bytes(key);
    return padded.substr(0, padded.find_last_not_of(std::string_view(" \0", 2)) + 1);
  }

  [[nodiscard]] std::vector<double> numbers(Key key) const {
    std::string all = text(key);
    std::ranges::replace(all, '\\', ' ');
    std::istringstream stream(all);
    return {std::istream_iterator<double>(stream), std::istream_iterator<double>()};
  }

  [[nodiscard]] double number(Key key, double absent) const {
    const std::vector<double> all = numbers(key);
    return all.empty() ? absent : all[0];
  }

 private:
  const gdcm::DataSet* item_of(const gdcm::DataSet& set, std::uint32_t key, std::size_t index) {
    if (!set.FindDataElement(gdcm::Tag(key))) {
      return nullptr;
    }
    const auto& items = sequences_.emplace_back(set.GetDataElement(gdcm::Tag(key)).GetValueAsSQ());
    return items != nullptr && index < items->GetNumberOfItems() ? &items->GetItem(index + 1).GetNestedDataSet()
                                                                 : nullptr;
  }

  std::vector<gdcm::SmartPointer<gdcm::SequenceOfItems>> sequences_;
  std::vector<const gdcm::DataSet*> sets_;
};

DType dtype_of_pixels(const std::string& name, const gdcm::PixelFormat& format) {
  using Type = gdcm::PixelFormat;
  // In the order of `DType`.
  constexpr std::array types{Type::UINT8, Type::INT8,   Type::UINT16, Type::INT16,   Type::UINT32,
                             Type::INT32, Type::UINT64, Type::INT64,  Type::FLOAT32, Type::FLOAT64};
  const auto* known =
      std::ranges::find(types, format.GetScalarType() == Type::SINGLEBIT ? Type::UINT8 : format.GetScalarType());
  if (known == types.end()) {
    throw Error(Code::dtype, name, ": DICOM pixels of type ", format.GetScalarTypeAsString(), " cannot be read");
  }
  return static_cast<DType>(known - types.begin());
}

void interleave_planes(Array& pixels) {
  const std::vector<std::byte> planes = pixels.bytes;
  const std::size_t element = size_of(pixels.frame.dtype);
  const auto channels = static_cast<std::size_t>(pixels.frame.shape[-1]);
  const std::size_t area = planes.size() / element / channels;
  for (std::size_t i = 0; i < area * channels; ++i) {
    std::memcpy(&pixels.bytes[i * element], &planes[(i % channels * area + i / channels) * element], element);
  }
}

void turn_ybr_to_rgb(std::span<std::uint8_t> values) {
  const auto level = [](double value) { return static_cast<std::uint8_t>(std::lround(std::clamp(value, 0.0, 255.0))); };
  for (std::size_t i = 0; i + 2 < values.size(); i += 3) {
    const double luma = values[i];
    const double blue = values[i + 1] - 128;
    const double red = values[i + 2] - 128;
    values[i] = level(luma + 1.402 * red);
    values[i + 1] = level(luma - 0.344136 * blue - 0.714136 * red);
    values[i + 2] = level(luma + 1.772 * blue);
  }
}

/// All frames, as [frames, rows, columns] or [frames, rows, columns, samples].
Array read_pixels(const std::string& name, const gdcm::Image& image) {
  const gdcm::PixelFormat& format = image.GetPixelFormat();
  const std::int64_t frames = image.GetNumberOfDimensions() > 2 ? image.GetDimension(2) : 1;
  Frame frame{dtype_of_pixels(name, format), {frames, image.GetRows(), image.GetColumns()}};
  if (format.GetSamplesPerPixel() > 1) {
    frame.shape.push_back(format.GetSamplesPerPixel());
  }
  // GDCM counts the bytes in 32 bits.
  check_size(name, frame, std::numeric_limits<std::uint32_t>::max());
  // GDCM gives these with their bytes out of order.
  const gdcm::TransferSyntax syntax = image.GetTransferSyntax();
  if ((syntax == gdcm::TransferSyntax::RLELossless && frame.shape.rank() == 4 && size_of(frame.dtype) > 1) ||
      (syntax == gdcm::TransferSyntax::ExplicitVRBigEndian && size_of(frame.dtype) > 2)) {
    throw bad_file(name, "DICOM pixels of ", frame, " in the transfer syntax ", syntax.GetString(), " cannot be read");
  }
  const bool is_bits = format.GetBitsAllocated() == 1;
  const bool is_subsampled = image.GetPhotometricInterpretation() == gdcm::PhotometricInterpretation::YBR_FULL_422;
  const std::size_t needed = is_bits ? (frame.bytes() + 7) / 8 : is_subsampled ? frame.bytes() / 3 * 2 : frame.bytes();
  const gdcm::ByteValue* plain = image.GetDataElement().GetByteValue();
  if (plain != nullptr && plain->GetLength() < needed) {
    throw bad_file(name, "the file is truncated: ", frame, " needs ", needed, " bytes of pixels, but it has ",
                   plain->GetLength());
  }
  Array pixels = allocate(name, frame);
  if (is_bits && plain != nullptr) {
    for (std::size_t i = 0; i < pixels.bytes.size(); ++i) {
      pixels.bytes[i] = static_cast<std::byte>((plain->GetPointer()[i / 8] >> i % 8 & 1) * 255);
    }
  } else if (image.GetBufferLength() != frame.bytes() ||
             !image.GetBuffer(reinterpret_cast<char*>(pixels.bytes.data()))) {
    throw bad_file(name, "its pixels are truncated or damaged, or their transfer syntax (",
                   syntax.GetString() != nullptr ? syntax.GetString() : "unknown", ") cannot be decoded");
  }
  return pixels;
}

/// Hides a palette from GDCM, which expands linear segments wrongly and aborts unless the first value is 0.
class Reader : public gdcm::ImageReader {
 public:
  bool has_palette = false;

 protected:
  bool ReadImage(const gdcm::MediaStorage& storage) override {
    hide_palette();
    return ImageReader::ReadImage(storage);
  }

  bool ReadACRNEMAImage() override {
    hide_palette();
    return ImageReader::ReadACRNEMAImage();
  }

 private:
  void hide_palette() {
    gdcm::DataSet& data = GetFile().GetDataSet();
    if (Attributes(data, 0).text(photometric_interpretation) == "PALETTE COLOR") {
      constexpr std::string_view grey = "MONOCHROME2 ";
      gdcm::DataElement element = data.GetDataElement(gdcm::Tag(photometric_interpretation));
      element.SetByteValue(grey.data(), grey.size());  // NOLINT(bugprone-suspicious-stringview-data-usage)
      data.Replace(element);
      has_palette = true;
    }
  }
};

void read_palette(const Attributes& attributes, bool is_signed, Image& image) {
  std::array<Channel, 3> channels;
  for (std::uint32_t i = 0; i < channels.size(); ++i) {
    channels[i] = {attributes.bytes(Key{red_descriptor + i}), attributes.bytes(Key{red_entries + i}),
                   attributes.bytes(Key{red_segments + i})};
  }
  set_palette(channels, is_signed, image);
}

void read_layout(const Attributes& attributes, Image& image) {
  std::vector<double> spacing = attributes.numbers(pixel_spacing);
  spacing = spacing.size() == 2 ? spacing : attributes.numbers(imager_pixel_spacing);
  if (spacing.size() == 2 && spacing[0] > 0 && spacing[1] > 0) {
    image.details.unit = Details::Unit::millimetre;
  } else {
    spacing = {1, 1};
  }
  std::vector<double> cosines = attributes.numbers(image_orientation);
  image.is_oriented = cosines.size() == 6 && std::hypot(cosines[0], cosines[1], cosines[2]) > 0.5;
  if (!image.is_oriented) {
    cosines = {1, 0, 0, 0, 1, 0};
  }
  // DICOM gives the distance of the rows first.
  for (std::size_t i = 0; i < 3; ++i) {
    image.across[i] = cosines[i] * spacing[1];
    image.down[i] = cosines[3 + i] * spacing[0];
  }
  const double thickness = attributes.number(spacing_between_slices, attributes.number(slice_thickness, 1));
  image.thickness = thickness != 0 ? std::abs(thickness) : 1;

  using Curve = Details::Window::Curve;
  if (const double width = attributes.number(window_width, 0); width > 0) {
    const std::string function = attributes.text(window_function);
    image.details.window = {attributes.number(window_centre, 0), width,
                            function == "SIGMOID"                     ? Curve::sigmoid
                            : function == "LINEAR_EXACT" || width < 1 ? Curve::exact
                                                                      : Curve::linear};
  }
}

}  // namespace

std::optional<Image> decode(const std::filesystem::path& path) {
  using Photometric = gdcm::PhotometricInterpretation;
  Image result{name_of(path)};
  WatchedFile file;
  file.open(path, std::ios::in | std::ios::binary);
  std::istream stream(&file);
  Reader reader;
  reader.SetStream(stream);
  const bool has_image = reader.Read();
  const gdcm::DataSet& data = reader.GetFile().GetDataSet();
  // Inflating reads ahead in blocks, and finds a cut by itself.
  if (file.was_cut && !reader.GetFile().GetHeader().GetDataSetTransferSyntax().IsEncoded()) {
    throw bad_file(result.name, "the file is truncated: it ends within a DICOM element");
  }
  if (!has_image && !data.FindDataElement(gdcm::Tag(image_rows))) {
    return std::nullopt;
  }
  if (!has_image) {
    throw bad_file(result.name, "its DICOM picture is truncated or damaged");
  }
  const gdcm::Image& image = reader.GetImage();
  const Array pixels = read_pixels(result.name, image);
  const Photometric::PIType photometric = image.GetPhotometricInterpretation();
  const bool is_colour = pixels.frame.shape.rank() == 4;
  for (std::int64_t frame = 0; frame < pixels.frame.shape[0]; ++frame) {
    const Attributes attributes(data, static_cast<std::size_t>(frame));
    Slice& slice = result.slices.emplace_back(Slice{pixels.slice(frame)});
    slice.instance = attributes.number(instance_number, 0);
    if (const std::vector<double> at = attributes.numbers(image_position); at.size() == 3) {
      slice.position = {at[0], at[1], at[2]};
    }
    if (const double slope = attributes.number(rescale_slope, 1); !is_colour && slope != 0) {
      slice.slope = slope;
      slice.intercept = attributes.number(rescale_intercept, 0);
    }
    if (is_colour && image.GetPlanarConfiguration() == 1) {
      interleave_planes(slice.pixels);
    }
    if (is_colour && pixels.frame.dtype == uint8 &&
        (photometric == Photometric::YBR_FULL || photometric == Photometric::YBR_FULL_422)) {
      turn_ybr_to_rgb(slice.pixels.values<std::uint8_t>());
    }
  }
  const Attributes attributes(data, 0);
  read_layout(attributes, result);
  result.series = printable(attributes.text(series_uid));
  result.details.colour = is_colour;
  result.details.inverted = photometric == Photometric::MONOCHROME1;
  if (reader.has_palette) {
    read_palette(attributes, image.GetPixelFormat().GetPixelRepresentation() == 1, result);
  }
  return result;
}

}  // namespace framering::formats::dicom
