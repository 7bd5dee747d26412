// The steps that find a covariance's strongest eigenvectors, for one CPU thread or one GPU block. Vectors are rows.
//
// A step is called as `step(team, shared, job, block)`. A `Team` is `crews()` crews of `lanes` threads: `sum` adds a
// value over a crew, and `sync` waits for the team. All threads must reach both. A crew keeps `rows_per_crew` rows of a
// matrix, and a team works on `slice` entries of long vectors at a time.
#pragma once

#include "kernels/ultrasound/tissue_rank.hpp"

namespace framering::ultrasound {

/// Adds up the parts of a product, a crew for each entry.
struct SumParts {
  struct Shared {};

  Buffer parts;
  int count;
  int rows;
  int columns;
  Buffer result;
  /// If it counts the rows, each is divided by its eigenvalue. Otherwise the parts hold the upper half of a covariance,
  /// and the result is the conjugate of the whole.
  Gate gate;

  template <typename Team>
  FRAMERING_HD void operator()(const Team& team, Shared& /*shared*/, int job, int block) const {
    if (gate.closed(job)) {
      return;
    }
    const Progress& progress = gate.of(job);
    const bool hermitian = gate.kind != Gate::Kind::counts_rows;
    for (int turn = 0; turn < Team::entries; turn += team.crews()) {
      const int entry = block * Team::entries + turn + team.crew();
      const int i = entry / columns;
      const int j = entry % columns;
      const bool wanted = i < rows && (hermitian ? i <= j : i < progress.count);
      const Complex* first = parts.job<const Complex>(job) + entry;
      Complex sum{};
      for (int part = team.lane(); wanted && part < count; part += Team::lanes) {
        sum += first[std::int64_t{part} * rows * columns];
      }
      sum = {team.sum(sum.re), team.sum(sum.im)};
      Complex* to = result.job<Complex>(job);
      if (wanted && team.lane() == 0 && hermitian) {
        to[j * columns + i] = sum;
        to[entry] = {sum.re, i == j ? 0 : -sum.im};
      } else if (wanted && team.lane() == 0) {
        to[entry] = sum * progress.inverse_trace * (1 / greater_of(progress.values[i], Dots::loading));
      }
    }
  }
};

/// Notes the covariance's trace, and returns its inverse: 0 for a job without a signal.
template <typename Team>
FRAMERING_HD float note_trace(const Team& team, const Complex* covariance, int frames, Progress& progress) {
  float trace = 0;
  for (int i = team.lane(); i < frames; i += Team::lanes) {
    trace += covariance[i * frames + i].re;
  }
  trace = team.sum(trace);
  const float inverse = trace > 1e-36F ? 1 / trace : 0;
  if (team.crew() == 0 && team.lane() == 0) {
    progress.trace = trace;
    progress.inverse_trace = inverse;
  }
  return inverse;
}

struct NoteTrace {
  struct Shared {};

  Buffer covariance;
  int frames;
  Gate gate;

