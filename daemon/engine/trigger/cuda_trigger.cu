// An armed job as a CUDA graph, behind `cuStreamWaitValue32`.
#include <cuda.h>

#include "daemon/engine/trigger.hpp"
#include "daemon/engine/trigger/gate_kernels.cuh"

namespace framering::engine {
namespace {

using WordOperation = CUresult (*)(CUstream, CUdeviceptr, cuuint32_t, unsigned);

/// Null if the driver lacks it.
WordOperation find_word_operation(const char* name) {
  void* found = nullptr;
  const cudaError_t result = cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault, nullptr);
  return result == cudaSuccess ? reinterpret_cast<WordOperation>(found) : nullptr;
}

/// Enough reads under way to fill the link, and few enough to leave the card to others.
constexpr std::size_t most_copying_blocks = 128;

unsigned gate_blocks(std::span<const GatePort> ports) {
  std::size_t bytes = 1;
  for (const GatePort& port : ports) {
    bytes = std::max(bytes, port.bytes);
  }
  return static_cast<unsigned>(std::min(ceil_div(bytes, gate_threads * sizeof(uint4)), most_copying_blocks)) + 1;
}

/// Puts the work that `enqueue` gives the stream into the graph.
template <typename Enqueue>
void capture(cudaGraph_t graph, Stream stream, const Enqueue& enqueue) {
  FRAMERING_CUDA_CHECK(cudaStreamBeginCaptureToGraph(cuda::native(stream), graph, nullptr, nullptr, 0,
                                                     cudaStreamCaptureModeThreadLocal));
  try {
    enqueue();
  } catch (const Error&) {
    cudaStreamEndCapture(cuda::native(stream), &graph);
    cudaGetLastError();
    throw;
  }
  FRAMERING_CUDA_CHECK(cudaStreamEndCapture(cuda::native(stream), &graph));
}

/// Adds to a stream's capture a node that runs only if the condition is set, and returns its empty body.
cudaGraph_t add_guard(cudaGraph_t graph, cudaGraphConditionalHandle condition, Stream stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* last = nullptr;
  std::size_t count = 0;
  FRAMERING_CUDA_CHECK(
      cudaStreamGetCaptureInfo(cuda::native(stream), &status, nullptr, nullptr, &last, nullptr, &count));
  cudaGraphNodeParams guard{cudaGraphNodeTypeConditional};
  guard.conditional = {condition, cudaGraphCondTypeIf, 1};
  cudaGraphNode_t node = nullptr;
  FRAMERING_CUDA_CHECK(cudaGraphAddNode(&node, graph, last, nullptr, count, &guard));
  FRAMERING_CUDA_CHECK(
      cudaStreamUpdateCaptureDependencies(cuda::native(stream), &node, nullptr, 1, cudaStreamSetCaptureDependencies));
  return guard.conditional.phGraph_out[0];
}

class CudaRecording final : public Recording {
 public:
  CudaRecording(Owned graph, WordOperation wait) : graph_(std::move(graph)), wait_(wait) {
    cudaGraphExec_t executable = nullptr;
    FRAMERING_CUDA_CHECK(cudaGraphInstantiate(&executable, static_cast<cudaGraph_t>(graph_.get())));
    executable_ = {executable, [](void* handle) { cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(handle)); }};
  }

  void launch_when(const void* word, std::uint32_t value, Stream stream) override {
    const CUresult result =
        wait_(cuda::native(stream), reinterpret_cast<CUdeviceptr>(word), value, CU_STREAM_WAIT_VALUE_GEQ);
    cuda::check(static_cast<cudaError_t>(result), "cuStreamWaitValue32");
    FRAMERING_CUDA_CHECK(cudaGraphLaunch(static_cast<cudaGraphExec_t>(executable_.get()), cuda::native(stream)));
  }

 private:
  Owned graph_;
  Owned executable_;
  WordOperation wait_;
};

