// What one site holds of a cell, in sizes that follow from the cell's traits.
#pragma once

#include "arguments.cuh"

namespace rnnops {

// An array that can be copied, and may be empty.
template <int Count>
struct Values {
  float at[Count ? Count : 1];

  RNNOPS_INLINE float& operator[](int index) { return at[index]; }
  RNNOPS_INLINE float operator[](int index) const { return at[index]; }
};

template <class Cell>
using States = Values<1 + Cell::states>;  // h first

template <class Cell>
using UnitVectors = Values<Cell::vectors>;

// The first of the old states that a step reads, other than through the recurrent product.
template <class Cell>
constexpr int first_read = Cell::reads_h ? 0 : 1;

// All that the backward pass needs of a step. On the tape, its words lie `apart` floats apart.
template <class Cell>
struct Taped {
  static constexpr int first_old = Cell::sums - first_read<Cell>;
  static constexpr int words = first_old + 1 + Cell::states;

  float sums[Cell::sums];
  States<Cell> old;

  RNNOPS_INLINE void write(float* tape, int apart) const {
#pragma unroll
    for (int s = 0; s < Cell::sums; ++s) tape[s * apart] = sums[s];
#pragma unroll
    for (int k = first_read<Cell>; k <= Cell::states; ++k) tape[(first_old + k) * apart] = old[k];
  }

  RNNOPS_INLINE void read(const float* tape, int apart) {
#pragma unroll
    for (int s = 0; s < Cell::sums; ++s) sums[s] = tape[s * apart];
#pragma unroll
    for (int k = first_read<Cell>; k <= Cell::states; ++k) old[k] = tape[(first_old + k) * apart];
  }
};

}  // namespace rnnops
