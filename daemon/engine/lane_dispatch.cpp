// A lane's dispatching side: which channel goes next, with how many jobs, and how to sleep when none can.
#include <sys/epoll.h>
#include <sys/prctl.h>

#include <bit>

#include "daemon/engine/lane.hpp"
#include "ipc/wire/wake.hpp"

namespace framering::engine {
namespace {

/// A batch should hold the lane for about this long: enough to spread its fixed costs, and no more, since other
/// channels wait for it.
constexpr std::int64_t gpu_batch_ns = 500'000;
constexpr std::int64_t cpu_batch_ns = 20'000'000;
/// Timing a batch costs about 20 us. A batch this long is always timed, and shorter ones this far apart.
constexpr std::int64_t always_timed_from_ns = 2'000'000;
constexpr std::int64_t timing_interval_ns = 200'000'000;
/// A producer that follows the protocol sends about one wake-up for each entry.
constexpr int most_empty_wakes = 1000;
/// By default Linux may end a nap 50 us late.
constexpr unsigned long nap_slack_ns = 1000;
constexpr std::chrono::microseconds exclusive_poll_interval{200};

}  // namespace

void Lane::dispatch_loop() {
  name_thread("dispatch");
  prctl(PR_SET_TIMERSLACK, nap_slack_ns);
  std::int64_t idle_since_ns = 0;
  while (!stopping_.load(std::memory_order_relaxed)) {
    if (has_orders_.load(std::memory_order_relaxed)) {
      obey_control();
    }
    const bool launched = has_room() && (send_farewell() || dispatch());
    if ((single_threaded_ && complete_if_done()) || launched) {
      idle_since_ns = 0;
    } else if (options_.wait == Wait::spin && (!members_.empty() || begun_ != completed_)) {
      wire::relax();
    } else if (options_.wait == Wait::hybrid &&
               (idle_since_ns == 0 || now_ns() - idle_since_ns < wire::hybrid_spin_ns)) {
      idle_since_ns = idle_since_ns == 0 ? now_ns() : idle_since_ns;
      wire::relax();
    } else {
      sleep();
    }
  }
  while (single_threaded_ && begun_ != completed_) {
    complete_if_done();
  }
}

void Lane::obey_control() {
  const std::lock_guard lock(orders_mutex_);
  has_orders_ = false;
  while (!joining_.empty()) {
    members_.splice(members_.end(), joining_, joining_.begin());
    Member& member = members_.back();
    try {
      poller_.add(member.channel->wake_socket(), EPOLLIN, reinterpret_cast<std::uintptr_t>(&member));
    } catch (const Error& error) {
      expel(member, error);
    }
  }
  for (Member& member : members_) {
    if (std::any_of(parting_.begin(), parting_.end(), [&](const auto& one) { return one.lock() == member.channel; })) {
      expel(member, std::nullopt);
    }
  }
  parting_.clear();
}

void Lane::expel(Member& member, std::optional<Error> fault) {
  if (!std::exchange(member.leaving, true)) {
    member.fault = std::move(fault);
    poller_.remove(member.channel->wake_socket());
    ++leavers_;
  }
}

bool Lane::send_farewell() {
  if (leavers_ == 0) {
    return false;
  }
  take_wakes();  // It holds pointers to members.
  // The farewell queues behind the member's last batch, so when it completes the device has let go too.
  Turn& turn = next_turn();
  turn.departing.splice(turn.departing.end(), members_,
                        std::find_if(members_.begin(), members_.end(), std::mem_fn(&Member::leaving)));
  turn.member = &turn.departing.front();
  turn.flight.batch.kind = BatchRecord::Kind::farewell;
  turn.flight.on_device = false;
  --leavers_;
  ++begun_;
  hand_over();
  return true;
}

std::uint64_t Lane::backlog_of(Member& member) {
  try {
    return member.leaving ? 0 : member.channel->backlog();
  } catch (const Error& error) {
    expel(member, error);
    return 0;
  }
}

Lane::Choice Lane::choose() {
  Choice choice;
  std::int64_t least_ns = INT64_MAX;
  int waiting = 0;
  for (Member& member : members_) {
    const std::uint64_t backlog = backlog_of(member);
    if (backlog == 0) {
      continue;
    }
    ++waiting;
    const std::int64_t used_ns = member.share.clock_ns(clock_ns_);
    if (used_ns < least_ns && member.channel->has_free_bay()) {
      least_ns = used_ns;
      choice = {&member, backlog};
    }
  }
  clock_ns_ = choice.member != nullptr ? std::max(clock_ns_, least_ns) : clock_ns_;
  choice.contended = waiting > 1;
  return choice;
}

int Lane::batch_limit(const Choice& choice) const {
  const std::int64_t job_ns = choice.member->share.job_ns();
  const std::int64_t batch_ns = device_.info().backend == Backend::cpu ? cpu_batch_ns : gpu_batch_ns;
  // A channel on its own must keep some of its slots in each phase; otherwise other channels fill the phases.
  const auto slots = static_cast<std::int64_t>(choice.member->channel->layout().slots);
  const std::int64_t jobs = std::clamp<std::int64_t>(
      std::min(job_ns > 0 ? batch_ns / job_ns : 1, choice.contended ? slots : slots / 4), 1, max_batch_jobs);
  // Kernels that share work between jobs do so in groups of a power of two.
  return static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(jobs)));
}

