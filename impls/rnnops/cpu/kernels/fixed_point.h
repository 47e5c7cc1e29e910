// What int8 and int16 share: a row is whole numbers, its codes, times a scale of its own.
#pragma once

#include <algorithm>
#include <cfloat>

#include "simd_narrow.h"

namespace rnnops {

using Sums = Ints;

// As integers, the sizes of floats are in their order, and NaN comes after infinity.
constexpr std::uint32_t sign_bit = 1u << 31, infinity_bits = 0x7F800000;

RNNOPS_INLINE Ints size_bits(Vec v) { return Ints(Bits(v) & ~sign_bit); }

// An infinity counts as the largest float: it swamps its row, but makes no NaN.
RNNOPS_INLINE float finite_size(std::uint32_t bits) {
  return __builtin_bit_cast(float, std::min(bits, infinity_bits - 1));
}

struct Scale {
  float step, inverse;
  float low;               // the least value, or zero
  std::uint32_t top_bits;  // of the largest size

  Scale() = default;
  RNNOPS_INLINE Scale(float least_step, std::uint32_t top_bits, float low = 0)
      : step(std::max(least_step, FLT_MIN)), inverse(1 / step), low(low), top_bits(top_bits) {}

  // A NaN in a row reaches the results through this.
  RNNOPS_INLINE float step_or_nan() const {
    return top_bits > infinity_bits ? __builtin_nanf("") : step;
  }
};

// Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
constexpr float rounder = 12582912.0f;

}  // namespace rnnops
