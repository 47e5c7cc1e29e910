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
      : layer_(layer), plan_(plan), chains_(chains), arrays_(arrays) {
    const Index strips = layer.blocks * layer.code.gates;
    bool placing = false;
    Arena::fill(memory_, [&](Arena& arena) {
      scratch_ = arena.array<Scratch>(chains.count);
      for (Index i = 0; i < chains.count; ++i) {
        const Index rows = chains[i].group.rows;
        const Scratch scratch{arena.grid(rows * plan.chunk, strips),
                              arena.grid(rows, strips),
                              {arena.grid(rows, layer.h_blocks), arena.grid(rows, layer.h_blocks)},
                              arena.grid(rows, layer.code.has_c ? layer.blocks : 0),
                              arena.grid(rows, layer.rounds == 2 ? layer.blocks : 0)};
        if (placing) scratch_[i] = scratch;
      }
      placing = true;
    });
  }

  void compute() const {
    for (Index i = 0; i < chains_.count; ++i) read_states(chains_[i], scratch_[i]);
    run({plan_.threads, chains_.count, plan_.steps * layer_.rounds, plan_.shares, plan_.pieces},
        [this](Index chain, Index phase, Index piece) {
          const bool two = layer_.rounds == 2;
          advance(chains_[chain], scratch_[chain], phase >> two, phase & two, piece);
        });
    for (Index i = 0; i < chains_.count; ++i) write_states(chains_[i], scratch_[i]);
  }

 private:
  struct Scratch {
    Grid from_input;  // for a chunk of steps
    Grid from_state;
    Grid h[2];  // a step reads one and writes the other
    Grid c, middle;
  };

  void read_states(const Chain& chain, const Scratch& s) const {
    // In reverse, a short row joins at a step of either parity.
    for (const Grid& h : s.h) States{arrays_.h0, plan_.batch, layer_.width}.read(chain, h);
    if (layer_.code.has_c) States{arrays_.c0, plan_.batch, layer_.hidden}.read(chain, s.c);
  }

  void write_states(const Chain& chain, const Scratch& s) const {
    Index length = plan_.steps;
    for (Index r = 0; r < chain.group.rows; ++r) {
      while (length && chain.group.at(length - 1).size() <= r) --length;
      const Index end = layer_.direction[chain.direction].reversed ? plan_.steps : length;
      States{arrays_.h, plan_.batch, layer_.width}.write(chain, r, s.h[end & 1][r]);
      if (layer_.code.has_c) States{arrays_.c, plan_.batch, layer_.hidden}.write(chain, r, s.c[r]);
    }
  }

  // One piece of one round of a step.
  void advance(const Chain& chain, const Scratch& s, Index step, Index round, Index index) const {
    const Direction& w = layer_.direction[chain.direction];
    const CellCode& code = layer_.code;
    const Walk walk{plan_, chain.group, w.reversed};
    const Piece piece(plan_, index, step);
    const Index t = walk.time(step), into_chunk = step % plan_.chunk;
    const Range entries = chain.group.at(t), chunk = walk.chunk_from(step - into_chunk);
    const Range blocks = piece.of(layer_.blocks), h_blocks = piece.of(layer_.h_blocks);
    const Index rows = entries.size();
    const Grid h = s.h[step & 1], next_h = s.h[~step & 1];
    const Record& record = chain.record;
    const bool recording = record.sums.data, last_round = round == layer_.rounds - 1;

    const auto product = [&](Rows a, Index count, Index depth, Strips b, Range strips, Grid c) {
      multiply({count, depth, strips.size() * lanes, a, b.from(strips.begin),
                c.from(0, strips.begin), false, piece.backwards});
    };
    const auto strips = [&](Index gates, Index first = 0) {
      return Range{first + blocks.begin * gates, first + blocks.end * gates};
    };
    const ForwardPanel panel{rows,
                             blocks,
                             s.from_input.from(entries.begin - chunk.begin),
                             s.from_state,
                             h,
                             s.c,
                             last_round ? next_h : s.middle,
                             recording ? record.sums.from(0, entries.begin * code.taped) : Grid{}};

    if (plan_.shares > 1 && rows <= 8) prefetch(round ? s.middle : h, rows);
    if (round == 0) {
      // A step late, so that these stores drain during the product and hold up no barrier.
      if (step) emit(chain, walk.time(step - 1), h_blocks, h);
      // Only this piece's blocks read its part of the input product, so that needs no phase.
      if (into_chunk == 0) {
        const Rows x{arrays_.x, layer_.inputs, chain.group.source + chunk.begin};
        product(x, chunk.size(), layer_.inputs, w.input, strips(code.gates), s.from_input);
      }
      const Index gates = code.gates - code.reset_before;
      product(h, rows, layer_.width, w.recurrent, strips(gates), s.from_state);
      (code.reset_before ? code.reset : code.forward)(w.cell, panel);
      if (recording) keep(h, entries, h_blocks, record.h);
      if (recording && !last_round) keep(s.middle, entries, blocks, record.middle);
    } else if (code.reset_before) {
      product(s.middle, rows, layer_.hidden, w.recurrent, strips(1, 2 * layer_.blocks),
              s.from_state);
      code.forward(w.cell, panel);
    } else {
      product(s.middle, rows, layer_.hidden, w.projection, h_blocks, next_h);
    }
    if (last_round && step == plan_.steps - 1) emit(chain, t, h_blocks, next_h);
  }

  // Asks for all the lines that other threads wrote at once; the product would wait for each.
  static void prefetch(Grid state, Index rows) {
    const char* const end = reinterpret_cast<char*>(state[rows]);
    for (auto* line = reinterpret_cast<char*>(state.data); line < end; line += cache_line)
      __builtin_prefetch(line);
  }

  static void keep(Grid from, Range entries, Range blocks, Grid strips) {
    for (Index b = blocks.begin; b < blocks.end; ++b) {
      for (Index r = 0; r < entries.size(); ++r) strips[b][entries.begin + r] = from[r][b];
    }
  }

  void emit(const Chain& chain, Index t, Range blocks, Grid h) const {
    const Index rows = chain.group.at(t).size();
    const Index width = layer_.width, stride = layer_.directions * width;
    const Rows y{arrays_.y + t * plan_.batch * stride + chain.direction * width, stride,
                 chain.group.row};
    for (Index r = 0; r < chain.group.rows; ++r) {
      float* const to = y[r];
      for (Index b = blocks.begin; b < blocks.end; ++b) {
        store(to + b * lanes, r < rows ? h[r][b] : Vec{}, width - b * lanes);
      }
    }
  }

  const Layer& layer_;
  const Plan& plan_;
  const Chains& chains_;
  const ForwardArrays arrays_;
  Buffer memory_;
  Scratch* scratch_ = nullptr;
};

}  // namespace rnnops
