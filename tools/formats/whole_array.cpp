// Whole arrays in the formats whose libraries are small.
#include "tools/formats/format.hpp"

namespace framering::formats {

Array read_array(const std::filesystem::path& path) {
  const std::array readers{npy_reader, png_reader, nifti_reader};
  return read_all(*open_with(readers, path, ""));
}

void write_array(const std::filesystem::path& path, const Array& array) {
  constexpr std::array<Writer, 5> writers{{{".npy", create_npy},
                                           {".png", create_png},
                                           {".nii", create_nifti},
                                           {".nii.gz", create_nifti},
                                           {".tsv", create_tsv}}};
  const auto sink = writer_for(writers, path).create(path, {array.frame});
  sink->append(array.bytes);
  sink->finish();
  sink->commit();
}

}  // namespace framering::formats
