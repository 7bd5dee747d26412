// A plan whose work is function objects, and the two runners that launch them. A .cu file built on this serves both
// backends, and also compiles as plain C++.
#pragma once

#include "kernels/runtime/device/parallel.hpp"
#include "kernels/runtime/stage/blocks.cuh"
#include "kernels/runtime/stage/plan.hpp"

namespace framering {

struct Blocks {
  Place count;
  std::size_t shared_bytes = 0;
  /// How many a CPU thread takes at a time: up to a few milliseconds of work.
  int per_piece = 4;
};

/// Runs `body(block, place)` for each block. `Body::threads` is a block's size on the GPU, and a body that sets
/// `vectorised` is compiled for each kind of CPU.
class OnCpu {
 public:
  static constexpr bool is_cpu = true;

  template <typename Body>
  void blocks(const Blocks& blocks, const Body& body) const {
    const Place& count = blocks.count;
    const std::int64_t total = std::int64_t{count.x} * count.y * count.plane * count.job;
    parallel_for(ceil_div(total, blocks.per_piece), [&](std::int64_t piece, int /*worker*/) {
      alignas(64) std::byte shared[most_shared_bytes];
      const std::int64_t end = std::min(total, (piece + 1) * blocks.per_piece);
      for (std::int64_t index = piece * blocks.per_piece; index < end; ++index) {
        const std::int64_t row = index / count.x;
        const std::int64_t plane = row / count.y;
        const Place place{static_cast<int>(index % count.x), static_cast<int>(row % count.y),
                          static_cast<int>(plane % count.plane), static_cast<int>(plane / count.plane)};
#ifndef FRAMERING_EMULATED
        if constexpr (requires { requires Body::vectorised; }) {
          run_vectorised(body, shared, place);
        } else
#endif
        {
          body(CpuBlock{shared}, place);
        }
      }
    });
  }

 private:
  template <typename Body>
  FRAMERING_VECTORISED static void run_vectorised(const Body& body, std::byte* shared, Place place) {
    body(CpuBlock{shared}, place);
  }
};

/// A body's `registers`, if it sets that above 0, is the fewest with which its code for sm_90 does not spill. Fewer
/// registers let more threads wait for memory at once. Code for other cards takes a few more.
template <typename Body>
constexpr int most_registers() {
  if constexpr (requires {
                  requires Body::registers >
                  0;
                }) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 900
    return Body::registers + 24;
#else
    return Body::registers;
#endif
  }
  return 65536 / std::max(Body::threads, 384) / 8 * 8;
}

#if FRAMERING_WITH_CUDA

/// blockIdx.z counts the planes of all jobs.
template <typename Body>
__global__ void __maxnreg__(most_registers<Body>())
    run_blocks(const __grid_constant__ Body body, unsigned first_y, unsigned first_z, unsigned planes) {
  cuda::follow_previous_kernel();
  const unsigned z = first_z + blockIdx.z;
  const unsigned job = planes == 1 ? z : z / planes;
  body(GpuBlock<Body::threads>(), Place{static_cast<int>(blockIdx.x), static_cast<int>(first_y + blockIdx.y),
                                        static_cast<int>(z - job * planes), static_cast<int>(job)});
}

class OnGpu {
 public:
  static constexpr bool is_cpu = false;

  explicit OnGpu(Stream stream) : stream_(stream) {}
  /// Launches nothing, but loads each kernel and checks that the card can run it.
  explicit OnGpu(const DeviceInfo& device) : rehearsed_on_(&device) {}

  template <typename Body>
  void blocks(const Blocks& blocks, const Body& body) const {
    if (rehearsed_on_ != nullptr) {
      cuda::require_launch(*rehearsed_on_, run_blocks<Body>, Body::threads, blocks.shared_bytes);
      return;
    }
    constexpr std::int64_t longest_side = 65535;
    const Place& count = blocks.count;
    const std::int64_t depth = std::int64_t{count.plane} * count.job;
    for (std::int64_t z = 0; z < depth; z += longest_side) {
      for (std::int64_t y = 0; y < count.y; y += longest_side) {
        const dim3 grid(count.x, std::min(longest_side, count.y - y), std::min(longest_side, depth - z));
        cuda::launch_early(run_blocks<Body>, {grid, Body::threads, blocks.shared_bytes, stream_}, body,
                           static_cast<unsigned>(y), static_cast<unsigned>(z), static_cast<unsigned>(count.plane));
      }
    }
  }

