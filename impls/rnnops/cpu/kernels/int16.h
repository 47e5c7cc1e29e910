// The int16 precision. See precision.h.
//
// A row's codes have a Euclidean length below the square root of 2^31. By the Cauchy-Schwarz
// inequality, no sum of products of two rows can then overflow, whatever they hold.
#pragma once

#include "fixed_point.h"
#include "precision.h"

namespace rnnops {

// One word follows a row: its scale.
constexpr Format format{2, 1, 1, !dots_halves};

// The root is 46,340.95. The rest covers the error of a float32 sum of up to 2^16 squares.
constexpr float longest_codes = 46300, largest_code = 32767;

RNNOPS_INLINE float root(float x) { return square_root(broadcast(x))[0]; }

RNNOPS_INLINE Vec finite(Vec v) { return v == v ? at_most(at_least(v, -FLT_MAX), FLT_MAX) : Vec{}; }

// A row's length in this unit, for one whose squares would overflow or vanish.
RNNOPS_OUTLINE inline float length_in(float unit, const float* from, Index count) {
  Vec squares{};
  each_of(from, count, [&](Index, Vec v) {
    v = finite(v) / unit;
    squares = multiply_add(v, v, squares);
  });
  return root(sum(squares));
}

template <Side>
RNNOPS_INLINE Scale measure(const float* from, Index count) {
  // Rounding moves each code by up to a half, and so the length by up to half the root of `count`.
  const float per_length = 1 / (longest_codes - 0.5f * root(count));
  Ints sizes{};
  Vec squares[2] = {};  // taking turns, which halves the chain
  each_of(from, count, [&](Index, Vec v) RNNOPS_INLINED {
    sizes = larger(sizes, size_bits(v));
    squares[0] = std::exchange(squares[1], multiply_add(v, v, squares[0]));
  });
  const std::uint32_t top_bits = largest(sizes);
  const float top = finite_size(top_bits);
  float step = root(sum(squares[0] + squares[1])) * per_length;
  if (top_bits && !(top > 0x1p-40f && top < 0x1p40f)) {
    const float unit = top > 1 ? 0x1p80f : 0x1p-80f;
    step = length_in(unit, from, count) * per_length * unit;
  }
  return {std::max(top * (1 / largest_code), step), top_bits};
}

template <Side>
RNNOPS_INLINE void encode(const float* from, Index count, Scale scale, float* to) {
  each_of(from, count, [&](Index i, Vec v) RNNOPS_INLINED {
    if (__builtin_expect(scale.top_bits >= infinity_bits, false)) v = finite(v);
    store_halves(to + i / 2, Bits(multiply_add(v, broadcast(scale.inverse), broadcast(rounder))));
  });
  to[(count + 1) / 2] = scale.step_or_nan();
}

RNNOPS_INLINE Sums dot(Vec inputs, Vec weights, Sums sums) {
  return dot_halves(Bits(inputs), Bits(weights), sums);
}

// `inputs` and `weights` are the trailers. The product of two small scales could vanish.
RNNOPS_INLINE Vec widen(Sums sums, const float* inputs, const Vec* weights, Index) {
  return __builtin_convertvector(sums, Vec) * weights[0] * inputs[0];
}

}  // namespace rnnops
