#include "tests/emulator/include/emulator/runtime.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>

struct EmulatedStream {};
struct EmulatedEvent {
  bool timing = false;
  std::atomic<std::chrono::steady_clock::time_point> time{};
};

namespace {

constexpr cudaDeviceProp card;
constexpr std::size_t allocation_alignment = 256;
/// Each resident block of a cooperative launch costs an OS thread.
constexpr int most_resident_blocks = 2;

struct State {
  std::mutex mutex;
  std::map<void*, std::size_t> allocations;
  std::size_t allocated_bytes = 0;
  std::map<const void*, cudaFuncAttributes> kernels;
};

/// Never destroyed: a static device frees its memory while the process exits.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

std::size_t count_of(dim3 size) { return std::size_t{size.x} * size.y * size.z; }

bool within_limits(const emulator::Grid& grid) {
  return count_of(grid.threads) > 0 && count_of(grid.threads) <= 1024 && grid.threads.z <= 64 &&
         count_of(grid.blocks) > 0 && grid.blocks.x <= 0x7fffffffU && grid.blocks.y <= 65535 && grid.blocks.z <= 65535;
}

}  // namespace

namespace emulator {

cudaFuncAttributes attributes_of(const void* kernel) {
  const std::scoped_lock lock(state().mutex);
  return state().kernels[kernel];
}

cudaError_t set_attribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
    if (static_cast<std::size_t>(value) > card.sharedMemPerBlockOptin) {
      return cudaErrorInvalidValue;
    }
    const std::scoped_lock lock(state().mutex);
    state().kernels[kernel].maxDynamicSharedSizeBytes = value;
  }
  return cudaSuccess;
}

int resident_blocks(int threads, std::size_t shared_bytes) {
  const auto by_memory = static_cast<int>(card.sharedMemPerBlockOptin / std::max<std::size_t>(shared_bytes, 1));
  return threads > 1024 ? 0 : std::min(most_resident_blocks, by_memory);
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, void (*body)(const void*),
                   const void* closure) {
  const bool cooperative = std::any_of(config.attrs, config.attrs + config.numAttrs, [](const auto& attribute) {
    return attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative != 0;
  });
  const Grid grid{config.gridDim, config.blockDim, config.dynamicSmemBytes, cooperative, body, closure};
  if (!within_limits(grid)) {
    return cudaErrorInvalidConfiguration;
  }
  if (grid.shared_bytes > static_cast<std::size_t>(attributes_of(kernel).maxDynamicSharedSizeBytes)) {
    return cudaErrorInvalidValue;
  }
  const std::size_t resident = resident_blocks(static_cast<int>(count_of(grid.threads)), grid.shared_bytes);
  if (cooperative && count_of(grid.blocks) > resident * card.multiProcessorCount) {
    return cudaErrorCooperativeLaunchTooLarge;
  }
  run(grid);
  return cudaSuccess;
}

}  // namespace emulator

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidConfiguration:
      return "the grid or the block is empty or too large";
    case cudaErrorCooperativeLaunchTooLarge:
      return "too many blocks for a cooperative launch";
    case cudaErrorInvalidValue:
      return "invalid argument, such as more shared memory than the kernel was allowed";
    default:
      return "no error";
  }
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  const std::scoped_lock lock(state().mutex);
  if (bytes > card.totalGlobalMem - state().allocated_bytes) {
    return cudaErrorMemoryAllocation;
  }
  bytes = (bytes + allocation_alignment - 1) / allocation_alignment * allocation_alignment;
  *memory = emulator::map_guarded(bytes);
  if (*memory == nullptr) {
    return cudaErrorMemoryAllocation;
  }
  state().allocations[*memory] = bytes;
  state().allocated_bytes += bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  const std::scoped_lock lock(state().mutex);
  const auto allocation = state().allocations.extract(memory);
  if (allocation.empty()) {
    return memory == nullptr ? cudaSuccess : cudaErrorInvalidValue;
  }
  state().allocated_bytes -= allocation.mapped();
  emulator::unmap_guarded(memory, allocation.mapped());
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  const std::scoped_lock lock(state().mutex);
  *total_bytes = card.totalGlobalMem;
  return emulator::answer(free_bytes, card.totalGlobalMem - state().allocated_bytes);
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                              std::size_t row_bytes, std::size_t rows, cudaMemcpyKind, cudaStream_t) {
  if (row_bytes > to_pitch || row_bytes > from_pitch) {
    return cudaErrorInvalidValue;
  }
  for (std::size_t row = 0; row < rows && row_bytes > 0; ++row) {
    std::memmove(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch, row_bytes);
  }
  return cudaSuccess;
}

cudaError_t cudaMemset2DAsync(void* to, std::size_t pitch, int byte, std::size_t row_bytes, std::size_t rows,
                              cudaStream_t) {
  for (std::size_t row = 0; row < rows && row_bytes > 0; ++row) {
    std::memset(static_cast<char*>(to) + row * pitch, byte, row_bytes);
  }
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  return emulator::answer(greatest, -5);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  return emulator::answer(stream, new EmulatedStream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return emulator::answer(event, new EmulatedEvent{(flags & cudaEventDisableTiming) == 0});
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) {
  event->time = std::chrono::steady_clock::now();
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t from, cudaEvent_t to) {
  if (!from->timing || !to->timing) {
    return cudaErrorInvalidValue;
  }
  const std::chrono::duration<float, std::milli> elapsed = to->time.load() - from->time.load();
  return emulator::answer(milliseconds, elapsed.count());
}
