// Windows, colour maps, and images with channels.
#include "tests/kernels/view/fixture.hpp"

namespace framering::test {
namespace {

using ViewColour = ViewTest;
FRAMERING_ON_EACH_BACKEND(ViewColour);

Array ramp_image() {
  Array image(float32, {1, 101});
  for (int x = 0; x <= 100; ++x) {
    image.values<float>()[x] = static_cast<float>(x) / 100;
  }
  return image;
}

TEST_P(ViewColour, HotAndDeadPixelsDoNotMoveTheWindow) {
  for (const int side : {12, 64, 200}) {
    Array image = simulate::noise_image(side, side);
    const auto values = image.values<std::uint16_t>();
    std::ranges::transform(values, values.begin(), [](int value) { return 5000 + value % 9 * 50; });
    std::vector<int> clean = reds(show(image, nullptr, {}));
    for (int index = 5; index < side * side; index += 2999) {
      values[index] = 65535;
      clean[index] = 255;
      values[index + 1] = clean[index + 1] = 0;
    }
    EXPECT_EQ(reds(show(image, nullptr, {})), clean) << side;
  }
}

TEST_P(ViewColour, NorDoManyBadPixelsOrWholeLines) {
  constexpr int width = 90;
  constexpr int height = 130;
  const std::array<bool (*)(int), 3> patterns{[](int index) { return index % 47 == 0; },
                                              [](int index) { return index % width == 31; },
                                              [](int index) { return index / width == 77; }};
  for (const auto is_bad : patterns) {
    for (const std::uint16_t stuck : {0, 65535}) {
      Array image = simulate::noise_image(width, height);
      const auto values = image.values<std::uint16_t>();
      std::ranges::transform(values, values.begin(), [](int value) { return 5000 + value % 9 * 50; });
      std::vector<int> clean = reds(show(image, nullptr, {}));
      for (int index = 0; index < width * height; ++index) {
        values[index] = is_bad(index) ? stuck : values[index];
        clean[index] = is_bad(index) ? stuck / 257 : clean[index];
      }
      EXPECT_EQ(reds(show(image, nullptr, {})), clean) << stuck;
    }
  }
}

TEST_P(ViewColour, SmallBrightSpotsAreNoBadPixels) {
  Array image = simulate::noise_image(100, 100);
  const auto values = image.values<std::uint16_t>();
  for (int index = 0; index < 100 * 100; ++index) {
    const bool in_spot = index % 100 % 20 < 3 && index / 100 % 20 < 3;
    values[index] = in_spot ? (index < 5000 ? 10200 : 5100) : values[index] % 20;
  }
  EXPECT_NEAR(reds(show(image, nullptr, {}))[6000], 127.5, 1);
}

TEST_P(ViewColour, TheOnlyPixelsOfAMaskAreNoOutliers) {
  Array mask(uint16, {50, 50});
  mask.values<std::uint16_t>()[0] = 2;
  mask.values<std::uint16_t>()[1] = 10;
  const Array picture = show(mask, nullptr, {});
  EXPECT_EQ(pixel_at(picture, 0, 0), grey(51));
  EXPECT_EQ(pixel_at(picture, 1, 0), grey(255));
}

TEST_P(ViewColour, ALevelSpreadsTheWindowOverTheLut) {
  const Array image = simulate::noise_image(41, 37);
  const Array lut = simulate::random_table(7, 4);
  for (const char* shape : {"linear", "sigmoid"}) {
    for (const auto& [zoom, angle] : {std::pair(1.3, 0.0), {0.4, 0.0}, {0.7, 20.0}, {0.2, 20.0}}) {
      expect_exact(image, &lut,
                   {{"level", {30000, 20001}}, {"level_shape", shape}, {"zoom", zoom}, {"rotate_deg", angle}});
    }
  }
  expect_exact(image, &lut, {{"level", {30000, 20001}}, {"interpolate", "values"}, {"zoom", 0.5}});
}

TEST_P(ViewColour, ColourMapsAreChosenLiveAtEveryZoom) {
  const Array image = simulate::slide(211, 97);
  for (const char* interpolate : {"colors", "values"}) {
    const Params at_open{{"size", {6, 3}}, {"interpolate", interpolate}};
    Rig rig = open("view", at_open, {}, {{"image", image}});
    for (const char* map : {"gray", "perceptual", "hot", "diverging", "inverted", "doppler"}) {
      const Params live{{"colormap", map}};
      EXPECT_EQ(rig.run({}, live)[0].bytes, show(image, nullptr, with(at_open, live)).bytes) << map;
    }
    EXPECT_THAT(error_of([&] { rig.run({}, {{"colormap", 6}}); }), Mentions("colormap", "perceptual"));
  }
}

TEST_P(ViewColour, ThePerceptualMapBrightensEvenlyAndTheDivergingOneIsBalanced) {
  const auto lightness = [](const Array& picture, int x) {
    const Rgba pixel = pixel_at(picture, x, 0);
    const auto light = [&](int channel) { return std::pow((pixel[channel] / 255.0 + 0.055) / 1.055, 2.4); };
    return 116 * std::cbrt(0.2126 * light(0) + 0.7152 * light(1) + 0.0722 * light(2)) - 16;
  };
  const Array perceptual = show(ramp_image(), nullptr, {{"colormap", "perceptual"}});
  const Array diverging = show(ramp_image(), nullptr, {{"colormap", "diverging"}});
  for (int x = 0; x < 100; x += 10) {
    EXPECT_NEAR(lightness(perceptual, x + 10) - lightness(perceptual, x), 7.7, 1.5) << x;
    EXPECT_NEAR(lightness(diverging, x), lightness(diverging, 100 - x), 2) << x;
  }
  EXPECT_GT(lightness(diverging, 50), 95);
  EXPECT_GT(pixel_at(diverging, 0, 0)[2], 150);
  EXPECT_GT(pixel_at(diverging, 100, 0)[0], 150);
}

TEST_P(ViewColour, AColourPictureIsFilteredInItsOwnColours) {
  const Array indices = simulate::noise_image(61, 47);
  for (const int channels : {3, 4}) {
    const Array lut = simulate::random_table(65536, channels);
    Array image(uint8, {47, 61, channels});
    auto to = image.bytes.begin();
    for (const std::size_t index : indices.values<std::uint16_t>()) {
      to = std::copy_n(&lut.bytes[index * channels], channels, to);
    }
    for (const auto& [zoom, angle] :
         {std::pair(1.0, 0.0), {0.31, 0.0}, {2.7, 40.0}, {0.7, 20.0}, {0.2, 20.0}, {0.03, 0.0}}) {
      const Params view{{"zoom", zoom}, {"rotate_deg", angle}, {"size", {70, 9}}, {"border_color", {9, 80, 200, 100}}};
      EXPECT_LE(compare(show(image, nullptr, view), oracle::view(indices, &lut, view)).worst, zoom > 0.1 ? exact : 2)
          << describe(view);
    }
  }
}

TEST_P(ViewColour, ThePicturesChannelsShareAWindowAndStainsHaveTheirOwn) {
  Array image = Array::of<std::uint16_t>({1, 2, 3}, {0, 0, 0, 1000, 200, 400});
  EXPECT_EQ(pixel_at(show(image, nullptr, {}), 1, 0), (Rgba{255, 51, 102, 255}));
  EXPECT_EQ(pixel_at(show(image, nullptr, {{"channel_order", "bgr"}}), 1, 0), (Rgba{102, 51, 255, 255}));
  const Params stains{{"channel_colors", {{100, 0, 0}, {0, 50, 0}, {200, 0, 200}}}};
  EXPECT_EQ(pixel_at(show(image, nullptr, stains), 1, 0), (Rgba{255, 50, 200, 255}));
  Rig rig = open("view", with(stains, {{"level_shape", "exact"}}), {}, {{"image", image}});
  EXPECT_EQ(pixel_at(rig.run({}, {{"level_2", {800, 1600}}})[0], 1, 0), (Rgba{150, 50, 50, 255}));
  EXPECT_EQ(pixel_at(rig.run({}, {{"level", {1000, 2000}}, {"level_1", {0, 1}}})[0], 1, 0), (Rgba{90, 50, 40, 255}));
  EXPECT_THAT(error_of([&] { rig.run({}, {{"level_3", {0, 1}}}); }), Mentions("level_3", "last channel is 2"));
  EXPECT_THAT(error_of([&] { rig.run({}, {{"colormap", "hot"}}); }), Mentions("hot", "channel_colors"));
}

TEST_P(ViewColour, TheAxesSayWhereTheChannelsAre) {
  Array planes = Array::of<float>({2, 1, 5}, {0, 1, 0, 0, NAN, 5, 5, 7, 5, 5});
  EXPECT_THAT(error_of([&] { show(planes, nullptr, {}); }), Mentions("[2, 1, 5]", "channel_colors"));
  planes.frame.axes = "cyx";
  Rig rig = open("view", {{"border_color", {1, 2, 3}}}, {}, {{"image", planes}});
  const Array picture = rig.run({})[0];
  EXPECT_EQ(pixel_at(picture, 1, 0), (Rgba{0, 255, 0, 255}));
  EXPECT_EQ(pixel_at(picture, 2, 0), (Rgba{255, 0, 255, 255}));
  EXPECT_EQ(pixel_at(picture, 4, 0), (Rgba{1, 2, 3, 255}));
  rig.replace_resource("image", Array::of<float>({1, 1, 5}, {9, 0, 0, 0, 0}), 1, 0);
  EXPECT_EQ(pixel_at(rig.run({})[0], 0, 0), (Rgba{255, 0, 255, 255}));
  EXPECT_EQ(show(Array(uint8, {1, 6, 7}), nullptr, {}).frame.shape, (Shape{6, 7, 4}));
  EXPECT_EQ(show(Array(uint8, {1, 6, 7, 3}), nullptr, {}).frame.shape, (Shape{6, 7, 4}));
}

}  // namespace
}  // namespace framering::test
