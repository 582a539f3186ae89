// Runs a grid on one CPU thread: blocks in turn, and each CUDA thread as a fiber that yields at barriers.
//
// This file is never instrumented. TSan is told that each fiber is a thread, and that only __syncthreads,
// __syncwarp and the end of a block order memory. So it reports a race whichever order the fibers ran in.
#include <cuda_runtime.h>
#include <ucontext.h>

#include <cstdlib>
#include <map>
#include <memory>

// Null unless the process runs under TSan.
extern "C" {
#define WEAK __attribute__((weak, visibility("default")))
WEAK void* __tsan_get_current_fiber();
WEAK void* __tsan_create_fiber(unsigned flags);
WEAK void __tsan_switch_to_fiber(void* fiber, unsigned flags);
WEAK void __tsan_acquire(void* address);
WEAK void __tsan_release(void* address);
}

dim3 blockDim, gridDim;

namespace emulator {
namespace {

constexpr int kLanes = 32;
constexpr int kMaxThreads = 1024;
constexpr size_t kStackBytes = 128 * 1024;
constexpr int kDefaultSharedBytes = 48 * 1024;
constexpr int kMaxSharedBytes = 99 * 1024;  // sm_86, sm_89 and sm_120 have the least.
constexpr unsigned kWithoutSync = 1;

struct Fiber {
  void* registers[5];
  void* tsan = nullptr;
  std::unique_ptr<char[]> stack;
  bool started = false;
  int rank = 0;
  dim3 index;
};

struct Barrier {
  int arrived = 0;
  int line = 0;
  // Rounds alternate, because a fiber may reach the next round before another has left this one.
  int round = 0;
  char clocks[2];
  uint64_t slots[2][kLanes];
};

Fiber host, fibers[kMaxThreads];
Fiber* current = &host;
Barrier block_barrier, warp_barriers[kMaxThreads / kLanes];
Fiber* ready[kMaxThreads];
int ready_count, thread_count, finished_count;
dim3 block;
void (*body)(void*);
void* closure;
void* shared;
char block_started, block_finished;
const char* fault;
std::map<const void*, int> allowed_shared;

void acquire(void* clock) {
  if (__tsan_acquire) __tsan_acquire(clock);
}

void release(void* clock) {
  if (__tsan_release) __tsan_release(clock);
}

void fiber_main();

// swapcontext makes a system call at every switch, which would be nearly all of the run time.
[[noreturn]] __attribute__((noinline)) void resume(Fiber* next) {
  if (next->started) __builtin_longjmp(next->registers, 1);
  next->started = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = next->stack.get();
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
  abort();
}

// Runs the next ready fiber. With none left, or after a fault, goes back to `run_block`.
__attribute__((noinline)) void yield() {
  if (__builtin_setjmp(current->registers)) return;
  current = ready_count > 0 && !fault ? ready[--ready_count] : &host;
  if (current->tsan) __tsan_switch_to_fiber(current->tsan, kWithoutSync);
  resume(current);
}

void fail(const char* reason) {
  fault = reason;
  yield();
}

void fiber_main() {
  for (;;) {
    acquire(&block_started);
    body(closure);
    release(&block_finished);
    ++finished_count;
    yield();
  }
}

void wait(Barrier& barrier, int first, int count) {
  if (++barrier.arrived < count) return yield();
  barrier.arrived = 0;
  barrier.round ^= 1;
  for (int rank = first + count - 1; rank >= first; --rank) {
    if (rank != current->rank) ready[ready_count++] = &fibers[rank];
  }
}

void wait_and_order_memory(Barrier& barrier, int first, int count) {
  char* clock = &barrier.clocks[barrier.round];
  release(clock);
  wait(barrier, first, count);
  acquire(clock);
}

Barrier& warp_barrier(unsigned mask) {
  if (mask != 0xffffffffu) fail("only whole-warp masks are emulated");
  return warp_barriers[current->rank / kLanes];
}

void prepare_fibers() {
  host.started = true;
  if (__tsan_get_current_fiber) host.tsan = __tsan_get_current_fiber();
  for (int rank = 0; rank < thread_count; ++rank) {
    Fiber& fiber = fibers[rank];
    fiber.rank = rank;
    fiber.index = {rank % blockDim.x, rank / blockDim.x % blockDim.y, rank / blockDim.x / blockDim.y};
    if (fiber.stack) continue;
    fiber.stack.reset(new char[kStackBytes]);
    if (host.tsan) fiber.tsan = __tsan_create_fiber(0);
  }
}

void abandon_fibers() {
  for (Fiber& fiber : fibers) fiber = {};
  for (Barrier& barrier : warp_barriers) barrier = {};
  block_barrier = {};
}

void run_block(size_t shared_bytes) {
  memset(shared, 0xff, shared_bytes);  // NaN, so that a value which is never written shows.
  finished_count = 0;
  for (ready_count = 0; ready_count < thread_count; ++ready_count) {
    ready[ready_count] = &fibers[thread_count - 1 - ready_count];
  }
  release(&block_started);
  yield();
  acquire(&block_finished);
  if (!fault && finished_count < thread_count) fault = "a barrier or shuffle was not reached by all of its threads";
}

bool within(dim3 sides, dim3 limits) {
  return sides.x && sides.y && sides.z && sides.x <= limits.x && sides.y <= limits.y && sides.z <= limits.z;
}

}  // namespace

dim3 thread_index() { return current->index; }
dim3 block_index() { return block; }
void* dynamic_shared() { return shared; }
int lane() { return current->rank % kLanes; }

void sync_block(int line) {
  if (block_barrier.arrived > 0 && block_barrier.line != line) fail("threads wait at different barriers");
  block_barrier.line = line;
  wait_and_order_memory(block_barrier, 0, thread_count);
}

void sync_warp(unsigned mask) { wait_and_order_memory(warp_barrier(mask), current->rank - lane(), kLanes); }

uint64_t exchange(unsigned mask, uint64_t bits, int source) {
  Barrier& barrier = warp_barrier(mask);
  uint64_t* slots = barrier.slots[barrier.round];
  slots[lane()] = bits;
  wait(barrier, current->rank - lane(), kLanes);
  return slots[source % kLanes];
}

cudaError_t allow_shared(const void* kernel, int bytes) {
  if (bytes > kMaxSharedBytes) return cudaErrorInvalidValue;
  allowed_shared[kernel] = bytes;
  return cudaSuccess;
}

cudaError_t run(const cudaLaunchConfig_t& config, const void* kernel, void (*given_body)(void*), void* given_closure) {
  if (!within(config.gridDim, {2147483647, 65535, 65535}) || !within(config.blockDim, {1024, 1024, 64})) {
    return cudaErrorInvalidConfiguration;
  }
  thread_count = config.blockDim.x * config.blockDim.y * config.blockDim.z;
  if (thread_count > kMaxThreads) return cudaErrorInvalidConfiguration;
  const size_t shared_limit = allowed_shared.emplace(kernel, kDefaultSharedBytes).first->second;
  if (config.dynamicSmemBytes > shared_limit) return cudaErrorInvalidValue;

  gridDim = config.gridDim;
  blockDim = config.blockDim;
  body = given_body;
  closure = given_closure;
  fault = nullptr;
  const std::unique_ptr<char[]> storage(new char[config.dynamicSmemBytes]);
  shared = storage.get();
  prepare_fibers();
  const uint64_t blocks = uint64_t{gridDim.x} * gridDim.y * gridDim.z;
  for (uint64_t rank = 0; rank < blocks && !fault; ++rank) {
    block = dim3(rank % gridDim.x, rank / gridDim.x % gridDim.y, rank / gridDim.x / gridDim.y);
    run_block(config.dynamicSmemBytes);
  }
  if (!fault) return cudaSuccess;
  abandon_fibers();
  return cudaErrorLaunchFailure;
}

}  // namespace emulator

// What -fsanitize=alignment and -fsanitize=bounds call. A card faults on both, where a CPU would carry on.
extern "C" void __ubsan_handle_type_mismatch_v1(void*, void*) { emulator::fail("misaligned address"); }
extern "C" void __ubsan_handle_out_of_bounds(void*, void*) { emulator::fail("array index out of bounds"); }

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    default: return emulator::fault;
  }
}
