// Serves /metrics, /healthz and the live page. It only reads, and has no way to a frame.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

namespace httplib {
class Server;
}

namespace framering::telemetry {

class HttpServer {
 public:
  /// Called on the server's threads.
  struct Content {
    std::function<std::string()> metrics;
    std::function<std::string()> page_data;
    /// Empty if the daemon is healthy.
    std::function<std::string()> problem;
  };

  /// `address` is "HOST:PORT"; port 0 takes a free one. Throws if it cannot listen there.
  HttpServer(const std::string& address, Content content);
  ~HttpServer();

  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  std::unique_ptr<httplib::Server> server_;
  std::string address_;
  std::thread thread_;
};

}  // namespace framering::telemetry
