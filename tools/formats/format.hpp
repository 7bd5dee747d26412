// What each format offers to the functions of formats.hpp.
#pragma once

#include <string_view>

#include "tools/formats/formats.hpp"

namespace framering::formats {

struct Reader {
  const char* name;
  /// `head` is the file's beginning, unpacked if it is gzipped.
  bool (*recognises)(std::string_view head);
  /// `variable` is empty unless `has_variables`.
  std::unique_ptr<Source> (*open)(const std::filesystem::path& path, const std::string& variable);
  bool reads_gzip = false;
  bool has_variables = false;
};

struct Writer {
  std::string_view extension;
  std::unique_ptr<Sink> (*create)(const std::filesystem::path& path, const Layout& layout);
};

extern const Reader npy_reader, png_reader, nifti_reader, tiff_reader, dicom_reader, matlab_reader;

std::unique_ptr<Source> open_dicom_folder(const std::filesystem::path& folder);
/// The header that belongs to the .img of a NIfTI pair; any other path comes back unchanged.
std::filesystem::path nifti_header_of(const std::filesystem::path& path);

std::unique_ptr<Sink> create_npy(const std::filesystem::path& path, const Layout& layout);
std::unique_ptr<Sink> create_png(const std::filesystem::path& path, const Layout& layout);
std::unique_ptr<Sink> create_nifti(const std::filesystem::path& path, const Layout& layout);
std::unique_ptr<Sink> create_tiff(const std::filesystem::path& path, const Layout& layout);
std::unique_ptr<Sink> create_tsv(const std::filesystem::path& path, const Layout& layout);

std::unique_ptr<Source> open_with(std::span<const Reader> readers, const std::filesystem::path& path,
                                  const std::string& variable);
const Writer& writer_for(std::span<const Writer> writers, const std::filesystem::path& path);
std::string extensions_of(std::span<const Writer> writers);

/// A path as messages show it.
std::string name_of(const std::filesystem::path& path);
/// Whatever the case of the path's name. `extension` is in lower case, with its dot.
bool has_extension(const std::filesystem::path& path, std::string_view extension);

/// `"file": what is wrong`.
template <typename... Parts>
Error bad_file(const std::string& name, const Parts&... parts) {
  return Error(Code::invalid, name, ": ", parts...);
}

/// Throws unless the frame has elements, and at most `limit` bytes of them.
void check_size(const std::string& name, const Frame& frame, std::size_t limit);
/// An array of zeros, if it is within `max_array_bytes` and this machine's memory.
Array allocate(const std::string& name, const Frame& frame);

/// An output seen as pictures, one after another.
struct Pictures {
  Pictures(const std::string& name, const Layout& layout);
  [[nodiscard]] std::size_t values() const { return static_cast<std::size_t>(height * width * channels); }

  std::int64_t count = 1;
  std::int64_t height = 1;
  std::int64_t width = 1;
  std::int64_t channels = 1;
};

}  // namespace framering::formats
