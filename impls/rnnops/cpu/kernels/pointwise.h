// The cell equations, run over a panel of products that is still in cache.
//
// This is the seam between the two halves of a step: whatever fills the panel, the cells read it
// in one way, and nothing outside this file is compiled once for each cell.
// A block is `lanes` hidden units. Products hold the gates of a block side by side.
#pragma once

#include <type_traits>

#include "memory.h"
#include "vector_math.h"
// After the functions that it calls.
#include "cells.h"

namespace rnnops {

// Mirrored by _kind in layer.py.
enum class CellKind : Index { vanilla, lstm, gru, gru_reset_before, darknet };

// Where a gate of the recurrent product lies. With the reset before the product, the candidate is
// computed in a round of its own, so its strips come after all others.
constexpr Index recurrent_strip(bool reset_before, Index gates, Index blocks, Index block,
                                Index gate) {
  if (!reset_before) return block * gates + gate;
  return gate < 2 ? block * 2 + gate : blocks * 2 + block;
}

// What the equations need besides the sums.
struct CellWeights {
  Options options;
  Index blocks;
  Grid bias;       // [block][sum]
  Grid peepholes;  // [block][3]
};

struct ForwardPanel {
  Index rows;
  Range blocks;
  Grid from_input, from_state;  // [row][strip]: the two products
  Grid h;                       // [row][block]: the old state
  Grid c;                       // [row][block]: updated in place
  Grid out;                     // [row][block]: the new h, or what the second round multiplies
  Grid tape;                    // [block][row][the sums, then any old c]; null in inference
};

struct BackwardPanel {
  Index rows;
  Range blocks;
  Grid tape;
  Grid h;       // [block][row]: the old state
  Grid d_out;   // [row][block]: the gradient of the forward panel's `out`
  Grid dh, dc;  // [row][block]: updated in place; dh may be d_out
  Grid d_sums;  // [row][sum][block]
  Grid totals;  // [block][the sums, then 3 peepholes]: gradients added up over rows and steps
};

template <class Cell>
struct Traits {
  static constexpr bool has_c = Cell::gates == 4, is_gru = Cell::gates == 3;
  static constexpr bool reset_before = is_gru && Cell::sums == 3;
  static constexpr int taped = Cell::sums + has_c;
};

template <class Cell>
struct Pointwise : Traits<Cell> {
  using Traits<Cell>::has_c, Traits<Cell>::is_gru, Traits<Cell>::reset_before, Traits<Cell>::taped;
  static constexpr int gates = Cell::gates, sums = Cell::sums;
  static constexpr bool may_peep = std::is_same_v<Cell, Lstm<false>>;

  RNNOPS_INLINE static Peepholes<Vec> peepholes(const CellWeights& w, Index block) {
    if (!may_peep || !w.options.peepholes) return {Vec{}, Vec{}, Vec{}};
    return {w.peepholes[block][0], w.peepholes[block][1], w.peepholes[block][2]};
  }

  RNNOPS_INLINE static void add_up(const CellWeights& w, const ForwardPanel& p, Index row,
                                   Index block, int count, Vec* a) {
#pragma GCC unroll 4
    for (int s = 0; s < sums; ++s) a[s] = w.bias[block][s];
#pragma GCC unroll 4
    for (int g = 0; g < count; ++g) {
      const Index strip = recurrent_strip(reset_before, gates, w.blocks, block, g);
      a[g] += p.from_input[row][block * gates + g];
      a[Cell::recurrent_sum(g)] += p.from_state[row][strip];
    }
  }

  static void forward(const CellWeights& w, const ForwardPanel& p) {
    for (Index b = p.blocks.begin; b < p.blocks.end; ++b) {
      for (Index r = 0; r < p.rows; ++r) {
        Vec a[sums];
        add_up(w, p, r, b, gates, a);
        const State<Vec> old{has_c ? Vec{} : p.h[r][b], has_c ? p.c[r][b] : Vec{}};
        if (p.tape.data) {
          Vec* const entry = p.tape[b] + r * taped;
#pragma GCC unroll 4
          for (int s = 0; s < sums; ++s) entry[s] = a[s];
          if (has_c) entry[sums] = old.c;
        }
        const State<Vec> next = Cell::forward(w.options, a, old, peepholes(w, b));
        p.out[r][b] = next.h;
        if (has_c) p.c[r][b] = next.c;
      }
    }
  }

