// The functions that cells/activations.h asks for, on vectors. Each passes NaN on.
#pragma once

#include "simd.h"

namespace rnnops::math {

// exp(x) = scale * (1 + fraction), with scale a power of two.
struct Exponential {
  Vec scale, fraction;
};

RNNOPS_INLINE Exponential exponential(Vec x) {
  x = at_most(at_least(x, -87.0f), 88.0f);
  // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits, here with the
  // exponent's bias.
  constexpr float rounder = 12582912.0f + 127.0f;
  const Vec rounded = x * 1.44269504f + rounder, n = rounded - rounder;
#if defined(__FMA__) || defined(__aarch64__)
  const Vec r = multiply_add(n, broadcast(-0.693147181f), x);
#else
  const Vec r = (x - n * 0.693359375f) + n * 2.12194440e-4f;  // the first product is exact
#endif
  // A minimax fit to expm1(r) for |r| <= ln(2) / 2, paired up so that the chain is short.
  const Vec r2 = r * r;
  const Vec low = 0.499999982f + 0.166665435f * r, high = 0.0416672004f + 0.00836653816f * r;
  const Vec head = multiply_add(r2, low, r), tail = high + 0.0013882518f * r2;
  return {Vec(Bits(rounded) << 23), multiply_add(r2 * r2, tail, head)};
}

RNNOPS_INLINE Vec exp(Vec x) {
  const Exponential e = exponential(x);
  return e.scale * e.fraction + e.scale;
}

RNNOPS_INLINE Vec expm1(Vec x) {
  const Exponential e = exponential(x);
  return e.scale * e.fraction + (e.scale - 1.0f);
}

RNNOPS_INLINE Vec sigmoid(Vec x) {
  const Exponential e = exponential(-x);
  return 1.0f / (e.scale * e.fraction + (e.scale + 1.0f));
}

// Through expm1, so that small arguments keep their relative accuracy.
RNNOPS_INLINE Vec tanh(Vec x) {
  const Exponential e = exponential(x + x);
  return (e.scale * e.fraction + (e.scale - 1.0f)) / (e.scale * e.fraction + (e.scale + 1.0f));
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
