// The configuration file, through `frameringd --check` and reloads.
#include "tests/support/daemon_test.hpp"
#include "tests/support/traffic.hpp"

namespace framering::test {
namespace {

/// The exit status and the output of `--check`.
std::string check_file(const std::filesystem::path& file) {
  const ScratchFolder folder;
  const int status = Process({find_program("frameringd"), "--check", "--config", file}, {}, folder / "log").wait();
  return concat("exit ", status, ": ", read_file(folder / "log"));
}

std::string check(const std::string& text) { return check_file(ScratchFolder().write("my.toml", text)); }

TEST(Configuration, TheShippedFileIsValid) {
  if (!std::filesystem::exists("config/framering.toml")) {
    GTEST_SKIP() << "not run from the project's root";
  }
  EXPECT_THAT(check_file("config/framering.toml"), Mentions("exit 0", "is valid"));
}

TEST(Configuration, ErrorsGiveTheFileTheLineAndWhatIsAllowed) {
  EXPECT_THAT(check("[daemon]\n\nwiat = 'spin'"),
              Mentions("exit 1", "my.toml:3", "\"wiat\"", "nearest known name is \"wait\""));
  EXPECT_THAT(check("[daemon]\nwait = 'busy'"), Mentions("my.toml:2", "\"busy\"", "\"block\", \"hybrid\" or \"spin\""));
  EXPECT_THAT(check("[daemon]\nwait = spin"), Mentions("my.toml:2", "wait = spin"));
  EXPECT_THAT(check("[daemon]\npinned_limit = '4 gigs'"), Mentions("my.toml:2", "4 gigs", "4GiB"));
  EXPECT_THAT(check("[daemon]\nhttp = 9464"), Mentions("my.toml:2", "http is 9464"));
  EXPECT_THAT(check("[deamon]"), Mentions("my.toml:1", "\"daemon\""));
  EXPECT_THAT(check("[pipeline.a]\npriority = 'low'"), Mentions("my.toml:1", "stages"));
  EXPECT_THAT(check("[pipeline.a]\nstages = [\n'copy',\n'selct']"), Mentions("my.toml:4", "\"selct\"", "\"select\""));
  EXPECT_THAT(check("[pipeline.a]\nstages = [{kernel = 'copy', from = 'later'}]"), Mentions("my.toml:2", "\"later\""));
  EXPECT_THAT(check("[pipeline.a]\nstages = ['select']\n[pipeline.a.params]\nrnage = [0, 1]"),
              Mentions("my.toml:4", "\"rnage\"", "\"range\""));
  EXPECT_THAT(check("[pipeline.a]\nstages = ['select']\n[pipeline.a.params]\nselect.range = [0, -1]"),
              Mentions("my.toml:4", "[0, -1]", "0 or more"));
  EXPECT_THAT(check("[daemon]\nsocket = '/" + std::string(120, 'x') + "'"), Mentions("exit 1", "121 bytes", "107"));
  EXPECT_THAT(check_file("/no/such/file.toml"), Mentions("exit 1", "cannot read /no/such/file.toml"));
}

TEST(Configuration, IsReadAsPeopleSaveIt) {
  const std::string text = "[pipeline.a]\r\nstages = ['select']\r\ndeadline_us = 5.0\r\nparams.range = [0, 2.0]\r\n";
  std::string utf16 = "\xff\xfe";
  for (const char letter : text) {
    utf16 += {letter, '\0'};
  }
  for (const std::string& saved : {text, "\xef\xbb\xbf" + text, utf16}) {
    EXPECT_THAT(check(saved), Mentions("exit 0", "1 pipelines"));
  }
}

TEST(Configuration, SizesHaveUnitsAndPathsAreRelativeToTheFile) {
  const Daemon daemon(Backend::cpu,
                      "[daemon]\npinned_limit = '4 GiB'\nuser_pinned_limit = '1.5gb'\ndevice_limit = '512M'\n"
                      "user_device_limit = 1000\nstate_dir = 'state'");
  const wire::Json quotas = status_of(daemon)["quotas"];
  EXPECT_EQ(quotas["pinned_bytes"]["limit"], 4'294'967'296);
  EXPECT_EQ(quotas["pinned_bytes"]["user_limit"], 1'500'000'000);
  EXPECT_EQ(quotas["device_bytes"]["limit"], 536'870'912);
  EXPECT_EQ(quotas["device_bytes"]["user_limit"], 1000);
  EXPECT_TRUE(std::filesystem::exists(daemon.folder() / "state/control.sock.lock"));
}

using Reload = DaemonTest;
FRAMERING_ON_EACH_BACKEND(Reload);

std::string keeping(int count) {
  return concat("[pipeline.part]\nstages = ['select']\nparams.range = [0, ", count, "]\n");
}

TEST_P(Reload, AppliesToNewChannelsWhileOpenOnesContinue) {
  start(keeping(3));
  Channel old = daemon().open("part", copy_options());
  const auto length_now = [&] { return daemon().open("part", copy_options()).output_frame().shape[0]; };

  daemon().write_config(keeping(4) + "[daemon]\nwait = 'spin'");
  EXPECT_THAT(daemon().query(R"({"type": "reload"})"), Mentions(R"("restart_needed":["wait"])"));
  EXPECT_EQ(length_now(), 4);

  daemon().write_config(keeping(5));
  daemon().process().signal(SIGHUP);
  EXPECT_TRUE(eventually([&] { return length_now() == 5; }));

  daemon().write_config(keeping(6) + "oops");
  EXPECT_THAT(error_of([&] { static_cast<void>(daemon().query(R"({"type": "reload"})")); }),
              Mentions("framering.toml:4"));
  EXPECT_EQ(length_now(), 5);

  submit_filled(old, 1);
  EXPECT_EQ(old.wait(patience).frame().shape, Shape{3});
}

}  // namespace
}  // namespace framering::test
