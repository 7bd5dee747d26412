// A pass along y or z. For each position i of a column it finds the least of field[j] + (i - j)^2 over all j.
//
// The best j never moves back as i moves on. So the best j is first found at every 16th position, by halving: each
// is sought between those of two neighbours that are already known. The 16 positions of a segment then try every j
// between the best ones of its two ends. That is dense arithmetic without a stack, and the ranges of a column add up
// to its length whatever it holds.
//
// Classes need no care in that search: a j of another class is no nearer than the end of i's own run, which is tried
// too. An edge at e means that positions e - 1 and e differ in class.
#pragma once

#include "kernels/distance/passes.hpp"

namespace framering::distance {

/// One vector register of the CPU, and as many minima as a GPU thread holds at good occupancy.
inline constexpr int segment_length = 16;
/// Candidates are read, and bracketed, four at a time.
inline constexpr int quad_length = 4;
inline constexpr int quads_per_segment = segment_length / quad_length;

struct alignas(16) Quad {
  float at[quad_length];
};

/// Where a column's voxels are read and written: the volume itself, or a copy of part of it.
struct ColumnPorts {
  float* field = nullptr;
  std::uint32_t* nearest = nullptr;
  int stride = 0;
};

/// One column of a tile. A tile is working memory for `lanes` columns, interleaved.
class Column {
 public:
  static FRAMERING_HD std::size_t tile_bytes(int length, int lanes) {
    const auto segments = static_cast<std::size_t>(ceil_div(length, segment_length));
    const std::size_t notes = (segments * note_kinds + 1) * sizeof(std::uint16_t);
    return round_up((segments * quads_per_segment * sizeof(Quad) + notes) * lanes, sizeof(Quad));
  }

  /// `origin` is the flat index of the column's first voxel.
  FRAMERING_HD Column(const ColumnPass& pass, int job, std::int64_t origin, ColumnPorts ports, Quad* tile, int lanes,
                      int lane)
      : pass_(pass),
        job_(job),
        origin_(origin),
        ports_(ports),
        segments_(ceil_div(pass.length, segment_length)),
        lanes_(lanes),
        quads_(tile + lane),
        notes_(reinterpret_cast<std::uint16_t*>(tile + segments_ * quads_per_segment * lanes) + lane) {}

  /// Copies a segment's field to the tile, and notes its edges and which of its voxels are inside.
  FRAMERING_HD void load(int segment) const {
    const int start = segment * segment_length;
    const int count = least(pass_.length - start, segment_length);
    const float* field = ports_.field + std::int64_t{start} * ports_.stride;
    float values[segment_length];
    for (float& value : values) {
      value = infinity;
    }
    for_each_voxel(field, count, [&](int k, const float& voxel) { values[k] = voxel; });
    const unsigned inside_before = start > 0 ? sign_bit(field[-ports_.stride]) : 0;
    unsigned inside = 0;
    for (int k = segment_length - 1; k >= 0; --k) {
      inside = inside << 1U | sign_bit(values[k]);
    }
    for (int quad = 0; quad < quads_per_segment; ++quad) {
      const float* four = values + quad * quad_length;
      quads_[(segment * quads_per_segment + quad) * lanes_] = {
          {fabsf(four[0]), fabsf(four[1]), fabsf(four[2]), fabsf(four[3])}};
    }
    unsigned edges = pass_.source.labels ? label_edges(start, count) : inside ^ (inside << 1U | inside_before);
    edges &= (1U << count) - (start == 0 && !pass_.wrapped ? 2U : 1U);
    note(Note::inside, segment) = static_cast<std::uint16_t>(inside);
    note(Note::edges, segment) = static_cast<std::uint16_t>(edges);
  }

