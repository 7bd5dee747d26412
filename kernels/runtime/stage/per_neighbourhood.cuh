// Kernels whose output pixel depends on a few pixels around it, in one channel. CONTRIBUTING.md shows one.
//
// A block loads a tile with its border into shared memory. A thread of the GPU takes a patch of 4 x 2 pixels into
// registers and calls the function for each, so the compiler does once what neighbours share. The CPU calls it along a
// row, in vectors.
#pragma once

#include "kernels/runtime/stage/image_axes.hpp"
#include "kernels/runtime/stage/portable_plan.cuh"
#include "kernels/runtime/stage/tile.cuh"

namespace framering {

/// What a function has unless it says otherwise.
struct Neighbourhood {
  static constexpr ImageEdge edge = ImageEdge::repeat;
  /// With more, the function returns a `Pixel`, and takes only images of one channel.
  static constexpr int output_channels = 1;
  /// See `most_registers`.
  static constexpr int registers = 0;
};

/// The pixels around (x, y). Offsets should be constants, or the counters of unrolled loops.
template <typename Real>
struct Around {
  const Real* centre;
  int pitch;
  int x;
  int y;

  FRAMERING_HD Real operator()(int right, int down) const { return centre[down * pitch + right]; }
};

template <typename Function, typename Real, int Height>
struct FilterTiles {
  static constexpr int width = 128;
  static constexpr int radius = Function::radius;
  static constexpr int channels = Function::output_channels;
  /// A whole quad on each side.
  static constexpr int border = 4;
  static constexpr int pitch = width + 2 * border;
  static constexpr int tile_size = pitch * (Height + 2 * radius);
  static_assert(radius < border);

  Function function;
  Tiling<width, Height> tiling;
  TypedBuffer input;
  TypedBuffer output;

  template <typename Block>
  FRAMERING_HD Real* load(Block block, Place place) const {
    Real* tile = block.template shared<Real>();
    load_tile<pitch, Height + 2 * radius, Function::edge>(
        block, tiling.sheet(input, place), tiling.left(place) - border, tiling.top(place) - radius, tile);
    block.sync();
    return tile;
  }

  [[nodiscard]] FRAMERING_HD Pixel<Real> apply(const Around<Real>& around) const {
    if constexpr (channels == 1) {
      return {{function(around)}};
    } else {
      return function(around);
    }
  }
};

/// A row at a time, for the CPU and for double precision.
template <typename Function, typename Real>
struct FilterRows : FilterTiles<Function, Real, 16> {
  using Tiles = FilterTiles<Function, Real, 16>;
  static constexpr int threads = Tiles::width;
  static constexpr bool vectorised = !is_double<Real>;
  static constexpr std::size_t shared_bytes = (Tiles::tile_size + Tiles::width * Tiles::channels) * sizeof(Real);

  template <typename Block>
  FRAMERING_HD void operator()(Block block, Place place) const {
    Real* tile = this->load(block, place);
    Real* results = tile + Tiles::tile_size;
    const Sheet to = this->tiling.sheet(this->output, place, Tiles::channels);
    const int left = this->tiling.left(place);
    const int top = this->tiling.top(place);
    const int columns = lesser_of(Tiles::width, to.width - left);
    for (int row = 0; row < lesser_of(16, to.height - top); ++row) {
      filter_row(block, *this, tile + (row + Tiles::radius) * Tiles::pitch + Tiles::border, left, top + row, results);
      // A thread stores only what it computed.
      const auto store_row = [&](const auto& store_one) {
        for (int x = block.thread(); x < columns; x += block.threads()) {
          for (int channel = 0; channel < Tiles::channels; ++channel) {
            store_one(to.at(left + x, top + row) + channel, results[channel * Tiles::width + x]);
          }
        }
      };
      if constexpr (is_double<Real>) {
        store_row([&](unsigned at, double value) { store_double(to.elements, at, value); });
      } else {
        visit_narrow(to.elements.dtype, [&]<typename T>(T) {
          store_row([&](unsigned at, float value) { reinterpret_cast<T*>(to.elements.data)[at] = saturate<T>(value); });
        });
      }
    }
  }

