// Everything that the kernels take from the hardware beyond plain C++ and __syncthreads.
// The tests put a CPU version in this file's place, and run all other kernel source as it is.
#pragma once

#define RNNOPS_INLINE __device__ __forceinline__
#define RNNOPS_OUTLINE __device__ __noinline__
#define RNNOPS_KERNEL(max_threads) extern "C" __global__ __launch_bounds__(max_threads, 1) void
#define RNNOPS_ARGUMENT(Type) const __grid_constant__ Type

namespace rnnops::hardware {

constexpr int arch = __CUDA_ARCH__ / 10;

RNNOPS_INLINE char* shared_memory() {
  extern __shared__ __align__(16) char memory[];
  return memory;
}

// The same value, but one that stays in a register. Otherwise the assembler recomputes offsets
// from the arguments in every step, where each instruction adds to the latency. Whole warps only.
RNNOPS_INLINE int pinned(int value) { return __shfl_xor_sync(~0u, value, 0); }

RNNOPS_INLINE char* pinned(char* global) {
  const unsigned long long address = __cvta_generic_to_global(global);
  return static_cast<char*>(__cvta_global_to_generic(__shfl_xor_sync(~0u, address, 0)));
}

RNNOPS_INLINE float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

RNNOPS_INLINE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

RNNOPS_INLINE unsigned short to_float16(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

// From sm_80 up.
RNNOPS_INLINE unsigned short to_bfloat16(float x) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

RNNOPS_INLINE float from_float16(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

// Stores and loads that other blocks of a running grid see: they go through to the L2 cache.
RNNOPS_INLINE void store_visible(unsigned* at, unsigned bits) {
  asm volatile("st.relaxed.gpu.global.b32 [%0], %1;" ::"l"(at), "r"(bits));
}

RNNOPS_INLINE void store_visible(unsigned short* at, unsigned short bits) {
  asm volatile("st.relaxed.gpu.global.b16 [%0], %1;" ::"l"(at), "h"(bits));
}

RNNOPS_INLINE uint4 load_visible(const uint4* at) {
  uint4 v;
  asm volatile("ld.relaxed.gpu.global.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(at));
  return v;
}

// Called in each turn of a wait. A wait of many seconds is a fault, and must not hang the GPU.
RNNOPS_INLINE void keep_waiting(unsigned turns) {
  if (turns >> 27) __trap();
}

// One warp adds a 16x16 matrix times a 16x8 one to float32 sums, in the layout of PTX's mma.
// From sm_80 up.
template <bool Bfloat>
RNNOPS_INLINE void multiply_16x8x16(float (&sums)[4], uint4 a, unsigned b0, unsigned b1) {
#define RNNOPS_MMA(types)                                                             \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." types                         \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
  if constexpr (Bfloat) {
    RNNOPS_MMA("bf16.bf16");
  } else {
    RNNOPS_MMA("f16.f16");
  }
#undef RNNOPS_MMA
}

// The same for a 16x8 matrix of float16 times an 8x8 one, which is all that sm_75 has.
RNNOPS_INLINE void multiply_16x8x8(float (&sums)[4], unsigned a0, unsigned a1, unsigned b) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a0), "r"(a1), "r"(b));
}

// The blocks of a cluster write into each other's shared memory, and a mailbox in the receiver
// counts the bytes. Before sm_90 there are no clusters, and no plan asks for them.
#if __CUDA_ARCH__ >= 900
#define RNNOPS_CLUSTER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define RNNOPS_CLUSTER_ASM(...) __trap()
#endif

using Mailbox = unsigned long long;

RNNOPS_INLINE unsigned shared_address(const void* at) { return __cvta_generic_to_shared(at); }

RNNOPS_INLINE void sync_cluster() {
  RNNOPS_CLUSTER_ASM("barrier.cluster.arrive; barrier.cluster.wait;" :: : "memory");
}

RNNOPS_INLINE void open_mailbox(Mailbox* box) {
  RNNOPS_CLUSTER_ASM(
      "mbarrier.init.shared::cta.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(
          shared_address(box)) : "memory");
}

// One thread says how many bytes complete the mailbox's current delivery.
RNNOPS_INLINE void expect_bytes(Mailbox* box, int bytes) {
  RNNOPS_CLUSTER_ASM(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(box)),
      "r"(bytes) : "memory");
}

// Stores `v` at the place in block `rank` that corresponds to `at`, and tells that block's `box`.
RNNOPS_INLINE void send(int rank, uint4* at, uint4 v, Mailbox* box) {
  RNNOPS_CLUSTER_ASM(
      "{ .reg .b32 at, box; mapa.shared::cluster.u32 at, %0, %2;"
      "mapa.shared::cluster.u32 box, %1, %2;"
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [at], {%3, %4, %5, %6}, [box];"
      "}" ::"r"(shared_address(at)),
      "r"(shared_address(box)), "r"(rank), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w) : "memory");
}

RNNOPS_INLINE bool is_delivered(Mailbox* box, int delivery) {
  unsigned done = 1;
  RNNOPS_CLUSTER_ASM(
      "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; "
      "}" : "=r"(done) : "r"(shared_address(box)),
      "r"(delivery & 1) : "memory");
  return done;
}

}  // namespace rnnops::hardware
