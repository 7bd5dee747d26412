// `framering bench`, and the arithmetic behind its figures.
#include <nlohmann/json.hpp>

#include "tests/tools/command_test.hpp"
#include "tools/cli/meter.hpp"

namespace framering::test {
namespace {

using Json = nlohmann::json;

class BenchCommand : public CommandTest {
 protected:
  Json bench(Words words) {
    words.insert(words.begin(), {"bench", "--json", "--seconds", "0.2"});
    return Json::parse(succeed(words));
  }
};
FRAMERING_ON_EACH_BACKEND(BenchCommand);

TEST_P(BenchCommand, ItsFiguresAgreeWithEachOther) {
  put("a.npy", ramp(int16, {8, 100}));
  const Json report = bench({"select", "a.npy", "--set", "range=[0, 2]", "--depth", "1", "--timing"});
  const double rate = report["jobs_per_second"];
  EXPECT_EQ(report["backend"], name_of(GetParam()));
  EXPECT_GT(rate, 0);
  EXPECT_NEAR(report["bytes_per_second"]["up"].get<double>() / rate, 1600, 1e-6);
  EXPECT_NEAR(report["bytes_per_second"]["down"].get<double>() / rate, 400, 1e-6);
  EXPECT_LE(report["latency_us"]["p50"], report["latency_us"]["p99"]);
  EXPECT_LE(report["latency_us"]["p99"], report["latency_us"]["max"]);
  // One at a time, half the jobs cannot each take over twice the mean.
  EXPECT_LE(report["latency_us"]["p50"].get<double>(), 2.02e6 / rate);
  EXPECT_EQ(report["batch_size"], 1);
  EXPECT_EQ(report["timed_batches"], report["jobs"]);
  EXPECT_EQ(report["overlap"]["all_three"], 0);
  EXPECT_GT(report["cpu_percent"]["producers"], 0);
  EXPECT_GT(report["cpu_percent"]["daemon"], 0);
}

TEST_P(BenchCommand, JobsOfTheWarmUpAreNotCounted) {
  const Json report = bench({"copy", "--shape", "64", "--rate", "100", "--warmup", "1"});
  EXPECT_GT(report["jobs"], 0);
  EXPECT_LT(report["jobs"], 100) << "20 are due in the measurement, and 100 before it";
}

TEST_P(BenchCommand, EachProducerHasAShare) {
  const Json report = bench({"copy", "--shape", "32,32", "--dtype", "float32", "--producers", "3", "--wait", "hybrid"});
  ASSERT_EQ(report["producers"].size(), 3U);
  double shares = 0;
  for (const Json& producer : report["producers"]) {
    EXPECT_GT(producer["jobs"], 0);
    shares += producer["share"].get<double>();
  }
  EXPECT_NEAR(shares, 1, 1e-9);
}

TEST_P(BenchCommand, JobsTakeALiveParametersValuesInTurn) {
  put("a.npy", ramp(uint8, {8, 8}));
  const Json report = bench({"view", "--resource", "image=a.npy", "--live", "size=[8, 8]", "--live", "size=[2, 2]"});
  const double mean_bytes = report["bytes_per_second"]["down"].get<double>() / report["jobs_per_second"].get<double>();
  EXPECT_NEAR(mean_bytes, (256 + 16) / 2.0, 121 / report["jobs"].get<double>());
  EXPECT_THAT(fail({"bench", "view", "a.npy", "--live", "zoom=-1"}), Mentions("job 0", "zoom"));
}

TEST_P(BenchCommand, PrintsForPeopleToo) {
  EXPECT_THAT(succeed({"bench", "copy", "--shape", "4096", "--seconds", "0.05"}),
              Mentions("jobs a second", "p99", "GB/s up", "of a core"));
}

TEST(Histogram, QuantilesAreWithinABucketAndNeverTooLow) {
  cli::Histogram low;
  cli::Histogram high;
  for (std::int64_t us = 1; us <= 1000; ++us) {
    (us <= 300 ? low : high).add(us * 1000);
  }
  low.merge(high);
  for (const double fraction : {0.001, 0.5, 0.99}) {
    EXPECT_GE(low.quantile_us(fraction), 1000 * fraction);
    EXPECT_LE(low.quantile_us(fraction), 1008 * fraction);
  }
  EXPECT_EQ(low.quantile_us(1), 1000);
  low.add(INT64_MAX);
  EXPECT_GT(low.quantile_us(1), 9e15);
}

TEST(Overlap, CountsOnlyPhasesThatRunTogether) {
  const auto batches = [](std::int64_t period) {
    std::vector<cli::BatchPhases> all;
    for (std::int64_t start = 0; start < 3 * period; start += period) {
      all.push_back({{start, start + 10, start + 20}, {10, 10, 10}});
    }
    return all;
  };
  const cli::Overlap pipelined(batches(10));
  EXPECT_DOUBLE_EQ(pipelined.all_three, 0.2);
  EXPECT_DOUBLE_EQ(pipelined.two_or_more, 0.6);
  EXPECT_DOUBLE_EQ(pipelined.batches_with_all_three, 1.0 / 3);
  const cli::Overlap in_turn(batches(30));
  EXPECT_EQ(in_turn.two_or_more + in_turn.batches_with_all_three, 0);
}

}  // namespace
}  // namespace framering::test
