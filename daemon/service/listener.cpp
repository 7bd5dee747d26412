#include "daemon/service/listener.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <framering/text.hpp>

#include "ipc/wire/message.hpp"

namespace framering::service {

std::string activated_socket_path() {
  const int count = sd_listen_fds(0);
  if (count <= 0) {
    return {};
  }
  sockaddr_un address{};
  socklen_t length = sizeof address - 1;
  if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_SEQPACKET, 1, nullptr, 0) <= 0 ||
      getsockname(SD_LISTEN_FDS_START, reinterpret_cast<sockaddr*>(&address), &length) != 0 ||
      address.sun_path[0] == '\0') {
    throw Error(Code::invalid, "the socket unit must have exactly one ListenSequentialPacket=, with a path");
  }
  return address.sun_path;
}

std::string default_listening_path() {
  if (const char* named = std::getenv("FRAMERING_SOCKET"); named != nullptr && *named != '\0') {
    return named;
  }
  const char* runtime = std::getenv("XDG_RUNTIME_DIR");
  const bool own = geteuid() != 0 && runtime != nullptr && *runtime != '\0';
  return own ? std::string(runtime) + "/framering/control.sock" : wire::system_socket;
}

Listener::Listener(const std::string& path) {
  if (!activated_socket_path().empty()) {
    socket_ = Fd(SD_LISTEN_FDS_START);
    check_system(fcntl(fd(), F_SETFL, O_NONBLOCK), "fcntl");
    return;
  }
  const sockaddr_un address = wire::socket_address(path);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  const auto make_socket = [] {
    return Fd(check_system(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket"));
  };
  if (struct stat file{}; lstat(path.c_str(), &file) == 0) {
    if (!S_ISSOCK(file.st_mode) || connect(make_socket().get(), generic, sizeof address) == 0 ||
        errno != ECONNREFUSED) {
      throw Error(Code::invalid, printable(path), " exists, and is no socket or is in use; choose another --socket");
    }
    unlink(path.c_str());
  }
  socket_ = make_socket();
  const std::string failure = "cannot listen on " + printable(path);
  check_system(bind(fd(), generic, sizeof address), failure.c_str());
  own_path_ = path;
  // Nobody can connect before `listen`, so the mode is in place in time.
  check_system(chmod(path.c_str(), 0660), failure.c_str());
  check_system(listen(fd(), SOMAXCONN), failure.c_str());
}

Listener::~Listener() {
  if (!own_path_.empty()) {
    unlink(own_path_.c_str());
  }
}

}  // namespace framering::service
