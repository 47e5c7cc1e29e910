// The int8 precision. See precision.h.
#pragma once

#include "fixed_point.h"
#include "precision.h"

namespace rnnops {

// Two words follow a row. The first is its scale. The second is, for inputs, minus the code of
// zero, and for weights, the sum of their codes.
constexpr Format format = dots_bytes ? Format{4, 2} : Format{4, 2, 2, 2};

// The codes of weights are symmetric about zero. Those of inputs span just the row's own range,
// which gains a bit on one-sided rows. Zero is exact in both.
template <Side Of>
RNNOPS_INLINE Scale measure(const float* from, Index count) {
  Ints positives{};
  Bits negatives = Bits{} + sign_bit;
  Ints half_pairs{};
  each_of(from, count, [&](Index, Vec v) RNNOPS_INLINED {
    positives = larger(positives, Ints(v)), negatives = larger(negatives, Bits(v));
    if (Of == Side::weights && pairs_of_bytes_saturate) {
      half_pairs = larger(half_pairs, size_bits(sums_of_pairs(v * 0.5f, each_lane)));
    }
  });
  const std::uint32_t above = largest(positives), below = largest(negatives) - sign_bit;
  const float low = -finite_size(below), high = finite_size(above);
  // A pair that adds up to 127 may round to 128, which is still safe.
  const float step = Of == Side::inputs ? high * (1 / 255.0f) - low * (1 / 255.0f)
                                        : std::max(std::max(high, -low) * (1 / 127.0f),
                                                   finite_size(largest(half_pairs)) * (2 / 127.0f));
  return {step, std::max(above, below), low};
}

template <Side Of>
RNNOPS_INLINE void encode(const float* from, Index count, Scale scale, float* to) {
  const float inverse = scale.inverse;
  constexpr float least = rounder + (Of == Side::inputs ? least_input_byte : -127);
  constexpr float most = least + (Of == Side::inputs ? 255 : 254);
  const float zero = Of == Side::inputs ? least - scale.low * inverse : rounder;
  Vec total{};
  each_of(from, count, [&](Index i, Vec v) RNNOPS_INLINED {
    const Vec exact = multiply_add(v, broadcast(inverse), broadcast(zero));
    const Vec codes = at_most(at_least(exact, least), most);
    store_bytes(to + i / format.per_word, Bits(codes));
    if (Of == Side::weights) total += codes - rounder;
  });
  float* const end = to + (count + format.per_word - 1) / format.per_word;
  end[0] = scale.step_or_nan();
  end[1] = Of == Side::inputs ? rounder - zero : sum(total);
}

RNNOPS_INLINE Sums dot(Vec inputs, Vec weights, Sums sums) {
  return dot_bytes(Bits(inputs), Bits(weights), sums);
}

// `inputs` and `weights` are the trailers; the words of the second lie `gap` vectors apart.
RNNOPS_INLINE Vec widen(Sums sums, const float* inputs, const Vec* weights, Index gap) {
  const Vec codes = __builtin_convertvector(sums, Vec);
  return multiply_add(broadcast(inputs[1]), weights[gap], codes) * (weights[0] * inputs[0]);
}

}  // namespace rnnops
