// The listening socket: systemd's if it passed one, else one of the daemon's own.
#pragma once

#include "ipc/wire/system.hpp"

namespace framering::service {

/// The path of the socket that systemd passed; empty if it passed none.
std::string activated_socket_path();
/// Where a daemon listens when nothing says otherwise.
std::string default_listening_path();

class Listener {
 public:
  /// Replaces a stale socket file, so hold the `Succession` first. Its user and group may connect.
  explicit Listener(const std::string& path);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  Fd socket_;
  std::string own_path_;
};

}  // namespace framering::service
