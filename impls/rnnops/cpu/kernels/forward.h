// The forward time loop.
#pragma once

#include "chain.h"

namespace rnnops {

// C-contiguous, in the shapes of driver.Layer. The outputs overlap nothing.
struct ForwardArrays {
  float *x, *h0, *c0;
  float *y, *h, *c;
};

class Forward {
 public:
  Forward(const Layer& layer, const Plan& plan, const Chains& chains, const ForwardArrays& arrays)
      : layer_(layer), plan_(plan), chains_(chains), arrays_(arrays), scratch_(chains.count) {
    for (Index i = 0; i < chains.count; ++i) {
      Arena::fill(memory_, i,
                  [&](Arena& arena) { scratch_[i] = lay_out(arena, chains[i].group.rows); });
    }
  }

  void compute(const OpenMP* lent) const {
    for (Index i = 0; i < chains_.count; ++i) read_states(chains_[i], scratch_[i]);
    const Index rounds = layer_.rounds;
    const Part whole{0, 1};
    if (plan_.shares * plan_.pieces == 1) {
      // One thread takes all of a step, so a phase can be a whole chunk: less overhead.
      run(lent, plan_.split(chains_.count, plan_.chunks()), [&](Index chain, Index i, Index) {
        multiply_input(chain, i, whole);
        advance(chain, i, plan_.chunk_from(i * plan_.chunk), {0, rounds}, whole);
      });
    } else {
      run(lent, plan_.split(chains_.count, plan_.steps * rounds),
          [&](Index chain, Index phase, Index index) {
            const Index step = phase / rounds, round = phase % rounds, i = step / plan_.chunk;
            const Part piece = piece_of_step(plan_, index, step);
            // Only this piece's blocks read its part of the input product, so that needs no phase.
            if (step == i * plan_.chunk && round == 0) multiply_input(chain, i, piece);
            advance(chain, i, {step, step + 1}, {round, round + 1}, piece);
          });
    }
    for (Index i = 0; i < chains_.count; ++i) write_states(chains_[i], scratch_[i]);
  }

 private:
  // Between what different threads write. A core's prefetcher runs on past the end of its own part,
  // and would take lines away from their writer.
  static constexpr Index gap = 2048 / sizeof(Vec);
  static constexpr Index prefetched_rows = 12;

  struct Scratch {
    Grid from_input;  // for a chunk of steps
    Grid from_state;
    Grid h[2];  // a step reads one and writes the other
    Grid c, middle;
  };

  Scratch lay_out(Arena& arena, Index rows) const {
    const Index strips = layer_.blocks * layer_.code.gates;
    const auto apart = [&](Index vectors) {
      arena.array<Vec>(plan_.shares > 1 ? gap : 0);
      return arena.grid(rows, vectors);
    };
    return {arena.grid(rows * plan_.chunk, strips),
            arena.grid(rows, strips + (plan_.shares - 1) * gap),
            {apart(layer_.h_blocks), apart(layer_.h_blocks)},
            apart(layer_.code.has_c ? layer_.blocks : 0),
            arena.grid(rows, layer_.rounds == 2 ? layer_.blocks : 0)};
  }

  void read_states(const Chain& chain, const Scratch& s) const {
    // In reverse, a short row joins at a step of either parity.
    for (const Grid& h : s.h) States{arrays_.h0, plan_.batch, layer_.width}.read(chain, h);
    if (layer_.code.has_c) States{arrays_.c0, plan_.batch, layer_.hidden}.read(chain, s.c);
  }

  void write_states(const Chain& chain, const Scratch& s) const {
    Index length = plan_.steps;
    for (Index r = 0; r < chain.group.rows; ++r) {
      while (length && chain.group.at(length - 1).size() <= r) --length;
      const Index end = layer_.reversed(chain.direction) ? plan_.steps : length;
      States{arrays_.h, plan_.batch, layer_.width}.write(chain, r, s.h[end & 1][r]);
      if (layer_.code.has_c) States{arrays_.c, plan_.batch, layer_.hidden}.write(chain, r, s.c[r]);
    }
  }

  // These strips of a product whose rows are still to be set.
  static Product product(Rows a, Index depth, Strips b, Range own, Grid c) {
    return {0, depth, own.size() * lanes, a, b.from(own.begin), c.from(0, own.begin)};
  }

  const Direction& weights_of(Index chain) const {
    return layer_.weights(chains_[chain].direction, chain);
  }

  Walk walk_of(const Chain& chain) const {
    return {plan_, chain.group, layer_.reversed(chain.direction)};
  }

  void multiply_input(Index index, Index chunk, Part piece) const {
    const Chain& chain = chains_[index];
    const Range entries = walk_of(chain).entries(plan_.chunk_from(chunk * plan_.chunk));
    Product input =
        product({arrays_.x, layer_.inputs, chain.group.source + entries.begin}, layer_.inputs,
                weights_of(index).input, layer_.input_strips(piece.of(layer_.blocks)),
                scratch_[index].from_input);
    input.rows = entries.size();
    multiply(input);
  }

