#include "kernels/ultrasound/family.hpp"
#include "tests/kernels/ultrasound/inputs.hpp"
#include "tests/support/kernel_test.hpp"
#include "tools/formats/formats.hpp"

namespace framering::test {
namespace {

/// A small probe, and a grid that is no multiple of any tile.
Params small(const Params& changes = {}) {
  return with({{"fs", 6.1e6}, {"fc", 5e6}, {"pitch", 0.3e-3}, {"x", {-0.0031, 0.0029, 13}}, {"z", {0.0041, 0.0083, 7}}},
              changes);
}

class Beamform : public KernelTest<ultrasound::add_kernels> {
 protected:
  /// One frame and four take different kernels on the GPU.
  void expect_right(const Params& params, const Frame& frame, const Resources& resources = {},
                    const std::vector<int>& batches = {1, 4}) {
    Rig rig = open("beamform", params, {frame}, resources, {}, std::ranges::max(batches));
    const Params for_oracle = is_complex(frame.dtype) ? params : with(params, {{"fd", 0}});
    unsigned seed = 0;
    for (const int count : batches) {
      std::vector<Arrays> jobs(static_cast<std::size_t>(count));
      std::ranges::generate(jobs, [&] { return Arrays{noise(frame, ++seed)}; });
      const std::vector<Arrays> results = rig.run_batch(jobs);
      for (std::size_t job = 0; job < jobs.size(); ++job) {
        const Signal answer = oracle::beamform(to_signal(jobs[job][0]), frame.shape, for_oracle, resources);
        EXPECT_LT(error_db(to_signal(results[job][0]), answer), -60) << "job " << job << " of " << count;
      }
    }
  }

