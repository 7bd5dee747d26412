// What `framering bench` cannot see: the time to a first result, a live stream while large channels open and close,
// and the gap in results when the daemon is killed.
#include <csignal>
#include <thread>

#include "tests/bench/producers/measuring.hpp"

namespace {

using namespace framering;
using namespace framering::test;
using wire::Json;

Channel open_disk(const Daemon& daemon, std::uint32_t slots) {
  return daemon.open("disk", {.inputs = {{int16, {128, 334}}}, .slots = slots});
}

void write_frame(std::span<std::byte> buffer) {
  fill({reinterpret_cast<std::uint64_t*>(buffer.data()), buffer.size() / sizeof(std::uint64_t)}, 1);
}

void run_one(Channel& channel) {
  Slot slot = channel.acquire();
  write_frame(std::as_writable_bytes(slot.input<std::int16_t>()));
  channel.submit(std::move(slot));
  static_cast<void>(channel.wait(patience).frame());
}

double ms_since(std::int64_t start_ns) { return us_since(start_ns) * 1e-3; }

Json first_result_ms(const Daemon& daemon) {
  std::vector<double> times(15);
  for (double& time : times) {
    const std::int64_t start_ns = now_ns();
    Channel channel = open_disk(daemon, 0);
    run_one(channel);
    time = ms_since(start_ns);
  }
  return percentiles(times);
}

/// A thousand frames a second, each timed from its submission. A frame that finds no slot is lost.
Json stream_beside_churn(const Daemon& daemon) {
  constexpr int frames = 3000;
  const Scoreboard board;
  const Process churn([&] {
    for (std::uint64_t opened = 0; board.until_stopped(0)(opened); ++opened) {
      static_cast<void>(daemon.open("copy", copy_options(1 << 20, 32)));
    }
    return 0;
  });
  Channel channel = open_disk(daemon, 128);
  std::ranges::for_each(channel.buffers(), write_frame);
  run_one(channel);
  std::atomic<int> lost = 0;
  const std::jthread scanner([&] {
    auto due = std::chrono::steady_clock::now();
    for (int frame = 0; frame < frames; ++frame) {
      std::this_thread::sleep_until(due += std::chrono::milliseconds(1));
      if (std::optional<Slot> slot = channel.try_acquire()) {
        channel.submit(std::move(*slot));
      } else {
        ++lost;
      }
    }
  });
  std::vector<double> latencies_us;
  while (static_cast<int>(latencies_us.size()) + lost < frames) {
    if (const auto result = channel.try_wait(std::chrono::milliseconds(10))) {
      static_cast<void>(result->frame());
      latencies_us.push_back(us_since(result->timing().submitted_ns));
    }
  }
  return {{"latency_us", percentiles(latencies_us)}, {"lost", lost.load()}, {"opened", board.jobs(0)}};
}

Json restart_ms(Daemon& daemon) {
  Channel channel = open_disk(daemon, 0);
  std::vector<double> times(3);
  for (double& time : times) {
    run_one(channel);
    daemon.stop(SIGKILL);
    const std::int64_t start_ns = now_ns();
    daemon.start();
    run_one(channel);
    time = ms_since(start_ns);
  }
  return percentiles(times);
}

}  // namespace

int main(int count, char** words) try {
  if (count != 2) {
    throw Error(Code::invalid, "give the path of pipelines.toml");
  }
  Daemon daemon(measured_backend(), read_file(words[1]));
  print_row("first_result_ms", first_result_ms(daemon));
  print_row("churn", stream_beside_churn(daemon));
  print_row("restart_ms", restart_ms(daemon));
} catch (const std::exception& error) {
  std::cerr << "service_producer: " << error.what() << '\n';
  return 1;
}
