// `framering run register` and its demo, as a user runs them.
#include <algorithm>

#include "tests/tools/command_test.hpp"
#include "tools/simulate/registration.hpp"

namespace framering::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

class RegisterCommand : public CommandTest {
 protected:
  /// The rows under a table's header.
  std::vector<std::vector<double>> rows_of(const std::string& name, const std::string& header) {
    std::istringstream table(read_file(path(name)));
    std::string line;
    std::getline(table, line);
    EXPECT_EQ(line, header);
    std::vector<std::vector<double>> rows;
    while (std::getline(table, line)) {
      std::istringstream numbers(line);
      rows.emplace_back(std::istream_iterator<double>(numbers), std::istream_iterator<double>());
    }
    return rows;
  }

  void put_series(const std::string& name, const std::vector<Array>& volumes) {
    Array series(Frame{float32, {std::ssize(volumes), 24, 36, 32}, grid.geometry});
    auto next = series.bytes.begin();
    for (const Array& volume : volumes) {
      next = std::ranges::copy(volume.bytes, next).out;
    }
    put(name, series);
  }

  const Frame grid = simulate::centred_grid({24, 36, 32}, {4, 4, 4});
};
FRAMERING_ON_EACH_BACKEND(RegisterCommand);

TEST_P(RegisterCommand, CorrectsASeriesAndWritesItsMotion) {
  const Array first = simulate::scan_head(grid);
  const Array moved = simulate::scan_head(grid, simulate::HeadPose{{2, -1, 0}, {0, 0, 3}}.about());
  put_series("series.nii.gz", {first, moved, moved});
  succeed({"run", "register", "series.nii.gz", "--resource", "reference=series.nii.gz:0", "-o", "fixed.nii.gz", "-o",
           "motion=motion.tsv"});

  const auto motion =
      rows_of("motion.tsv", "shift_x\tshift_y\tshift_z\tangle_x_deg\tangle_y_deg\tangle_z_deg\tframewise_displacement");
  ASSERT_EQ(motion.size(), 3);
  EXPECT_THAT(motion[0], testing::Each(DoubleNear(0, 1e-3)));
  EXPECT_THAT(motion[1], testing::Pointwise(DoubleNear(0.2), std::array{2.0, -1.0, 0.0, 0.0, 0.0, 3.0, 3 + 2.618}));
  EXPECT_EQ(motion[2][6], 0);

  const Array fixed = load(path("fixed.nii.gz"));
  ASSERT_EQ(fixed.frame, load(path("series.nii.gz")).frame);
  const auto median_difference = [&](const Array& volume) {
    std::vector<float> differences(volume.values<float>().size());
    std::ranges::transform(volume.values<float>(), first.values<float>(), differences.begin(),
                           [](float a, float b) { return std::abs(a - b); });
    std::ranges::sort(differences);
    return differences[differences.size() / 2];
  };
  EXPECT_LT(median_difference(fixed.slice(2)), median_difference(moved) / 4);
}

TEST_P(RegisterCommand, QualitySinglesOutTheVolumeInWhichTheHeadTurned) {
  FRAMERING_NEED_DATA(series, "mri/ax_asc_35sl_6.nii");
  succeed(
      {"run", "register", series, "--resource", "reference=" + series.string() + ":0", "-o", "quality=quality.tsv"});
  EXPECT_THAT(rows_of("quality.tsv", "correlation\tsettled"),
              ElementsAre(ElementsAre(DoubleNear(1, 1e-6), 1), ElementsAre(testing::Lt(0.9), testing::_)));
}

TEST_P(RegisterCommand, AnEmptyVolumeInASeriesIsNamedAndLeavesNoFile) {
  put_series("series.nii", {simulate::scan_head(grid), Array(grid)});
  EXPECT_THAT(fail({"run", "register", "series.nii", "--resource", "reference=series.nii:0", "-o", "fixed.nii"}),
              Mentions("the volume is empty"));
  EXPECT_FALSE(std::filesystem::exists(path("fixed.nii")));
}

TEST_P(RegisterCommand, TheDemoWritesBeforeAndAfterAndAPlot) {
  EXPECT_THAT(succeed({"demo", "registration", "--seconds", "0.02", "-o", "shown"}),
              Mentions("48 jobs", "worst errors are 0.0", "correlation is 0.99"));
  for (const char* name : {"register_series.png", "register_motion.png", "register_affine.png"}) {
    EXPECT_GT(load(path(concat("shown/", name))).frame.shape[1], 800) << name;
  }
}

}  // namespace
}  // namespace framering::test
