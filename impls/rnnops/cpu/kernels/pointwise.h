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

// Mirrored by _KINDS in layer.py.
enum class CellKind : Index { vanilla, lstm, gru, gru_reset_before, darknet };

// Where a gate of the recurrent product lies, with the reset before it. The candidate is then
// computed in a round of its own, so its strips come after all others, and there is no tail.
constexpr Index reset_before_strip(Index blocks, Index block, Index gate) {
  return gate < 2 ? block * 2 + gate : blocks * 2 + block;
}

// Where a sum's gradient lies in its row, in units of the hidden size. A GRU's candidate has two
// sums, which go at the ends, so that the sums of either product are one operand on the way back.
constexpr Index gradient_place(Index gates, Index sums, Index sum) {
  return gates == 3 && sums == 4 && sum < 3 ? (sum + 1) % 3 : sum;
}

// What the equations need besides the sums.
struct CellWeights {
  Options options;
  Index hidden, blocks;
  Index tail;      // floats from gate to gate in the last block of a product
  Vec* bias;       // [block][sum]
  Vec* peepholes;  // [block][3]
};

struct ForwardPanel {
  Index rows;
  Range blocks;
  Grid from_input, from_state;  // [row][strip]: the two products
  Grid h;                       // [row][block]: the old state
  Grid c;                       // [row][block]: updated in place
  Grid out;                     // [row][block]: the new h, or what the second round multiplies
  Grid tape;                    // [block][row][the sums, then any old c]; null in inference
  Rows y;                       // takes the new h too, unless it is null
};

struct BackwardPanel {
  Index rows;
  Range blocks;
  Grid tape;
  Strips h;     // over the rows: the old state
  Grid d_out;   // [row][block]: the gradient of the forward panel's `out`
  Grid dh, dc;  // [row][block]: updated in place; dh may be d_out
  Grid d_sums;  // [row][gradient_place][unit], with no gaps
  Vec* totals;  // [block][the sums, then 3 peepholes]: gradients added up over rows and steps
};

// Where in a panel the vectors of one V lie: in one block of a row, or two neighbours for a Pair.
template <int Count>
struct Places {
  using V = std::conditional_t<Count == 1, Vec, Pair>;
  Index row, first;

  // `read(block, last)` is told whether the block is the last of these.
  template <class Read>
  RNNOPS_INLINE V gather(Read read) const {
    if constexpr (Count == 1) {
      return read(first, true);
    } else {
      return {read(first, false), read(first + 1, true)};
    }
  }

  // Calls use(block, last, vector) for each place.
  template <class Use>
  RNNOPS_INLINE void split(V value, Use use) const {
    if constexpr (Count == 1) {
      use(first, true, value);
    } else {
      use(first, false, value.first), use(first + 1, true, value.second);
    }
  }

  // `where(row, block)` is an address, and `offset` counts vectors from it.
  template <class Where>
  RNNOPS_INLINE V get(Where where, Index offset = 0) const {
    return gather([&](Index block, bool) { return where(row, block)[offset]; });
  }

  template <class Where>
  RNNOPS_INLINE void put(V value, Where where, Index offset = 0) const {
    split(value, [&](Index block, bool, Vec v) { where(row, block)[offset] = v; });
  }

  template <class Where>
  RNNOPS_INLINE void add(V value, Where where, Index offset = 0) const {
    split(value, [&](Index block, bool, Vec v) { where(row, block)[offset] += v; });
  }

  // Into a row that has `width` floats and no padding.
  RNNOPS_INLINE void put_tight(V value, float* to, Index width) const {
    split(value, [&](Index block, bool last, Vec v) {
      store(to + block * lanes, v, last ? width - block * lanes : lanes);
    });
  }
};

// Runs through a panel, `Count` blocks at a time while there are so many.
template <int Count, class Panel, class Visit>
RNNOPS_INLINE void each_place(const Panel& panel, Visit visit) {
  for (Index row = 0; row < panel.rows; ++row) {
    Index block = panel.blocks.begin;
    for (; block + Count <= panel.blocks.end; block += Count) visit(Places<Count>{row, block});
    if (Count > 1 && block < panel.blocks.end) visit(Places<1>{row, block});
  }
}

// The layouts: [row][block], [block][row][Count], and that of a product's operand.
RNNOPS_INLINE auto by_row(Grid grid) {
  return [grid](Index row, Index block) { return grid[row] + block; };
}

template <int Count>
RNNOPS_INLINE auto by_block(Grid grid) {
  return [grid](Index row, Index block) { return grid[block] + row * Count; };
}

// [block][Count], the same for all rows.
template <int Count>
RNNOPS_INLINE auto by_unit(Vec* data) {
  return [data](Index, Index block) { return data + block * Count; };
}

RNNOPS_INLINE auto by_strip(Strips strips) {
  return [strips](Index row, Index block) { return &strips.at(block, row); };
}

// Only the usual cells are written for any V, and only they are worth the compiler's time.
template <class Cell, bool Usual>
struct Pointwise {
  static constexpr int gates = Cell::gates, sums = Cell::sums;
  static constexpr bool has_c = gates == 4, is_gru = gates == 3, reset_before = is_gru && sums == 3;
  static constexpr bool may_peep = std::is_same_v<Cell, Lstm<false>>;
  static constexpr int taped = sums + has_c;
  static constexpr int together = Usual ? 2 : 1;