  template <typename Team>
  FRAMERING_HD void operator()(const Team& team, Shared& /*shared*/, int job, int /*block*/) const {
    if (!gate.closed(job)) {
      note_trace(team, covariance.job<const Complex>(job), frames, gate.of(job));
    }
  }
};

/// Cholesky's elimination on the `n` rows of `Width` entries that `entry(i, j)` gives, of which the first `n` columns
/// are Hermitian. It leaves in `rows` the upper factor, anything below it, and the other columns divided by the lower
/// factor. A row whose pivot falls below `least(its diagonal entry)` depends on the earlier ones, and is only scaled.
template <int Width, typename Team, int Pitch, typename Entry, typename Least>
FRAMERING_HD void eliminate(const Team& team, int n, Complex (*rows)[Pitch], float* pivots, const Entry& entry,
                            const Least& least) {
  constexpr int per_lane = Width / Team::lanes;
  Complex own[Team::rows_per_crew][per_lane] = {};
  for (int r = 0; r < Team::rows_per_crew && team.crew() + r < n; ++r) {
    const int i = team.crew() + r;
    pivots[i] = least(entry(i, i).re);
    Team::template repeat<per_lane>([&](int k) { own[r][k] = entry(i, team.lane() + k * Team::lanes); });
  }
  for (int j = 0; j < n; ++j) {
    if (const int r = j - team.crew(); r >= 0 && r < Team::rows_per_crew) {
      Team::template repeat<per_lane>(
          [&](int k) { rows[j][team.lane() + k * Team::lanes] = own[Team::rows_per_crew == 1 ? 0 : r][k]; });
    }
    team.sync();
    const float inverse = rows[j][j].re > pivots[j] ? fast_divide(1, rows[j][j].re) : 0;
    for (int r = 0; r < Team::rows_per_crew; ++r) {
      if (const int i = team.crew() + r; i > j && i < n) {
        const Complex share = conj(rows[j][i]) * inverse;
        Team::template repeat<per_lane>([&](int k) {
          const Complex above = rows[j][team.lane() + k * Team::lanes];
          own[r][k] = {own[r][k].re - share.re * above.re + share.im * above.im,
                       own[r][k].im - share.re * above.im - share.im * above.re};
        });
      }
    }
  }
  float scales[Team::rows_per_crew] = {};
  for (int r = 0; r < Team::rows_per_crew && team.crew() + r < n; ++r) {
    const int i = team.crew() + r;
    scales[r] = 1 / fast_sqrt(greater_of(rows[i][i].re, pivots[i]));
  }
  team.sync();
  for (int r = 0; r < Team::rows_per_crew && team.crew() + r < n; ++r) {
    const int i = team.crew() + r;
    pivots[i] = scales[r];
    Team::template repeat<per_lane>([&](int k) { rows[i][team.lane() + k * Team::lanes] = own[r][k] * scales[r]; });
  }
  team.sync();
}

/// Subspace iteration starts with plain steps, which find the edge, and goes on with Chebyshev's recurrence.
struct Iterations {
  static constexpr int plain = 3;
  static constexpr int least = 4;
  static constexpr int most = 14;

  /// As many as favour a component 120 dB over those that are not sought, if its eigenvalue is `ratio` times the edge.
  /// Steps are left out in pairs, since each swaps two buffers.
  FRAMERING_HD static int needed(float ratio) {
    // Both eigenvalues are rough.
    const float sure = ratio / 1.5F;
    if (!(sure > 1)) {
      return most;
    }
    const float x = 2 * sure - 1;
    const float gain = x + fast_sqrt(x * x - 1);
    int count = least;
    for (float reached = sure * sure * sure * x; reached < 1e6F && count < most; count += 2) {
      reached *= gain * gain;
    }
    return count;
  }
};

/// Makes `most_sought` vectors orthonormal, given their products with each other. Each block repeats the elimination
/// for its own slice. Vectors that are nearly dependent take more than one such step.
template <int Slice>
struct Orthonormalise {
  static constexpr int width = most_sought + 2 * Slice;

  struct Shared {
    Complex rows[most_sought][width + 8];
    float scales[most_sought];
  };

  Buffer products;
  Buffer vectors;
  /// Null, or vectors that get the same combinations.
  Buffer partners;
  int frames;
  Gate gate;
  bool notes_edge;
  ChooseRank choose;

  template <typename Team>
  FRAMERING_HD void operator()(const Team& team, Shared& shared, int job, int block) const {
    if (gate.closed(job)) {
      return;
    }
    const auto place = [&](int i, int j) -> Complex* {
      const Buffer& buffer = j < most_sought + Slice ? vectors : partners;
      const int frame = block * Slice + (j - most_sought) % Slice;
      return buffer.data != nullptr && frame < frames ? buffer.job<Complex>(job) + i * frames + frame : nullptr;
    };
    const auto entry = [&](int i, int j) {
      const Complex* from = j < most_sought ? products.job<const Complex>(job) + i * most_sought + j : place(i, j);
      return from != nullptr ? *from : Complex{};
    };
    eliminate<width>(team, most_sought, shared.rows, shared.scales, entry,
                     [](float diagonal) { return 1e-5F * diagonal + 1e-30F; });
    for (int i = team.crew(); i < most_sought; i += team.crews()) {
      for (int j = most_sought + team.lane(); j < width; j += Team::lanes) {
        if (Complex* to = place(i, j)) {
          *to = shared.rows[i][j];
        }
      }
    }
    if (notes_edge && block == 0 && team.crew() == 0 && team.lane() == 0) {
      // The scales are about the inverses of the eigenvalues.
      float of_weakest = 0;
      for (int i = 0, wanted = choose.wanted(job); i < wanted; ++i) {
        of_weakest = greater_of(of_weakest, shared.scales[i]);
      }
      gate.of(job).edge = 1 / shared.scales[most_sought - 1];
      gate.of(job).iterations = Iterations::needed(shared.scales[most_sought - 1] / of_weakest);
    }
  }
};

/// All eigenvectors of a matrix of up to `Size` rows, the strongest first: Jacobi's rotations make the rows of its
/// Cholesky factor orthogonal, a crew for each pair. A large matrix takes several such steps, to keep each short.
template <int Size>
struct Diagonalise {
  static constexpr int most_sweeps = 12;
  static constexpr int sweeps = Size <= 32 ? most_sweeps : 3;

