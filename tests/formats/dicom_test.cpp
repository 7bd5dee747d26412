#include "tests/formats/dicom_files.hpp"
#include "tests/formats/helpers.hpp"

namespace framering::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Dicoms : public WithFolder {
 protected:
  /// An axial slice whose first pixel is `value`.
  void put_slice(const std::string& name, double z, std::uint16_t value, Elements more = {}) {
    more.insert({{0x0020'0032, concat(R"(10\20\)", z)}, {0x0020'0037, R"(1\0\0\0\1\0)"}, {0x0028'0030, R"(2\0.5)"}});
    put(name, dicom_file(2, {value, 0}, more));
  }

  std::string refusal() {
    return error_of([&] { load(folder.path()); });
  }
};

TEST_F(Dicoms, AFolderIsStackedByPositionInNiftisWorld) {
  put_slice("a", 36, 3);
  put_slice("b.DCM", 30, 1);
  put_slice("c", 33, 1, {{0x0028'1052, "-4"}, {0x0028'1053, "6"}});
  put("notes.txt", "not a slice");
  put("report", encode({{0x0008'0016, "1.2.840.10008.5.1.4.1.1.88.11"}, {0x0020'000e, "9.9"}}));
  const Array volume = load(folder.path());
  EXPECT_EQ(volume.frame, (Frame{float64, {3, 1, 2}, Geometry{{-0.5, 0, 0, -10, 0, -2, 0, -20, 0, 0, 3, 30}}}));
  EXPECT_THAT(numbers(volume), ElementsAre(1, 0, 2, -4, 3, 0));
}

TEST_F(Dicoms, RepeatedPositionsMakeASeriesOfVolumes) {
  for (std::uint16_t i = 0; i < 4; ++i) {
    put_slice(concat(9 - i), i % 2, i, {{0x0020'0013, concat(i)}});
  }
  EXPECT_EQ(load(folder.path()).frame.shape, (Shape{2, 2, 1, 2}));
  EXPECT_THAT(numbers(load(folder.path())), ElementsAre(0, 0, 1, 0, 2, 0, 3, 0));
}

TEST_F(Dicoms, AFolderThatIsNotOneVolumeIsRefusedByCause) {
  EXPECT_THAT(refusal(), HasSubstr("no DICOM files"));
  put_slice("a", 0, 1);
  put_slice("b", 1, 1);
  put_slice("c", 3, 1);
  EXPECT_THAT(refusal(), HasSubstr("from 1 to 2 mm apart; a slice is missing"));
  put_slice("c", 1, 1);
  EXPECT_THAT(refusal(), HasSubstr("is there twice"));
  put_slice("c", 2, 1, {{0x0020'000e, "1.2.4"}});
  EXPECT_THAT(refusal(), HasSubstr("more than one series"));
  put_slice("c", 2, 1, {{0x0020'0037, R"(0\1\0\0\0\1)"}});
  EXPECT_THAT(refusal(), HasSubstr("in orientation"));
}

TEST_F(Dicoms, AnEnhancedFileGivesEachFramesPlaceAndRescale) {
  const auto frame = [](int z, const char* slope) {
    return item({{0x0020'9113, item({{0x0020'0032, concat(R"(0\0\)", z)}})},
                 {0x0028'9145, item({{0x0028'1052, "0"}, {0x0028'1053, slope}})}});
  };
  const std::string shared =
      item({{0x0020'9116, item({{0x0020'0037, R"(1\0\0\0\1\0)"}})}, {0x0028'9110, item({{0x0028'0030, R"(2\2)"}})}});
  const Array volume = load(put("a", dicom_file(1, {5, 5},
                                                {{0x0008'0016, "1.2.840.10008.5.1.4.1.1.4.1"},
                                                 {0x0028'0008, "2 "},
                                                 {0x5200'9229, shared},
                                                 {0x5200'9230, frame(4, "1") + frame(1, "2")}})));
  EXPECT_EQ(volume.frame.geometry, (Geometry{{-2, 0, 0, 0, 0, -2, 0, 0, 0, 0, -3, 4}}));
  EXPECT_THAT(numbers(volume), ElementsAre(5, 10));
}

TEST_F(Dicoms, WindowAndInversionAreReportedButNotApplied) {
  put("a", dicom_file(1, {7},
                      {{0x0028'0004, "MONOCHROME1 "},
                       {0x0028'1050, R"(40\50)"},
                       {0x0028'1051, R"(400\500)"},
                       {0x0028'1056, "SIGMOID "}}));
  const formats::Details details = formats::open_input(path("a"))->details;
  const auto window = details.window.value_or(formats::Details::Window{});
  EXPECT_THAT((std::array{window.centre, window.width}), ElementsAre(40, 400));
  EXPECT_EQ(window.curve, formats::Details::Window::Curve::sigmoid);
  EXPECT_TRUE(details.inverted);
  EXPECT_THAT(numbers(load(path("a"))), ElementsAre(7));
}

TEST_F(Dicoms, APaletteComesWithItsFirstValue) {
  Elements palette{{0x0028'0004, "PALETTE COLOR "}};
  for (std::uint16_t channel = 1; channel <= 3; ++channel) {
    palette[0x0028'1100 + channel] = words({2, 100, 16});
    palette[0x0028'1200 + channel] = words({static_cast<std::uint16_t>(channel << 8U), 0xff00});
  }
  const auto source = formats::open_input(put("a", dicom_file(2, {100, 101}, palette)));
  EXPECT_EQ(source->details.palette_first, 100);
  EXPECT_THAT(numbers(source->palette.value_or(Array())), ElementsAre(1, 2, 3, 255, 255, 255));
}

TEST_F(Dicoms, APalettesSegmentsAreListedRampedOrRepeated) {
  Elements palette{{0x0028'0004, "PALETTE COLOR "}};
  for (std::uint16_t channel = 1; channel <= 3; ++channel) {
    palette[0x0028'1100 + channel] = words({6, 0, 16});
    palette[0x0028'1220 + channel] = words({0, 1, 0x0200, 1, 2, 0x0800, 2, 2, 0, 0});
  }
  const auto source = formats::open_input(put("a", dicom_file(1, {0}, palette)));
  const auto reds = formats::pick(formats::transpose(formats::hold("", source->palette.value_or(Array())), {1, 0}), 0);
  EXPECT_THAT(numbers(formats::read_all(*reds)), ElementsAre(2, 5, 8, 2, 5, 8));
  palette[0x0028'1221] = words({2, 1, 0, 0});
  EXPECT_THAT(error_of([&] { load(put("a", dicom_file(1, {0}, palette))); }), HasSubstr("palette is damaged"));
}

TEST_F(Dicoms, ColourPlanesBecomeInterleavedRgb) {
  Elements colour{{0x0028'0002, words({3})}, {0x0028'0004, "RGB "},     {0x0028'0006, words({1})},
                  {0x0028'0100, words({8})}, {0x0028'0101, words({8})}, {0x0028'0102, words({7})}};
  colour[0x7fe0'0010] = "\1\2\3\4\5\6";
  EXPECT_THAT(numbers(load(put("a", dicom_file(2, {}, colour)))), ElementsAre(1, 3, 5, 2, 4, 6));
  colour[0x0028'0004] = "YBR_FULL";
  colour[0x7fe0'0010] = "\x4c\x64\x55\x80\xff\x80";
  EXPECT_THAT(numbers(load(put("a", dicom_file(2, {}, colour)))), ElementsAre(254, 0, 0, 100, 100, 100));
}

TEST_F(Dicoms, TooFewPixelsAreRefused) {
  EXPECT_THAT(error_of([&] { load(put("a", dicom_file(9, {1, 2}))); }), HasSubstr("truncated"));
  const std::string whole = dicom_file(4, {1, 2, 3, 4});
  for (std::size_t length = 10; length < whole.size(); length += 3) {
    EXPECT_THAT(error_of([&] { load(put("a", whole.substr(0, length))); }),
                testing::ContainsRegex("truncated|no DICOM picture"))
        << length;
  }
}

TEST_F(Dicoms, ReferenceFilesDecodeAsTheirTableSaysAndNotWhenCut) {
  FRAMERING_NEED_DATA(table, "formats/expected.tsv");
  expect_rows(table, "dicom/", [&](const std::filesystem::path& file) {
    const std::string whole = read_file(file);
    for (const std::size_t tenths : {3, 6, 9}) {
      EXPECT_THAT(error_of([&] { load(put("cut", whole.substr(0, whole.size() * tenths / 10))); }),
                  testing::ContainsRegex("truncated|no DICOM picture"));
    }
    return load(file);
  });
}

TEST_F(Dicoms, ASegmentedPaletteOfLengthZeroHas65536Entries) {
  FRAMERING_NEED_DATA(data, "img16");
  const auto source = formats::open_input(data / "aloka_noid.dcm");
  EXPECT_EQ(formats::read_all(*source).bytes, load(data / "aloka_index.npy").bytes);
  EXPECT_EQ(source->palette.value_or(Array()).bytes, load(data / "aloka_lut.npy").bytes);
}

}  // namespace
}  // namespace framering::test
