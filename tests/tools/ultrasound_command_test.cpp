// The ultrasound kernels from the command line, on a real acquisition.
#include "tests/kernels/ultrasound/inputs.hpp"
#include "tests/tools/command_test.hpp"

namespace framering::test {
namespace {

class UltrasoundCommand : public CommandTest {
 protected:
  /// Runs the pipeline on an input of the disk's folder, with its parameter file.
  void run_disk(const std::filesystem::path& data, const std::string& pipeline, const std::string& input,
                const std::string& output) {
    const std::filesystem::path absolute = std::filesystem::absolute(data);
    succeed({"run", pipeline, absolute / input, "--params", absolute / "disk.toml", "-o", output});
  }
};
FRAMERING_ON_EACH_BACKEND(UltrasoundCommand);

TEST_P(UltrasoundCommand, FileOfFramesIsASequenceThatMatchesItsReference) {
  FRAMERING_NEED_DATA(data, "ultrasound");
  run_disk(data, "demodulate,beamform", "disk_rf.npy", "out.npy");
  const Array images = load(path("out.npy"));
  const Array answers = load(data / "disk_das.npy");
  ASSERT_EQ(images.frame.shape, (Shape{32, 251, 251}));
  for (const int frame : {0, 1}) {
    EXPECT_LT(error_db(to_signal(images.slice(frame)), to_signal(answers.slice(frame))), -40);
  }
}

TEST_P(UltrasoundCommand, TheSameFileIsOneEnsembleToDoppler) {
  FRAMERING_NEED_DATA(data, "ultrasound");
  run_disk(data, "demodulate,beamform,color_doppler", "disk_rf.npy", "velocity.npy");
  const Array velocity = load(path("velocity.npy"));
  const Array answer = load(data / "disk_velocity.npy");
  ASSERT_EQ(velocity.frame.shape, (Shape{251, 251}));
  EXPECT_LT(error_db(to_signal(velocity.slice(126)), to_signal(answer.slice(126))), -20);
}

TEST_P(UltrasoundCommand, PictureShowsABrightDisk) {
  FRAMERING_NEED_DATA(data, "ultrasound");
  run_disk(data, "demodulate,beamform,bmode", "disk_rf.npy:0", "disk.png");
  const Array picture = load(path("disk.png"));
  ASSERT_EQ(picture.frame.shape, (Shape{251, 251}));
  const auto mean_of_row = [&](int row) {
    const auto middle = picture.values<std::uint8_t>().subspan(251 * row + 70, 100);
    return std::accumulate(middle.begin(), middle.end(), 0) / 100;
  };
  EXPECT_GT(mean_of_row(126), 180);
  EXPECT_LT(mean_of_row(3), 120);
}

}  // namespace
}  // namespace framering::test