  std::string refusal(const Params& changes, const Frame& frame, const Resources& resources = {}) {
    return error_of([&] { open("beamform", small(changes), {frame}, resources); });
  }
};
FRAMERING_ON_EACH_BACKEND(Beamform);

TEST_P(Beamform, BatchesOfEverySizeGiveTheSameAnswer) {
  expect_right(small(), {complex64, {16, 83}}, {}, {1, 2, 4, 9, 31, 32, 33, 65, 129, 1});
  expect_right(small({{"window", "hann"}}), {complex64, {8, 83}}, {}, {16, 17, 97});
  expect_right(small({{"curvature_radius", 0.02}}), {complex64, {7, 83}}, {}, {2, 9, 33});
}

TEST_P(Beamform, AwkwardSizes) {
  expect_right(small({{"x", {-0.002, 0.002, 33}}, {"z", {0.005, 0.006, 5}}}), {complex64, {37, 67}});
  expect_right(small({{"f_number", 0}}), {complex64, {1, 97}});
  expect_right(small({{"x", {0.001, 0.001, 1}}, {"z", {0.006, 0.007, 17}}, {"f_number", 0}}), {complex64, {261, 331}});
  expect_right(small({{"fs", 1e5}}), {complex64, {8, 2}});
  // The only sample of the only element is heard just where that element lies.
  const Array one = Array::of<std::complex<float>>({1, 1}, {{3, 4}});
  const Array image = run("beamform", small({{"x", {0, 0, 1}}, {"z", {0, 0.001, 2}}}), {one})[0];
  EXPECT_LT(error_db(to_signal(image), {{3, 4}, 0}), -60);
}

TEST_P(Beamform, EveryInterpolationOnFineAndCoarseGrids) {
  for (const char* interpolation : {"nearest", "linear", "cubic"}) {
    SCOPED_TRACE(interpolation);
    const Params params = small({{"interpolation", interpolation}, {"t0", 6.1e-6}, {"f_number", 0.7}});
    expect_right(with(params, {{"x", {-0.0002, 0.0002, 11}}, {"z", {0.0042, 0.0051, 19}}}), {complex64, {12, 5}});
    expect_right(with(params, {{"fs", 40.3e6}, {"x", {0.009, -0.009, 9}}, {"z", {0.021, 0.003, 5}}}),
                 {complex64, {24, 700}}, {}, {1, 17});
  }
}

TEST_P(Beamform, WindowsAndDirectivity) {
  const Frame frame{complex64, {20, 90}};
  expect_right(small({{"window", "hann"}}), frame);
  expect_right(small({{"window", "tukey"}, {"taper", 0.3}, {"f_number", 1}}), frame);
  expect_right(small({{"directivity", true}, {"element_width", 0.6e-3}, {"f_number", 0}}), frame);
  expect_right(
      small({{"window", "tukey"}, {"directivity", true}, {"element_width", 0.27e-3}, {"curvature_radius", 0.01}}),
      frame);
}

TEST_P(Beamform, EveryTransmitOnEveryArrayFromEitherOrigin) {
  const std::vector<Params> transmits{{{"angles_deg", {-11, 7}}, {"tilts_deg", {3, -5}}},
                                      {{"sources", {{-0.002, -0.004}, {0.001, -0.009}}}},
                                      {{"foci", {{-0.001, 0.0061}, {0.0015, 0.0072}}}}};
  const Frame frame{complex64, {2, 20, 90}};
  for (const char* origin : {"center", "first_element"}) {
    for (const Params& transmit : transmits) {
      SCOPED_TRACE(concat(transmit.begin()->first, " from ", origin));
      const Params params = with(small({{"time_origin", origin}, {"t0", {1e-6, -0.4e-6}}}), transmit);
      expect_right(params, frame);
      expect_right(with(params, {{"curvature_radius", 0.012}}), frame);
      expect_right(with(params, {{"x", {-0.001, 0.002, 5}}, {"y", {-0.001, 0.0012, 3}}}), frame,
                   {{"positions", matrix_positions(5, 4, 0.5e-3)}});
    }
  }
}

// On the GPU, a pixel and its mirror images then share their work, given 60 tiles of 8 x 4 for each processor.
TEST_P(Beamform, CentredGridsThatFillTheCard) {
  const int tiles = 60 * device().info().processors;
  const Params line = small(
      {{"angles_deg", {-11, 4}}, {"t0", {5e-6, 0}}, {"x", {-0.003, 0.003, 25}}, {"z", {0.0041, 0.0083, tiles + 1}}});
  const Frame frame{complex64, {2, 24, 70}};
  expect_right(line, frame, {}, {1});
  expect_right(with(line, {{"z", {0.0041, 0.0083, tiles / 2 + 1}}}), frame, {}, {1});
  expect_right(with(line, {{"window", "hann"}, {"normalize", true}}), frame, {}, {1});
  expect_right(with(line, {{"interpolation", "cubic"}}), frame, {}, {1});
  const Params volume = with(line, {{"y", {-0.001, 0.001, 5}}, {"z", {0.0041, 0.0083, tiles / 8 + 1}}});
  expect_right(with(volume, {{"f_number", 0}}), frame, {{"positions", matrix_positions(8, 3, 0.5e-3)}}, {1});
}

TEST_P(Beamform, GridsCentredOnTheArrayWithLopsidedTransmits) {
  const Params steered = small({{"angles_deg", {-11, 4}}, {"tilts_deg", {3, 6}}, {"t0", {5e-6, 0}}});
  const Frame frame{complex64, {2, 24, 70}};
  for (const int columns : {2, 17, 32}) {
    SCOPED_TRACE(columns);
    const Params params = with(steered, {{"x", {-0.003, 0.003, columns}}});
    expect_right(params, frame, {}, {1, 2});
    expect_right(with(params, {{"window", "hann"}, {"normalize", true}}), frame, {}, {1});
    expect_right(with(params, {{"interpolation", "cubic"}}), frame, {}, {1});
    Array positions = matrix_positions(8, 3, 0.5e-3);
    const Params volume = with(params, {{"y", {-0.001, 0.001, columns / 4 + 2}}, {"z", {0.0041, 0.0083, 3}}});
    expect_right(volume, frame, {{"positions", positions}}, {1});
    positions.values<double>()[30] += 1e-4;
    expect_right(volume, frame, {{"positions", positions}}, {1});
  }
  expect_right(small({{"x", {-0.003, 0.003, 9}}}), frame, {{"tx_delays", noise({float64, {2, 24}}, 5, 0.3e-6)}}, {1});
}

TEST_P(Beamform, NormalizedAndWeightedByCoherence) {
  const Frame frame{complex64, {2, 20, 90}};
  for (const char* option : {"normalize", "coherence"}) {
    const Params params = small({{option, true}, {"angles_deg", {-5, 3}}});
    expect_right(with(params, {{"window", "hann"}}), frame);
    expect_right(with(params, {{"interpolation", "cubic"}}), frame);
    expect_right(with(params, {{"curvature_radius", 0.02}}), frame);
  }
}

// On the GPU these share their work four at a time, and take several launches.
TEST_P(Beamform, ManyTransmits) {
  std::vector<Value> angles;
  angles.reserve(43);
  for (int index = 0; index < 43; ++index) {
    angles.emplace_back(0.5 * index - 10);
  }
  const Params params =
      small({{"angles_deg", Value(angles)}, {"f_number", 0}, {"pitch", 0.1e-3}, {"z", {0.004, 0.01, 12}}});
  const Frame frame{complex64, {43, 48, 85}};
  expect_right(params, frame);
  expect_right(with(params, {{"window", "tukey"}, {"normalize", true}}), frame);
  if (!emulated()) {
    expect_right(
        with(
            params,
            {{"x", {-0.003, 0.003, 300}}, {"z", {0.004, 0.01, 301}}, {"f_number", 8}, {"angles_deg", {1, 2, 3, 4, 5}}}),
        {complex64, {5, 8, 85}}, {}, {1});
  }
}

TEST_P(Beamform, TabulatedDelaysFollowLiveChangesAndReplacement) {
  Array delays = noise({float64, {2, 16}}, 5, 0.3e-6);
  delays.values<double>()[3] = delays.values<double>()[16] = NAN;
  const Array iq = noise({complex64, {2, 16, 90}}, 6);
  expect_right(small(), iq.frame, {{"tx_delays", delays}});

  Rig rig = open("beamform", small(), {iq.frame}, {{"tx_delays", delays}});
  const auto expect_with = [&](const Params& live) {
    const Signal answer = oracle::beamform(to_signal(iq), iq.frame.shape, small(live), {{"tx_delays", delays}});
    EXPECT_LT(error_db(to_signal(rig.run({iq}, live)[0]), answer), -60);
  };
  expect_with({});
  expect_with({{"c", 1470}});
  expect_with({{"x", {0.0, 0.002, 5}}, {"z", {0.005, 0.006, 6}}, {"f_number", 0.8}});
  expect_with({});
  delays = noise(delays.frame, 7, 0.5e-6);
  rig.replace_resource("tx_delays", delays);
  expect_with({});
}

TEST_P(Beamform, ChannelMapOfAMultiplexedProbe) {
  const Array map = Array::of<double>({2, 7}, {0, 1, 2, -1, 4, 5, 6, 19, 13, 12, 11, 10, 9, -1});
  expect_right(small({{"elements", 22}, {"angles_deg", {0, 4}}, {"time_origin", "first_element"}}),
               {complex64, {2, 7, 90}}, {{"channel_map", map}});
}

TEST_P(Beamform, RealRfGivesFloat32) {
  for (const DType dtype : {int16, float32, uint8, float64}) {
    expect_right(small(), {dtype, {8, 90}});
  }
  EXPECT_EQ(run("beamform", small(), {Array(int16, {8, 90})})[0].frame.dtype, float32);
}

TEST_P(Beamform, PairsAndComplexInEitherLayout) {
  const Params params = small({{"angles_deg", {0, 5}}});
  const Array pairs = noise({int16, {2, 35, 70, 2}}, 1, 32767);
  const Signal iq = to_signal(pairs, true);
  const Signal answer = oracle::beamform(iq, {2, 35, 70}, params);
  Signal swapped(iq.size());
  Signal swapped_pairs(2 * iq.size());
  for (std::size_t i = 0; i < iq.size(); ++i) {
    const std::size_t to = i / 2450 * 2450 + i % 70 * 35 + i / 70 % 35;
    swapped[to] = iq[i];
    swapped_pairs[2 * to] = iq[i].real();
    swapped_pairs[2 * to + 1] = iq[i].imag();
  }
  const std::vector<std::pair<Params, Array>> forms{
      {{{"iq_pairs", true}}, pairs},
      {{{"iq_pairs", true}, {"layout", "samples_elements"}}, to_array(swapped_pairs, {int16, {2, 70, 35, 2}})},
      {{{"layout", "samples_elements"}}, to_array(swapped, {complex64, {2, 70, 35}})},
      {{}, to_array(iq, {complex128, {2, 35, 70}})}};
  for (const auto& [form, input] : forms) {
    Rig rig = open("beamform", with(params, form), {input.frame}, {}, {}, 4);
    EXPECT_LT(error_db(to_signal(rig.run({input})[0]), answer), -60) << input.frame;
    EXPECT_LT(error_db(to_signal(rig.run_batch(std::vector<Arrays>(4, {input}))[2][0]), answer), -60) << input.frame;
  }
}

TEST_P(Beamform, PhaseStaysExactAtDepth) {
  const Params params =
      small({{"fs", 7.5e6}, {"fc", 7.5e6}, {"t0", 250e-6}, {"z", {0.2, 0.204, 9}}, {"angles_deg", 6}});
  expect_right(params, {complex64, {32, 200}});
  expect_right(with(params, {{"curvature_radius", 0.06}}), {complex64, {32, 200}});
}

TEST_P(Beamform, GridPastTheRecordOrAtZeroDepthGivesZerosAndNoNaN) {
  const Frame frame{complex64, {9, 40}};
  for (const Params& changes : {Params{}, Params{{"window", "hann"}, {"directivity", true}, {"element_width", 2e-4}}}) {
    const Params params = with(small({{"x", {-0.0012, 0.0012, 9}}, {"z", {0, 0.02, 11}}, {"t0", 1e-7}}), changes);
    Rig rig = open("beamform", params, {frame}, {}, {}, 4);
    for (const std::size_t jobs : {1, 4}) {
      const Signal image = to_signal(rig.run_batch(std::vector<Arrays>(jobs, {noise(frame, 1)}))[0][0]);
      EXPECT_LT(error_db(image, oracle::beamform(to_signal(noise(frame, 1)), frame.shape, params)), -60);
      EXPECT_EQ(Signal(image.begin(), image.begin() + 9), Signal(9));
      EXPECT_EQ(Signal(image.begin() + 27, image.end()), Signal(72));
    }
  }
  expect_right(small({{"z", {0.003, 0.003, 1}}}), frame);
  expect_right(small({{"z", {-0.0021, 0.0021, 4}}, {"f_number", 0}, {"t0", -3e-6}}), {complex64, {8, 60}});
}

TEST_P(Beamform, TinyAndHugeFramesShareABatchWithTheSameRelativeError) {
  const Frame frame{complex64, {16, 83}};
  std::vector<Arrays> jobs;
  for (const double amplitude : {1e-6, 1e9, 1.0, 1e-30, 1e30}) {
    jobs.push_back({noise(frame, 1, amplitude)});
  }
  const auto results = open("beamform", small(), {frame}, {}, {}, 5).run_batch(jobs);
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    EXPECT_LT(error_db(to_signal(results[job][0]), oracle::beamform(to_signal(jobs[job][0]), frame.shape, small())),
              -60);
  }
}

TEST_P(Beamform, OneLoudEchoInSilenceOrFaintNoiseIsKept) {
  const Frame frame{complex64, {16, 83}};
  Rig rig = open("beamform", small(), {frame}, {}, {}, 4);
  for (const double loud : {1e12, 1.0}) {
    std::vector<Arrays> jobs;
    for (const double floor : {0.0, 1e-9, 1e-3, loud}) {
      jobs.push_back({noise(frame, 1, floor)});
      jobs.back()[0].values<std::complex<float>>()[8 * 83 + 49] = static_cast<float>(loud);
    }
    const auto results = rig.run_batch(jobs);
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      const Signal answer = oracle::beamform(to_signal(jobs[job][0]), frame.shape, small());
      EXPECT_LT(error_db(to_signal(results[job][0]), answer), -60) << loud << " in job " << job;
    }
  }
}

