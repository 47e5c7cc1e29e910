// The three number formats, and the functions that the cell equations ask for.
#pragma once

#include <intrinsics.cuh>

namespace rnnops {

// In the order of FORMATS in arguments.py.
enum class Format : int { float32, float16, bfloat16 };

struct Float32 {
  using Bits = unsigned;
  static constexpr Format format = Format::float32;
  RNNOPS_INLINE static Bits encode(float x) { return __float_as_uint(x); }
  RNNOPS_INLINE static float decode(Bits bits) { return __uint_as_float(bits); }
};

struct Float16 {
  using Bits = unsigned short;
  static constexpr Format format = Format::float16;
  RNNOPS_INLINE static Bits encode(float x) { return hardware::to_float16(x); }
  RNNOPS_INLINE static float decode(Bits bits) { return hardware::from_float16(bits); }
};

struct BFloat16 {
  using Bits = unsigned short;
  static constexpr Format format = Format::bfloat16;
  // sm_75 cannot multiply in this format, but its arguments and results may still have it.
  RNNOPS_INLINE static Bits encode(float x) {
    if constexpr (hardware::arch >= 80) return hardware::to_bfloat16(x);
    const unsigned bits = __float_as_uint(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  RNNOPS_INLINE static float decode(Bits bits) { return __uint_as_float(unsigned{bits} << 16); }
};

using Index = long long;

// Loading and decoding are apart, so that a load can be in flight for a whole step.
RNNOPS_INLINE unsigned load_bits(const void* array, Index at, Format format) {
  if (format == Format::float32) return static_cast<const unsigned*>(array)[at];
  return static_cast<const unsigned short*>(array)[at];
}

RNNOPS_INLINE float decode(unsigned bits, Format format) {
  if (format == Format::float32) return Float32::decode(bits);
  return format == Format::float16 ? Float16::decode(bits) : BFloat16::decode(bits);
}

// An absent array reads as zeros.
RNNOPS_INLINE float load(const void* array, Index at, Format format) {
  return array ? decode(load_bits(array, at, format), format) : 0.0f;
}

RNNOPS_INLINE void store(void* array, Index at, Format format, float x) {
  if (format == Format::float32) {
    static_cast<float*>(array)[at] = x;
  } else {
    static_cast<unsigned short*>(array)[at] =
        format == Format::float16 ? Float16::encode(x) : BFloat16::encode(x);
  }
}

namespace math {

constexpr float log2_e = 1.4426950408889634f;

RNNOPS_INLINE float abs(float x) { return fabsf(x); }
RNNOPS_INLINE float floor(float x) { return floorf(x); }
RNNOPS_INLINE float exp(float x) { return expf(x); }
RNNOPS_INLINE float expm1(float x) { return expm1f(x); }
RNNOPS_INLINE float log(float x) { return logf(x); }
RNNOPS_INLINE float sqrt(float x) { return sqrtf(x); }
RNNOPS_INLINE float log1p(float x) { return log1pf(x); }

RNNOPS_INLINE float sigmoid(float x) {
  return hardware::reciprocal(1.0f + hardware::exp2(-log2_e * x));
}

// Near zero the quotient cancels, so Taylor's series takes over. Computing both avoids a branch.
RNNOPS_INLINE float tanh(float x) {
  const float far = 1.0f - 2.0f * hardware::reciprocal(1.0f + hardware::exp2(2.0f * log2_e * x));
  const float s = x * x;
  const float series = -1.0f / 3 + s * (2.0f / 15 + s * (-17.0f / 315 + s * (62.0f / 2835)));
  return s < 0.09f ? x + x * s * series : far;
}

}  // namespace math
}  // namespace rnnops