  struct Shared {
    Complex rows[Size][Size + 8];
    float norms[Size];
    /// All rows of less norm are together weaker than the last wanted one, so they need not settle.
    float negligible;
    bool moved[sweeps];
    ChooseRank::Shared choice;
  };

  /// The conjugate of the matrix.
  Buffer matrix;
  int n;
  Buffer vectors;
  /// The sweeps that earlier steps made.
  int swept;
  /// The matrix is the covariance itself, so its vectors are final and the choice follows at once.
  bool whole;
  ChooseRank choose;

  template <typename Team>
  FRAMERING_HD void operator()(const Team& team, Shared& shared, int job, int /*block*/) const {
    Progress& progress = choose.gate.of(job);
    if (choose.gate.closed(job)) {
      progress.count = swept == 0 ? 0 : progress.count;
      return;
    }
    if (swept > 0 && progress.settled) {
      return;
    }
    Complex* result = vectors.job<Complex>(job);
    start(team, shared, matrix.job<const Complex>(job), result, progress);
    bool settled = false;
    const int wanted = choose.wanted(job);
    for (int sweep = 0; sweep < sweeps && !settled; ++sweep) {
      rank_rows(team, shared, [&](int /*i*/, int place, float value) {
        if (place == wanted - 1) {
          shared.negligible = value / static_cast<float>(n);
        }
      });
      team.sync();
      for (int turn = 0; turn < round_up(n, 2) - 1; ++turn) {
        rotate_pairs(team, shared, turn, shared.moved[sweep]);
        team.sync();
      }
      settled = !shared.moved[sweep];
    }
    settled = settled || swept + sweeps >= most_sweeps;
    progress.settled = settled;
    finish(team, shared, settled, result, progress);
    if (settled && whole) {
      team.sync();
      choose.decide(team, shared.choice, job);
    }
  }

 private:
  template <typename Team>
  FRAMERING_HD void start(const Team& team, Shared& shared, const Complex* source, const Complex* earlier,
                          Progress& progress) const {
    if (swept == 0) {
      const float scale = whole ? note_trace(team, source, n, progress) : 1;
      const auto entry = [&](int i, int j) {
        return j < n ? source[i * n + j] * scale + Complex{whole && i == j ? Dots::loading : 0, 0} : Complex{};
      };
      eliminate<Size>(team, n, shared.rows, shared.norms, entry, [](float) { return Dots::loading / 4; });
    }
    for (int i = team.crew(); i < Size; i += team.crews()) {
      for (int j = team.lane(); j < Size; j += Team::lanes) {
        if (i >= n || j >= n || (swept == 0 && j < i)) {
          shared.rows[i][j] = {};
        } else if (swept > 0) {
          shared.rows[i][j] = earlier[i * n + j];
        }
      }
    }
    for (int sweep = team.lane(); sweep < sweeps; sweep += Team::lanes) {
      shared.moved[sweep] = false;
    }
    team.sync();
  }

