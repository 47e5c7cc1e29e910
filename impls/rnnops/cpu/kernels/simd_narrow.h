// Vectors of bfloat16, int16 and bytes, and the target's best way to multiply each.
#pragma once

#include "simd.h"

namespace rnnops {

// Calls use(place, vector) for each vector of a row. The last one is filled up with zeros.
template <class Use>
RNNOPS_INLINE void each_of(const float* row, Index count, Use use) {
  Index i = 0;
  for (; i + lanes <= count; i += lanes) use(i, load(row + i));
  if (i < count) use(i, load(row + i, count - i));
}

// Brings all lanes together, by halves.
template <int Half = lanes / 2, class V, class Join, int... Lane>
RNNOPS_INLINE auto fold(V v, Join join, std::integer_sequence<int, Lane...> all) {
  if constexpr (Half == 0) {
    return v[0];
  } else {
    return fold<Half / 2>(join(v, V(shuffle<(Lane ^ Half)...>(Vec(v), Vec(v)))), join, all);
  }
}

template <class V>
RNNOPS_INLINE V larger(V a, V b) {
  return a > b ? a : b;
}

template <class V>
RNNOPS_INLINE auto largest(V v) {
  return fold(v, larger<V>, each_lane);
}

RNNOPS_INLINE float sum(Vec v) {
  return fold(v, [](Vec a, Vec b) { return a + b; }, each_lane);
}

// Each even lane plus the next, in both.
template <int... Lane>
RNNOPS_INLINE Vec sums_of_pairs(Vec v, std::integer_sequence<int, Lane...>) {
  return v + shuffle<(Lane ^ 1)...>(v, v);
}

using Halves = std::uint16_t __attribute__((vector_size(2 * lanes)));
using Bytes = std::uint8_t __attribute__((vector_size(lanes)));

// Stores the low byte of each lane, side by side.
RNNOPS_INLINE void store_bytes(void* to, Bits bits) {
#if defined(__AVX512F__)
  const __m128i bytes = _mm512_maskz_cvtepi32_epi8(-1, __m512i(bits));
#else
  // In one step, GCC would move the lanes one at a time.
  const Bytes bytes = __builtin_convertvector(__builtin_convertvector(bits, Halves), Bytes);
#endif
  std::memcpy(to, &bytes, sizeof bytes);
}

// Stores the low half of each lane, side by side.
RNNOPS_INLINE void store_halves(void* to, Bits bits) {
  const Halves halves = __builtin_convertvector(bits, Halves);
  std::memcpy(to, &halves, sizeof halves);
}

// The nearest bfloat16, as a float. Ties go to even.
RNNOPS_INLINE Vec nearest_bfloat16(Vec v) {
  const Bits bits = Bits(v), rounded = bits + 0x7FFF + (bits >> 16 & 1);
  return Vec((v == v ? rounded : Bits{} + 0x7FC00000) & 0xFFFF0000);
}

// The high half of each lane, with zeros below. In a `crowded` loop the mask stays in memory.
RNNOPS_INLINE Vec high_halves(Vec v, [[maybe_unused]] bool crowded) {
  static constexpr Bits mask = Bits{} + 0xFFFF0000;
#if defined(__AVX2__) && !defined(__AVX512F__)
  if (crowded) {
    asm("vpand %1, %0, %0" : "+x"(v) : "m"(mask));
    return v;
  }
#endif
  return Vec(Bits(v) & mask);
}

RNNOPS_INLINE void store_bfloat16(void* to, Vec v) {
#if defined(__AVX512BF16__)
  const auto halves = _mm512_cvtneps_pbh(v);
  std::memcpy(to, &halves, sizeof halves);
#else
  store_halves(to, Bits(nearest_bfloat16(v)) >> 16);
#endif
}

#if defined(__AVX512BF16__) || defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
#define RNNOPS_DOTS_BFLOAT16

// Adds the two products in each lane to its sum.
RNNOPS_INLINE Vec dot_bfloat16(Bits a, Bits b, Vec sums) {
#if defined(__AVX512BF16__)
  return _mm512_dpbf16_ps(sums, __m512bh(a), __m512bh(b));
#else
  return vbfdotq_f32(sums, bfloat16x8_t(a), bfloat16x8_t(b));
#endif
}
#endif

// Whether one instruction multiplies int16, or bytes, and adds the products to a sum.
#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && !defined(__AVX512F__))
constexpr bool dots_halves = true, dots_bytes = true;
#elif defined(__ARM_FEATURE_DOTPROD)
constexpr bool dots_halves = false, dots_bytes = true;
#else
constexpr bool dots_halves = false, dots_bytes = false;
#endif

// The sum of the two products of int16 in each lane.
RNNOPS_INLINE Ints multiply_halves(Bits a, Bits b) {
#if defined(__AVX512BW__)
  return Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX512F__)
  return (Ints(a << 16) >> 16) * (Ints(b << 16) >> 16) + (Ints(a) >> 16) * (Ints(b) >> 16);
#elif defined(__AVX2__)
  return Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#elif defined(__x86_64__)
  return Ints(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
  const int16x8_t c = int16x8_t(a), d = int16x8_t(b);
  return Ints(vpaddq_s32(vmull_s16(vget_low_s16(c), vget_low_s16(d)), vmull_high_s16(c, d)));
#endif
}

// Adds at once. Compilers would make all of a tile's products first, and spill them.
RNNOPS_INLINE Ints add_now(Ints sums, Ints products) {
#if defined(__AVX2__)
  asm volatile("vpaddd %1, %0, %0" : "+v"(sums) : "v"(products));
  return sums;
#else
  return sums + products;
#endif
}

// Adds the two products of int16 in each lane to its sum, exactly.
RNNOPS_INLINE Ints dot_halves(Bits inputs, Bits weights, Ints sums) {
#if defined(__AVX512VNNI__)
  // Through the intrinsic and its casts, GCC 12 keeps two copies of each sum, and spills them.
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
  return sums;
#elif defined(__AVXVNNI__) && !defined(__AVX512F__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
  return sums;
#else
  return add_now(sums, multiply_halves(inputs, weights));
#endif
}

// x86 multiplies unsigned bytes by signed ones, and Arm signed by signed.
#if defined(__x86_64__)
constexpr int least_input_byte = 0;
#else
constexpr int least_input_byte = -128;
#endif

// Without VNNI, x86 adds each two products in 16 bits, which saturate. They cannot if each even
// weight and the next add up to at most 128 in size.
#if defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))
constexpr bool pairs_of_bytes_saturate = !dots_bytes;
#else
constexpr bool pairs_of_bytes_saturate = false;
#endif

// Adds the four products in each lane to its sum, exactly. The weights are signed.
RNNOPS_INLINE Ints dot_bytes(Bits inputs, Bits weights, Ints sums) {
#if defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
  return sums;
#elif defined(__AVXVNNI__) && !defined(__AVX512F__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
  return sums;
#elif defined(__ARM_FEATURE_DOTPROD)
  return Ints(vdotq_s32(int32x4_t(sums), int8x16_t(inputs), int8x16_t(weights)));
#elif defined(__aarch64__)
  const int8x16_t a = int8x16_t(inputs), b = int8x16_t(weights);
  // Two products fit 16 bits, since no weight is -128.
  const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
  return Ints(vpadalq_s16(int32x4_t(sums), pairs));
#elif defined(__AVX512BW__)
  const Bits pairs = Bits(_mm512_maddubs_epi16(__m512i(inputs), __m512i(weights)));
  return dot_halves(pairs, Bits{} + 0x00010001, sums);
#elif defined(__AVX2__) && !defined(__AVX512F__)
  const Bits pairs = Bits(_mm256_maddubs_epi16(__m256i(inputs), __m256i(weights)));
  return dot_halves(pairs, Bits{} + 0x00010001, sums);
#else
  using Shorts = std::int16_t __attribute__((vector_size(4 * lanes)));
  sums = dot_halves(inputs & 0x00FF00FF, Bits(Shorts(weights << 8 & 0xFF00FF00) >> 8), sums);
  return dot_halves(inputs >> 8 & 0x00FF00FF, Bits(Shorts(weights) >> 8), sums);
#endif
}

}  // namespace rnnops
