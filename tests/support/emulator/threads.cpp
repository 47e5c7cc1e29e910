// Runs a grid as coroutines, one for each GPU thread.
//
// Threads take turns in a shuffled order, blocks fall behind at random and messages arrive late,
// so a missing barrier gives a wrong result. Blocks run together only if the launch promises that.

#undef _FORTIFY_SOURCE  // it forbids a jump from one stack to another

#include "threads.h"

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <random>
#include <vector>

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr size_t stack_bytes = 32 << 10, guard_chunks = 64;
constexpr unsigned poison = 0x7fff7fff;  // NaN in every format
constexpr unsigned patience = 2000;      // turns of a wait, after which it is a deadlock

struct Barrier {
  unsigned arrived = 0, generation = 0;
};

struct Warp {
  Barrier barrier;
  float a[2][16][16], b[2][16][8];  // by the barrier's parity
};

struct Block {
  dim3 index;
  std::vector<uint4> memory;  // shared memory, between two guards
  std::vector<Warp> warps;
  Barrier barrier;
  unsigned running;
  bool stalled = false;
};

// Switching by `swapcontext` would cost a system call at every turn, so it only begins a stack.
struct Stack {
  char memory[stack_bytes];
  jmp_buf start;
};

struct Thread {
  jmp_buf* next;  // where it goes on
  jmp_buf paused;
  Block* block;
  unsigned index;
  const Barrier* awaited = nullptr;
  unsigned generation = 0;
  bool done = false;
};

struct Message {
  Block* target;
  size_t at, box;
  uint4 value;
};

// What a Mailbox holds.
struct Delivery {
  int bytes;
  unsigned short number;
  bool announced, open;
};

void (*body)(void**);
void** arguments;
jmp_buf scheduler;
Thread* current;
std::vector<Block> blocks;
std::vector<Message> messages;
std::vector<std::unique_ptr<Stack>> stacks;
Barrier cluster_barrier;
const char* fault;
std::minstd_rand generator;

void yield() {
  current->next = &current->paused;
  if (!_setjmp(current->paused)) _longjmp(scheduler, 1);
}

void resume(Thread& thread) {
  if (!_setjmp(scheduler)) _longjmp(*thread.next, 1);
}

void fail(const char* reason) {
  fault = reason;
  yield();  // never resumed
}

char* shared_of(Block& block) {
  return reinterpret_cast<char*>(block.memory.data() + guard_chunks);
}

void count_bytes(Mailbox* box, int bytes, bool announce) {
  Delivery d;
  std::memcpy(&d, box, sizeof d);
  if (!d.open || (announce && d.announced)) fault = "a mailbox is not ready for this delivery";
  d.bytes += bytes;
  d.announced |= announce;
  if (d.announced && d.bytes == 0) d = {0, static_cast<unsigned short>(d.number + 1), false, true};
  std::memcpy(box, &d, sizeof d);
}

void deliver_some() {
  const auto deliver = [](const Message& message) {
    if (generator() % 2) return false;
    if (!message.target->running) fault = "a message went to a block that had ended";
    char* shared = shared_of(*message.target);
    std::memcpy(shared + message.at, &message.value, sizeof message.value);
    count_bytes(reinterpret_cast<Mailbox*>(shared + message.box), -int{sizeof(uint4)}, false);
    return true;
  };
  messages.erase(std::remove_if(messages.begin(), messages.end(), deliver), messages.end());
}

// It never returns, so each launch can start from the same place.
void enter() {
  if (_setjmp(stacks.back()->start)) {
    body(arguments);
    current->done = true;
    --current->block->running;
  }
  _longjmp(scheduler, 1);
}

void add_stack() {
  stacks.emplace_back(new Stack);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks.back()->memory, 0, stack_bytes};
  context.uc_link = nullptr;
  makecontext(&context, enter, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

void run_threads(std::vector<Thread*> waiting) {
  while (!waiting.empty() && !fault) {
    std::shuffle(waiting.begin(), waiting.end(), generator);
    for (Block& block : blocks) block.stalled = blocks.size() > 1 && generator() % 2;
    bool stuck = true;
    for (Thread* thread : waiting) {
      if (thread->awaited && thread->awaited->generation == thread->generation) continue;
      stuck = false;
      if (thread->block->stalled || fault) continue;
      current = thread, threadIdx = {thread->index, 0, 0}, blockIdx = thread->block->index;
      thread->awaited = nullptr;
      resume(*thread);
    }
    if (stuck) fault = "not every thread reaches a barrier";
    deliver_some();
    const auto is_done = [](Thread* thread) { return thread->done; };
    waiting.erase(std::remove_if(waiting.begin(), waiting.end(), is_done), waiting.end());
  }
}

void run_together(unsigned first, unsigned count, size_t shared_chunks) {
  blocks.assign(count, {});
  messages.clear();
  cluster_barrier = {};
  std::vector<Thread> threads(count * blockDim.x);
  std::vector<Thread*> all;
  for (unsigned at = 0; at < count; ++at) {
    const unsigned number = first + at;
    Block& block = blocks[at];
    block.index = {number % gridDim.x, number / gridDim.x % gridDim.y,
                   number / gridDim.x / gridDim.y};
    block.memory.assign(shared_chunks + 2 * guard_chunks, {poison, poison, poison, poison});
    block.warps.resize((blockDim.x + 31) / 32);
    block.running = blockDim.x;
  }
  for (Thread& thread : threads) {
    const size_t number = all.size();
    if (stacks.size() == number) add_stack();
    thread.block = &blocks[number / blockDim.x], thread.index = number % blockDim.x;
    thread.next = &stacks[number]->start;
    all.push_back(&thread);
  }
  run_threads(all);
  if (!messages.empty() && !fault) fault = "a message was never waited for";
  for (Block& block : blocks) {
    for (size_t at = 0; at < block.memory.size(); ++at) {
      const uint4 v = block.memory[at];
      const bool guard = at < guard_chunks || at >= guard_chunks + shared_chunks;
      if (guard && (v.x != poison || v.y != poison || v.z != poison || v.w != poison)) {
        fault = "a write outside shared memory";
      }
    }
  }
}

float from_bits(bool bfloat, unsigned pair, int half) {
  static const std::vector<float> float16s = [] {
    std::vector<float> all(1 << 16);
    for (size_t bits = 0; bits < all.size(); ++bits) all[bits] = from_float16(bits);
    return all;
  }();
  const unsigned short bits = pair >> 16 * half;
  return bfloat ? __builtin_bit_cast(float, unsigned{bits} << 16) : float16s[bits];
}

}  // namespace

