// A pass along y or z. For each position i of a column it finds the least of field[j] + (i - j)^2 over all j.
//
// The best j never moves back as i moves on. So the best j is first found at every 16th position, by halving: each
// is sought between those of two neighbours that are already known. A segment of 16 positions then finds the best j of
// its middle, and the 8 positions of each half try every j between the best ones of its two ends. That is dense
// arithmetic without a stack, and the ranges of a column add up to its length whatever it holds.
//
// Classes need no care in that search: a j of another class is no nearer than the end of i's own run, which is tried
// too. An edge at e means that positions e - 1 and e differ in class.
#pragma once

#include "kernels/distance/passes.hpp"

namespace framering::distance {

/// What a GPU thread loads and solves.
inline constexpr int segment_length = 16;
/// Positions that are solved together, in one vector register of the CPU.
inline constexpr int part_length = segment_length / 2;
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
    const int count = lesser_of(pass_.length - start, segment_length);
    const float* field = ports_.field + std::int64_t{start} * ports_.stride;
    float values[segment_length];
    for (float& value : values) {
      value = infinity;
    }
    for_each_voxel<segment_length>(field, count, [&](int k, const float& voxel) { values[k] = voxel; });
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
    const Note kind = forwards ? Note::edge_before : Note::edge_after;
    const int step = forwards ? 1 : -1;
    FRAMERING_KEEP_LOOP
    for (int segment = forwards ? 0 : segments_ - 1; segment != (forwards ? segments_ : -1); segment += step) {
      const unsigned edges = note(Note::edges, segment);
      note(kind, segment) = static_cast<std::uint16_t>(edge);
      if (edges != 0) {
        edge = segment * segment_length + (forwards ? highest_bit(edges) : lowest_bit(edges));
      }
    }
  }

  /// Finds the quad with the best candidate for the start of segment `mark`. The marks `gap` to each side are known,
  /// unless `gap` is 0.
  FRAMERING_HD void bracket(int mark, int gap) const {
    const int position = mark * segment_length;
    const Range range = within_reach(position, position);
    note(Note::best_quad, mark) = static_cast<std::uint16_t>(best_quad(
        position, gap > 0 ? between(range, mark - gap, lesser_of(mark + gap, segments_)) : narrowed(range, position)));
  }

  /// Works out a segment and writes it.
  template <bool Tracks>
  FRAMERING_HD void solve(int segment, bool bracketed) const {
    const int start = segment * segment_length;
    const Range everything{0, RowPass::far};
    const Range whole = bracketed ? between(everything, segment, segment + 1) : everything;
    const int middle = bracketed ? best_quad(start + part_length,
                                             overlap(whole, within_reach(start + part_length, start + part_length)))
                                 : 0;
    FRAMERING_KEEP_LOOP
    for (int first = start; first < lesser_of(start + segment_length, pass_.length); first += part_length) {
      const Range half = !bracketed ? whole : first == start ? Range{whole.first, middle} : Range{middle, whole.last};
      const Range range = overlap(half, within_reach(first, first + part_length - 1));
      Best best;
      try_run_ends<Tracks>(segment, first, best);
      auto offset = static_cast<float>(range.first * quad_length - first);
      FRAMERING_KEEP_LOOP
      for (int quad = range.first, at = quad * lanes_; at <= range.last * lanes_; ++quad, at += lanes_) {
        try_quad<Tracks>(quads_[at], quad, offset, best);
        offset += quad_length;
      }
      store<Tracks>(segment, first, best);
    }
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
    float cost[part_length];
    /// The quad that holds the best candidate, or `itself` plus a position.
    int found[part_length];
  };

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
      FRAMERING_KEEP_LOOP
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
    return {lesser_of(greater_of(first_position - pass_.reach, 0), end) / quad_length,
            lesser_of(last_position + pass_.reach, end) / quad_length};
  }

  static FRAMERING_HD Range overlap(Range a, Range b) {
    return {greater_of(a.first, b.first), lesser_of(a.last, b.last)};
  }

  /// Narrows a range to what lies between two marks' best quads. Rounding can swap those when they all but tie.
  [[nodiscard]] FRAMERING_HD Range between(Range range, int low_mark, int high_mark) const {
    const int low = note(Note::best_quad, low_mark);
    const int high = note(Note::best_quad, high_mark);
    return overlap(range, {lesser_of(low, high), greater_of(low, high)});
  }

  /// The best candidate for a position lies no further than the root of any one's cost, so a few rule out most.
  [[nodiscard]] FRAMERING_HD Range narrowed(Range range, int position) const {
    float bound = static_cast<float>(RowPass::far) * RowPass::far;
    for (int quad = range.first; quad <= range.last; quad += quads_per_segment) {
      bound = lesser(bound, cost_of(quads_[quad * lanes_].at[0], static_cast<float>(quad * quad_length - position)));
    }
    const int reach = static_cast<int>(fast_sqrt(bound)) + 1;
    return overlap(range, {greater_of(position - reach, 0) / quad_length, (position + reach) / quad_length});
  }

  [[nodiscard]] FRAMERING_HD int best_quad(int position, Range range) const {
    float best = infinity;
    int found = range.first;
    auto offset = static_cast<float>(range.first * quad_length - position);
    for (int quad = range.first; quad <= range.last; ++quad, offset += quad_length) {
      const Quad four = quads_[quad * lanes_];
      const float cost = lesser(lesser(cost_of(four.at[0], offset), cost_of(four.at[1], offset + 1)),
                                lesser(cost_of(four.at[2], offset + 2), cost_of(four.at[3], offset + 3)));
      found = cost < best ? quad : found;
      best = lesser(best, cost);
    }
    return found;
  }

  template <bool Tracks>
  FRAMERING_HD void try_run_ends(int segment, int first, Best& best) const {
    const auto place_of = [&](int edge) {
      return edge == no_edge ? infinity : static_cast<float>(edge - first) - 0.5F;
    };
    // From each position to the nearest edge, which lies half way between two voxels.
    float offsets[part_length];
    const auto try_edge = [&](float place) {
      FRAMERING_ACROSS_PART
      for (int k = 0; k < part_length; ++k) {
        const float offset = place - static_cast<float>(k);
        if constexpr (Tracks) {
          offsets[k] = fabsf(offset) < fabsf(offsets[k]) ? offset : offsets[k];
        } else {
          offsets[k] = lesser_size(offsets[k], offset);
        }
      }
    };
    const float before = place_of(note(Note::edge_before, segment));
    FRAMERING_ACROSS_PART
    for (int k = 0; k < part_length; ++k) {
      const float offset = before - static_cast<float>(k);
      offsets[k] = Tracks ? offset : fabsf(offset);
    }
    try_edge(place_of(note(Note::edge_after, segment)));
    for (unsigned edges = note(Note::edges, segment); edges != 0; edges &= edges - 1) {
      try_edge(static_cast<float>(segment * segment_length + lowest_bit(edges) - first) - 0.5F);
    }
    FRAMERING_ACROSS_PART
    for (int k = 0; k < part_length; ++k) {
      const float steps = fabsf(offsets[k]) + 0.5F;
      best.cost[k] = steps * steps;
      if constexpr (Tracks) {
        // With no edge at all, this gives a position off the column.
        best.found[k] = itself + first + k + static_cast<int>(copysignf(lesser(steps, no_edge), offsets[k]));
      }
    }
  }

  template <bool Tracks>
  static FRAMERING_HD void try_quad(const Quad four, int quad, float offset, Best& best) {
    FRAMERING_ACROSS_PART
    for (int k = 0; k < part_length; ++k) {
      const auto cost = [&](int j) { return cost_of(four.at[j], offset + static_cast<float>(j - k)); };
      const float lowest = lesser(lesser(lesser(lesser(best.cost[k], cost(0)), cost(1)), cost(2)), cost(3));
      if constexpr (Tracks) {
        best.found[k] = lowest < best.cost[k] ? quad : best.found[k];
      }
      best.cost[k] = lowest;
    }
  }

  /// The voxel that is nearest to `position`, from its `Best::found` and the earlier pass's indices.
  [[nodiscard]] FRAMERING_HD std::uint32_t voxel_of(int found, int position, const std::uint32_t* earlier) const {
    const bool is_quad = found < itself / 2;
    const Quad four = quads_[(is_quad ? found : 0) * lanes_];
    const auto offset = static_cast<float>(found * quad_length - position);
    const auto cost = [&](int j) { return cost_of(four.at[j], offset + static_cast<float>(j)); };
    const int low = cost(1) < cost(0) ? 1 : 0;
    const int high = cost(3) < cost(2) ? 3 : 2;
    const int in_quad = lesser(cost(2), cost(3)) < lesser(cost(0), cost(1)) ? high : low;
    const int along = is_quad ? found * quad_length + in_quad : found - itself;
    const std::uint32_t voxel = index_at(along);
    const bool exists = static_cast<unsigned>(along) < static_cast<unsigned>(pass_.length);
    const std::uint32_t own = exists ? voxel : no_voxel;
    return exists && is_quad ? earlier[voxel] : own;
  }

  /// Indices are tracked only where they fit 32 bits.
  [[nodiscard]] FRAMERING_HD std::uint32_t index_at(int position) const {
    return static_cast<std::uint32_t>(origin_) +
           static_cast<std::uint32_t>(position) * static_cast<std::uint32_t>(pass_.stride);
  }

  /// The last pass's values. It leaves lengths in `best.cost`.
  FRAMERING_HD void take_roots(const Finish& finish, int inside, Best& best, float (&values)[part_length]) const {
    FRAMERING_ACROSS_PART
    for (int k = 0; k < part_length; ++k) {
      const float length = root(best.cost[k]) * pass_.scale;
      values[k] = finish.distance(length, (inside >> k & 1) != 0);
      best.cost[k] = lesser_size(infinity, length);
    }
  }

  /// The field for the next pass.
  FRAMERING_HD void rescale(int inside, const Best& best, float (&values)[part_length]) const {
    FRAMERING_ACROSS_PART
    for (int k = 0; k < part_length; ++k) {
      values[k] = best.cost[k] * ((inside >> k & 1) != 0 ? -pass_.scale : pass_.scale);
    }
  }

  template <bool Tracks>
  FRAMERING_HD void store(int segment, int first, Best& best) const {
    const int count = pass_.length - first;
    const int inside = note(Note::inside, segment) >> (first % segment_length);
    const Finish finish = pass_.finish;
    float values[part_length];
    if (pass_.last) {
      take_roots(finish, inside, best, values);
    } else {
      rescale(inside, best, values);
    }
    if (pass_.writes_field) {
      write(ports_.field + std::int64_t{first} * ports_.stride, values, count);
    }
    if constexpr (Tracks) {
      const std::uint32_t* earlier = opaque(pass_.earlier_nearest.job<const std::uint32_t>(job_));
      std::uint32_t voxels[part_length];
      FRAMERING_UNROLL
      for (int k = 0; k < part_length; ++k) {
        voxels[k] = voxel_of(best.found[k], first + k, earlier);
      }
      if (pass_.last) {
        FRAMERING_UNROLL
        for (int k = 0; k < part_length; ++k) {
          voxels[k] = finish.nearest(best.cost[k], (inside >> k & 1) != 0, voxels[k], index_at(first + k));
        }
      }
      write(ports_.nearest + std::int64_t{first} * ports_.stride, voxels, count);
    }
  }

  /// Calls `use(k, voxel)` for `length` voxels, of which the column still has `count`. A whole run needs no tests.
  template <int length, typename T, typename Use>
  FRAMERING_HD void for_each_voxel(T* first, int count, const Use& use) const {
    if (count >= length) {
      for (int k = 0; k < length; ++k, first += ports_.stride) {
        use(k, *first);
      }
      return;
    }
    for (int k = 0; k < length; ++k) {
      if (k < count) {
        use(k, first[k * ports_.stride]);
      }
    }
  }

  template <typename T>
  FRAMERING_HD void write(T* to, const T (&values)[part_length], int count) const {
    for_each_voxel<part_length>(to, count, [&](int k, T& voxel) { voxel = values[k]; });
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
  // Marks are 2^halvings segments apart.
  int halvings = 0;
  while (bracketed && first_stretches << halvings < segments && segment_length << halvings < pass.reach) {
    ++halvings;
  }

  each(segments, [](const Column& column, int segment) { column.load(segment); });
  constexpr int directions = 2;
  each(directions + (bracketed ? ((segments - 1) >> halvings) + 2 : 0), [&](const Column& column, int index) {
    if (index < directions) {
      column.carry_edges(index == 0);
    } else {
      const int mark = (index - directions) << halvings;
      column.bracket(mark < segments ? mark : segments, 0);
    }
  });
  for (; halvings > 0; --halvings) {
    const int gap = 1 << (halvings - 1);
    each((segments + gap - 1) >> halvings,
         [&](const Column& column, int index) { column.bracket((2 * index + 1) * gap, gap); });
  }
  each(segments, [&](const Column& column, int segment) { column.template solve<Tracks>(segment, bracketed); });
}

}  // namespace framering::distance
