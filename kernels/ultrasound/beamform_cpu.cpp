// A task is a tile of pixels. For each pixel, vector lanes are the channels that may hear it: they
// work out sample indices and complex weights, once for all frames. Each frame then takes one 16-byte load per term,
// which avoids gathers, and transposes those of eight terms.
#include <numeric>

#include "kernels/runtime/device/parallel.hpp"
#include "kernels/ultrasound/beamform.hpp"

namespace framering::ultrasound {
namespace {

constexpr int tile_side = 8;
constexpr int tile_pixels = tile_side * tile_side;
/// Frames that share one computation of the weights; their traces still fit the cache.
constexpr int frames_per_task = 8;
/// About how many terms a task sums for a pixel, in all its frames, to end within a few milliseconds.
constexpr int task_terms = 1 << 16;
constexpr int lanes = 16;
/// Channels listed at a time.
constexpr int capacity = 256;

using Quad = float __attribute__((vector_size(16)));
using Octet = float __attribute__((vector_size(32)));

/// Converted frames. Each trace has its end samples repeated, once before it and twice after.
struct Padded {
  Complex* samples;
  std::size_t trace_stride;
  std::size_t frame_stride;
};

struct Listeners {
  template <typename T>
  using Column = std::array<T, capacity>;

  alignas(64) Column<float> x, y, z, facing_x, facing_y, facing_z;
  Column<int> index;
  /// Where the trace begins in a padded frame.
  Column<std::uint32_t> start;
  int count = 0;

