// `record` and `replay`.
#include <sys/resource.h>

#include <thread>

#include "tests/diagnostics/diagnostics_test.hpp"
#include "tools/diagnostics/recording.hpp"
#include "tools/diagnostics/script.hpp"

namespace framering::test {
namespace {

using namespace std::chrono_literals;

class Recording : public DiagnosticsTest {
 protected:
  /// Records that many `copy` jobs into "r".
  void record_copies(int frames, std::chrono::milliseconds pause = {}) {
    Channel channel = daemon().open("copy", copy_options());
    const auto recorder = begin({"record", "-o", "r", "--buffer", "1", "--frames", concat(frames)});
    for (int job = 0; job < frames; ++job) {
      round_trip(channel, job);
      std::this_thread::sleep_for(pause);
    }
    ASSERT_EQ(recorder->wait(), 0) << said();
  }

  void expect_copies(const std::string& file, std::int64_t frames, std::size_t words = 8) {
    succeed({"replay", file, "--flat-out", "-o", "out.npy"});
    std::vector<std::uint64_t> expected(frames * words);
    for (std::int64_t job = 0; job < frames; ++job) {
      fill(std::span(expected).subspan(job * words, words), job);
    }
    EXPECT_TRUE(std::ranges::equal(load(path("out.npy")).values<std::uint64_t>(), expected));
  }
};

TEST_P(Recording, ReplayRepeatsStridesLiveParametersAndResourceUpdates) {
  start("[pipeline.screen]\nstages = ['view']\nparams = {size = [8, 2], zoom = 1, filter = 'nearest'}\n");
  const Array table = ramp(uint8, {16, 4});
  Channel channel = daemon().open(
      "screen", {.inputs = {{.dtype = uint8, .shape = {2, 8}, .strides = {-12, 1}, .offset = 15, .buffer_bytes = 40}},
                 .params = {{"edge", "wrap"}},
                 .resources = {ResourceData::of("lut", table)},
                 .name = "viewer"});
  const auto recolour = [&](int row, std::uint32_t colour) {
    channel.update_resource("lut", {uint8, {1, 4}}, &colour, row);
  };
  std::vector<std::byte> results;
  const auto run = [&](int job) {
    Slot slot = channel.acquire();
    std::ranges::generate(slot.input<std::uint8_t>(), [next = job]() mutable { return next++ * 7 % 16; });
    slot.set_offset(15 + job % 3);
    if (job % 2 == 1) {
      slot.set("center", {4.0 + job, 1.0});
    }
    channel.submit(std::move(slot), job);
    std::ranges::copy(channel.wait(patience).copy().bytes, std::back_inserter(results));
  };
  recolour(7, 0x11223344);  // Before the recording, which must start from the changed table.
  run(0);
  results.clear();

  const auto recorder = begin({"record", "viewer", "-o", "r", "--json"});
  for (int job = 0; job < 24; ++job) {
    if (job % 4 == 3) {
      recolour(job % 16, 0x01020304 * job);
    }
    run(job);
  }
  recorder->signal(SIGINT);
  EXPECT_EQ(Json::parse(finish(*recorder).out)["frames"], 24) << said();
  EXPECT_EQ(std::filesystem::status(path("r")).permissions() & std::filesystem::perms::others_all,
            std::filesystem::perms::none);

  // A private daemon has never heard of the pipeline.
  const Outcome replay = finish(
      *launch("framering", {"replay", "r", "--flat-out", "--backend", name_of(GetParam()), "-o", "out.npy", "--json"}));
  ASSERT_EQ(replay.status, 0) << replay.err;
  EXPECT_EQ(Json::parse(replay.out)["recorded"]["resource_updates"], 6);
  EXPECT_EQ(load(path("out.npy")).bytes, results);
  succeed({"replay", "r", "--set", "size=[4,1]", "--frames", "2", "-o", "small.npy"});
  EXPECT_EQ(load(path("small.npy")).frame.shape, (Shape{2, 1, 4, 4}));
}

TEST_P(Recording, ReplayIsNoFasterThanTheRecordedPace) {
  record_copies(4, 100ms);
  Json report = json_of({"replay", "r", "--json"});
  EXPECT_GE(report["recorded"]["seconds"], 0.3);
  EXPECT_GE(report["replayed"]["seconds"], 0.3);
  EXPECT_EQ(report["replayed"]["frames"], 4);
}

TEST_P(Recording, AStoppedRecorderMissesFramesAndCountsEachOne) {
  std::optional<Channel> channel = daemon().open("copy", copy_options(8192));
  const auto recorder = begin({"record", "-o", "r", "--buffer", "1"});
  recorder->signal(SIGSTOP);
  stream_copies(*channel, [](std::uint64_t jobs) { return jobs < 100; });
  channel.reset();
  recorder->signal(SIGCONT);
  EXPECT_THAT(finish(*recorder).out, Mentions("Recorded 15 frames", "missed 85"));
  EXPECT_EQ(json_of({"replay", "r", "--info", "--json"})["recorded"]["missed"], 85);
  expect_copies("r", 15, 8192);
}

TEST_P(Recording, EndsBeforeAResourceUpdateThatItLost) {
  const Array image(uint8, {1024, 1024});
  Channel channel =
      daemon().open("view", {.params = {{"size", {8, 8}}}, .resources = {ResourceData::of("image", image)}});
  const auto recorder = begin({"record", "-o", "r", "--buffer", "1"});
  for (int job = 0; job < 2; ++job) {
    channel.submit(channel.acquire());
    channel.wait(patience);
    channel.update_resource("image", image);
  }
  EXPECT_EQ(recorder->wait(), 1);
  EXPECT_THAT(said(), Mentions("resource update found no room"));
  EXPECT_EQ(json_of({"replay", "r", "--json"})["replayed"]["frames"], 1);
}

TEST_P(Recording, AFullDiskLeavesWholeFrames) {
  Channel channel = daemon().open("copy", copy_options(128));
  const auto recorder = begin({"record", "-o", "r", "--buffer", "1"});
  const rlimit room{7000, 7000};
  ASSERT_EQ(prlimit(recorder->pid(), RLIMIT_FSIZE, &room, nullptr), 0);
  stream_copies(channel, [](std::uint64_t jobs) { return jobs < 20; });
  EXPECT_EQ(recorder->wait(), 1);
  EXPECT_THAT(said(), Mentions("cannot write", "holds the first 5 frames"));
  expect_copies("r", 5, 128);
}

TEST_P(Recording, AKilledRecorderLeavesItsFramesAndTheChannelGoesOn) {
  Channel channel = daemon().open("copy", copy_options());
  const auto recorder = begin({"record", "-o", "r", "--buffer", "1"});
  stream_copies(channel, [](std::uint64_t jobs) { return jobs < 9; });
  ASSERT_TRUE(eventually([&] { return cli::Script(path("r")).frames == 9; }));
  recorder->signal(SIGKILL);
  stream_copies(channel, [](std::uint64_t jobs) { return jobs < 100; });
  EXPECT_THAT(framering({"replay", "r", "--info"}).err, Mentions("cut short"));
  expect_copies("r", 9);
}

TEST_P(Recording, OpensUpToTheLastWholeFrameWhereverItIsCutOrDamaged) {
  record_copies(3);
  const std::string whole = read_file(path("r"));
  constexpr std::size_t frame_bytes = 16 + 120 + 64;
  const std::size_t first_frame = 16 + 16 + cli::RecordingFile(path("r")).records()[0].content.size();
  for (std::size_t length = 0; length < whole.size(); ++length) {
    std::string flipped = whole;
    flipped[length] ^= 0x40;
    for (const std::string& bytes : {whole.substr(0, length), length < 16 ? "" : flipped}) {
      std::filesystem::remove(path("cut"));  // Overwriting makes some file systems flush.
      const std::string file = put("cut", bytes);
      if (length < first_frame) {
        EXPECT_THROW(cli::Script{file}, Error) << length;
      } else {
        EXPECT_EQ(cli::Script(file).frames, std::min<std::size_t>((length - first_frame) / frame_bytes, 3)) << length;
      }
    }
  }
  put("zeros", whole.substr(0, first_frame + 2 * frame_bytes) + std::string(4096, '\0'));
  expect_copies("zeros", 2);
}

TEST_P(Recording, BadRequestsAndFilesAreNamed) {
  EXPECT_THAT(fail({"record", "-o", "r"}), Mentions("no open channel"));
  record_copies(1);
  const std::string whole = read_file(path("r"));
  const Channel first = daemon().open("copy", copy_options());
  const Channel second = daemon().open("copy", copy_options(1 << 18));
  EXPECT_THAT(fail({"record", "copy", "-o", "s"}), Mentions("several channels", "2 (\"copy\"", "3 (\"copy\""));
  EXPECT_THAT(fail({"record", "2", "-o", "r"}), Mentions("exists", "--force"));
  EXPECT_THAT(fail({"record", "3", "-o", "r", "--force", "--buffer", "1"}, 2), Mentions("one frame needs 3"));
  EXPECT_EQ(read_file(path("r")), whole);

  EXPECT_THAT(fail({"replay", put("text", "not a recording at all")}), Mentions("is not a recording"));
  EXPECT_THAT(fail({"replay", put("newer", std::string(whole).replace(8, 1, "\2"))}), Mentions("version 2", "upgrade"));
  {
    cli::RecordingWriter odd(path("odd"), false);
    odd.write(wire::RecordKind::description, cli::RecordingFile(path("r")).records()[0].text());
    odd.write(static_cast<wire::RecordKind>(99), "a later version's record");
    EXPECT_EQ(cli::Script(path("odd")).frames, 0U);
    odd.write(wire::RecordKind::job, cli::RecordingFile(path("r")).records()[1].content.first(150));
  }
  EXPECT_THAT(fail({"replay", "odd"}), Mentions("is damaged", "a frame has 30 bytes"));
}

FRAMERING_ON_EACH_BACKEND(Recording);

}  // namespace
}  // namespace framering::test
