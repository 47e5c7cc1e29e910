// The cell equations, run over a panel of products that is still in cache.
//
// This is the seam between the two halves of a step: whatever fills the panel, the cells read it
// in one way, and nothing outside this file is compiled once for each cell.
// A block is `lanes` hidden units. Products hold the gates of a block side by side.
#pragma once

#include <type_traits>

#include "product.h"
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

// Where a sum's gradient lies in its row, in units of the hidden size. Those of the recurrent
// product come first, so that they are one operand on the way back.
constexpr Index gradient_place(Index gates, Index sums, Index sum) {
  return gates == 3 && sums == 4 && sum >= 2 ? 5 - sum : sum;
}

// What the equations need besides the sums.
struct CellWeights {
  Options options;
  Index hidden, blocks;
  Index tail;      // floats from gate to gate in the last block of the input product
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
  Strips h;     // over the rows: the old state
  Grid d_out;   // [row][block]: the gradient of the forward panel's `out`
  Grid dh, dc;  // [row][block]: updated in place; dh may be d_out
  Grid d_sums;  // [row][gradient_place][unit], with no gaps
  Grid totals;  // [block][the sums, then 3 peepholes]: gradients added up over rows and steps
};

// Where in a panel the vectors of one V lie: one place for a Vec, and two for a Pair.
template <class V>
struct Places {
  static constexpr bool two = std::is_same_v<V, Pair>;
  Index row[2], block[2];
  bool repeated;  // an odd place out fills both halves of a Pair

  // Runs through the panel, rows first.
  template <class Visit>
  RNNOPS_INLINE static void each(Index rows, Range blocks, Visit visit) {
    Index r = 0, b = blocks.begin;
    for (Index left = rows * blocks.size(); left > 0; left -= 1 + two) {
      Places at{{r, r}, {b, b}, left == 1};
      if (++r == rows) r = 0, ++b;
      if (two && !at.repeated) {
        at.row[1] = r, at.block[1] = b;
        if (++r == rows) r = 0, ++b;
      }
      visit(at);
    }
  }

  template <class Read>
  RNNOPS_INLINE V gather(Read read) const {
    if constexpr (two) {
      return {read(row[0], block[0]), read(row[1], block[1])};
    } else {
      return read(row[0], block[0]);
    }
  }

  // `where(row, block)` is an address, and `offset` counts vectors from it.
  template <class Where>
  RNNOPS_INLINE V get(Where where, Index offset = 0) const {
    return gather([&](Index r, Index b) { return where(r, b)[offset]; });
  }

  // Calls use(row, block, vector) for each distinct place.
  template <class Use>
  RNNOPS_INLINE void split(V value, Use use) const {
    if constexpr (two) {
      use(row[0], block[0], value.first);
      if (!repeated) use(row[1], block[1], value.second);
    } else {
      use(row[0], block[0], value);
    }
  }

  template <class Where>
  RNNOPS_INLINE void put(V value, Where where, Index offset = 0) const {
    split(value, [&](Index r, Index b, Vec v) { where(r, b)[offset] = v; });
  }

  template <class Where>
  RNNOPS_INLINE void add(V value, Where where, Index offset = 0) const {
    split(value, [&](Index r, Index b, Vec v) { where(r, b)[offset] += v; });
  }
};

// The layouts: [row][block], [block][row][Count], and that of a product's operand.
RNNOPS_INLINE auto by_row(Grid grid) {
  return [grid](Index row, Index block) { return grid[row] + block; };
}

template <int Count = 1>
RNNOPS_INLINE auto by_block(Grid grid) {
  return [grid](Index row, Index block) { return grid[block] + row * Count; };
}

RNNOPS_INLINE auto by_strip(Strips strips) {
  return [strips](Index row, Index block) { return &strips.at(block, row); };
}

template <class Cell, class V>
struct Pointwise {
  using At = Places<V>;
  static constexpr int gates = Cell::gates, sums = Cell::sums;
  static constexpr bool has_c = gates == 4, is_gru = gates == 3, reset_before = is_gru && sums == 3;
  static constexpr bool may_peep = std::is_same_v<Cell, Lstm<false>>;
  static constexpr int taped = sums + has_c;

  RNNOPS_INLINE static Peepholes<V> peepholes(const CellWeights& w, const At& at) {
    if (!may_peep || !w.options.peepholes) return {V{}, V{}, V{}};
    const auto where = by_block<0>(w.peepholes);
    return {at.get(where, 0), at.get(where, 1), at.get(where, 2)};
  }

