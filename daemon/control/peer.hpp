// Who is on the other end of a connection, as the kernel reports it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace framering::control {

struct Peer {
  static Peer of_socket(int socket);

  [[nodiscard]] bool in_group(gid_t group) const;
  /// Root, the daemon's own user, or a member of `admin_group` if that is set.
  [[nodiscard]] bool is_administrator(std::optional<gid_t> admin_group) const;

  /// 0 if the peer is in a process namespace that the daemon cannot see.
  pid_t pid = 0;
  uid_t uid = 0;
  std::vector<gid_t> groups;
};

/// By name or number.
std::optional<gid_t> find_group(const std::string& name);

}  // namespace framering::control
