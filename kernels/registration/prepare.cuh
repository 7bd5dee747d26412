// The kernels that make a volume ready for the search. A thread has one voxel, or a short line of them; memory
// bandwidth limits large volumes, and the launches limit small ones.
#pragma once

#include "kernels/registration/begin.cuh"

namespace framering::registration::gpu {

/// Among the blocks from `first` on.
__device__ __forceinline__ int thread_index(int first = 0) {
  return (static_cast<int>(blockIdx.x) - first) * pass_threads + static_cast<int>(threadIdx.x);
}

/// Runs a pass that both backends share.
template <typename Pass>
__global__ void __launch_bounds__(pass_threads) each_voxel(Size size, const __grid_constant__ Pass pass) {
  if (thread_index() < count_of(size)) {
    const Size voxel = voxel_at(size, thread_index());
    pass(voxel[0], voxel[1], voxel[2]);
  }
}

/// Converts to float32, and sums. A thread reads four voxels at once, which the buffer's padding allows at its end.
template <typename T>
__global__ void __launch_bounds__(pass_threads) load_volume(const std::byte* from, Image to, SurveySums* parts) {
  cuda::follow_previous_kernel();
  struct alignas(4 * sizeof(T)) Four {
    T values[4];
  };
  const int count = count_of(to.size);
  SurveySums sums{};
  for (int first = 4 * thread_index(); first < count; first += 4 * pass_threads * static_cast<int>(gridDim.x)) {
    const Four four = reinterpret_cast<const Four*>(from)[first / 4];
    Size voxel = voxel_at(to.size, first);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto value = static_cast<float>(four.values[i]);
      if (first + i < count) {
        to.data[first + i] = is_finite(value) ? value : missing;
        add_voxel(sums, value, voxel);
      }
      voxel = voxel[0] + 1 < to.size[0]   ? Size{voxel[0] + 1, voxel[1], voxel[2]}
              : voxel[1] + 1 < to.size[1] ? Size{0, voxel[1] + 1, voxel[2]}
                                          : Size{0, 0, voxel[2] + 1};
    }
  }
  block_sum<pass_threads>(sums, parts[blockIdx.x]);
}

struct Halving {
  __device__ __forceinline__ void run(int index) const {
    if (index < count_of(to.size)) {
      to.data[index] = halved_voxel(from, to.size, voxel_at(to.size, index));
    }
  }

  Image from;
  Image to;
};

static __global__ void __launch_bounds__(pass_threads, 2) halve_volume(Halving halving) { halving.run(thread_index()); }

/// Voxels along y or z that one thread blurs, reading each of their taps once.
inline constexpr int blur_line = 4;

inline int blur_threads(Size size, int axis) {
  size[axis] = ceil_div(size[axis], blur_line);
  return count_of(size);
}

/// `read(index)` is a voxel's `Weighted`.
template <int axis, int radius, typename Read>
__device__ __forceinline__ void blur_lines(const Size& size, const Blur& blur, const Read& read, int thread,
                                           Weighted* to) {
  Size lines = size;
  lines[axis] = ceil_div(size[axis], blur_line);
  if (thread >= count_of(lines)) {
    return;
  }
  Size voxel = voxel_at(lines, thread);
  voxel[axis] *= blur_line;
  const int first = (voxel[2] * size[1] + voxel[1]) * size[0] + voxel[0];
  const int stride = axis == 1 ? size[0] : size[0] * size[1];
  std::array<Weighted, blur_line> sums{};
#pragma unroll
  for (int n = -radius; n < blur_line + radius; ++n) {
    const bool inside = static_cast<unsigned>(voxel[axis] + n) < static_cast<unsigned>(size[axis]);
    const Weighted tap = inside ? read(first + n * stride) : Weighted{};
#pragma unroll
    for (int i = 0; i < blur_line; ++i) {
      const int apart = n > i ? n - i : i - n;
      if (apart <= radius) {
        sums[i].sum += blur.weights[apart] * tap.sum;
        sums[i].weight += blur.weights[apart] * tap.weight;
      }
    }
  }
#pragma unroll
  for (int i = 0; i < blur_line; ++i) {
    if (voxel[axis] + i < size[axis]) {
      to[first + i * stride] = sums[i];
    }
  }
}