  /// Gives every segment the nearest edge before it (`forwards`) or after it.
  FRAMERING_HD void carry_edges(bool forwards) const {
    const bool ends_inside = (note(Note::inside, segments_ - 1) >> (pass_.length - 1) % segment_length & 1) != 0;
    int edge = !forwards && pass_.wrapped && ends_inside ? pass_.length : no_edge;
    FRAMERING_ROLLED
    for (int step = 0; step < segments_; ++step) {
      const int segment = forwards ? step : segments_ - 1 - step;
      const unsigned edges = note(Note::edges, segment);
      note(forwards ? Note::edge_before : Note::edge_after, segment) = static_cast<std::uint16_t>(edge);
      if (edges != 0) {
        edge = segment * segment_length + (forwards ? highest_bit(edges) : lowest_bit(edges));
      }
    }
  }

  /// Finds the quad with the best candidate for the start of segment `mark`. The marks `gap` to each side are known,
  /// unless `gap` is 0.
  FRAMERING_HD void bracket(int mark, int gap) const {
    const int position = mark * segment_length;
    Range range = within_reach(position, position);
    if (gap > 0) {
      range = between(range, mark - gap, least(mark + gap, segments_));
    }
    float best = infinity;
    int best_quad = range.first;
    auto offset = static_cast<float>(range.first * quad_length - position);
    for (int quad = range.first; quad <= range.last; ++quad, offset += quad_length) {
      const Quad four = quads_[quad * lanes_];
      const float cost = lesser(lesser(cost_of(four.at[0], offset), cost_of(four.at[1], offset + 1)),
                                lesser(cost_of(four.at[2], offset + 2), cost_of(four.at[3], offset + 3)));
      best_quad = cost < best ? quad : best_quad;
      best = lesser(best, cost);
    }
    note(Note::best_quad, mark) = static_cast<std::uint16_t>(best_quad);
  }

  /// Works out a segment and writes it.
  template <bool Tracks>
  FRAMERING_HD void solve(int segment, bool bracketed) const {
    const int start = segment * segment_length;
    Range range = within_reach(start, start + segment_length - 1);
    if (bracketed) {
      range = between(range, segment, segment + 1);
    }
    Best best;
    try_run_ends<Tracks>(segment, best);
    for (int quad = range.first; quad <= range.last; ++quad) {
      const Quad four = quads_[quad * lanes_];
      if (lesser(lesser(four.at[0], four.at[1]), lesser(four.at[2], four.at[3])) <= pass_.limit) {
        try_quad<Tracks>(four, quad * quad_length, start, best);
      }
    }
    store<Tracks>(segment, best);
  }

 private:
  /// What the tile keeps for each segment. `best_quad` comes last, as it has one more entry, for the column's end.
  enum class Note { inside, edges, edge_before, edge_after, best_quad };
  static constexpr int note_kinds = 5;
  static constexpr int no_edge = 0xffff;
  /// Added to a position whose own voxel is the nearest, rather than the one that an earlier pass found for it.
  static constexpr int itself = 1 << 20;

  /// Quads, both ends included.
  struct Range {
    int first;
    int last;
  };
  struct Best {
    float cost[segment_length];
    int position[segment_length];
  };

  static FRAMERING_HD int least(int a, int b) { return a < b ? a : b; }
  static FRAMERING_HD int most(int a, int b) { return a > b ? a : b; }
  static FRAMERING_HD unsigned sign_bit(float value) { return bits_as<unsigned>(value) >> 31U; }
  static FRAMERING_HD float cost_of(float field, float offset) { return offset * offset + field; }

  [[nodiscard]] FRAMERING_HD std::uint16_t& note(Note kind, int segment) const {
    return notes_[(static_cast<int>(kind) * segments_ + segment) * lanes_];
  }
  [[nodiscard]] FRAMERING_HD std::int64_t flat_index(int position) const {
    return origin_ + std::int64_t{position} * pass_.stride;
  }

  [[nodiscard]] FRAMERING_HD unsigned label_edges(int start, int count) const {
    return pass_.source.visit(job_, [&](const auto* values) {
      unsigned edges = 0;
      auto before = label_of(start > 0 ? values[flat_index(start - 1)] : std::decay_t<decltype(*values)>{});
      FRAMERING_ROLLED
      for (int k = 0; k < count; ++k) {
        const auto label = label_of(values[flat_index(start + k)]);
        edges |= static_cast<unsigned>(label != before) << k;
        before = label;
      }
      return edges;
    });
  }

