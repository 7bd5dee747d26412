// `status`, `top`, `doctor` and `trace`.
#include <grp.h>
#include <pty.h>
#include <sys/stat.h>

#include "tests/diagnostics/diagnostics_test.hpp"
#include "tools/diagnostics/machine.hpp"

namespace framering::test {
namespace {

using testing::Not;

class Telemetry : public DiagnosticsTest {};
class WithoutDaemon : public LoneCommandTest {};

TEST_P(Telemetry, CountsEachChannelPipelineAndStage) {
  start("[pipeline.twice]\nstages = ['copy', 'copy']\ndeadline_us = 1\n");
  Options options = copy_options(100'000);  // A small frame can meet even that deadline.
  options.time_every_batch = true;
  Channel first = daemon().open("twice", options);
  stream_copies(first, [](std::uint64_t jobs) { return jobs < 40; });
  Channel second = daemon().open("twice", options);
  round_trip(second);
  status_after(41);

  Json status = json_of({"status", "--json"});
  EXPECT_EQ(status["healthy"], true);
  EXPECT_EQ(status["gpu"].is_null(), GetParam() == Backend::cpu);
  Json& channel = status["channels"][0];
  EXPECT_EQ(channel["jobs"], 40);
  EXPECT_EQ(channel["pid"], getpid());
  EXPECT_GE(channel["queue_depth"], channel["batch_size"]);
  EXPECT_DOUBLE_EQ(channel["batch_size"], 40 / channel["batches"].get<double>());
  Json& pipeline = status["pipelines"][0];
  EXPECT_EQ(pipeline["channels"], 2);
  EXPECT_EQ(pipeline["late"], 41);
  EXPECT_EQ(pipeline["uploaded_bytes"], 41 * 800'000);
  EXPECT_EQ(pipeline["downloaded_bytes"], 41 * 800'000);
  for (const char* phase : {"queue", "total"}) {
    EXPECT_EQ(pipeline["time_us"][phase]["count"], 41);
  }
  for (const char* phase : {"upload", "compute", "download"}) {
    EXPECT_EQ(pipeline["time_us"][phase]["count"], pipeline["batches"]);
  }
  EXPECT_EQ(pipeline["stages"][1]["name"], "copy2");
  EXPECT_EQ(pipeline["stages"][1]["time_us"]["count"], pipeline["batches"]);
}

TEST_P(Telemetry, LatencyIsWhatTheProducerSaw) {
  Channel channel = daemon().open("copy", copy_options());
  submit_filled(channel, 1);
  const double total_us = static_cast<double>(channel.wait(patience).timing().total().count()) / 1000;
  Json total = status_after(1)["channels"][0]["time_us"]["total"];
  EXPECT_EQ(total["max"], total_us);
  EXPECT_NEAR(total["p50"], total_us, total_us / 16);
  EXPECT_EQ(total["buckets"], Json::array({{std::exp2(std::ceil(std::log2(total_us))), 1}}));
}

TEST_P(Telemetry, CountsSkippedAndFailedJobsAndKeepsThemAfterTheClose) {
  {
    Options options = copy_options();
    options.overflow = Overflow::latest;
    Channel channel = daemon().open("copy", options);
    daemon().process().signal(SIGSTOP);
    ASSERT_TRUE(eventually(
        [&] { return read_file(concat("/proc/", daemon().pid(), "/stat")).find(") T") != std::string::npos; }));
    for (int job = 0; job < 5; ++job) {
      submit_filled(channel, job);
    }
    daemon().process().signal(SIGCONT);
    status_after(5);
    RawProducer broken(daemon().socket(), 8, 2);
    broken.attach();
    broken.submit(7, {});
    status_after(6);
  }
  ASSERT_TRUE(eventually([&] { return status_of(daemon())["channels"].empty(); }));
  Json pipeline = status_after(6)["pipelines"][0];
  EXPECT_EQ(pipeline["skipped"], 4);
  EXPECT_EQ(pipeline["failed"], 1);
  EXPECT_EQ(pipeline["time_us"]["total"]["count"], 1);
}

TEST_P(Telemetry, RemembersOnlySoManyMadeUpPipelines) {
  Options options = copy_options();
  options.request = R"({"stages": [{"kernel": "copy"}]})";
  for (int index = 0; index < 70; ++index) {
    static_cast<void>(daemon().open(concat("p", index), options));
  }
  ASSERT_TRUE(eventually([&] { return status_of(daemon())["channels"].empty(); }));
  EXPECT_EQ(status_of(daemon())["pipelines"].size(), 64U);
}

TEST_P(Telemetry, NamesStayTextInTheTerminalAndTheLog) {
  Channel channel = open_hostile();
  round_trip(channel);
  status_after(1);
  for (const std::string& text : {succeed({"status"}), succeed({"status", "--json"}), succeed({"top", "--count", "1"}),
                                  fail({"record", "absent", "-o", "r"}), daemon().log()}) {
    EXPECT_THAT(text, Mentions("<img src=x"));
    EXPECT_THAT(text, Not(testing::AnyOf(Mentions("\033"), Mentions("\xc2\x9b"), Mentions("\\\n"))));
  }
  EXPECT_EQ(json_of({"status", "--json"})["channels"][0]["producer"], hostile_name);
}

TEST_P(Telemetry, AnotherUserSeesRecordsAndProfilesNothingOfOurs) {
  if (geteuid() != 0) {
    GTEST_SKIP() << "only root can become another user";
  }
  Channel channel = daemon().open("copy", copy_options());
  round_trip(channel);
  const auto as_stranger = [&](const std::function<bool()>& body) {
    constexpr uid_t stranger = 54321;
    return Process([&] {
             return setgroups(0, nullptr) == 0 && setgid(stranger) == 0 && setuid(stranger) == 0 && body() ? 0 : 1;
           }).wait() == 0;
  };
  chmod(daemon().folder().path().c_str(), 0755);
  chmod(daemon().socket().c_str(), 0660);
  EXPECT_TRUE(as_stranger([&] {
    const cli::Check group = cli::check_socket(daemon().socket()).at(1);
    return group.outcome == cli::Check::Outcome::failed && group.remedy.find("usermod -aG") != std::string::npos;
  }));
  chmod(daemon().socket().c_str(), 0666);
  EXPECT_TRUE(
      as_stranger([&] { return status_of(daemon())["channels"].empty() && status_of(daemon())["pipelines"].empty(); }));
  for (const char* type : {"record", "profile"}) {
    EXPECT_TRUE(as_stranger([&] {
      return error_of([&] {
               return daemon().query(Json{{"type", type}, {"channel", 1}}.dump());
             })
          .starts_with("this user has no open channel 1");
    })) << type;
  }
}

TEST_P(Telemetry, TopRedrawsUntilQAndRestoresTheTerminal) {
  Channel channel = daemon().open("copy", copy_options());
  std::array<int, 2> ends{};
  ASSERT_EQ(openpty(ends.data(), &ends[1], nullptr, nullptr, nullptr), 0);
  const Fd keyboard(ends[0]);
  const Fd terminal(ends[1]);
  fcntl(keyboard.get(), F_SETFL, O_NONBLOCK);
  const auto top = launch("framering", {"top", "--interval", "0.05"}, [&] {
    dup2(terminal.get(), STDIN_FILENO);
    dup2(terminal.get(), STDOUT_FILENO);
  });
  std::string screen;
  const auto shows = [&](const std::string& text) {
    return eventually([&] {
      std::array<char, 4096> bytes{};
      screen.append(bytes.data(), std::max<ssize_t>(read(keyboard.get(), bytes.data(), bytes.size()), 0));
      return screen.find(text) != std::string::npos;
    });
  };
  ASSERT_TRUE(shows("q quits"));
  stream_copies(channel, [](std::uint64_t jobs) { return jobs < 1234; });
  EXPECT_TRUE(shows(" 1,234 "));
  ASSERT_EQ(write(keyboard.get(), "q", 1), 1);
  EXPECT_TRUE(shows("\033[?1049l"));
  EXPECT_EQ(top->wait(), 0);
  termios mode{};
  tcgetattr(terminal.get(), &mode);
  EXPECT_NE(mode.c_lflag & ECHO, 0U);
}

TEST_P(Telemetry, DoctorPassesARunningDaemon) {
  const bool neglects_a_card = GetParam() == Backend::cpu && why_unavailable(Backend::cuda).empty();
  const char* verdict = neglects_a_card ? "on the CPU, although there is a card" : "healthy, on the";
  EXPECT_THAT(succeed({"doctor"}), Mentions("socket", "group", verdict, "versions"));
  if (GetParam() == Backend::cuda) {
    EXPECT_THAT(succeed({"doctor"}),
                Mentions("ok       driver", "ok       device nodes", "ok       architecture", "runs at PCIe"));
  }
}

TEST_F(WithoutDaemon, CommandsExitWithOneAndSayWhatToDo) {
  const std::string socket = path("absent.sock");
  for (Words words : {Words{"status"}, Words{"top"}, Words{"trace", "-o", "t.json"}, Words{"record", "-o", "r"}}) {
    words.insert(words.end(), {"--socket", socket});
    EXPECT_THAT(fail(words), Mentions("no daemon answers", "start frameringd"));
  }
  EXPECT_THAT(listing(), testing::IsEmpty());
  const Outcome doctor = framering({"doctor", "--json", "--socket", socket});
  EXPECT_EQ(doctor.status, 1);
  for (const Json& check : Json::parse(doctor.out).at("checks").get<std::vector<Json>>()) {
    EXPECT_EQ(!check["remedy"].get<std::string>().empty(),
              check["outcome"] == "failed" || check["outcome"] == "warning")
        << check;
  }
  EXPECT_THAT(doctor.out, Mentions("absent.sock: No such file", "systemctl start"));
}

TEST_P(Telemetry, TraceHoldsEveryBatchWithTheTimesThatTheProducerGot) {
  const auto trace = begin({"trace", "-o", "t.json", "--seconds", "600"});
  Channel channel = open_hostile();
  std::vector<Timing> timings;
  for (int job = 0; job < 20; ++job) {
    submit_filled(channel, job);
    timings.push_back(channel.wait(patience).timing());
  }
  status_after(20);
  trace->signal(SIGINT);
  ASSERT_EQ(trace->wait(), 0) << said();

  std::map<std::string, std::vector<Json>> events;
  for (const Json& event : Json::parse(read_file(path("t.json"))).at("traceEvents").get<std::vector<Json>>()) {
    events[event["name"]].push_back(event);
  }
  EXPECT_THAT(events["process_name"].at(0)["args"]["name"].get<std::string>(), testing::StartsWith(hostile_name));
  EXPECT_EQ(events["queued"].size(), 40U);
  for (const char* name : {"upload", "compute", "copy", "download"}) {
    ASSERT_EQ(events[name].size(), 20U) << name;
  }
  for (std::size_t job = 0; job < 20; ++job) {
    EXPECT_EQ(events["compute"][job]["args"]["first_tag"], job);
    EXPECT_NEAR(events["compute"][job]["ts"], timings[job].compute_start_ns / 1e3, 100);
    EXPECT_NEAR(events["copy"][job]["dur"], timings[job].compute_ns / 1e3, 1e-3);
  }
}

TEST_P(Telemetry, TraceShowsUploadsBesideDownloads) {
  if (GetParam() == Backend::cpu) {
    GTEST_SKIP() << "the CPU backend copies nothing";
  }
  Channel channel = daemon().open("copy", copy_options(1 << 20, 16));
  const auto trace = begin({"trace", "-o", "t.json", "--seconds", "600"});
  for (int job = 0; job < 16; ++job) {
    channel.submit(channel.acquire());
  }
  status_after(16);
  trace->signal(SIGINT);
  ASSERT_EQ(trace->wait(), 0);
  const std::vector<Json> events = Json::parse(read_file(path("t.json"))).at("traceEvents");
  const auto end = [](const Json& event) { return event["ts"].get<double>() + event["dur"].get<double>(); };
  EXPECT_TRUE(std::ranges::any_of(events, [&](const Json& up) {
    return up["name"] == "upload" && std::ranges::any_of(events, [&](const Json& down) {
             return down["name"] == "download" && down["ts"] < end(up) && up["ts"] < end(down);
           });
  }));
}

TEST_P(Telemetry, NvtxRangesMarkTheSameWork) {
  if (FRAMERING_WITH_CUDA == 0) {
    GTEST_SKIP() << "NVTX comes with the CUDA toolkit";
  }
  start("[pipeline.twice]\nstages = ['copy', 'copy']\n",
        {"NVTX_INJECTION64_PATH=" + beside_tests("libfake_driver.so")});
  Channel channel = daemon().open("twice", copy_options());
  round_trip(channel);
  EXPECT_THAT(daemon().log(), Mentions("<twice><upload></><compute><copy></><copy2></></><download></></>"));
}

TEST_P(Telemetry, TapsThatNobodyReadsCostOnlyTheirOwnRecords) {
  Channel channel = daemon().open("copy", copy_options());
  const SealedMemory memory("tap", 4096);
  const std::array descriptors{memory.fd(), memory.fd(), memory.fd()};
  std::vector<Fd> connections;
  const auto tap = [&](const char* type, std::size_t count, std::size_t bytes) {
    ask(connections.emplace_back(wire::connect_to_daemon(daemon().socket())),
        {{"type", type}, {"channel", 1}, {"bytes", bytes}}, std::span(descriptors).first(count));
  };
  EXPECT_THAT(error_of([&] { tap("record", 1, 8192); }), Mentions("it needs 8192"));
  EXPECT_THAT(error_of([&] { tap("record", 1, 128); }), Mentions("bytes"));
  EXPECT_THAT(error_of([&] { tap("trace", 0, 4096); }), Mentions("3 descriptors"));
  tap("record", 1, 4096);
  for (int index = 0; index < 3; ++index) {
    tap("trace", 3, 4096);
  }
  EXPECT_THAT(error_of([&] { tap("record", 1, 4096); }), Mentions("4 recordings and traces"));
  EXPECT_EQ(stream_copies(channel, [](std::uint64_t jobs) { return jobs < 500; }), 500U);
}

FRAMERING_ON_EACH_BACKEND(Telemetry);

}  // namespace
}  // namespace framering::test
