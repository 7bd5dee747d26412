#include "daemon/engine/engine.hpp"

#include <sys/uio.h>

#include <charconv>

namespace framering::engine {

Engine::Engine(Device& device, EngineOptions options) : options_(std::move(options)) {
  for (const Priority priority : {Priority::high, Priority::normal, Priority::low}) {
    lanes_.emplace_back(device, priority, options_, traffic_).place_threads();
  }
}

void Engine::add(std::shared_ptr<Channel> channel) {
  Lane& lane = lane_of(*channel);
  lane.add(std::move(channel));
}

void Engine::remove(const std::shared_ptr<Channel>& channel) { lane_of(*channel).remove(channel); }

std::int64_t Engine::stalled_ns() {
  const std::int64_t now = now_ns();
  std::int64_t longest_ns = 0;
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    const Lane::Progress progress = lanes_[index].progress();
    Watch& watch = watches_[index];
    if (progress.begun <= progress.completed) {
      watch.busy_since_ns = 0;
    } else if (watch.busy_since_ns == 0 || watch.completed != progress.completed) {
      watch = {progress.completed, now};
    } else {
      longest_ns = std::max(longest_ns, now - watch.busy_since_ns);
    }
  }
  return longest_ns;
}

void Engine::write_flights(int descriptor) const noexcept {
  for (const Lane& lane : lanes_) {
    lane.visit_flights([descriptor](const Channel& channel, std::uint64_t end, bool alone) {
      std::array<char, 32> start{};
      char* last = std::to_chars(start.begin(), start.end(), end).ptr;
      last = std::copy_n(alone ? " 1 " : " 0 ", 3, last);
      const std::string& identity = channel.options().identity;
      char newline = '\n';
      const std::array line{iovec{start.data(), static_cast<std::size_t>(last - start.data())},
                            iovec{const_cast<char*>(identity.data()), identity.size()}, iovec{&newline, 1}};
      [[maybe_unused]] const ssize_t written = writev(descriptor, line.data(), line.size());
    });
  }
}

}  // namespace framering::engine
