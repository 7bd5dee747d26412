#include "daemon/telemetry/histogram.hpp"

#include <numeric>

namespace framering::telemetry {

void Distribution::add(const Histogram& histogram) {
  if (histogram.max_ns_.get() == 0 && histogram.counts_[0].get() == 0) {
    return;
  }
  for (unsigned bucket = 0; bucket < Buckets::count; ++bucket) {
    counts_[bucket] += histogram.counts_[bucket].get();
  }
  sum_ns_ += static_cast<double>(histogram.sum_ns_.get());
  max_ns_ = std::max(max_ns_, static_cast<double>(histogram.max_ns_.get()));
}

std::uint64_t Distribution::count_up_to(unsigned bucket) const {
  return std::accumulate(counts_.begin(), counts_.begin() + bucket, std::uint64_t{0});
}

double Distribution::quantile_ns(double fraction) const {
  double rank = fraction * static_cast<double>(count());
  for (unsigned bucket = 0; bucket + 1 < Buckets::count; ++bucket) {
    const auto here = static_cast<double>(counts_[bucket]);
    if (here > 0 && rank <= here) {
      const double lower = Buckets::lower_edge_ns(bucket);
      return std::min(lower + (Buckets::lower_edge_ns(bucket + 1) - lower) * rank / here, max_ns_);
    }
    rank -= here;
  }
  return max_ns_;
}

}  // namespace framering::telemetry
