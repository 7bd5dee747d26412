// Launches the wall filter's products and steps. A few polynomials along a short ensemble take one kernel instead.
#include "kernels/ultrasound/clutter.hpp"
#include "kernels/ultrasound/product.cuh"

namespace framering::ultrasound {
namespace {

constexpr int project_threads = 128;
constexpr int most_short_frames = 128;

struct Block {
  static constexpr int lanes = 8;
  static constexpr int crews_in_step = warp_size / lanes;
  static constexpr int rows_per_crew = 1;
  static constexpr int slice = 8;
  static constexpr int entries = 32;
  __device__ static int lane() { return static_cast<int>(threadIdx.x % lanes); }
  __device__ static int crew() { return static_cast<int>(threadIdx.x / lanes); }
  __device__ static int crews() { return static_cast<int>(blockDim.x / lanes); }
  __device__ static float sum(float value) { return cuda::warp_sum<lanes>(value); }
  __device__ static void sync() { __syncthreads(); }

  template <int Count, typename Body>
  __device__ __forceinline__ static void repeat(const Body& body) {
#pragma unroll
    for (int index = 0; index < Count; ++index) {
      body(index);
    }
  }
};

/// A crew for each row, or for each entry.
template <typename Step>
constexpr int step_threads = most_sought* Block::lanes;
template <int Size>
constexpr int step_threads<Diagonalise<Size>> = Size* Block::lanes;
template <>
constexpr int step_threads<SumParts> = Block::entries* Block::lanes;

template <typename Step>
__global__ void __launch_bounds__(step_threads<Step>) take_step(Step step) {
  __shared__ typename Step::Shared shared;
  follow_previous_kernel();
  step(Block(), shared, static_cast<int>(blockIdx.y), static_cast<int>(blockIdx.x));
}

constexpr std::array multipliers{products::multiply<1>, products::multiply<2>, products::multiply<4>};

class CudaMachine {
 public:
  using Team = Block;
  /// The largest tile then takes about 50 microseconds beside another.
  static constexpr int most_depth = 224;

  CudaMachine(const Batch& batch, Vigil vigil) : batch_(batch), vigil_(vigil) {}

  static void require_launches(const DeviceInfo& device) {
    for (const auto kernel : multipliers) {
      cuda::require_launch(device, kernel, products::block_threads);
    }
    cuda::require_launch(device, products::multiply_rows, products::dots_warps * warp_size);
    require_steps<SumParts, NoteTrace, Orthonormalise<Block::slice>, Diagonalise<most_sought / 2>,
                  Diagonalise<most_sought>, ChooseRank>(device);
  }

  void multiply(const Product& product) const {
    const dim3 grid(ceil_div(product.columns, Product::tile_columns), product.row_tiles() * product.parts, batch_.jobs);
    cuda::launch_early(multipliers[product.tile_rows() / 32], {grid, products::block_threads, 0, batch_.stream},
                       product, vigil_);
  }

  void multiply(const Dots& dots) const {
    using namespace products;
    const dim3 grid(ceil_div(dots.columns, square), dots.rows / (square * dots_warps), batch_.jobs);
    cuda::launch_early(multiply_rows, {grid, dots_warps * warp_size, 0, batch_.stream}, dots);
  }

  template <typename Step>
  void step(const Step& step, int blocks) const {
    cuda::launch_early(take_step<Step>, {dim3(blocks, batch_.jobs), step_threads<Step>, 0, batch_.stream}, step);
  }

 private:
  template <typename... Steps>
  static void require_steps(const DeviceInfo& device) {
    (cuda::require_launch(device, take_step<Steps>, step_threads<Steps>), ...);
  }

  const Batch& batch_;
  Vigil vigil_;
};

/// One thread for each pixel; blockIdx.y is the job. Memory bandwidth limits it.
template <int Most>
__global__ void __launch_bounds__(project_threads)
    project_out(Buffer input, Ensemble ensemble, const Complex* __restrict__ basis, int vectors, Buffer output) {
  constexpr int in_flight = 8;
  const auto pixel = static_cast<int>(blockIdx.x * project_threads + threadIdx.x);
  if (pixel >= ensemble.pixels) {
    return;
  }
  const Complex* from = input.job<const Complex>(blockIdx.y) + pixel;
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
  const auto polynomial = [&](int k, int frame) { return k < vectors ? basis[k * ensemble.frames + frame].re : 0; };
  Complex shares[Most] = {};
  for_each_frame([&](int frame, Complex value) {
#pragma unroll
    for (int k = 0; k < Most; ++k) {
      shares[k] += polynomial(k, frame) * value;
    }
  });
  for_each_frame([&](int frame, Complex value) {
#pragma unroll
    for (int k = 0; k < Most; ++k) {
      value = value - polynomial(k, frame) * shares[k];
    }
    output.job<Complex>(blockIdx.y)[std::int64_t{frame} * ensemble.pixels + pixel] = value;
  });
}

class WallFilterCuda final : public Runner {
 public:
  WallFilterCuda(const WallFilter& plan, Setup& setup)
      : plan_(plan), removal_(plan, setup), vigil_{.abandoned = setup.allocate<std::uint32_t>(1)} {
    CudaMachine::require_launches(setup.device.info());
    cuda::require_launch(setup.device.info(), project_out<few>, project_threads);
  }

  void run(const Batch& batch) override {
    const int polynomials = plan_.polynomial_count();
    if (polynomials > 0 && polynomials <= few && plan_.ensemble.frames <= most_short_frames) {
      const dim3 grid(ceil_div(plan_.ensemble.pixels, project_threads), batch.jobs);
      cuda::launch(project_out<few>, {grid, project_threads, 0, batch.stream}, batch.inputs[0], plan_.ensemble,
                   removal_.basis().job<const Complex>(0), polynomials, batch.outputs[0]);
      return;
    }
    vigil_ = vigil_.next(batch);
    CudaMachine machine(batch, vigil_);
    removal_.run(machine, batch.inputs[0], batch.outputs[0]);
  }

 private:
  static constexpr int few = 4;

  const WallFilter& plan_;
  ClutterRemoval<CudaMachine> removal_;
  Vigil vigil_;
};

}  // namespace

std::unique_ptr<Runner> make_wall_filter_cuda(const WallFilter& filter, Setup& setup) {
  return std::make_unique<WallFilterCuda>(filter, setup);
}

}  // namespace framering::ultrasound