// A small volume's passes are too short to fill the card, so other work rides in their first blocks.

/// `radius` is at least the blur's, whose weights are 0 beyond its own.
template <int radius>
__global__ void __launch_bounds__(pass_threads, 2)
    blur_z(Image image, Blur blur, Weighted* to, Halving halving, int halving_blocks) {
  cuda::follow_previous_kernel();
  if (static_cast<int>(blockIdx.x) < halving_blocks) {
    halving.run(thread_index());
    return;
  }
  blur_lines<2, radius>(
      image.size, blur, [&](int index) { return weighted(__ldg(image.data + index)); }, thread_index(halving_blocks),
      to);
}

template <int radius>
__global__ void __launch_bounds__(pass_threads, 2)
    blur_y(const Weighted* from, Size size, Blur blur, Weighted* to, const __grid_constant__ Beginning beginning) {
  cuda::follow_previous_kernel();
  if (blockIdx.x == 0) {
    begin(beginning);
    return;
  }
  blur_lines<1, radius>(
      size, blur, [&](int index) { return from[index]; }, thread_index(1), to);
}

/// Each block finishes this many voxels in a row. Its other threads supply their neighbours' quads.
inline constexpr int even_run = pass_threads - 3;

/// Blurs along x and divides by the result. `quads`, unless null, gets each voxel with the three
/// after it, so that a cubic sample takes 16 loads instead of 64.
template <int radius>
__global__ void __launch_bounds__(pass_threads)
    even_volume(Image image, const Weighted* blurred, Blur blur, const Survey* survey, float* even, float4* quads) {
  cuda::follow_previous_kernel();
  __shared__ Weighted taps[pass_threads + 2 * radius];
  __shared__ float values[pass_threads];
  const int count = count_of(image.size);
  const int thread = static_cast<int>(threadIdx.x);
  const int first = static_cast<int>(blockIdx.x) * even_run;
  for (int n = thread; n < pass_threads + 2 * radius; n += pass_threads) {
    taps[n] = blurred[clamp_index(first + n - radius, count)];
  }
  const int index = clamp_index(first + thread, count);
  const Size voxel = voxel_at(image.size, index);
  const float value = is_finite(image.data[index]) ? image.data[index] : bridged_voxel(image, voxel);
  __syncthreads();
  Weighted local{};
#pragma unroll
  for (int n = -radius; n <= radius; ++n) {
    if (static_cast<unsigned>(voxel[0] + n) < static_cast<unsigned>(image.size[0])) {
      local.sum += blur.weights[n < 0 ? -n : n] * taps[thread + radius + n].sum;
      local.weight += blur.weights[n < 0 ? -n : n] * taps[thread + radius + n].weight;
    }
  }
  values[thread] = without_shading(value, local, survey->typical);
  __syncthreads();
  if (thread >= even_run || first + thread >= count) {
    return;
  }
  if (quads == nullptr) {
    even[index] = values[thread];
  } else {
    quads[index] = make_float4(values[thread], values[thread + 1], values[thread + 2], values[thread + 3]);
  }
}

/// The reference's responses to one filter, NaN where it does not fit. It runs once for a reference, so it is plain.
static __global__ void __launch_bounds__(pass_threads)
    filter_reference(Image image, const Survey* survey, int level, int axis, Complex* responses) {
  const int index = thread_index();
  if (index >= count_of(image.size)) {
    return;
  }
  const Size voxel = voxel_at(image.size, index);
  const auto fits = [&](int a) { return voxel[a] >= filter_radius && voxel[a] < image.size[a] - filter_radius; };
  if (!fits(0) || !fits(1) || !fits(2)) {
    responses[index] = {missing, missing};
    return;
  }
  const int along = image.index(axis == 0, axis == 1, axis == 2);
  const int first = image.index(0, axis == 2, axis != 2);
  const int second = image.index(axis != 0, axis == 0, 0);
  const float scale = scale_of(*survey, level);
  responses[index] = quadrature([&](int n) {
    return smooth([&](int j) {
      return scale * smooth([&](int i) { return image.data[index + n * along + j * second + i * first]; });
    });
  });
}

}  // namespace framering::registration::gpu
