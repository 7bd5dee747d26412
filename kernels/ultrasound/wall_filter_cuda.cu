// The SVD filter takes three launches, none of which returns to the host: the covariance as a tiled product (limited
// by multiply-adds), its eigenvectors in one block for each job (by latency), and the projection with one thread for
// each pixel (by memory bandwidth). The polynomial filter is the last alone.
#include "kernels/ultrasound/subspace.hpp"
#include "kernels/ultrasound/wall_filter.hpp"
#include "kernels/ultrasound/warp.cuh"

namespace framering::ultrasound {
namespace {

constexpr int tile_frames = 32;
constexpr int tile_pixels = 64;
/// A thread sums a square of this many frames a side, over one in `pixel_slices` of the pixels.
constexpr int square = 4;
constexpr int pixel_slices = 4;
constexpr int covariance_threads = tile_frames / square * (tile_frames / square) * pixel_slices;
/// Bounds the rounding error of a block's float32 sums, and its time.
constexpr int most_block_pixels = 2048;
constexpr int eigen_threads = 512;
constexpr std::size_t eigen_shared_bytes = 48 << 10;
constexpr int project_threads = 128;

/// The padding keeps the slices' 16-byte reads in different banks.
using Tile = Complex[tile_pixels][tile_frames + 2];

__device__ __forceinline__ void load_tile(const Complex* input, Ensemble ensemble, int first_frame, int first_pixel,
                                          Tile& tile) {
  const int pixel = static_cast<int>(threadIdx.x % tile_pixels);
#pragma unroll
  for (int step = 0; step < tile_frames; step += covariance_threads / tile_pixels) {
    const int frame = step + static_cast<int>(threadIdx.x / tile_pixels);
    const bool inside = first_frame + frame < ensemble.frames && first_pixel + pixel < ensemble.pixels;
    tile[pixel][frame] = finite_or_zero(
        inside ? input[std::int64_t{first_frame + frame} * ensemble.pixels + first_pixel + pixel] : Complex{});
  }
}

/// blockIdx.x is the tile of the upper half of the matrix, blockIdx.y a share of the pixels, and blockIdx.z the job.
__global__ void __launch_bounds__(covariance_threads)
    add_covariance(Buffer input, Ensemble ensemble, Buffer workspaces) {
  __shared__ __align__(16) Tile rows;
  __shared__ __align__(16) Tile other_rows;
  int tile_row = static_cast<int>(blockIdx.x);
  int tile_column = 0;
  while (tile_row > tile_column) {
    tile_row -= ++tile_column;
  }
  const Tile& columns = tile_row == tile_column ? rows : other_rows;
  const int slice = static_cast<int>(threadIdx.x % pixel_slices);
  const int row = static_cast<int>(threadIdx.x / pixel_slices) / (tile_frames / square) * square;
  const int column = static_cast<int>(threadIdx.x / pixel_slices) % (tile_frames / square) * square;
  const Complex* samples = input.job<const Complex>(blockIdx.z);

  Complex sums[square][square] = {};
  for (int first = blockIdx.y * tile_pixels; first < ensemble.pixels; first += gridDim.y * tile_pixels) {
    load_tile(samples, ensemble, tile_row * tile_frames, first, rows);
    if (tile_row != tile_column) {
      load_tile(samples, ensemble, tile_column * tile_frames, first, other_rows);
    }
    __syncthreads();
#pragma unroll 4
    for (int pixel = slice; pixel < tile_pixels; pixel += pixel_slices) {
      struct alignas(16) Side {
        Complex values[square];
      };
      const Side a = *reinterpret_cast<const Side*>(&rows[pixel][row]);
      const Side b = *reinterpret_cast<const Side*>(&columns[pixel][column]);
#pragma unroll
      for (int entry = 0; entry < square * square; ++entry) {
        const Complex p = a.values[entry / square];
        const Complex q = b.values[entry % square];
        Complex& sum = sums[entry / square][entry % square];
        sum = {fmaf(p.re, q.re, fmaf(p.im, q.im, sum.re)), fmaf(p.im, q.re, fmaf(-p.re, q.im, sum.im))};
      }
    }
    __syncthreads();
  }

  auto* covariance = workspaces.job<WideComplex>(blockIdx.z);
#pragma unroll
  for (int entry = 0; entry < square * square; ++entry) {
    const Complex part = sums[entry / square][entry % square];
    const Complex sum{lanes_sum<pixel_slices>(part.re), lanes_sum<pixel_slices>(part.im)};
    const int i = tile_row * tile_frames + row + entry / square;
    const int j = tile_column * tile_frames + column + entry % square;
    if (slice == entry % pixel_slices && i <= j && j < ensemble.frames) {
      atomicAdd(&covariance[i * ensemble.frames + j].re, double{sum.re});
      atomicAdd(&covariance[i * ensemble.frames + j].im, double{sum.im});
    }
  }
}

struct Block {
  static constexpr int lanes = warp_size;
  __device__ static int lane() { return thread() % lanes; }
  __device__ static int crew() { return thread() / lanes; }
  __device__ static int crews() { return threads() / lanes; }
  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  __device__ static int threads() { return static_cast<int>(blockDim.x); }
  __device__ static double sum(double value) { return lanes_sum(value); }
  __device__ static void sync() { __syncthreads(); }
};

/// blockIdx.x is the job. A small problem is solved in shared memory.
__global__ void __launch_bounds__(eigen_threads, 1)
    find_basis(Buffer workspaces, int frames, int vectors, bool in_shared, Buffer bases) {
  double* workspace = workspaces.job<double>(blockIdx.x);
  Subspace(in_shared ? cuda::dynamic_shared<double>() : workspace, frames, vectors)
      .find(Block(), reinterpret_cast<const WideComplex*>(workspace), bases.job<Complex>(blockIdx.x));
}

/// Removes `Together` vectors in each pass over the ensemble; the basis is padded with zero vectors.
template <int Together>
__global__ void __launch_bounds__(project_threads)
    project_out(Buffer input, Ensemble ensemble, Buffer bases, int vectors, Buffer output) {
  constexpr int in_flight = 8;
  const auto pixel = static_cast<int>(blockIdx.x * project_threads + threadIdx.x);
  if (pixel >= ensemble.pixels) {
    return;
  }
  const Complex* from = input.job<const Complex>(blockIdx.y) + pixel;
  Complex* to = output.job<Complex>(blockIdx.y) + pixel;
  const auto for_each_frame = [&](const auto& visit) {
    for (int first = 0; first < ensemble.frames; first += in_flight) {
      Complex values[in_flight];
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        values[i] = from[std::int64_t{min(first + i, ensemble.frames - 1)} * ensemble.pixels];
      }
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        if (first + i < ensemble.frames) {
          visit(first + i, values[i]);
        }
      }
    }
  };
  for (int first = 0; first < vectors; first += Together, from = to) {
    const auto* basis = bases.job<const float2>(blockIdx.y) + first * ensemble.frames;
    Complex shares[Together] = {};
    for_each_frame([&](int frame, Complex value) {
#pragma unroll
      for (int k = 0; k < Together; ++k) {
        const float2 u = __ldg(basis + k * ensemble.frames + frame);
        shares[k] = {fmaf(u.x, value.re, fmaf(u.y, value.im, shares[k].re)),
                     fmaf(u.x, value.im, fmaf(-u.y, value.re, shares[k].im))};
      }
    });
    for_each_frame([&](int frame, Complex value) {
#pragma unroll
      for (int k = 0; k < Together; ++k) {
        const float2 u = __ldg(basis + k * ensemble.frames + frame);
        value = {fmaf(-u.x, shares[k].re, fmaf(u.y, shares[k].im, value.re)),
                 fmaf(-u.x, shares[k].im, fmaf(-u.y, shares[k].re, value.im))};
      }
      to[std::int64_t{frame} * ensemble.pixels] = value;
    });
  }
}

