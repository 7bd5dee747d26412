#include "daemon/telemetry/telemetry.hpp"

namespace framering::telemetry {

class Telemetry::Counters final : public engine::Observer {
 public:
  void after_completion(const engine::BatchRecord& batch) override {
    jobs.fetch_add(static_cast<std::uint64_t>(batch.job_count), std::memory_order_relaxed);
  }

  std::atomic<std::uint64_t> jobs = 0;
};

Telemetry::Telemetry(control::Context& context, const service::Quarantine& quarantine)
    : context_(context), quarantine_(quarantine) {
  context.server.handle("status", [this](const control::Call& call) { serve_status(call); });
}

Telemetry::~Telemetry() = default;

void Telemetry::opened(const std::shared_ptr<control::OpenChannel>& open) {
  open->channel->observer = std::make_shared<Counters>();
  open->channel->observer->time_every_batch = open->request.time_every_batch;
  channels_[open->number] = open;
}

void Telemetry::closed(const control::OpenChannel& open) { channels_.erase(open.number); }

void Telemetry::serve_status(const control::Call& call) const {
  wire::Json reply{{"backend", name_of(context_.device.info().backend)},
                   {"channels", wire::Json::array()},
                   {"refused", wire::Json::array()}};
  const auto add_quota = [&](const char* name, const control::Quota& quota) {
    reply["quotas"][name] = {
        {"used", quota.used()}, {"limit", quota.limit().total}, {"user_limit", quota.limit().per_user}};
  };
  add_quota("pinned_bytes", context_.quotas.pinned_bytes);
  add_quota("device_bytes", context_.quotas.device_bytes);
  add_quota("channels", context_.quotas.channels);
  add_quota("connections", context_.quotas.connections);

  const auto may_see = [&](uid_t user) {
    return user == call.peer().uid || call.peer().is_administrator(context_.admin_group);
  };
  for (const auto& [number, open] : channels_) {
    if (may_see(open->peer.uid)) {
      reply["channels"].push_back({{"id", number},
                                   {"pipeline", open->request.spec.name},
                                   {"jobs", static_cast<const Counters&>(*open->channel->observer).jobs.load()}});
    }
  }
  for (const service::Quarantine::Case& one : quarantine_.cases()) {
    if (!one.verdict.empty() && may_see(one.channel.user)) {
      reply["refused"].push_back(
          {{"pipeline", one.channel.pipeline}, {"uid", one.channel.user}, {"reason", one.verdict}});
    }
  }
  call.reply(std::move(reply));
}

}  // namespace framering::telemetry
