// Picks the beamformer for a batch: the direct one for a few frames, else the one on the matrix units.
#include <bit>

#include "kernels/ultrasound/beamform_direct.cuh"
#include "kernels/ultrasound/beamform_matrix.cuh"
#include "kernels/ultrasound/packing.cuh"
#include "kernels/ultrasound/traces_cuda.cuh"

namespace framering::ultrasound {
namespace {

constexpr int path_threads = 256;

/// One thread for each pixel; blockIdx.y is the transmit.
__global__ void __launch_bounds__(path_threads)
    find_paths(Grid grid, const Transmit* transmits, const Firing* __restrict__ firings, int elements, float c,
               float* paths, Vigil vigil) {
  const auto pixel = static_cast<int>(blockIdx.x * path_threads + threadIdx.x);
  if (vigil.gives_up() || pixel >= grid.pixels() || transmits[blockIdx.y].wave != Wave::tabulated) {
    return;
  }
  const Point p = grid.at(grid.pixel(pixel));
  float path = far_away;
  for (int element = 0; element < elements; ++element) {
    path = fminf(path, firing_path(firings[blockIdx.y * elements + element], p, c));
  }
  paths[std::size_t{blockIdx.y} * grid.pixels() + pixel] = path;
}

using DirectKernel = decltype(&direct::beamform<Variant::line, false>);
using MatrixKernel = decltype(&matrix::beamform<Variant::line, 8>);

struct MatrixKernels {
  /// For 8, 16 and 32 frames at a time, and for as many as the variant leaves registers for.
  std::array<MatrixKernel, 4> by_frames;
  int most_groups;
};

template <Variant V, int MostGroups = V == Variant::line ? 2 : 1>
constexpr MatrixKernels matrix_kernels{
    {matrix::beamform<V, 8>, matrix::beamform<V, 16>, matrix::beamform<V, 32>, matrix::beamform<V, 32 * MostGroups>},
    MostGroups};

struct Kernels {
  DirectKernel sliced;
  /// These are null where mirror images, or transmits, cannot share their work.
  DirectKernel mirrored;
  DirectKernel compound;
  MatrixKernels matrix;
  /// The terms of a pixel that one warp of the direct kernels sums in about 80 microseconds on a full card.
  int terms;
  bool is_line = false;
};

/// In the order of `Variant`.
constexpr std::array variants{
    Kernels{direct::beamform<Variant::line, false>, direct::beamform<Variant::line, false, 2>,
            direct::beamform<Variant::line, true>, matrix_kernels<Variant::line>, 640, true},
    Kernels{direct::beamform<Variant::shaped_line, false>, direct::beamform<Variant::shaped_line, false, 2>,
            direct::beamform<Variant::shaped_line, true>, matrix_kernels<Variant::shaped_line>, 512, true},
    Kernels{direct::beamform<Variant::cubic_line, false>, direct::beamform<Variant::cubic_line, false, 2>, nullptr,
            matrix_kernels<Variant::any_cubic>, 384, true},
    Kernels{direct::beamform<Variant::flat, false>, direct::beamform<Variant::flat, false, 4>, nullptr,
            matrix_kernels<Variant::flat>, 512},
    Kernels{direct::beamform<Variant::any, false>, nullptr, nullptr, matrix_kernels<Variant::curved>, 320},
    Kernels{direct::beamform<Variant::any, false>, nullptr, nullptr, matrix_kernels<Variant::any>, 320},
    Kernels{direct::beamform<Variant::any_cubic, false>, nullptr, nullptr, matrix_kernels<Variant::any_cubic>, 256}};
/// How many times as many terms the other kernels sum in that time.
constexpr int compound_speed = 2;
constexpr int matrix_speed = 3;
constexpr std::array packers{packing::pack<8>, packing::pack<16>, packing::pack<32>};
constexpr std::array repackers{packing::repack<8>, packing::repack<16>, packing::repack<32>};

/// At most how many channels hear a pixel.
int listeners_of(const Focusing& focusing) {
  const Grid& grid = focusing.grid;
  if (focusing.pitch == 0 || focusing.cone == 0 || grid.kind != Grid::Kind::box) {
    return focusing.channels;
  }
  const float deepest = std::max({grid.first.z, grid.in_box({0, grid.rows - 1, grid.slabs - 1}).z, 0.0F});
  return static_cast<int>(
      std::min(2 * deepest / focusing.cone / focusing.pitch + 1, static_cast<float>(focusing.channels)));
}

class BeamformCuda final : public Runner, public Piecewise {
 public:
  BeamformCuda(const Beamforming& plan, Setup& setup)
      : plan_(plan),
        traces_(plan.acquisition.traces()),
        processors_(setup.device.info().processors),
        tables_(plan, setup),
        converter_(traces_, traces_.dtype != complex64 || traces_.swapped, setup),
        vigil_{.abandoned = setup.allocate<std::uint32_t>(1)} {
    require_launches(setup.device.info());
    const int frames = setup.max_jobs * traces_.ensemble;
    if (needs_packing(frames) || needs_packing(1)) {
      const Packed packed = Packed::of(nullptr, frames, traces_.per_frame(), traces_.samples);
      packed_words_ = setup.allocate<std::uint32_t>(packed.words_for(frames));
      scaling_ = {setup.allocate<float>(round_up(frames, packed.width)),
                  setup.allocate<unsigned>(round_up(frames, packed.width))};
    }
    if (traces_.transmits > 1 && traces_.per_frame() > terms_of_one_pass) {
      totals_ = setup.allocate<Totals>(static_cast<std::size_t>(plan.largest_grid.pixels()) * frames);
    }
  }

