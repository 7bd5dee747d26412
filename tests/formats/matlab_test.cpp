#include <hdf5.h>
#include <matio.h>

#include "tests/formats/helpers.hpp"

namespace framering::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Matlab : public WithFolder {
 protected:
  /// `a` is int16 [1 3 5; 2 4 6], `z` is complex, and `s` a struct whose field `f` is `a` again.
  std::string write(mat_ft version, matio_compression compression) {
    std::array<std::int16_t, 6> whole{1, 2, 3, 4, 5, 6};
    std::array<float, 2> real{1, 2};
    std::array<float, 2> imaginary{-1, -2};
    mat_complex_split_t parts{real.data(), imaginary.data()};
    std::array<std::size_t, 6> dims{2, 3, 1, 2, 1, 1};
    std::array<const char*, 1> fields{"f"};
    matvar_t* structure = Mat_VarCreateStruct("s", 2, &dims[4], fields.data(), 1);
    Mat_VarSetStructFieldByIndex(structure, 0, 0, Mat_VarCreate("f", MAT_C_INT16, MAT_T_INT16, 2, &dims[0], &whole, 0));
    mat_t* file = Mat_CreateVer(path("a.mat").c_str(), nullptr, version);
    for (matvar_t* variable : {Mat_VarCreate("a", MAT_C_INT16, MAT_T_INT16, 2, &dims[0], &whole, 0), structure,
                               Mat_VarCreate("z", MAT_C_SINGLE, MAT_T_SINGLE, 2, &dims[2], &parts, MAT_F_COMPLEX)}) {
      Mat_VarWrite(file, variable, compression);
      Mat_VarFree(variable);
    }
    Mat_Close(file);
    return path("a.mat");
  }
};

TEST_F(Matlab, VariablesComeInMatlabsShapeFromEveryVersion) {
  for (const mat_ft version : {MAT_FT_MAT5, MAT_FT_MAT73}) {
    for (const matio_compression compression : {MAT_COMPRESSION_NONE, MAT_COMPRESSION_ZLIB}) {
      const std::string file = write(version, compression);
      EXPECT_EQ(load(file + ":a").frame, (Frame{int16, {2, 3}}));
      EXPECT_THAT(numbers(load(file + ":a")), ElementsAre(1, 3, 5, 2, 4, 6));
      EXPECT_THAT(numbers(load(file + ":s.f:1")), ElementsAre(2, 4, 6));
      EXPECT_EQ(load(file + ":z").frame, (Frame{complex64, {1, 2}}));
      EXPECT_THAT(numbers(load(file + ":z")), ElementsAre(1, -1, 2, -2));
      EXPECT_THAT(numbers(formats::read_all(*formats::open_input(file + ":a:2", {1, 0}))), ElementsAre(5, 6));
    }
  }
}

TEST_F(Matlab, AClassNameMayBePaddedAsH5pyWritesIt) {
  const hid_t file = H5Fopen(write(MAT_FT_MAT73, MAT_COMPRESSION_NONE).c_str(), H5F_ACC_RDWR, H5P_DEFAULT);
  const hid_t text = H5Tcopy(H5T_C_S1);
  H5Tset_size(text, 5);
  H5Tset_strpad(text, H5T_STR_NULLPAD);
  H5Adelete_by_name(file, "a", "MATLAB_class", H5P_DEFAULT);
  const hid_t attribute =
      H5Acreate_by_name(file, "a", "MATLAB_class", text, H5Screate(H5S_SCALAR), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  ASSERT_GE(H5Awrite(attribute, text, "int16"), 0);
  H5Aclose(attribute);
  H5Fclose(file);
  EXPECT_THAT(numbers(load(path("a.mat:a"))), ElementsAre(1, 3, 5, 2, 4, 6));
}

TEST_F(Matlab, AMissingOrWrongNameListsWhatThereIs) {
  const std::string file = write(MAT_FT_MAT5, MAT_COMPRESSION_ZLIB);
  const auto lists_all = HasSubstr("a (int16 2 x 3), s (struct) and z (complex float32 1 x 2)");
  EXPECT_THAT(error_of([&] { load(file); }), lists_all);
  EXPECT_THAT(error_of([&] { load(file + ":b"); }), AllOf(HasSubstr("no variable \"b\""), lists_all));
  EXPECT_THAT(error_of([&] { load(file + ":s"); }), HasSubstr("It has f (int16 2 x 3)"));
}

TEST_F(Matlab, ACutFileIsRefused) {
  for (const mat_ft version : {MAT_FT_MAT5, MAT_FT_MAT73}) {
    const std::string whole = read_file(write(version, MAT_COMPRESSION_ZLIB));
    put("cut", whole.substr(0, whole.size() - 12));
    EXPECT_THAT(error_of([&] { load(path("cut:z")); }), HasSubstr("truncated"));
  }
}

TEST_F(Matlab, TheScannersFileHoldsTheSameFramesAsItsNpy) {
  FRAMERING_NEED_DATA(data, "ultrasound");
  EXPECT_EQ(numbers(formats::read_all(*formats::open_input(data / "PWI_disk.mat:RF", {2, 1, 0}))),
            numbers(load(data / "disk_rf.npy")));
}

using Arguments = WithFolder;

TEST_F(Arguments, ANameWithAColonIsAFileIfItExists) {
  put("scan 12:30.npy", ramp(uint8, {2, 2}));
  std::filesystem::copy(path("scan 12:30.npy"), path("scan 12:30"));
  EXPECT_THAT(numbers(load(path("scan 12:30"))), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(numbers(load(path("scan 12:30.npy:1"))), ElementsAre(2, 3));
  EXPECT_THAT(error_of([&] { load(path("scan 12:30.npy:2")); }), HasSubstr("use 0 to 1"));
  EXPECT_THAT(error_of([&] { load(path("scan 12:30.npy:RF")); }), HasSubstr("no variable \"RF\""));
  EXPECT_THAT(error_of([&] { load(path("none.npy:1")); }), HasSubstr("none.npy:1\": cannot open it"));
}

TEST_F(Arguments, EitherFileOfANiftiPairNamesIt) {
  std::string header = read_file(put("a.nii", ramp(uint8, {3})));
  constexpr std::size_t offset_at = 108;
  constexpr std::size_t magic_at = 344;
  header.replace(offset_at, 4, 4, '\0').replace(magic_at, 3, "ni1").resize(magic_at + 4);
  put("PAIR.HDR", header);
  EXPECT_THAT(error_of([&] { load(path("PAIR.HDR")); }), HasSubstr("no .img"));
  put("PAIR.IMG", "\7\6\5");
  EXPECT_THAT(numbers(load(path("PAIR.HDR"))), ElementsAre(7, 6, 5));
  EXPECT_THAT(numbers(load(path("PAIR.IMG"))), ElementsAre(7, 6, 5));
}

}  // namespace
}  // namespace framering::test