  /// One turn of a round robin.
  template <typename Team>
  FRAMERING_HD void rotate_pairs(const Team& team, Shared& shared, int turn, bool& moved) const {
    constexpr int per_lane = Size / Team::lanes;
    const int circle = round_up(n, 2) - 1;
    for (int pair = team.crew(); pair < round_up((circle + 1) / 2, Team::crews_in_step); pair += team.crews()) {
      const bool exists = pair <= circle / 2;
      const int ahead = turn + pair < circle ? turn + pair : turn + pair - circle;
      const int behind = turn >= pair ? turn - pair : turn - pair + circle;
      Complex* first = shared.rows[exists ? ahead : 0] + team.lane();
      Complex* second = shared.rows[!exists || pair == 0 ? circle : behind] + team.lane();
      Complex x[per_lane];
      Complex y[per_lane];
      float x_norm = 0;
      float y_norm = 0;
      Complex cross{};
      Team::template repeat<per_lane>([&](int k) {
        x[k] = exists ? first[k * Team::lanes] : Complex{};
        y[k] = exists ? second[k * Team::lanes] : Complex{};
        x_norm += norm(x[k]);
        y_norm += norm(y[k]);
        cross += times_conjugate(x[k], y[k]);
      });
      x_norm = team.sum(x_norm);
      y_norm = team.sum(y_norm);
      cross = {team.sum(cross.re), team.sum(cross.im)};
      // Squared cosines: at the level of rounding, and small enough for this sweep to be the last.
      if (norm(cross) <= 1e-14F * x_norm * y_norm) {
        continue;
      }
      // A negligible row counts only by how far it turns the other one.
      const float strong = greater_of(x_norm, y_norm);
      const float weak = lesser_of(x_norm, y_norm);
      const bool counts = weak >= shared.negligible ? norm(cross) > 1e-9F * strong * weak
                                                    : norm(cross) * weak > 1e-9F * strong * strong * strong;
      if (counts && strong >= shared.negligible) {
        moved = true;
      }
      const float half = (y_norm - x_norm) / 2;
      // From the double angle, which takes the fewest steps one after another.
      const float per_diameter = fast_inverse_sqrt(half * half + norm(cross)) / 2;
      const float cosine_squared = 0.5F + absolute(half) * per_diameter;
      const float per_cosine = fast_inverse_sqrt(cosine_squared);
      const float cosine = cosine_squared * per_cosine;
      const Complex sine = cross * (half < 0 ? -per_diameter : per_diameter) * per_cosine;
      Team::template repeat<per_lane>([&](int k) {
        first[k * Team::lanes] = cosine * x[k] - sine * y[k];
        second[k * Team::lanes] = cosine * y[k] + times_conjugate(x[k], sine);
      });
    }
  }

  /// Calls `visit(row, its place from the strongest, its norm)` in all lanes of each row's crew.
  template <typename Team, typename Visit>
  FRAMERING_HD void rank_rows(const Team& team, Shared& shared, const Visit& visit) const {
    for (int i = team.crew(); i < Size; i += team.crews()) {
      float sum = 0;
      for (int j = team.lane(); j < Size; j += Team::lanes) {
        sum += norm(shared.rows[i][j]);
      }
      sum = team.sum(sum);
      shared.norms[i] = is_finite(sum) ? sum : 0;
    }
    team.sync();
    for (int i = team.crew(); i < Size; i += team.crews()) {
      const float value = shared.norms[i];
      float greater = 0;
      for (int other = team.lane(); other < n; other += Team::lanes) {
        greater += shared.norms[other] > value || (shared.norms[other] == value && other < i) ? 1 : 0;
      }
      const auto place = static_cast<int>(team.sum(greater));
      if (i < n) {
        visit(i, place, value);
      }
    }
  }

  /// Stores the rows: sorted and of length 1 if they are settled, else as they are.
  template <typename Team>
  FRAMERING_HD void finish(const Team& team, Shared& shared, bool settled, Complex* result, Progress& progress) const {
    rank_rows(team, shared, [&](int i, int sorted_place, float value) {
      const int place = settled ? sorted_place : i;
      const float scale = settled ? 1 / sqrtf(value) : 1;
      for (int j = team.lane(); j < n; j += Team::lanes) {
        result[place * n + j] = shared.rows[i][j] * scale;
        progress.values[place] = greater_of(value - Dots::loading, 0.0F);
      }
    });
  }
};

}  // namespace framering::ultrasound