  [[nodiscard]] Division division() const override {
    const bool divides = totals_ != nullptr && !traces_.has_ensemble && is_direct(1);
    return {.extent = divides ? traces_.transmits : 0, .multiple = direct::compound_transmits};
  }
  void limit_to(Piece piece) override { next_piece_ = piece; }

  void run(const Batch& batch) override {
    piece_ = std::exchange(next_piece_, {0, traces_.transmits});
    vigil_ = vigil_.next(batch);
    const Focusing focusing = tables_.focusing();
    if (tables_.paths_outdated()) {
      const dim3 grid(ceil_div(focusing.grid.pixels(), path_threads), focusing.transmits);
      cuda::launch(find_paths, {grid, path_threads, 0, batch.stream}, focusing.grid, focusing.transmit,
                   tables_.firings(), plan_.acquisition.probe().count(), focusing.c, tables_.paths(), vigil_);
    }
    const Kernels& kernels = variants[static_cast<std::size_t>(variant_for(focusing))];
    if (is_direct(batch.jobs * traces_.ensemble)) {
      run_direct(kernels, focusing, batch);
    } else {
      run_matrix(kernels, focusing, batch);
    }
  }

  void resource_changed(const Resource& /*resource*/, const Region& /*region*/, Stream stream) override {
    tables_.refresh(stream);
  }

 private:
  static void require_launches(const DeviceInfo& device) {
    for (const Kernels& kernels : variants) {
      cuda::require_launch(device, kernels.sliced, direct::most_slices * warp_size);
      if (kernels.mirrored != nullptr) {
        cuda::require_launch(device, kernels.mirrored, direct::most_slices * warp_size);
      }
      if (kernels.compound != nullptr) {
        cuda::require_launch(device, kernels.compound, direct::compound_tiles * warp_size);
      }
      for (const auto kernel : kernels.matrix.by_frames) {
        cuda::require_launch(device, kernel, matrix::block_threads);
      }
    }
    for (std::size_t i = 0; i < packers.size(); ++i) {
      cuda::require_launch(device, packers[i], packing::block_threads);
      cuda::require_launch(device, repackers[i], packing::block_threads);
    }
    cuda::require_launch(device, find_paths, path_threads);
  }

  [[nodiscard]] bool is_direct(int frames) const {
    return (frames < Packed::least_frames || plan_.focusing.weighs_by_coherence) && traces_.samples > 1;
  }

  [[nodiscard]] bool needs_packing(int frames) const {
    return !is_direct(frames) && !(plan_.takes_packed && frames >= Packed::least_frames);
  }

  /// Lays tiles of the given size over the grid, or over the part of which the rest are mirror images.
  [[nodiscard]] Image image_for(const Batch& batch, int columns, int rows, int mirrors = 1) const {
    const Grid& grid = plan_.focusing.grid;
    const int across = ceil_div(grid.columns, mirrors > 1 ? 2 * columns : columns);
    const int down = ceil_div(grid.rows, mirrors > 2 ? 2 * rows : rows);
    Image image{plan_.output(batch.outputs[0]), plan_.form, {}, across, down, across * down * grid.slabs};
    if (plan_.form == PixelForm::magnitude) {
      const Magnitudes magnitudes = plan_.magnitudes(batch.jobs);
      image.frames = magnitudes.values(batch.outputs[0]);
      image.peaks = magnitudes.peaks(batch.outputs[0]);
    }
    return image;
  }

  /// Splits the transmits into passes of about `terms` for each pixel, and of a multiple of `multiple` transmits.
  template <typename Launch>
  void for_each_pass(const Focusing& focusing, int terms, int multiple, const Launch& launch) const {
    const int most = totals_ == nullptr ? focusing.transmits : std::max(terms / listeners_of(focusing), 1);
    const int count = piece_.end - piece_.first;
    const int each = round_up(ceil_div(count, ceil_div(count, most)), multiple);
    for (int first = piece_.first; first < piece_.end; first += each) {
      launch(Pass{first, std::min(first + each, piece_.end), totals_, first > piece_.first, vigil_});
    }
  }

