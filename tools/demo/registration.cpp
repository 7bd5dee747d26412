// Motion correction of a simulated functional series, and the affine alignment of two anatomical scans.
#include "tools/simulate/registration.hpp"

#include <algorithm>

#include "tools/demo/demo.hpp"
#include "tools/demo/draw.hpp"
#include "tools/demo/registration_plot.hpp"

namespace framering::demo {
namespace {

using simulate::HeadPose;

constexpr double noise = 0.02;
constexpr double shading = 0.15;
constexpr double brightest = 1400;
constexpr const char* comparison_caption = "reference, moved, its difference, aligned, its difference";

/// The slice through a float32 volume's middle that is across z, or across x, with the last index at the top.
Array middle_slice(const Array& volume, bool axial) {
  const Shape& shape = volume.frame.shape;
  const std::int64_t rows = shape[axial ? 1 : 0];
  const std::int64_t columns = shape[axial ? 2 : 1];
  std::vector<float> values;
  for (std::int64_t row = rows - 1; row >= 0; --row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      values.push_back(volume.values<float>()[axial ? (shape[0] / 2 * shape[1] + row) * shape[2] + column
                                                    : (row * shape[1] + column) * shape[2] + shape[2] / 2]);
    }
  }
  return Array::of({rows, columns}, values);
}

Array comparison(const Array& reference, const Array& moved, const Array& aligned) {
  const int zoom = static_cast<int>(256 / reference.frame.shape[2]);
  std::vector<std::vector<Array>> rows;
  for (const bool axial : {true, false}) {
    const Array wanted = middle_slice(reference, axial);
    std::vector<Array>& row = rows.emplace_back();
    row.push_back(enlarge(colorize(wanted, 0, brightest), zoom, zoom));
    for (const Array* volume : {&moved, &aligned}) {
      Array slice = middle_slice(*volume, axial);
      row.push_back(enlarge(colorize(slice, 0, brightest), zoom, zoom));
      std::ranges::transform(slice.values<float>(), wanted.values<float>(), slice.values<float>().begin(),
                             std::minus{});
      row.push_back(enlarge(colorize(slice, -brightest / 3, brightest / 3, Colormap::diverging), zoom, zoom));
    }
  }
  return montage(rows);
}

/// The head sinks slowly, rocks with the breath, and jerks once.
HeadPose pose_at(int volume) {
  const double drift = volume / 50.0;
  const double breath = std::sin(0.8 * volume);
  const double jerk = volume >= 28 ? 1 : 0;
  return {{1.6 * jerk - 0.6 * drift, 0.25 * breath + 0.9 * drift, -1.8 * drift - 0.7 * jerk},
          {0.3 * breath + 1.5 * drift, -0.9 * drift, -2.2 * jerk + 0.4 * drift}};
}

void correct_series(Demo& demo, std::mt19937& random) {
  constexpr int volumes = 48;
  const Frame grid = simulate::centred_grid({35, 64, 64}, {3.25, 3.25, 3.6});
  // The coil's shading stays where it is while the head moves through it.
  const auto scan = [&](const HeadPose& pose) {
    return simulate::degrade(simulate::scan_head(grid, pose.about()), noise, shading, 1, random);
  };
  const Array reference = scan({});
  std::vector<HeadPose> truth;
  std::vector<Array> series;
  series.reserve(volumes);
  for (int volume = 0; volume < volumes; ++volume) {
    series.push_back(scan(truth.emplace_back(pose_at(volume))));
  }

  std::vector<HeadPose> found;
  Array aligned;
  demo.stream(
      concat("Motion correction: rigid, ", volumes, " volumes of 64 x 64 x 35"), "register",
      {.inputs = {Input::like(grid)},
       .params = {{"warm_start", true}},
       .resources = {ResourceData::of("reference", reference)},
       .outputs = {"volume", "motion"}},
      volumes, [&](Slot& slot, int job) { std::ranges::copy(series[job].bytes, slot.input<std::byte>().begin()); },
      [&](const Result& result, int /*job*/) {
        const std::span<const double> m = result.output<double>(1);
        found.push_back({{m[0], m[1], m[2]}, {m[3], m[4], m[5]}});
        aligned = result.copy(0);
      });

  double worst_mm = 0;
  double worst_deg = 0;
  for (std::size_t n = 0; n < 3 * truth.size(); ++n) {
    worst_mm = std::max(worst_mm, std::abs(found[n / 3].shift_mm[n % 3] - truth[n / 3].shift_mm[n % 3]));
    worst_deg = std::max(worst_deg, std::abs(found[n / 3].angles_deg[n % 3] - truth[n / 3].angles_deg[n % 3]));
  }
  const auto rounded = [](double value) { return std::round(value * 1000) / 1000; };
  demo.say(concat("the worst errors are ", rounded(worst_mm), " mm and ", rounded(worst_deg), " degrees"));
  demo.save("register_series.png", comparison(reference, series.back(), aligned), comparison_caption);
  demo.save("register_motion.png", plot_motion(truth, found), "lines are the true motion, dots what was found");
}

void align_scans(Demo& demo, std::mt19937& random) {
  const std::int64_t side = demo.on_gpu() ? 128 : 64;
  const double voxel_mm = 224.0 / static_cast<double>(side);
  const Frame grid = simulate::centred_grid({side, side, side}, {voxel_mm, voxel_mm, voxel_mm});
  const Geometry motion = HeadPose{{7, -8, 5}, {8, -5, 10}, {1.07, 0.95, 1.04}}.about();
  const Array reference = simulate::degrade(simulate::scan_head(grid), noise, 0, 0, random);
  const Array moved = simulate::degrade(simulate::scan_head(grid, motion), noise, shading, 0, random);
  const std::vector<Array> outputs = demo.run(concat("Two scans: affine, ", side, " voxels a side"), "register",
                                              {.params = {{"model", "affine"}},
                                               .resources = {ResourceData::of("reference", reference)},
                                               .outputs = {"volume", "quality"}},
                                              {moved});
  demo.say(concat("the correlation is ", std::round(outputs[1].values<double>()[0] * 1000) / 1000,
                  "; the difference that is left is the second scan's shading"));
  demo.save("register_affine.png", comparison(reference, moved, outputs[0]), comparison_caption);
}

}  // namespace

void run_registration(Demo& demo) {
  std::mt19937 random(1);
  correct_series(demo, random);
  align_scans(demo, random);
}

}  // namespace framering::demo
