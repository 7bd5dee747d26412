// The course of one job: where it starts, how it passes from level to level, and what it reports. The backends
// supply the sums; every decision is made here.
#pragma once

#include <cstdint>

#include "kernels/registration/extrapolate.hpp"
#include "kernels/registration/statistics.hpp"

namespace framering::registration {

inline constexpr int max_levels = 8;

/// The values of `Batch::faults`.
enum class Fault : std::uint32_t { none, empty_reference, empty_volume, nothing_to_match };

struct Method {
  Model model;
  bool cubic;
  bool warm_start;
  /// At most this many on each level.
  int iterations;
  /// Level 0 is the reference's own grid.
  int levels;
};

/// A level has settled when a step moves no corner this many of its voxels.
inline constexpr float settled_reach = 0.002F;
/// Phase repeats every six voxels, so a longer step is guesswork, and is cut to this.
inline constexpr float longest_reach = 3.0F;
/// After a warm start, a coarse level that asks for less than this is passed over: it is less exact than the answer
/// that it would replace.
inline constexpr float warm_reach = 0.25F;

/// On a coarse level, a few voxels whose phase wraps can keep the steps from ever settling. It ends after this many
/// short steps in a row that do not halve the shortest so far; the next level would undo such detail anyway.
inline constexpr int most_stalls = 5;
inline constexpr float stall_reach = 0.5F;

struct Search {
  /// From the reference's world to the moving volume's.
  Affine matrix;
  /// -1 once the search has ended.
  int level;
  Fault fault;
  bool settled;
  /// `matrix` is still the previous job's answer.
  bool warm;
  std::array<int, max_levels> iterations;
  Trail trail;
  /// Of this level: the reach that the next step must go below, and how many have failed to.
  float reach_to_beat;
  int stalls;
};

/// What a job leaves for the next. All zeros before the first.
struct History {
  bool valid;
  Affine matrix;
  std::array<double, 6> pose;
};

/// From a level's voxel indices to those of its moving grid.
FRAMERING_HD Warp warp_of(const Affine& matrix, const Level& level) {
  Affine warp = level.world_to_moving * (matrix * level.centred_to_world);
  const Triple<double> centre = warp.turn(centre_of<double>(level.size));
  FRAMERING_UNROLLED
  for (int i = 0; i < 3; ++i) {
    warp.rows[i][3] -= centre[i];
  }
  return warp.as<float>();
}

/// The matrices that a search may start from, the preferred one first: the previous answer, the volumes' own world
/// coordinates, and the shift that joins their centroids.
struct Starts {
  static constexpr int count = 3;
  std::array<Affine, count> matrices;
  std::array<bool, count> offered;