 private:
  /// `tiles` is a copy, which the results cannot overlap.
  template <typename Block>
  FRAMERING_HD static void filter_row(Block block, const Tiles tiles, const Real* __restrict__ row, int left, int y,
                                      Real* __restrict__ results) {
    for (int x = block.thread(); x < Tiles::width; x += block.threads()) {
      const Pixel<Real> pixel = tiles.apply({row + x, Tiles::pitch, left + x, y});
      for (int channel = 0; channel < Tiles::channels; ++channel) {
        results[channel * Tiles::width + x] = pixel.at[channel];
      }
    }
  }
};

#if FRAMERING_WITH_CUDA

/// A warp takes two rows of the tile at a time.
template <typename Function>
struct FilterPatches : FilterTiles<Function, float, 32> {
  using Tiles = FilterTiles<Function, float, 32>;
  /// Few, so that each has many pixels to spread its setting up over.
  static constexpr int threads = 128;
  static constexpr int registers = Function::registers;
  static constexpr int warps = threads / cuda::warp_size;
  static constexpr int channels = Tiles::channels;
  /// Colour goes through a row of shared memory for each warp, from which it is written in whole lines.
  static constexpr int staged = channels == 1 ? 0 : Tiles::width * channels;
  static constexpr std::size_t shared_bytes = (Tiles::tile_size + warps * staged) * sizeof(float);

  __device__ __forceinline__ void operator()(GpuBlock<threads> block, Place place) const {
    float* tile = this->load(block, place);
    const Sheet to = this->tiling.sheet(this->output, place, channels);
    const bool whole_lines = to.width % 16 == 0;
    // Storing is a third of the work for a camera's bytes, unless the compiler knows that they are such.
    if (channels > 1 && to.elements.dtype == uint8 && whole_lines) {
      filter(place, tile, {{to.elements.data, uint8}, to.width, to.height, channels}, 1, true);
    } else {
      filter(place, tile, to, this->output.element_bytes, whole_lines);
    }
  }

 private:
  __device__ __forceinline__ void filter(Place place, float* tile, const Sheet& to, int element_bytes,
                                         bool whole_lines) const {
    constexpr int radius = Tiles::radius;
    const int lane = threadIdx.x % cuda::warp_size;
    const int warp = cuda::warp_index();
    const int left = this->tiling.left(place);
#pragma unroll 1
    for (int row = 2 * warp; row < 32; row += 2 * warps) {
      // Even, as the compiler can see.
      const int y = (this->tiling.top(place) + row) & ~1;
      if (y >= to.height) {
        return;
      }
      float patch[(2 + 2 * radius) * 12];
#pragma unroll
      for (int k = 0; k < (2 + 2 * radius) * 3; ++k) {
        const auto quad = reinterpret_cast<const float4*>(tile + (row + k / 3) * Tiles::pitch)[lane + k % 3];
        patch[4 * k] = quad.x, patch[4 * k + 1] = quad.y, patch[4 * k + 2] = quad.z, patch[4 * k + 3] = quad.w;
      }
#pragma unroll
      for (int down = 0; down < 2; ++down) {
        Quad<float> quads[channels];
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          const Pixel<float> pixel =
              this->apply({patch + (down + radius) * 12 + Tiles::border + k, 12, left + 4 * lane + k, y + down});
#pragma unroll
          for (int channel = 0; channel < channels; ++channel) {
            quads[(k * channels + channel) / 4].at[(k * channels + channel) % 4] = pixel.at[channel];
          }
        }
        if constexpr (channels == 1) {
          to.store_four(left + 4 * lane, y + down, quads);
        } else if (y + down < to.height) {
          store_colours(to, element_bytes, whole_lines, left, y + down, quads, tile + Tiles::tile_size + warp * staged);
        }
      }
    }
  }

