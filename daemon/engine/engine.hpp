// The engine: a lane for each priority. It knows no kernel by name and no control socket.
#pragma once

#include "daemon/engine/lane.hpp"

namespace framering::engine {

class Engine {
 public:
  Engine(Device& device, EngineOptions options);

  void add(std::shared_ptr<Channel> channel);
  void remove(const std::shared_ptr<Channel>& channel);

  /// How long the slowest lane has had work without completing any. Call it now and then, from one thread.
  std::int64_t stalled_ns();

  /// Writes a line "END ALONE IDENTITY" for each batch under way: the ring position after it, 1 if it had the device to
  /// itself, and its channel's identity. Safe in a signal handler.
  void write_flights(int descriptor) const noexcept;

 private:
  struct Watch {
    std::uint64_t completed = 0;
    std::int64_t busy_since_ns = 0;
  };

  Lane& lane_of(const Channel& channel) { return lanes_[static_cast<std::size_t>(channel.options().priority)]; }

  const EngineOptions options_;
  Traffic traffic_;
  std::deque<Lane> lanes_;
  std::array<Watch, 3> watches_{};
};

}  // namespace framering::engine
