// Answers `record` and `trace`. Each lasts until its connection closes.
#pragma once

#include <set>

#include "daemon/control/context.hpp"
#include "daemon/telemetry/ledger.hpp"

namespace framering::telemetry {

void serve_record(control::Context& context, const Ledger& ledger, const control::Call& call);

/// Only the control thread uses it.
class Traces {
 public:
  Traces(control::Context& context, const Ledger& ledger) : context_(context), ledger_(ledger) {}

  void serve(const control::Call& call);
  void opened(const ChannelEntry& channel);
  void closed(std::uint64_t channel);

 private:
  class Trace;

  control::Context& context_;
  const Ledger& ledger_;
  std::set<Trace*> running_;
};

}  // namespace framering::telemetry
