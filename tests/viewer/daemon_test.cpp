// A resident image in a real daemon, replaced while frames are under way.
#include "tests/support/daemon_test.hpp"

#include "tests/oracles/view.hpp"
#include "tools/simulate/view.hpp"

namespace framering::test {
namespace {

class ResidentImage : public DaemonTest {
 protected:
  /// Submits two frames after each `change(n)` and waits for none until the ring is full, so that changes land between
  /// frames under way. The frames cycle through each way of drawing; every pixel of them must be grey level n.
  static void expect_whole_frames(Channel& channel, int changes, const std::function<void(int)>& change) {
    constexpr std::array zooms{0.03, 0.1, 0.03, 1.0, 0.5};
    std::uint32_t under_way = 0;
    const auto check_oldest = [&] {
      const Result result = channel.wait(patience);
      --under_way;
      const auto bytes = result.output<std::uint8_t>();
      std::size_t wrong = 0;
      for (std::size_t i = 0; i < bytes.size(); ++i) {
        wrong += bytes[i] != (i % 4 == 3 ? 255 : result.tag()) ? 1 : 0;
      }
      EXPECT_EQ(wrong, 0) << "after change " << result.tag();
    };
    for (int frame = 0; frame < 2 * changes; ++frame) {
      const int level = frame / 2;
      if (frame % 2 == 0 && level > 0) {
        change(level);
      }
      if (under_way == channel.slots()) {
        check_oldest();
      }
      Slot slot = channel.acquire();
      slot.set("zoom", zooms[frame % zooms.size()]);
      channel.submit(std::move(slot), level);
      ++under_way;
    }
    while (under_way > 0) {
      check_oldest();
    }
  }
};
FRAMERING_ON_EACH_BACKEND(ResidentImage);

template <typename T>
Array filled(const Shape& shape, int value) {
  return Array::of(shape, std::vector<T>(shape.count(), static_cast<T>(value)));
}

TEST_P(ResidentImage, ANewTableNeverTearsAFrame) {
  const Array image = simulate::noise_image(1500, 1100);
  const Array first = filled<std::uint8_t>({65536, 3}, 0);
  Channel channel =
      daemon().open("view", {.params = {{"size", {64, 48}}, {"edge", "wrap"}},
                             .resources = {ResourceData::of("image", image), ResourceData::of("lut", first)},
                             .slots = 8});
  expect_whole_frames(channel, 40, [&](int level) {
    channel.update_resource("lut", filled<std::uint8_t>({65536, 3}, level));
  });
}

TEST_P(ResidentImage, ANewRectangleNeverTearsAFrame) {
  // The rectangle holds all that the frames see, and at 17 MB it passes through the ring in several pieces.
  const Array image = filled<std::uint16_t>({2801, 3601}, 0);
  Channel channel = daemon().open("view", {.params = {{"size", {96, 72}}, {"level", {128, 256}}},
                                           .resources = {ResourceData::of("image", image)},
                                           .slots = 8});
  expect_whole_frames(channel, 11, [&](int level) {
    channel.update_resource("image", filled<std::uint16_t>({2551, 3351}, level), 125, 125);
  });
}

TEST_P(ResidentImage, AnImageNeedsNoPinnedCopyOfItsOwn) {
  start("[daemon]\npinned_limit = \"24MiB\"\n");
  const Array image = filled<std::uint16_t>({6000, 6000}, 0);
  Channel channel = daemon().open(
      "view", {.params = {{"size", {96, 72}}, {"level", {128, 256}}}, .resources = {ResourceData::of("image", image)}});
  expect_whole_frames(channel, 2, [&](int level) {
    channel.update_resource("image", filled<std::uint16_t>(image.frame.shape, level));
  });
}

TEST_P(ResidentImage, WholeWindowsReachEverySlotAtAnyAngle) {
  const Array image = filled<std::uint16_t>({50, 50}, 77);
  Channel channel = daemon().open("view", {.params = {{"size", {1583, 1200}}, {"edge", "wrap"}, {"level", {128, 256}}},
                                           .resources = {ResourceData::of("image", image)},
                                           .slots = 5});
  std::vector<std::uint8_t> expected(1583 * 1200 * 4, 77);
  for (std::size_t alpha = 3; alpha < expected.size(); alpha += 4) {
    expected[alpha] = 255;
  }
  for (const auto& [zoom, angle] : {std::pair(1.0, 0.0), {0.9, 90.0}, {0.9, 270.0}, {0.9, -90.0}, {2.0, 30.0}}) {
    Slot slot = channel.acquire();
    slot.set("zoom", zoom);
    slot.set("rotate_deg", angle);
    channel.submit(std::move(slot));
    EXPECT_TRUE(std::ranges::equal(channel.wait(patience).output<std::uint8_t>(), expected)) << angle;
  }
}

TEST_P(ResidentImage, ARestartedDaemonShowsTheImageAsLastReplaced) {
  Array image = simulate::slide(300, 200);
  const Params params{{"size", {90, 60}}};
  Channel channel = daemon().open("view", {.params = params, .resources = {ResourceData::of("image", image)}});
  const Array rows = simulate::noise_image(300, 50);
  channel.update_resource("image", rows, 70);
  std::ranges::copy(rows.bytes, image.bytes.begin() + 70 * 300 * 2);
  daemon().stop(SIGKILL);
  daemon().start();
  channel.submit(channel.acquire());
  const Array picture = channel.wait(patience).copy();
  const Array answer = oracle::view(image, nullptr, params);
  EXPECT_TRUE(std::ranges::equal(picture.values<std::uint8_t>(), answer.values<double>(),
                                 [](int got, double wanted) { return std::abs(got - wanted) <= 1; }));
}

}  // namespace
}  // namespace framering::test