class CudaTrigger final : public Trigger {
 public:
  CudaTrigger(WordOperation wait, WordOperation write) : wait_(wait), write_(write) {}

  std::unique_ptr<Recording> record(const Job& job, Stream stream) override {
    cudaGraph_t graph = nullptr;
    FRAMERING_CUDA_CHECK(cudaGraphCreate(&graph, 0));
    Owned owned(graph, [](void* handle) { cudaGraphDestroy(static_cast<cudaGraph_t>(handle)); });
    cudaGraphConditionalHandle condition = 0;
    if (job.guarded) {
      FRAMERING_CUDA_CHECK(cudaGraphConditionalHandleCreate(&condition, graph, 0, cudaGraphCondAssignDefault));
    }
    const Gate& gate = job.gate;
    cudaGraph_t body = nullptr;
    capture(graph, stream, [&] {
      cuda::launch(enter_gate, {gate_blocks({gate.inputs, gate.input_count}), gate_threads, 0, stream}, gate, condition,
                   job.guarded);
      if (job.guarded) {
        body = add_guard(graph, condition, stream);
      } else {
        run_stages(job, stream);
      }
      launch_leave(job, stream);
    });
    if (job.guarded) {
      capture(body, stream, [&] { run_stages(job, stream); });
    }
    return std::make_unique<CudaRecording>(std::move(owned), wait_);
  }

  void store(void* word, std::uint32_t value, Stream stream) override {
    const CUresult result =
        write_(cuda::native(stream), reinterpret_cast<CUdeviceptr>(word), value, CU_STREAM_WRITE_VALUE_DEFAULT);
    cuda::check(static_cast<cudaError_t>(result), "cuStreamWriteValue32");
  }

 private:
  static void run_stages(const Job& job, Stream stream) {
    for (std::size_t stage = 0; stage < job.gate.stage_count; ++stage) {
      job.run_stage(stage, stream);
      if (job.stamped) {
        cuda::launch(stamp_stage, {1, 1, 0, stream}, job.gate.state, static_cast<int>(stage));
      }
    }
  }

  /// Whether the stream's capture ends in one kernel: only such an edge can let the next kernel start early.
  static bool ends_in_kernel(Stream stream) {
    cudaStreamCaptureStatus status{};
    const cudaGraphNode_t* last = nullptr;
    const cudaGraphEdgeData* edges = nullptr;
    std::size_t count = 0;
    FRAMERING_CUDA_CHECK(
        cudaStreamGetCaptureInfo(cuda::native(stream), &status, nullptr, nullptr, &last, &edges, &count));
    cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
    if (count == 1) {
      FRAMERING_CUDA_CHECK(cudaGraphNodeGetType(last[0], &type));
    }
    return type == cudaGraphNodeTypeKernel;
  }

  static void launch_leave(const Job& job, Stream stream) {
    const cuda::LaunchShape shape{gate_blocks({job.gate.outputs, job.gate.output_count}), gate_threads, 0, stream};
    if (!job.guarded && ends_in_kernel(stream)) {
      cuda::launch_early(leave_gate, shape, job.gate, job.stamped);
    } else {
      cuda::launch(leave_gate, shape, job.gate, job.stamped);
    }
  }

  WordOperation wait_;
  WordOperation write_;
};

}  // namespace

std::unique_ptr<Trigger> open_trigger(Device& device) {
  // With fewer hardware queues, other streams would stand behind the waiting ones.
  if (const char* queues = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS"); queues == nullptr || std::atoi(queues) < 32) {
    return nullptr;
  }
  if (device.info().backend != Backend::cuda) {
    return nullptr;
  }
  const WordOperation wait = find_word_operation("cuStreamWaitValue32");
  const WordOperation write = find_word_operation("cuStreamWriteValue32");
  return wait != nullptr && write != nullptr ? std::make_unique<CudaTrigger>(wait, write) : nullptr;
}

}  // namespace framering::engine
