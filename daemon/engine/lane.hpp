// One priority's threads. The dispatch thread picks batches from the rings and launches them; the completing thread
// waits for each in turn and completes it. On the CPU, with `spin`, and for a short lone job, one thread does both.
#pragma once

#include <list>
#include <thread>

#include "daemon/engine/executor.hpp"
#include "daemon/engine/lone_wait.hpp"
#include "daemon/engine/share.hpp"
#include "daemon/engine/traffic.hpp"

namespace framering::engine {

enum class Wait { block, hybrid, spin };

struct EngineOptions {
  Wait wait = Wait::block;
  /// Empty: anywhere.
  std::vector<int> cpu_affinity{};
  /// SCHED_FIFO, for the `high` lane; each lower lane has one less. 0: the ordinary scheduler.
  int realtime_priority = 0;
  /// The device is ruined. It must not return.
  std::function<void(const char* reason)> on_fatal{};
  /// The lane has let go of a channel, and none of its work is on the device. `fault` is null unless the producer
  /// broke the ring. Called from the lane's thread.
  std::function<void(const std::shared_ptr<Channel>& channel, const std::optional<Error>& fault)> on_left{};
};

class Lane {
 public:
  Lane(Device& device, Priority priority, const EngineOptions& options, Traffic& traffic);
  /// Lets the batches under way complete. What is still in the rings stays there for the next daemon.
  ~Lane();

  // For the control side.
  void add(std::shared_ptr<Channel> channel);
  /// `on_left` follows, unless the channel has left already.
  void remove(const std::shared_ptr<Channel>& channel);
  /// Applies the options' affinity and scheduling policy. Throws if the system refuses.
  void place_threads();

  struct Progress {
    std::uint64_t begun = 0;
    std::uint64_t completed = 0;
  };
  [[nodiscard]] Progress progress() const { return {begun_, completed_}; }

  /// Calls `visit(channel, end position, ran alone)` for each batch under way. For a dying process: it takes no lock
  /// and allocates nothing.
  template <typename Visit>
  void visit_flights(const Visit& visit) const {
    for (std::uint64_t number = completed_; number < begun_; ++number) {
      const Turn& turn = turns_[number % turns_.size()];
      const BatchRecord& batch = turn.flight.batch;
      if (batch.kind == BatchRecord::Kind::run || batch.kind == BatchRecord::Kind::update) {
        visit(*turn.flight.channel, batch.position + static_cast<std::uint64_t>(std::max(batch.job_count, 1)),
              turn.alone);
      }
    }
  }

 private:
  struct Member {
    std::shared_ptr<Channel> channel;
    Share share;
    std::int64_t last_timed_ns = 0;
    int empty_wakes = 0;
    LoneWait job_wait;
    LoneWait update_wait;
    bool leaving = false;
    std::optional<Error> fault;
  };

  struct Turn {
    Turn(Device& device, bool blocking, std::uint32_t* faults) : flight(device, blocking, faults) {}

    Flight flight;
    Member* member = nullptr;
    bool alone = false;
    /// A farewell carries its member away from the dispatch thread.
    std::list<Member> departing;
  };

  struct Choice {
    Member* member = nullptr;
    std::uint64_t backlog = 0;
    bool contended = false;
  };

  // The dispatch thread: lane_dispatch.cpp.
  void dispatch_loop();
  void obey_control();
  bool dispatch();
  bool send_farewell();
  Choice choose();
  std::uint64_t backlog_of(Member& member);
  [[nodiscard]] int batch_limit(const Choice& choice) const;
  bool enter_traffic(bool alone);
  void prepare(Turn& turn, const Choice& choice);
  [[nodiscard]] bool waits_for_it_here(const Turn& turn) const;
  void wait_here(Turn& turn);
  void hand_over();
  void expel(Member& member, std::optional<Error> fault);
  void sleep();
  void take_wakes();
  [[nodiscard]] bool has_room() const { return begun_ - completed_ < turns_.size(); }
  Turn& next_turn() { return turns_[begun_ % turns_.size()]; }

  // The completing thread: lane.cpp.
  void complete_loop();
  bool has_ended(Turn& turn);
  void await_end(Turn& turn);
  bool complete_if_done();
  /// Its work on the device has ended.
  void complete(Turn& turn);
  void fail(Turn& turn, const Error& error);
  void name_thread(const char* role) const;

  Device& device_;
  const Priority priority_;
  const EngineOptions& options_;
  Traffic& traffic_;
  const bool single_threaded_;
  Executor executor_;
  Owned fault_words_;
  std::deque<Turn> turns_;

  // From the control side. The dispatch thread takes the mutex only when `has_orders_` is set.
  std::mutex orders_mutex_;
  std::list<Member> joining_;
  std::vector<std::weak_ptr<Channel>> parting_;
  std::atomic<bool> has_orders_ = false;
  std::atomic<bool> stopping_ = false;
  Bell bell_;

  // The dispatch thread's.
  Poller poller_;
  std::list<Member> members_;
  int leavers_ = 0;
  std::array<Member*, 64> woken_{};
  std::size_t woken_count_ = 0;
  std::int64_t clock_ns_ = 0;

  // Turn n is begun, then launched, then completed.
  alignas(wire::cache_line) std::atomic<std::uint64_t> begun_ = 0;
  std::atomic<std::uint64_t> launched_ = 0;
  std::atomic<std::uint32_t> completer_sleeps_ = 0;
  std::atomic<bool> dispatch_ended_ = false;
  alignas(wire::cache_line) std::atomic<std::uint64_t> completed_ = 0;
  std::atomic<std::uint32_t> dispatcher_needs_room_ = 0;
  std::int64_t last_completion_ns_ = 0;

  std::thread completer_;
  std::thread dispatcher_;
};

}  // namespace framering::engine
