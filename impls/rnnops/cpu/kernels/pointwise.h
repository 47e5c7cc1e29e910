// The cell equations, run over a panel of products that is still in cache.
//
// This is the seam between the two halves of a step: whatever fills the panel, the cells read it
// in one way, and nothing outside this file is compiled once for each cell.
//
// The lanes past a layer's last unit may hold anything, since a cell may make NaN of zeros. No lane
// reads another, and products, narrowing and the stores of results all stop at the last unit.
#pragma once

#include <type_traits>

#include "panels.h"

namespace rnnops {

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

// The layouts: [row][block][Count], [block][row][Count], and that of a product's operand.
template <int Count = 1>
RNNOPS_INLINE auto by_row(Grid grid) {
  return [grid](Index row, Index block) { return grid[row] + block * Count; };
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

// The tables of CellCode.
template <class Cell>
struct Routes {
  int recurrent_sum[Cell::gates] = {}, gradient_place[Cell::sums] = {};

  constexpr Routes() {
    int apart = 0, joined = Cell::sums - Cell::gates;
    for (int g = 0; g < Cell::gates; ++g) {
      recurrent_sum[g] = Cell::recurrent ? Cell::recurrent_sum(g) : g;
      gradient_place[g] = recurrent_sum[g] == g ? joined++ : apart++;
    }
    for (int s = Cell::gates; s < Cell::sums; ++s) gradient_place[s] = s;
  }
};

// Without `Trains` there is no tape and no way back.
template <class Cell, bool Trains, bool InPairs = Cell::any_value>
struct Pointwise {
  static constexpr int gates = Cell::gates, sums = Cell::sums;
  static constexpr int states = Cell::states, vectors = Cell::vectors, taped = sums + states;
  static constexpr int together = InPairs ? 2 : 1;
  static constexpr Routes<Cell> routes{};

  // The arguments of the cell's functions.
  template <class V>
  struct Inputs {
    V a[sums], old[1 + states], v[vectors ? vectors : 1];
  };

  template <int Gates, class At>
  RNNOPS_INLINE static auto read(const CellWeights& w, const ForwardPanel& p, const At& at) {
    using V = typename At::V;
    Inputs<V> in;
    RNNOPS_EACH(s, sums) in.a[s] = at.get(by_unit<sums>(w.bias), s);
    RNNOPS_EACH(g, Gates) {
      const auto side_by_side = [&](Grid product) {
        return at.gather([&](Index block, bool last) {
          const Index gap = last && block == w.blocks - 1 ? w.tail : lanes;
          return load(Rows(product)[at.row] + block * gates * lanes + g * gap);
        });
      };
      in.a[g] += side_by_side(p.from_input);
      if constexpr (Cell::reset_before) {
        in.a[g] += at.get([&](Index row, Index block) {
          return p.from_state[row] + reset_before_strip(w.blocks, block, g);
        });
      } else if constexpr (Cell::recurrent) {
        in.a[Cell::recurrent_sum(g)] += side_by_side(p.from_state);
      }
    }
    in.old[0] = Cell::reads_h ? at.get(by_row(p.h)) : V{};
    RNNOPS_EACH(s, states) in.old[1 + s] = at.get(by_row<states>(p.c), s);
    RNNOPS_EACH(i, vectors) in.v[i] = at.get(by_unit<vectors>(w.vectors), i);
    return in;
  }

  template <class At>
  RNNOPS_INLINE static auto replay(const CellWeights& w, const BackwardPanel& p, const At& at) {
    using V = typename At::V;
    Inputs<V> in;
    RNNOPS_EACH(s, sums) in.a[s] = at.get(by_block<taped>(p.tape), s);
    in.old[0] = Cell::reads_h ? at.get(by_strip(p.h)) : V{};
    RNNOPS_EACH(s, states) in.old[1 + s] = at.get(by_block<taped>(p.tape), sums + s);
    RNNOPS_EACH(i, vectors) in.v[i] = at.get(by_unit<vectors>(w.vectors), i);
    return in;
  }

  template <class At>
  RNNOPS_INLINE static void put_gradient(const CellWeights& w, const BackwardPanel& p, const At& at,
                                         int sum, typename At::V value) {
    at.put_tight(value, Rows(p.d_sums)[at.row] + routes.gradient_place[sum] * w.hidden, w.hidden);
    at.add(value, by_unit<sums + vectors>(p.totals), sum);
  }

  RNNOPS_FLAT static void forward(const CellWeights& w, const ForwardPanel& p) {
    each_place<together>(p, [&](auto at) RNNOPS_INLINED {
      const auto in = read<gates>(w, p, at);
      if (Trains && p.tape.data) {
        RNNOPS_EACH(s, sums) at.put(in.a[s], by_block<taped>(p.tape), s);
        RNNOPS_EACH(s, states) at.put(in.old[1 + s], by_block<taped>(p.tape), sums + s);
      }
      typename decltype(at)::V next[1 + states];
      Cell::forward(w.options, in.a, in.old, in.v, next);
      at.put(next[0], by_row(p.out));
      RNNOPS_EACH(s, states) at.put(next[1 + s], by_row<states>(p.c), s);
      if (p.y.data) at.put_tight(next[0], p.y[at.row], w.hidden);
    });
  }

  RNNOPS_FLAT static void reset(const CellWeights& w, const ForwardPanel& p) {
    each_place<together>(p, [&](auto at) RNNOPS_INLINED {
      const auto in = read<1>(w, p, at);
      at.put(Cell::reset(w.options, in.a, in.old), by_row(p.out));
    });
  }

  RNNOPS_FLAT static void backward(const CellWeights& w, const BackwardPanel& p) {
    each_place<together>(p, [&](auto at) RNNOPS_INLINED {
      using V = typename decltype(at)::V;
      const Inputs<V> in = replay(w, p, at);
      V d[1 + states];
      d[0] = at.get(by_row(p.d_out));
      RNNOPS_EACH(s, states) d[1 + s] = at.get(by_row<states>(p.dc), s);
      Inputs<V> d_in;
      Cell::backward(w.options, in.a, in.old, in.v, d, d_in.a, d_in.old, d_in.v);
      at.put(d_in.old[0], by_row(p.dh));
      RNNOPS_EACH(s, states) at.put(d_in.old[1 + s], by_row<states>(p.dc), s);
      RNNOPS_EACH(s, sums) {
        if (s || !Cell::reset_before) put_gradient(w, p, at, s, d_in.a[s]);
      }
      RNNOPS_EACH(i, vectors) at.add(d_in.v[i], by_unit<sums + vectors>(p.totals), sums + i);
    });
  }

  RNNOPS_FLAT static void reset_backward(const CellWeights& w, const BackwardPanel& p) {
    each_place<together>(p, [&](auto at) RNNOPS_INLINED {
      const auto in = replay(w, p, at);
      typename decltype(at)::V da;
      at.add(Cell::reset_backward(w.options, in.a, in.old, at.get(by_row(p.d_out)), &da),
             by_row(p.dh));
      put_gradient(w, p, at, 0, da);
    });
  }

  static constexpr CellCode describe() {
    CellCode code{};
    code.gates = gates, code.sums = sums, code.states = states, code.vectors = vectors;
    code.recurrent = Cell::recurrent, code.reads_h = Cell::reads_h;
    code.reset_before = Cell::reset_before;
    code.recurrent_sum = routes.recurrent_sum, code.gradient_place = routes.gradient_place;
    code.forward = forward;
    if constexpr (Trains && Cell::differentiable) code.backward = backward;
    if constexpr (Cell::reset_before) code.reset = reset;
    if constexpr (Trains && Cell::reset_before) code.reset_backward = reset_backward;
    return code;
  }

  static const CellCode* code() {
    static constexpr CellCode described = describe();
    return &described;
  }
};

}  // namespace rnnops