bool Lane::enter_traffic(bool alone) {
  // Both sides write their own word and then read the other's, all seq_cst, so they cannot both go ahead.
  if (alone) {
    if (traffic_.exclusive.exchange(true)) {
      return false;
    }
    while (traffic_.flights > 0) {
      if (!(single_threaded_ && complete_if_done())) {
        std::this_thread::sleep_for(exclusive_poll_interval);
      }
    }
  }
  ++traffic_.flights;
  if (!alone && traffic_.exclusive) {
    --traffic_.flights;
    return false;
  }
  return true;
}

void Lane::prepare(Turn& turn, const Choice& choice) {
  Member& member = *choice.member;
  Channel& channel = *member.channel;
  Flight& flight = turn.flight;
  const BatchRecord& batch = flight.batch;
  const bool runs = batch.kind == BatchRecord::Kind::run;
  const bool on_cpu = device_.info().backend == Backend::cpu;
  turn.member = &member;
  flight.channel = &channel;
  flight.on_device = false;
  flight.bay = runs ? &channel.take_bay() : nullptr;
  flight.snapshot = runs && channel.snapshots() != nullptr ? channel.snapshots()->claim() : -1;

  const bool outranked = traffic_.open_channels.any_above(priority_);
  const bool idle = begun_ == completed_ && choice.backlog == 1 && !choice.contended;
  constexpr std::size_t small_slot_bytes = std::size_t{4} << 20U;
  const bool small = channel.layout().bytes / channel.layout().slots <= small_slot_bytes;
  flight.lone = on_cpu || (idle && (small || !outranked));
  flight.paced = outranked && !flight.lone;

  flight.timed = runs && (on_cpu || channel.observer->time_every_batch.load(std::memory_order_relaxed) ||
                          member.share.job_ns() * batch.job_count >= always_timed_from_ns ||
                          batch.timing.picked_up_ns - member.last_timed_ns >= timing_interval_ns);
  member.last_timed_ns = flight.timed ? batch.timing.picked_up_ns : member.last_timed_ns;
  member.empty_wakes = 0;
  member.share.launched(batch.job_count);
}

