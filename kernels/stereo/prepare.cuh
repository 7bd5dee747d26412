// The steps before matching. Launch latency limits them all, so the contrast and the patches share one launch.
#pragma once

#include "kernels/runtime/device/overlap.cuh"
#include "kernels/stereo/contrast.cuh"
#include "kernels/stereo/rectify.hpp"
#include "kernels/stereo/results.hpp"
#include "kernels/stereo/rows.hpp"

namespace framering::stereo {

/// For the kernels that give each thread one pixel. A warp has a row of the block.
inline constexpr int pixel_block_rows = 8;
inline constexpr int pixel_threads = cuda::warp_size * pixel_block_rows;

inline cuda::LaunchShape each_pixel(int width, int height, Stream stream) {
  return {dim3(ceil_div(width, cuda::warp_size), ceil_div(height, pixel_block_rows)),
          dim3(cuda::warp_size, pixel_block_rows), 0, stream};
}
__device__ __forceinline__ int own_x() { return static_cast<int>(blockIdx.x * cuda::warp_size + threadIdx.x); }
__device__ __forceinline__ int own_y() { return static_cast<int>(blockIdx.y * pixel_block_rows + threadIdx.y); }

namespace {

__global__ void __launch_bounds__(pixel_threads)
    rectify_views(Search search, Camera left, Camera right, Planes planes, RowPlanes rows) {
  const int x = own_x();
  const int y = own_y();
  if (search.contains(x, y)) {
    const float left_grey = left.rectified(search.in_image(x, y));
    const float right_grey = right.rectified(search.in_image(x, y));
    planes.grey.layer(left_view)(x, y) = left_grey;
    planes.grey.layer(right_view)(x, y) = rows.unaligned(x, y) = right_grey;
    planes.right_keys(x, y) = no_key;
  }
}

__global__ void __launch_bounds__(pixel_threads) rectify_picture(int width, int height, Camera camera, std::byte* to) {
  if (own_x() < width && own_y() < height) {
    camera.draw({own_x(), own_y(), own_y() * width + own_x()}, to);
  }
}

/// A thread for each place.
__device__ __forceinline__ void seek_patch(const Search& search, const Planes& planes, const RowPlanes& rows,
                                           int index) {
  __shared__ __align__(16) float values[patch_side * patch_side];
  __shared__ std::int16_t scores[rows_tried * score_pitch];
  const Patch patch(search, index);
  if (threadIdx.x < patch_side * patch_side) {
    values[threadIdx.x] = patch.value(planes.grey, static_cast<int>(threadIdx.x));
  }
  __syncthreads();
  int best = 0;
  for (int place = static_cast<int>(threadIdx.x); place < patch.places; place += contrast_threads) {
    score_places<1>(patch, values, rows.unaligned, place, scores);
    best = max(best, best_at(scores, place));
  }
  best = cuda::block_reduce(best, cuda::Greatest(), 0);
  if (threadIdx.x == 0) {
    rows.sightings[index] = sight(search, patch, scores, best);
  }
}

/// The first blocks each take one measure of one view, and the others one patch.
__global__ void __launch_bounds__(contrast_threads, 2) survey_views(Search search, Planes planes, RowPlanes rows) {
  cuda::follow_previous_kernel();
  const int block = static_cast<int>(blockIdx.x);
  const Range needed = measures_needed(search);
  const int measuring = views * (needed.end - needed.first);
  if (block < measuring) {
    measure_view(planes, block % views, needed.first + block / views);
  } else {
    seek_patch(search, planes, rows, block - measuring);
  }
}

/// One warp.
__global__ void sum_up_patches(RowPlanes rows, int count, int* needed_smoothing) {
  cuda::follow_previous_kernel();
  __shared__ __align__(8) std::int16_t copies[most_patches * sizeof(Sighting) / sizeof(std::int16_t)];
  auto* sightings = reinterpret_cast<Sighting*>(copies);
  const int lane = static_cast<int>(threadIdx.x);
#pragma unroll
  for (int pass = 0; pass < most_patches / cuda::warp_size; ++pass) {
    sightings[pass * cuda::warp_size + lane] = rows.sightings[pass * cuda::warp_size + lane];
  }
  const auto total = [](int own) { return cuda::warp_sum(own); };
  const RowError error = fit_rows(sightings, count, lane, cuda::warp_size, total);
  const int smoothing = smoothing_for(sightings, count, lane, cuda::warp_size, total);
  if (lane == 0) {
    *needed_smoothing = smoothing;
    *rows.error = error;
  }
}

/// A thread takes a few rows, so that few blocks start where there is nothing to do.
constexpr int aligned_rows = 4;

__global__ void __launch_bounds__(pixel_threads) align_right_view(Search search, Planes planes, RowPlanes rows) {
  cuda::follow_previous_kernel();
  const RowError error = *rows.error;
  if (error.none()) {
    return;
  }
#pragma unroll
  for (int row = 0; row < aligned_rows; ++row) {
    if (const int y = own_y() * aligned_rows + row; search.contains(own_x(), y)) {
      planes.grey.layer(right_view)(own_x(), y) = aligned_grey(rows.unaligned, error, own_x(), y);
    }
  }
}

class PrepareCuda {
 public:
  PrepareCuda(const Search& search, const Cameras& cameras, Setup& setup)
      : search_(search), cameras_(cameras), rows_(setup, search) {
    const DeviceInfo& device = setup.device.info();
    cuda::require_launch(device, rectify_views, pixel_threads);
    cuda::require_launch(device, rectify_picture, pixel_threads);
    cuda::require_launch(device, survey_views, contrast_threads);
    cuda::require_launch(device, sum_up_patches, cuda::warp_size);
    cuda::require_launch(device, align_right_view, pixel_threads);
  }

  /// Fills `grey` and `contrast`, and writes the rectified pictures.
  void run(const Batch& batch, int job, const Planes& planes) const {
    const Cameras cameras = aimed_at(cameras_, batch, job);
    for (int view = 0; view < views; ++view) {
      if (auto* picture = Results::output<std::byte>(batch, rectified_port + view, job)) {
        const int width = search_.image_width();
        const int height = search_.image_height();
        cuda::launch(rectify_picture, each_pixel(width, height, batch.stream), width, height, cameras[view], picture);
      }
    }
    cuda::launch(rectify_views, each_pixel(search_.width, search_.height, batch.stream), search_, cameras[left_view],
                 cameras[right_view], planes, rows_);
    const Range needed = measures_needed(search_);
    const int patches = Patch::count(search_);
    cuda::launch_early(survey_views,
                       {dim3(views * (needed.end - needed.first) + patches), contrast_threads, 0, batch.stream},
                       search_, planes, rows_);
    if (patches > 0) {
      cuda::launch_early(sum_up_patches, {1, cuda::warp_size, 0, batch.stream}, rows_, patches,
                         planes.needed_smoothing);
    }
    if (patches > 0 && search_.align_rows) {
      cuda::launch_early(align_right_view,
                         each_pixel(search_.width, ceil_div(search_.height, aligned_rows), batch.stream), search_,
                         planes, rows_);
    }
  }

 private:
  const Search& search_;
  Cameras cameras_;
  RowPlanes rows_;
};

}  // namespace
}  // namespace framering::stereo
