// .npy, NIfTI, PNG and tables, and the views that are laid over them.
#include <sys/stat.h>

#include <numeric>

#include "tests/formats/helpers.hpp"
#include "tools/formats/file.hpp"

namespace framering::test {
namespace {

using formats::read_array;
using testing::ElementsAre;
using testing::HasSubstr;
using namespace std::string_view_literals;
using ArrayFiles = WithFolder;

TEST_F(ArrayFiles, EveryDtypeComesBackExactly) {
  for (const char* name : {"a.npy", "a.nii", "A.NII.GZ"}) {
    for (const char* dtype : dtype_names) {
      const Array array = ramp(parse_dtype(dtype).value_or(uint8), {2, 3, 5});
      const Array back = read_array(put(name, array));
      EXPECT_EQ(concat(back.frame), concat(array.frame)) << name;
      EXPECT_EQ(back.bytes, array.bytes) << name << dtype;
    }
  }
}

TEST_F(ArrayFiles, PngKeepsGreyAndColourOfBothDepths) {
  for (const DType dtype : {uint8, uint16}) {
    for (const Shape& shape : {Shape{3, 7}, Shape{3, 7, 2}, Shape{1, 1, 3}, Shape{5, 2, 4}}) {
      const Array back = read_array(put("a.png", ramp(dtype, shape)));
      EXPECT_EQ(back.frame, (Frame{dtype, shape, {}, shape.rank() == 3 ? "yxc" : "yx"}));
      EXPECT_EQ(back.bytes, ramp(dtype, shape).bytes);
    }
  }
}

TEST_F(ArrayFiles, PngStretchesFloatsAndShowsNanAsBlack) {
  const Array array = Array::of<float>({1, 5}, {-1, 0, 4, NAN, INFINITY});
  EXPECT_THAT(numbers(read_array(put("a.png", array))), ElementsAre(0, 51, 255, 0, 255));
}

TEST_F(ArrayFiles, AStackBecomesNumberedPictures) {
  const Array stack = ramp(uint8, {2, 3, 5});
  put("a.png", stack);
  EXPECT_THAT(listing(), ElementsAre("a_0000.png", "a_0001.png"));
  EXPECT_EQ(read_array(path("a_0001.png")).bytes, stack.slice(1).bytes);
}

TEST_F(ArrayFiles, NiftiKeepsGeometryAlsoBeyondVersionOnesSizes) {
  for (const std::int64_t width : {3, 40000}) {
    Array array = ramp(uint8, {1, 2, width});
    array.frame.geometry = in_scanner({0, -2, 0, 10, 0.5, 0, 0, -20, 0, 0, 3, 30});
    array.frame.axes = "zyx";
    EXPECT_EQ(read_array(put("a.nii", array)).frame, array.frame);
  }
}

TEST_F(ArrayFiles, NiftiFallsBackOnItsQuaternion) {
  Array array = ramp(uint8, {2, 2, 2});
  const Geometry geometry{{0, 2, 0, 10, 0.5, 0, 0, -20, 0, 0, 3, 30}};
  array.frame.geometry = geometry;
  std::string file = read_file(put("a.nii", array));
  constexpr std::size_t sform_code_at = 254;
  file[sform_code_at] = 0;
  EXPECT_THAT(read_array(put("a.nii", file)).frame.geometry.value_or(Geometry{}).matrix,
              testing::Pointwise(testing::DoubleNear(1e-6), geometry.matrix));
}

TEST_F(ArrayFiles, NpyComesInEveryOrderAndKind) {
  const auto read = [&](const char* descr, const char* order, const char* shape, std::string_view elements) {
    const std::string header = concat("{'descr': '", descr, "', 'fortran_order': ", order, ", 'shape': ", shape, "}");
    return numbers(read_array(put("any.name", npy_file(header, elements))));
  };
  EXPECT_THAT(read(">i2", "False", "(2,)", "\1\2\xff\xfe"), ElementsAre(258, -2));
  EXPECT_THAT(read(">c8", "False", "()", "\x3f\x80\0\0\x40\0\0\0"sv), ElementsAre(1, 2));
  EXPECT_THAT(read("|u1", "True", "(2L, 3L)", "\1\2\3\4\5\6"), ElementsAre(1, 3, 5, 2, 4, 6));
  EXPECT_THAT(read("|b1", "False", "(2,)", "\1\0"sv), ElementsAre(1, 0));
  EXPECT_THAT(read("<f2", "False", "(3,)", "\0\xbe\1\0\0\x7c"sv), ElementsAre(-1.5, 0x1p-24, INFINITY));
}

TEST_F(ArrayFiles, BadNpyHeadersAreRefusedByCause) {
  const auto refusal = [&](const std::string& descr, const std::string& shape) {
    put("a.npy", npy_file("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}", "1234"));
    return error_of([&] { read_array(path("a.npy")); });
  };
  EXPECT_THAT(refusal("'<f4'", "(1000, 1000)"), HasSubstr("truncated"));
  EXPECT_THAT(refusal("'<f4'", "(2000000000, 2000000000, 9)"), HasSubstr("the limit is 16 TiB"));
  EXPECT_THAT(refusal("'<f4'", "(1, 1, 1, 1, 1, 1, 1, 1, 1)"), HasSubstr("9 axes; the limit is 8"));
  EXPECT_THAT(refusal("'<f4'", "(0, 3)"), HasSubstr("no elements"));
  EXPECT_THAT(refusal("'<f4'", "(-1, -1)"), HasSubstr("no elements"));
  EXPECT_THAT(refusal("'<f4'", "(x)"), HasSubstr("damaged"));
  EXPECT_THAT(refusal("'|O'", "(1,)"), HasSubstr("dtype \"|O\""));
  EXPECT_THAT(refusal("[('a', '<f4')]", "(1,)"), HasSubstr("records"));
}

TEST_F(ArrayFiles, AFileCutAnywhereIsRefused) {
  for (const char* name : {"a.npy", "a.nii", "a.nii.gz", "a.png"}) {
    const std::string whole = read_file(put(name, ramp(uint8, {4, 9})));
    for (std::size_t length = 0; length < whole.size(); ++length) {
      put("cut", whole.substr(0, length));
      EXPECT_THAT(error_of([&] { read_array(path("cut")); }),
                  testing::ContainsRegex(length < 100 ? "truncated|empty|content is not" : "truncated"))
          << name << length;
    }
  }
}

TEST_F(ArrayFiles, FramesBehindTheFirstAreNotDroppedUnsaid) {
  const std::string npy = read_file(put("a.npy", ramp(uint8, {4, 9})));
  EXPECT_THAT(error_of([&] { read_array(put("twice.npy", npy + npy)); }), HasSubstr("several arrays"));
  const auto packed = put("twice.npy.gz", "");
  formats::OutputFile packing(packed, true);
  packing.write(npy + npy);
  packing.finish();
  packing.commit();
  EXPECT_THAT(error_of([&] { read_array(packed); }), HasSubstr("several arrays"));
  EXPECT_THAT(numbers(read_array(put("padded.npy", npy + std::string(64, '\0')))), testing::SizeIs(36));

  // The chunk that counts an animation's frames, with its checksum, goes behind the signature and the header.
  const auto animated = [&](std::string_view chunk) {
    return put("b.png", read_file(put("a.png", ramp(uint8, {4, 9}))).insert(33, chunk));
  };
  EXPECT_THAT(error_of([&] { read_array(animated("\0\0\0\010acTL\0\0\0\2\0\0\0\0\xf3\x8d\x93\x70"sv)); }),
              HasSubstr("animated PNG of 2 pictures"));
  EXPECT_THAT(numbers(read_array(animated("\0\0\0\010acTL\0\0\0\1\0\0\0\0\xb4\x2d\xe9\xa0"sv))), testing::SizeIs(36));
}

TEST_F(ArrayFiles, APipeIsRefusedWithoutWaiting) {
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  EXPECT_THAT(error_of([&] { read_array(path("pipe")); }), HasSubstr("pipe or a device"));
}

TEST_F(ArrayFiles, WritingThroughALinkKeepsTheLinkAndTheMode) {
  namespace fs = std::filesystem;
  fs::permissions(put("real.npy", "old"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real.npy", path("link.npy"));
  put("link.npy", ramp(uint8, {2}));
  EXPECT_TRUE(fs::is_symlink(path("link.npy")));
  EXPECT_THAT(numbers(read_array(path("real.npy"))), ElementsAre(0, 1));
  EXPECT_EQ(fs::status(path("real.npy")).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(ArrayFiles, ATableHoldsNumbersThatReadBackExactly) {
  EXPECT_EQ(read_file(put("a.tsv", Array::of<float>({2, 2}, {0.1F, -2, 1e-9F, 3}))), "0.1\t-2\n1e-09\t3\n");
}

TEST(Views, EveryPermutationAgreesWithIndexing) {
  const Shape shape{3, 5, 2, 4};
  const std::array<std::int64_t, 4> strides{40, 8, 4, 1};
  std::vector<int> axes{0, 1, 2, 3};
  while (std::ranges::next_permutation(axes).found) {
    const Array turned = formats::read_all(*formats::transpose(formats::hold("a", ramp(int16, shape)), axes));
    std::vector<double> expected;
    for (std::int64_t flat = 0; flat < shape.count(); ++flat) {
      std::int64_t from = 0;
      for (std::int64_t axis = 3, rest = flat; axis >= 0; rest /= shape[axes[axis--]]) {
        from += rest % shape[axes[axis]] * strides[axes[axis]];
      }
      expected.push_back(static_cast<double>(from));
    }
    EXPECT_EQ(numbers(turned), expected);
    const auto last = formats::pick(formats::transpose(formats::hold("a", ramp(int16, shape)), axes), -1);
    EXPECT_EQ(formats::read_all(*last).bytes, turned.slice(turned.frame.shape[0] - 1).bytes);
  }
}

TEST(Views, ASeriesLongerThanTheWindowIsTransposedWhole) {
  constexpr std::int64_t rows = 1501;
  constexpr std::int64_t columns = 3001;
  Array wide(uint64, {rows, columns});
  std::iota(wide.values<std::uint64_t>().begin(), wide.values<std::uint64_t>().end(), 0);
  const Array tall = formats::read_all(*formats::transpose(formats::hold("a", wide), {1, 0}));
  std::uint64_t index = 0;
  EXPECT_TRUE(std::ranges::all_of(tall.values<std::uint64_t>(), [&](std::uint64_t value) {
    const std::uint64_t at = index++;
    return value == at % rows * columns + at / rows;
  }));
}

TEST(Views, VoxelsKeepTheirPlaceInTheWorld) {
  Array volume = ramp(uint8, {4, 3, 2});
  volume.frame.geometry = Geometry::from_spacing(1, 2, 3);
  EXPECT_EQ(formats::transpose(formats::hold("a", volume), {2, 0, 1})->frame.geometry,
            (Geometry{{0, 0, 1, 0, 2, 0, 0, 0, 0, 3, 0, 0}}));
  EXPECT_EQ(formats::pick(formats::hold("a", volume), 2)->frame.geometry,
            (Geometry{{1, 0, 0, 0, 0, 2, 0, 0, 0, 0, 3, 6}}));
}

TEST(Conversion, TakesATypeThatLosesNothingOrNamesTheLoss) {
  const auto convert = [](const Array& array, const std::vector<DType>& allowed) {
    return formats::read_all(*formats::convert_for(formats::hold("a", array), allowed, "the kernel"));
  };
  EXPECT_EQ(convert(Array::of<double>({1}, {3}), {int16, float32}).frame.dtype, float32);
  EXPECT_EQ(convert(Array::of<std::int8_t>({1}, {3}), {uint8, int16}).frame.dtype, int16);
  EXPECT_EQ(convert(Array::of<std::complex<double>>({1}, {{1, 2}}), {float32, complex64}).frame.dtype, complex64);
  EXPECT_THAT(numbers(convert(Array::of<std::int64_t>({2}, {-1, 300}), {uint8, int16, float32})), ElementsAre(-1, 300));
  const auto refusal = [&](const Array& array, DType dtype) { return error_of([&] { convert(array, {dtype}); }); };
  EXPECT_THAT(refusal(Array::of<std::int64_t>({2}, {0, 16777217}), float32), HasSubstr("element 1, which is 16777217"));
  EXPECT_THAT(refusal(Array::of<double>({1}, {1e300}), float32), HasSubstr("1e+300"));
  EXPECT_THAT(refusal(Array::of<float>({1}, {0.5}), uint8), HasSubstr("0.5"));
  EXPECT_THAT(refusal(Array::of<float>({1}, {NAN}), uint8), HasSubstr("nan"));
  EXPECT_THAT(refusal(Array::of<std::complex<float>>({1}, {{1, 2}}), float32), HasSubstr("the kernel takes float32"));
}

TEST(ReferenceFiles, PngAndNiftiDecodeAsTheirTableSays) {
  FRAMERING_NEED_DATA(table, "formats/expected.tsv");
  expect_rows(table, "png/", read_array);
  expect_rows(table, "nifti/", read_array);
}

}  // namespace
}  // namespace framering::test