TEST_P(Beamform, NaNAndInfinityStayInTheirOwnJob) {
  const Array clean = noise({complex64, {16, 83}}, 1);
  const Array bad = to_array(Signal(16 * 83, {NAN, INFINITY}), clean.frame);
  const Signal answer = oracle::beamform(to_signal(clean), clean.frame.shape, small());
  Rig rig = open("beamform", small(), {clean.frame}, {}, {}, 20);
  rig.run_batch(std::vector<Arrays>(20, {bad}));
  EXPECT_LT(error_db(to_signal(rig.run_batch({{bad}, {clean}, {bad}, {bad}})[1][0]), answer), -60);
  EXPECT_LT(error_db(to_signal(rig.run_batch({{clean}, {bad}})[0][0]), answer), -60);
}

TEST_P(Beamform, OutputKnowsWhereItsPixelsLie) {
  const Params params = small({{"x", {-0.002, 0.002, 5}}, {"z", {0.01, 0.02, 3}}});
  const Frame image = run("beamform,bmode", params, {Array(complex64, {4, 9})})[0].frame;
  EXPECT_EQ(image.shape, (Shape{3, 5}));
  EXPECT_THAT(image.geometry.value_or(Geometry()).matrix,
              testing::Pointwise(testing::DoubleNear(1e-12),
                                 {1e-3, 0.0, 0.0, -2e-3, 0.0, 0.0, -1e-3, 0.0, 0.0, 5e-3, 0.0, 0.01}));
  const Frame volume = run("beamform", with(params, {{"y", {0, 0.002, 2}}}), {Array(complex64, {4, 9})})[0].frame;
  EXPECT_EQ(volume.shape, (Shape{3, 2, 5}));
  EXPECT_DOUBLE_EQ(volume.geometry.value_or(Geometry()).spacing(1), 0.002);
}