class WallFilterCuda final : public Runner {
 public:
  WallFilterCuda(const WallFilter& plan, Setup& setup) : plan_(plan), device_(setup.device) {
    const DeviceInfo& info = device_.info();
    const int together = plan.vectors <= 2 ? 2 : 12;
    project_ = plan.vectors <= 2 ? project_out<2> : project_out<12>;
    cuda::require_launch(info, project_, project_threads);
    const auto entries = static_cast<std::size_t>(round_up(plan.vectors, together) * plan.ensemble.frames);
    if (!plan.basis.empty()) {
      std::vector<Complex> padded = plan.basis;
      padded.resize(entries);
      bases_.data = reinterpret_cast<std::byte*>(setup.upload(padded));
      return;
    }
    const auto for_each_job = [&](std::size_t bytes) {
      return Buffer{setup.allocate<std::byte>(bytes * setup.max_jobs), bytes};
    };
    bases_ = for_each_job(entries * sizeof(Complex));
    workspaces_ = for_each_job(Subspace::doubles(plan.ensemble.frames, plan.vectors) * sizeof(double));
    shared_bytes_ = workspaces_.stride <= eigen_shared_bytes ? workspaces_.stride : 0;
    cuda::require_launch(info, find_basis, eigen_threads, shared_bytes_);
    resident_blocks_ = info.processors * std::min(cuda::require_launch(info, add_covariance, covariance_threads), 2);
  }

  void run(const Batch& batch) override {
    const Ensemble ensemble = plan_.ensemble;
    if (plan_.basis.empty()) {
      const int side = ceil_div(ensemble.frames, tile_frames);
      const int tiles = side * (side + 1) / 2;
      const int shares =
          std::clamp(ceil_div(resident_blocks_, tiles * batch.jobs), ceil_div(ensemble.pixels, most_block_pixels),
                     ceil_div(ensemble.pixels, tile_pixels));
      device_.fill(workspaces_.data, 0, workspaces_.stride * batch.jobs, batch.stream);
      cuda::launch(add_covariance,
                   {dim3(tiles, std::min(shares, 65535), batch.jobs), covariance_threads, 0, batch.stream},
                   batch.inputs[0], ensemble, workspaces_);
      cuda::launch(find_basis, {dim3(batch.jobs), eigen_threads, shared_bytes_, batch.stream}, workspaces_,
                   ensemble.frames, plan_.vectors, shared_bytes_ > 0, bases_);
    }
    cuda::launch(project_,
                 {dim3(ceil_div(ensemble.pixels, project_threads), batch.jobs), project_threads, 0, batch.stream},
                 batch.inputs[0], ensemble, bases_, plan_.vectors, batch.outputs[0]);
  }

 private:
  const WallFilter& plan_;
  Device& device_;
  decltype(&project_out<2>) project_ = nullptr;
  /// With a stride of 0 if all jobs share one basis.
  Buffer bases_;
  Buffer workspaces_;
  std::size_t shared_bytes_ = 0;
  int resident_blocks_ = 1;
};

}  // namespace

std::unique_ptr<Runner> make_wall_filter_cuda(const WallFilter& filter, Setup& setup) {
  return std::make_unique<WallFilterCuda>(filter, setup);
}

}  // namespace framering::ultrasound
