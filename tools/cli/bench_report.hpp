// What `framering bench` found, and its two ways of saying so.
#pragma once

#include "tools/cli/meter.hpp"

namespace framering::cli {

struct BenchReport {
  void print_json() const;
  void print_text() const;

  std::string pipeline;
  std::string backend;
  std::string device;
  std::string wait;
  std::uint32_t depth = 0;
  double rate_hz = 0;
  double seconds = 0;
  double first_result_ms = 0;
  std::size_t input_bytes = 0;
  std::vector<Tally> producers{};
  /// In cores. The daemon's is absent if its process cannot be seen from here.
  double producer_cpu = 0;
  std::optional<double> daemon_cpu{};
  std::optional<Overlap> overlap{};
};

}  // namespace framering::cli
