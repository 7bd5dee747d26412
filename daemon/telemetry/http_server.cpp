#include "daemon/telemetry/http_server.hpp"

#include <arpa/inet.h>
#include <httplib.h>

#include <framering/text.hpp>

#include "ipc/wire/system.hpp"

namespace framering::telemetry {
namespace {

constexpr int server_threads = 4;
constexpr time_t patience_s = 2;
constexpr const char* plain_text = "text/plain; charset=utf-8";
constexpr const char* page =
#include "page.inc"
    ;

/// "[::1]:80" gives "::1".
std::string host_of(std::string_view address) {
  const std::string_view host =
      address.starts_with('[') ? address.substr(1, address.find(']') - 1) : address.substr(0, address.rfind(':'));
  std::string lower(host);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return lower;
}

/// A web page elsewhere can point a name of its own at this machine, and then read the answers. It cannot do that
/// with an address, or with a name that is ours.
bool is_ours(const std::string& host, const std::string& configured_host) {
  std::array<char, 256> machine{};
  gethostname(machine.data(), machine.size() - 1);
  in6_addr parsed{};
  return host == configured_host || host == "localhost" || host == host_of(machine.data()) ||
         inet_pton(AF_INET, host.c_str(), &parsed) == 1 || inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

void answer(const httplib::Request& request, httplib::Response& response, const std::string& configured_host,
            const HttpServer::Content& content) {
  const auto say = [&](int status, const std::string& body, const char* type = plain_text) {
    response.status = status;
    response.set_content(body, type);
  };
  if (request.get_header_value_count("Host") != 1 ||
      !is_ours(host_of(request.get_header_value("Host")), configured_host)) {
    say(403, "The Host header must be an IP address, localhost, this machine's name or the configured host.\n");
  } else if (request.method != "GET" && request.method != "HEAD") {
    response.set_header("Allow", "GET, HEAD");
    say(405, "This server only reads.\n");
  } else if (request.path == "/") {
    say(200, page, "text/html; charset=utf-8");
  } else if (request.path == "/metrics") {
    say(200, content.metrics(), "text/plain; version=0.0.4; charset=utf-8");
  } else if (request.path == "/status.json") {
    say(200, content.page_data(), "application/json");
  } else if (request.path == "/healthz") {
    const std::string problem = content.problem();
    problem.empty() ? say(200, "ok\n") : say(503, problem + "\n");
  } else {
    say(404, "There are /, /metrics, /healthz and /status.json.\n");
  }
}

}  // namespace

HttpServer::HttpServer(const std::string& address, Content content) : server_(std::make_unique<httplib::Server>()) {
  const std::string host = host_of(address);
  server_->new_task_queue = [] { return new httplib::ThreadPool(server_threads); };
  // One request to a connection, so that an idle browser holds no thread.
  server_->set_keep_alive_max_count(1).set_keep_alive_timeout(1);
  server_->set_read_timeout(patience_s).set_write_timeout(patience_s);
  // The library's default also sets SO_REUSEPORT, with which two daemons would silently share a port.
  server_->set_socket_options([](socket_t listener) {
    const int on = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  server_->set_default_headers({{"Cache-Control", "no-store"},
                                {"X-Content-Type-Options", "nosniff"},
                                {"Content-Security-Policy",
                                 "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
                                 "connect-src 'self'; img-src data:; frame-ancestors 'none'"}});
  // Answering before the routing means that no request's body is ever read.
  server_->set_pre_routing_handler(
      [host, content = std::move(content)](const httplib::Request& request, httplib::Response& response) {
        // Ranges and compression would let a small request cost much time and memory.
        const_cast<httplib::Request&>(request).ranges.clear();
        const_cast<httplib::Request&>(request).headers.erase("Accept-Encoding");
        answer(request, response, host, content);
        return httplib::Server::HandlerResponse::Handled;
      });

  const std::size_t colon = address.rfind(':');
  int port = std::stoi(address.substr(colon + 1));
  errno = 0;
  port = port == 0 ? server_->bind_to_any_port(host) : server_->bind_to_port(host, port) ? port : -1;
  if (port < 0) {
    throw Error(Code::system, "cannot serve http on ", quote(address), ": ", errno != 0 ? errno_text() : "unknown host",
                "; give `http` a free port on one of this machine's addresses");
  }
  address_ = concat(address.substr(0, colon + 1), port);

  const auto ended = std::make_shared<std::atomic<bool>>(false);
  thread_ = std::thread([this, ended] {
    pthread_setname_np(pthread_self(), "http");
    server_->listen_after_bind();
    *ended = true;
  });
  // Until it runs, `stop` would do nothing.
  while (!server_->is_running() && !*ended) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

HttpServer::~HttpServer() {
  server_->stop();
  thread_.join();
}

}  // namespace framering::telemetry
