// The target's vector of floats. Only this file and simd_narrow.h depend on the instruction set.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "the CPU kernels need x86-64 or 64-bit Arm"
#endif

#if defined(__SANITIZE_ADDRESS__)  // it would instrument every copy, and build far longer
#define RNNOPS_INLINED
#define RNNOPS_FLAT
#else
#define RNNOPS_INLINED __attribute__((always_inline))
#define RNNOPS_FLAT [[gnu::flatten]]
#endif
#define RNNOPS_INLINE inline RNNOPS_INLINED

#define RNNOPS_OUTLINE __attribute__((noinline))

// A loop that leaves its arrays in registers. A template with a lambda takes far longer to compile.
#define RNNOPS_EACH(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < count; ++i)

namespace rnnops {

using Index = std::int64_t;

#if defined(__AVX512F__)
constexpr int lanes = 16, registers = 32;
#elif defined(__AVX2__)
constexpr int lanes = 8, registers = 16;
#elif defined(__aarch64__)
constexpr int lanes = 4, registers = 32;
#else
constexpr int lanes = 4, registers = 16;
#endif

using Vec = float __attribute__((vector_size(4 * lanes)));
using Bits = std::uint32_t __attribute__((vector_size(4 * lanes)));
using Ints = std::int32_t __attribute__((vector_size(4 * lanes)));  // what a comparison gives

constexpr Index vectors_for(Index floats) { return (floats + lanes - 1) / lanes; }

RNNOPS_INLINE Vec broadcast(float value) { return value - Vec{}; }

// The bits as they are: they may hold no float.
RNNOPS_INLINE Vec broadcast_word(const float* from) {
  std::uint32_t word;
  std::memcpy(&word, from, sizeof word);
  return Vec(word + Bits{});
}

RNNOPS_INLINE Vec load(const float* from) {
  Vec v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

RNNOPS_INLINE void store(float* to, Vec v) { std::memcpy(to, &v, sizeof v); }

// These two touch no more than `count` floats, at least 1. The missing lanes load as zeros.
RNNOPS_INLINE Vec load(const float* from, Index count) {
  if (count >= lanes) return load(from);
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
#elif defined(__AVX2__)
  return _mm256_maskload_ps(from, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < int(count)));
#else
  Vec v{};
  std::memcpy(&v, from, count * sizeof(float));
  return v;
#endif
}

RNNOPS_INLINE void store(float* to, Vec v, Index count) {
  if (count >= lanes) return store(to, v);
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, (1u << count) - 1, v);
#elif defined(__AVX2__)
  _mm256_maskstore_ps(to, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < int(count)), v);
#else
  std::memcpy(to, &v, count * sizeof(float));
#endif
}

// Both give x when it is NaN.
RNNOPS_INLINE Vec at_least(Vec x, float low) {
#if defined(__AVX512F__)
  return _mm512_maskz_max_ps(-1, broadcast(low), x);
#elif defined(__AVX2__)
  return _mm256_max_ps(broadcast(low), x);
#else
  return x < low ? broadcast(low) : x;
#endif
}

RNNOPS_INLINE Vec at_most(Vec x, float high) {
#if defined(__AVX512F__)
  return _mm512_maskz_min_ps(-1, broadcast(high), x);
#elif defined(__AVX2__)
  return _mm256_min_ps(broadcast(high), x);
#else
  return x > high ? broadcast(high) : x;
#endif
}