  // One piece of these rounds of these steps, which lie in this chunk.
  void advance(Index index, Index chunk, Range steps, Range rounds, Part piece) const {
    const Chain& chain = chains_[index];
    const Scratch& s = scratch_[index];
    const Record& record = chain.record;
    const Direction& w = weights_of(index);
    const CellCode& code = layer_.code;
    const Walk walk = walk_of(chain);
    const Index first_entry = walk.entries(plan_.chunk_from(chunk * plan_.chunk)).begin;
    const Range blocks = piece.of(layer_.blocks), h_blocks = piece.of(layer_.h_blocks);
    // With the reset before the product, a share has two runs of strips, which gaps would mix up.
    const Index share = code.reset_before ? 0 : piece.index / plan_.pieces;
    const Grid from_state = s.from_state.from(0, share * gap);

    const auto strips = [&](Index gates, Index first = 0) {
      return Range{first + blocks.begin * gates, first + blocks.end * gates};
    };
    Product first = product(s.h[0], layer_.width, w.recurrent,
                            strips(code.gates - code.reset_before), from_state);
    ForwardPanel panel{0, blocks, s.from_input, from_state, s.h[0], s.c, s.middle, {}};
    const Rows y{arrays_.y + chain.direction * layer_.width, layer_.directions * layer_.width};

    for (Index step = steps.begin; step < steps.end; ++step) {
      const Range entries = chain.group.at(walk.time(step));
      const Grid &h = s.h[step & 1], &next_h = s.h[~step & 1];
      first.rows = panel.rows = entries.size();
      first.a.data = Rows(h).data;
      first.backwards = step & 1;
      panel.h.data = h.data;
      panel.from_input.data = s.from_input[entries.begin - first_entry];
      if (record.sums) panel.tape = record.sums_at(layer_, entries);
      if (piece.count > 1) fetch(rounds.begin ? s.middle : h, panel.rows);

      if (rounds.begin == 0) {
        // A step late, so that these stores drain during the product and hold up no barrier.
        if (step) emit(chain.group, walk.time(step - 1), h_blocks, h, y);
        if (piece.count > 1 && layer_.rounds == 1) claim(next_h, panel.rows, blocks);
        multiply(first);
        panel.out = layer_.rounds == 1 ? next_h : s.middle;
        (code.reset_before ? code.reset : code.forward)(w.cell, panel);
        if (record.h.data) keep(h, entries, h_blocks, record.h);
        if (record.middle.data) keep(s.middle, entries, blocks, record.middle);
      }
      if (rounds.end == 2) {
        Product second = code.reset_before
                             ? product(s.middle, layer_.hidden, w.recurrent,
                                       strips(1, 2 * layer_.blocks), from_state)
                             : product(s.middle, layer_.hidden, w.projection, h_blocks, next_h);
        second.rows = panel.rows;
        second.backwards = first.backwards;
        multiply(second);
        if (code.reset_before) {
          ForwardPanel last = panel;
          last.out = next_h;
          code.forward(w.cell, last);
        }
      }
    }
    if (steps.end == plan_.steps && rounds.end == layer_.rounds) {
      emit(chain.group, walk.time(steps.end - 1), h_blocks, s.h[steps.end & 1], y);
    }
  }

  // Asks for all the lines that other threads wrote at once; their reader would wait for each.
  static void fetch(const Grid& state, Index rows) {
    prefetch(state.data, std::min(rows, prefetched_rows) * state.stride * lanes);
  }

  // Takes these lines back from their readers during the product, and not at the barrier.
  static void claim(const Grid& state, Index rows, Range blocks) {
    for (Index r = 0; r < std::min(rows, prefetched_rows); ++r) {
      prefetch<true>(state[r] + blocks.begin, blocks.size() * lanes);
    }
  }

  static void keep(Grid from, Range entries, Range blocks, Strips strips) {
    for (Index b = blocks.begin; b < blocks.end; ++b) {
      for (Index r = 0; r < entries.size(); ++r) strips.at(b, entries.begin + r) = from[r][b];
    }
  }

  RNNOPS_INLINE void emit(const Group& group, Index t, Range blocks, Grid h, Rows y) const {
    const Index rows = group.at(t).size(), width = layer_.width;
    for (Index r = 0; r < group.rows; ++r) {
      float* const to = y[t * plan_.batch + group.row[r]];
      for (Index b = blocks.begin; b < blocks.end; ++b) {
        store(to + b * lanes, r < rows ? h[r][b] : Vec{}, width - b * lanes);
      }
    }
  }

  const Layer& layer_;
  const Plan& plan_;
  const Chains& chains_;
  const ForwardArrays arrays_;
  Buffers memory_;
  std::vector<Scratch> scratch_;
};

}  // namespace rnnops
