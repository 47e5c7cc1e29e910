// CUDA's language and hardware as plain C++. It takes the place of the kernels' intrinsics.cuh.
#pragma once

#include "threads.h"

#define RNNOPS_INLINE inline
#define RNNOPS_OUTLINE inline
#define RNNOPS_KERNEL(max_threads)                 \
  extern "C" const int thread_limit = max_threads; \
  static void
#define RNNOPS_ARGUMENT(Type) const Type&

#define expf __builtin_expf
#define expm1f __builtin_expm1f
#define fabsf __builtin_fabsf
#define floorf __builtin_floorf
#define log1pf __builtin_log1pf
#define logf __builtin_logf
#define sqrtf __builtin_sqrtf
#define memcpy __builtin_memcpy

struct alignas(16) float4 {
  float x, y, z, w;
};

template <class T>
T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline void __syncthreads() { emulator::meet(emulator::Scope::block); }

namespace rnnops::hardware {

constexpr int arch = RNNOPS_ARCH;

using emulator::expect_bytes;
using emulator::from_float16;
using emulator::is_delivered;
using emulator::keep_waiting;
using emulator::load_visible;
using emulator::Mailbox;
using emulator::open_mailbox;
using emulator::send;
using emulator::shared_memory;
using emulator::to_float16;

inline int pinned(int value) { return value; }
inline char* pinned(char* global) { return global; }
inline float exp2(float x) { return __builtin_exp2f(x); }
inline float reciprocal(float x) { return 1 / x; }
inline void sync_cluster() { emulator::meet(emulator::Scope::cluster); }

// An instruction that the GPU lacks would not be assembled.
inline unsigned short to_bfloat16(float x) {
  if (arch < 80) __builtin_trap();
  return emulator::to_bfloat16(x);
}

template <class Bits>
void store_visible(Bits* at, Bits bits) {
  *at = bits;
}

template <bool Bfloat>
void multiply_16x8x16(float (&sums)[4], uint4 a, unsigned b0, unsigned b1) {
  if (arch < 80) __builtin_trap();
  emulator::multiply(Bfloat, sums, a, b0, b1);
}

// The PTX manual lays these fragments out as the first half of the depth of the larger ones.
inline void multiply_16x8x8(float (&sums)[4], unsigned a0, unsigned a1, unsigned b) {
  emulator::multiply(false, sums, {a0, a1, 0, 0}, b, 0);
}

}  // namespace rnnops::hardware