RNNOPS_INLINE Vec square_root(Vec x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(-1, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#elif defined(__x86_64__)
  return _mm_sqrt_ps(x);
#else
  return vsqrtq_f32(x);
#endif
}

#if defined(__FMA__) || defined(__AVX512F__) || defined(__aarch64__)
constexpr bool has_fma = true;
#else
constexpr bool has_fma = false;
#endif

// The build lets the compiler fuse nothing else. It would do so in some copies of an expression
// and not in others, and results would then depend on how the work was split.
RNNOPS_INLINE Vec multiply_add(Vec a, Vec b, Vec c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__) && defined(__FMA__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__FMA__)
  return _mm_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

// Given two of these in a row, GCC moves the sum from register to register, and spills others.
RNNOPS_INLINE Vec multiply_add_in_place(Vec a, Vec b, Vec sum) {
#if defined(__FMA__) && !defined(__AVX512F__)
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  return sum;
#else
  return multiply_add(a, b, sum);
#endif
}

// Stops the compiler from loading the value again at each use, which GCC finds worthwhile.
RNNOPS_INLINE Vec in_register(Vec v) {
#if defined(__x86_64__) && !defined(__clang__)
  asm("" : "+v"(v));
#endif
  return v;
}

// The same address, but what lies there is loaded again, and not kept in a register.
template <class T>
RNNOPS_INLINE T* afresh(T* address) {
  asm volatile("" : "+r"(address));
  return address;
}

// Keeps the order in which values are computed. GCC would finish one chain and then start the next.
RNNOPS_INLINE Vec in_order(Vec v) {
#if defined(__x86_64__) && !defined(__clang__)
  asm volatile("" : "+v"(v));
#endif
  return v;
}

constexpr auto each_lane = std::make_integer_sequence<int, lanes>{};

// The lanes of b follow those of a.
template <int... Lane>
RNNOPS_INLINE Vec shuffle(Vec a, Vec b) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Lane...);
#else
  return __builtin_shuffle(a, b, Bits{Lane...});
#endif
}

// Deals out runs of `Unit` lanes from a and b in turn, from one half of each `Group` of lanes.
template <int Half, int Unit, int Group, int... Lane>
RNNOPS_INLINE Vec interleave(Vec a, Vec b, std::integer_sequence<int, Lane...>) {
  return shuffle<(Lane / Group * Group + Half * Group / 2 + Lane % Group / (2 * Unit) * Unit +
                  Lane % Unit + Lane / Unit % 2 * lanes)...>(a, b);
}

// Transposes the runs of `Unit` lanes within each `Group`, between vectors that lie `Unit` apart.
template <int Unit, int Group>
RNNOPS_INLINE void transpose_runs(Vec (&square)[lanes]) {
  RNNOPS_EACH(round, __builtin_ctz(Group / Unit)) {
    Vec next[lanes];
    RNNOPS_EACH(pair, lanes / 2) {
      const int group = pair / (Group / 2) * Group, i = pair % (Group / 2);
      const Vec a = square[group + i], b = square[group + i + Group / 2];
      const int to = group + i / Unit * 2 * Unit + i % Unit;
      next[to] = interleave<0, Unit, Group>(a, b, each_lane);
      next[to + Unit] = interleave<1, Unit, Group>(a, b, each_lane);
    }
    RNNOPS_EACH(i, lanes) square[i] = next[i];
  }
}

// First within 128 bits, where shuffles are cheapest.
RNNOPS_INLINE void transpose(Vec (&square)[lanes]) {
  transpose_runs<1, 4>(square);
  transpose_runs<4, lanes>(square);
}

// While it lives, this thread rounds to nearest, traps nothing and flushes denormals, which are
// slow. Every thread then computes alike, whatever mode the caller was in.
class FloatMode {
 public:
  FloatMode() : found_(get()) { set(flushing); }
  ~FloatMode() { set(found_); }
  FloatMode(const FloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t flushing = 0x9FC0;
  static std::uint64_t get() { return _mm_getcsr(); }
  static void set(std::uint64_t mode) { _mm_setcsr(mode); }
#else
  static constexpr std::uint64_t flushing = 1 << 24;
  static std::uint64_t get() {
    std::uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#endif
  std::uint64_t found_;
};

// One turn of a spin loop.
RNNOPS_INLINE void relax() {
#if defined(__x86_64__)
  _mm_pause();
#else
  asm volatile("isb");
#endif
}

}  // namespace rnnops
