#include "tools/demo/demo.hpp"

#include <framering/text.hpp>
#include <iostream>

#include "ipc/wire/system.hpp"
#include "tools/cli/daemon.hpp"
#include "tools/cli/meter.hpp"
#include "tools/formats/formats.hpp"

namespace framering::demo {
namespace {

void fill_slots(const Channel& channel, const std::vector<Array>& inputs) {
  for (std::uint32_t port = 0; port < inputs.size(); ++port) {
    for (const std::span<std::byte> buffer : channel.buffers(port)) {
      std::ranges::copy(inputs[port].bytes, buffer.begin());
    }
  }
}

std::string latency_of(const cli::Histogram& latency) {
  return concat("latency ", cli::readable_time(latency.quantile_us(0.5)), " (p99 ",
                cli::readable_time(latency.quantile_us(0.99)), ")");
}

}  // namespace

Demo::Demo(const cli::Daemon& daemon, std::filesystem::path folder, double seconds)
    : daemon_(daemon), folder_(std::move(folder)), duration_ns_(static_cast<std::int64_t>(seconds * 1e9)) {
  std::error_code error;
  if (create_directories(folder_, error); error) {
    throw Error(Code::system, "cannot make the folder ", quote(folder_.native()), ": ", error.message());
  }
  std::cout << "backend: " << daemon.backend() << " (" << printable(daemon.device()) << "), "
            << (daemon.is_private() ? "private daemon" : "daemon at " + printable(daemon.socket())) << std::endl;
}

Channel Demo::open(const std::string& pipeline, Options options) const {
  options.socket = daemon_.socket();
  options.overflow = Overflow::wait;
  return framering::open(pipeline, options);
}

std::vector<Array> Demo::run(const std::string& title, const std::string& pipeline, Options options,
                             const std::vector<Array>& inputs) {
  std::cout << '\n' << title << std::endl;
  options.inputs.clear();
  for (const Array& input : inputs) {
    options.inputs.push_back(Input::like(input.frame));
  }
  const auto measure = [&](Channel& channel, std::int64_t duration_ns) {
    const std::int64_t start_ns = now_ns() + duration_ns / 4;
    cli::Tally tally;
    cli::measure(channel,
                 {.depth = channel.slots(),
                  .start_ns = start_ns,
                  .end_ns = start_ns + duration_ns,
                  .when_quiet = [&] { daemon_.throw_if_ended(); }},
                 tally);
    return tally;
  };

  std::vector<Array> outputs;
  options.slots = 1;
  std::optional<Channel> channel = open(pipeline, options);
  fill_slots(*channel, inputs);
  channel->submit(channel->acquire());
  Result first = daemon_.wait(*channel);
  outputs.reserve(channel->output_count());
  for (std::uint32_t port = 0; port < channel->output_count(); ++port) {
    outputs.push_back(first.copy(port));
  }
  // Streaming jobs that are this slow would only repeat what the first has shown.
  if (const Duration took = first.timing().total(); !on_gpu() && took.count() > duration_ns_ / 2) {
    const double took_us = static_cast<double>(took.count()) * 1e-3;
    say(concat("rate ", cli::readable(1e6 / took_us), " jobs a second; latency ", cli::readable_time(took_us),
               ", of one job"));
    return outputs;
  }
  first.release();
  const cli::Histogram latency = measure(*channel, duration_ns_ / 2).latency;

  options.slots = cli::saturating_depth(*channel, static_cast<std::int64_t>(latency.quantile_us(0.5) * 1e3), 1);
  channel.reset();
  channel = open(pipeline, options);
  fill_slots(*channel, inputs);
  say(concat("rate ", cli::readable(measure(*channel, duration_ns_).jobs_per_second()),
             " jobs a second; one at a time, ", latency_of(latency)));
  return outputs;
}

void Demo::stream(const std::string& title, const std::string& pipeline, Options options, int jobs,
                  const std::function<void(Slot&, int)>& fill, const std::function<void(const Result&, int)>& take) {
  std::cout << '\n' << title << std::endl;
  options.slots = 1;
  Channel channel = open(pipeline, std::move(options));
  cli::Tally tally;
  for (int job = 0; job < jobs; ++job) {
    Slot slot = channel.acquire();
    fill(slot, job);
    channel.submit(std::move(slot), static_cast<std::uint64_t>(job));
    const Result result = daemon_.wait(channel);
    const std::int64_t took_ns = now_ns() - result.timing().submitted_ns;
    if (!result.ok()) {
      throw Error(result.code(), "job ", job, ": ", result.message());
    }
    ++tally.jobs;
    tally.elapsed_ns += took_ns;
    tally.latency.add(took_ns);
    take(result, job);
  }
  say(concat(jobs, " jobs, one at a time: rate ", cli::readable(tally.jobs_per_second()), " a second, ",
             latency_of(tally.latency)));
}

void Demo::save(const std::string& name, const Array& array, const std::string& caption) const {
  formats::write_array(folder_ / name, array);
  say(concat("wrote ", printable((folder_ / name).native()), caption.empty() ? "" : ": ", caption));
}

void Demo::say(const std::string& text) const { std::cout << "  " << text << std::endl; }

bool Demo::on_gpu() const { return daemon_.backend() != "cpu"; }

}  // namespace framering::demo
