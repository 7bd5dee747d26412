// From a pixel's costs to its disparity, confidence and depth.
#pragma once

#include "kernels/stereo/search.hpp"

namespace framering::stereo {

FRAMERING_HD Key key_of(std::uint32_t cost, int candidate) {
  return cost << 16U | static_cast<std::uint32_t>(candidate);
}
FRAMERING_HD std::uint32_t cost_of(Key key) { return key >> 16U; }
FRAMERING_HD int candidate_of(Key key) { return static_cast<int>(key & 0xffffU); }

/// A pixel's cheapest candidate and the costs beside it.
struct Winner {
  /// Also strikes the three costs out, so that the least one left is the second best.
  FRAMERING_HD static Winner take(Key best, std::uint16_t* costs, int count) {
    Winner winner{best};
    const int candidate = candidate_of(best);
    if (cost_of(best) == no_cost) {
      return winner;
    }
    costs[candidate] = no_cost;
    if (candidate > 0) {
      winner.before = costs[candidate - 1];
      costs[candidate - 1] = no_cost;
    }
    if (candidate + 1 < count) {
      winner.after = costs[candidate + 1];
      costs[candidate + 1] = no_cost;
    }
    return winner;
  }

  /// Correlation is smooth at its peak, so a parabola refines it. Census costs come to a point, like a V.
  [[nodiscard]] FRAMERING_HD Match refine(Method method, std::uint32_t second) const {
    const std::uint32_t best = cost_of(key);
    if (best == no_cost) {
      return {};
    }
    int fraction = 0;
    if (before != no_cost && after != no_cost) {
      // A tie goes to the first candidate, so `fall` is positive.
      const auto fall = static_cast<int>(before - best);
      const auto rise = static_cast<int>(after - best);
      const int steepness = method == Method::zncc ? fall + rise : fall > rise ? fall : rise;
      fraction = (fall - rise) * (Match::fraction_steps / 2) / steepness;
    }
    const float confidence = second == no_cost ? 1
                             : second == 0     ? 0
                                               : static_cast<float>(second - best) / static_cast<float>(second);
    return {static_cast<std::int16_t>(candidate_of(key)), static_cast<std::int16_t>(fraction), confidence};
  }

  Key key = no_key;
  std::uint32_t before = no_cost;
  std::uint32_t after = no_cost;
};

struct Verdict {
  float disparity;
  float confidence;
};

/// A match between missing or flat pixels means nothing, and has no confidence. Others keep theirs when rejected.
FRAMERING_HD Verdict judge(const Search& search, const Planes& planes, int x, int y) {
  // No load waits on a branch.
  const int left_x = clamp_index(x, search.width);
  const int row = clamp_index(y, search.height);
  const Match match = planes.matches(left_x, row);
  const int right_x = clamp_index(search.right_column(left_x, match.candidate), search.width);
  const auto usable = [&](int view, int column) {
    const float grey = planes.grey.layer(view)(column, row);
    const bool textured = planes.textured.layer(view)(column, row) != 0;
    return textured && is_finite(grey);
  };
  const bool left_usable = usable(left_view, left_x);
  const bool right_usable = usable(right_view, right_x);
  const int disagreement = candidate_of(planes.right_keys(right_x, row)) - match.candidate;
  const bool meaningful = search.contains(x, y) && match.candidate >= 0 && left_usable && right_usable;
  const bool trusted = match.confidence >= search.uniqueness && (!search.lr_check || std::abs(disagreement) <= 1);
  const int steps = (search.min_disparity + match.candidate) * Match::fraction_steps + match.fraction;
  return {meaningful && trusted ? static_cast<float>(steps) / Match::fraction_steps : not_a_number,
          meaningful ? match.confidence : 0};
}

/// The lower median of the accepted disparities among `around(dx, dy)`, 3 x 3. A rejected pixel stays rejected.
template <typename Around>
FRAMERING_HD float median_of(const Around& around) {
  // Rejected ones go to either end in turn, which keeps the median of the others in the middle.
  float values[9];
  float end = -std::numeric_limits<float>::infinity();
  FRAMERING_STEREO_UNROLL
  for (int tap = 0; tap < 9; ++tap) {
    const float value = around(tap % 3 - 1, tap / 3 - 1);
    values[tap] = is_finite(value) ? value : end;
    end = is_finite(value) ? end : -end;
  }
  const auto least = [](float a, float b) { return a < b ? a : b; };
  const auto most = [](float a, float b) { return a > b ? a : b; };
  const auto middle = [&](float a, float b, float c) { return most(least(a, b), least(most(a, b), c)); };
  const auto row_least = [&](int row) { return least(least(values[row], values[row + 1]), values[row + 2]); };
  const auto row_most = [&](int row) { return most(most(values[row], values[row + 1]), values[row + 2]); };
  const auto row_middle = [&](int row) { return middle(values[row], values[row + 1], values[row + 2]); };
  const float median =
      middle(most(most(row_least(0), row_least(3)), row_least(6)), middle(row_middle(0), row_middle(3), row_middle(6)),
             least(least(row_most(0), row_most(3)), row_most(6)));
  return is_finite(around(0, 0)) ? median : not_a_number;
}

/// One job's outputs; null if not wanted.
struct Results {
  Results(const Batch& batch, int job)
      : disparity(output(batch, 0, job)), confidence(output(batch, 1, job)), depth(output(batch, 2, job)) {}

  FRAMERING_HD void put_disparity(const Search& search, int x, int y, float value) const {
    if (disparity != nullptr) {
      disparity[y * search.width + x] = value;
    }
    if (depth != nullptr) {
      const float shifted = value + search.disparity_offset;
      depth[y * search.width + x] = shifted > 0 ? search.focal_times_baseline / shifted : not_a_number;
    }
  }

  FRAMERING_HD void put_confidence(const Search& search, int x, int y, float value) const {
    if (confidence != nullptr) {
      confidence[y * search.width + x] = value;
    }
  }

  static float* output(const Batch& batch, std::size_t port, int job) {
    return batch.outputs[port].data != nullptr ? batch.outputs[port].job<float>(job) : nullptr;
  }

  float* disparity;
  float* confidence;
  float* depth;
};

}  // namespace framering::stereo
