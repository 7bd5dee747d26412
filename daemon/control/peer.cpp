#include "daemon/control/peer.hpp"

#include <grp.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>

#include "ipc/wire/system.hpp"

namespace framering::control {

Peer Peer::of_socket(int socket) {
  ucred credentials{};
  socklen_t bytes = sizeof credentials;
  check_system(getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &bytes), "SO_PEERCRED");
  Peer peer{credentials.pid, credentials.uid, {}};
  bytes = 0;
  getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &bytes);  // Fails, but gives the size.
  peer.groups.resize(bytes / sizeof(gid_t));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, peer.groups.data(), &bytes) != 0) {
    peer.groups.clear();
  }
  peer.groups.push_back(credentials.gid);
  return peer;
}

bool Peer::in_group(gid_t group) const { return std::find(groups.begin(), groups.end(), group) != groups.end(); }

bool Peer::is_administrator(std::optional<gid_t> admin_group) const {
  return uid == 0 || uid == geteuid() || (admin_group && in_group(*admin_group));
}

std::optional<gid_t> find_group(const std::string& name) {
  group entry{};
  group* found = nullptr;
  std::vector<char> strings(std::size_t{1} << 18U);
  getgrnam_r(name.c_str(), &entry, strings.data(), strings.size(), &found);
  if (found != nullptr) {
    return found->gr_gid;
  }
  gid_t number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  return error == std::errc() && end == name.data() + name.size() ? std::optional(number) : std::nullopt;
}

}  // namespace framering::control
