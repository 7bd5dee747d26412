// What a family's demo works with. To add one, write tools/demo/FAMILY.cpp and define in it
//
//     void framering::demo::run_FAMILY(Demo& demo) {
//       const auto outputs = demo.run("Distance field", "distance", {.params = {{"signed", false}}}, {mask});
//       demo.save("distance.png", colorize(outputs[0], 0, 40, Colormap::spectrum));
//     }
//
// CMake finds it by that name, and links tools/simulate. The drawing helpers are in draw.hpp.
#pragma once

#include <filesystem>
#include <framering/framering.hpp>
#include <functional>

namespace framering::cli {
class Daemon;
}

namespace framering::demo {

class Demo {
 public:
  /// Prints the backend.
  Demo(const cli::Daemon& daemon, std::filesystem::path folder, double seconds);

  /// Runs one job and returns its outputs. It also streams that job for a moment, and prints `title` with the rate
  /// and a lone job's latency. The inputs, socket and slots of `options` are filled in.
  std::vector<Array> run(const std::string& title, const std::string& pipeline, Options options,
                         const std::vector<Array>& inputs);

  /// Runs jobs that differ, one at a time, and prints `title` with their rate and latency. `fill` writes a job's inputs
  /// and sets its live parameters; `take` gets its result, which is never a failure.
  void stream(const std::string& title, const std::string& pipeline, Options options, int jobs,
              const std::function<void(Slot& slot, int job)>& fill,
              const std::function<void(const Result& result, int job)>& take);

  /// A channel to use freely.
  [[nodiscard]] Channel open(const std::string& pipeline, Options options) const;

  /// Writes a .png, .npy, .nii, .nii.gz or .tsv file into the demo's folder, and prints its path.
  void save(const std::string& name, const Array& array, const std::string& caption = "") const;
  /// Prints a line under the last title.
  void say(const std::string& text) const;

  /// For sizing an input so that the CPU backend is done in a few seconds too.
  [[nodiscard]] bool on_gpu() const;

 private:
  const cli::Daemon& daemon_;
  std::filesystem::path folder_;
  std::int64_t duration_ns_;
};

}  // namespace framering::demo
