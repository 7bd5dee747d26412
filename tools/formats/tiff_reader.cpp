// Reading TIFF a page at a time: strips or tiles, interleaved or planar, of any depth.
#include <fcntl.h>

#include <charconv>
#include <framering/text.hpp>

#include "tools/formats/raw.hpp"
#include "tools/formats/tiff.hpp"

namespace framering::formats {
namespace {

/// How a page's samples are stored.
struct Page {
  explicit Page(const Tiff& tiff)
      : width(tiff.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH, 0)),
        height(tiff.field<std::uint32_t>(TIFFTAG_IMAGELENGTH, 0)),
        samples(tiff.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1)),
        bits(tiff.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1)),
        format(tiff.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT)),
        photometric(tiff.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)) {}

  [[nodiscard]] bool is_half() const { return format == SAMPLEFORMAT_IEEEFP && bits == 16; }
  [[nodiscard]] bool has_palette() const { return photometric == PHOTOMETRIC_PALETTE && samples == 1 && bits <= 16; }
  /// Colour spaces that libtiff turns into 8-bit RGB for us.
  [[nodiscard]] bool is_foreign() const {
    return photometric == PHOTOMETRIC_YCBCR || photometric == PHOTOMETRIC_SEPARATED ||
           photometric == PHOTOMETRIC_CIELAB;
  }

  /// The samples, each widened to a whole element.
  [[nodiscard]] Frame stored(const std::string& name) const {
    Frame frame{bits <= 8 ? uint8 : uint16, {height, width}};
    if (samples != 1) {
      frame.shape.push_back(samples);
    }
    if (is_half() || ((format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID) && bits > 0 && bits <= 16)) {
      return frame;
    }
    for (std::size_t i = 0; i < dtype_names.size(); ++i) {
      frame.dtype = static_cast<DType>(i);
      if (sample_format_of(frame.dtype) == format && 8 * size_of(frame.dtype) == bits) {
        return frame;
      }
    }
    throw Error(Code::dtype, name, ": TIFF samples of format ", format, " with ", bits, " bits cannot be read");
  }

  bool operator==(const Page&) const = default;

  std::int64_t width;
  std::int64_t height;
  std::size_t samples;
  std::size_t bits;
  int format;
  int photometric;
};

/// The value of `key=` in ImageJ's description of a file; empty if there is none.
std::string imagej_value(const Tiff& tiff, const std::string& key) {
  const std::string_view text = tiff.field<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
  const std::size_t at = text.find('\n' + key + '=');
  if (!text.starts_with("ImageJ=") || at == std::string_view::npos) {
    return "";
  }
  const std::string_view rest = text.substr(at + key.size() + 2);
  return std::string(rest.substr(0, rest.find('\n')));
}

std::int64_t imagej_number(const Tiff& tiff, const std::string& key) {
  return std::strtoll(imagej_value(tiff, key).c_str(), nullptr, 10);
}

/// A resolution in inches is nearly always a printer's default, so only centimetres and ImageJ's units count.
void read_spacing(const Tiff& tiff, Source& source) {
  const double across = tiff.field<float>(TIFFTAG_XRESOLUTION, 0);
  const double down = tiff.field<float>(TIFFTAG_YRESOLUTION, 0);
  const std::string unit = imagej_value(tiff, "unit");
  if (!std::isnormal(across) || !std::isnormal(down)) {
    return;
  }
  if (!unit.empty()) {
    const double depth = std::abs(std::strtod(imagej_value(tiff, "spacing").c_str(), nullptr));
    source.frame.geometry = Geometry::from_spacing(1 / across, 1 / down, std::isnormal(depth) ? depth : 1);
    const bool is_micro = unit == "micron" || unit == "um" || unit == "\\u00B5m";
    source.details.unit = is_micro       ? Details::Unit::micrometre
                          : unit == "mm" ? Details::Unit::millimetre
                          : unit == "m"  ? Details::Unit::metre
                                         : Details::Unit::unknown;
  } else if (tiff.field<std::uint16_t>(TIFFTAG_RESOLUTIONUNIT, 0) == RESUNIT_CENTIMETER) {
    source.frame.geometry = Geometry::from_spacing(10 / across, 10 / down);
    source.details.unit = Details::Unit::millimetre;
  }
}

