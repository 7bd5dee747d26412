// MAT-files of version 7.3, which are HDF5. matio 1.5.23 does not know the classes in those that h5py writes.
#include <hdf5.h>

#include <numeric>

#include "tools/formats/format.hpp"
#include "tools/formats/matlab.hpp"

namespace framering::formats::matlab {
namespace {

/// Owns any kind of HDF5 identifier.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(id) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

hid_t native_type(DType dtype) {
  const std::array types{H5T_NATIVE_UINT8, H5T_NATIVE_INT8,   H5T_NATIVE_UINT16, H5T_NATIVE_INT16, H5T_NATIVE_UINT32,
                         H5T_NATIVE_INT32, H5T_NATIVE_UINT64, H5T_NATIVE_INT64,  H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE};
  return types.at(static_cast<std::size_t>(dtype));
}

/// Empty if the object does not say.
std::string class_of(hid_t object) {
  const Handle attribute(H5Aopen(object, "MATLAB_class", H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0) {
    return "";
  }
  std::vector<char> text(H5Aget_storage_size(attribute) + 1);
  H5Aread(attribute, type, text.data());
  return text.data();
}

Variable describe(hid_t group, const std::string& name) {
  const Handle object(H5Oopen(group, name.c_str(), H5P_DEFAULT));
  const std::string kind = class_of(object);
  Variable variable{name, H5Iget_type(object) == H5I_GROUP && (kind == "struct" || kind.empty())};
  const bool is_numeric =
      kind.empty() || kind == "double" || kind == "single" || kind == "logical" || parse_dtype(kind);
  if (H5Iget_type(object) != H5I_DATASET || !is_numeric || H5Aexists(object, "MATLAB_empty") > 0) {
    return variable;
  }
  const Handle stored(H5Dget_type(object));
  variable.is_complex = H5Tget_class(stored) == H5T_COMPOUND;
  if (variable.is_complex && (H5Tget_member_index(stored, "real") < 0 || H5Tget_member_index(stored, "imag") < 0)) {
    return variable;
  }
  const Handle part(variable.is_complex ? H5Tget_member_type(stored, 0) : H5Tcopy(stored));
  const Handle native(H5Tget_native_type(part, H5T_DIR_ASCEND));
  for (DType dtype = uint8; dtype <= float64; dtype = static_cast<DType>(static_cast<unsigned>(dtype) + 1)) {
    variable.dtype = H5Tequal(native, native_type(dtype)) > 0 ? dtype : variable.dtype;
  }
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  const int rank = H5Sget_simple_extent_dims(Handle(H5Dget_space(object)), extents.data(), nullptr);
  variable.extents.assign(extents.begin(), extents.begin() + std::max(rank, 0));
  return variable;
}

std::string path_of(const Route& route) {
  return std::accumulate(route.begin(), route.end(), std::filesystem::path("/"), std::divides());
}

class Version73 : public Contents {
 public:
  explicit Version73(const std::filesystem::path& path)
      : name_(name_of(path)), file_(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT)) {
    check(file_ >= 0);
  }

  std::vector<Variable> list(const Route& route) override {
    const Handle group(H5Gopen2(file_, path_of(route).c_str(), H5P_DEFAULT));
    H5G_info_t info{};
    check(H5Gget_info(group, &info) >= 0);
    std::vector<Variable> found;
    for (hsize_t index = 0; index < info.nlinks; ++index) {
      std::array<char, 4096> name{};
      check(H5Lget_name_by_idx(group, ".", H5_INDEX_NAME, H5_ITER_INC, index, name.data(), name.size(), H5P_DEFAULT) >
            0);
      if (name[0] != '#') {  // MATLAB's own bookkeeping.
        found.push_back(describe(group, name.data()));
      }
    }
    return found;
  }

  Array read(const Route& route, const Frame& frame) override {
    const Handle data(H5Dopen2(file_, path_of(route).c_str(), H5P_DEFAULT));
    const Handle type(is_complex(frame.dtype) ? H5Tcreate(H5T_COMPOUND, size_of(frame.dtype))
                                              : H5Tcopy(native_type(frame.dtype)));
    if (is_complex(frame.dtype)) {
      const DType part = frame.dtype == complex64 ? float32 : float64;
      H5Tinsert(type, "real", 0, native_type(part));
      H5Tinsert(type, "imag", size_of(part), native_type(part));
    }
    Array array = allocate(name_, frame);
    check(H5Dread(data, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, array.bytes.data()) >= 0);
    return array;
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) {
      throw bad_file(name_, "it is truncated or damaged MATLAB 7.3 data");
    }
  }

  std::string name_;
  Handle file_;
};

}  // namespace

std::unique_ptr<Contents> open_version_7_3(const std::filesystem::path& path) {
  // Reading needs no lock, and a network file system may have none to give.
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0);
  return std::make_unique<Version73>(path);
}

}  // namespace framering::formats::matlab
