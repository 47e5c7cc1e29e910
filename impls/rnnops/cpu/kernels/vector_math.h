// The functions that the cells ask for, on a Vec or a Pair. Each passes NaN on.
#pragma once

#include "pair.h"

namespace rnnops::math {

// a * b + c, where b and c may be constants.
template <class V, class B, class C>
RNNOPS_INLINE V fused(V a, B b, C c) {
  return multiply_add(a, b - V{}, c - V{});
}

template <class V>
RNNOPS_INLINE V abs(V x) {
  return each_vector(x, [](Vec v) RNNOPS_INLINED { return Vec(Bits(v) & 0x7FFFFFFFu); });
}

template <class V>
RNNOPS_INLINE V sqrt(V x) {
  return each_vector(x, [](Vec v) RNNOPS_INLINED { return square_root(v); });
}

// exp(x) / 2^Halvings = scale * (1 + fraction), with scale a power of two. An x outside the limits
// counts as the nearer one.
template <class V, int Halvings = 0>
struct Exponential {
  V scale, fraction;

  RNNOPS_INLINE explicit Exponential(V x, float low = -87.0f, float high = 88.0f) {
    x = at_most(at_least(x, low), high);
    // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits, here with the
    // exponent's bias.
    constexpr float rounder = 12582912.0f + (127 - Halvings);
    const V rounded = fused(x, 1.44269504f, rounder), n = rounded - rounder;
    // Without a fused product, ln 2 comes in two parts, of which the first multiplies exactly.
    const V r =
        has_fma ? fused(n, -0.693147181f, x) : fused(n, 2.12194440e-4f, fused(n, -0.693359375f, x));
    // A minimax fit to expm1(r) for |r| <= ln(2) / 2, paired up so that the chain is short.
    const V r2 = r * r, head = fused(r2, fused(r, 0.166665435f, 0.499999982f), r);
    const V tail = fused(r2, 0.0013882518f, fused(r, 0.00836653816f, 0.0416672004f));
    fraction = fused(r2 * r2, tail, head);
    scale = each_vector(rounded, [](Vec v) RNNOPS_INLINED { return Vec(Bits(v) << 23); });
  }

  RNNOPS_INLINE V plus(float constant) const { return fused(scale, fraction, scale + constant); }
};

// By way of its half, since the largest results need a scale of 2^128. At the limits, the scale is
// zero and the doubling overflows.
template <class V>
RNNOPS_INLINE V exp(V x) {
  const Exponential<V, 1> e(x, -87.5f, 89.0f);
  const V half = fused(e.scale, e.fraction, e.scale);
  return half + half;
}

template <class V>
RNNOPS_INLINE V expm1(V x) {
  return Exponential(x).plus(-1.0f);
}

template <class V>
RNNOPS_INLINE V sigmoid(V x) {
  return 1.0f / Exponential(-x).plus(1.0f);
}

// Through expm1, so that small arguments keep their relative accuracy.
template <class V>
RNNOPS_INLINE V tanh(V x) {
  const Exponential e(x + x);
  return e.plus(-1.0f) / e.plus(1.0f);
}

// Only for x from -1/2 to 1. It is 2 atanh(s), where s = x / (2 + x), and 2 s = x - s x.
template <class V>
RNNOPS_INLINE V log1p(V x) {
  const V s = x / (2.0f + x), z = s * s;
  // A minimax fit to (2 atanh(s) - 2 s) / s^3 for |s| <= 1/3.
  const V fit =
      fused(z * z, fused(z, 0.280119948f, 0.280018038f), fused(z, 0.400215273f, 0.666664163f));
  return fused(s, fused(z, fit, -x), x);
}

RNNOPS_INLINE Vec log(Vec x) {
  // x = 2^n m, with m between the square roots of 1/2 and 2.
  constexpr std::uint32_t least = 0x3F3504F3;
  const Bits above = Bits(x) - least;
  const Vec n = __builtin_convertvector(Ints(above) >> 23, Vec),
            m = Vec((above & 0x7FFFFF) + least);
  const Vec ordinary = fused(n, 0.693359375f, fused(n, -2.12194440e-4f, log1p(m - 1.0f)));
  const Vec infinity = broadcast(__builtin_inff()), not_a_number = broadcast(__builtin_nanf(""));
  return x > 0.0f ? (x < infinity ? ordinary : x) : (x == 0.0f ? -infinity : not_a_number);
}

RNNOPS_INLINE Pair log(Pair x) { return {log(x.first), log(x.second)}; }

RNNOPS_INLINE Vec floor(Vec x) {
  for (int i = 0; i < lanes; ++i) x[i] = __builtin_floorf(x[i]);
  return x;
}

}  // namespace rnnops::math
