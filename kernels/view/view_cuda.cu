// Chooses and launches the kernel for each pass.
#include "kernels/view/box_filter.cuh"
#include "kernels/view/pixel_filters.cuh"
#include "kernels/view/renderer.hpp"

namespace framering::view {
namespace {

constexpr int block_threads = 256;
/// A block that caches the table ends after about this many look-ups (100 us), so that urgent work gets its turn.
constexpr double look_ups_per_block = 5e5;
/// Copying this many entries into shared memory takes as long as one look-up that misses the first-level cache.
constexpr double entries_per_miss = 8;

__global__ void pack_entries(const std::uint8_t* table, int columns, int entries, std::uint32_t* words,
                             std::uint8_t* planes) {
  const int entry = blockIdx.x * block_threads + threadIdx.x;
  if (entry < entries) {
    const std::uint32_t word = words[entry] = table_word(table, columns, entry);
    reinterpret_cast<std::uint16_t*>(planes)[entry] = word;
    planes[2 * round_up(entries, table_granule) + entry] = word >> 16U;
  }
}

/// Moves a finished picture to its target in whole vectors, which suits the link when that is the slot.
__global__ void copy_vectors(uint4* to, const uint4* from, int count) {
  const int n = blockIdx.x * block_threads + threadIdx.x;
  if (n < count) {
    to[n] = from[n];
  }
}

/// Thread 0 gets the range of the whole block.
__device__ Range across_block(Range range) {
  __shared__ float least[block_threads / cuda::warp_size];
  __shared__ float most[block_threads / cuda::warp_size];
  for (int distance = cuda::warp_size / 2; distance > 0; distance /= 2) {
    range.include(Range{__shfl_xor_sync(cuda::all_lanes, range.least, distance),
                        __shfl_xor_sync(cuda::all_lanes, range.most, distance)});
  }
  if (threadIdx.x % cuda::warp_size == 0) {
    least[threadIdx.x / cuda::warp_size] = range.least;
    most[threadIdx.x / cuda::warp_size] = range.most;
  }
  __syncthreads();
  for (int warp = 0; warp < block_threads / cuda::warp_size; ++warp) {
    range.include(Range{least[warp], most[warp]});
  }
  return range;
}

/// A block for each band and job. Memory bandwidth limits it.
__global__ void scan_bands(const RangeScan scan) {
  const int band = scan.first_band + blockIdx.x;
  const int count = min(scan.band_rows, scan.source.height - band * scan.band_rows) * scan.source.width;
  Range range;
  visit_pixels(scan.source.storage, [&](auto type) {
    const auto* pixels = scan.source.row<decltype(type)>(blockIdx.y, band * scan.band_rows);
#pragma unroll 8
    for (int n = threadIdx.x; n < count; n += block_threads) {
      range.include(static_cast<float>(pixels[n]));
    }
  });
  range = across_block(range);
  if (threadIdx.x == 0) {
    scan.ranges[blockIdx.y * scan.bands + band] = range;
  }
}

/// A block for each job.
__global__ void join_bands(const RangeScan scan) {
  Range range;
  for (int band = threadIdx.x; band < scan.bands; band += block_threads) {
    range.include(scan.ranges[blockIdx.x * scan.bands + band]);
  }
  range = across_block(range);
  if (threadIdx.x == 0) {
    scan.ramps[blockIdx.x] = range.ramp();
  }
}

/// About how many elements the boxes of one job read.
double elements_read(const Pass& pass) {
  const auto reach = [&pass](double length, int extent) {
    return pass.source.edge == Edge::border ? std::min(length, 1.0 * extent) : length;
  };
  return reach(pass.target.width * pass.mapping.xi, pass.source.width) *
         reach(pass.target.height * pass.mapping.yj, pass.source.height) * (pass.box_height + 1) / pass.mapping.yj;
}

template <Mix mix>
class ViewCuda final : public Renderer {
 public:
  ViewCuda(const Scene& scene, Setup& setup) : Renderer(scene, setup), device_(setup.device.info()) {
    cuda::require_launch(device_, pack_entries, block_threads);
    cuda::require_launch(device_, copy_vectors, block_threads);
    cuda::require_launch(device_, scan_bands, block_threads);
    cuda::require_launch(device_, join_bands, block_threads);
    cuda::require_launch(device_, point_filter<mix>, pixel_threads);
    cuda::require_launch(device_, turned_filter<mix>, pixel_threads);
    cuda::require_launch(device_, box_filter<mix, Texel>, box_threads, box_scratch_bytes(box_threads));
    visit_pixels(scene.source.storage, [this](auto type) {
      using T = decltype(type);
      box_filters_.fill(box_filter<mix, T>);
      strip_filters_.fill(strip_filter<mix>);
      if constexpr (mix == Mix::table) {
        box_filters_.back() = box_filter<mix, T, TableForm::planes>;
        strip_filters_.back() = strip_filter<mix, TableForm::planes>;
      }
    });
    for (const auto kernel : box_filters_) {
      const int threads = mix == Mix::table ? caching_box_threads : box_threads;
      cuda::require_launch(device_, kernel, threads, box_scratch_bytes(threads));
    }
    for (const auto kernel : strip_filters_) {
      cuda::require_launch(device_, kernel, mix == Mix::table ? caching_strip_threads : strip_threads, sizeof(uint4));
    }
    if (scene.may_use_area) {
      sideways_picture_ = setup.allocate<uint4>(ceil_div(scene.picture_bytes(), sizeof(uint4)));
    }
    if (scene.lut != nullptr) {
      entries_ = round_up(static_cast<int>(scene.lut->frame.shape[0]), table_granule);
      planes_ = setup.allocate<std::uint8_t>(bytes_of(TableForm::planes, entries_));
    }
  }

