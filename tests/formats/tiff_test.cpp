#include <tiffio.h>

#include "tests/formats/helpers.hpp"

namespace framering::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Tiffs : public WithFolder {
 protected:
  /// A grey page in one strip, with the usual tags set; `tiff` is left for the caller to add more.
  static void add_page(TIFF* tiff, int width, int height, int bits, std::string strip) {
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, width);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, height);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, bits);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    TIFFWriteRawStrip(tiff, 0, strip.data(), std::ssize(strip));
    TIFFWriteDirectory(tiff);
  }

  TIFF* create() { return TIFFOpen(path("a.tif").c_str(), "w"); }
};

TEST_F(Tiffs, EveryDtypeAndLayoutComesBackExactly) {
  for (const char* dtype : dtype_names) {
    for (const Shape& shape : {Shape{3, 7}, Shape{2, 3, 7}, Shape{3, 7, 3}, Shape{3, 2, 2, 5}, Shape{2, 3, 7, 4}}) {
      const Array array = ramp(parse_dtype(dtype).value_or(uint8), shape);
      const Array back = load(save(path("a.TIFF"), array));
      EXPECT_EQ(back.frame, array.frame);
      EXPECT_EQ(back.bytes, array.bytes) << array.frame;
    }
  }
}

TEST_F(Tiffs, SpacingAndItsUnitComeBack) {
  Array stack = ramp(uint16, {2, 5, 6});
  stack.frame.geometry = Geometry::from_spacing(0.5, 0.25, 3);
  const auto back = formats::open_input(save(path("a.tif"), stack, {.unit = formats::Details::Unit::micrometre}));
  EXPECT_EQ(back->frame, stack.frame);
  EXPECT_EQ(back->details.unit, formats::Details::Unit::micrometre);
}

TEST_F(Tiffs, TwelveBitSamplesAreUnpacked) {
  TIFF* tiff = create();
  add_page(tiff, 2, 1, 12, "\xab\xc1\x23");
  TIFFClose(tiff);
  EXPECT_THAT(numbers(load(path("a.tif"))), ElementsAre(0xabc, 0x123));
}

TEST_F(Tiffs, AThumbnailIsNoPageButAnUnlikePageMustBeChosen) {
  for (const bool marked : {true, false}) {
    TIFF* tiff = create();
    add_page(tiff, 2, 1, 8, "\1\2");
    TIFFSetField(tiff, TIFFTAG_SUBFILETYPE, marked ? FILETYPE_REDUCEDIMAGE : 0);
    add_page(tiff, 1, 1, 8, "\3");
    TIFFClose(tiff);
    if (marked) {
      EXPECT_THAT(numbers(load(path("a.tif"))), ElementsAre(1, 2));
    } else {
      EXPECT_THAT(error_of([&] { load(path("a.tif")); }), HasSubstr("page 1 (uint8 [1, 1]) is unlike page 0"));
    }
    EXPECT_THAT(numbers(load(path("a.tif:page1"))), ElementsAre(3));
  }
}

TEST_F(Tiffs, AnImageJStackBehindOneDirectoryIsReadWhole) {
  TIFF* tiff = create();
  TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, "ImageJ=1.54\nimages=3\n");
  add_page(tiff, 2, 1, 8, "\1\2\3\4\5\6");
  TIFFClose(tiff);
  EXPECT_THAT(numbers(load(path("a.tif:2"))), ElementsAre(5, 6));
}

TEST_F(Tiffs, AHeaderThatClaimsTooMuchIsRefused) {
  for (const int side : {50'000, 2'000'000}) {
    TIFF* tiff = create();
    add_page(tiff, side, side, 8, "\1\2");
    TIFFClose(tiff);
    EXPECT_THAT(error_of([&] { load(path("a.tif")); }),
                HasSubstr(side == 50'000 ? "truncated" : "the limit is 16 GiB"));
  }
}

TEST_F(Tiffs, ACutFileNeverPassesForFewerPages) {
  const Array stack = ramp(uint8, {3, 5, 6});
  const std::string whole = read_file(save(path("a.tif"), stack));
  for (std::size_t length = 4; length < whole.size(); ++length) {
    put("cut", whole.substr(0, length));
    EXPECT_THAT(error_of([&] { load(path("cut")); }), HasSubstr("truncated")) << length;
  }
}

TEST(ReferenceFiles, TiffDecodesAsItsTableSays) {
  FRAMERING_NEED_DATA(table, "formats/expected.tsv");
  expect_rows(table, "tiff/", load);
}

}  // namespace
}  // namespace framering::test