void meet(Scope scope) {
  Block& block = *current->block;
  Barrier& barrier = scope == Scope::warp    ? block.warps[current->index / 32].barrier
                     : scope == Scope::block ? block.barrier
                                             : cluster_barrier;
  const size_t everyone =
      scope == Scope::warp ? 32 : blockDim.x * (scope == Scope::block ? 1 : blocks.size());
  current->awaited = &barrier, current->generation = barrier.generation;
  if (++barrier.arrived == everyone) barrier = {0, barrier.generation + 1};
  yield();
}

void keep_waiting(unsigned turns) {
  if (turns > patience) fail("a thread waits for numbers that never come");
  yield();
}

char* shared_memory() { return shared_of(*current->block); }

uint4 load_visible(const uint4* at) {
  if (reinterpret_cast<size_t>(at) % sizeof(uint4)) fail("a misaligned load");
  return *at;
}

void open_mailbox(Mailbox* box) {
  const Delivery first = {0, 0, false, true};
  std::memcpy(box, &first, sizeof first);
}

void expect_bytes(Mailbox* box, int bytes) { count_bytes(box, bytes, true); }

void send(int rank, uint4* at, uint4 v, Mailbox* box) {
  if (static_cast<size_t>(rank) >= blocks.size()) fail("a message to no block of the cluster");
  const auto offset = [](void* place) -> size_t {
    return static_cast<char*>(place) - shared_memory();
  };
  messages.push_back({&blocks[rank], offset(at), offset(box), v});
}

bool is_delivered(Mailbox* box, int delivery) {
  Delivery d;
  std::memcpy(&d, box, sizeof d);
  return (d.number & 1) != (delivery & 1);
}

unsigned short to_bfloat16(float x) {
  const unsigned bits = __builtin_bit_cast(unsigned, x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

unsigned short to_float16(float x) {
  if (x != x) return 0x7fff;
  const float size = std::min(std::fabs(x), 65536.0f);
  const int exponent = std::max(std::ilogb(size), -14);
  const int bits = (exponent + 14 << 10) + std::lrint(std::ldexp(size, 10 - exponent));
  return std::signbit(x) << 15 | bits;
}

float from_float16(unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent     ? std::ldexp(1024.0f + fraction, exponent - 25)
                                    : std::ldexp(float(fraction), -24);
  return bits >> 15 ? -size : size;
}

// The fragments of mma.m16n8k16, as the PTX manual lays them out.
void multiply(bool bfloat, float (&sums)[4], uint4 a, unsigned b0, unsigned b1) {
  Warp& warp = current->block->warps[current->index / 32];
  auto& left = warp.a[warp.barrier.generation % 2];
  auto& right = warp.b[warp.barrier.generation % 2];
  const int group = current->index % 32 / 4, pair = current->index % 4 * 2;
  for (int half = 0; half < 2; ++half) {
    left[group][pair + half] = from_bits(bfloat, a.x, half);
    left[group + 8][pair + half] = from_bits(bfloat, a.y, half);
    left[group][pair + half + 8] = from_bits(bfloat, a.z, half);
    left[group + 8][pair + half + 8] = from_bits(bfloat, a.w, half);
    right[pair + half][group] = from_bits(bfloat, b0, half);
    right[pair + half + 8][group] = from_bits(bfloat, b1, half);
  }
  meet(Scope::warp);
  for (int j = 0; j < 4; ++j) {
    for (int k = 0; k < 16; ++k) sums[j] += left[group + j / 2 * 8][k] * right[k][pair + j % 2];
  }
}

}  // namespace emulator

// Runs `together` blocks at a time. Returns what went wrong, or null.
extern "C" const char* launch(void (*kernel)(void**), void** parameters, unsigned x, unsigned y,
                              unsigned z, unsigned threads, unsigned shared_bytes,
                              unsigned together) {
  using namespace emulator;
  body = kernel, arguments = parameters, fault = nullptr;
  gridDim = {x, y, z}, blockDim = {threads, 1, 1};
  generator.seed(x * 7919 + y * 31 + threads);
  for (unsigned first = 0; first < x * y * z && !fault; first += together) {
    run_together(first, together, shared_bytes / sizeof(uint4));
  }
  return fault;
}