bool Lane::dispatch() {
  const Choice choice = choose();
  if (choice.member == nullptr) {
    return leavers_ > 0;
  }
  Channel& channel = *choice.member->channel;
  const bool alone = channel.position() < channel.options().suspect_until;
  if (!enter_traffic(alone)) {
    std::this_thread::sleep_for(exclusive_poll_interval);
    return true;
  }
  Turn& turn = next_turn();
  turn.alone = alone;
  try {
    channel.pick_up(turn.flight.batch, choice.backlog, alone ? 1 : batch_limit(choice));
  } catch (const Error& error) {
    expel(*choice.member, error);
    --traffic_.flights;
    if (alone) {
      traffic_.exclusive = false;
    }
    return true;
  }
  prepare(turn, choice);
  turn.flight.polled = waits_for_it_here(turn);
  ++begun_;
  try {
    if (turn.flight.batch.kind != BatchRecord::Kind::dropped) {
      executor_.launch(turn.flight);
    }
  } catch (const Error& error) {
    fail(turn, error);
  }
  if (turn.flight.polled) {
    wait_here(turn);
  } else {
    hand_over();
  }
  return true;
}

bool Lane::waits_for_it_here(const Turn& turn) const {
  // A short job that came to an idle lane: its producer sends one at a time, so there is nothing to overlap, and
  // waking the other thread would only add to the latency. A lone flight means that the other thread is idle.
  return options_.wait == Wait::block && !single_threaded_ && turn.flight.lone &&
         turn.flight.batch.timing.submitted_ns > last_completion_ns_ &&
         turn.member->share.job_ns() < LoneWait::longest_nap_ns;
}

void Lane::wait_here(Turn& turn) {
  if (turn.flight.on_device) {
    LoneWait& wait =
        turn.flight.batch.kind == BatchRecord::Kind::run ? turn.member->job_wait : turn.member->update_wait;
    std::this_thread::sleep_for(std::chrono::nanoseconds(wait.nap_ns()));
    if (has_ended(turn)) {
      wait.was_over();
    } else {
      const std::int64_t looked_ns = now_ns();
      if (!wire::spin_until(LoneWait::poll_ns, [&] { return has_ended(turn); })) {
        await_end(turn);
      }
      wait.ended_after(now_ns() - looked_ns);
    }
  }
  complete(turn);
  launched_.store(begun_, std::memory_order_release);
}

void Lane::hand_over() {
  // Pairs with the completing thread's acquire load.
  launched_.store(begun_, std::memory_order_release);
  if (!single_threaded_ && wire::claim_wake(completer_sleeps_)) {
    wire::futex_wake(completer_sleeps_);
  }
}

void Lane::take_wakes() {
  for (Member* member : std::span(woken_.data(), std::exchange(woken_count_, 0))) {
    if (member == nullptr) {
      bell_.silence();
    } else if (!wire::drain_wakes(member->channel->wake_socket())) {
      expel(*member, std::nullopt);
    } else if (++member->empty_wakes > most_empty_wakes) {
      expel(*member, Error(Code::protocol, "the producer sent ", most_empty_wakes, " wake-ups with no job"));
    }
  }
}

void Lane::sleep() {
  // Reading the wake-ups was put off until now, after the launches that they asked for.
  take_wakes();

  // A producer whose jobs could not be taken anyway is not asked for a wake-up, so a busy one makes no system call.
  // Then a completion must end the sleep, also one that comes while this thread is still looking.
  const std::uint64_t completed = completed_;
  const bool full = !has_room();
  bool needs_room = full;
  for (Member& member : members_) {
    if (full || !member.channel->has_free_bay()) {
      needs_room = true;
      continue;
    }
    member.channel->announce_sleep();
    if (backlog_of(member) > 0) {
      return;
    }
  }
  if (needs_room) {
    wire::announce_sleep(dispatcher_needs_room_);
  }
  if ((needs_room && completed_ != completed) || (leavers_ > 0 && !full) || has_orders_ || stopping_) {
    return;
  }

  std::array<epoll_event, std::tuple_size_v<decltype(woken_)>> events;
  const int count = epoll_wait(poller_.fd(), events.data(), static_cast<int>(events.size()), -1);
  for (const epoll_event& event : std::span(events.data(), static_cast<std::size_t>(std::max(count, 0)))) {
    woken_[woken_count_++] = reinterpret_cast<Member*>(event.data.u64);
  }
}

}  // namespace framering::engine
