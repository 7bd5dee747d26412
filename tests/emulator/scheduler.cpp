#include "tests/emulator/include/emulator/scheduler.hpp"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <barrier>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

constinit thread_local uint3 threadIdx{};
constinit thread_local uint3 blockIdx{};
constinit thread_local dim3 blockDim{};
constinit thread_local dim3 gridDim{};

#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
// swapcontext makes a system call for each switch, which is 30 times slower.
extern "C" void emulator_switch_stacks(void** from, void* to);
asm(R"(.pushsection .text
.globl emulator_switch_stacks
emulator_switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
.popsection)");

namespace {
struct Context {
  void prepare(std::byte* stack, std::size_t bytes, void (*entry)()) {
    auto* top = reinterpret_cast<void**>(stack + bytes);
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(entry);
    stack_pointer = static_cast<void*>(top - 8);
  }
  void switch_to(Context& next) { emulator_switch_stacks(&stack_pointer, next.stack_pointer); }
  void* stack_pointer = nullptr;
};
}  // namespace
#else
namespace {
struct Context {
  void prepare(std::byte* stack, std::size_t bytes, void (*entry)()) {
    getcontext(&state);
    state.uc_stack = {stack, 0, bytes};
    makecontext(&state, entry, 0);
  }
  void switch_to(Context& next) { swapcontext(&state, &next.state); }
  ucontext_t state;
};
}  // namespace
#endif

namespace emulator {
namespace {

constexpr std::size_t stack_bytes = std::size_t{256} << 10U;
constexpr unsigned lanes_per_warp = warpSize;

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }
std::size_t round_up(std::size_t bytes, std::size_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }

/// An OS thread's fiber stacks. The last one freed is the next one used, so a kernel without barriers needs only one.
class Stacks {
 public:
  std::byte* take() {
    if (free_.empty()) {
      // Not zeroed: only the pages that a fiber reaches are ever touched.
      return all_.emplace_back(new std::byte[stack_bytes]).get();
    }
    std::byte* stack = free_.back();
    free_.pop_back();
    return stack;
  }
  void give_back(std::byte* stack) { free_.push_back(stack); }

 private:
  std::vector<std::unique_ptr<std::byte[]>> all_;
  std::vector<std::byte*> free_;
};

struct Fiber {
  Context context;
  std::byte* stack = nullptr;
  uint3 index{};
  unsigned mask = 0;
  WarpOperation operation = nullptr;
  std::uint64_t result = 0;
};

/// Each field but the last is a set of lanes.
struct Warp {
  unsigned alive = 0;
  unsigned ready = 0;
  unsigned yielded = 0;
  unsigned meeting_lanes = 0;
  Meeting meeting;
};

class Block;
thread_local Block* running_block = nullptr;

class Block {
 public:
  Block(const Grid& grid, std::barrier<>* grid_barrier)
      : grid_(grid),
        grid_barrier_(grid_barrier),
        fibers_(std::size_t{grid.threads.x} * grid.threads.y * grid.threads.z),
        warps_(round_up(fibers_.size(), lanes_per_warp) / lanes_per_warp),
        shared_bytes_(round_up(grid.shared_bytes, 16)),
        shared_(map_guarded(shared_bytes_)) {
    const dim3 size = grid.threads;
    for (unsigned i = 0; i < fibers_.size(); ++i) {
      fibers_[i].index = {i % size.x, i / size.x % size.y, i / size.x / size.y};
    }
    blockDim = size;
    gridDim = grid.blocks;
    running_block = this;
  }
  Block(const Block&) = delete;
  ~Block() { unmap_guarded(shared_, shared_bytes_); }

