// The filters that give each thread whole pixels of the picture; blockIdx.z is the job.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/view/pass.hpp"

namespace framering::view {

inline constexpr int pixel_threads = 256;
inline constexpr int pixel_block_rows = pixel_threads / cuda::warp_size;

/// Loads the pixels at (x[n], y[n]), all before the first is used. An index of -1 gives a missing value.
template <int count>
__device__ __forceinline__ void load_pixels(const Source& source, const int (&x)[count], const int (&y)[count],
                                            float (&values)[count]) {
  visit_pixels(source.storage, [&](auto type) {
    using T = decltype(type);
    const T* image = source.row<T>(blockIdx.z, 0);
    T pixels[count];
#pragma unroll
    for (int n = 0; n < count; ++n) {
      // An image has at most 2^32 pixels.
      pixels[n] = image[(x[n] | y[n]) < 0 ? 0 : static_cast<unsigned>(y[n]) * source.width + x[n]];
    }
#pragma unroll
    for (int n = 0; n < count; ++n) {
      values[n] = (x[n] | y[n]) < 0 ? missing : static_cast<float>(pixels[n]);
    }
  });
}

/// Nearest, and bilinear where neighbouring pixels share no taps. The memory's latency limits it.
template <Mix mix>
__global__ void __launch_bounds__(pixel_threads) point_filter(const Pass pass) {
  const int i = blockIdx.x * cuda::warp_size + threadIdx.x;
  const int j = blockIdx.y * pixel_block_rows + threadIdx.y;
  if (i >= pass.target.width || j >= pass.target.height) {
    return;
  }
  const Source& source = pass.source;
  const Shading shading = pass.shading_of(blockIdx.z);
  const double shift = pass.method == Method::nearest ? tie_margin : -0.5;
  const Position x = split(pass.mapping.x_at(i, j) + shift, source.width, source.edge);
  const Position y = split(pass.mapping.y_at(i, j) + shift, source.height, source.edge);
  const int left = resolve(x.index, source.width, source.edge);
  const int top = resolve(y.index, source.height, source.edge);
  Sums sums;
  if (pass.method == Method::nearest) {
    float value[1];
    load_pixels<1>(source, {left}, {top}, value);
    add_element<mix>(sums, shading, value[0], 1);
  } else {
    const int right = resolve(x.index + 1, source.width, source.edge);
    const int bottom = resolve(y.index + 1, source.height, source.edge);
    float values[4];
    load_pixels<4>(source, {left, right, left, right}, {top, top, bottom, bottom}, values);
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const float weight = (n % 2 == 1 ? x.fraction : 1 - x.fraction) * (n >= 2 ? y.fraction : 1 - y.fraction);
      add_element<mix>(sums, shading, values[n], weight);
    }
  }
  pass.target.at<std::uint32_t>(blockIdx.z, i, j) = to_pixel<mix>(shading, sums);
}

/// The area filter at an angle. Each lane walks its own footprint, so the rate of cache lines limits it.
template <Mix mix>
__global__ void __launch_bounds__(pixel_threads, 3) turned_filter(const Pass pass) {
  // A warp is 8 x 4 pixels, which share more cache lines than a row of 32.
  const int i = blockIdx.x * cuda::warp_size + threadIdx.y % 4 * 8 + threadIdx.x % 8;
  const int j = blockIdx.y * pixel_block_rows + threadIdx.y / 4 * 4 + threadIdx.x / 8;
  if (i >= pass.target.width || j >= pass.target.height) {
    return;
  }
  const Shading shading = pass.shading_of(blockIdx.z);
  const auto sum = [&](auto type) { return sum_turned<mix, decltype(type)>(pass, shading, blockIdx.z, i, j); };
  const Sums sums = pass.source.storage == Storage::texel ? sum(Texel{}) : visit_pixels(pass.source.storage, sum);
  pass.target.at<std::uint32_t>(blockIdx.z, i, j) = to_pixel<mix>(shading, sums);
}

inline constexpr int tile_width = 64;
inline constexpr int tile_height = 32;
/// Positions within a patch are fixed point with this many fractional bits, which leaves a side of 255 pixels.
inline constexpr unsigned patch_bits = 24;
inline constexpr int patch_loads_in_flight = 3;

/// The part of the image that a tile of the picture reads.
struct Patch {
  int width = 0;
  int height = 0;
  /// ceil(2^32 / width), for dividing.
  std::uint32_t per_width = 0;
  /// From the centre of the tile's first pixel to the least position of a first tap.
  double left = 0;
  double top = 0;
  /// The mapping's steps in fixed point, modulo 2^32.
  std::uint32_t xi = 0, yi = 0, xj = 0, yj = 0;
};

