#include "ipc/client/link.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <framering/text.hpp>

#include "ipc/wire/wake.hpp"

namespace framering::client {

namespace {

constexpr std::uint64_t bell_key = 1;

}  // namespace

Link::Link(Owner& owner, std::string socket, std::int64_t connect_timeout_ns, std::int64_t reconnect_timeout_ns)
    : owner_(owner),
      socket_(std::move(socket)),
      reconnect_timeout_ns_(reconnect_timeout_ns),
      give_up_(connect_timeout_ns) {
  poller_.add(bell_.fd(), EPOLLIN, bell_key);
  poller_.add(alarm_.fd(), EPOLLIN);
}

std::optional<Link::Readable> Link::await(int timeout_ms) const {
  std::array<epoll_event, 4> events{};
  const int count = epoll_wait(fd(), events.data(), static_cast<int>(events.size()), timeout_ms);
  const bool bell =
      std::any_of(events.begin(), events.end(), [](const epoll_event& event) { return event.data.u64 == bell_key; });
  return count < 0 ? std::nullopt : std::optional(Readable{count > 0, bell});
}

void Link::advance(bool take_wakes) {
  try {
    step(take_wakes);
  } catch (const Error& error) {
    fail(error);
  } catch (const wire::Json::exception& error) {
    fail(Error(Code::protocol, "the daemon's reply is malformed: ", error.what()));
  }
}

void Link::step(bool take_wakes) {
  if (phase_ == Phase::connected) {
    return watch_daemon(take_wakes);
  }
  if (phase_ == Phase::idle && next_try_.passed()) {
    control_ = wire::connect_to_daemon(socket_);
    poller_.add(control_.get(), EPOLLIN);
    if (!std::exchange(ever_reached_, true)) {
      give_up_ = Deadline(reconnect_timeout_ns_);
    }
    const std::int64_t patience_ns = give_up_.left_ns();
    patience_ns < 0 ? alarm_.clear() : alarm_.set(patience_ns);
    Owner::Request request = owner_.open_request();
    wire::send_request(control_.get(), std::move(request.body), request.descriptors);
    phase_ = Phase::opening;
    return;
  }
  if (phase_ != Phase::opening && phase_ != Phase::attaching) {
    return;
  }
  std::optional<wire::Message> reply = wire::receive_reply(control_.get());
  if (!reply) {
    if (give_up_.passed()) {
      throw Error(Code::unavailable, "the daemon at ", printable(socket_),
                  " does not answer; if it is the service, see `systemctl status framering`");
    }
  } else if (phase_ == Phase::opening) {
    const int memory = owner_.accept_plan(reply->body);
    wire::send_request(control_.get(), {{"type", "attach"}}, {&memory, 1});
    phase_ = Phase::attaching;
  } else if (reply->descriptors.size() == 1) {
    wake_ = std::move(reply->descriptors[0]);
    poller_.remove(control_.get());
    poller_.add(wake_.get(), EPOLLIN);
    alarm_.clear();
    phase_ = Phase::connected;
    ever_connected_ = true;
    wake_daemon();  // A submission during the handshake may have claimed a wake-up that it could not send.
  } else {
    throw Error(Code::protocol, "the daemon sent no wake socket");
  }
}

void Link::watch_daemon(bool take_wakes) {
  pollfd hang_up{wake_.get(), POLLRDHUP, 0};
  if (take_wakes ? wire::drain_wakes(wake_.get()) : poll(&hang_up, 1, 0) <= 0) {
    return;
  }
  give_up_ = Deadline(reconnect_timeout_ns_);
  wire::receive_reply(control_.get());  // Throws the daemon's reason, if it closed the channel on purpose.
  throw wire::HungUp();
}

void Link::fail(const Error& error) {
  disconnect();
  // After a restart, channels that are about to close may still hold this one's share of a quota.
  const bool may_pass = error.code() == Code::unavailable || (ever_connected_ && error.code() == Code::limit);
  if (may_pass && !give_up_.passed()) {
    phase_ = Phase::idle;
    next_try_ = Deadline(retry_interval_ns);
    alarm_.set(retry_interval_ns);
  } else {
    phase_ = Phase::failed;
    alarm_.clear();
    failure_ = may_pass && ever_connected_
                   ? Error(error.code(), "gave up reconnecting after ",
                           static_cast<double>(reconnect_timeout_ns_) * 1e-9, " s: ", error.what())
                   : error;
  }
  bell_.ring();  // A thread that waits for results may have been about to read the old socket.
}

void Link::disconnect() {
  shut_down();
  for (Fd* socket : {&control_, &wake_}) {
    poller_.remove(socket->get());
    *socket = Fd();
  }
}

void Link::wake_daemon() const { wire::send_wake(wake_.get()); }

void Link::shut_down() const {
  shutdown(control_.get(), SHUT_RDWR);
  shutdown(wake_.get(), SHUT_RDWR);
}

}  // namespace framering::client