  void run(std::size_t number) {
    const dim3 size = grid_.blocks;
    blockIdx = make_uint3(number % size.x, number / size.x % size.y, number / size.x / size.y);
    std::memset(shared_, 0xff, shared_bytes_);
    for (unsigned i = 0; i < fibers_.size(); ++i) {
      warps_[i / lanes_per_warp].alive |= 1U << i % lanes_per_warp;
    }
    alive_ = static_cast<int>(fibers_.size());
    while (alive_ > 0) {
      run_to_barrier();
      if (std::exchange(at_grid_barrier_, false)) {
        grid_barrier_->arrive_and_wait();
      }
    }
  }

  std::uint64_t meet_warp(unsigned mask, WarpOperation operation, std::uint64_t value, unsigned argument) {
    if ((mask >> lane() & 1U) == 0) {
      fail("a lane called a warp operation with a mask that leaves it out");
    }
    Fiber& fiber = fibers_[current_];
    fiber.mask = mask;
    fiber.operation = operation;
    warp().meeting.values[lane()] = value;
    warp().meeting.arguments[lane()] = argument;
    warp().meeting_lanes |= 1U << lane();
    suspend();
    return fiber.result;
  }

  Votes meet_block(bool vote) {
    ++arriving_.threads;
    arriving_.in_favour += vote ? 1 : 0;
    suspend();
    return last_votes_;
  }

  void meet_grid() {
    if (grid_barrier_ == nullptr) {
      fail("a grid barrier needs a cooperative launch");
    }
    at_grid_barrier_ = true;
    meet_block(false);
  }

  void yield() {
    warp().yielded |= 1U << lane();
    suspend();
  }

  unsigned lane() const { return current_ % lanes_per_warp; }
  void* shared() const { return shared_; }

 private:
  Warp& warp() { return warps_[current_ / lanes_per_warp]; }
  void suspend() { fibers_[current_].context.switch_to(scheduler_); }

  static void fiber_main() {
    Block& block = *running_block;
    block.grid_.body(block.grid_.closure);
    block.warp().alive &= ~(1U << block.lane());
    --block.alive_;
    block.suspend();
  }

  void run_to_barrier() {
    for (Warp& each : warps_) {
      each.ready = each.alive;
    }
    for (bool polling = true; polling;) {
      polling = false;
      for (unsigned index = 0; index < warps_.size(); ++index) {
        run_warp(index);
        warps_[index].ready = std::exchange(warps_[index].yielded, 0);
        polling |= warps_[index].ready != 0;
      }
      if (polling && grid_barrier_ != nullptr) {
        std::this_thread::yield();
      }
    }
    if (arriving_.threads != alive_) {
      report_deadlock();
    }
    last_votes_ = std::exchange(arriving_, {});
  }

  void run_warp(unsigned index) {
    Warp& each = warps_[index];
    while (each.ready != 0) {
      for (unsigned lanes = std::exchange(each.ready, 0); lanes != 0; lanes &= lanes - 1) {
        resume(index * lanes_per_warp + std::countr_zero(lanes));
      }
      complete_meetings(each, &fibers_[index * lanes_per_warp]);
    }
  }

  void resume(unsigned thread) {
    static thread_local Stacks stacks;
    Fiber& fiber = fibers_[current_ = thread];
    if (fiber.stack == nullptr) {
      fiber.stack = stacks.take();
      // Staggered, or the tops of all stacks would share a few cache sets.
      fiber.context.prepare(fiber.stack, stack_bytes - lane() * 128, fiber_main);
    }
    threadIdx = fiber.index;
    scheduler_.switch_to(fiber.context);
    if ((warp().alive >> lane() & 1U) == 0) {
      stacks.give_back(std::exchange(fiber.stack, nullptr));
    }
  }