  [[nodiscard]] FRAMERING_HD bool contested() const { return offered[0] || offered[2]; }
};

FRAMERING_HD Starts starts_of(const Method& method, const Level& coarsest, const History& history,
                              const Survey& reference, const Survey& moving) {
  const Triple<double> apart{moving.centroid[0] - reference.centroid[0], moving.centroid[1] - reference.centroid[1],
                             moving.centroid[2] - reference.centroid[2]};
  const Triple<double> voxels = coarsest.world_to_centred.turn(apart);
  return {{history.matrix, Affine::identity(), Affine::shift(apart)},
          {method.warm_start && history.valid, true, dot(voxels, voxels) > 1}};
}

/// Starts are compared on a lattice of this many points a side, in the coarsest level.
inline constexpr int probe_side = 12;
inline constexpr int probe_count = probe_side * probe_side * probe_side;

FRAMERING_HD void add_probe(PairSums& sums, int probe, const Image& reference, const Image& moving, const Warp& warp) {
  const auto place = [&](int axis, int n) {
    return (2 * (n % probe_side) + 1) * reference.size[axis] / (2 * probe_side);
  };
  const Size voxel{place(0, probe), place(1, probe / probe_side), place(2, probe / (probe_side * probe_side))};
  const Triple<float> p =
      warp({static_cast<float>(voxel[0]), static_cast<float>(voxel[1]), static_cast<float>(voxel[2])});
  // Without a branch, a thread's probes are read together.
  const bool inside = contains(moving.size, p);
  const float value = sample_linear(moving, cell_of(inside ? p : Triple<float>{}));
  add_pair(sums, reference.at(voxel[0], voxel[1], voxel[2]), inside ? value : missing);
}

/// `probes` holds the sums of the starts on offer if they are contested, and zeros elsewhere.
FRAMERING_HD Search begin_search(const Method& method, const Survey& reference, const Survey& moving,
                                 const Starts& starts, const std::array<PairSums, Starts::count>& probes) {
  // A later start must be clearly better. A sliver of overlap can correlate by chance, so it counts for less.
  constexpr double margin = 0.05;
  const double full_overlap = std::fmax(1.0, std::fmax(probes[0][0], std::fmax(probes[1][0], probes[2][0])) / 2);
  Search search{};
  double to_beat = -2;
  FRAMERING_UNROLLED
  for (int start = 0; start < Starts::count; ++start) {
    const double score = correlation_of(probes[start]) * std::fmin(1.0, probes[start][0] / full_overlap);
    if (starts.offered[start] && score > to_beat) {
      to_beat = score + margin;
      search.matrix = starts.matrices[start];
      search.warm = start == 0;
    }
  }
  search.fault = reference.empty ? Fault::empty_reference : moving.empty ? Fault::empty_volume : Fault::none;
  search.level = search.fault == Fault::none ? method.levels - 1 : -1;
  return search;
}

/// Takes one step on `search.level`, whose equations these are.
FRAMERING_HD void advance(Search& search, const Method& method, const Level& level, const Equations& equations) {
  const int done = ++search.iterations[search.level];
  Step step{};
  const bool solved = solve(equations, level, method.model, step);
  const float reach = reach_of(step, level.size);
  if (!solved || !is_finite(reach)) {
    // A coarse level may lack what the finest has; and a search that strays is reported as not settled.
    search.fault = search.level == 0 && done == 1 ? Fault::nothing_to_match : Fault::none;
    search.settled = false;
    --search.level;
    return;
  }
  if (search.warm && search.level > 0 && reach < warm_reach) {
    --search.level;
    return;
  }
  search.warm = false;
  search.settled = reach < settled_reach;
  if (done == 1) {
    search.trail = {};
  }
  if (done == 1 || reach < search.reach_to_beat || reach > stall_reach) {
    search.reach_to_beat = reach / 2;
    search.stalls = 0;
  } else {
    ++search.stalls;
  }
  if (!search.settled) {
    step = extrapolate(search.trail, step, reach, level.size);
  }
  const float gain = reach > longest_reach ? longest_reach / reach : 1.0F;
  search.matrix = search.matrix * update_of(step, gain, level, method.model);
  if (search.settled || done >= method.iterations || (search.level > 0 && search.stalls == most_stalls)) {
    --search.level;
  }
}

/// The rotation nearest to a matrix's linear part, by Newton's iteration for the polar decomposition.
FRAMERING_HD Affine rotation_of(Affine matrix) {
  for (int round = 0; round < 8; ++round) {
    const Affine inverse = matrix.inverse();
    FRAMERING_UNROLLED
    for (int n = 0; n < 9; ++n) {
      matrix.rows[n / 3][n % 3] = (matrix.rows[n / 3][n % 3] + inverse.rows[n % 3][n / 3]) / 2;
    }
  }
  return matrix;
}

/// One job's small outputs. Those that are not wanted are null.
struct Report {
  double* matrix;
  double* motion;
  double* quality;
  std::int32_t* iterations;
  double* equations;
  std::uint32_t* fault;
};

FRAMERING_HD void report_motion(const Affine& matrix, const Method& method, const Level& finest, History& history,
                                double* motion) {
  constexpr double head_radius_mm = 50;
  constexpr double pi = 3.14159265358979323846;
  const Triple<double> centre = finest.centred_to_world.column(3);
  const Triple<double> moved = matrix(centre);
  const auto r = (method.model == Model::affine ? rotation_of(matrix) : matrix).rows;
  const std::array<double, 6> pose{moved[0] - centre[0],
                                   moved[1] - centre[1],
                                   moved[2] - centre[2],
                                   std::atan2(r[2][1], r[2][2]),
                                   std::atan2(0.0 - r[2][0], std::sqrt(r[0][0] * r[0][0] + r[1][0] * r[1][0])),
                                   std::atan2(r[1][0], r[0][0])};
  double displacement = 0;
  FRAMERING_UNROLLED
  for (int i = 0; i < 6; ++i) {
    const double change = std::fabs(pose[i] - history.pose[i]);
    displacement += i < 3 ? change : head_radius_mm * std::fmin(change, 2 * pi - change);
    motion[i] = i < 3 ? pose[i] : pose[i] * (180 / pi);
  }
  motion[6] = history.valid ? displacement : 0.0;
  history.pose = pose;
}

/// Ends a job. One that failed leaves the history as it was.
FRAMERING_HD void end_search(const Search& search, const Method& method, const Level& finest,
                             const Equations& equations, const PairSums& overlap, History& history,
                             const Report& report) {
  if (search.fault != Fault::none) {
    *report.fault = static_cast<std::uint32_t>(search.fault);
    return;
  }
  if (report.motion != nullptr) {
    report_motion(search.matrix, method, finest, history, report.motion);
  }
  history.valid = true;
  history.matrix = search.matrix;
  for (int n = 0; report.matrix != nullptr && n < 16; ++n) {
    report.matrix[n] = n < 12 ? search.matrix.rows[n / 4][n % 4] : n == 15 ? 1.0 : 0.0;
  }
  if (report.quality != nullptr) {
    report.quality[0] = correlation_of(overlap);
    report.quality[1] = search.settled ? 1.0 : 0.0;
  }
  for (int level = 0; report.iterations != nullptr && level < method.levels; ++level) {
    report.iterations[level] = search.iterations[level];
  }
  for (int n = 0; report.equations != nullptr && n < 60; ++n) {
    const int row = n / 5 % 4;
    report.equations[n] = equations[n / 20][n % 5 < 4 ? index_of_a(row, n % 5) : index_of_h(row)];
  }
}

}  // namespace framering::registration