  static void reset(const CellWeights& w, const ForwardPanel& p) {
    for (Index b = p.blocks.begin; b < p.blocks.end; ++b) {
      for (Index r = 0; r < p.rows; ++r) {
        Vec a[sums];
        add_up(w, p, r, b, 1, a);
        p.out[r][b] = Cell::reset(w.options, a, State<Vec>{p.h[r][b], Vec{}});
      }
    }
  }

  static void backward(const CellWeights& w, const BackwardPanel& p) {
    constexpr int first = reset_before, count = sums + 3 * may_peep;
    for (Index b = p.blocks.begin; b < p.blocks.end; ++b) {
      Vec totals[count] = {};
      for (Index r = 0; r < p.rows; ++r) {
        const Vec* const a = p.tape[b] + r * taped;
        const State<Vec> old{is_gru ? p.h[b][r] : Vec{}, has_c ? a[sums] : Vec{}};
        const State<Vec> d{p.d_out[r][b], has_c ? p.dc[r][b] : Vec{}};
        Vec da[sums];
        const State<Vec> d_old = Cell::backward(w.options, a, old, peepholes(w, b), d, da);
        if constexpr (may_peep) {
          if (w.options.peepholes) {
            totals[sums] += da[0] * old.c;
            totals[sums + 1] += da[1] * old.c;
            totals[sums + 2] += da[3] * Cell::forward(w.options, a, old, peepholes(w, b)).c;
          }
        }
        p.dh[r][b] = d_old.h;
        if (has_c) p.dc[r][b] = d_old.c;
#pragma GCC unroll 4
        for (int s = first; s < sums; ++s) {
          p.d_sums[r][s * w.blocks + b] = da[s];
          totals[s] += da[s];
        }
      }
#pragma GCC unroll 8
      for (int s = first; s < count; ++s) p.totals[b][s] += totals[s];
    }
  }

  static void reset_backward(const CellWeights& w, const BackwardPanel& p) {
    for (Index b = p.blocks.begin; b < p.blocks.end; ++b) {
      Vec total{};
      for (Index r = 0; r < p.rows; ++r) {
        const State<Vec> old{p.h[b][r], Vec{}};
        Vec da;
        p.dh[r][b] +=
            Cell::reset_backward(w.options, p.tape[b] + r * taped, old, p.d_out[r][b], &da);
        p.d_sums[r][b] = da;
        total += da;
      }
      p.totals[b][0] += total;
    }
  }
};

// One cell, as the time loops see it. What a cell lacks is null.
struct CellCode {
  Index gates, sums, taped, recurrent_sum[4];
  bool has_c, reset_before;
  void (*forward)(const CellWeights&, const ForwardPanel&);
  void (*reset)(const CellWeights&, const ForwardPanel&);
  void (*backward)(const CellWeights&, const BackwardPanel&);
  void (*reset_backward)(const CellWeights&, const BackwardPanel&);
};

template <class Cell>
CellCode code_of() {
  using P = Pointwise<Cell>;
  CellCode code{};
  code.gates = Cell::gates, code.sums = Cell::sums, code.taped = P::taped;
  for (int g = 0; g < Cell::gates; ++g) code.recurrent_sum[g] = Cell::recurrent_sum(g);
  code.has_c = P::has_c, code.reset_before = P::reset_before;
  code.forward = P::forward;
  if constexpr (!std::is_same_v<Cell, Darknet>) code.backward = P::backward;
  if constexpr (P::reset_before) code.reset = P::reset, code.reset_backward = P::reset_backward;
  return code;
}

template <bool Usual>
CellCode code_of(CellKind kind) {
  switch (kind) {
    case CellKind::vanilla:
      return code_of<Vanilla<Usual>>();
    case CellKind::lstm:
      return code_of<Lstm<Usual>>();
    case CellKind::gru:
      return code_of<Gru<Usual, true>>();
    case CellKind::gru_reset_before:
      return code_of<Gru<Usual, false>>();
    default:
      return code_of<Darknet>();
  }
}

}  // namespace rnnops
