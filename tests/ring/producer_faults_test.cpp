// Producers that die, stop, fork or break the protocol. None of it may cost another producer a frame.
#include <fcntl.h>
#include <sys/mman.h>

#include <deque>
#include <random>
#include <thread>

#include "ipc/wire/wake.hpp"
#include "tests/support/daemon_test.hpp"
#include "tests/support/traffic.hpp"

namespace framering::test {
namespace {

/// A checked stream runs beside every test, and the daemon must hold nothing more afterwards than before.
class BadProducer : public DaemonTest {
 protected:
  void SetUp() override {
    DaemonTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) {
      return;
    }
    idle_ = idle_holdings(daemon());
    bystander_.emplace([this] { return stream_views(daemon().socket(), board.until_stopped(0)) > 0 ? 0 : 1; });
    ASSERT_TRUE(board.all_advance(1));
  }

  void TearDown() override {
    if (bystander_) {
      EXPECT_TRUE(board.all_advance(1));
      board.stop();
      EXPECT_EQ(bystander_->wait(), 0);
      EXPECT_EQ(holdings_once_settled(daemon(), idle_), idle_);
    }
    DaemonTest::TearDown();
  }

  int stream_for_ever(std::size_t producer) {
    Channel channel = daemon().open("copy", copy_options(20'000, 8));
    stream_copies(channel, board.until_stopped(producer));
    return 0;
  }

  void signal_bystander(int number) const { bystander_->signal(number); }

  bool channels_become(std::size_t count) {
    return eventually([&] { return status_of(daemon())["quotas"]["channels"]["used"] == count; });
  }

  Scoreboard board;

 private:
  std::string idle_;
  std::optional<Process> bystander_;
};
FRAMERING_ON_EACH_BACKEND(BadProducer);

TEST_P(BadProducer, KilledStoppedAndResumedAtRandomFreesAllItHeld) {
  std::minstd_rand random(3);
  std::array<std::optional<Process>, 4> victims;
  for (std::uint64_t round = 0; round < soak_or(1000, 60); ++round) {
    const std::size_t which = random() % victims.size();
    if (const auto action = random() % 3; action == 0 || !victims[which]) {
      ASSERT_FALSE(victims[which] && victims[which]->status()) << "a producer failed by itself";
      victims[which].emplace([&] { return stream_for_ever(1 + which); });
    } else {
      victims[which]->signal(action == 1 ? SIGSTOP : SIGCONT);
    }
    // Short pauses hit a producer while it opens, and long ones while it streams.
    std::this_thread::sleep_for(std::chrono::microseconds(random() % (round % 2 == 0 ? 1000 : 10'000)));
  }
}

TEST_P(BadProducer, StoppedWithAFullRingHoldsUpNobodyAndResumes) {
  Process stopped([&] { return stream_for_ever(1); });
  ASSERT_TRUE(board.all_advance(2));
  stopped.signal(SIGSTOP);
  EXPECT_TRUE(board.all_advance(1));
  stopped.signal(SIGCONT);
  EXPECT_TRUE(board.all_advance(2));
}

TEST_P(BadProducer, AForkedChildGetsAnErrorAndItsCloseHarmsNothing) {
  Channel channel = daemon().open("copy", copy_options());
  Process child([&] {
    std::uint32_t slot = 0;
    const bool refused = framering_acquire(channel.get(), 0, &slot) == FRAMERING_MISUSE &&
                         std::string_view(framering_last_error()).find("fork") != std::string_view::npos;
    framering_cancel(channel.get());
    framering_close(channel.get());
    return refused ? 0 : 1;
  });
  EXPECT_EQ(child.wait(), 0);
  round_trip(channel);
}

TEST_P(BadProducer, AChildThatOutlivesItsParentDoesNotKeepTheChannel) {
  std::array<int, 2> pipe_ends{};
  ASSERT_EQ(pipe(pipe_ends.data()), 0);
  const Fd read_end(pipe_ends[0]);
  Fd child_lives(pipe_ends[1]);
  Process parent([&] {
    child_lives = Fd();
    Channel channel = daemon().open("copy", copy_options());
    round_trip(channel);
    char byte = 0;
    _exit(fork() == 0 ? static_cast<int>(read(read_end.get(), &byte, 1)) : 0);
    return 1;
  });
  EXPECT_EQ(parent.wait(), 0);
  EXPECT_TRUE(channels_become(1));
}

TEST_P(BadProducer, AWrongDescriptorFailsThatJobAndTouchesNothingElse) {
  RawProducer producer(daemon().socket(), 32, 2);
  producer.attach();
  std::byte* outputs = producer.layout.outputs[0].item(producer.memory.data(), 0);
  std::memset(producer.layout.inputs[0].item(producer.memory.data(), 0), 7, 512);
  const std::vector<std::pair<std::uint32_t, wire::InputRef>> wrong{{2, {0, 0, 0}}, {UINT32_MAX, {0, 0, 0}},
                                                                    {0, {0, 2, 0}}, {0, {1, 0, 0}},
                                                                    {0, {0, 0, 1}}, {0, {0, 1, UINT64_MAX - 255}}};
  for (std::uint64_t job = 0; job < wrong.size(); ++job) {
    producer.submit(wrong[job].first, wrong[job].second);
    EXPECT_EQ(producer.await_completion(job).code, Code::invalid) << job;
  }
  EXPECT_EQ(std::count(outputs, outputs + 512, std::byte{0}), 512);
  producer.submit(1, {0, 0, 0});
  EXPECT_EQ(producer.await_completion(wrong.size()).code, Code::ok);
  EXPECT_EQ(std::count(outputs + 256, outputs + 512, std::byte{7}), 256);
}

TEST_P(BadProducer, AnOffsetThatChangesAfterItWasCheckedIsNeverUsed) {
  RawProducer producer(daemon().socket(), 32, 1);
  producer.attach();
  std::byte* output = producer.layout.outputs[0].item(producer.memory.data(), 0);
  std::memset(producer.layout.inputs[0].item(producer.memory.data(), 0), 7, 256);
  const Process meddler([&] {
    std::byte* entry = producer.layout.submissions.entry(producer.memory.data(), 0);
    volatile std::uint64_t& offset = reinterpret_cast<wire::InputRef*>(entry + sizeof(wire::Submission))->offset;
    for (std::uint64_t flip = 0;; ++flip) {
      offset = flip % 2 << 40U;
    }
    return 0;
  });
  for (std::uint64_t job = 0; job < 300; ++job) {
    std::memset(output, 0, 256);
    producer.submit(0, {0, 0, 0});
    const bool ran = producer.await_completion(job).code == Code::ok;
    ASSERT_EQ(std::count(output, output + 256, ran ? std::byte{7} : std::byte{0}), 256);
  }
}

TEST_P(BadProducer, RandomBytesOverTheWholeMappingCloseOnlyThatChannel) {
  std::mt19937_64 random(4);
  for (int round = 0; round < 20; ++round) {
    RawProducer producer(daemon().socket(), 512, 8);
    producer.attach();
    producer.submit(0, {0, 0, 0});
    auto* words = reinterpret_cast<std::uint64_t*>(producer.memory.data());
    std::generate_n(words, producer.memory.size() / sizeof *words, std::ref(random));
    wire::send_wake(producer.wake.get());
    EXPECT_THAT(producer.await_expulsion(), Mentions("the daemon closed the channel", "submission"));
  }
}

TEST_P(BadProducer, AHolePunchedUnderTheDaemonHarmsOnlyItsMaker) {
  RawProducer producer(daemon().socket(), 4096, 4);
  producer.attach();
  producer.submit(0, {0, 0, 0});
  ASSERT_EQ(producer.await_completion(0).code, Code::ok);
  EXPECT_NE(ftruncate(producer.memory.fd(), 0), 0);
  ASSERT_EQ(fallocate(producer.memory.fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                      static_cast<off_t>(producer.memory.size())),
            0);
  wire::send_wake(producer.wake.get());
  EXPECT_THAT(producer.await_expulsion(), Mentions("submission counter"));
}

TEST_P(BadProducer, MemoryThatIsUnsealedOrShortIsRefused) {
  const auto refusal = [&](int memory) {
    const RawProducer producer(daemon().socket(), 4096, 4);
    return error_of([&] { ask(producer.control, {{"type", "attach"}}, {&memory, 1}); });
  };
  const Fd unsealed(memfd_create("unsealed", MFD_ALLOW_SEALING));
  ASSERT_EQ(ftruncate(unsealed.get(), 1 << 20), 0);
  EXPECT_THAT(refusal(unsealed.get()), Mentions("F_SEAL_SHRINK"));
  EXPECT_THAT(refusal(SealedMemory("short", 4096).fd()), Mentions("has 4096 bytes"));
  EXPECT_THAT(refusal(SealedMemory("blank", 1 << 20).fd()), Mentions("header"));
}

TEST_P(BadProducer, MalformedMessagesGetAnError) {
  for (const std::string& text :
       {std::string("{"), std::string("[1]"), std::string("\xff\xfe"), std::string(50'000, '['),
        std::string(150'000, ' '), std::string(R"({"type": 5})"), std::string(R"({"type": "open"})"),
        std::string(R"({"type": "attach"})"), std::string(R"({"type": "fetch"})"),
        std::string(R"({"type": "open", "pipeline": "copy", "inputs": [{"dtype": "uint8", "shape": [-1]}]})")}) {
    const Fd control = wire::connect_to_daemon(daemon().socket());
    ASSERT_GT(send(control.get(), text.data(), text.size(), MSG_NOSIGNAL), 0);
    EXPECT_THAT(error_of([&] { wire::await_reply(control.get(), 60'000'000'000); }),
                testing::Not(testing::AnyOf(Mentions("did not answer"), Mentions("connection was closed"))));
  }
}

TEST_P(BadProducer, EndlessRequestsOrWakeUpsEndTheConnection) {
  const auto flood_is_cut_off = [](int socket, std::string_view text) {
    const Deadline deadline(60'000'000'000);
    while (!deadline.passed() &&
           (send(socket, text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT) > 0 || errno == EAGAIN)) {
      sched_yield();
    }
    return errno == EPIPE || errno == ECONNRESET;
  };
  EXPECT_TRUE(flood_is_cut_off(wire::connect_to_daemon(daemon().socket()).get(), R"({"type": "describe"})"));
  RawProducer producer(daemon().socket(), 8, 2);
  producer.attach();
  // A lane that never sleeps reads no wake-ups, so there a flood costs nothing and may go on.
  signal_bystander(SIGSTOP);
  EXPECT_TRUE(flood_is_cut_off(producer.wake.get(), "x"));
  signal_bystander(SIGCONT);
}

TEST_P(BadProducer, OneThatNeverReadsItsWakeUpsCannotBlockTheDaemon) {
  RawProducer producer(daemon().socket(), 8, 1);
  producer.attach();
  for (std::uint64_t job = 0; job < 1000; ++job) {  // A socket holds about 300.
    producer.header().client_sleeps = 1;
    producer.submit(0, {0, 0, 0});
    ASSERT_EQ(producer.await_completion(job).code, Code::ok);
  }
}

}  // namespace
}  // namespace framering::test
