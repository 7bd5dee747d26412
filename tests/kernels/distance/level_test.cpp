// Distances to a level set, and what the plan takes and refuses.
#include "tests/kernels/distance/fixture.hpp"

namespace framering::test {
namespace {

using simulate::sampled;
using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;

const Params level_set{{"surface", "level"}, {"invert", true}};

Params with(Params params, const Params& more) {
  params.insert(more.begin(), more.end());
  return params;
}

using DistanceLevel = DistanceTest;
FRAMERING_ON_EACH_BACKEND(DistanceLevel);

TEST_P(DistanceLevel, ASmoothFieldThatCrossesZeroOnASphereBecomesItsDistance) {
  struct Case {
    Shape shape;
    std::array<double, 3> step;
    double radius;
  };
  for (const Case& sphere : {Case{{41, 40, 43}, {1, 1, 1}, 12.3}, Case{{41, 40, 43}, {1, 1, 1}, 4.6},
                             Case{{30, 40, 53}, {0.6, 0.8, 1}, 9.1}, Case{{120, 131}, {1, 1, 0}, 37.7}}) {
    const auto from_centre = [&](int x, int y, int z) {
      const auto& [shape, step, radius] = sphere;
      return std::hypot((x - 0.47 * shape[-1]) * step[0], (y - 0.51 * shape[-2]) * step[1],
                        (z - 0.49 * shape[0]) * step[2]);
    };
    Array field = sampled<float>(sphere.shape, [&](int x, int y, int z) {
      return (std::pow(from_centre(x, y, z), 2) - std::pow(sphere.radius, 2)) * (2 + std::sin(0.1 * x + 0.07 * y));
    });
    field.frame.geometry = Geometry::from_spacing(sphere.step[0], sphere.step[1], sphere.step[2]);
    const std::vector<float> right = floats_of(
        sampled<float>(sphere.shape, [&](int x, int y, int z) { return from_centre(x, y, z) - sphere.radius; }));
    const std::vector<float> result = floats_of(run("distance", level_set, {field})[0]);
    double sum = 0;
    double worst = 0;
    for (std::size_t voxel = 0; voxel < right.size(); ++voxel) {
      const double error = std::abs(result[voxel] - right[voxel]);
      sum += error;
      worst = std::max(worst, error);
      ASSERT_GE(result[voxel] * right[voxel], 0) << "the sign changed at " << voxel;
    }
    const double mean = sum / static_cast<double>(right.size());
    RecordProperty(concat("radius_", sphere.radius), concat("mean ", mean, " worst ", worst));
    EXPECT_LT(mean, 0.1) << sphere.radius;
    EXPECT_LT(worst, 0.75) << sphere.radius;
  }
}

TEST_P(DistanceLevel, APlaneIsFoundExactlyWhateverTheFieldsScale) {
  for (const double scale : {1e-20, 1.0, 1e20}) {
    const Array field = sampled<double>({6, 3, 3}, [&](int, int, int z) { return (z - 1.25) * scale; });
    const Params params = with(level_set, {{"threshold", scale}, {"spacing", {1, 1, 2}}});
    EXPECT_THAT(floats_of(run("distance", params, {field})[0]),
                testing::Pointwise(FloatNear(1e-5F), floats_of(sampled<float>(field.frame.shape, [](int, int, int z) {
                                     return 2 * (z - 2.25);
                                   }))));
  }
}

TEST_P(DistanceLevel, ASheetOneVoxelThickHasTwoFaces) {
  const Array field = Array::of<float>({1, 5}, {9, 3, -1, 1, 9});
  EXPECT_THAT(floats_of(run("distance", level_set, {field})[0]), ElementsAre(1.75, 0.75, -0.25, 0.5, 1.5));
}

TEST_P(DistanceLevel, BorderSignAndNearestApply) {
  const Array field = Array::of<float>({1, 7}, {-9, -7, -5, -3, -1, 3, 7});
  const Params params = with(level_set, {{"border", "outside"}, {"spacing", {1, 100}}});
  const Arrays results = run("distance", params, {field}, {}, {"distance.distance", "distance.nearest"});
  EXPECT_THAT(floats_of(results[0]), ElementsAre(-0.5, -1.5, FloatNear(-2.25, 1e-5), FloatNear(-1.25, 1e-5),
                                                 FloatNear(-0.25, 1e-5), FloatNear(0.75, 1e-5), FloatNear(1.75, 1e-5)));
  EXPECT_THAT(ints_of(results[1]), ElementsAre(-1, -1, 5, 5, 5, 4, 4));
  EXPECT_EQ(run("distance", params, {field}, {}, {"distance.nearest"})[0].bytes, results[1].bytes);
  EXPECT_THAT(floats_of(run("distance", with(level_set, {{"signed", false}}), {field})[0]),
              ElementsAre(0, 0, 0, 0, 0, 0.75, 1.75));
}

TEST_P(DistanceLevel, ABandOnlyClamps) {
  // Unrelated steps leave no ties for the nearest voxel.
  const Params params = with(level_set, {{"spacing", {1, 1.1371, 0.8713}}});
  const Array field = simulate::smooth_field({35, 37, 20}, 2, 4);
  std::vector<float> clamped = floats_of(run("distance", params, {field})[0]);
  for (float& distance : clamped) {
    distance = std::clamp(distance, -3.0F, 3.0F);
  }
  EXPECT_TRUE(floats_of(run("distance", with(params, {{"max_distance", 3}}), {field})[0]) == clamped);
}

TEST_P(DistanceLevel, WildValuesGiveDistancesNearThoseBetweenCentres) {
  const std::array wild{
      std::numeric_limits<float>::quiet_NaN(), infinity, -infinity, 0.0F, 3e38F, -3e38F, -1e-44F, 1.0F};
  const Array field =
      sampled<float>({9, 10, 11}, [&](int x, int y, int z) { return wild.at((x * x / 3 + y * 5 + z * y) % 8); });
  const std::vector<float> centres = floats_of(run("distance", {{"invert", true}}, {field})[0]);
  EXPECT_THAT(floats_of(run("distance", level_set, {field})[0]), testing::Pointwise(FloatNear(2), centres));
  EXPECT_THAT(floats_of(run("distance", level_set, {Array(float32, {3, 4, 5})})[0]), Each(infinity));
}

class DistancePlan : public DistanceTest {
 protected:
  /// Plans for a card of that memory, and allocates nothing.
  std::string refusal(const Frame& input, const Params& params = {}, const std::vector<std::string>& outputs = {},
                      std::size_t gibibytes = 80) {
    PipelineSpec spec = parse_pipeline("distance");
    spec.params = params;
    spec.outputs = outputs;
    const DeviceInfo card{.backend = GetParam(), .name = "the card", .memory_bytes = gibibytes << 30U};
    return error_of([&] { const Pipeline pipeline(registry, spec, {input}, {}, card); });
  }
};
FRAMERING_ON_EACH_BACKEND(DistancePlan);

TEST_P(DistancePlan, SpacingComesFromTheGeometryUnlessGivenAndOutputsKeepIt) {
  Array mask = Array::of<std::uint8_t>({2, 2, 2}, {1, 0, 0, 0, 0, 0, 0, 0});
  // Turned and mirrored: steps of 5, 12 and 2.
  mask.frame.geometry = Geometry{{3, 0, 1.6, -7, -4, 0, 1.2, 8, 0, -12, 0, 9}};
  const auto steps = [&](const Params& params) {
    const Arrays results = run("distance", params, {mask}, {}, {"distance.distance", "distance.nearest"});
    EXPECT_EQ(results[0].frame, (Frame{float32, mask.frame.shape, mask.frame.geometry}));
    EXPECT_EQ(results[1].frame, (Frame{int32, mask.frame.shape, mask.frame.geometry}));
    const std::vector<float> distances = floats_of(results[0]);
    return std::vector{distances[1], distances[2], distances[4]};
  };
  const auto near = [](const std::vector<float>& right) { return testing::Pointwise(FloatNear(1e-5F), right); };
  EXPECT_THAT(steps({}), near({5, 12, 2}));
  EXPECT_THAT(steps({{"spacing", {1, 2, 3}}}), near({1, 2, 3}));
  EXPECT_THAT(steps({{"spacing", 4}}), near({4, 4, 4}));
}

TEST_P(DistancePlan, WorkingMemoryIsAtMostEightBytesAVoxel) {
  const Frame volume{uint8, {128, 128, 128}};
  // The CPU's threads have a tile each.
  const std::size_t fixed = GetParam() == Backend::cpu ? device().info().processors * (std::size_t{64} << 10U) : 0;
  EXPECT_LE(open("distance", {}, {volume}).working_bytes(), fixed);
  EXPECT_LE(open("distance", {}, {volume}, {}, {"distance.distance", "distance.nearest"}).working_bytes(),
            4 * volume.bytes() + fixed);
  EXPECT_LE(open("distance", level_set, {volume}).working_bytes(), 8 * volume.bytes() + fixed);
}

TEST_P(DistancePlan, AVolumeTooLargeIsRefusedWithTheNumbers) {
  EXPECT_THAT(refusal({uint8, {2048, 2048, 2048}}, {}, {}, 24), Mentions("[2048, 2048, 2048]", "40 GiB", "24 GiB"));
  EXPECT_THAT(refusal({uint8, {513, 2048, 2048}}, {}, {"distance.nearest"}),
              Mentions("2151677952", "nearest", "2147483648"));
  EXPECT_THAT(refusal({uint8, {1024, 2048, 2048}}, level_set), Mentions("4294967296", "level", "4294967295"));
  EXPECT_THAT(refusal({uint8, {4, 2049, 4}}), Mentions("[4, 2049, 4]", "2048"));
  EXPECT_THAT(refusal({uint8, {4, 32769}}), Mentions("[4, 32769]", "32768"));
}

TEST_P(DistancePlan, ParametersThatCannotHoldAreRefused) {
  const Frame volume{uint8, {4, 4, 4}};
  EXPECT_THAT(refusal(volume, {{"spacing", {1, 2}}}), Mentions("spacing", "[x, y, z]"));
  EXPECT_THAT(refusal(volume, {{"spacing", {1, 0, 1}}}), Mentions("spacing"));
  EXPECT_THAT(refusal(volume, {{"spacing", {1e-4, 1, 1e4}}}), Mentions("0.0001", "10000", "factor"));
  EXPECT_THAT(refusal({uint8, {4, 4, 4}, Geometry::from_spacing(1, 0, 1)}), Mentions("along y", "set spacing"));
  EXPECT_THAT(refusal(volume, {{"max_distance", 0}}), Mentions("max_distance"));
  EXPECT_THAT(refusal(volume, {{"labels", true}, {"surface", "level"}}), Mentions("labels", "level"));
  EXPECT_THAT(refusal(volume, {{"labels", true}, {"threshold", 2}}), Mentions("labels", "threshold"));
  EXPECT_THAT(refusal({complex64, {4, 4}}), Mentions("complex64"));
  EXPECT_THAT(refusal({uint8, {4}}), Mentions("2 or 3 axes"));
}

}  // namespace
}  // namespace framering::test
