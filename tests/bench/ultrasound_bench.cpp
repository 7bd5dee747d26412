// The ultrasound kernels with their data on the device. Their speed does not depend on the samples' values, so the
// inputs are noise in the shapes of real acquisitions.
#include <chrono>

#include "kernels/ultrasound/family.hpp"
#include "tests/kernels/ultrasound/inputs.hpp"
#include "tests/oracles/ultrasound.hpp"
#include "tests/support/kernel_bench.hpp"

namespace framering::test {
namespace {

struct Case {
  std::string stages;
  Params params;
  Frame frame;
  int jobs = 1;
  Resources resources{};
};

Params clinical_params() {
  return {{"fs", 20e6}, {"fc", 5e6}, {"pitch", 0.3e-3}, {"x", {-0.019, 0.019, 256}}, {"z", {0.005, 0.040, 512}}};
}

Params convex_params() {
  return {{"fs", 3.5e6},
          {"fc", 3.5e6},
          {"pitch", 0.5e-3},
          {"curvature_radius", 0.05},
          {"sources", {Value{0, -0.05}}},
          {"x", {-0.08, 0.08, 512}},
          {"z", {0.0, 0.14, 512}}};
}

Params phased_params() {
  return {{"fs", 2.7e6},
          {"fc", 2.7e6},
          {"pitch", 0.3e-3},
          {"sources", {Value{0, -0.01}}},
          {"x", {-0.07, 0.07, 512}},
          {"z", {0.005, 0.13, 512}},
          {"f_number", 0}};
}

Params matrix_params() {
  return {{"fs", 8e6},    {"fc", 8e6}, {"x", {-0.005, 0.005, 64}}, {"y", {-0.005, 0.005, 64}}, {"z", {0.005, 0.02, 96}},
          {"f_number", 1}};
}

/// The pixel-element pairs that count in one frame: what beamforming ones without a phase sums to.
double count_pairs(const Registry& registry, const Case& setting) {
  PipelineSpec spec = parse_pipeline("beamform");
  spec.params = setting.params;
  Array ones(float32, setting.frame.shape);
  std::ranges::fill(ones.values<float>(), 1.0F);
  const Array image = Rig(bench_device(), registry, spec, {ones.frame}, setting.resources).run({ones})[0];
  return std::accumulate(image.values<float>().begin(), image.values<float>().end(), 0.0);
}

void time_case(benchmark::State& state, const Case& setting) {
  const bool on_cpu = bench_device().info().backend == Backend::cpu;
  const std::int64_t samples = setting.frame.shape.count() * setting.jobs;
  if (on_cpu && samples > 1'500'000) {
    state.SkipWithError("too large to be worth timing on the CPU");
    return;
  }
  Registry registry;
  ultrasound::add_kernels(registry);
  PipelineSpec spec = parse_pipeline(setting.stages);
  spec.params = setting.params;
  Rig rig(bench_device(), registry, spec, {setting.frame}, setting.resources, setting.jobs);
  rig.run_batch(std::vector<Arrays>(static_cast<std::size_t>(setting.jobs), {noise(setting.frame, 1)}));
  const double seconds = measure(state, rig) / setting.jobs;
  state.counters["us_per_job"] = seconds * 1e6;
  if (setting.stages == "beamform") {
    state.counters["pairs_per_second"] = count_pairs(registry, setting) / seconds;
  }
}

void time_oracle(benchmark::State& state) {
  const Array iq = noise({complex64, {128, 334}}, 1);
  for ([[maybe_unused]] auto iteration : state) {
    const auto start = std::chrono::steady_clock::now();
    benchmark::DoNotOptimize(oracle::beamform(to_signal(iq), iq.frame.shape, disk_params()));
    state.SetIterationTime(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
}

void add(const std::string& name, Case setting, std::initializer_list<int> batches) {
  for (const int jobs : batches) {
    setting.jobs = jobs;
    benchmark::RegisterBenchmark(concat("ultrasound/", name, "/", jobs).c_str(), time_case, setting)
        ->Apply(timed_by_rig);
  }
}

bool add_all() {
  const std::string chain = "demodulate,beamform,bmode";
  const Params disk_rf = with(disk_params(), {{"bandwidth", 0.15}});
  const Params angles = with(clinical_params(), {{"angles_deg", {-10, -8, -6, -4, -2, 0, 2, 4, 6, 8, 10}}});
  add("beamform_disk", {"beamform", disk_params(), {complex64, {128, 334}}}, {1, 2, 8, 32, 128});
  add("chain_disk", {chain, disk_rf, {int16, {128, 334}}}, {1, 4, 16, 32, 64});
  add("chain_clinical", {chain, clinical_params(), {int16, {128, 2048}}}, {1, 4, 16, 32});
  add("chain_clinical_11_angles", {chain, angles, {int16, {11, 128, 2048}}}, {1, 4});
  add("beamform_convex", {"beamform", convex_params(), {complex64, {128, 768}}}, {1, 32});
  add("beamform_phased", {"beamform", phased_params(), {complex64, {64, 512}}}, {1, 32});
  add("beamform_matrix",
      {"beamform", matrix_params(), {complex64, {1024, 256}}, 1, {{"positions", matrix_positions(32, 32, 0.3e-3)}}},
      {1, 32});
  const Params flow = with(disk_rf, {{"prf", 10000}});
  const std::string doppler = "demodulate,beamform,wall_filter,color_doppler";
  add("doppler_disk_polynomial", {doppler, with(flow, {{"clutter", "polynomial"}}), {int16, {32, 128, 334}}}, {1});
  add("doppler_disk_svd", {doppler, flow, {int16, {32, 128, 334}}}, {1});
  add("power_doppler_svd_200_frames", {"wall_filter,power_doppler", {{"rank", 20}}, {complex64, {200, 128, 128}}}, {1});
  benchmark::RegisterBenchmark("ultrasound/beamform_disk_oracle", time_oracle)->Apply(timed_by_rig);
  return true;
}

[[maybe_unused]] const bool added = add_all();

}  // namespace
}  // namespace framering::test