/// Mixes the four words from `word` on, at fractions of 24 bits.
template <Mix mix>
__device__ __forceinline__ std::uint32_t blend(const Shading& shading, const std::uint32_t* word, int pitch,
                                               std::uint32_t fraction_x, std::uint32_t fraction_y) {
  if constexpr (mix == Mix::table) {
    // Weights of 16 bits that add up to 65535; each dot product takes one channel of two neighbours.
    const std::uint32_t x = fraction_x >> 8U;
    const std::uint32_t y = fraction_y >> 8U;
    const std::uint32_t both = (x * y + 65535) >> 16U;
    const std::uint32_t upper = (65535 - x - y + both) | (x - both) << 16U;
    const std::uint32_t lower = (y - both) | both << 16U;
    const std::uint32_t upper_rg = __byte_perm(word[0], word[1], 0x5140);
    const std::uint32_t upper_ba = __byte_perm(word[0], word[1], 0x7362);
    const std::uint32_t lower_rg = __byte_perm(word[pitch], word[pitch + 1], 0x5140);
    const std::uint32_t lower_ba = __byte_perm(word[pitch], word[pitch + 1], 0x7362);
    constexpr std::uint32_t half = 32768;
    const std::uint32_t r = __dp2a_lo(lower, lower_rg, __dp2a_lo(upper, upper_rg, half));
    const std::uint32_t g = __dp2a_hi(lower, lower_rg, __dp2a_hi(upper, upper_rg, half));
    const std::uint32_t b = __dp2a_lo(lower, lower_ba, __dp2a_lo(upper, upper_ba, half));
    const std::uint32_t a = __dp2a_hi(lower, lower_ba, __dp2a_hi(upper, upper_ba, half));
    return __byte_perm(__byte_perm(r, g, 0x62), __byte_perm(b, a, 0x62), shading.bgra ? 0x5014 : 0x5410);
  } else {
    const float x = bits_as<float>(0x3f800000U | fraction_x >> 1U) - 1;
    const float y = bits_as<float>(0x3f800000U | fraction_y >> 1U) - 1;
    Sums sums;
    add<mix>(sums, shading, word[0], (1 - x) * (1 - y));
    add<mix>(sums, shading, word[1], x * (1 - y));
    add<mix>(sums, shading, word[pitch], (1 - x) * y);
    add<mix>(sums, shading, word[pitch + 1], x * y);
    return to_pixel<mix>(shading, sums);
  }
}

/// Bilinear where neighbouring pixels share taps. A block colours its tile's patch once, into shared memory, and
/// mixes from there. The instruction rate limits it, or the look-ups if the image's values are unrelated.
template <Mix mix>
__global__ void __launch_bounds__(pixel_threads) tile_filter(const Pass pass, const Patch patch) {
  const Source& source = pass.source;
  const Shading shading = pass.shading_of(blockIdx.z);
  const int first_i = blockIdx.x * tile_width;
  const int first_j = blockIdx.y * tile_height;
  const Position left = split(pass.mapping.x_at(first_i, first_j) + patch.left, source.width, source.edge);
  const Position top = split(pass.mapping.y_at(first_i, first_j) + patch.top, source.height, source.edge);
  const bool inside = left.index >= 0 && left.index + patch.width <= source.width && top.index >= 0 &&
                      top.index + patch.height <= source.height;

  auto* words = cuda::dynamic_shared<std::uint32_t>();
  const int count = patch.width * patch.height;
  for (int first = threadIdx.y * cuda::warp_size + threadIdx.x; first < count;
       first += patch_loads_in_flight * pixel_threads) {
    int x[patch_loads_in_flight];
    int y[patch_loads_in_flight];
#pragma unroll
    for (int n = 0; n < patch_loads_in_flight; ++n) {
      const int word = min(first + n * pixel_threads, count - 1);
      const int row = __umulhi(word, patch.per_width);
      x[n] = left.index + word - row * patch.width;
      y[n] = top.index + row;
    }
    if (!inside) {
#pragma unroll
      for (int n = 0; n < patch_loads_in_flight; ++n) {
        x[n] = resolve(x[n], source.width, source.edge);
        y[n] = resolve(y[n], source.height, source.edge);
      }
    }
    float values[patch_loads_in_flight];
    load_pixels(source, x, y, values);
#pragma unroll
    for (int n = 0; n < patch_loads_in_flight; ++n) {
      const std::uint32_t word = prepare<mix>(shading, values[n]);
      if (first + n * pixel_threads < count) {
        words[first + n * pixel_threads] = word;
      }
    }
  }
  __syncthreads();

  constexpr double one = 1U << patch_bits;
  constexpr std::uint32_t fraction = (1U << patch_bits) - 1;
  const auto first_x = static_cast<std::uint32_t>((left.fraction - patch.left - 0.5) * one);
  const auto first_y = static_cast<std::uint32_t>((top.fraction - patch.top - 0.5) * one);
#pragma unroll
  for (int down = 0; down < tile_height; down += pixel_block_rows) {
    const int j = threadIdx.y + down;
    std::uint32_t* line = &pass.target.at<std::uint32_t>(blockIdx.z, 0, min(first_j + j, pass.target.height - 1));
#pragma unroll
    for (int across = 0; across < tile_width; across += cuda::warp_size) {
      const int i = threadIdx.x + across;
      const std::uint32_t x = first_x + i * patch.xi + j * patch.xj;
      const std::uint32_t y = first_y + i * patch.yi + j * patch.yj;
      const std::uint32_t pixel = blend<mix>(shading, words + (y >> patch_bits) * patch.width + (x >> patch_bits),
                                             patch.width, x & fraction, y & fraction);
      if (first_i + i < pass.target.width && first_j + j < pass.target.height) {
        line[first_i + i] = pixel;
      }
    }
  }
}

}  // namespace framering::view
