// A block takes one segment of one trace: of a single frame, or of eight frames when it writes the packed form, whose
// frames lie side by side. It reads the trace once in 16-byte words (a lone job's trace comes over the link), keeps
// the segment in shared memory sorted by decimation phase, and each thread then slides over it for four outputs.
// Multiply-adds limit it.
#include "kernels/ultrasound/demodulate.hpp"
#include "kernels/ultrasound/packed.hpp"
#include "kernels/ultrasound/traces_cuda.cuh"
#include "kernels/ultrasound/warp.cuh"

namespace framering::ultrasound {
namespace {

constexpr int step = Demodulation::step;
constexpr int most_threads = 256;
constexpr int frames_when_packing = 8;
/// What a block aims to stay under, so that several share a multiprocessor.
constexpr int usual_shared_bytes = 44 << 10;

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
  // How a trace is split among blocks, and the floats of shared memory for one phase and for one frame.
  int segments;
  int segment_outputs;
  int phase_floats;
  int frame_floats;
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
__device__ __forceinline__ float load_trace(const Filter& filter, const T* trace, int first, int member, int team,
                                            float* phases) {
  constexpr int per_word = sizeof(uint4) / sizeof(T);
  constexpr int in_flight = 2;
  const auto skipped = static_cast<int>(reinterpret_cast<std::uintptr_t>(trace) % sizeof(uint4) / sizeof(T));
  const auto* aligned = reinterpret_cast<const uint4*>(trace - skipped);
  const int words = ceil_div(skipped + filter.samples, per_word);
  const auto kept = static_cast<unsigned>(filter.phase_floats * filter.decimate);
  float sum = 0;
  for (int word = member; word < words; word += in_flight * team) {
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

__device__ __forceinline__ void store_packed(const Packed& packed, int frame, int trace, int index, int outputs,
                                             Complex value) {
  const std::uint32_t word = pack_half(value, Packed::scale_for_16_bits);
  std::uint32_t* slots = packed.words + packed.group_words() * (frame / packed.width) +
                         static_cast<std::size_t>(trace) * packed.slots * packed.width +
                         Packed::place(packed.width, trace, frame % packed.width);
  const int slot = index + Packed::slots_before;
  slots[slot * packed.width] = word;
  if (index == 0) {
    slots[0] = word;
  }
  if (index == outputs - 1) {
    for (int after = 1; after <= Packed::slots_after; ++after) {
      slots[(slot + after) * packed.width] = word;
    }
  }
}

/// `Together` frames to a block; with more than one the output is `packed`.
template <typename T, int Together>
__global__ void __launch_bounds__(most_threads)
    demodulate(Filter filter, Frames input, int frames, Frames output, Packed packed) {
  __shared__ float warp_sums[most_threads / warp_size];
  const auto thread = static_cast<int>(threadIdx.x);
  const auto threads = static_cast<int>(blockDim.x);
  const int trace = static_cast<int>(blockIdx.x) / filter.segments;
  const int first_output = static_cast<int>(blockIdx.x) % filter.segments * filter.segment_outputs;
  const int first_frame = frame_of_block() * Together;
  const int tap_count = filter.taps_per_phase * filter.decimate;
  auto* taps = cuda::dynamic_shared<Complex>();
  auto* samples = reinterpret_cast<float*>(taps + tap_count);

  const int team = threads / Together;
  const int member = thread % team;
  const int first = first_output * filter.decimate - filter.reach;
  float* phases = samples + thread / team * filter.frame_floats;
  const Complex early_tap = filter.taps[min(thread, tap_count - 1)];
  const T* rf = input.at<const T>(min(first_frame + thread / team, frames - 1)) + trace * filter.samples;
  float sum = warp_sum(load_trace(filter, rf, first, member, team, phases));
  for (int tap = thread; tap < tap_count; tap += threads) {
    taps[tap] = tap == thread ? early_tap : filter.taps[tap];
  }
  if constexpr (Together == 1) {
    if (thread % warp_size == 0) {
      warp_sums[thread / warp_size] = sum;
    }
    __syncthreads();
    sum = warp_sum(thread % warp_size < threads / warp_size ? warp_sums[thread % warp_size] : 0);
  } else {
    __syncwarp();
  }
  const float mean = sum / static_cast<float>(filter.samples);
  for (int phase = 0; phase < filter.decimate; ++phase) {
    for (int i = member; i < filter.phase_floats; i += team) {
      float& value = phases[phase * filter.phase_floats + i];
      const auto n = static_cast<unsigned>(first + i * filter.decimate + phase);
      value = n < static_cast<unsigned>(filter.samples) ? value - mean : 0;
    }
  }
  __syncthreads();

  const int frame = first_frame + thread % Together;
  const Complex* mixer = filter.mixer + trace / filter.channels * filter.mixer_stride;
  const int end = min(filter.segment_outputs, filter.outputs - first_output);
  for (int at = thread / Together * step; at < end && frame < frames; at += threads / Together * step) {
    Complex phasors[step];
#pragma unroll
    for (int i = 0; i < step; ++i) {
      phasors[i] = mixer[first_output + min(at + i, end - 1)];
    }
    Complex sums[step] = {};
    convolve(filter, reinterpret_cast<const float4*>(taps), samples + thread % Together * filter.frame_floats + at,
             sums);
#pragma unroll
    for (int i = 0; i < step; ++i) {
      if (const int index = first_output + at + i; at + i < end) {
        if constexpr (Together == 1) {
          output.at<Complex>(frame)[trace * filter.outputs + index] = sums[i] * phasors[i];
        } else {
          store_packed(packed, frame, trace, index, filter.outputs, sums[i] * phasors[i]);
        }
      }
    }
  }
}

/// One way of running the kernel.
struct Variant {
  void (*kernel)(Filter, Frames, int, Frames, Packed) = nullptr;
  Filter filter{};
  int threads = most_threads;
  std::size_t shared_bytes = 0;
};

class DemodulateCuda final : public Runner {
 public:
  DemodulateCuda(const Demodulation& plan, Setup& setup)
      : plan_(plan), converter_(plan.input, !reads_directly(plan.input), setup) {
    const Traces& traces = plan.input;
    const Filter filter{setup.upload(plan.taps),
                        setup.upload(plan.mixer),
                        plan.mixer_stride,
                        traces.channels,
                        traces.samples,
                        plan.decimate,
                        plan.outputs,
                        plan.reach,
                        plan.taps_per_phase,
                        traces.dtype == uint16 ? 0x80008000U : 0};
    const bool shorts = reads_directly(traces) && traces.dtype != float32;
    single_ = lay_out(shorts ? demodulate<std::int16_t, 1> : demodulate<float, 1>, filter, 1, setup);
    if (plan.can_pack()) {
      packing_ =
          lay_out(shorts ? demodulate<std::int16_t, frames_when_packing> : demodulate<float, frames_when_packing>,
                  filter, frames_when_packing, setup);
    }
  }

  void run(const Batch& batch) override {
    const Traces& traces = plan_.input;
    const int frames = batch.jobs * traces.ensemble;
    const bool packs = plan_.packed_words != nullptr && frames >= Packed::least_frames;
    const Variant& variant = packs ? packing_ : single_;
    const Frames input = converter_.convert(batch);
    const dim3 grid(traces.per_frame() * variant.filter.segments,
                    packs ? ceil_div(frames, frames_when_packing) : traces.ensemble, packs ? 1 : batch.jobs);
    cuda::launch(variant.kernel, {grid, dim3(variant.threads), variant.shared_bytes, batch.stream}, variant.filter,
                 input, frames, Frames{batch.outputs[0], traces.ensemble, plan_.frame_bytes()},
                 Packed::of(plan_.packed_words, frames, traces.per_frame(), plan_.outputs));
  }

 private:
  static bool reads_directly(const Traces& traces) {
    return !traces.swapped && (traces.dtype == int16 || traces.dtype == uint16 || traces.dtype == float32);
  }

  static Variant lay_out(decltype(Variant::kernel) kernel, Filter filter, int together, Setup& setup) {
    const int tap_bytes = filter.taps_per_phase * filter.decimate * static_cast<int>(sizeof(Complex));
    const int floats = (usual_shared_bytes - tap_bytes) / static_cast<int>(sizeof(float)) / together - warp_size;
    const int longest = std::max((floats / filter.decimate - filter.taps_per_phase) / step * step, 4 * step);
    filter.segments = ceil_div(filter.outputs, longest);
    filter.segment_outputs = round_up(ceil_div(filter.outputs, filter.segments), step);
    filter.phase_floats = filter.segment_outputs + filter.taps_per_phase;
    // Eight frames' 16-byte reads then fall into different banks.
    filter.frame_floats = round_up(filter.phase_floats * filter.decimate - step, warp_size) + step;
    const int threads = std::clamp(round_up(filter.segment_outputs / step, warp_size), 2 * warp_size, most_threads);
    const Variant variant{kernel, filter, together == 1 ? threads : together * warp_size,
                          tap_bytes + sizeof(float) * together * filter.frame_floats};
    cuda::require_launch(setup.device.info(), kernel, variant.threads, variant.shared_bytes);
    return variant;
  }

  const Demodulation& plan_;
  TraceConverter<float> converter_;
  Variant single_;
  Variant packing_;
};

}  // namespace

std::unique_ptr<Runner> make_demodulate_cuda(const Demodulation& demodulation, Setup& setup) {
  return std::make_unique<DemodulateCuda>(demodulation, setup);
}

}  // namespace framering::ultrasound