TEST_P(Beamform, WrongDescriptionsAreRefusedByName) {
  const Frame frame{complex64, {8, 50}};
  EXPECT_THAT(refusal({}, {complex64, {32, 8, 50}}), Mentions("[32, 8, 50]", "[elements, samples]", "one transmit"));
  EXPECT_THAT(refusal({{"angles_deg", {1, 2, 3}}}, frame), Mentions("[3 transmits, elements, samples]"));
  EXPECT_THAT(refusal({{"elements", 50}}, frame), Mentions("8 elements", "50", "layout"));
  EXPECT_THAT(refusal({{"t0", {0, 0}}}, frame), Mentions("t0 has 2 values for 1"));
  EXPECT_THAT(refusal({{"x", {-19, 19, 256}}}, frame), Mentions("x is [-19, 19, 256]", "metres"));
  EXPECT_THAT(refusal({{"z", {0, 0.01, 2.5}}}, frame), Mentions("z is", "whole number"));
  EXPECT_THAT(refusal({{"angles_deg", 0}, {"foci", {0, 0.01}}}, frame), Mentions("angles_deg and foci"));
  EXPECT_THAT(refusal({{"sources", {0, 0.01}}}, frame), Mentions("sources", "behind"));
  EXPECT_THAT(refusal({{"directivity", true}}, frame), Mentions("element_width is missing"));
  EXPECT_THAT(refusal({{"iq_pairs", true}}, frame), Mentions("iq_pairs", "int16"));
  EXPECT_THAT(refusal({}, frame, {{"positions", matrix_positions(3, 3, 1e-3)}}), Mentions("positions", "8 elements"));
  EXPECT_THAT(refusal({}, frame, {{"positions", matrix_positions(4, 2, 3)}}), Mentions("positions", "metres"));
  EXPECT_THAT(refusal({{"elements", 8}}, frame, {{"channel_map", Array::of<int>({8}, {0, 1, 2, 3, 4, 5, 6, 8})}}),
              Mentions("channel_map holds 8", "0 to 7"));
  EXPECT_THAT(error_of([&] {
                open("beamform", small(), {frame}).run({Array(frame)}, {{"x", {0, 0.01, 14}}});
              }),
              Mentions("14", "13"));
}

