// Vectors of bfloat16 and of bytes: by the target's dot-product instructions, or else by hand.
#pragma once

#include "simd.h"

namespace rnnops {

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

// Rounds to nearest, and ties to even.
RNNOPS_INLINE void store_bfloat16(void* to, Vec v) {
#if defined(__AVX512BF16__)
  const auto halves = _mm512_cvtneps_pbh(v);
#else
  const Bits bits = Bits(v), rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  const Halves halves = __builtin_convertvector(v == v ? rounded : Bits{} + 0x7FC0, Halves);
#endif
  std::memcpy(to, &halves, sizeof halves);
}

// Adds the two products in each lane to its sum.
RNNOPS_INLINE Vec dot_bfloat16(Bits a, Bits b, Vec sums) {
#if defined(__AVX512BF16__)
  return _mm512_dpbf16_ps(sums, __m512bh(a), __m512bh(b));
#elif defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
  return vbfdotq_f32(sums, bfloat16x8_t(a), bfloat16x8_t(b));
#else
  sums = multiply_add(Vec(a & 0xFFFF0000), Vec(b & 0xFFFF0000), sums);
  return multiply_add(Vec(a << 16), Vec(b << 16), sums);
#endif
}

// x86 multiplies unsigned bytes by signed ones, and Arm signed by signed.
#if defined(__x86_64__)
constexpr int least_input_byte = 0;
#else
constexpr int least_input_byte = -128;
#endif

// Adds the four products in each lane to its sum, exactly. The weights are signed.
RNNOPS_INLINE Ints dot_bytes(Bits inputs, Bits weights, Ints sums) {
#if defined(__AVX512VNNI__)
  // Through the intrinsic and its casts, GCC 12 keeps two copies of each sum, and spills them.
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
#else
  // In 16 bits, since the instruction that multiplies bytes saturates.
  using Shorts = std::int16_t __attribute__((vector_size(4 * lanes)));
  const auto pairs = [](Bits a, Shorts b) {
#if defined(__AVX512BW__)
    return Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX512F__)
    return Ints(a & 0xFFFF) * (Ints(Bits(b) << 16) >> 16) + Ints(a >> 16) * (Ints(b) >> 16);
#elif defined(__AVX2__)
    return Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#else
    return Ints(_mm_madd_epi16(__m128i(a), __m128i(b)));
#endif
  };
  return sums + pairs(inputs & 0x00FF00FF, Shorts(weights << 8 & 0xFF00FF00) >> 8) +
         pairs(inputs >> 8 & 0x00FF00FF, Shorts(weights) >> 8);
#endif
}

}  // namespace rnnops
