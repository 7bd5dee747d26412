#include "daemon/engine/armoury.hpp"

namespace framering::engine {
namespace {

using Arming = Channel::Arming;

/// A channel without a job stands down after this long, or sooner if another wants its place.
constexpr std::int64_t most_idle_ns = 2'000'000'000;
constexpr std::int64_t most_idle_when_full_ns = 100'000'000;
/// A job that takes this long is no longer short, and may be hung.
constexpr std::int64_t most_job_ns = 100'000'000;
/// Arming that served fewer jobs than this did not pay, so the channel must stay calm for twice as long next time.
constexpr std::uint64_t jobs_that_pay = 16;
constexpr int most_calm_jobs = 1024;
constexpr std::int64_t valve_patience_ns = 500'000'000;

}  // namespace

Armoury::Armoury(Device& device, std::unique_ptr<Trigger> trigger, const EngineOptions& options, Traffic& traffic,
                 Usher& usher)
    : device_(device),
      trigger_(std::move(trigger)),
      options_(options),
      traffic_(traffic),
      usher_(usher),
      lock_(std::make_shared<ArmingLock>([this] { roster_.ring(); })),
      rescue_stream_(device.make_stream(Urgency{Urgency::most_urgent})),
      thread_(&Armoury::run, this),
      valve_(&Armoury::guard_valve, this) {}

void Armoury::stop() {
  if (stopping_.exchange(true)) {
    return;
  }
  roster_.ring();
  thread_.join();
  {
    const std::lock_guard guard(valve_mutex_);
    ended_ = true;
  }
  valve_alert_.notify_one();
  valve_.join();
}

bool Armoury::takes(Channel& channel) {
  if (!channel.may_be_armed()) {
    return false;
  }
  if (channel.observer->needs_every_job) {
    channel.note_arming(Arming::tapped);
  } else if (lock_->paused() || traffic_.solitude.is_kept()) {
    channel.note_arming(Arming::paused);
  } else if (roster_.size() >= most_channels) {
    channel.note_arming(Arming::no_place);
    place_wanted_ = true;
  } else {
    return true;
  }
  return false;
}

void Armoury::run() try {
  device_.bind_thread();
  place_thread("armoury", Priority::high, Length::brief, options_, Tuning(device_.info()));
  for (;;) {
    // First, so that whatever happens from here on ends the sleep below.
    roster_.take_wakes();
    const bool stopping = stopping_;
    heartbeat_ns_ = now_ns();
    for (auto seat = roster_.admit(); seat != roster_.end();) {
      receive(seat++);
    }
    std::int64_t due_ns = INT64_MAX;
    for (Post& post : posts_) {
      if (post.armed != nullptr) {
        tend(post);
      }
      due_ns = post.armed != nullptr ? std::min(due_ns, post.due_ns) : due_ns;
    }
    if (due_ns == INT64_MAX && stopping) {
      return;
    }
    roster_.sleep(due_ns == INT64_MAX ? -1 : std::max<std::int64_t>(due_ns - now_ns(), 0));
  }
} catch (const Error& error) {
  options_.on_fatal(error.what());
}

void Armoury::receive(std::list<Seat>::iterator seat) {
  const auto post = std::ranges::find_if(posts_, [](const Post& one) { return one.armed == nullptr; });
  Arming outcome = post == posts_.end() ? Arming::no_place : Arming::paused;
  if (post != posts_.end() && !stopping_ && lock_->arm()) {
    if (traffic_.solitude.enter()) {
      post->seat = seat;
      outcome = arm(*seat, *post);
      if (outcome != Arming::armed) {
        traffic_.solitude.leave();
      }
    }
    if (outcome != Arming::armed) {
      lock_->stand_down();
    }
  }
  seat->channel->note_arming(outcome);
  if (outcome != Arming::armed) {
    send_home(seat);
  }
}

Arming Armoury::arm(Seat& seat, Post& post) {
  Channel& channel = *seat.channel;
  // Asked again under the lock: a recording sets it, and then takes a pause.
  if (channel.observer->needs_every_job) {
    return Arming::tapped;
  }
  try {
    if (!channel.armed_part()) {
      channel.armed_part() = std::make_shared<ArmedChannel>(device_, channel);
    }
    const Arming outcome = channel.armed_part()->arm(*trigger_);
    if (outcome == Arming::armed) {
      const std::lock_guard guard(valve_mutex_);
      post.armed = channel.armed_part().get();
      valve_alert_.notify_one();
    }
    return outcome;
  } catch (const Error&) {
    if (!device_.healthy()) {
      throw;
    }
    return Arming::refused;
  }
}

Arming Armoury::verdict_on(Post& post, std::int64_t now) {
  Seat& seat = *post.seat;
  const ArmedChannel& armed = *post.armed;
  const std::int64_t idle_ns = now - armed.last_job_ns();
  const bool has_job = seat.channel->submitted() != seat.channel->position();
  if (stopping_ || seat.channel->closed() || lock_->paused() || traffic_.solitude.is_kept()) {
    return Arming::paused;
  }
  if (seat.channel->observer->needs_every_job) {
    return Arming::tapped;
  }
  if (armed.halted()) {
    return Arming::awaiting_calm;
  }
  if (armed.watched_ns(now) > most_job_ns) {
    return Arming::long_jobs;
  }
  if (!has_job && (idle_ns > most_idle_ns || (idle_ns > most_idle_when_full_ns && place_wanted_.exchange(false)))) {
    return Arming::idle;
  }
  return Arming::armed;
}

void Armoury::tend(Post& post) {
  Seat& seat = *post.seat;
  ArmedChannel& armed = *post.armed;
  if (armed.catch_up() > 0) {
    seat.empty_wakes = 0;
  }
  if (post.leaving_since_ns == 0) {
    Arming verdict = verdict_on(post, now_ns());
    try {
      if (verdict == Arming::armed) {
        armed.top_up();
      }
    } catch (const Error&) {
      if (!device_.healthy()) {
        throw;
      }
      verdict = Arming::refused;
    }
    if (verdict != Arming::armed) {
      armed.cancel();
      post.leaving_since_ns = now_ns();
      seat.channel->note_arming(verdict);
      const bool in_vain = verdict == Arming::awaiting_calm && armed.jobs_run() < jobs_that_pay;
      seat.calm_jobs_needed = in_vain ? std::min(2 * seat.calm_jobs_needed, most_calm_jobs) : Seat::least_calm_jobs;
    }
  }
  if (post.leaving_since_ns != 0 && armed.drain(*trigger_, rescue_stream_)) {
    return vacate(post);
  }
  const std::int64_t now = now_ns();
  post.due_ns = now + armed.rest_ns(now);
}

void Armoury::vacate(Post& post) {
  {
    const std::lock_guard guard(valve_mutex_);
    post.armed = nullptr;
  }
  post.leaving_since_ns = 0;
  traffic_.solitude.leave();
  lock_->stand_down();
  send_home(post.seat);
}

void Armoury::send_home(std::list<Seat>::iterator seat) {
  seat->bound_for = seat->channel->closed() ? Destination::exit : Destination::home_lane;
  usher_.move(roster_.release(seat));
}

std::int64_t Armoury::stalled_ns() const {
  const std::int64_t now = now_ns();
  std::int64_t longest_ns = 0;
  for (const Post& post : posts_) {
    const std::int64_t since_ns = post.leaving_since_ns;
    longest_ns = std::max(longest_ns, since_ns != 0 && now - since_ns > most_job_ns ? now - since_ns : 0);
  }
  return longest_ns;
}

void Armoury::guard_valve() {
  pthread_setname_np(pthread_self(), "valve");
  const auto any_armed = [this] {
    return std::ranges::any_of(posts_, [](const Post& post) { return post.armed != nullptr; });
  };
  std::unique_lock guard(valve_mutex_);
  while (!ended_) {
    valve_alert_.wait(guard, [&] { return ended_ || any_armed(); });
    valve_alert_.wait_for(guard, std::chrono::nanoseconds(valve_patience_ns), [this] { return ended_; });
    for (const Post& post : posts_) {
      if (ArmedChannel* armed = post.armed; armed != nullptr && now_ns() - heartbeat_ns_ > valve_patience_ns) {
        armed->cancel();
      }
    }
  }
}

}  // namespace framering::engine
