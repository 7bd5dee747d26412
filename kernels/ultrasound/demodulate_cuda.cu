// A block takes one segment of one trace. It reads the trace once in 16-byte words (a lone job's trace comes over the
// link), keeps the segment in shared memory sorted by decimation phase, and each thread then slides over it for four
// outputs. Multiply-adds limit it. Batches that only `beamform` reads go through demodulate_packing.cuh instead.
#include "kernels/ultrasound/demodulate_packing.cuh"
#include "kernels/ultrasound/traces_cuda.cuh"
#include "kernels/ultrasound/warp.cuh"

namespace framering::ultrasound {
namespace {

constexpr int step = Demodulation::step;
constexpr int most_threads = 256;
/// What a block aims to stay under, so that several share a multiprocessor.
constexpr int usual_shared_floats = 11 << 10;

struct Filter {
  const Complex* taps;
  const Complex* mixer;
  int mixer_stride;
  int channels;
  int samples;
  int decimate;
  int outputs;
  int reach;
  int taps_per_phase;
  /// 0x8000 twice for unsigned 16-bit samples, which that makes signed; the mean takes the offset away.
  std::uint32_t flip;
  // How a trace is split among blocks, and the floats of shared memory for one phase.
  int segments;
  int segment_outputs;
  int phase_floats;
};

template <typename T>
__device__ __forceinline__ float sample_of(const std::uint32_t (&words)[4], int index, std::uint32_t flip) {
  if constexpr (std::is_same_v<T, float>) {
    return __uint_as_float(words[index]);
  } else {
    return static_cast<std::int16_t>((words[index / 2] ^ flip) >> (index % 2 * 16));
  }
}

/// Stores samples `first` onwards in `phases`, and returns this thread's part of the whole trace's sum.
template <typename T>
__device__ __forceinline__ float load_trace(const Filter& filter, const T* trace, int first, float* phases) {
  const auto team = static_cast<int>(blockDim.x);
  constexpr int per_word = sizeof(uint4) / sizeof(T);
  constexpr int in_flight = 2;
  const auto skipped = static_cast<int>(reinterpret_cast<std::uintptr_t>(trace) % sizeof(uint4) / sizeof(T));
  const auto* aligned = reinterpret_cast<const uint4*>(trace - skipped);
  const int words = ceil_div(skipped + filter.samples, per_word);
  const auto kept = static_cast<unsigned>(filter.phase_floats * filter.decimate);
  float sum = 0;
  for (auto word = static_cast<int>(threadIdx.x); word < words; word += in_flight * team) {
    uint4 loaded[in_flight] = {};
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (word + i * team < words) {
        loaded[i] = aligned[word + i * team];
      }
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const std::uint32_t parts[] = {loaded[i].x, loaded[i].y, loaded[i].z, loaded[i].w};
#pragma unroll
      for (int k = 0; k < per_word; ++k) {
        const int n = (word + i * team) * per_word + k - skipped;
        if (static_cast<unsigned>(n) < static_cast<unsigned>(filter.samples)) {
          const float value = sample_of<T>(parts, k, filter.flip);
          sum += value;
          if (const auto at = static_cast<unsigned>(n - first); at < kept) {
            phases[filter.decimate == 1 ? at : at % filter.decimate * filter.phase_floats + at / filter.decimate] =
                value;
          }
        }
      }
    }
  }
  return sum;
}

__device__ __forceinline__ void convolve(const Filter& filter, const float4* taps, const float* phases,
                                         Complex (&sums)[step]) {
  for (int phase = 0; phase < filter.decimate; ++phase) {
    const auto* from = reinterpret_cast<const float4*>(phases + phase * filter.phase_floats);
    float4 low = *from;
#pragma unroll 2
    for (int tap = 0; tap < filter.taps_per_phase; tap += step) {
      const float4 high = *++from;
      const float4 a = *taps++;
      const float4 b = *taps++;
      const float x[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z};
#pragma unroll
      for (int i = 0; i < step; ++i) {
        sums[i].re = fmaf(b.z, x[i + 3], fmaf(b.x, x[i + 2], fmaf(a.z, x[i + 1], fmaf(a.x, x[i], sums[i].re))));
        sums[i].im = fmaf(b.w, x[i + 3], fmaf(b.y, x[i + 2], fmaf(a.w, x[i + 1], fmaf(a.y, x[i], sums[i].im))));
      }
      low = high;
    }
  }
}

template <typename T>
__global__ void __launch_bounds__(most_threads)
    demodulate(Filter filter, int first_trace, Frames input, Frames output) {
  __shared__ float warp_sums[most_threads / warp_size];
  const auto thread = static_cast<int>(threadIdx.x);
  const auto threads = static_cast<int>(blockDim.x);
  const int trace = first_trace + static_cast<int>(blockIdx.x) / filter.segments;
  const int first_output = static_cast<int>(blockIdx.x) % filter.segments * filter.segment_outputs;
  const int first = first_output * filter.decimate - filter.reach;
  const int tap_count = filter.taps_per_phase * filter.decimate;
  auto* taps = cuda::dynamic_shared<Complex>();
  auto* phases = reinterpret_cast<float*>(taps + tap_count);

  const Complex early_tap = filter.taps[min(thread, tap_count - 1)];
  const T* rf = input.at<const T>(frame_of_block()) + trace * filter.samples;
  follow_previous_kernel();
  const float sum = warp_sum(load_trace(filter, rf, first, phases));
  for (int tap = thread; tap < tap_count; tap += threads) {
    taps[tap] = tap == thread ? early_tap : filter.taps[tap];
  }
  if (thread % warp_size == 0) {
    warp_sums[thread / warp_size] = sum;
  }
  __syncthreads();
  const float mean = warp_sum(thread % warp_size < threads / warp_size ? warp_sums[thread % warp_size] : 0) /
                     static_cast<float>(filter.samples);
  for (int phase = 0; phase < filter.decimate; ++phase) {
    for (int i = thread; i < filter.phase_floats; i += threads) {
      float& value = phases[phase * filter.phase_floats + i];
      const auto n = static_cast<unsigned>(first + i * filter.decimate + phase);
      value = n < static_cast<unsigned>(filter.samples) ? value - mean : 0;
    }
  }
  __syncthreads();

  const Complex* mixer = filter.mixer + trace / filter.channels * filter.mixer_stride + first_output;
  Complex* iq = output.at<Complex>(frame_of_block()) + trace * filter.outputs + first_output;
  const int end = min(filter.segment_outputs, filter.outputs - first_output);
  for (int at = thread * step; at < end; at += threads * step) {
    Complex phasors[step];
#pragma unroll
    for (int i = 0; i < step; ++i) {
      phasors[i] = mixer[min(at + i, end - 1)];
    }
    Complex sums[step] = {};
    convolve(filter, reinterpret_cast<const float4*>(taps), phases + at, sums);
#pragma unroll
    for (int i = 0; i < step; ++i) {
      if (at + i < end) {
        iq[at + i] = sums[i] * phasors[i];
      }
    }
  }
}

class DemodulateCuda final : public Runner, public Piecewise {
 public:
  DemodulateCuda(const Demodulation& plan, Setup& setup)
      : plan_(plan),
        converter_(plan.input, !plan.reads_directly(), setup),
        kernel_(plan.reads_directly() && plan.input.dtype != float32 ? demodulate<std::int16_t> : demodulate<float>),
        filter_{setup.upload(plan.taps),
                setup.upload(plan.mixer),
                plan.mixer_stride,
                plan.input.channels,
                plan.input.samples,
                plan.decimate,
                plan.outputs,
                plan.reach,
                plan.taps_per_phase,
                plan.input.dtype == uint16 ? 0x80008000U : 0} {
    const int tap_floats = 2 * plan.taps_per_phase * plan.decimate;
    const int room = (usual_shared_floats - tap_floats) / plan.decimate - plan.taps_per_phase;
    filter_.segments = ceil_div(plan.outputs, std::max(room / step * step, 4 * step));
    filter_.segment_outputs = round_up(ceil_div(plan.outputs, filter_.segments), step);
    filter_.phase_floats = filter_.segment_outputs + plan.taps_per_phase;
    threads_ = std::clamp(round_up(filter_.segment_outputs / step, warp_size), 2 * warp_size, most_threads);
    shared_bytes_ = sizeof(float) * (tap_floats + filter_.phase_floats * plan.decimate);
    cuda::require_launch(setup.device.info(), kernel_, threads_, shared_bytes_);
    if (plan.packs) {
      packing_ = packing_filter::make_filter(plan, filter_.mixer, setup);
      cuda::require_launch(setup.device.info(), packing_filter::demodulate, packing_filter::block_threads,
                           packing_.shared_bytes());
    }
  }

