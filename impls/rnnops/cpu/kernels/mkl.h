// The products by Intel's MKL, on one thread each: the pool divides the work as it always does.
#pragma once

#include "product.h"

// Declared here, so that MKL's headers need not be installed.
extern "C" {
void cblas_sgemm_64(int layout, int a_form, int b_form, rnnops::Index m, rnnops::Index n,
                    rnnops::Index k, float alpha, const float* a, rnnops::Index a_stride,
                    const float* b, rnnops::Index b_stride, float beta, float* c,
                    rnnops::Index c_stride);
int MKL_Set_Threading_Layer(int layer);
}

namespace rnnops {
namespace mkl {

constexpr int row_major = 101, as_given = 111, transposed = 112, sequential = 1;
constexpr Index staged_rows = 128, staged_floats = 256;

// By default MKL would load Intel's OpenMP, which clashes with PyTorch's.
__attribute__((constructor)) inline void set_up() { MKL_Set_Threading_Layer(sequential); }

// Neither A nor C has an index.
inline void sgemm(const Product& p) {
  const bool plain = p.a_step == 1;
  cblas_sgemm_64(row_major, plain ? as_given : transposed, as_given, p.rows, p.columns, p.depth,
                 1.0f, p.a.data, plain ? p.a.stride : p.a_step, reinterpret_cast<float*>(p.b.data),
                 p.b.down * lanes, p.accumulate, p.c.data, p.c.stride);
}

// The same rows without their index, if they follow one another.
inline Rows simplified(Rows rows, Index count) {
  for (Index r = 1; rows.index && r < count; ++r) {
    if (rows.index[r] != rows.index[0] + r) return rows;
  }
  return {rows[0], rows.stride};
}

inline void copy(Rows from, Index rows, Index floats, Rows to) {
  for (Index r = 0; r < rows; ++r) std::copy_n(from[r], floats, to[r]);
}

// BLAS takes no scattered rows, so those go through copies, a block at a time.
RNNOPS_OUTLINE inline void through_copies(const Product& p) {
  alignas(cache_line) float a[staged_rows * staged_floats], c[staged_rows * staged_floats];
  const EvenCut down(p.rows, staged_rows), deep(p.depth, p.a.index ? staged_floats : p.depth);
  const Index width = p.c.index ? staged_floats : p.columns;
  for (Index i = 0; i < down.parts; ++i) {
    for (Index column = 0; column < p.columns; column += width) {
      const Rows to = p.c.from(down[i].begin, column);
      Product block = p;
      block.rows = down[i].size();
      block.columns = std::min(width, p.columns - column);
      block.c = to.index ? Rows{c, staged_floats} : to;
      if (to.index && p.accumulate) copy(to, block.rows, block.columns, block.c);
      for (Index j = 0; j < deep.parts; ++j, block.accumulate = true) {
        const Rows from = p.a.from(down[i].begin, deep[j].begin * p.a_step);
        block.depth = deep[j].size();
        block.a = from.index ? Rows{a, staged_floats} : from;
        block.b = p.b.from(column / lanes, deep[j].begin);
        if (from.index) copy(from, block.rows, block.depth, block.a);
        sgemm(block);
      }
      if (to.index) copy(block.c, block.rows, block.columns, to);
    }
  }
}

}  // namespace mkl

// An ordinary matrix, row by row, so that any run of strips is one call.
inline Strips lay_out_strips(Arena& arena, Index strips, Index depth, Index /*together*/ = 1) {
  if (!strips || !depth) return {};
  const Grid grid = arena.grid(depth, strips);
  return {grid.data, 1, grid.stride};
}

inline void multiply(Product p) {
  if (!p.rows || !p.columns) return;
  p.a = mkl::simplified(p.a, p.rows);
  p.c = mkl::simplified(p.c, p.rows);
  p.a.index || p.c.index ? mkl::through_copies(p) : mkl::sgemm(p);
}

}  // namespace rnnops
