// A lane's life, and its completing side.
#include "daemon/engine/lane.hpp"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "ipc/wire/wake.hpp"

namespace framering::engine {
namespace {

/// One more than a channel's bays, so that a second channel need not wait for the first one's queue.
constexpr std::size_t turns_per_lane = 5;

}  // namespace

Lane::Lane(Device& device, Priority priority, const EngineOptions& options, Traffic& traffic)
    : device_(device),
      priority_(priority),
      options_(options),
      traffic_(traffic),
      single_threaded_(device.info().backend == Backend::cpu || options.wait == Wait::spin),
      executor_(device, priority, options.wait != Wait::spin, traffic.copying),
      fault_words_(device.allocate_host(turns_per_lane * Flight::most_fault_words * sizeof(std::uint32_t))) {
  for (auto* faults = static_cast<std::uint32_t*>(fault_words_.get()); turns_.size() < turns_per_lane;) {
    turns_.emplace_back(device, options.wait != Wait::spin, std::exchange(faults, faults + Flight::most_fault_words));
  }
  poller_.add(bell_.fd(), EPOLLIN);
  if (!single_threaded_) {
    completer_ = std::thread(&Lane::complete_loop, this);
  }
  dispatcher_ = std::thread(&Lane::dispatch_loop, this);
}

Lane::~Lane() {
  stopping_ = true;
  bell_.ring();
  dispatcher_.join();
  dispatch_ended_ = true;
  if (completer_.joinable()) {
    completer_sleeps_ = 0;
    wire::futex_wake(completer_sleeps_);
    completer_.join();
  }
}

void Lane::add(std::shared_ptr<Channel> channel) {
  traffic_.open_channels.add(priority_, 1);
  const std::lock_guard lock(orders_mutex_);
  joining_.emplace_back().channel = std::move(channel);
  has_orders_ = true;
  bell_.ring();
}

void Lane::remove(const std::shared_ptr<Channel>& channel) {
  const std::lock_guard lock(orders_mutex_);
  parting_.emplace_back(channel);
  has_orders_ = true;
  bell_.ring();
}

void Lane::place_threads() {
  for (std::thread* thread : {&dispatcher_, &completer_}) {
    if (thread->joinable() && !options_.cpu_affinity.empty()) {
      cpu_set_t cores;
      CPU_ZERO(&cores);
      for (const int core : options_.cpu_affinity) {
        CPU_SET(core, &cores);
      }
      if (const int error = pthread_setaffinity_np(thread->native_handle(), sizeof cores, &cores); error != 0) {
        throw Error(Code::invalid, "cpu_affinity names no core that this process may use: ", errno_text(error));
      }
    }
    if (thread->joinable() && options_.realtime_priority > 0) {
      const sched_param level{std::max(options_.realtime_priority - static_cast<int>(priority_), 1)};
      if (const int error = pthread_setschedparam(thread->native_handle(), SCHED_FIFO, &level); error != 0) {
        throw Error(Code::denied, "realtime_priority = ", options_.realtime_priority, " was refused (",
                    errno_text(error),
                    "); raise LimitRTPRIO= and clear RestrictRealtime= in the service, or `ulimit -r`");
      }
    }
  }
}

void Lane::name_thread(const char* role) const {
  pthread_setname_np(pthread_self(), concat(role, "-", name_of(priority_)).c_str());
  device_.bind_thread();
  if (device_.info().backend == Backend::cpu && priority_ == Priority::low) {
    // The CPU has no stream priorities. The thread's OpenMP workers inherit this.
    setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), 10);
  }
}

void Lane::complete_loop() {
  name_thread("complete");
  const bool hybrid = options_.wait == Wait::hybrid;
  const auto has_flight = [this] {
    const std::uint64_t launched = launched_.load(std::memory_order_acquire);
    // In this order: the dispatch thread may complete a turn itself, and then counts it as launched afterwards.
    return launched > completed_;
  };
  for (;;) {
    if (!has_flight() && !(hybrid && wire::spin_until(wire::hybrid_spin_ns, has_flight))) {
      wire::announce_sleep(completer_sleeps_);
      const bool last_look = dispatch_ended_;
      if (!has_flight()) {
        if (last_look) {
          return;
        }
        wire::futex_wait(completer_sleeps_, 1, -1);
      }
      continue;
    }
    if (hybrid && wire::spin_until(wire::hybrid_spin_ns, [this] { return complete_if_done(); })) {
      continue;
    }
    Turn& turn = turns_[completed_ % turns_.size()];
    await_end(turn);
    complete(turn);
  }
}

bool Lane::has_ended(Turn& turn) {
  try {
    return !turn.flight.on_device || device_.reached(turn.flight.end());
  } catch (const Error& error) {
    fail(turn, error);
    return true;
  }
}

void Lane::await_end(Turn& turn) {
  try {
    if (turn.flight.on_device) {
      executor_.await(turn.flight);
    }
  } catch (const Error& error) {
    fail(turn, error);
  }
}

bool Lane::complete_if_done() {
  Turn& turn = turns_[completed_ % turns_.size()];
  if (launched_.load(std::memory_order_acquire) == completed_ || !has_ended(turn)) {
    return false;
  }
  complete(turn);
  return true;
}

void Lane::fail(Turn& turn, const Error& error) {
  try {
    // A fault shows only when its kernel has run, and a resource that was half written stays wrong.
    executor_.drain();
    if (device_.healthy() && turn.flight.batch.kind != BatchRecord::Kind::update) {
      turn.flight.batch.status = Status::failure(error.code(), "%s", error.what());
      turn.flight.on_device = false;
      return;
    }
  } catch (const Error& worse) {
    options_.on_fatal(worse.what());
  }
  options_.on_fatal(error.what());
}

void Lane::complete(Turn& turn) {
  Flight& flight = turn.flight;
  BatchRecord& batch = flight.batch;
  try {
    if (flight.on_device) {
      executor_.land(flight);
    }
  } catch (const Error& error) {
    fail(turn, error);
  }
  executor_.count_as_copying(flight, false);

  if (batch.kind == BatchRecord::Kind::farewell) {
    traffic_.open_channels.add(priority_, -1);
    options_.on_left(turn.member->channel, turn.member->fault);
    turn.departing.clear();
  } else {
    Channel& channel = *flight.channel;
    channel.complete(batch, flight.faults);
    if (flight.snapshot >= 0) {
      const bool succeeded = batch.job_list().back().code == Code::ok;
      channel.snapshots()->finish(flight.snapshot, succeeded ? &batch : nullptr, channel.jobs_completed());
    }
    const std::int64_t start_ns = std::max(batch.timing.picked_up_ns, last_completion_ns_);
    last_completion_ns_ = batch.timing.completed_ns;
    turn.member->share.served(batch.job_count, last_completion_ns_ - start_ns, batch.kind == BatchRecord::Kind::run);
    if (flight.bay != nullptr) {
      channel.free_bay();
    }
    --traffic_.flights;
    if (turn.alone) {
      traffic_.exclusive = false;
    }
  }
  // Hands the turn back; pairs with the loads in `has_room`.
  ++completed_;
  if (!single_threaded_ && wire::claim_wake(dispatcher_needs_room_)) {
    bell_.ring();
  }
}

}  // namespace framering::engine
