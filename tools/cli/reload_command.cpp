// `framering reload`.
#include <framering/text.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tools/cli/daemon.hpp"

namespace framering::cli {
namespace {

class Reload : public Command {
 public:
  [[nodiscard]] const char* summary() const override { return "Make the running daemon read its configuration again"; }

  void declare(Arguments& arguments) override { options_.declare_socket(arguments); }

  int run() override {
    const auto reply = nlohmann::json::parse(query(R"({"type": "reload"})", options_.socket, std::chrono::seconds(60)));
    std::cout << "The configuration is reloaded.\n";
    if (const auto keys = reply.value("restart_needed", std::vector<std::string>()); !keys.empty()) {
      std::cout << "The change to " << printable(list_of(keys, " and ")) << " takes effect when the daemon restarts.\n";
    }
    return 0;
  }

 private:
  DaemonOptions options_;
};

}  // namespace

std::unique_ptr<Command> reload_command() { return std::make_unique<Reload>(); }

}  // namespace framering::cli
