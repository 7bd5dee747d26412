// The length of the nap, against a model of the machine: no clock is read.
#include "daemon/engine/lone_wait.hpp"

#include <gtest/gtest.h>

namespace framering::engine {
namespace {

constexpr std::int64_t us = 1000;

struct Outcome {
  /// From the job's end until the thread knows.
  std::int64_t late_ns;
  std::int64_t polled_ns;
  bool used_event;
};

/// Timers fire 30 us late here, and a blocking event 100 us; the policy assumes other figures.
Outcome wait_for(LoneWait& wait, std::int64_t job_ns) {
  const std::int64_t left_ns = job_ns - (wait.nap_ns() > 0 ? wait.nap_ns() + 30 * us : 0);
  if (left_ns <= 0) {
    wait.was_over();
    return {-left_ns, 0, false};
  }
  const std::int64_t late_ns = left_ns > LoneWait::poll_ns ? 100 * us : 0;
  wait.ended_after(left_ns + late_ns);
  return {late_ns, std::min(left_ns, LoneWait::poll_ns), late_ns > 0};
}

void settle(LoneWait& wait, std::int64_t job_ns) {
  for (int job = 0; job < 16; ++job) {
    wait_for(wait, job_ns);
  }
}

TEST(LoneWait, ShortJobsAreOnlyPolledFor) {
  LoneWait wait;
  for (int job = 0; job < 20; ++job) {
    EXPECT_EQ(wait.nap_ns(), 0);
    wait_for(wait, 30 * us);
  }
}

TEST(LoneWait, SteadyJobsAreSeenSoonWithLittlePollingAndNoEvent) {
  for (const std::int64_t job_ns : {70 * us, 250 * us, 900 * us}) {
    LoneWait wait;
    settle(wait, job_ns);
    for (int job = 0; job < 100; ++job) {
      const Outcome outcome = wait_for(wait, job_ns + job * 7 % 10 * us);
      EXPECT_FALSE(outcome.used_event) << job_ns;
      EXPECT_LE(outcome.late_ns, 10 * us) << job_ns;
      EXPECT_LE(outcome.polled_ns, 10 * us + job_ns / 25) << job_ns;
    }
  }
}

TEST(LoneWait, ASlowJobDelaysNoOther) {
  for (const std::int64_t job_ns : {20 * us, 300 * us}) {
    LoneWait wait;
    settle(wait, job_ns);
    EXPECT_TRUE(wait_for(wait, 50'000 * us).used_event);
    EXPECT_EQ(wait_for(wait, job_ns).late_ns, 0);
  }
}

TEST(LoneWait, WhenJobsBecomeShortTheNapsEndWithinTenOfThem) {
  LoneWait wait;
  settle(wait, 20'000 * us);
  EXPECT_EQ(wait.nap_ns(), LoneWait::longest_nap_ns);
  for (int job = 0; job < 10; ++job) {
    wait_for(wait, 10 * us);
  }
  EXPECT_EQ(wait.nap_ns(), 0);
}

}  // namespace
}  // namespace framering::engine
