// The strongest eigenvectors of a Hermitian matrix, in float64 and a fixed number of steps, for one CPU thread or one
// GPU block: Householder reduction to a real tridiagonal matrix, bisection for the eigenvalues, inverse iteration for
// the vectors, and the reflections undone.
//
// A `Team` is `crews()` crews of `lanes` threads. `sum` adds a value over a crew, and `sync` waits for the whole team.
#pragma once

#include "kernels/ultrasound/bmode.hpp"

namespace framering::ultrasound {

FRAMERING_HD WideComplex operator+(WideComplex a, WideComplex b) { return {a.re + b.re, a.im + b.im}; }
FRAMERING_HD WideComplex operator-(WideComplex a, WideComplex b) { return {a.re - b.re, a.im - b.im}; }
FRAMERING_HD WideComplex operator*(double a, WideComplex b) { return {a * b.re, a * b.im}; }
FRAMERING_HD WideComplex operator*(WideComplex a, WideComplex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
FRAMERING_HD WideComplex conj(WideComplex a) { return {a.re, -a.im}; }
FRAMERING_HD double norm(WideComplex a) { return a.re * a.re + a.im * a.im; }

class Subspace {
 public:
  /// The size of the workspace. It starts with the n x n matrix.
  FRAMERING_HD static std::size_t doubles(int n, int count) {
    return round_up(static_cast<std::size_t>(n) * static_cast<std::size_t>(2 * n + 8 + 6 * count) + count, 2);
  }

  FRAMERING_HD Subspace(double* workspace, int n, int count)
      : n_(n),
        count_(count),
        matrix_(reinterpret_cast<WideComplex*>(workspace)),
        reflector_(matrix_ + n * n),
        product_(reflector_ + n),
        phases_(product_ + n),
        vectors_(phases_ + n),
        diagonal_(reinterpret_cast<double*>(vectors_ + count * n)),
        beside_(diagonal_ + n),
        values_(beside_ + n),
        solutions_(values_ + count),
        factors_(solutions_ + count * n) {}

  /// Fills `basis`, [count][n], and ruins the matrix. `covariance` may be that matrix; only its upper half is read.
  template <typename Team>
  FRAMERING_HD void find(const Team& team, const WideComplex* covariance, Complex* basis) {
    normalise(team, covariance);
    for (int k = 0; k + 1 < n_; ++k) {
      reflect(team, k);
    }
    for (int i = team.thread(); i < n_; i += team.threads()) {
      diagonal_[i] = matrix_[i * n_ + i].re;
    }
    team.sync();
    for (int index = team.crew(); index < count_; index += team.crews()) {
      bisect(team, index);
    }
    team.sync();
    for (int round = 0; round < 2; ++round) {
      for (int index = team.thread(); index < count_; index += team.threads()) {
        solve_shifted(index, round == 0);
      }
      team.sync();
      orthonormalise(team);
    }
    for (int index = team.crew(); index < count_; index += team.crews()) {
      reflect_back(team, index, basis + index * n_);
    }
  }

 private:
  /// The matrix has a trace of 1, so this is far below anything that float32 data determines.
  static constexpr double tiny = 1e-15;

  FRAMERING_HD static double away_from_zero(double pivot) { return fabs(pivot) < tiny ? -tiny : pivot; }

  template <typename Team>
  FRAMERING_HD void normalise(const Team& team, const WideComplex* covariance) {
    double trace = 0;
    for (int i = team.lane(); i < n_; i += Team::lanes) {
      trace += covariance[i * n_ + i].re;
    }
    trace = team.sum(trace);
    team.sync();
    for (int i = team.crew(); i < n_; i += team.crews()) {
      for (int j = i + team.lane(); j < n_; j += Team::lanes) {
        const WideComplex value = (trace > 0 ? 1 / trace : 0) * covariance[i * n_ + j];
        matrix_[j * n_ + i] = conj(value);
        matrix_[i * n_ + j] = {value.re, i == j ? 0 : value.im};
      }
    }
    if (team.thread() == 0) {
      phases_[0] = {1, 0};
      beside_[n_ - 1] = 0;
    }
    team.sync();
  }

  /// Visits this lane's entries of a row from column `first` on. A large matrix lies in slow memory, so several are
  /// fetched at a time.
  template <typename Team, typename Visit>
  FRAMERING_HD void for_each_in_row(const Team& team, int row, int first, const Visit& visit) const {
    constexpr int in_flight = 4;
    for (int start = first + team.lane(); start < n_; start += in_flight * Team::lanes) {
      WideComplex entries[in_flight] = {};
      for (int i = 0; i < in_flight; ++i) {
        if (start + i * Team::lanes < n_) {
          entries[i] = matrix_[row * n_ + start + i * Team::lanes];
        }
      }
      for (int i = 0; i < in_flight; ++i) {
        if (start + i * Team::lanes < n_) {
          visit(start + i * Team::lanes, entries[i]);
        }
      }
    }
  }

  /// Clears column k below its subdiagonal with I - v v*, and leaves v in row k.
  template <typename Team>
  FRAMERING_HD void reflect(const Team& team, int k) {
    WideComplex* row = matrix_ + k * n_;
    double squared = 0;
    for (int j = k + 1 + team.lane(); j < n_; j += Team::lanes) {
      squared += norm(row[j]);
    }
    const double length = sqrt(team.sum(squared));
    const double head = sqrt(norm(row[k + 1]));
    const WideComplex direction = head > tiny * tiny ? (1 / head) * conj(row[k + 1]) : WideComplex{1, 0};
    const double scale = length > tiny ? 1 / sqrt(length * (length + head)) : 0;
    const auto v = [&](int j) { return scale * (j == k + 1 ? (head + length) * direction : conj(row[j])); };
    for (int i = k + 1 + team.crew(); i < n_; i += team.crews()) {
      WideComplex sum{};
      for_each_in_row(team, i, k + 1, [&](int j, WideComplex entry) { sum = sum + entry * v(j); });
      sum = {team.sum(sum.re), team.sum(sum.im)};
      if (team.lane() == 0) {
        product_[i] = sum;
        reflector_[i] = v(i);
      }
    }
    team.sync();

    double overlap = 0;
    for (int j = k + 1 + team.lane(); j < n_; j += Team::lanes) {
      overlap += (conj(reflector_[j]) * product_[j]).re;
    }
    overlap = team.sum(overlap);
    for (int i = k + 1 + team.crew(); i < n_; i += team.crews()) {
      const WideComplex own = reflector_[i];
      const WideComplex corrected = product_[i] - overlap * own;
      for_each_in_row(team, i, k + 1, [&](int j, WideComplex entry) {
        matrix_[i * n_ + j] = entry - own * conj(product_[j]) - corrected * conj(reflector_[j]);
      });
      if (team.lane() == 0) {
        row[i] = own;
      }
    }
    if (team.thread() == 0) {
      // The subdiagonal entry is -length * direction; these phases make it real.
      beside_[k] = length;
      phases_[k + 1] = -1.0 * (phases_[k] * direction);
    }
    team.sync();
  }

  /// Each lane counts the eigenvalues above one probe, by the signs of the pivots.
  template <typename Team>
  FRAMERING_HD void bisect(const Team& team, int index) {
    double low = -1e-3;
    for (double width = 1.002; width > 1e-11;) {
      width /= Team::lanes + 1;
      const double probe = low + width * (team.lane() + 1);
      int above = 0;
      double pivot = 1;
      for (int i = 0; i < n_; ++i) {
        pivot = away_from_zero(diagonal_[i] - probe - (i > 0 ? beside_[i - 1] * beside_[i - 1] / pivot : 0));
        above += pivot > 0 ? 1 : 0;
      }
      low += width * team.sum(above > index ? 1.0 : 0.0);
    }
    if (team.lane() == 0) {
      values_[index] = low;
    }
  }

  /// Solves (T - eigenvalue) x = x by elimination with row swaps.
  FRAMERING_HD void solve_shifted(int index, bool first) {
    double* x = solutions_ + index * n_;
    double* upper = factors_ + 3 * index * n_;
    for (int i = 0; first && i < n_; ++i) {
      // Any start will do that is unlike the others', so that equal eigenvalues get different vectors.
      const std::uint32_t seed = static_cast<std::uint32_t>(index * n_ + i + 1) * 0x9e3779b1U;
      x[i] = ((seed ^ seed >> 15U) * 0x85ebca6bU) * 0x1p-32 - 0.5;
    }
    struct Row {
      double first, second, third, right;
    };
    Row row{diagonal_[0] - values_[index], beside_[0], 0, x[0]};
    for (int i = 0; i < n_; ++i) {
      const Row below =
          i + 1 < n_ ? Row{beside_[i], diagonal_[i + 1] - values_[index], beside_[i + 1], x[i + 1]} : Row{};
      const bool swaps = fabs(below.first) > fabs(row.first);
      const Row pivot = swaps ? below : row;
      const Row other = swaps ? row : below;
      const double inverse = 1 / away_from_zero(pivot.first);
      const double factor = other.first * inverse;
      upper[3 * i] = inverse;
      upper[3 * i + 1] = pivot.second;
      upper[3 * i + 2] = pivot.third;
      x[i] = pivot.right;
      row = {other.second - factor * pivot.second, other.third - factor * pivot.third, 0,
             other.right - factor * pivot.right};
    }
    double next = 0;
    double after_next = 0;
    for (int i = n_ - 1; i >= 0; --i) {
      const double value = (x[i] - upper[3 * i + 1] * next - upper[3 * i + 2] * after_next) * upper[3 * i];
      after_next = next;
      next = x[i] = value;
    }
  }

  template <typename Team>
  FRAMERING_HD double dot(const Team& team, const double* a, const double* b) const {
    double sum = 0;
    for (int i = team.lane(); i < n_; i += Team::lanes) {
      sum += a[i] * b[i];
    }
    return team.sum(sum);
  }

  template <typename Team>
  FRAMERING_HD void orthonormalise(const Team& team) {
    for (int index = 0; index < count_; ++index) {
      double* done = solutions_ + index * n_;
      if (team.crew() == 0) {
        const double squared = dot(team, done, done);
        for (int i = team.lane(); i < n_; i += Team::lanes) {
          done[i] *= squared > 0 ? 1 / sqrt(squared) : 0;
        }
      }
      team.sync();
      for (int later = index + 1 + team.crew(); later < count_; later += team.crews()) {
        double* x = solutions_ + later * n_;
        const double share = dot(team, done, x);
        for (int i = team.lane(); i < n_; i += Team::lanes) {
          x[i] -= share * done[i];
        }
      }
      team.sync();
    }
  }

  /// Each lane keeps to its own entries.
  template <typename Team>
  FRAMERING_HD void reflect_back(const Team& team, int index, Complex* result) {
    WideComplex* x = vectors_ + index * n_;
    for (int i = team.lane(); i < n_; i += Team::lanes) {
      x[i] = solutions_[index * n_ + i] * phases_[i];
    }
    for (int k = n_ - 2; k >= 0; --k) {
      const WideComplex* v = matrix_ + k * n_;
      WideComplex share{};
      for (int i = team.lane(); i < n_; i += Team::lanes) {
        share = i > k ? share + conj(v[i]) * x[i] : share;
      }
      share = {team.sum(share.re), team.sum(share.im)};
      for (int i = team.lane(); i < n_; i += Team::lanes) {
        x[i] = i > k ? x[i] - share * v[i] : x[i];
      }
    }
    for (int i = team.lane(); i < n_; i += Team::lanes) {
      result[i] = {static_cast<float>(x[i].re), static_cast<float>(x[i].im)};
    }
  }

  int n_;
  int count_;
  WideComplex* matrix_;
  WideComplex* reflector_;
  WideComplex* product_;
  WideComplex* phases_;
  WideComplex* vectors_;
  double* diagonal_;
  double* beside_;
  double* values_;
  double* solutions_;
  double* factors_;
};

}  // namespace framering::ultrasound