TEST_P(Beamform, DiskMatchesItsReference) {
  FRAMERING_NEED_DATA(folder, "ultrasound");
  const Array iq = formats::read_array(folder / "disk_iq.npy");
  const Array rf = formats::read_array(folder / "disk_rf.npy");
  const Array answers = formats::read_array(folder / "disk_das.npy");
  const int rows = emulated() ? 4 : 251;
  const int top = (251 - rows) / 2;
  const Params params = with(disk_params(), {{"z", {0.010 + top * 1e-4, 0.010 + (top + rows - 1) * 1e-4, rows}}});
  const auto expect_within = [&](double db, Rig rig, const Array& input) {
    for (const std::size_t count : emulated() ? std::vector{1, 4} : std::vector{1, 2, 31, 32, 33}) {
      std::vector<Arrays> jobs(count);
      for (std::size_t job = 0; job < count; ++job) {
        jobs[job] = {input.slice(job % 2)};
      }
      const auto results = rig.run_batch(jobs);
      for (std::size_t job = 0; job < count; ++job) {
        const Signal all = to_signal(answers.slice(job % 2));
        const Signal answer(all.begin() + 251 * top, all.begin() + 251 * (top + rows));
        EXPECT_LT(error_db(to_signal(results[job][0]), answer), db) << "job " << job << " of " << count;
      }
    }
  };
  expect_within(-60, open("beamform", params, {iq.slice(0).frame}, {}, {}, 33), iq);
  expect_within(-40, open("demodulate,beamform", with(params, {{"bandwidth", 0.15}}), {rf.slice(0).frame}, {}, {}, 33),
                rf);
}

}  // namespace
}  // namespace framering::test
