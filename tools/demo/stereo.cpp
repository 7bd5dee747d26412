// A rendered scene whose depth is known, matched by both methods and scored against the truth.
#include "tools/simulate/stereo.hpp"

#include "tools/demo/demo.hpp"
#include "tools/demo/draw.hpp"

namespace framering::demo {
namespace {

/// Of the pixels that both cameras see.
double median_depth_error_percent(const simulate::StereoScene& scene, const Array& depth) {
  std::vector<double> errors;
  for (std::size_t pixel = 0; pixel < scene.visible.bytes.size(); ++pixel) {
    const double truth = scene.focal * scene.baseline / scene.disparity.values<float>()[pixel];
    const double found = depth.values<float>()[pixel];
    if (scene.visible.values<std::uint8_t>()[pixel] != 0 && !std::isnan(found)) {
      errors.push_back(100 * std::abs(found / truth - 1));
    }
  }
  std::sort(errors.begin(), errors.end());
  return errors.empty() ? std::numeric_limits<double>::quiet_NaN() : errors[errors.size() / 2];
}

double two_decimals(double value) { return std::round(100 * value) / 100; }

}  // namespace

void run_stereo(Demo& demo) {
  const int width = demo.on_gpu() ? 1024 : 640;
  const int height = width * 3 / 4;
  const int disparities = width / 8;
  const simulate::StereoScene scene = simulate::stereo_scene(width, height, disparities);
  const auto coloured = [&](const Array& disparity) {
    return colorize(disparity, 0.2 * disparities, disparities, Colormap::spectrum);
  };
  const auto match = [&](const char* title, const char* method) {
    Options options;
    options.params = {
        {"method", method}, {"disparities", disparities}, {"focal", scene.focal}, {"baseline", scene.baseline}};
    options.outputs = {"disparity", "confidence", "depth"};
    std::vector<Array> outputs = demo.run(concat(title, ", ", width, " x ", height, " x ", disparities), "stereo",
                                          options, {scene.left, scene.right});
    demo.say(concat(two_decimals(100 - simulate::bad_percent(outputs[0], scene.disparity, scene.visible)),
                    "% of the pixels that both cameras see are within 1 of the truth; the median depth error is ",
                    two_decimals(median_depth_error_percent(scene, outputs[2])), "%"));
    return outputs;
  };

  const std::vector<Array> sgm = match("Semi-global matching", "sgm");
  demo.save("left.png", scene.left, "the left camera");
  demo.save("right.png", scene.right, "the right camera");
  demo.save("disparity.png", coloured(sgm[0]), "red is near, black is rejected");
  const std::vector<Array> zncc = match("Correlation", "zncc");

  Options options;
  options.outputs = {"std"};
  const Array deviation = demo.run("Window statistics", "window_stats", options, {scene.left})[0];
  demo.save("stereo.png",
            montage({{scene.left, colorize(deviation, 0, 30), colorize(sgm[1], 0, 1)},
                     {coloured(scene.disparity), coloured(sgm[0]), coloured(zncc[0])}}),
            "the left view, its deviation and the confidence of sgm; below, the truth, sgm and zncc");
}

}  // namespace framering::demo