/// Refuses a page whose data lies past the file's end, or is too little for the size that it claims.
void check_stored_bytes(const Tiff& tiff, const Page& page, InputFile& file) {
  constexpr double best_ratio_of_any_codec = 1e5;
  const std::uint32_t blocks = TIFFIsTiled(tiff) != 0 ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  const bool is_plain = tiff.field<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE) == COMPRESSION_NONE;
  const double claimed = static_cast<double>(page.width * page.height) * page.samples * page.bits / 8;
  if (claimed > static_cast<double>(file.size()) * (!is_plain ? best_ratio_of_any_codec : page.is_foreign() ? 3 : 1)) {
    throw bad_file(file.name(), "the file is truncated: ", file.size(), " bytes cannot hold ",
                   page.stored(file.name()));
  }
  for (std::uint32_t block = 0; block < blocks; ++block) {
    tiff.check(TIFFGetStrileByteCount(tiff, block) > 0);
    file.expect(TIFFGetStrileOffset(tiff, block) + TIFFGetStrileByteCount(tiff, block));
  }
}

/// libtiff takes a directory that is cut within its link to the next for the last one.
void check_link(const Tiff& tiff, InputFile& file) {
  const bool is_big = TIFFIsBigTIFF(tiff) != 0;
  const std::size_t count_bytes = is_big ? 8 : 2;
  std::uint64_t entries = 0;
  const auto count = std::as_writable_bytes(std::span(&entries, 1)).first(count_bytes);
  file.read(TIFFCurrentDirOffset(tiff), count);
  if (TIFFIsByteSwapped(tiff) != 0) {
    std::ranges::reverse(count);
  }
  file.expect(TIFFCurrentDirOffset(tiff) + count_bytes + (is_big ? entries * 20 + 8 : entries * 12 + 4));
}

class TiffSource : public Source {
 public:
  TiffSource(const std::filesystem::path& path, std::optional<tdir_t> only_page)
      // "m": a mapped file would count as memory that grows with the series.
      : tiff_(name_of(path), open(path.c_str(), O_RDONLY | O_CLOEXEC), "rm"), page_(tiff_) {
    name = name_of(path);
    if (only_page) {
      if (TIFFSetDirectory(tiff_, *only_page) != 1) {
        throw bad_file(name, "it has no page ", *only_page, "; pages count from 0");
      }
      page_ = Page(tiff_);
    }
    frame =
        page_.has_palette() || page_.is_foreign() ? Frame{uint8, {page_.height, page_.width, 3}} : page_.stored(name);
    check_size(name, frame, max_array_bytes);
    details.colour = frame.shape.rank() == 3;
    page_elements_ = frame.shape.count();
    read_spacing(tiff_, *this);
    imagej_pages_ = only_page ? 0 : imagej_number(tiff_, "images");
    imagej_volumes_ = imagej_number(tiff_, "frames");
    imagej_slices_ = imagej_number(tiff_, "slices");
    first_strip_ = TIFFGetStrileOffset(tiff_, 0);
    list_pages(path, only_page.has_value());
    if (directories_.size() > 1) {
      frame.shape = stack_of(std::ssize(directories_));
    }
  }

  void read(std::int64_t first, std::span<std::byte> into) override {
    const std::size_t element = size_of(frame.dtype);
    while (!into.empty()) {
      if (loaded_ != first / page_elements_) {
        load(first / page_elements_);
      }
      const auto rest = std::span(pixels_.bytes).subspan(static_cast<std::size_t>(first % page_elements_) * element);
      const std::size_t bytes = std::min(into.size(), rest.size());
      std::memcpy(into.data(), rest.data(), bytes);
      into = into.subspan(bytes);
      first += static_cast<std::int64_t>(bytes / element);
    }
  }

  [[nodiscard]] bool is_half() const { return page_.is_half(); }

