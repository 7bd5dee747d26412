// Counters and histograms with one writer and any number of readers. Neither side locks or waits. Each keeps its
// total and its last few seconds; the writer starts a new second when it first writes in it, so an idle daemon does
// no work. A reader may see one observation half counted.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace framering::telemetry {

inline constexpr std::int64_t ns_per_second = 1'000'000'000;
/// "Recent" means the running second and those before it, this many in all.
inline constexpr std::int64_t recent_seconds = 5;

/// Cheaper than an atomic addition, and right because only one thread writes.
class Cell {
 public:
  [[nodiscard]] std::uint64_t get() const { return value_.load(std::memory_order_relaxed); }
  void set(std::uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void add(std::uint64_t amount) { set(get() + amount); }

 private:
  std::atomic<std::uint64_t> value_{0};
};

/// Keeps a `Cells` for all time and one for each recent second. `Cells` has `clear()`.
template <typename Cells>
class Windowed {
 public:
  /// Calls `change` on the total and on the running second.
  template <typename Change>
  void write(std::int64_t now_ns, const Change& change) {
    const std::int64_t second = now_ns / ns_per_second;
    Slice& slice = slices_[static_cast<std::size_t>(second) % slices_.size()];
    if (slice.second.load(std::memory_order_relaxed) != second) {
      slice.cells.clear();
      slice.second.store(second, std::memory_order_release);  // Pairs with the load in `read_recent`.
    }
    change(total_);
    change(slice.cells);
  }

  [[nodiscard]] const Cells& total() const { return total_; }

  /// Calls `read` for each recent second that has data.
  template <typename Read>
  void read_recent(std::int64_t now_ns, const Read& read) const {
    const std::int64_t now = now_ns / ns_per_second;
    for (const Slice& slice : slices_) {
      const std::int64_t second = slice.second.load(std::memory_order_acquire);
      if (second <= now && second > now - recent_seconds) {
        read(slice.cells);
      }
    }
  }

 private:
  struct Slice {
    std::atomic<std::int64_t> second{-recent_seconds};
    Cells cells;
  };

  Cells total_;
  /// One more than is read: the writer clears that one.
  std::array<Slice, recent_seconds + 1> slices_;
};

/// Buckets of durations: 16 to each doubling, with an edge at each power of two microseconds.
struct Buckets {
  static constexpr unsigned step_bits = 4;
  static constexpr unsigned steps = 1U << step_bits;
  /// The last one starts at about two minutes, and has no end.
  static constexpr unsigned count = 28 * steps;
  static constexpr double tick_ns = 1000.0 / steps;

  /// A bucket includes its upper edge.
  static unsigned of(std::uint64_t ns) {
    const std::uint64_t ticks = (std::clamp<std::uint64_t>(ns, 1, std::uint64_t{1} << 50U) * steps - 1) / 1000;
    const auto shift = static_cast<unsigned>(std::bit_width(ticks >> (step_bits + 1)));
    return std::min(shift * steps + static_cast<unsigned>(ticks >> shift), count - 1);
  }

  /// The first bucket above 2^`power` microseconds.
  static unsigned above_power_us(unsigned power) { return (power + 1) * steps; }

  static double lower_edge_ns(unsigned bucket) {
    const unsigned shift = std::max(bucket / steps, 1U) - 1;
    return static_cast<double>(std::uint64_t{bucket - shift * steps} << shift) * tick_ns;
  }
};

/// A batch's durations, sorted into buckets once for several histograms. Neighbours mostly share a bucket.
template <std::size_t capacity>
struct Samples {
  struct Run {
    unsigned bucket;
    unsigned count;
  };

  void add(std::int64_t duration_ns) {
    const auto ns = static_cast<std::uint64_t>(std::max<std::int64_t>(duration_ns, 0));
    const unsigned bucket = Buckets::of(ns);
    if (run_count == 0 || runs[run_count - 1].bucket != bucket) {
      runs[run_count++] = {bucket, 0};
    }
    ++runs[run_count - 1].count;
    sum_ns += ns;
    max_ns = std::max(max_ns, ns);
  }

  std::uint64_t sum_ns = 0;
  std::uint64_t max_ns = 0;
  std::size_t run_count = 0;
  std::array<Run, capacity> runs;
};

class Histogram {
 public:
  template <std::size_t capacity>
  void add(const Samples<capacity>& samples) {
    for (std::size_t run = 0; run < samples.run_count; ++run) {
      counts_[samples.runs[run].bucket].add(samples.runs[run].count);
    }
    sum_ns_.add(samples.sum_ns);
    max_ns_.set(std::max(max_ns_.get(), samples.max_ns));
  }

  void add(std::int64_t duration_ns) {
    Samples<1> one;
    one.add(duration_ns);
    add(one);
  }

  void clear() {
    for (Cell& count : counts_) {
      count.set(0);
    }
    sum_ns_.set(0);
    max_ns_.set(0);
  }

 private:
  friend class Distribution;

  Cell sum_ns_;
  Cell max_ns_;
  std::array<Cell, Buckets::count> counts_;
};

/// A reader's copy of histograms, summed.
class Distribution {
 public:
  void add(const Histogram& histogram);

  [[nodiscard]] std::uint64_t count() const { return count_up_to(Buckets::count); }
  /// Observations in the buckets before `bucket`.
  [[nodiscard]] std::uint64_t count_up_to(unsigned bucket) const;
  [[nodiscard]] double sum_ns() const { return sum_ns_; }
  [[nodiscard]] double max_ns() const { return max_ns_; }
  /// Within a bucket's width, 6% at most. Zero if there is no observation.
  [[nodiscard]] double quantile_ns(double fraction) const;

 private:
  std::array<std::uint64_t, Buckets::count> counts_{};
  double sum_ns_ = 0;
  double max_ns_ = 0;
};

}  // namespace framering::telemetry