 private:
  struct Caching {
    TableForm form = TableForm::words;
    TableCopy copy{};

    [[nodiscard]] std::size_t bytes() const { return bytes_of(form, copy.entries); }
    [[nodiscard]] std::size_t kernel() const { return static_cast<std::size_t>(form); }
  };

  void pack_table(const Resource& lut, std::uint32_t* words, Stream stream) override {
    const auto entries = static_cast<int>(lut.frame.shape[0]);
    const auto columns = static_cast<int>(lut.frame.shape[1]);
    cuda::launch(pack_entries, {dim3(ceil_div(entries, block_threads)), block_threads, 0, stream},
                 reinterpret_cast<const std::uint8_t*>(lut.data), columns, entries, words, planes_);
    opaque_ = true;
    for (int entry = 0; columns == 4 && opaque_ && entry < entries; ++entry) {
      opaque_ = lut.host.bytes[4 * entry + 3] == std::byte{255};
    }
  }

  void scan(const RangeScan& scan, Stream stream) override {
    cuda::launch(scan_bands, {dim3(scan.stale_bands, scan.jobs), block_threads, 0, stream}, scan);
    cuda::launch(join_bands, {dim3(scan.jobs), block_threads, 0, stream}, scan);
  }

  void filter(const Pass& pass, Stream stream) override {
    const Mapping& mapping = pass.mapping;
    if (pass.method == Method::box && std::abs(pass.target.step_i) != 1) {
      filter_boxes_sideways(pass, stream);
    } else if (pass.method == Method::box) {
      filter_boxes(pass, stream);
    } else if (pass.method == Method::bilinear && mapping.yi == 0 && mapping.xi > 0 && mapping.xi <= 1) {
      filter_strips(pass, stream);
    } else {
      const dim3 grid(ceil_div(pass.target.width, cuda::warp_size), ceil_div(pass.target.height, pixel_block_rows),
                      pass.jobs);
      cuda::launch(pass.method == Method::turned ? turned_filter<mix> : point_filter<mix>,
                   {grid, dim3(cuda::warp_size, pixel_block_rows), 0, stream}, pass);
    }
  }

  /// How to keep the table beside `scratch` bytes, for a block that makes so many look-ups.
  [[nodiscard]] Caching caching(const Pass& pass, std::size_t scratch, double look_ups) const {
    if (mix != Mix::table || pass.source.storage == Storage::texel || look_ups * entries_per_miss < entries_) {
      return {};
    }
    const std::size_t room = device_.shared_bytes_per_block - scratch;
    const int words = static_cast<int>(room / bytes_of(TableForm::words, table_granule)) * table_granule;
    if (words < entries_ && opaque_ && bytes_of(TableForm::planes, entries_) <= room) {
      return {TableForm::planes, {planes_, entries_}};
    }
    // What shared memory takes, the first-level cache loses: a small part of the table is not worth that.
    return {TableForm::words, {pass.shading.table, 2 * words >= entries_ ? std::min(words, entries_) : 0}};
  }

