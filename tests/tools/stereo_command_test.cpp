#include "tests/tools/command_test.hpp"
#include "tools/simulate/stereo.hpp"

namespace framering::test {
namespace {

class StereoCommand : public CommandTest {};
FRAMERING_ON_EACH_BACKEND(StereoCommand);

TEST_P(StereoCommand, AColourPairAndAMapGiveDepth) {
  const simulate::StereoScene scene = simulate::stereo_scene(128, 96, 16);
  std::vector<float> identity;
  for (int y = 0; y < 96; ++y) {
    for (int x = 0; x < 128; ++x) {
      identity.insert(identity.end(), {static_cast<float>(x), static_cast<float>(y)});
    }
  }
  put("left.png", scene.left);
  put("right.png", scene.right);
  put("map.npy", Array::of<float>({96, 128, 2}, identity));
  succeed({"run", "stereo", "left.png", "right.png", "--set", "disparities=16", "--set", "fill=true", "--set",
           "focal=500", "--set", "baseline=0.1", "--resource", "right_map=map.npy", "-o", "disparity=disparity.npy",
           "-o", "depth=depth.npy"});
  const Array disparity = load(path("disparity.npy"));
  ASSERT_EQ(disparity.frame.shape, (Shape{96, 128}));
  EXPECT_LT(simulate::bad_percent(disparity, scene.disparity, scene.visible), 3);
  EXPECT_FLOAT_EQ(load(path("depth.npy")).values<float>()[5000], 50 / disparity.values<float>()[5000]);
}

TEST_P(StereoCommand, ThreeAxesThatAreNotColourAreASequence) {
  std::vector<std::uint8_t> frames(6 * 5, 10);
  frames.resize(2 * frames.size(), 20);
  put("frames.npy", Array::of<std::uint8_t>({2, 6, 5}, frames));
  succeed({"run", "window_stats", "frames.npy", "-o", "mean.npy"});
  EXPECT_EQ(load(path("mean.npy")).bytes, Array::of<float>({2, 6, 5}, {frames.begin(), frames.end()}).bytes);
  succeed({"run", "stereo", "frames.npy", "frames.npy", "-o", "disparity.npy"});
  EXPECT_EQ(load(path("disparity.npy")).frame.shape, (Shape{2, 6, 5}));
}

TEST_P(StereoCommand, ImagesOfDifferentSizesAreRefusedWithBoth) {
  put("left.png", Array(uint8, {20, 30, 3}));
  put("right.png", Array(uint8, {20, 31, 3}));
  EXPECT_THAT(fail({"run", "stereo", "left.png", "right.png", "-o", "out.npy"}),
              Mentions("[20, 30, 3]", "[20, 31, 3]"));
}

}  // namespace
}  // namespace framering::test
