// The arithmetic of the products, of which a build has one.
//
// A word is 32 bits: one float, two bfloat16 or int16, or four int8. The tile multiplies words
// whatever they hold, so a precision is a `Format` and four functions: `measure` finds a row's
// scale, `encode` makes words of its floats, `dot` adds their products to sums, and `widen` makes
// floats of the sums.
#pragma once

#include <algorithm>

#include "simd_narrow.h"
#include "views.h"

namespace rnnops {

enum class Side { inputs, weights };

struct Format {
  Index per_word;           // weights
  Index trailer = 0;        // words that follow a row, for `widen`
  int multiplications = 1;  // the instructions that a word takes on the multipliers
  int spare = 0;            // registers that the tile has to leave
  // With two parts, a word of weights is unpacked twice, and meets two words of inputs.
  int parts = 1;
};

}  // namespace rnnops

#if defined(RNNOPS_INT8)
#include "int8.h"
#elif defined(RNNOPS_INT16)
#include "int16.h"
#else
#include "floating.h"
#endif

namespace rnnops {

constexpr Index per_word = format.per_word, trailer = format.trailer;
constexpr bool narrows = per_word > 1;

// Only bfloat16 has parts. A float is its own two high bytes, with zeros below.
RNNOPS_INLINE Vec unpack(Vec weights, int part, bool crowded) {
  if constexpr (format.parts == 1) return weights;
  return part ? high_halves(weights, crowded) : Vec(Bits(weights) << 16);
}

// One word of inputs times several vectors of weights.
template <int Count>
RNNOPS_INLINE void dot_each(Vec inputs, const Vec (&weights)[Count], Sums (&sums)[Count]) {
#if defined(RNNOPS_INT16)
  // Runs of multiplications and of additions spread better over a core's units than turns do.
  if constexpr (!dots_halves && Count <= 3) {
    Vec products[Count];
    RNNOPS_EACH(s, Count)
    products[s] = in_order(Vec(multiply_halves(Bits(inputs), Bits(weights[s]))));
    RNNOPS_EACH(s, Count) sums[s] = add_now(sums[s], Ints(products[s]));
    return;
  }
#endif
  RNNOPS_EACH(s, Count) sums[s] = dot(inputs, weights[s], sums[s]);
}

constexpr Index words_for(Index floats) { return (floats + per_word - 1) / per_word; }

// A few rows are measured before any is encoded, so that their long chains overlap.
template <Side Of>
RNNOPS_OUTLINE void narrow(Rows from, Index rows, Index floats, Rows to) {
  constexpr Index together = 8;
  for (Index first = 0; first < rows; first += together) {
    const Index count = std::min(rows - first, together);
    Scale scales[together];
    for (Index r = 0; r < count; ++r) scales[r] = measure<Of>(from[first + r], floats);
    for (Index r = 0; r < count; ++r) encode<Of>(from[first + r], floats, scales[r], to[first + r]);
  }
}

// The room that `narrow` needs for a row: it writes whole vectors.
constexpr Index narrowed_vectors(Index floats) {
  const Index words = vectors_for(floats) * lanes / per_word * format.parts;
  return narrows ? vectors_for(words + trailer) : 0;
}

}  // namespace rnnops
