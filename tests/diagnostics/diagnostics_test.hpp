// What the tests of the diagnostic commands share.
#pragma once

#include "tests/support/traffic.hpp"
#include "tests/tools/command_test.hpp"

namespace framering::test {

using wire::Json;

/// Would break out of a page, a label, a log line and a terminal.
inline const std::string hostile_name = "<img src=x onerror=\"document.title='owned'\">\\\n\033[2J\xc2\x9b\xc3\xa9";

inline std::string beside_tests(const std::string& file) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(file);
}

inline bool is_installed(const std::string& program) {
  std::istringstream folders(std::getenv("PATH") != nullptr ? std::getenv("PATH") : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (access((std::filesystem::path(folder) / program).c_str(), X_OK) == 0) {
      return true;
    }
  }
  return false;
}

class DiagnosticsTest : public CommandTest {
 protected:
  Json json_of(const Words& words) { return Json::parse(succeed(words)); }

  /// A job is counted just after its producer has its result.
  Json status_after(std::uint64_t jobs) {
    Json status;
    EXPECT_TRUE(eventually([&] {
      status = status_of(daemon());
      std::uint64_t counted = 0;
      for (const Json& pipeline : status["pipelines"]) {
        counted += pipeline["jobs"].get<std::uint64_t>();
      }
      return counted == jobs;
    })) << status;
    return status;
  }

  /// A `copy` pipeline and its producer, both with the hostile name.
  Channel open_hostile() {
    Options options = copy_options();
    options.name = hostile_name;
    options.request = R"({"stages": [{"kernel": "copy"}]})";
    return daemon().open(hostile_name, options);
  }

  /// Starts `record` or `trace`, and waits until it says that it has begun.
  std::unique_ptr<Process> begin(const Words& words) {
    const std::string said = path(concat("said", ++begun_));
    auto process = launch("framering", words, [&] { dup2(creat(said.c_str(), S_IRWXU), STDERR_FILENO); });
    EXPECT_TRUE(eventually([&] { return read_file(said).ends_with('\n') || process->status(); }));
    return process;
  }
  std::string said() { return read_file(path(concat("said", begun_))); }

 private:
  int begun_ = 0;
};

}  // namespace framering::test
