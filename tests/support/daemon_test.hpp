// The fixture of tests that need a daemon. Link `test_daemon`.
#pragma once

#include <csignal>

#include "tests/support/backend_test.hpp"
#include "tests/support/daemon.hpp"

namespace framering::test {

class DaemonTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override {
    if (const std::string reason = why_unavailable(GetParam()); !reason.empty()) {
      FRAMERING_WITHOUT_GPU(reason);
    }
  }

  /// Whatever the test did, the daemon must still stop cleanly, which is also when sanitizers report leaks.
  void TearDown() override {
    if (daemon_) {
      EXPECT_EQ(daemon_->stop(SIGTERM), 0) << daemon_->log();
    }
  }

  Daemon& start(const std::string& config = "", std::vector<std::string> environment = {}) {
    return daemon_.emplace(GetParam(), config, std::move(environment));
  }
  /// Starts one with no configuration, if the test has not.
  Daemon& daemon() { return daemon_ ? *daemon_ : start(); }

 private:
  std::optional<Daemon> daemon_;
};

}  // namespace framering::test
