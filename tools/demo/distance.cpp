// The distance demo: the middle slice of a mask, of a level set and of scattered seeds, each beside its result.
#include "tools/simulate/distance.hpp"

#include "tools/demo/demo.hpp"
#include "tools/demo/draw.hpp"

namespace framering::demo {
namespace {

constexpr int picture_side = 512;
constexpr int blob_cells = 4;

Array middle(const Array& volume) { return volume.slice(volume.frame.shape[0] / 2); }

Array side_by_side(std::vector<Array> pictures) {
  for (Array& picture : pictures) {
    const auto times = static_cast<int>(picture_side / picture.frame.shape[0]);
    picture = enlarge(picture, times, times);
  }
  return montage({pictures});
}

/// Blue below zero and red above, with every other band between contours darker: even bands are a slope of 1.
Array contoured(const Array& slice, double range) {
  constexpr int bands = 8;
  const std::int64_t width = slice.frame.shape[1];
  const Array shade = simulate::sampled<float>(slice.frame.shape, [&](int x, int y, int) {
    return std::fmod(std::floor(slice.values<float>()[y * width + x] * bands / range), 2) == 0 ? 0 : 0.15;
  });
  return blend(colorize(slice, -range, range, Colormap::diverging), Array(uint8, slice.frame.shape), shade);
}

/// Gives each seed's cell a colour of its own.
Array cells_of(const Array& nearest) {
  const std::int64_t width = nearest.frame.shape[1];
  const Array hues = simulate::sampled<std::uint8_t>(nearest.frame.shape, [&](int x, int y, int) {
    constexpr std::uint32_t golden_ratio = 0x9e3779b9;
    return static_cast<std::uint32_t>(nearest.values<std::int32_t>()[y * width + x]) * golden_ratio >> 24U;
  });
  return colorize(hues, 0, 255, Colormap::spectrum);
}

}  // namespace

void run_distance(Demo& demo) {
  const int side = demo.on_gpu() ? 256 : 128;
  const Shape shape{side, side, side};
  const double range = side / 5.0;

  const Array mask = simulate::blobs(shape, blob_cells, 1);
  const Array signed_distance = demo.run(concat("Signed distance of a mask, ", shape), "distance", {}, {mask})[0];
  demo.save("distance.png", side_by_side({colorize(middle(mask), 0, 1), contoured(middle(signed_distance), range)}),
            "the mask, and its distance: blue inside, red outside");

  const Array field = simulate::smooth_field(shape, blob_cells, 2);
  const Array reinitialised = demo.run("Re-initialised level set", "distance",
                                       {.params = {{"surface", "level"}, {"invert", true}}}, {field})[0];
  demo.save("distance_level.png", side_by_side({contoured(middle(field), 1), contoured(middle(reinitialised), range)}),
            "a smooth field, and the distance to its zero crossing");

  constexpr double seed_count = 200;
  const Array seeds = simulate::speckles(shape, seed_count / static_cast<double>(shape.count()), 3);
  const std::vector<Array> found = demo.run(
      "Nearest seed", "distance", {.params = {{"signed", false}}, .outputs = {"distance", "nearest"}}, {seeds});
  demo.save("distance_nearest.png",
            side_by_side({colorize(middle(found[0]), 0, range, Colormap::spectrum), cells_of(middle(found[1]))}),
            "the distance to scattered seeds, and the cell of each");
}

}  // namespace framering::demo
