// The gate's kernels. Their time goes to trips over the link, of a few microseconds each, so each makes its trips side
// by side: the inputs are fetched from the likely buffer while the descriptor is still on its way, and one fence covers
// the outputs, the completion and the receipt. Block 0 does the paperwork, and the others copy.
#pragma once

#include <cuda/atomic>

#include "daemon/engine/gate.hpp"
#include "kernels/runtime/device/overlap.cuh"

namespace framering::engine {

inline constexpr unsigned gate_threads = 256;

__device__ __forceinline__ std::int64_t device_clock_ns() {
  std::int64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

template <typename T>
__device__ __forceinline__ T read_once(const T* address) {
  return *static_cast<const volatile T*>(address);
}

/// Returns whether the job is admitted, in thread 0.
__device__ inline bool check_job(const Gate& gate, std::uint64_t position, std::int64_t now_ns) {
  __shared__ EntryWords entry;
  __shared__ std::uint64_t submitted;
  __shared__ std::uint64_t snapshot;
  __shared__ std::uint32_t cancelled;
  // A warp for each, so that no read waits for another.
  if (threadIdx.x == gate_threads - 32) {
    submitted = read_once(gate.counter(submitted_offset));
  } else if (threadIdx.x == gate_threads - 64) {
    cancelled = read_once(&gate.mailbox->cancelled);
  } else if (threadIdx.x == gate_threads - 96) {
    snapshot = read_once(reinterpret_cast<const std::uint64_t*>(&gate.mailbox->snapshots[position % most_armed_jobs]));
  }
  for (unsigned word = threadIdx.x; word < gate.entry_words(); word += gate_threads) {
    reinterpret_cast<std::uint64_t*>(&entry)[word] =
        read_once(reinterpret_cast<const std::uint64_t*>(gate.submission(position)) + word);
  }
  __syncthreads();
  if (threadIdx.x != 0) {
    return false;
  }
  if (cancelled != 0 || !is_as_armed(gate, entry, submitted - position)) {
    gate.state->halted = 1;
    gate.mailbox->halted = 1;
    return false;
  }
  admit(gate, entry, reinterpret_cast<std::byte*>(snapshot), now_ns);
  return true;
}

using SharedCount = ::cuda::atomic_ref<std::uint64_t, ::cuda::thread_scope_device>;

/// Block 0 does not copy.
__device__ __forceinline__ std::size_t first_word() { return std::size_t{blockIdx.x - 1} * gate_threads + threadIdx.x; }
__device__ __forceinline__ std::size_t word_step() { return std::size_t{gridDim.x - 1} * gate_threads; }

__device__ inline void fetch_inputs(const Gate& gate, std::uint64_t position) {
  const auto source = [&](std::uint32_t port, std::uint32_t buffer) {
    return reinterpret_cast<const uint4*>(gate.inputs[port].slots + buffer * gate.inputs[port].stride);
  };
  const std::uint32_t likely = gate.state->likely_buffer;
  const bool guesses = gate.input_count > 0 && first_word() * sizeof(uint4) < gate.inputs[0].bytes;
  const uint4 guess = guesses ? source(0, likely)[first_word()] : uint4{};
  // Reads of one host address take turns, at over a microsecond each, so only block 0 reads the descriptor. It is the
  // first to start, so waiting for it is safe.
  while (threadIdx.x == 0 && SharedCount(gate.state->checked).load(::cuda::memory_order_acquire) != position + 1) {
  }
  __syncthreads();
  if (read_once(&gate.state->halted) != 0) {
    return;
  }
  for (std::uint32_t port = 0; port < gate.input_count; ++port) {
    const std::uint32_t buffer = read_once(&gate.state->buffers[port]);
    auto* bay = reinterpret_cast<uint4*>(gate.inputs[port].bay);
    std::size_t word = first_word();
    if (port == 0 && guesses && buffer == likely) {
      bay[word] = guess;
      word += word_step();
    }
    for (const uint4* frame = source(port, buffer); word * sizeof(uint4) < gate.inputs[port].bytes;
         word += word_step()) {
      bay[word] = frame[word];
    }
  }
  if (threadIdx.x == 0) {
    atomicMax(reinterpret_cast<long long*>(&gate.state->fetched_ns), device_clock_ns());
  }
}

/// `condition` counts only if the stages are guarded.
__global__ void __launch_bounds__(gate_threads)
    enter_gate(const __grid_constant__ Gate gate, cudaGraphConditionalHandle condition, bool guarded) {
  const std::int64_t now_ns = device_clock_ns();
  cuda::admit_next_kernel();
  const std::uint64_t position = gate.state->position;
  // The whole block must agree, and block 0 may be setting it.
  if (__syncthreads_or(read_once(&gate.state->halted)) != 0) {
    return;
  }
  if (blockIdx.x > 0) {
    return fetch_inputs(gate, position);
  }
  const bool admitted = check_job(gate, position, now_ns);
  if (threadIdx.x == 0) {
    SharedCount(gate.state->checked).store(position + 1, ::cuda::memory_order_release);
  }
  if (admitted && guarded) {
    cudaGraphSetConditional(condition, 1);
  }
}

__global__ void stamp_stage(GateState* state, int stage) { state->stage_end_ns[stage] = device_clock_ns(); }

__device__ inline void deliver_outputs(const Gate& gate) {
  const std::uint32_t slot = gate.state->job.slot;
  std::byte* snapshot = gate.state->snapshot;
  for (std::uint32_t index = 0; index < gate.output_count; ++index) {
    const GatePort& port = gate.outputs[index];
    for (std::size_t word = first_word(); word * sizeof(uint4) < port.bytes; word += word_step()) {
      const uint4 value = reinterpret_cast<const uint4*>(port.bay)[word];
      reinterpret_cast<uint4*>(port.slots + slot * port.stride)[word] = value;
      if (snapshot != nullptr) {
        reinterpret_cast<uint4*>(snapshot + port.offset)[word] = value;
      }
    }
  }
}

__global__ void __launch_bounds__(gate_threads) leave_gate(const __grid_constant__ Gate gate, bool stamped) {
  cuda::await_previous_kernel();
  GateState& state = *gate.state;
  if (state.halted != 0) {
    return;
  }
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    state.leaving_ns = device_clock_ns();
  }
  if (blockIdx.x > 0) {
    deliver_outputs(gate);
  } else {
    auto* records = reinterpret_cast<std::uint64_t*>(gate.completion(state.completed) + sizeof(wire::Completion));
    for (unsigned word = threadIdx.x; word < gate.output_count * sizeof(wire::OutputRecord) / 8; word += gate_threads) {
      records[word] = reinterpret_cast<const std::uint64_t*>(state.records)[word];
    }
  }
  __syncthreads();
  if (threadIdx.x != 0) {
    return;
  }
  // Releases this block's writes to the last block, whose fence then covers them all.
  ::cuda::atomic_ref<std::uint32_t, ::cuda::thread_scope_device> blocks_done(state.blocks_done);
  if (blocks_done.fetch_add(1, ::cuda::memory_order_acq_rel) + 1 < gridDim.x) {
    return;
  }
  blocks_done.store(0, ::cuda::memory_order_relaxed);
  const bool completed = conclude(gate, stamped, device_clock_ns());
  // Pairs with the acquire loads of the producer and the daemon.
  ::cuda::atomic_thread_fence(::cuda::memory_order_release, ::cuda::thread_scope_system);
  if (completed) {
    *static_cast<volatile std::uint64_t*>(gate.counter(completed_offset)) = state.completed;
  }
  *static_cast<volatile std::uint64_t*>(&gate.mailbox->received) = state.position;
}

}  // namespace framering::engine
