// Runs the threads of a CUDA block as fibers. With MMFOUNDATION_SIMT_REVERSE set, blocks and threads take
// their turns from last to first: a missing barrier often shows in one order only.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace simt {
namespace {

constexpr unsigned kMostThreads = 1024, kWarp = 32;
constexpr size_t kStackBytes = 128 << 10;
constexpr int kMostIdleRounds = 10000;

enum class State { kReady, kAtBlockBarrier, kAtWarpBarrier, kDone };

// ucontext only starts a fiber. Switching with it would cost a system call for the signal mask.
struct Fiber {
  void* resume_point[5];
  std::unique_ptr<char[]> stack;
  State state;
  unsigned mask;
  uint64_t given;
  uint64_t received[kWarp];
};

Fiber fibers[kMostThreads], scheduler;
const std::function<void()>* kernel;
bool spun;

// The compiler must assume that these change everything, as another fiber runs before they return.
[[gnu::noinline, gnu::noipa]] void jump_to(Fiber& fiber) { __builtin_longjmp(fiber.resume_point, 1); }

[[gnu::noinline, gnu::noipa]] void switch_fiber(Fiber& from, Fiber& to) {
  if (!__builtin_setjmp(from.resume_point)) jump_to(to);
}

void pause(State state) {
  Fiber& self = fibers[threadIdx.x];
  self.state = state;
  switch_fiber(self, scheduler);
}

void fiber_main() {
  for (;;) {
    pause(State::kDone);
    (*kernel)();
  }
}

[[gnu::noinline, gnu::noipa]] void start(Fiber& fiber) {
  static ucontext_t context;
  fiber.stack.reset(new char[kStackBytes]);
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&context, fiber_main, 0);
  if (!__builtin_setjmp(scheduler.resume_point)) setcontext(&context);
}

// Lets the lanes that wait with `fiber` go on, if all of them have arrived.
bool release_warp(Fiber& fiber) {
  const unsigned first = (&fiber - fibers) / kWarp * kWarp, lanes = std::min(kWarp, blockDim.x - first);
  uint64_t values[kWarp] = {};
  for (unsigned lane = 0; lane < lanes; ++lane) {
    const Fiber& other = fibers[first + lane];
    if (!(fiber.mask >> lane & 1) || other.state == State::kDone) continue;
    if (other.state != State::kAtWarpBarrier || other.mask != fiber.mask) return false;
    values[lane] = other.given;
  }
  for (unsigned lane = 0; lane < lanes; ++lane) {
    Fiber& other = fibers[first + lane];
    if (!(fiber.mask >> lane & 1) || other.state == State::kDone) continue;
    std::copy_n(values, kWarp, other.received);
    other.state = State::kReady;
  }
  return true;
}

bool run_block(bool reverse) {
  Fiber *const begin = fibers, *const end = fibers + blockDim.x;
  const auto count = [&](State state) {
    return std::count_if(begin, end, [&](const Fiber& fiber) { return fiber.state == state; });
  };
  for (Fiber* fiber = begin; fiber < end; ++fiber) fiber->state = State::kReady;
  for (int idle_rounds = 0; idle_rounds < kMostIdleRounds; ++idle_rounds) {
    for (unsigned turn = 0; turn < blockDim.x; ++turn) {
      threadIdx.x = reverse ? blockDim.x - 1 - turn : turn;
      Fiber& fiber = fibers[threadIdx.x];
      if (fiber.state == State::kAtWarpBarrier) release_warp(fiber);
      if (fiber.state != State::kReady) continue;
      spun = false;
      switch_fiber(scheduler, fiber);
      if (!spun) idle_rounds = 0;
    }
    const unsigned done = count(State::kDone);
    if (done == blockDim.x) return true;
    if (done + count(State::kAtBlockBarrier) < blockDim.x) continue;
    for (Fiber* fiber = begin; fiber < end; ++fiber) {
      if (fiber->state == State::kAtBlockBarrier) fiber->state = State::kReady;
    }
  }
  for (Fiber* fiber = begin; fiber < end; ++fiber) fiber->stack.reset();  // They are stuck in the kernel.
  return false;
}

}  // namespace

cudaError_t run_grid(dim3 grid, dim3 block, const std::function<void()>& thread) {
  static std::mutex mutex;
  const std::lock_guard<std::mutex> lock(mutex);
  const bool one_dimensional = grid.y * grid.z * block.y * block.z == 1;
  if (!one_dimensional || grid.x == 0 || block.x == 0 || block.x > kMostThreads)
    return cudaErrorInvalidConfiguration;
  gridDim = grid, blockDim = block, kernel = &thread;
  threadIdx = blockIdx = dim3(0, 0, 0);
  for (; threadIdx.x < block.x; ++threadIdx.x) {
    if (!fibers[threadIdx.x].stack) start(fibers[threadIdx.x]);
  }
  const bool reverse = getenv("MMFOUNDATION_SIMT_REVERSE");
  for (unsigned turn = 0; turn < grid.x; ++turn) {
    blockIdx.x = reverse ? grid.x - 1 - turn : turn;
    if (!run_block(reverse)) return cudaErrorLaunchFailure;
  }
  return cudaSuccess;
}

void wait_for_block() { pause(State::kAtBlockBarrier); }

void yield() {
  spun = true;
  pause(State::kReady);
}

const uint64_t* exchange(unsigned mask, uint64_t value) {
  Fiber& self = fibers[threadIdx.x];
  self.mask = mask, self.given = value;
  pause(State::kAtWarpBarrier);
  return self.received;
}

}  // namespace simt