  void filter_strips(const Pass& pass, Stream stream) const {
    const double step = pass.mapping.xi;
    StripLayout layout{
        .width = step * (cuda::warp_size - 1) < cuda::warp_size - 2 ? cuda::warp_size : cuda::warp_size - 1,
        .step = static_cast<std::uint32_t>(std::lround(std::ldexp(step, strip_bits)))};
    layout.strips_per_row = ceil_div(pass.target.width, layout.width);
    const int strips = layout.strips_per_row * ceil_div(pass.target.height, strip_height);
    const double strips_per_block =
        std::min(1.0 * strips * pass.jobs / device_.processors, 1.0 * caching_strip_threads / cuda::warp_size);
    const Caching table = caching(pass, 0, strips_per_block * layout.width * strip_height * step * step);
    const int threads = table.bytes() > 0 ? caching_strip_threads : strip_threads;
    const dim3 grid(ceil_div(strips, threads / cuda::warp_size), 1, pass.jobs);
    cuda::launch(strip_filters_[table.kernel()], {grid, dim3(threads), table.bytes(), stream}, pass, layout,
                 table.copy);
  }

  void filter_boxes(const Pass& pass, Stream stream) const {
    BoxLayout layout{.run = boxes_per_run(pass, warp_columns),
                     .box_width = static_cast<float>(pass.box_width),
                     .box_height = static_cast<float>(pass.box_height),
                     .per_width = static_cast<float>(1 / pass.box_width),
                     .per_height = static_cast<float>(1 / pass.box_height),
                     .step = static_cast<float>(pass.mapping.xi)};
    // A few boxes more are not worth another round of the whole warp.
    if (layout.run > cuda::warp_size && layout.run % cuda::warp_size * 8 < layout.run) {
      layout.run -= layout.run % cuda::warp_size;
    }
    layout.runs_per_row = ceil_div(pass.target.width, layout.run);
    const std::int64_t runs = std::int64_t{layout.runs_per_row} * pass.target.height;

    const double look_ups = elements_read(pass) / device_.processors;
    const Caching table = caching(pass, box_scratch_bytes(caching_box_threads), look_ups);
    const int threads = table.bytes() > 0 ? caching_box_threads : box_threads;
    const std::int64_t blocks =
        table.bytes() > 0 ? device_.processors * static_cast<std::int64_t>(std::ceil(look_ups / look_ups_per_block))
                          : ceil_div(runs, threads / cuda::warp_size);
    cuda::launch(pass.source.storage == Storage::texel ? box_filter<mix, Texel> : box_filters_[table.kernel()],
                 {dim3(blocks, pass.jobs), dim3(threads), box_scratch_bytes(threads) + table.bytes(), stream}, pass,
                 layout, table.copy);
  }

  /// At a quarter turn the boxes' runs are columns of the picture. The output may lie across the link, where such
  /// scattered writes would take milliseconds, so each picture is drawn on the device and then copied.
  void filter_boxes_sideways(const Pass& pass, Stream stream) const {
    const int vectors = ceil_div(pass.target.width * pass.target.height, 4);
    Pass one = pass;
    one.jobs = 1;
    one.target.data = reinterpret_cast<std::byte*>(sideways_picture_);
    for (int job = 0; job < pass.jobs; ++job) {
      one.source.data = pass.source.data + job * pass.source.job_stride;
      one.ramps = pass.ramps + job * pass.ramp_stride;
      filter_boxes(one, stream);
      cuda::launch(copy_vectors, {dim3(ceil_div(vectors, block_threads)), block_threads, 0, stream},
                   reinterpret_cast<uint4*>(pass.target.data + job * pass.target.job_stride), sideways_picture_,
                   vectors);
    }
  }

  const DeviceInfo& device_;
  uint4* sideways_picture_ = nullptr;
  /// For each `TableForm`.
  std::array<void (*)(Pass, BoxLayout, TableCopy), 2> box_filters_{};
  std::array<void (*)(Pass, StripLayout, TableCopy), 2> strip_filters_{};
  int entries_ = 0;
  std::uint8_t* planes_ = nullptr;
  bool opaque_ = false;
};

}  // namespace

std::unique_ptr<Runner> make_view_cuda(const Scene& scene, Setup& setup) {
  std::unique_ptr<Runner> runner;
  visit_mix(scene.shading.mix,
            [&](auto mix) { runner = std::make_unique<ViewCuda<decltype(mix)::value>>(scene, setup); });
  return runner;
}

}  // namespace framering::view
