// The precisions whose sums are floats: float32 and bfloat16. See precision.h.
#pragma once

#include "precision.h"

namespace rnnops {

using Sums = Vec;

RNNOPS_INLINE Vec widen(Vec sums, const float*, const Vec*, Index) { return sums; }

#if !defined(RNNOPS_BFLOAT16)
constexpr Format format{1};
#elif defined(RNNOPS_DOTS_BFLOAT16)
constexpr Format format{2};
#else
// The products are those of floats. Inputs are rounded but stay floats, and a tile unpacks each
// word of weights once for all of its rows.
constexpr Format format{2, 0, 2, 1, 2};
#endif

struct Scale {};

template <Side>
RNNOPS_INLINE Scale measure(const float*, Index) {
  return {};
}

// Only for bfloat16: float32 is used where it lies.
template <Side Of>
RNNOPS_INLINE void encode(const float* from, Index count, Scale, float* to) {
  each_of(from, count, [&](Index i, Vec v) RNNOPS_INLINED {
    const bool stays_float = Of == Side::inputs && format.parts == 2;
    stays_float ? store(to + i, nearest_bfloat16(v)) : store_bfloat16(to + i / 2, v);
  });
}

RNNOPS_INLINE Vec dot(Vec inputs, Vec weights, Vec sums) {
#if defined(RNNOPS_BFLOAT16) && defined(RNNOPS_DOTS_BFLOAT16)
  return dot_bfloat16(Bits(inputs), Bits(weights), sums);
#else
  return format.parts > 1 ? multiply_add_in_place(inputs, weights, sums)
                          : multiply_add(inputs, weights, sums);
#endif
}

}  // namespace rnnops