  [[nodiscard]] Division division() const override {
    return {.extent = plan_.input.has_ensemble || plan_.input.transmits == 1 ? 0 : plan_.input.transmits,
            .hands_on = true};
  }
  void limit_to(Piece piece) override { piece_ = piece; }

  void run(const Batch& batch) override {
    const Traces& traces = plan_.input;
    const int frames = batch.jobs * traces.ensemble;
    const Piece transmits = std::exchange(piece_, {0, traces.transmits});
    const Frames input = converter_.convert(batch, transmits);
    if (plan_.packs && frames >= Packed::least_frames) {
      const dim3 grid(traces.per_frame() * packing_.segments, ceil_div(frames, packing_filter::block_frames));
      cuda::launch(packing_filter::demodulate,
                   {grid, packing_filter::block_threads, packing_.shared_bytes(), batch.stream}, packing_, input,
                   frames,
                   Packed::of(batch.outputs[0].job<std::uint32_t>(0), frames, traces.per_frame(), plan_.outputs));
      return;
    }
    const dim3 grid((transmits.end - transmits.first) * traces.channels * filter_.segments, traces.ensemble,
                    batch.jobs);
    cuda::launch_early(kernel_, {grid, dim3(threads_), shared_bytes_, batch.stream}, filter_,
                       transmits.first * traces.channels, input,
                       Frames{batch.outputs[0], traces.ensemble, plan_.frame_bytes()});
  }

 private:
  const Demodulation& plan_;
  Piece piece_{0, plan_.input.transmits};
  TraceConverter<float> converter_;
  decltype(&demodulate<float>) kernel_;
  Filter filter_;
  int threads_ = most_threads;
  std::size_t shared_bytes_ = 0;
  packing_filter::Filter packing_{};
};

}  // namespace

std::unique_ptr<Runner> make_demodulate_cuda(const Demodulation& demodulation, Setup& setup) {
  return std::make_unique<DemodulateCuda>(demodulation, setup);
}

}  // namespace framering::ultrasound
