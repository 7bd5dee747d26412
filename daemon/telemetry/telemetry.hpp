// Watches the channels, and answers the diagnostic requests.
#pragma once

#include "daemon/control/channels.hpp"

namespace framering::telemetry {

class Telemetry final : public control::ChannelListener {
 public:
  Telemetry(control::Context& context, const service::Quarantine& quarantine);
  ~Telemetry();

  void opened(const std::shared_ptr<control::OpenChannel>& open) override;
  void closed(const control::OpenChannel& open) override;

 private:
  class Counters;

  void serve_status(const control::Call& call) const;

  control::Context& context_;
  const service::Quarantine& quarantine_;
  std::map<std::uint64_t, std::shared_ptr<control::OpenChannel>> channels_;
};

}  // namespace framering::telemetry
