// One step's derivative at one site: from the gradient of the new state to those of the step's
// sums, the old state and the per-unit vectors.
//
// `prepare` is given the step's tape, and `apply` the gradient, which all blocks are waiting for.
// `add_to` then adds the step's share to the vectors' gradients.
#pragma once

#include "site.cuh"

namespace rnnops {

template <class Cell>
struct Gradients {
  float sums[Cell::sums];
  States<Cell> old;
};

// For a built-in cell. A backward step is linear, so its factors can be found before the gradient
// arrives. They take registers for each pair of a state and a sum, of which these cells have few.
template <class Cell>
struct FactoredDerivative {
  Gradients<Cell> factors[1 + Cell::states] = {};
  float old_c = 0.0f, new_c = 0.0f;

  RNNOPS_INLINE void prepare(const Options& options, const Taped<Cell>& taped,
                             const UnitVectors<Cell>& vectors) {
#pragma unroll
    for (int k = 0; k <= Cell::states; ++k) {
      States<Cell> d = {};
      d[k] = 1.0f;
      UnitVectors<Cell> unused;
      Cell::backward(options, taped.sums, taped.old.at, vectors.at, d.at, factors[k].sums,
                     factors[k].old.at, unused.at);
    }
    if constexpr (Cell::vectors > 0) {
      States<Cell> next;
      Cell::forward(options, taped.sums, taped.old.at, vectors.at, next.at);
      old_c = taped.old[1], new_c = next[1];
    }
  }

  RNNOPS_INLINE Gradients<Cell> apply(const Options&, const UnitVectors<Cell>&,
                                      const States<Cell>& d) const {
    const auto combined = [&](auto factor) {
      float sum = factor(factors[Cell::states]) * d[Cell::states];
#pragma unroll
      for (int k = Cell::states - 1; k >= 0; --k) sum += factor(factors[k]) * d[k];
      return sum;
    };
    Gradients<Cell> found = {};
#pragma unroll
    for (int s = 0; s < Cell::sums; ++s) {
      found.sums[s] = combined([s](const Gradients<Cell>& each) { return each.sums[s]; });
    }
#pragma unroll
    for (int k = first_read<Cell>; k <= Cell::states; ++k) {
      found.old[k] = combined([k](const Gradients<Cell>& each) { return each.old[k]; });
    }
    return found;
  }

  // The only built-in vectors are peepholes, which add multiples of c to the gates i, f and o.
  RNNOPS_INLINE void add_to(UnitVectors<Cell>& totals, const float* da) const {
    if constexpr (Cell::vectors > 0) {
      totals[0] += da[0] * old_c;
      totals[1] += da[1] * old_c;
      totals[2] += da[3] * new_c;
    }
  }
};

// For a declared cell, whose states and sums may be many.
template <class Cell>
struct DirectDerivative {
  Taped<Cell> taped = {};
  UnitVectors<Cell> d_vectors = {};

  RNNOPS_INLINE void prepare(const Options&, const Taped<Cell>& step, const UnitVectors<Cell>&) {
    taped = step;
  }

  RNNOPS_INLINE Gradients<Cell> apply(const Options& options, const UnitVectors<Cell>& vectors,
                                      const States<Cell>& d) {
    Gradients<Cell> found;
    Cell::backward(options, taped.sums, taped.old.at, vectors.at, d.at, found.sums, found.old.at,
                   d_vectors.at);
    return found;
  }

  RNNOPS_INLINE void add_to(UnitVectors<Cell>& totals, const float*) const {
#pragma unroll
    for (int v = 0; v < Cell::vectors; ++v) totals[v] += d_vectors[v];
  }
};

#if RNNOPS_DECLARED
template <class Cell>
using Derivative = DirectDerivative<Cell>;
#else
template <class Cell>
using Derivative = FactoredDerivative<Cell>;
#endif

}  // namespace rnnops