  [[nodiscard]] FRAMERING_HD Range within_reach(int first_position, int last_position) const {
    const int end = pass_.length - 1;
    return {least(most(first_position - pass_.reach, 0), end) / quad_length,
            least(last_position + pass_.reach, end) / quad_length};
  }

  /// Narrows a range to what lies between two marks' best quads. Rounding can swap those when they all but tie.
  [[nodiscard]] FRAMERING_HD Range between(Range range, int low_mark, int high_mark) const {
    const int low = note(Note::best_quad, low_mark);
    const int high = note(Note::best_quad, high_mark);
    return {most(range.first, least(low, high)), least(range.last, most(low, high))};
  }

  template <bool Tracks>
  FRAMERING_HD void try_run_ends(int segment, Best& best) const {
    const int start = segment * segment_length;
    const auto place_of = [&](int edge) {
      return edge == no_edge ? infinity : static_cast<float>(edge - start) - 0.5F;
    };
    // From each position to the nearest edge, which lies half way between two voxels.
    float offsets[segment_length];
    const auto try_edge = [&](float place) {
      FRAMERING_ACROSS_SEGMENT
      for (int k = 0; k < segment_length; ++k) {
        const float offset = place - static_cast<float>(k);
        if constexpr (Tracks) {
          offsets[k] = fabsf(offset) < fabsf(offsets[k]) ? offset : offsets[k];
        } else {
          offsets[k] = lesser_size(offsets[k], offset);
        }
      }
    };
    const float before = place_of(note(Note::edge_before, segment));
    FRAMERING_ACROSS_SEGMENT
    for (int k = 0; k < segment_length; ++k) {
      const float offset = before - static_cast<float>(k);
      offsets[k] = Tracks ? offset : fabsf(offset);
    }
    try_edge(place_of(note(Note::edge_after, segment)));
    for (unsigned edges = note(Note::edges, segment); edges != 0; edges &= edges - 1) {
      try_edge(static_cast<float>(lowest_bit(edges)) - 0.5F);
    }
    FRAMERING_ACROSS_SEGMENT
    for (int k = 0; k < segment_length; ++k) {
      const float steps = fabsf(offsets[k]) + 0.5F;
      best.cost[k] = steps * steps;
      if constexpr (Tracks) {
        // With no edge at all, this gives a position off the column.
        best.position[k] = itself + start + k + static_cast<int>(copysignf(lesser(steps, no_edge), offsets[k]));
      }
    }
  }

  template <bool Tracks>
  static FRAMERING_HD void try_quad(const Quad& four, int position, int start, Best& best) {
    const auto offset = static_cast<float>(position - start);
    FRAMERING_ACROSS_SEGMENT
    for (int k = 0; k < segment_length; ++k) {
      const auto try_one = [&](int j) {
        const float cost = cost_of(four.at[j], offset + static_cast<float>(j - k));
        if constexpr (Tracks) {
          best.position[k] = cost < best.cost[k] ? position + j : best.position[k];
        }
        best.cost[k] = lesser(best.cost[k], cost);
      };
      try_one(0);
      try_one(1);
      try_one(2);
      try_one(3);
    }
  }

  [[nodiscard]] FRAMERING_HD std::uint32_t voxel_found_at(int position) const {
    if (position < itself / 2) {
      return pass_.earlier_nearest.job<const std::uint32_t>(job_)[flat_index(position)];
    }
    position -= itself;
    return position < 0 || position >= pass_.length ? no_voxel : static_cast<std::uint32_t>(flat_index(position));
  }

  /// The last pass's values. It leaves lengths in `best.cost`.
  FRAMERING_HD void take_roots(const Finish& finish, int inside, Best& best, float (&values)[segment_length]) const {
    FRAMERING_ACROSS_SEGMENT
    for (int k = 0; k < segment_length; ++k) {
      best.cost[k] = root(best.cost[k]) * pass_.scale;
      values[k] = finish.distance(best.cost[k], (inside >> k & 1) != 0);
    }
  }

