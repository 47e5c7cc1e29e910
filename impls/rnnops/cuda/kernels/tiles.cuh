// A thread's piece of a recurrent matrix: `chunks` registers of 16 bytes, and their product.
//
// A block numbers its outputs gate * units + unit. Each kind of tile says which weight a register
// holds (`locate`), where a vector's numbers lie in shared memory (`place`), and leaves one sum for
// each row, output and slice in `partials`. Padding is zero in both weights and vectors.
#pragma once

#include "arguments.cuh"

namespace rnnops {

struct Element {
  int output, depth;
};

// Bytes: where in shared memory a thread first reads and writes, and the stride of its writes.
struct Offsets {
  int vectors, partials, stride;
};

// float32: each thread has 4 outputs x `chunks` of the depth.
struct ScalarTile {
  static constexpr int slices_read_for_one_gate = 16;  // a transposed matrix has many

  int band, slice;

  // Neighbouring threads share a slice, which halves the shared-memory traffic of their loads.
  RNNOPS_INLINE static ScalarTile of(const Product& p, int thread) {
    return {thread / (2 * p.slices) * 2 + thread % 2, thread / 2 % p.slices};
  }

  RNNOPS_INLINE Element locate(const Product& p, int chunks, int chunk, int part) const {
    return {chunk % 4 * p.bands + band, slice * chunks + chunk / 4 * 4 + part};
  }

  // A gap after each slice keeps the slices in different banks.
  template <int Chunks>
  RNNOPS_INLINE static int place(unsigned index) {
    return 4 * (index + index / Chunks * 4);
  }

  template <int Chunks>
  RNNOPS_INLINE Offsets offsets(const Product& p) const {
    return {p.vectors_at + place<Chunks>(slice * Chunks),
            p.partials_at + 4 * (band * p.slice_pitch + slice), 4 * p.bands * p.slice_pitch};
  }

  template <int Chunks>
  RNNOPS_INLINE void multiply(const Product& p, const uint4 (&weights)[Chunks], const char* vectors,
                              char* partials, int stride, int rows) const {
#pragma unroll 1
    do {
      float sums[4] = {};
#pragma unroll
      for (int k = 0; k < Chunks / 4; ++k) {
        const float4 v = reinterpret_cast<const float4*>(vectors)[k];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const uint4& w = weights[4 * k + j];
          sums[j] += __uint_as_float(w.x) * v.x;
          sums[j] += __uint_as_float(w.y) * v.y;
          sums[j] += __uint_as_float(w.z) * v.z;
          sums[j] += __uint_as_float(w.w) * v.w;
        }
      }
#pragma unroll
      for (int j = 0; j < 4; ++j) *reinterpret_cast<float*>(partials + j * stride) = sums[j];
      vectors += p.vector_pitch;
      partials += 4 * stride;
    } while (--rows);
  }
};

// 16-bit formats: each warp has 16 outputs x 16 * `chunks` of the depth, for the tensor cores.
// The depth is permuted so that one 16-byte load of a vector feeds two multiplications.
template <class Number>
struct TensorTile {
  static constexpr int slices_read_for_one_gate = 4;

  int band, slice, octet, quarter;

  RNNOPS_INLINE static TensorTile of(const Product& p, int thread) {
    return {thread / 32 / p.slices, thread / 32 % p.slices, thread % 32 / 4, thread % 4};
  }

  RNNOPS_INLINE Element locate(const Product&, int chunks, int chunk, int part) const {
    const int first = slice * chunks * 16 + chunk / 2 * 32 + quarter * 8 + chunk % 2 * 4;
    return {band * 16 + octet + part / 2 % 2 * 8, first + part / 4 * 2 + part % 2};
  }

  template <int Chunks>
  RNNOPS_INLINE static int place(unsigned index) {
    return 2 * index;
  }

  template <int Chunks>
  RNNOPS_INLINE Offsets offsets(const Product& p) const {
    const int output = 2 * quarter * p.outputs + band * 16 + octet;
    return {p.vectors_at + place<Chunks>(slice * Chunks * 16 + quarter * 8),
            p.partials_at + 4 * (output * p.slice_pitch + slice), 4 * p.outputs * p.slice_pitch};
  }

  template <int Chunks>
  RNNOPS_INLINE void multiply(const Product& p, const uint4 (&weights)[Chunks], const char* vectors,
                              char* partials, int stride, int rows) const {
    constexpr int chains = 4;  // independent sums, to overlap the multiplications' latency
#pragma unroll 1
    do {
      const char* vector = vectors + min(octet, rows - 1) * p.vector_pitch;
      float sums[chains][4] = {};
#pragma unroll
      for (int k = 0; k < Chunks; k += 2) {
        const uint4 v = reinterpret_cast<const uint4*>(vector)[2 * k];
        add_product(sums[k % chains], weights[k], v.x, v.y);
        add_product(sums[k % chains + 1], weights[k + 1], v.z, v.w);
      }
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        float* partial =
            reinterpret_cast<float*>(partials + j % 2 * stride) + j / 2 * 8 * p.slice_pitch;
        const float sum = (sums[0][j] + sums[1][j]) + (sums[2][j] + sums[3][j]);
        if (2 * quarter + j % 2 < rows) *partial = sum;
      }
      vectors += 8 * p.vector_pitch;
      partials += 8 * stride;
    } while ((rows -= 8) > 0);
  }

  RNNOPS_INLINE static void add_product(float (&sums)[4], uint4 a, unsigned b0, unsigned b1) {
    constexpr bool bfloat = Number::format == Format::bfloat16;
    static_assert(hardware::arch >= 80 || !bfloat, "this GPU has no bfloat16");
    if constexpr (hardware::arch >= 80) {
      hardware::multiply_16x8x16<bfloat>(sums, a, b0, b1);
    } else {
      hardware::multiply_16x8x8(sums, a.x, a.y, b0);
      hardware::multiply_16x8x8(sums, a.z, a.w, b1);
    }
  }
};

template <class Number>
struct TileFor {
  using Type = TensorTile<Number>;
};

template <>
struct TileFor<Float32> {
  using Type = ScalarTile;
};

}  // namespace rnnops