  static void complete_meetings(Warp& warp, Fiber* fibers) {
    for (unsigned waiting = warp.meeting_lanes; waiting != 0;) {
      const Fiber& first = fibers[std::countr_zero(waiting)];
      unsigned present = 0;
      for (unsigned lanes = waiting; lanes != 0; lanes &= lanes - 1) {
        const int lane = std::countr_zero(lanes);
        present |= fibers[lane].mask == first.mask && fibers[lane].operation == first.operation ? 1U << lane : 0U;
      }
      waiting &= ~present;
      if (present != (first.mask & warp.alive)) {
        continue;
      }
      warp.meeting.lanes = present;
      for (unsigned lanes = present; lanes != 0; lanes &= lanes - 1) {
        const int lane = std::countr_zero(lanes);
        fibers[lane].result = first.operation(warp.meeting, lane);
      }
      warp.meeting_lanes &= ~present;
      warp.ready |= present;
    }
  }

  [[noreturn]] void report_deadlock() {
    for (unsigned index = 0; index < warps_.size(); ++index) {
      if (const unsigned stuck = warps_[index].meeting_lanes; stuck != 0) {
        const Fiber& fiber = fibers_[index * lanes_per_warp + std::countr_zero(stuck)];
        threadIdx = fiber.index;
        std::array<char, 256> text{};
        std::snprintf(text.data(), text.size(),
                      "deadlock: lanes %08x of warp %u wait in warp operations (the first with mask %08x), and lanes "
                      "%08x wait at the block's barrier",
                      stuck, index, fiber.mask, warps_[index].alive & ~stuck);
        fail(text.data());
      }
    }
    fail("deadlock");
  }

  const Grid& grid_;
  std::barrier<>* grid_barrier_;
  std::vector<Fiber> fibers_;
  std::vector<Warp> warps_;
  std::size_t shared_bytes_;
  void* shared_;
  Context scheduler_;
  unsigned current_ = 0;
  int alive_ = 0;
  Votes arriving_;
  Votes last_votes_;
  bool at_grid_barrier_ = false;
};

}  // namespace

void run(const Grid& grid) {
  const std::size_t blocks = std::size_t{grid.blocks.x} * grid.blocks.y * grid.blocks.z;
  if (!grid.cooperative) {
    Block block(grid, nullptr);
    for (std::size_t number = 0; number < blocks; ++number) {
      block.run(number);
    }
    return;
  }
  // An OS thread for each block gives each its own __shared__ variables.
  std::barrier<> barrier(static_cast<std::ptrdiff_t>(blocks));
  std::vector<std::jthread> threads;
  threads.reserve(blocks);
  for (std::size_t number = 0; number < blocks; ++number) {
    threads.emplace_back([&, number] {
      Block(grid, &barrier).run(number);
      barrier.arrive_and_drop();
    });
  }
}

std::uint64_t meet_warp(unsigned mask, WarpOperation operation, std::uint64_t value, unsigned argument) {
  return running_block->meet_warp(mask, operation, value, argument);
}
Votes meet_block(bool vote) { return running_block->meet_block(vote); }
void meet_grid() { running_block->meet_grid(); }
void yield() { running_block->yield(); }
unsigned lane() { return running_block->lane(); }
void* dynamic_shared() { return running_block->shared(); }

void* map_guarded(std::size_t bytes) {
  const std::size_t page = page_bytes();
  const std::size_t usable = round_up(bytes, page);
  void* mapping = mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    return nullptr;
  }
  std::byte* first = static_cast<std::byte*>(mapping) + page;
  mprotect(first, usable, PROT_READ | PROT_WRITE);
  return first + usable - bytes;
}

void unmap_guarded(void* memory, std::size_t bytes) {
  const std::size_t page = page_bytes();
  const std::size_t usable = round_up(bytes, page);
  munmap(static_cast<std::byte*>(memory) + bytes - usable - page, usable + 2 * page);
}

void fail(const char* problem) {
  std::fprintf(stderr, "emulator: block (%u, %u, %u), thread (%u, %u, %u): %s\n", blockIdx.x, blockIdx.y, blockIdx.z,
               threadIdx.x, threadIdx.y, threadIdx.z, problem);
  std::abort();
}

}  // namespace emulator