  void add(const Element& element, std::uint32_t trace_start) {
    x[count] = element.at.x;
    y[count] = element.at.y;
    z[count] = element.at.z;
    facing_x[count] = element.facing.x;
    facing_y[count] = element.facing.y;
    facing_z[count] = element.facing.z;
    index[count] = element.index;
    start[count++] = trace_start;
  }
};

/// A pixel during one transmit.
struct Spot {
  Point at;
  Arrival arrival;
  Spans spans;
  /// In `Focusing::back`.
  int place;
};

template <int Taps>
struct Terms {
  /// Where the first tap lies in a padded frame.
  std::array<std::uint32_t, capacity> first_tap;
  /// The parts of each tap's weight.
  alignas(64) std::array<Listeners::Column<float>, Taps> re, im;
  /// The weights without interpolation and phase.
  alignas(64) Listeners::Column<float> gains;
};

template <int Taps, bool Shaped>
void weigh(const Focusing focusing, const Listeners& listeners, const Spot spot, Terms<Taps>& terms) {
  const Arrival arrival = spot.arrival;
  const float last = focusing.last_sample;
  const float nearest = focusing.interpolation == Interpolation::nearest ? 1 : 0;
  const float directive = focusing.width_squared >= 0 ? 1 : 0;
  const bool tabulated = Shaped && focusing.back.values != nullptr;
  const int count = round_up(listeners.count, lanes);
  alignas(64) Listeners::Column<float> positions, cycles, tabulated_paths;
  for (int i = 0; Shaped && i < count; ++i) {
    tabulated_paths[i] = tabulated ? focusing.back.path(listeners.index[i], spot.place) : 0;
  }
  Listeners::Column<float>& gains = terms.gains;
  // Two short loops overlap their iterations better than one long one. No `omp simd`: under it GCC keeps structs in
  // memory, and gives up.
  for (int i = 0; i < count; ++i) {
    const Sight sight = sight_from({{listeners.x[i], listeners.y[i], listeners.z[i]},
                                    {listeners.facing_x[i], listeners.facing_y[i], listeners.facing_z[i]}},
                                   spot.at);
    const float distance = Shaped ? tabulated_paths[i] + (tabulated ? 0.0F : 1.0F) * sight.distance : sight.distance;
    const float wanted = distance * focusing.samples_per_metre + arrival.sample;
    const float position = lesser(greater(wanted, 0), last);
    const float counts = (position == wanted ? 1.0F : 0.0F) * (in_aperture(focusing, sight) ? 1.0F : 0.0F);
    float weight = counts;
    if constexpr (Shaped) {
      weight *= arrival.weight * window_weight(focusing, spot.spans, sight) *
                (1 + directive * (directivity_weight(focusing, sight) - 1));
    }
    positions[i] = position;
    gains[i] = weight;
    // An unused channel is too far away for its phase to be finite.
    cycles[i] = counts * distance * focusing.cycles_per_metre + arrival.cycles;
  }
  for (int i = 0; i < count; ++i) {
    const float position = positions[i];
    const Complex rotation = turn(cycles[i]);
    const auto below = static_cast<int>(position + 0.5F * nearest);
    const float fraction = (position - static_cast<float>(below)) * (1 - nearest);
    terms.first_tap[i] = listeners.start[i] + below + (Taps == 2 ? 1 : 0);
    for (int tap = 0; tap < Taps; ++tap) {
      const float share = Taps == 4  ? cubic_weight(fraction + static_cast<float>(1 - tap))
                          : tap == 0 ? 1 - fraction
                                     : fraction;
      terms.re[tap][i] = share * gains[i] * rotation.re;
      terms.im[tap][i] = share * gains[i] * rotation.im;
    }
  }
}

/// Two neighbouring samples of eight terms, as the first one's re and im and then the second one's. No shuffle crosses
/// the halves of a register, since those that do are slow.
std::array<Octet, 4> load_samples(const Complex* frame, const std::uint32_t* first_taps) {
  std::array<Octet, 4> rows;
  for (int row = 0; row < 4; ++row) {
    Quad low;
    Quad high;
    std::memcpy(&low, frame + first_taps[row], sizeof low);
    std::memcpy(&high, frame + first_taps[row + 4], sizeof high);
    rows[row] = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
  }
  const Octet first_of_01 = __builtin_shufflevector(rows[0], rows[1], 0, 1, 8, 9, 4, 5, 12, 13);
  const Octet first_of_23 = __builtin_shufflevector(rows[2], rows[3], 0, 1, 8, 9, 4, 5, 12, 13);
  const Octet second_of_01 = __builtin_shufflevector(rows[0], rows[1], 2, 3, 10, 11, 6, 7, 14, 15);
  const Octet second_of_23 = __builtin_shufflevector(rows[2], rows[3], 2, 3, 10, 11, 6, 7, 14, 15);
  return {__builtin_shufflevector(first_of_01, first_of_23, 0, 2, 8, 10, 4, 6, 12, 14),
          __builtin_shufflevector(first_of_01, first_of_23, 1, 3, 9, 11, 5, 7, 13, 15),
          __builtin_shufflevector(second_of_01, second_of_23, 0, 2, 8, 10, 4, 6, 12, 14),
          __builtin_shufflevector(second_of_01, second_of_23, 1, 3, 9, 11, 5, 7, 13, 15)};
}

template <int Taps>
void add_terms(const Terms<Taps>& terms, int count, const Complex* frame, Complex& sum) {
  Octet re{};
  Octet im{};
  for (int i = 0; i < count; i += 8) {
    Octet re_of_taps{};
    Octet im_of_taps{};
    for (int pair = 0; pair < Taps; pair += 2) {
      const std::array<Octet, 4> samples = load_samples(frame + pair, &terms.first_tap[i]);
      for (int tap = 0; tap < 2; ++tap) {
        Octet weight_re;
        Octet weight_im;
        std::memcpy(&weight_re, &terms.re[pair + tap][i], sizeof weight_re);
        std::memcpy(&weight_im, &terms.im[pair + tap][i], sizeof weight_im);
        re_of_taps = re_of_taps + samples[2 * tap] * weight_re - samples[2 * tap + 1] * weight_im;
        im_of_taps = im_of_taps + samples[2 * tap] * weight_im + samples[2 * tap + 1] * weight_re;
      }
    }
    re += re_of_taps;
    im += im_of_taps;
  }
  const Octet both = __builtin_shufflevector(re, im, 0, 8, 1, 9, 4, 12, 5, 13) +
                     __builtin_shufflevector(re, im, 2, 10, 3, 11, 6, 14, 7, 15);
  const Quad folded = __builtin_shufflevector(both, both, 0, 1, 2, 3) + __builtin_shufflevector(both, both, 4, 5, 6, 7);
  sum.re += folded[0] + folded[2];
  sum.im += folded[1] + folded[3];
}

/// The weighted squares of the samples.
template <int Taps>
float energy_of(const Terms<Taps>& terms, int count, const Complex* frame) {
  float energy = 0;
  for (int i = 0; i < count; ++i) {
    Complex term{};
    for (int tap = 0; tap < Taps; ++tap) {
      term += frame[terms.first_tap[i] + tap] * Complex{terms.re[tap][i], terms.im[tap][i]};
    }
    energy += terms.gains[i] > 1e-12F ? norm(term) / terms.gains[i] : 0;
  }
  return energy;
}

struct Tile {
  Tile(const Grid& grid, Pixel corner, int first_frame, int frame_count) : frame(first_frame), frames(frame_count) {
    for (int row = corner.row; row < std::min(corner.row + tile_side, grid.rows); ++row) {
      for (int column = corner.column; column < std::min(corner.column + tile_side, grid.columns); ++column) {
        pixels[count] = {column, row, corner.slab};
        points[count] = grid.at(pixels[count]);
        ++count;
      }
    }
    centre = 0.5F * (points[0] + points[count - 1]);
    for (int i = 0; i < count; ++i) {
      radius = greater(radius, dot(points[i] - centre, points[i] - centre));
    }
    radius = std::sqrt(radius);
  }

