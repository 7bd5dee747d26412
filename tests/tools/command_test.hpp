// The fixtures of tests that run the `framering` command. It runs in the test's folder, where `put` writes files.
//
//     class MyCommand : public CommandTest {};
//     TEST_P(MyCommand, Copies) {
//       put("in.npy", array);
//       succeed({"run", "copy", "in.npy", "-o", "out.npy"});
//       EXPECT_EQ(load(path("out.npy")).bytes, array.bytes);
//     }
//     FRAMERING_ON_EACH_BACKEND(MyCommand);
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "tests/formats/helpers.hpp"
#include "tests/support/daemon_test.hpp"

namespace framering::test {

using Words = std::vector<std::string>;

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

class Commands : protected Files {
 protected:
  virtual ~Commands() = default;

  /// What FRAMERING_SOCKET is set to. By default the command starts private daemons, in `runtime`.
  virtual std::string socket() { return ""; }

  /// Starts a program of the build. `prepare` runs in the child first.
  std::unique_ptr<Process> launch(const std::string& program, Words words, const std::function<void()>& prepare = {}) {
    words.insert(words.begin(), find_program(program));
    const std::string named_socket = socket();
    return std::make_unique<Process>([&] {
      setenv("FRAMERING_SOCKET", named_socket.c_str(), 1);
      setenv("XDG_RUNTIME_DIR", runtime.path().c_str(), 1);
      dup2(creat((streams_ / "out").c_str(), S_IRWXU), STDOUT_FILENO);
      dup2(creat((streams_ / "err").c_str(), S_IRWXU), STDERR_FILENO);
      std::filesystem::current_path(folder.path());
      if (prepare) {
        prepare();
      }
      std::vector<char*> pointers(words.size() + 1);
      std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
      return execvp(pointers[0], pointers.data());
    });
  }

  Outcome finish(Process& process) const {
    const int status = process.wait();
    return {status, read_file(streams_ / "out"), read_file(streams_ / "err")};
  }

  Outcome framering(const Words& words) { return finish(*launch("framering", words)); }

  /// Expects exit status 0, and returns standard output.
  std::string succeed(const Words& words) {
    const Outcome outcome = framering(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  /// Expects that exit status, and returns standard error.
  std::string fail(const Words& words, int status = 1) {
    const Outcome outcome = framering(words);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome.err;
  }

  ScratchFolder runtime;

 private:
  ScratchFolder streams_;
};

/// Once for each backend, against a running daemon.
class CommandTest : public DaemonTest, protected Commands {
 protected:
  std::string socket() override { return daemon().socket(); }
};

/// With no daemon running.
class LoneCommandTest : public testing::Test, protected Commands {};

}  // namespace framering::test
