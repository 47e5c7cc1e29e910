// The arithmetic of the products, of which a build has one.
//
// A word is 32 bits: one float, two bfloat16 or four int8. The tile multiplies words whatever they
// hold, so a precision is three functions: `narrow` makes words of a row of floats, `dot` adds
// their products to sums, and `widen` makes floats of the sums.
#pragma once

#include <algorithm>
#include <cfloat>

#include "simd_narrow.h"

namespace rnnops {

enum class Side { inputs, weights };

#if defined(RNNOPS_INT8)

constexpr Index per_word = 4;
// Two words follow a row. The first is its scale. The second is, for inputs, minus the code of
// zero, and for weights, the sum of their codes.
constexpr Index trailer = 2;

// The codes of weights are symmetric about zero. Those of inputs span just the row's own range,
// which gains a bit on one-sided rows. Zero is exact in both.
template <Side Of>
inline void narrow(const float* from, Index count, float* to) {
  // As integers, positive floats are in order of size, and so are negative ones; NaN comes last.
  constexpr std::uint32_t sign = 1u << 31, infinity = 0x7F800000;
  Ints positives{};
  Bits negatives = Bits{} + sign;
  for (Index i = 0; i < count; i += lanes) {
    const Vec v = load(from + i, count - i);
    positives = larger(positives, Ints(v)), negatives = larger(negatives, Bits(v));
  }
  const std::uint32_t above = largest(positives), below = largest(negatives) - sign;
  // An infinity counts as the largest float: it swamps its row, but makes no NaN.
  const auto finite = [&](std::uint32_t bits) {
    return __builtin_bit_cast(float, std::min<std::uint32_t>(bits, infinity - 1));
  };
  const float low = -finite(below), high = finite(above);
  const float step = Of == Side::inputs ? high * (1 / 255.0f) - low * (1 / 255.0f)
                                        : std::max(high, -low) * (1 / 127.0f);
  const float scale = std::max(step, FLT_MIN), inverse = 1 / scale;
  // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
  constexpr float rounder = 12582912.0f;
  constexpr float least = rounder + (Of == Side::inputs ? least_input_byte : -127);
  constexpr float most = least + (Of == Side::inputs ? 255 : 254);
  const float zero = Of == Side::inputs ? least - low * inverse : rounder;
  Vec total{};
  for (Index i = 0; i < count; i += lanes) {
    const Vec exact = multiply_add(load(from + i, count - i), broadcast(inverse), broadcast(zero));
    const Vec codes = at_most(at_least(exact, least), most);
    store_bytes(to + i / per_word, Bits(codes));
    if (Of == Side::weights) total += codes - rounder;
  }
  float* const end = to + (count + per_word - 1) / per_word;
  end[0] = std::max(above, below) > infinity ? __builtin_nanf("") : scale;
  end[1] = Of == Side::inputs ? rounder - zero : sum(total);
}

using Sums = Ints;

RNNOPS_INLINE Sums dot(Vec inputs, Vec weights, Sums sums) {
  return dot_bytes(Bits(inputs), Bits(weights), sums);
}

// `inputs` and `weights` are the trailers; the words of the second lie `gap` vectors apart.
RNNOPS_INLINE Vec widen(Sums sums, const float* inputs, const Vec* weights, Index gap) {
  const Vec codes = __builtin_convertvector(sums, Vec);
  return multiply_add(broadcast(inputs[1]), weights[gap], codes) * (weights[0] * inputs[0]);
}

#else

constexpr Index trailer = 0;

using Sums = Vec;

RNNOPS_INLINE Vec widen(Vec sums, const float*, const Vec*, Index) { return sums; }

#if defined(RNNOPS_BFLOAT16)

constexpr Index per_word = 2;

template <Side>
inline void narrow(const float* from, Index count, float* to) {
  for (Index i = 0; i < count; i += lanes) {
    store_bfloat16(to + i / per_word, load(from + i, count - i));
  }
}

RNNOPS_INLINE Vec dot(Vec inputs, Vec weights, Vec sums) {
  return dot_bfloat16(Bits(inputs), Bits(weights), sums);
}

#else

constexpr Index per_word = 1;

template <Side>
void narrow(const float*, Index, float*);  // floats are used where they lie

RNNOPS_INLINE Vec dot(Vec inputs, Vec weights, Vec sums) {
  return multiply_add(inputs, weights, sums);
}

#endif
#endif

constexpr bool narrows = per_word > 1;

constexpr Index words_for(Index floats) { return (floats + per_word - 1) / per_word; }

// The room that `narrow` needs for a row: it writes whole vectors.
constexpr Index narrowed_vectors(Index floats) {
  return narrows ? vectors_for(vectors_for(floats) * lanes / per_word + trailer) : 0;
}

}  // namespace rnnops