  /// The field for the next pass.
  FRAMERING_HD void rescale(int inside, const Best& best, float (&values)[segment_length]) const {
    FRAMERING_ACROSS_SEGMENT
    for (int k = 0; k < segment_length; ++k) {
      values[k] = best.cost[k] * ((inside >> k & 1) != 0 ? -pass_.scale : pass_.scale);
    }
  }

  template <bool Tracks>
  FRAMERING_HD void store(int segment, Best& best) const {
    const int start = segment * segment_length;
    const int count = pass_.length - start;
    const int inside = note(Note::inside, segment);
    const Finish finish = pass_.finish;
    float values[segment_length];
    if (pass_.last) {
      take_roots(finish, inside, best, values);
    } else {
      rescale(inside, best, values);
    }
    if (pass_.writes_field) {
      write(ports_.field + std::int64_t{start} * ports_.stride, values, count);
    }
    if constexpr (Tracks) {
      std::uint32_t voxels[segment_length];
      FRAMERING_ACROSS_SEGMENT
      for (int k = 0; k < segment_length; ++k) {
        const std::uint32_t found = voxel_found_at(best.position[k]);
        const auto self = static_cast<std::uint32_t>(flat_index(start + k));
        voxels[k] = pass_.last ? finish.nearest(best.cost[k], (inside >> k & 1) != 0, found, self) : found;
      }
      write(ports_.nearest + std::int64_t{start} * ports_.stride, voxels, count);
    }
  }

  /// Calls `use(k, voxel)` for a segment's voxels, of which the column still has `count`. A whole one needs no tests.
  template <typename T, typename Use>
  FRAMERING_HD void for_each_voxel(T* first, int count, const Use& use) const {
    if (count >= segment_length) {
      for (int k = 0; k < segment_length; ++k, first += ports_.stride) {
        use(k, *first);
      }
      return;
    }
    for (int k = 0; k < segment_length; ++k) {
      if (k < count) {
        use(k, first[k * ports_.stride]);
      }
    }
  }

  template <typename T>
  FRAMERING_HD void write(T* to, const T (&values)[segment_length], int count) const {
    for_each_voxel(to, count, [&](int k, T& voxel) { voxel = values[k]; });
  }

  const ColumnPass& pass_;
  int job_;
  std::int64_t origin_;
  ColumnPorts ports_;
  int segments_;
  int lanes_;
  Quad* quads_;
  std::uint16_t* notes_;
};

/// Transforms a tile's columns. `each(count, task)` calls `task(column, index)` for every column and every index
/// below `count`, in any order, and returns when all have ended.
template <bool Tracks, typename Each>
FRAMERING_HD void transform_tile(const ColumnPass& pass, const Each& each) {
  // Within this reach, trying every candidate costs less than bracketing.
  constexpr int short_reach = 8;
  // Halving starts from this many stretches, or from stretches about as long as the band is wide.
  constexpr int first_stretches = 4;
  const int segments = ceil_div(pass.length, segment_length);
  const bool bracketed = pass.reach > short_reach && segments > 1;
  int gap = 1;
  while (bracketed && gap * first_stretches < segments && gap * segment_length < pass.reach) {
    gap *= 2;
  }

  each(segments, [](const Column& column, int segment) { column.load(segment); });
  constexpr int directions = 2;
  each(directions + (bracketed ? ceil_div(segments, gap) + 1 : 0), [&](const Column& column, int index) {
    if (index < directions) {
      column.carry_edges(index == 0);
    } else {
      const int mark = (index - directions) * gap;
      column.bracket(mark < segments ? mark : segments, 0);
    }
  });
  for (gap /= 2; gap > 0; gap /= 2) {
    each(ceil_div(segments - gap, 2 * gap),
         [&](const Column& column, int index) { column.bracket((2 * index + 1) * gap, gap); });
  }
  each(segments, [&](const Column& column, int segment) { column.template solve<Tracks>(segment, bracketed); });
}

}  // namespace framering::distance
