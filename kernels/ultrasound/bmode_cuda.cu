// A thread makes runs of four grey levels, and stores each as one word, in order: the output may be the producer's
// slot. Every block first takes the maximum of its frame's partial peaks, which `beamform` or a first pass left.
// Memory bandwidth limits it.
#include "kernels/ultrasound/bmode.hpp"
#include "kernels/ultrasound/warp.cuh"

namespace framering::ultrasound {
namespace {

constexpr int block_threads = 256;
constexpr int run_pixels = 4;
constexpr int runs_per_thread = 2;
constexpr int block_pixels = block_threads * run_pixels * runs_per_thread;
constexpr int most_peaks = 256;
constexpr int steady_threads = 512;

template <typename Pixel>
__global__ void __launch_bounds__(block_threads) find_peaks(Frames input, int pixels, Peaks peaks) {
  const Pixel* frame = input.at<const Pixel>(frame_of_block());
  follow_previous_kernel();
  float peak = 0;
  for (int first = blockIdx.x * block_pixels + threadIdx.x; first < pixels; first += gridDim.x * block_pixels) {
#pragma unroll
    for (int i = 0; i < block_pixels; i += block_threads) {
      peak = fmaxf(peak, finite_or_zero(magnitude_of(frame[min(first + i, pixels - 1)])));
    }
  }
  peak = block_peak(peak);
  if (threadIdx.x == 0) {
    peaks.frames.at<float>(frame_of_block())[blockIdx.x] = peak;
  }
}

/// One block. A warp takes a frame's peaks at a time, and then one thread goes through the frames in order.
__global__ void __launch_bounds__(steady_threads)
    steady_references(Peaks peaks, int jobs, int ensemble, int steady_frames, EarlierFaults earlier,
                      SteadyReference* state, float* references) {
  const int frames = jobs * ensemble;
  follow_previous_kernel();
  for (int frame = warp_index(); frame < frames; frame += steady_threads / warp_size) {
    float peak = 0;
#pragma unroll 8
    for (int part = static_cast<int>(threadIdx.x % warp_size); part < peaks.count; part += warp_size) {
      peak = fmaxf(peak, peaks.frames.at<const float>(frame)[part]);
    }
    peak = warp_peak(peak);
    if (threadIdx.x % warp_size == 0) {
      references[frame] = earlier.failed(frame / ensemble) ? 0 : peak;
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    SteadyReference steady = *state;
    for (int frame = 0; frame < frames; ++frame) {
      references[frame] = steady.follow(references[frame], steady_frames);
    }
    *state = steady;
  }
}

template <typename Pixel>
__global__ void __launch_bounds__(block_threads)
    compress(Frames input, Frames output, int pixels, Peaks peaks, float reference, GreyScale scale) {
  const Pixel* frame = input.at<const Pixel>(frame_of_block());
  auto* grey = output.at<std::uint8_t>(frame_of_block());
  // The frames of an ensemble start anywhere, and runs start at whole words.
  const int first = static_cast<int>(blockIdx.x * block_pixels + threadIdx.x * run_pixels) -
                    static_cast<int>(reinterpret_cast<std::uintptr_t>(grey) % run_pixels);
  follow_previous_kernel();
  Pixel values[runs_per_thread][run_pixels];
#pragma unroll
  for (int run = 0; run < runs_per_thread; ++run) {
#pragma unroll
    for (int i = 0; i < run_pixels; ++i) {
      values[run][i] = frame[max(min(first + run * block_threads * run_pixels + i, pixels - 1), 0)];
    }
  }
  if (reference == 0) {
    const float* parts = peaks.frames.at<const float>(frame_of_block());
#pragma unroll 8
    for (int part = static_cast<int>(threadIdx.x); part < peaks.count; part += block_threads) {
      reference = fmaxf(reference, parts[part]);
    }
    reference = block_peak(reference);
  }
  const float reference_octaves = __log2f(reference);
#pragma unroll
  for (int run = 0; run < runs_per_thread; ++run) {
    const int at = first + run * block_threads * run_pixels;
    std::uint32_t word = 0;
#pragma unroll
    for (int i = 0; i < run_pixels; ++i) {
      word |= std::uint32_t{grey_level(scale, __log2f(magnitude_of(values[run][i])) - reference_octaves)} << (8 * i);
    }
    if (at >= 0 && at + run_pixels <= pixels) {
      *reinterpret_cast<std::uint32_t*>(grey + at) = word;
    } else {
      for (int i = max(-at, 0); i < min(run_pixels, pixels - at); ++i) {
        grey[at + i] = static_cast<std::uint8_t>(word >> (8 * i));
      }
    }
  }
}

class BmodeCuda final : public Runner {
 public:
  BmodeCuda(const Compression& plan, Setup& setup)
      : plan_(plan), peaks_(setup.allocate<float>(std::size_t{most_peaks} * setup.max_jobs * plan.ensemble)) {
    visit_pixel(plan.dtype, [&]<typename Pixel>(Pixel) {
      find_peaks_ = find_peaks<Pixel>;
      compress_ = compress<Pixel>;
    });
    cuda::require_launch(setup.device.info(), find_peaks_, block_threads);
    cuda::require_launch(setup.device.info(), compress_, block_threads);
    if (plan.steady_frames > 1) {
      cuda::require_launch(setup.device.info(), steady_references, steady_threads);
      steady_ = setup.allocate<SteadyReference>(1);
      references_ = setup.allocate<float>(static_cast<std::size_t>(setup.max_jobs) * plan.ensemble);
    }
  }

  void run(const Batch& batch) override {
    Frames input = plan_.input(batch.inputs[0]);
    const int blocks = ceil_div(plan_.pixels + run_pixels - 1, block_pixels);
    Peaks peaks;
    if (plan_.takes_magnitudes) {
      const Magnitudes magnitudes(plan_.image, plan_.ensemble, batch.jobs);
      input = magnitudes.values(batch.inputs[0]);
      peaks = magnitudes.peaks(batch.inputs[0]);
    }
    if (plan_.reference == 0 && peaks.count == 0) {
      peaks = {Frames::dense(peaks_, most_peaks * sizeof(float)), std::min(blocks, most_peaks)};
      cuda::launch_early(find_peaks_, {dim3(peaks.count, plan_.ensemble, batch.jobs), block_threads, 0, batch.stream},
                         input, plan_.pixels, peaks);
    }
    if (plan_.reference == 0 && steady_ != nullptr) {
      cuda::launch_early(steady_references, {1, steady_threads, 0, batch.stream}, peaks, batch.jobs, plan_.ensemble,
                         plan_.steady_frames, batch.earlier, steady_, references_);
      peaks = {Frames::dense(references_, sizeof(float)), 1};
    }
    cuda::launch_early(compress_, {dim3(blocks, plan_.ensemble, batch.jobs), block_threads, 0, batch.stream}, input,
                       plan_.output(batch.outputs[0]), plan_.pixels, peaks, plan_.reference, plan_.scale);
  }

 private:
  const Compression& plan_;
  float* peaks_;
  SteadyReference* steady_ = nullptr;
  float* references_ = nullptr;
  decltype(&find_peaks<float>) find_peaks_ = nullptr;
  decltype(&compress<float>) compress_ = nullptr;
};

}  // namespace

std::unique_ptr<Runner> make_bmode_cuda(const Compression& compression, Setup& setup) {
  return std::make_unique<BmodeCuda>(compression, setup);
}

}  // namespace framering::ultrasound