  template <int Gates>
  RNNOPS_INLINE static void add_up(const CellWeights& w, const ForwardPanel& p, const At& at,
                                   V* a) {
#pragma GCC unroll 4
    for (int s = 0; s < sums; ++s) a[s] = at.get(by_block<0>(w.bias), s);
#pragma GCC unroll 4
    for (int g = 0; g < Gates; ++g) {
      a[g] += at.gather([&](Index row, Index block) {
        const Index gap = block == w.blocks - 1 ? w.tail : lanes;
        return load(Rows(p.from_input)[row] + block * gates * lanes + g * gap);
      });
      a[Cell::recurrent_sum(g)] += at.get([&](Index row, Index block) {
        return p.from_state[row] + recurrent_strip(reset_before, gates, w.blocks, block, g);
      });
    }
  }

  RNNOPS_INLINE static void put_gradient(const CellWeights& w, const BackwardPanel& p, const At& at,
                                         int sum, V value) {
    const Rows to = Rows(p.d_sums).from(0, gradient_place(gates, sums, sum) * w.hidden);
    at.split(value,
             [&](Index r, Index b, Vec v) { store(to[r] + b * lanes, v, w.hidden - b * lanes); });
  }

  [[gnu::flatten]] static void forward(const CellWeights& w, const ForwardPanel& p) {
    At::each(p.rows, p.blocks, [&](const At& at) {
      V a[sums];
      add_up<gates>(w, p, at, a);
      const State<V> old{has_c ? V{} : at.get(by_row(p.h)), has_c ? at.get(by_row(p.c)) : V{}};
      if (p.tape.data) {
#pragma GCC unroll 5
        for (int s = 0; s < taped; ++s) at.put(s < sums ? a[s] : old.c, by_block<taped>(p.tape), s);
      }
      const State<V> next = Cell::forward(w.options, a, old, peepholes(w, at));
      at.put(next.h, by_row(p.out));
      if (has_c) at.put(next.c, by_row(p.c));
    });
  }

  [[gnu::flatten]] static void reset(const CellWeights& w, const ForwardPanel& p) {
    At::each(p.rows, p.blocks, [&](const At& at) {
      V a[sums];
      add_up<1>(w, p, at, a);
      at.put(Cell::reset(w.options, a, State<V>{at.get(by_row(p.h)), V{}}), by_row(p.out));
    });
  }

  [[gnu::flatten]] static void backward(const CellWeights& w, const BackwardPanel& p) {
    At::each(p.rows, p.blocks, [&](const At& at) {
      const auto tape = by_block<taped>(p.tape);
      const auto totals = by_block<0>(p.totals);
      V a[sums], da[sums];
#pragma GCC unroll 4
      for (int s = 0; s < sums; ++s) a[s] = at.get(tape, s);
      const State<V> old{is_gru ? at.get(by_strip(p.h)) : V{}, has_c ? at.get(tape, sums) : V{}};
      const State<V> d{at.get(by_row(p.d_out)), has_c ? at.get(by_row(p.dc)) : V{}};
      const State<V> d_old = Cell::backward(w.options, a, old, peepholes(w, at), d, da);
      at.put(d_old.h, by_row(p.dh));
      if (has_c) at.put(d_old.c, by_row(p.dc));
#pragma GCC unroll 4
      for (int s = reset_before; s < sums; ++s) {
        put_gradient(w, p, at, s, da[s]);
        at.add(da[s], totals, s);
      }
      if constexpr (may_peep) {
        if (!w.options.peepholes) return;
        at.add(da[0] * old.c, totals, sums);
        at.add(da[1] * old.c, totals, sums + 1);
        at.add(da[3] * Cell::forward(w.options, a, old, peepholes(w, at)).c, totals, sums + 2);
      }
    });
  }

  [[gnu::flatten]] static void reset_backward(const CellWeights& w, const BackwardPanel& p) {
    At::each(p.rows, p.blocks, [&](const At& at) {
      const V a = at.get(by_block<taped>(p.tape));
      const State<V> old{at.get(by_strip(p.h)), V{}};
      V da;
      at.add(Cell::reset_backward(w.options, &a, old, at.get(by_row(p.d_out)), &da), by_row(p.dh));
      put_gradient(w, p, at, 0, da);
      at.add(da, by_block<0>(p.totals));
    });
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

template <class Cell, class V>
CellCode code_of() {
  using P = Pointwise<Cell, V>;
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
  using V = std::conditional_t<Usual, Pair, Vec>;
  switch (kind) {
    case CellKind::vanilla:
      return code_of<Vanilla<Usual>, V>();
    case CellKind::lstm:
      return code_of<Lstm<Usual>, V>();
    case CellKind::gru:
      return code_of<Gru<Usual, true>, V>();
    case CellKind::gru_reset_before:
      return code_of<Gru<Usual, false>, V>();
    default:
      return code_of<Darknet, Vec>();
  }
}

}  // namespace rnnops
