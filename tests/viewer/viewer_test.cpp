// The example viewer under Xvfb, drawn by Mesa: after each gesture the window must hold the oracle's picture.
// With FRAMERING_SCREENSHOTS set to a folder, each picture is written there.
#include <csignal>

#include "tests/oracles/view.hpp"
#include "tests/support/backend_test.hpp"
#include "tests/support/daemon.hpp"
#include "tests/viewer/desktop.hpp"
#include "tools/formats/formats.hpp"
#include "tools/simulate/view.hpp"

namespace framering::test {
namespace {

using Button = Desktop::Button;

class Viewer : public testing::Test {
 protected:
  void start(bool with_table) {
    std::vector<std::string> command{find_program("framering-viewer"), daemon.folder() / "image.npy"};
    formats::write_array(command.back(), image);
    if (with_table) {
      table = simulate::stain_table();
      formats::write_array(command.emplace_back(daemon.folder() / "table.npy"), *table);
    }
    // Mesa keeps allocations until the process ends.
    viewer.emplace(
        command,
        std::vector<std::string>{"DISPLAY=" + desktop.name(), "XDG_SESSION_TYPE=x11",
                                 "FRAMERING_SOCKET=" + daemon.socket(), "LIBGL_ALWAYS_SOFTWARE=1",
                                 "GALLIUM_DRIVER=llvmpipe", "LP_NUM_THREADS=0", "ASAN_OPTIONS=detect_leaks=0"},
        daemon.folder() / "viewer.log");
    ASSERT_TRUE(eventually([&] { return viewer->status() || (desktop.find_window() && titled("zoom")); }));
    ASSERT_FALSE(viewer->status()) << log();
    desktop.resize(400, 300);
    desktop.point_at(300, 100);
    view = {{"size", {400, 300}}, {"zoom", 0.64}, {"level_shape", "exact"}};
  }

  [[nodiscard]] bool titled(const char* text) const { return desktop.title().find(text) != std::string::npos; }
  [[nodiscard]] std::string log() const { return read_file(daemon.folder() / "viewer.log"); }

  /// Applies the changes to `view`, and waits for the window to show that within one grey level.
  testing::AssertionResult shows(const char* step, const Params& changes) {
    for (const auto& [key, value] : changes) {
      view[key] = value;
    }
    const Array answer = oracle::view(image, table ? &*table : nullptr, view);
    Array seen;
    double worst = 0;
    const bool shown = eventually([&] {
      seen = desktop.screenshot();
      const auto got = seen.values<std::uint8_t>();
      const auto wanted = answer.values<double>();
      const std::size_t row = seen.frame.shape[1] * 3;
      worst = 0;
      for (std::size_t i = 0; i < got.size(); ++i) {
        const std::size_t pixel = i / row * answer.frame.shape[1] + i % row / 3;
        worst = std::max(worst, std::abs(got[i] - wanted[pixel * 4 + i % 3]));
      }
      return worst <= 1;
    });
    if (const char* folder = std::getenv("FRAMERING_SCREENSHOTS")) {
      formats::write_array(std::filesystem::path(folder) / concat(step, ".png"), seen);
    }
    return testing::AssertionResult(shown) << "after " << step << " a pixel is " << worst << " off; " << log();
  }

  const Array image = simulate::slide(1600, 900);
  std::optional<Array> table;
  Daemon daemon{Backend::cpu};
  Desktop desktop{1024, 768};
  std::optional<Process> viewer;
  Params view;
};

TEST_F(Viewer, PansZoomsTurnsAndResizes) {
  ASSERT_NO_FATAL_FAILURE(start(true));
  ASSERT_TRUE(shows("shrink", {}));
  desktop.type("f");
  ASSERT_TRUE(shows("fit", {{"zoom", 0.25}}));
  // The pointer is on pixel (1200, 250), and that stays under it.
  for (int notch = 0; notch < 12; ++notch) {
    desktop.click(Button::wheel_up);
  }
  ASSERT_TRUE(shows("zoom", {{"zoom", 2}, {"center", {1150, 275}}}));
  desktop.drag(Button::left, 200, 160);
  ASSERT_TRUE(shows("pan", {{"center", {1200, 245}}}));
  desktop.type("r");
  ASSERT_TRUE(shows("turn", {{"rotate_deg", 15}}));
  desktop.resize(783, 501);
  ASSERT_TRUE(shows("grow", {{"size", {783, 501}}}));
  desktop.resize(1301, 200);
  ASSERT_TRUE(shows("outgrow_the_screen", {{"size", {1301, 200}}}));
  const auto sleeps = [this] {
    const long before = usage_of(viewer->pid()).wake_ups;
    return !eventually([&] { return usage_of(viewer->pid()).wake_ups != before; }, std::chrono::milliseconds(300));
  };
  EXPECT_TRUE(eventually(sleeps));
  desktop.type("Escape");
  EXPECT_EQ(viewer->wait(), 0);
  EXPECT_EQ(log(), "");
}

TEST_F(Viewer, SetsTheWindowAndOutlivesTheDaemon) {
  ASSERT_NO_FATAL_FAILURE(start(false));
  ASSERT_TRUE(shows("grey", {}));
  daemon.stop(SIGKILL);
  desktop.drag(Button::right, 300, 200);
  ASSERT_TRUE(eventually([&] { return titled("waiting"); })) << log();
  daemon.start();
  const auto [least, most] = std::ranges::minmax(image.values<std::uint16_t>());
  EXPECT_TRUE(shows("level", {{"level", {(least + most) / 2.0 + (most - least) / 4.0, most - least}}}));
}

TEST(ViewerArguments, AFileThatIsNoImageIsNamed) {
  const ScratchFolder folder;
  formats::write_array(folder / "volume.npy", Array(uint16, {2, 3, 4}));
  formats::write_array(folder / "cut.npy", Array(uint16, {30, 40}));
  std::filesystem::resize_file(folder / "cut.npy", 500);
  for (const char* name : {"absent.npy", "volume.npy", "cut.npy"}) {
    EXPECT_EQ(Process({find_program("framering-viewer"), folder / name}, {}, folder / "log").wait(), 1);
    EXPECT_THAT(read_file(folder / "log"), Mentions(name));
  }
}

}  // namespace
}  // namespace framering::test
