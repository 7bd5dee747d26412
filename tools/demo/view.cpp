// A flight from far above a simulated microscope slide down to its single pixels.
#include "tools/simulate/view.hpp"

#include "tools/demo/demo.hpp"
#include "tools/demo/draw.hpp"

namespace framering::demo {
namespace {

constexpr int stills = 6;

/// Sets the view at `progress` from 0 to 1: the zoom grows evenly, and the picture turns once it is close.
void fly(Slot& slot, double progress, int side, int height) {
  constexpr double last_zoom = 12;
  const double first_zoom = 1.0 * height / side;
  const double zoom = first_zoom * std::pow(last_zoom / first_zoom, progress);
  const double arrived = 1 - first_zoom / zoom;
  slot.set("zoom", zoom);
  slot.set("center", {std::lerp(side / 2.0, 1262.0, arrived), std::lerp(side / 2.0, 1760.0, arrived)});
  slot.set("rotate_deg", 60 * std::max(progress - 0.5, 0.0));
}

}  // namespace

void run_view(Demo& demo) {
  const int side = demo.on_gpu() ? 12000 : 4000;
  const int width = demo.on_gpu() ? 1600 : 800;
  const int height = width * 3 / 4;
  const int frames_between_stills = demo.on_gpu() ? 60 : 6;
  const int frames = (stills - 1) * frames_between_stills + 1;
  const Array image = simulate::slide(side, side);
  const Array table = simulate::stain_table();

  std::vector<Array> pictures;
  demo.stream(
      concat("Fly-through: ", side, " x ", side, " 16-bit pixels through 65,536 colours, in ", width, " x ", height),
      "view",
      {.params = {{"size", {width, height}}, {"border_color", {32, 32, 32}}},
       .resources = {ResourceData::of("image", image), ResourceData::of("lut", table)}},
      frames, [&](Slot& slot, int frame) { fly(slot, frame / (frames - 1.0), side, height); },
      [&](const Result& result, int frame) {
        if (frame % frames_between_stills == 0) {
          pictures.push_back(result.copy());
        }
      });
  for (int still = 0; still < stills; ++still) {
    demo.save(concat("view_flight_", still, ".png"), pictures[still],
              still == 0            ? "the whole slide; its hairlines are one pixel wide"
              : still == stills - 1 ? "zoom 12, turned by 30 degrees"
                                    : "");
  }

  pictures.clear();
  demo.stream(
      "Window and level: the whole slide, with a new window for every frame", "view",
      {.params = {{"size", {height / 2, height / 2}}, {"colormap", "hot"}},
       .resources = {ResourceData::of("image", image)}},
      2 * frames_between_stills + 1,
      [&](Slot& slot, int frame) {
        slot.set("level", {10000 + 12000.0 * frame / frames_between_stills, 30000});
      },
      [&](const Result& result, int frame) {
        if (frame % frames_between_stills == 0) {
          pictures.push_back(result.copy());
        }
      });
  demo.save("view_levels.png", montage({pictures}), "the window's centre at 10,000, 22,000 and 34,000");
}

}  // namespace framering::demo
