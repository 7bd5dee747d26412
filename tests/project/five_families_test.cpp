// Five processes, one for each family, share a daemon. Every result is compared with what a CPU daemon gave for that
// input on its own.
#include <deque>
#include <thread>

#include "tests/support/daemon_test.hpp"
#include "tests/support/traffic.hpp"
#include "tools/simulate/distance.hpp"
#include "tools/simulate/registration.hpp"
#include "tools/simulate/stereo.hpp"
#include "tools/simulate/ultrasound.hpp"
#include "tools/simulate/view.hpp"

namespace framering::test {
namespace {

constexpr unsigned inputs_each = 3;

struct Work {
  std::string pipeline;
  Params params;
  /// How far a value may be from the CPU's, and the share of values that may be further.
  double tolerance = 0;
  double stray_share = 0;
  std::vector<std::vector<Array>> jobs{};
  std::map<std::string, Array> resources{};
  std::vector<Array> expected{};
};

std::vector<Work> all_work() {
  Work ultrasound{"demodulate,beamform,bmode", simulate::cyst_phantom().params, 2, 0.005};
  Work view{"view", {{"size", {333, 200}}, {"zoom", 0.4}}, 1};
  Work stereo{"stereo", {{"disparities", 32}, {"fill", true}}, 1.0 / 16, 0.001};
  Work distance{"distance", {}, 1e-3};
  Work registration{"register", {}, 2, 0.001};
  view.resources["lut"] = simulate::random_table(65536, 4);
  const Frame grid = simulate::centred_grid({32, 48, 48}, {4, 4, 4});
  registration.resources["reference"] = simulate::scan_head(grid);
  std::mt19937 random(1);
  for (unsigned seed = 1; seed <= inputs_each; ++seed) {
    // A steered wave taken for a straight one gives another picture.
    ultrasound.jobs.push_back({simulate::cyst_phantom({4.0 * (seed - 1)}).rf});
    view.jobs.push_back({simulate::noise_image(801, 499, seed)});
    const simulate::StereoScene scene = simulate::stereo_scene(200, 150, 32, seed);
    stereo.jobs.push_back({scene.left, scene.right});
    distance.jobs.push_back({simulate::blobs({47, 64, 65}, 4, seed)});
    registration.jobs.push_back({simulate::scan_head(grid, simulate::random_pose(random, 3, 3).about())});
  }
  return {ultrasound, view, stereo, distance, registration};
}

Channel open_for(const Daemon& daemon, const Work& work) {
  Options options{.params = work.params, .slots = 16};
  for (const Array& input : work.jobs[0]) {
    options.inputs.push_back(Input::like(input.frame));
  }
  for (const auto& [name, values] : work.resources) {
    options.resources.push_back(ResourceData::of(name, values));
  }
  return daemon.open(work.pipeline, options);
}

void submit(Channel& channel, const Work& work, std::uint64_t tag) {
  Slot slot = channel.acquire();
  for (std::uint32_t port = 0; port < channel.input_count(); ++port) {
    const Array& input = work.jobs[tag % inputs_each][port];
    std::copy(input.bytes.begin(), input.bytes.end(), slot.input<std::byte>(port).begin());
  }
  channel.submit(std::move(slot), tag);
}

bool agrees(const Work& work, const Array& result, const Array& expected) {
  std::size_t strays = 0;
  visit_real(expected.frame.dtype, [&]<typename T>(T /*zero*/) {
    const auto ours = result.values<T>();
    const auto theirs = expected.values<T>();
    for (std::size_t index = 0; index < std::min(ours.size(), theirs.size()); ++index) {
      strays +=
          std::abs(static_cast<double>(ours[index]) - static_cast<double>(theirs[index])) <= work.tolerance ? 0 : 1;
    }
  });
  return result.frame.shape == expected.frame.shape &&
         static_cast<double>(strays) <= work.stray_share * static_cast<double>(expected.frame.shape.count());
}

using Families = DaemonTest;
FRAMERING_ON_EACH_BACKEND(Families);

TEST_P(Families, AllFiveRunAtOnceAndEveryResultIsRight) {
  std::vector<Work> families = all_work();
  const Daemon reference(Backend::cpu);
  for (Work& work : families) {
    Channel channel = open_for(reference, work);
    for (std::uint64_t tag = 0; tag < inputs_each; ++tag) {
      submit(channel, work, tag);
      work.expected.push_back(channel.wait(patience).copy());
    }
    ASSERT_FALSE(agrees(work, work.expected[0], work.expected[1])) << work.pipeline << " could not show a mix-up";
  }

  start();
  const Scoreboard board;
  std::deque<Process> producers;
  for (const Work& work : families) {
    producers.emplace_back([&, more = board.until_stopped(producers.size())] {
      Channel channel = open_for(daemon(), work);
      const auto check = [&](const Result& result, std::uint64_t tag) {
        if (result.tag() != tag || !agrees(work, result.copy(), work.expected[tag % inputs_each])) {
          throw Error(Code::device, work.pipeline, ": job ", tag, " is wrong");
        }
      };
      return keep_full(
                 channel, more, [&](std::uint64_t tag) { submit(channel, work, tag); }, check) > 0
                 ? 0
                 : 1;
    });
  }
  EXPECT_TRUE(board.all_advance(families.size()));
  std::this_thread::sleep_for(std::chrono::seconds(soak_or(60, 1)));
  board.stop();
  for (std::size_t index = 0; index < families.size(); ++index) {
    EXPECT_EQ(producers[index].wait(), 0) << families[index].pipeline;
    RecordProperty("jobs_" + families[index].pipeline, concat(board.jobs(index)));
  }
}

}  // namespace
}  // namespace framering::test