  int frame;
  int frames;
  Point centre{};
  float radius = 0;
  int count = 0;
  std::array<Pixel, tile_pixels> pixels{};
  std::array<Point, tile_pixels> points{};
  std::array<float, tile_pixels> weights{};
  std::array<std::array<Totals, tile_pixels>, frames_per_task> totals{};
};

/// Lists the channels from `channel` on that may hear the tile, padded to whole vectors, and returns the next one.
int list_channels(const Focusing& focusing, const Padded& input, const Tile& tile, int transmit, int channel,
                  Listeners& listeners) {
  const Element* elements = focusing.elements + transmit * focusing.element_stride;
  for (listeners.count = 0; channel < focusing.channels && listeners.count < capacity; ++channel) {
    if (may_hear(focusing, elements[channel], tile.centre, tile.radius)) {
      listeners.add(elements[channel], (transmit * focusing.channels + channel) * input.trace_stride);
    }
  }
  const int count = listeners.count;
  while (listeners.count % lanes != 0) {
    listeners.add({}, listeners.start[0]);
  }
  listeners.count = count;
  return channel;
}

template <int Taps, bool Shaped>
void add_listeners(const Focusing& focusing, const Padded& input, const Listeners& listeners, int transmit, int pixel,
                   Arrival arrival, Tile& tile) {
  Spot spot{tile.points[pixel], arrival, {}, focusing.back.place(tile.pixels[pixel])};
  if (Shaped && focusing.window_rate > 0) {
    spot.spans = spans_at(focusing, transmit, spot.at);
  }
  Terms<Taps> terms;
  weigh<Taps, Shaped>(focusing, listeners, spot, terms);
  if (focusing.divisor == Divisor::terms) {
    tile.weights[pixel] += std::reduce(terms.gains.begin(), terms.gains.begin() + listeners.count);
  }
  for (int frame = 0; frame < tile.frames; ++frame) {
    const Complex* samples = input.samples + (tile.frame + frame) * input.frame_stride;
    add_terms(terms, listeners.count, samples, tile.totals[frame][pixel].sum);
    if (Shaped && focusing.weighs_by_coherence) {
      tile.totals[frame][pixel].energy += energy_of(terms, listeners.count, samples);
    }
  }
}

template <int Taps, bool Shaped>
void sum_tile_as(const Focusing& focusing, const Padded& input, Tile& tile) {
  Listeners listeners;
  std::array<Arrival, tile_pixels> arrivals{};
  for (int transmit = 0; transmit < focusing.transmits; ++transmit) {
    bool reached = false;
    for (int i = 0; i < tile.count; ++i) {
      arrivals[i] = arrival_at<Shaped>(focusing, transmit, tile.points[i], focusing.outward.place(tile.pixels[i]));
      reached = reached || arrivals[i].reaches();
      tile.weights[i] += focusing.divisor == Divisor::transmits ? arrivals[i].weight : 0;
    }
    for (int channel = 0; reached && channel < focusing.channels;) {
      channel = list_channels(focusing, input, tile, transmit, channel, listeners);
      for (int i = 0; i < tile.count; ++i) {
        if (arrivals[i].reaches()) {
          add_listeners<Taps, Shaped>(focusing, input, listeners, transmit, i, arrivals[i], tile);
        }
      }
    }
  }
}

void store_tile(const Focusing& focusing, const Tile& tile, const Frames& output, PixelForm form) {
  std::array<float, tile_pixels> gains{};
  for (int i = 0; i < tile.count; ++i) {
    gains[i] = gain_at(focusing, tile.points[i]);
  }
  for (int frame = 0; frame < tile.frames; ++frame) {
    std::byte* const image = output.at<std::byte>(tile.frame + frame);
    for (int i = 0; i < tile.count; ++i) {
      const int index = focusing.grid.index(tile.pixels[i]);
      const Complex value = pixel_value(focusing, tile.totals[frame][i] + Totals{{}, tile.weights[i], 0}, gains[i]);
      if (form == PixelForm::complex) {
        reinterpret_cast<Complex*>(image)[index] = value;
      } else {
        reinterpret_cast<float*>(image)[index] = value.re;
      }
    }
  }
}

FRAMERING_VECTORISED void form_tile(const Focusing& focusing, const Padded& input, Pixel corner, int first_frame,
                                    int frames, const Frames& output, PixelForm form) {
  Tile tile(focusing.grid, corner, first_frame, frames);
  if (focusing.interpolation == Interpolation::cubic) {
    sum_tile_as<4, true>(focusing, input, tile);
  } else if (focusing.shaped() || focusing.back.values != nullptr) {
    sum_tile_as<2, true>(focusing, input, tile);
  } else {
    sum_tile_as<2, false>(focusing, input, tile);
  }
  store_tile(focusing, tile, output, form);
}

/// For `tile_pixels` pixels from `first` on, as far as the grid goes.
FRAMERING_VECTORISED void find_run_paths(const Grid& grid, int first, std::span<const Firing> firings, float c,
                                         float* paths) {
  const int count = std::min(grid.pixels() - first, int{tile_pixels});
  std::array<float, tile_pixels> x{}, y{}, z{}, least{};
  for (int i = 0; i < count; ++i) {
    const Point p = grid.at(grid.pixel(first + i));
    x[i] = p.x;
    y[i] = p.y;
    z[i] = p.z;
  }
  least.fill(far_away);
  for (const Firing firing : firings) {
    for (int i = 0; i < tile_pixels; ++i) {
      least[i] = lesser(least[i], firing_path(firing, {x[i], y[i], z[i]}, c));
    }
  }
  std::copy_n(least.begin(), count, paths + first);
}

class BeamformCpu final : public Runner {
 public:
  BeamformCpu(const Beamforming& plan, Setup& setup) : plan_(plan), tables_(plan, setup) {
    const Traces& traces = plan.acquisition.traces();
    // An odd number of cache lines, so that the traces spread over all sets of the cache.
    constexpr int per_line = 64 / sizeof(Complex);
    padded_.trace_stride = static_cast<std::size_t>(ceil_div(traces.samples + 3, per_line) | 1) * per_line;
    padded_.frame_stride = padded_.trace_stride * traces.per_frame();
    padded_.samples = setup.allocate<Complex>(padded_.frame_stride * traces.ensemble * setup.max_jobs);
  }