 private:
  Stream stream_{};
  const DeviceInfo* rehearsed_on_ = nullptr;
};

#endif

template <int Across, typename Body>
struct ItemsOfBlock {
  static constexpr int threads = 256;
  static constexpr int down = threads / Across;
  static constexpr int registers = [] {
    if constexpr (requires { Body::registers; }) {
      return Body::registers;
    }
    return 0;
  }();
  Body body;
  unsigned width;
  unsigned height;

  template <typename Block>
  FRAMERING_HD void operator()(Block block, Place place) const {
    for (unsigned item = block.thread(); item < threads; item += block.threads()) {
      const unsigned x = place.x * static_cast<unsigned>(Across) + item % Across;
      const unsigned y = place.y * static_cast<unsigned>(down) + item / Across;
      if (x < width && y < height) {
        body(Place{static_cast<int>(x), static_cast<int>(y), place.plane, place.job});
      }
      if constexpr (!Block::alone) {
        break;
      }
    }
  }
};

/// Runs `body(place)` for each item. A block of the GPU is `Across` items wide, and has 256.
template <int Across = 256, typename On, typename Body>
void for_each_item(const On& on, Place count, const Body& body) {
  using Items = ItemsOfBlock<Across, Body>;
  const Place blocks{(count.x - 1) / Across + 1, (count.y - 1) / Items::down + 1, count.plane, count.job};
  on.blocks({blocks}, Items{body, static_cast<unsigned>(count.x), static_cast<unsigned>(count.y)});
}

/// `Derived` writes `update`, and `template <typename On> void launch(const On& on, const Batch& batch) const`, which
/// hands its function objects to `on`. When a channel opens on the GPU, `launch` is rehearsed with null buffers to
/// load its kernels, so their types must not depend on live values.
template <typename Derived>
class PortablePlan : public Plan {
 public:
  /// Takes working memory, and finds resources on the device.
  virtual void prepare(Setup& /*setup*/) {}

  std::unique_ptr<Runner> cpu(Setup& setup) final {
    prepare(setup);
    return std::make_unique<Launcher<OnCpu>>(derived());
  }

  std::unique_ptr<Runner> cuda([[maybe_unused]] Setup& setup) final {
#if FRAMERING_WITH_CUDA
    prepare(setup);
    const std::array<Buffer, 8> nowhere{};
    derived().launch(OnGpu(setup.device.info()), Batch{.inputs = nowhere, .outputs = nowhere});
    return std::make_unique<Launcher<OnGpu>>(derived());
#else
    return nullptr;
#endif
  }

 private:
  friend Derived;
  PortablePlan() { traits.replayable = true; }

  template <typename On>
  class Launcher final : public Runner {
   public:
    explicit Launcher(const Derived& plan) : plan_(plan) {}

    void run(const Batch& batch) override {
      if constexpr (On::is_cpu) {
        plan_.launch(On(), batch);
      } else {
        plan_.launch(On(batch.stream), batch);
      }
    }

   private:
    const Derived& plan_;
  };

  [[nodiscard]] const Derived& derived() const { return static_cast<const Derived&>(*this); }
};

/// The function object of a `per_pixel` or `per_neighbourhood` kernel, each of whose steps is optional.
template <typename Function>
struct StageFunction {
  Function function;

  explicit StageFunction(PlanContext& context) : function(make(context)) {}

  /// The output is like the first input unless the function says otherwise.
  Status update(const Update& update) {
    update.outputs[0] = update.inputs[0];
    if constexpr (requires { function.update(update); }) {
      return function.update(update);
    } else {
      return {};
    }
  }

  void prepare([[maybe_unused]] Setup& setup) {
    if constexpr (requires { function.prepare(setup); }) {
      function.prepare(setup);
    }
  }

 private:
  static Function make([[maybe_unused]] PlanContext& context) {
    if constexpr (std::is_aggregate_v<Function>) {
      return {};
    } else {
      return Function(context);
    }
  }
};

}  // namespace framering