  /// ImageJ stores a stack of over 4 GB as one directory with all the pages behind it. Null for any other file.
  [[nodiscard]] std::unique_ptr<Source> as_imagej_stack(const std::filesystem::path& path) const {
    if (imagej_pages_ < 2 || directories_.size() > 1 || page_.has_palette() ||
        tiff_.field<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE) != COMPRESSION_NONE) {
      return nullptr;
    }
    const Frame stack{frame.dtype, stack_of(imagej_pages_), frame.geometry};
    auto source = std::make_unique<RawSource>(std::make_unique<InputFile>(path), first_strip_, stack,
                                              TIFFIsByteSwapped(tiff_) != 0);
    source->details = details;
    return source;
  }

 private:
  /// `frame` is still that of one page.
  [[nodiscard]] Shape stack_of(std::int64_t pages) const {
    const bool is_series =
        imagej_volumes_ > 1 && imagej_slices_ > 1 && Shape{imagej_volumes_, imagej_slices_}.count() == pages;
    return is_series ? frame.shape.with_first(imagej_slices_).with_first(imagej_volumes_)
                     : frame.shape.with_first(pages);
  }

  void list_pages(const std::filesystem::path& path, bool only_one) {
    constexpr std::uint32_t not_a_page = FILETYPE_REDUCEDIMAGE | FILETYPE_MASK;
    InputFile file(path);
    for (int number = 0;; ++number) {
      if (number == 0 || (tiff_.field<std::uint32_t>(TIFFTAG_SUBFILETYPE, 0) & not_a_page) == 0) {
        if (Page(tiff_) != page_) {
          throw bad_file(name, "page ", number, " (", Page(tiff_).stored(name), ") is unlike page 0 (",
                         page_.stored(name), "); choose one, as in FILE:page0");
        }
        check_stored_bytes(tiff_, page_, file);
        directories_.push_back(TIFFCurrentDirOffset(tiff_));
      }
      check_link(tiff_, file);
      tiff_.forget_complaint();
      if (only_one || TIFFReadDirectory(tiff_) != 1) {
        tiff_.check(!tiff_.has_complained());
        return;
      }
    }
  }

  void load(std::int64_t index) {
    tiff_.check(TIFFSetSubDirectory(tiff_, directories_.at(static_cast<std::size_t>(index))) == 1);
    loaded_ = -1;
    pixels_ = {};
    if (page_.is_foreign()) {
      read_as_rgb();
    } else {
      read_samples();
      page_.has_palette() ? look_up_colours() : adjust_greys();
    }
    loaded_ = index;
  }

  void read_as_rgb() {
    pixels_ = allocate(name, {uint32, {page_.height, page_.width}});
    tiff_.check(TIFFReadRGBAImageOriented(tiff_, page_.width, page_.height, pixels_.values<std::uint32_t>().data(),
                                          ORIENTATION_TOPLEFT, 1) == 1);
    for (std::size_t i = 0; i < static_cast<std::size_t>(page_elements_); ++i) {
      pixels_.bytes[i] = pixels_.bytes[i / 3 * 4 + i % 3];
    }
    pixels_.bytes.resize(static_cast<std::size_t>(page_elements_));
  }

  /// A strip is treated as a tile as wide as the page.
  void read_samples() {
    pixels_ = allocate(name, page_.stored(name));
    const bool tiled = TIFFIsTiled(tiff_) != 0;
    const bool planar = tiff_.field<std::uint16_t>(TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
    const std::int64_t across = tiled ? tiff_.field<std::uint32_t>(TIFFTAG_TILEWIDTH, 0) : page_.width;
    const std::int64_t down =
        tiff_.field<std::uint32_t>(tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, page_.height);
    const tmsize_t row_bytes = tiled ? TIFFTileRowSize(tiff_) : TIFFScanlineSize(tiff_);
    // A tile may overhang a small page, but not without bounds.
    constexpr std::size_t overhang_bytes = std::size_t{256} << 20U;
    const Frame block_frame{uint8, {tiled ? down : std::min(down, page_.height), row_bytes}};
    check_size("a tile of " + name, block_frame, 2 * pixels_.bytes.size() + overhang_bytes);
    Array block = allocate(name, block_frame);
    const std::size_t element = size_of(pixels_.frame.dtype);
    const std::size_t planes = planar ? page_.samples : 1;
    for (std::size_t plane = 0; plane < planes; ++plane) {
      for (std::int64_t y = 0; y < page_.height; y += down) {
        for (std::int64_t x = 0; x < page_.width; x += across) {
          const std::int64_t rows = std::min(down, page_.height - y);
          const std::uint32_t number =
              tiled ? TIFFComputeTile(tiff_, x, y, 0, plane) : TIFFComputeStrip(tiff_, y, plane);
          const auto decode = tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
          tiff_.check(decode(tiff_, number, block.bytes.data(), std::ssize(block.bytes)) >= rows * row_bytes);
          for (std::int64_t row = 0; row < rows; ++row) {
            copy_row(&block.bytes[row * row_bytes], std::min(across, page_.width - x) * page_.samples / planes,
                     &pixels_.bytes[(((y + row) * page_.width + x) * page_.samples + plane) * element],
                     planes * element);
          }
        }
      }
    }
  }

  void copy_row(const std::byte* from, std::size_t count, std::byte* to, std::size_t stride) const {
    const std::size_t element = size_of(pixels_.frame.dtype);
    if (page_.bits == 8 * stride) {
      std::memcpy(to, from, count * element);
      return;
    }
    for (std::size_t i = 0; i < count; ++i, to += stride) {
      if (page_.bits == 8 * element) {
        std::memcpy(to, from + i * element, element);
        continue;
      }
      unsigned value = 0;
      for (std::size_t bit = i * page_.bits; bit < (i + 1) * page_.bits; ++bit) {
        value = value << 1U | (static_cast<unsigned>(from[bit / 8]) >> (7 - bit % 8) & 1U);
      }
      std::memcpy(to, &value, element);
    }
  }

  void look_up_colours() {
    std::array<std::uint16_t*, 3> map{};
    tiff_.check(TIFFGetField(tiff_, TIFFTAG_COLORMAP, &map[0], &map[1], &map[2]) == 1);
    Array colours = allocate(name, {uint8, {page_.height, page_.width, 3}});
    visit_as<std::uint8_t, std::uint16_t>(pixels_.frame.dtype, [&]<typename T>(T) {
      std::byte* to = colours.bytes.data();
      for (const T index : pixels_.values<T>()) {
        for (const std::uint16_t* channel : map) {
          *to++ = static_cast<std::byte>(channel[index] >> 8U);
        }
      }
    });
    pixels_ = std::move(colours);
  }

  /// Makes the greatest value white, and spreads depths under 8 bits over 0 to 255.
  void adjust_greys() {
    const bool inverts = page_.photometric == PHOTOMETRIC_MINISWHITE && !page_.is_half();
    if (!inverts && page_.bits >= 8) {
      return;
    }
    visit_as<std::uint8_t, std::uint16_t, std::uint32_t>(pixels_.frame.dtype, [&]<typename T>(T) {
      const std::uint64_t top = (std::uint64_t{1} << page_.bits) - 1;
      const std::span<T> values = pixels_.values<T>();
      for (std::size_t i = 0; i < values.size(); ++i) {
        const std::uint64_t value = inverts && i % page_.samples == 0 ? top - values[i] : values[i];
        values[i] = static_cast<T>(page_.bits < 8 ? value * 255 / top : value);
      }
    });
  }

  Tiff tiff_;
  Page page_;
  std::vector<std::uint64_t> directories_;
  std::int64_t page_elements_ = 0;
  std::int64_t imagej_pages_ = 0;
  std::int64_t imagej_volumes_ = 0;
  std::int64_t imagej_slices_ = 0;
  std::uint64_t first_strip_ = 0;
  std::int64_t loaded_ = -1;
  Array pixels_;
};

std::unique_ptr<Source> open_tiff(const std::filesystem::path& path, const std::string& variable) {
  std::optional<tdir_t> page;
  if (!variable.empty()) {
    constexpr std::string_view prefix = "page";
    const char* end = variable.data() + variable.size();
    if (!variable.starts_with(prefix) || std::from_chars(&variable[prefix.size()], end, page.emplace()).ptr != end) {
      throw bad_file(name_of(path), "a TIFF file has no variable ", quote(variable), "; use FILE:N or FILE:pageN");
    }
  }
  auto source = std::make_unique<TiffSource>(path, page);
  if (auto stack = source->as_imagej_stack(path)) {
    return stack;
  }
  return source->is_half() ? widen_halves(std::move(source)) : std::move(source);
}

bool is_tiff(std::string_view head) {
  using namespace std::string_view_literals;
  head = head.substr(0, 4);
  return head == "II*\0"sv || head == "MM\0*"sv || head == "II+\0"sv || head == "MM\0+"sv;
}

}  // namespace

const Reader tiff_reader{"TIFF", is_tiff, open_tiff, false, true};

}  // namespace framering::formats