  void run(const Batch& batch) override {
    const int frames = batch.jobs * plan_.acquisition.traces().ensemble;
    const Focusing focusing = tables_.focusing();
    if (tables_.paths_outdated()) {
      find_paths(focusing);
    }
    convert(batch.inputs[0], frames);

    const Grid& grid = focusing.grid;
    const Frames output = plan_.output(batch.outputs[0]);
    const int across = ceil_div(grid.columns, tile_side);
    const int down = ceil_div(grid.rows, tile_side);
    const int tiles = across * down * grid.slabs;
    const int together = std::clamp(task_terms / (focusing.transmits * focusing.channels), 1, frames_per_task);
    parallel_for(std::int64_t{ceil_div(frames, together)} * tiles, [&](std::int64_t task, int) {
      const auto index = static_cast<int>(task % tiles);
      const int frame = static_cast<int>(task / tiles) * together;
      const Pixel corner{index % across * tile_side, index / across % down * tile_side, index / across / down};
      form_tile(focusing, padded_, corner, frame, std::min(together, frames - frame), output, plan_.form);
    });
  }

  void resource_changed(const Resource& /*resource*/, const Region& /*region*/, Stream stream) override {
    tables_.refresh(stream);
  }

 private:
  void find_paths(const Focusing& focusing) {
    const int runs = ceil_div(focusing.grid.pixels(), tile_pixels);
    const auto elements = static_cast<std::size_t>(plan_.acquisition.probe().count());
    parallel_for(std::int64_t{focusing.transmits} * runs, [&](std::int64_t task, int) {
      if (const std::int64_t transmit = task / runs; focusing.transmit[transmit].wave == Wave::tabulated) {
        find_run_paths(focusing.grid, static_cast<int>(task % runs) * tile_pixels,
                       {tables_.firings() + transmit * elements, elements}, focusing.c,
                       tables_.paths() + transmit * focusing.grid.pixels());
      }
    });
  }

  void convert(const Buffer& buffer, int frames) {
    const Traces& traces = plan_.acquisition.traces();
    const Frames input = traces.frames(buffer);
    parallel_for(std::int64_t{frames} * traces.transmits, [&](std::int64_t task, int) {
      const auto frame = static_cast<int>(task / traces.transmits);
      const int first = static_cast<int>(task % traces.transmits) * traces.channels;
      for (int trace = first; trace < first + traces.channels; ++trace) {
        Complex* to = padded_.samples + frame * padded_.frame_stride + trace * padded_.trace_stride + 1;
        read_trace(traces, input.at<const std::byte>(frame), trace, to);
        to[-1] = to[0];
        to[traces.samples] = to[traces.samples + 1] = to[traces.samples - 1];
      }
    });
  }

  const Beamforming& plan_;
  DeviceTables tables_;
  Padded padded_{};
};

}  // namespace

std::unique_ptr<Runner> make_beamform_cpu(const Beamforming& beamforming, Setup& setup) {
  return std::make_unique<BeamformCpu>(beamforming, setup);
}

}  // namespace framering::ultrasound