  __device__ __forceinline__ static void store_colours(const Sheet& to, int element_bytes, bool whole_lines, int left,
                                                       int y, const Quad<float> (&quads)[channels], float* staging) {
    const int lane = threadIdx.x % cuda::warp_size;
    auto* bytes = reinterpret_cast<std::byte*>(staging);
    scatter_quads({bytes, to.elements.dtype}, lane * channels, 1, quads);
    __syncwarp();
    std::byte* row = to.elements.data + std::size_t{to.at(left, y)} * static_cast<unsigned>(element_bytes);
    const int count = lesser_of(Tiles::width, to.width - left) * channels * element_bytes;
    if (whole_lines) {
      repeat<channels>([&](int k) {
        if (const int word = lane + k * cuda::warp_size; 4 * k < channels * element_bytes && 16 * word < count) {
          reinterpret_cast<uint4*>(row)[word] = reinterpret_cast<const uint4*>(bytes)[word];
        }
      });
    } else {
      copy_together<cuda::warp_size>(lane, row, bytes, count);
    }
    __syncwarp();
  }
};

#endif

template <typename Function>
class PerNeighbourhoodPlan final : public PortablePlan<PerNeighbourhoodPlan<Function>> {
 public:
  explicit PerNeighbourhoodPlan(PlanContext& context)
      : stage_(context), axes_(context.kernel->inputs[0].name, context.inputs[0]) {
    const Frame& input = context.inputs[0];
    if (Function::output_channels > 1) {
      if (axes_.channels(input.shape) > 1) {
        throw Error(Code::shape, "the input has the shape ", input.shape, "; it must have one channel");
      }
      static_cast<void>(ImageAxes("the output", axes_.with_channels(input, Function::output_channels)));
    }
  }

  Status update(const Update& update) override {
    Status status = stage_.update(update);
    if (Function::output_channels > 1) {
      update.outputs[0] = axes_.with_channels(update.outputs[0], Function::output_channels);
    }
    input_ = update.inputs[0];
    output_dtype_ = update.outputs[0].dtype;
    return status;
  }

  void prepare(Setup& setup) override { stage_.prepare(setup); }

  template <typename On>
  void launch(const On& on, const Batch& batch) const {
    if (!fits_float(input_.dtype) || !fits_float(output_dtype_)) {
      launch_as<FilterRows<Function, double>>(on, batch);
    } else if constexpr (On::is_cpu) {
      launch_as<FilterRows<Function, float>>(on, batch);
    } else {
#if FRAMERING_WITH_CUDA
      launch_as<FilterPatches<Function>>(on, batch);
#endif
    }
  }

 private:
  template <typename Body, typename On>
  void launch_as(const On& on, const Batch& batch) const {
    const Body body{{stage_.function,
                     {axes_.extent(input_.shape)},
                     {batch.inputs[0], input_.dtype},
                     {batch.outputs[0], output_dtype_}}};
    on.blocks({body.tiling.blocks(axes_.planes(input_.shape), batch.jobs), Body::shared_bytes}, body);
  }

  StageFunction<Function> stage_;
  ImageAxes axes_;
  Frame input_;
  DType output_dtype_ = uint8;
};

/// `Function` is a `Neighbourhood` with a `radius` of up to 3, `static Kernel declare()` and
/// `template <typename Real> Real operator()(Around<Real>)`; it may have what a `per_pixel` function may. Where there
/// are `Others`, `Function::variant(context)` gives the position of the one to use.
template <typename Function, typename... Others>
Kernel per_neighbourhood() {
  Kernel kernel = Function::declare();
  kernel.plan = [](PlanContext& context) {
    constexpr std::array plans{make_plan<PerNeighbourhoodPlan<Function>>, make_plan<PerNeighbourhoodPlan<Others>>...};
    if constexpr (sizeof...(Others) == 0) {
      return plans[0](context);
    } else {
      return plans.at(static_cast<std::size_t>(Function::variant(context)))(context);
    }
  };
  return kernel;
}

}  // namespace framering
