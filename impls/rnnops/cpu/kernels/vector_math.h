// The functions that cells/activations.h asks for, on vectors. Each passes NaN on.
#pragma once

#include "simd.h"

namespace rnnops {

// Two vectors, computed in step. A cell's equations are one long chain, and a core cannot look far
// enough ahead to overlap one pass through them with the next.
struct Pair {
  Vec first, second;

  Pair() = default;
  RNNOPS_INLINE Pair(Vec a, Vec b) : first(a), second(b) {}
  RNNOPS_INLINE Pair(float value) : Pair(broadcast(value), broadcast(value)) {}
};

RNNOPS_INLINE Pair operator-(Pair a) { return {-a.first, -a.second}; }
RNNOPS_INLINE Pair operator+(Pair a, Pair b) { return {a.first + b.first, a.second + b.second}; }
RNNOPS_INLINE Pair operator-(Pair a, Pair b) { return {a.first - b.first, a.second - b.second}; }
RNNOPS_INLINE Pair operator*(Pair a, Pair b) { return {a.first * b.first, a.second * b.second}; }
RNNOPS_INLINE Pair operator/(Pair a, Pair b) { return {a.first / b.first, a.second / b.second}; }
RNNOPS_INLINE Pair& operator+=(Pair& a, Pair b) { return a = a + b; }
RNNOPS_INLINE Pair& operator*=(Pair& a, Pair b) { return a = a * b; }

RNNOPS_INLINE Pair multiply_add(Pair a, Pair b, Pair c) {
  return {in_order(multiply_add(a.first, b.first, c.first)),
          in_order(multiply_add(a.second, b.second, c.second))};
}
RNNOPS_INLINE Pair at_least(Pair x, float low) {
  return {at_least(x.first, low), at_least(x.second, low)};
}
RNNOPS_INLINE Pair at_most(Pair x, float high) {
  return {at_most(x.first, high), at_most(x.second, high)};
}

// The float whose exponent field is the low bits of x.
RNNOPS_INLINE Vec to_exponent(Vec x) { return Vec(Bits(x) << 23); }
RNNOPS_INLINE Pair to_exponent(Pair x) { return {to_exponent(x.first), to_exponent(x.second)}; }

}  // namespace rnnops

namespace rnnops::math {

// a * b + c, where b and c may be constants.
template <class V, class B, class C>
RNNOPS_INLINE V fused(V a, B b, C c) {
  return multiply_add(a, b - V{}, c - V{});
}

// exp(x) = scale * (1 + fraction), with scale a power of two.
template <class V>
struct Exponential {
  V scale, fraction;

  RNNOPS_INLINE explicit Exponential(V x) {
    x = at_most(at_least(x, -87.0f), 88.0f);
    // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits, here with the
    // exponent's bias.
    constexpr float rounder = 12582912.0f + 127.0f;
    const V rounded = fused(x, 1.44269504f, rounder), n = rounded - rounder;
    // Without a fused product, ln 2 comes in two parts, of which the first multiplies exactly.
    const V r =
        has_fma ? fused(n, -0.693147181f, x) : fused(n, 2.12194440e-4f, fused(n, -0.693359375f, x));
    // A minimax fit to expm1(r) for |r| <= ln(2) / 2, paired up so that the chain is short.
    const V r2 = r * r, head = fused(r2, fused(r, 0.166665435f, 0.499999982f), r);
    const V tail = fused(r2, 0.0013882518f, fused(r, 0.00836653816f, 0.0416672004f));
    fraction = fused(r2 * r2, tail, head);
    scale = to_exponent(rounded);
  }

  RNNOPS_INLINE V plus(float constant) const { return fused(scale, fraction, scale + constant); }
};

template <class V>
RNNOPS_INLINE V exp(V x) {
  return Exponential(x).plus(0.0f);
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

RNNOPS_INLINE Vec abs(Vec x) { return Vec(Bits(x) & 0x7FFFFFFFu); }

RNNOPS_INLINE Vec log1p(Vec x) {
  for (int i = 0; i < lanes; ++i) x[i] = __builtin_log1pf(x[i]);
  return x;
}

RNNOPS_INLINE Vec floor(Vec x) {
  for (int i = 0; i < lanes; ++i) x[i] = __builtin_floorf(x[i]);
  return x;
}

}  // namespace rnnops::math