  void run_direct(const Kernels& kernels, const Focusing& focusing, const Batch& batch) {
    const Frames input = converter_.convert(batch, piece_);
    const auto launch_passes = [&](DirectKernel kernel, const Image& image, int blocks, int warps, int terms,
                                   int multiple) {
      const cuda::LaunchShape shape{dim3(blocks, traces_.ensemble, batch.jobs), dim3(warps * warp_size), 0,
                                    batch.stream};
      for_each_pass(focusing, terms, multiple,
                    [&](const Pass& pass) { cuda::launch_early(kernel, shape, focusing, input, image, pass); });
    };
    const Image whole = image_for(batch, direct::tile_columns, direct::tile_rows);
    // Each slice repeats the work of setting out, so there are only as many as fill the card and keep blocks short.
    const int wanted_warps = processors_ * direct::warps_per_processor / (batch.jobs * traces_.ensemble);
    const int to_fill = ceil_div(wanted_warps, whole.tiles);
    const int listeners = listeners_of(focusing);
    const int compound_terms = kernels.terms * compound_speed;
    if (kernels.compound != nullptr && focusing.transmits >= direct::compound_transmits && to_fill <= 3 &&
        listeners * direct::compound_transmits <= compound_terms) {
      return launch_passes(kernels.compound, whole, ceil_div(whole.tiles, direct::compound_tiles),
                           direct::compound_tiles, compound_terms, direct::compound_transmits);
    }
    // A small image waits for its loads, and has too few channels to slice for the warps that mirror images take away.
    const int mirrors = to_fill > 2 ? 1 : mirrors_for(focusing, variant_for(focusing));
    const Image part = image_for(batch, direct::tile_columns, direct::tile_rows, mirrors);
    int slices =
        std::clamp(std::max(to_fill > 1 ? to_fill * mirrors : 1, ceil_div(listeners * mirrors, direct::slice_terms)), 1,
                   direct::most_slices);
    if (!kernels.is_line) {
      slices = static_cast<int>(std::bit_ceil(static_cast<unsigned>(slices)));
    }
    launch_passes(mirrors > 1 ? kernels.mirrored : kernels.sliced, part, part.tiles, slices,
                  kernels.terms * slices / mirrors, 1);
  }

  void pack(const Packed& packed, const Batch& batch) {
    const int frames = batch.jobs * traces_.ensemble;
    const auto width_index = static_cast<std::size_t>(packed.width / 16);
    const int groups = ceil_div(frames, packed.width);
    const bool pairs = traces_.pairs && !traces_.swapped;
    const packing::Source source{pairs ? traces_.frames(batch.inputs[0]) : converter_.convert(batch, piece_), pairs,
                                 frames, traces_.samples};
    const int tiles = ceil_div(packed.traces * packed.slots, packing::tile_slots);
    cuda::launch_early(packers[width_index], {dim3(tiles, groups), packing::block_threads, 0, batch.stream}, source,
                       packed, scaling_);
    const dim3 few(std::min(tiles, ceil_div(processors_, groups)), groups);
    cuda::launch_early(repackers[width_index], {few, packing::block_threads, 0, batch.stream}, source, packed,
                       scaling_);
  }

  void run_matrix(const Kernels& kernels, const Focusing& focusing, const Batch& batch) {
    const int frames = batch.jobs * traces_.ensemble;
    const bool is_packed = !needs_packing(frames);
    const Packed packed = Packed::of(is_packed ? batch.inputs[0].job<std::uint32_t>(0) : packed_words_, frames,
                                     traces_.per_frame(), traces_.samples);
    if (!is_packed) {
      pack(packed, batch);
    }
    const Image image = image_for(batch, matrix::block_columns, matrix::tile_rows);
    // Two groups at a time share the work on the weights. An odd last one is summed twice, which pays from five on.
    const int groups = ceil_div(frames, packed.width);
    const int together = groups % 2 == 0 || groups >= 5 ? kernels.matrix.most_groups : 1;
    const MatrixKernel kernel = kernels.matrix.by_frames[packed.width / 16 + together - 1];
    for_each_pass(focusing, kernels.terms * matrix_speed / together, 1, [&](const Pass& pass) {
      cuda::launch_early(kernel,
                         {dim3(image.tiles, ceil_div(groups, together)), matrix::block_threads, 0, batch.stream},
                         focusing, packed, is_packed ? packing::Scaling{} : scaling_, frames, image, pass);
    });
  }

  const Beamforming& plan_;
  const Traces& traces_;
  int processors_;
  DeviceTables tables_;
  TraceConverter<Complex> converter_;
  Vigil vigil_;
  /// The transmits of the present run, and of the next.
  Piece piece_;
  Piece next_piece_{0, traces_.transmits};
  std::uint32_t* packed_words_ = nullptr;
  packing::Scaling scaling_{};
  Totals* totals_ = nullptr;
};

}  // namespace

std::unique_ptr<Runner> make_beamform_cuda(const Beamforming& beamforming, Setup& setup) {
  return std::make_unique<BeamformCuda>(beamforming, setup);
}

}  // namespace framering::ultrasound
