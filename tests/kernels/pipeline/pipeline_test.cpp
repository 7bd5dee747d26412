// Planning: names, parameters, branches and live values.
#include "tests/support/kernel_test.hpp"

namespace framering::test {
namespace {

/// Writes `count` copies of `gain` * `rate`, and hands on half its `rate`.
class Probe final : public Plan, public Runner {
 public:
  explicit Probe(PlanContext& context) : rate_(context.real("rate")) { context.hand_on("rate", rate_ / 2); }
  Status update(const Update& update) override {
    gain_ = update.live_number("gain");
    count_ = static_cast<std::int64_t>(update.live_number("count"));
    update.outputs[0] = {float64, {count_}};
    return {};
  }
  void run(const Batch& batch) override {
    std::fill_n(batch.outputs[0].job<double>(0), count_, gain_ * rate_);
    batch.faults[0] = gain_ == 13 ? 1 : 0;
  }
  [[nodiscard]] const char* describe_fault(std::uint32_t /*code*/) const override { return "unlucky"; }
  std::unique_ptr<Runner> cpu(Setup& /*setup*/) override { return std::make_unique<Forward>(*this); }
  std::unique_ptr<Runner> cuda(Setup& /*setup*/) override { return nullptr; }

 private:
  struct Forward final : Runner {
    explicit Forward(Runner& runner) : target(runner) {}
    void run(const Batch& batch) override { target.run(batch); }
    Runner& target;
  };

  double rate_;
  double gain_ = 0;
  std::int64_t count_ = 0;
};

class Planning : public testing::Test {
 protected:
  Planning() {
    basic::add_kernels(registry_);
    registry_.add({.name = "probe",
                   .inputs = {{"signal", "a vector", {float64}, {1}}},
                   .outputs = {{"image", ""}},
                   .params = {Param::real("rate", "sampling rate").in("Hz").above(0).required(),
                              Param::real("gain", "gain").between(0, 100).by_default(1).live(),
                              Param::integer("count", "length").at_least(1).by_default(4).live(),
                              Param::choice("mode", {"fast", "exact"}, "method")},
                   .plan = make_plan<Probe>});
  }

  Rig open(const PipelineSpec& spec, const Frame& input = {float64, {3}}) {
    return {device_for(Backend::cpu), registry_, spec, {input}};
  }
  std::vector<double> first_values(const PipelineSpec& spec) {
    std::vector<double> values;
    for (const Array& output : open(spec).run({signal})) {
      values.push_back(output.values<double>()[0]);
    }
    return values;
  }
  std::string refusal(const Params& params, const Frame& input = {float64, {3}}) {
    return error_of([&] { open({"p", {{"probe"}}, {}, params}, input); });
  }

  const Array signal = Array::of<double>({3}, {7, 8, 9});

 private:
  Registry registry_;
};

using testing::ElementsAre;

TEST_F(Planning, OnlyAnAddressedKeyOverridesAHandedOnValue) {
  PipelineSpec spec{"p", {{"probe"}, {"copy"}, {"probe"}}, {}, {{"rate", 8}}, {"probe", "probe2"}};
  EXPECT_THAT(first_values(spec), ElementsAre(8, 4));
  spec.defaults = {{"probe2.rate", 3}};
  EXPECT_THAT(first_values(spec), ElementsAre(8, 3));
}

TEST_F(Planning, TheProducerWinsOverTheConfiguration) {
  EXPECT_THAT(first_values({"p", {{"probe"}}, {{"rate", 1}, {"probe.gain", 2}}, {{"gain", 5}}}), ElementsAre(5));
}

TEST_F(Planning, BranchesReadEarlierStagesAndUnwantedOnesAreNotPlanned) {
  PipelineSpec spec{"p", {{"copy"}, {"probe"}, {"select", "tail", {"copy"}}}, {}, {{"range", {2, 1}}}};
  EXPECT_THAT(first_values(spec), ElementsAre(9));
  EXPECT_EQ(open(spec).pipeline().stages().size(), 2U);
}

TEST_F(Planning, LiveValuesApplyToOneJob) {
  Rig rig = open({"p", {{"probe"}, {"copy"}}, {}, {{"rate", 2}}});
  const Array changed = rig.run({signal}, {{"gain", 3}, {"count", 2}})[0];
  EXPECT_EQ(changed.bytes, Array::of<double>({2}, {6, 6}).bytes);
  EXPECT_EQ(rig.run({signal})[0].bytes, Array::of<double>({4}, {2, 2, 2, 2}).bytes);
}

TEST_F(Planning, ABadLiveValueFailsOnlyItsJob) {
  Rig rig = open({"p", {{"probe"}}, {}, {{"rate", 2}}});
  EXPECT_THAT(error_of([&] { rig.run({signal}, {{"gain", NAN}}); }), Mentions("probe.gain", "from 0 to 100"));
  EXPECT_THAT(error_of([&] { rig.run({signal}, {{"count", 5}}); }), Mentions("would hold 5", "1 to 4"));
  EXPECT_THAT(error_of([&] { rig.run({signal}, {{"gain", 13}}); }), Mentions("probe: unlucky"));
  EXPECT_EQ(rig.run({signal})[0].values<double>()[0], 2);
}

TEST_F(Planning, ErrorsNameTheThingAndWhatIsAllowed) {
  EXPECT_THAT(refusal({}), Mentions("pipeline \"p\"", "rate is missing", "above 0 Hz"));
  EXPECT_THAT(refusal({{"rate", -1}}), Mentions("probe.rate is -1", "above 0 Hz"));
  EXPECT_THAT(refusal({{"gian", 1}}), Mentions("\"gian\"", "nearest known name is \"gain\""));
  EXPECT_THAT(refusal({{"mode", "slow\n"}}), Mentions("slow\\x0a", "\"fast\" or \"exact\""));
  EXPECT_THAT(refusal({{"count", 1.5}}), Mentions("1.5", "whole number"));
  EXPECT_THAT(refusal({{"rate", 1}}, {int16, {3}}), Mentions("int16", "must be float64"));
  EXPECT_THAT(refusal({{"rate", 1}}, {float64, {3, 2}}), Mentions("[3, 2]", "1 axes"));
  EXPECT_THAT(refusal({{"rate", 1}}, {float64, {0}}), Mentions("[0]", "1 to"));
  EXPECT_THAT(error_of([&] { open(parse_pipeline("copy,prob")); }), Mentions("\"prob\"", "\"probe\""));
  EXPECT_THAT(error_of([&] { open({"p", {{"copy"}}, {}, {}, {"depth"}}); }), Mentions("\"depth\"", "copy.image"));
}

TEST_F(Planning, AShapeWhoseSizeOverflowsIsRefused) {
  const std::int64_t huge = Shape::max_extent;
  EXPECT_THAT(error_of([&] { open(parse_pipeline("copy"), {float64, {huge, huge, huge}}); }), Mentions("limit of"));
}

}  // namespace
}  // namespace framering::test
