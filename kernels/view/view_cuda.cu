// Chooses and launches the kernel for each pass.
#include <cstdlib>

#include "kernels/view/box_filter.cuh"
#include "kernels/view/pixel_filters.cuh"
#include "kernels/view/renderer.hpp"

namespace framering::view {
namespace {

constexpr int scan_threads = 256;
/// A larger patch would be read less than twice over, and leave few blocks on a multiprocessor.
constexpr int largest_patch = 3 * tile_width * tile_height;
/// A block that caches the table ends after about this many look-ups (100 us), so that urgent work gets its turn.
constexpr double look_ups_per_block = 1.25e6;

int knob(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atoi(value) : fallback;
}

__global__ void pack_entries(const std::uint8_t* table, int columns, int entries, std::uint32_t* words) {
  const int entry = blockIdx.x * scan_threads + threadIdx.x;
  if (entry < entries) {
    words[entry] = table_word(table, columns, entry);
  }
}

/// Thread 0 gets the range of the whole block.
__device__ Range across_block(Range range) {
  __shared__ float least[scan_threads / cuda::warp_size];
  __shared__ float most[scan_threads / cuda::warp_size];
  for (int distance = cuda::warp_size / 2; distance > 0; distance /= 2) {
    range.include(Range{__shfl_xor_sync(cuda::all_lanes, range.least, distance),
                        __shfl_xor_sync(cuda::all_lanes, range.most, distance)});
  }
  if (threadIdx.x % cuda::warp_size == 0) {
    least[threadIdx.x / cuda::warp_size] = range.least;
    most[threadIdx.x / cuda::warp_size] = range.most;
  }
  __syncthreads();
  for (int warp = 0; warp < scan_threads / cuda::warp_size; ++warp) {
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
    for (int n = threadIdx.x; n < count; n += scan_threads) {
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
  for (int band = threadIdx.x; band < scan.bands; band += scan_threads) {
    range.include(scan.ranges[blockIdx.x * scan.bands + band]);
  }
  range = across_block(range);
  if (threadIdx.x == 0) {
    scan.ramps[blockIdx.x] = range.ramp();
  }
}

/// None if the tile's taps lie too far apart to be worth staging.
std::optional<Patch> patch_for(const Mapping& mapping) {
  // Exceeds what the fixed-point steps gain or lose across a tile; a power of two keeps round positions exact.
  constexpr double slack = 0x1p-16;
  const auto reach = [](double per_i, double per_j) {
    const double across = per_i * (tile_width - 1);
    const double down = per_j * (tile_height - 1);
    return std::pair(std::min(across, 0.0) + std::min(down, 0.0) - 0.5 - slack,
                     std::floor(std::abs(across) + std::abs(down) + 3 * slack) + 3);
  };
  const auto [left, width] = reach(mapping.xi, mapping.xj);
  const auto [top, height] = reach(mapping.yi, mapping.yj);
  if (width * height > largest_patch) {
    return std::nullopt;
  }
  const auto fixed = [](double step) { return static_cast<std::uint32_t>(std::llround(std::ldexp(step, patch_bits))); };
  return Patch{static_cast<int>(width),
               static_cast<int>(height),
               static_cast<std::uint32_t>(std::ceil(0x1p32 / width)),
               left,
               top,
               fixed(mapping.xi),
               fixed(mapping.yi),
               fixed(mapping.xj),
               fixed(mapping.yj)};
}

constexpr std::size_t column_bytes(int threads) { return threads * columns_per_lane * sizeof(Texel); }

template <Mix mix>
class ViewCuda final : public Renderer {
 public:
  ViewCuda(const Scene& scene, Setup& setup) : Renderer(scene, setup), device_(setup.device.info()) {
    cuda::require_launch(device_, pack_entries, scan_threads);
    cuda::require_launch(device_, scan_bands, scan_threads);
    cuda::require_launch(device_, join_bands, scan_threads);
    cuda::require_launch(device_, point_filter<mix>, pixel_threads);
    cuda::require_launch(device_, turned_filter<mix>, pixel_threads);
    cuda::require_launch(device_, tile_filter<mix>, pixel_threads, largest_patch * sizeof(std::uint32_t));
    cuda::require_launch(device_, box_filter<mix, Texel>, box_threads, column_bytes(box_threads));
    visit_pixels(scene.source.storage, [this](auto type) { box_on_image_ = box_filter<mix, decltype(type)>; });
    const int threads = mix == Mix::table ? caching_box_threads : box_threads;
    cuda::require_launch(device_, box_on_image_, threads, column_bytes(threads));
  }

 private:
  void pack_table(const std::uint8_t* table, int columns, int entries, std::uint32_t* words, Stream stream) override {
    cuda::launch(pack_entries, {dim3(ceil_div(entries, scan_threads)), scan_threads, 0, stream}, table, columns,
                 entries, words);
  }

  void scan(const RangeScan& scan, Stream stream) override {
    cuda::launch(scan_bands, {dim3(scan.stale_bands, scan.jobs), scan_threads, 0, stream}, scan);
    cuda::launch(join_bands, {dim3(scan.jobs), scan_threads, 0, stream}, scan);
  }

  void filter(const Pass& pass, Stream stream) override {
    if (pass.method == Method::box) {
      return filter_boxes(pass, stream);
    }
    const dim3 block(cuda::warp_size, pixel_block_rows);
    const auto grid = [&pass](int width, int height) {
      return dim3(ceil_div(pass.target.width, width), ceil_div(pass.target.height, height), pass.jobs);
    };
    const std::optional<Patch> patch = pass.method == Method::bilinear ? patch_for(pass.mapping) : std::nullopt;
    if (patch && knob("VIEW_TILE", 1)) {
      const std::size_t bytes = patch->width * patch->height * sizeof(std::uint32_t);
      cuda::launch(tile_filter<mix>, {grid(tile_width, tile_height), block, bytes, stream}, pass, *patch);
    } else {
      cuda::launch(pass.method == Method::turned ? turned_filter<mix> : point_filter<mix>,
                   {grid(cuda::warp_size, pixel_block_rows), block, 0, stream}, pass);
    }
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
    const bool on_image = pass.source.storage != Storage::texel;
    int threads = box_threads;
    std::int64_t blocks = ceil_div(runs, threads / cuda::warp_size);

    const int caching_threads = knob("VIEW_THREADS", 512);
    const std::size_t room = (device_.shared_bytes_per_block - column_bytes(caching_threads)) / sizeof(uint4) * 4;
    const int entries = std::min(round_up(pass.shading.table_last + 1, 4), static_cast<int>(room));
    const double look_ups = static_cast<double>(runs) * warp_columns * (pass.box_height + 1) / device_.processors;
    // Filling the cache pays if most look-ups find it, and each entry is used more than once.
    if (mix == Mix::table && on_image && 2 * entries > pass.shading.table_last && look_ups > entries &&
        knob("VIEW_CACHE", 1)) {
      layout.cached_entries = entries;
      threads = caching_threads;
      blocks = device_.processors * static_cast<std::int64_t>(std::ceil(look_ups / look_ups_per_block));
    }
    if constexpr (mix == Mix::table) {
      if (layout.cached_entries > 0 && knob("VIEW_PLANES", 0)) {
        layout.cached_entries = 65536;
        cuda::require_launch(device_, box_filter<mix, std::uint16_t, 1>, threads, 229376);
        return cuda::launch(box_filter<mix, std::uint16_t, 1>, {dim3(blocks, pass.jobs), dim3(threads), 229376, stream}, pass, layout);
      }
    }
    const std::size_t bytes = column_bytes(threads) + layout.cached_entries * sizeof(std::uint32_t);
    cuda::launch(on_image ? box_on_image_ : box_filter<mix, Texel>,
                 {dim3(blocks, pass.jobs), dim3(threads), bytes, stream}, pass, layout);
  }

  const DeviceInfo& device_;
  void (*box_on_image_)(Pass, BoxLayout) = nullptr;
};

}  // namespace

std::unique_ptr<Runner> make_view_cuda(const Scene& scene, Setup& setup) {
  std::unique_ptr<Runner> runner;
  visit_mix(scene.shading.mix,
            [&](auto mix) { runner = std::make_unique<ViewCuda<decltype(mix)::value>>(scene, setup); });
  return runner;
}

}  // namespace framering::view