  template <class At>
  RNNOPS_INLINE static auto peepholes(const CellWeights& w, const At& at) {
    using V = decltype(at.get(by_row({})));
    if (!may_peep || !w.options.peepholes) return Peepholes<V>{V{}, V{}, V{}};
    const auto where = by_unit<3>(w.peepholes);
    return Peepholes<V>{at.get(where, 0), at.get(where, 1), at.get(where, 2)};
  }

  template <int Gates, class At>
  RNNOPS_INLINE static void add_up(const CellWeights& w, const ForwardPanel& p, const At& at,
                                   typename At::V* a) {
    RNNOPS_EACH(s, sums) a[s] = at.get(by_unit<sums>(w.bias), s);
    RNNOPS_EACH(g, Gates) {
      const auto side_by_side = [&](Grid product) {
        return at.gather([&](Index block, bool last) {
          const Index gap = last && block == w.blocks - 1 ? w.tail : lanes;
          return load(Rows(product)[at.row] + block * gates * lanes + g * gap);
        });
      };
      a[g] += side_by_side(p.from_input);
      if constexpr (reset_before) {
        a[g] += at.get([&](Index row, Index block) {
          return p.from_state[row] + reset_before_strip(w.blocks, block, g);
        });
      } else {
        a[Cell::recurrent_sum(g)] += side_by_side(p.from_state);
      }
    }
  }

  template <class At>
  RNNOPS_INLINE static void put_gradient(const CellWeights& w, const BackwardPanel& p, const At& at,
                                         int sum, typename At::V value) {
    const Index place = gradient_place(gates, sums, sum) * w.hidden;
    at.put_tight(value, Rows(p.d_sums)[at.row] + place, w.hidden);
  }

  RNNOPS_FLAT static void forward(const CellWeights& w, const ForwardPanel& p) {
    each_place<together>(p, [&](auto at) RNNOPS_INLINED {
      using V = typename decltype(at)::V;
      V a[sums];
      add_up<gates>(w, p, at, a);
      const State<V> old{has_c ? V{} : at.get(by_row(p.h)), has_c ? at.get(by_row(p.c)) : V{}};
      if (!narrows && p.tape.data) {
        RNNOPS_EACH(s, taped) at.put(s < sums ? a[s] : old.c, by_block<taped>(p.tape), s);
      }
      const State<V> next = Cell::forward(w.options, a, old, peepholes(w, at));
      at.put(next.h, by_row(p.out));
      if (has_c) at.put(next.c, by_row(p.c));
      if (p.y.data) at.put_tight(next.h, p.y[at.row], w.hidden);
    });
  }

  RNNOPS_FLAT static void reset(const CellWeights& w, const ForwardPanel& p) {
    each_place<together>(p, [&](auto at) RNNOPS_INLINED {
      using V = typename decltype(at)::V;
      V a[sums];
      add_up<1>(w, p, at, a);
      at.put(Cell::reset(w.options, a, State<V>{at.get(by_row(p.h)), V{}}), by_row(p.out));
    });
  }

  RNNOPS_FLAT static void backward(const CellWeights& w, const BackwardPanel& p) {
    each_place<together>(p, [&](auto at) RNNOPS_INLINED {
      using V = typename decltype(at)::V;
      const auto tape = by_block<taped>(p.tape);
      const auto totals = by_unit<sums + 3>(p.totals);
      V a[sums], da[sums];
      RNNOPS_EACH(s, sums) a[s] = at.get(tape, s);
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

  RNNOPS_FLAT static void reset_backward(const CellWeights& w, const BackwardPanel& p) {
    each_place<together>(p, [&](auto at) RNNOPS_INLINED {
      using V = typename decltype(at)::V;
      const V a = at.get(by_block<taped>(p.tape));
      const State<V> old{at.get(by_strip(p.h)), V{}};
      V da;
      at.add(Cell::reset_backward(w.options, &a, old, at.get(by_row(p.d_out)), &da), by_row(p.dh));
      put_gradient(w, p, at, 0, da);
      at.add(da, by_unit<sums + 3>(p.totals));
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

template <class Cell, bool Usual>
CellCode code_of() {
  using P = Pointwise<Cell, Usual>;
  CellCode code{};
  code.gates = Cell::gates, code.sums = Cell::sums, code.taped = P::taped;
  for (int g = 0; g < Cell::gates; ++g) code.recurrent_sum[g] = Cell::recurrent_sum(g);
  code.has_c = P::has_c, code.reset_before = P::reset_before;
  code.forward = P::forward;
  if constexpr (!narrows && !std::is_same_v<Cell, Darknet>) code.backward = P::backward;
  if constexpr (P::reset_before) code.reset = P::reset;
  if constexpr (!narrows && P::reset_before) code.reset_backward = P::reset_backward;
  return code;
}

template <bool Usual>
CellCode code_of(CellKind kind) {
  switch (kind) {
    case CellKind::vanilla:
      return code_of<Vanilla<Usual>, Usual>();
    case CellKind::lstm:
      return code_of<Lstm<Usual>, Usual>();
    case CellKind::gru:
      return code_of<Gru<Usual, true>, Usual>();
    case CellKind::gru_reset_before:
      return code_of<Gru<Usual, false>, Usual>();
    default:
      return code_of<Darknet, false>();
  }
}

}  // namespace rnnops
