// The ultrasound demo: B-mode pictures of a tissue phantom, and the flow in a vessel under strong tissue echoes.
#include "tools/simulate/ultrasound.hpp"

#include <numbers>

#include "tools/demo/demo.hpp"
#include "tools/demo/draw.hpp"

namespace framering::demo {
namespace {

constexpr const char* bmode_chain = "demodulate,beamform,bmode";

Array bmode_of(Demo& demo, const std::string& title, simulate::Recording recording) {
  recording.params.insert({{"window", "tukey"}, {"dynamic_range", 50}});
  return demo.run(concat(title, ", ", recording.rf.frame), bmode_chain, {.params = recording.params},
                  {recording.rf})[0];
}

/// 1 where there is blood, fading to 0 where the power is a small part of its mean.
Array blood_mask(const Array& power) {
  Array mask = power;
  double mean = 0;
  for (const float value : power.values<float>()) {
    mean += value / static_cast<double>(power.frame.shape.count());
  }
  for (float& value : mask.values<float>()) {
    value = static_cast<float>(std::clamp(2.5 * value / mean - 0.25, 0.0, 1.0));
  }
  return mask;
}

/// The mean velocity along the vessel's axis, over the middle half of the picture.
double axial_velocity(const Array& velocity, const simulate::Vessel& vessel) {
  const std::int64_t rows = velocity.frame.shape[0];
  const std::int64_t columns = velocity.frame.shape[1];
  const double slope = std::tan(vessel.angle_deg * std::numbers::pi / 180);
  double sum = 0;
  int count = 0;
  for (std::int64_t column = columns / 4; column < 3 * columns / 4; ++column, ++count) {
    const std::int64_t row = (rows - std::lround(slope * static_cast<double>(2 * column - columns))) / 2;
    sum += velocity.values<float>()[row * columns + column];
  }
  return sum / count;
}

void show_flow(Demo& demo) {
  const simulate::Vessel vessel;
  simulate::Recording recording = simulate::flow_phantom(vessel);
  recording.params.insert({{"clutter", "polynomial"}, {"order", 2}, {"window", "tukey"}});
  const std::vector<Array> maps =
      demo.run(concat("Colour Doppler, ", recording.rf.frame), "demodulate,beamform,wall_filter,color_doppler",
               {.params = recording.params, .outputs = {"velocity", "power"}}, {recording.rf});
  const double fastest = vessel.speed * std::sin(vessel.angle_deg * std::numbers::pi / 180);
  demo.say(concat("on the vessel's axis: ", std::lround(1000 * axial_velocity(maps[0], vessel)),
                  " mm/s towards the probe; simulated: ", std::lround(1000 * fastest)));

  for (const char* doppler_only : {"clutter", "order", "prf"}) {
    recording.params.erase(doppler_only);
  }
  const Array tissue = bmode_of(demo, "B-mode of the same tissue", {recording.rf.slice(0), recording.params});
  const Array flow = blend(tissue, colorize(maps[0], -fastest, fastest, Colormap::flow), blood_mask(maps[1]));
  demo.save("ultrasound_flow.png", montage({{enlarge(tissue, 2, 2), enlarge(flow, 2, 2)}}),
            "a vessel hidden under tissue 40 dB stronger, and its flow");
}

}  // namespace

void run_ultrasound(Demo& demo) {
  const Array single = bmode_of(demo, "B-mode from one plane wave", simulate::cyst_phantom());
  const Array compounded = bmode_of(demo, "B-mode from five angles", simulate::cyst_phantom({-8, -4, 0, 4, 8}));
  demo.save("ultrasound.png", montage({{single, compounded}}),
            "points, a cyst and a bright lesion: one plane wave, and five compounded");
  show_flow(demo);
}

}  // namespace framering::demo
