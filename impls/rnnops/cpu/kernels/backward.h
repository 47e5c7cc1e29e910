// The backward time loop.
//
// It walks the steps the other way and keeps the gradients of the sums for one chunk only. After
// each chunk, one more phase turns them into the gradients of x and of the weights.
#pragma once

#include "chain.h"

namespace rnnops {

// C-contiguous, in the shapes of driver.Layer. The outputs, from dx on, overlap nothing.
struct BackwardArrays {
  float *x, *dy, *dh, *dc;
  float *dx, *dh0, *dc0;
  Arrays gradients[2];
};

class Backward {
 public:
  // The layer is packed for this pass. The plan has the groups that the tape was made with.
  Backward(const Layer& layer, const Plan& plan, const Chains& tape, const BackwardArrays& arrays)
      : layer_(layer),
        code_(layer.code),
        plan_(plan),
        tape_(tape),
        arrays_(arrays),
        gate_rows_(code_.gates * layer.hidden),
        totals_(code_.sums + 3),
        dx_{arrays.dx},
        scratch_(tape.count) {
    for (Index i = 0; i < tape.count; ++i) {
      Arena::fill(memory_, i, [&](Arena& arena) {
        scratch_[i] = lay_out(arena, i);
        if (i == plan.groups) dx_[1] = arena.array<float>(plan.steps * plan.batch * layer.inputs);
      });
    }
  }

  void compute(const OpenMP* lent) const {
    for (Index i = 0; i < tape_.count; ++i) read_states(tape_[i], scratch_[i]);
    const Index phases = plan_.steps * layer_.rounds + plan_.chunks();
    run(lent, plan_.split(tape_.count, phases),
        [this](const Task& task) { advance(task.team, task.phase, task.piece); });
    if (tape_.count > 1) {
      run(lent, {plan_.threads, 1, 1, plan_.threads, 1},
          [this](const Task& task) { merge_chains({task.piece, plan_.threads}); });
    }
    for (Index i = 0; i < tape_.count; ++i) write_states(tape_[i], scratch_[i]);
    for (Index d = 0; d < layer_.directions; ++d) write_totals(d);
  }

 private:
  struct Scratch {
    Grid d_sums, d_projected;  // [entry of the chunk]
    Strips x;                  // over the chunk's entries
    Grid dh, dc, d_middle;     // [row]
    Vec* totals;
    Arrays gradients;  // of the matrices; a direction's first group writes the caller's own
  };

  // A piece of a chain at work on one chunk.
  struct Place {
    const Chain& chain;
    const Scratch& s;
    const Direction& w;
    Walk walk;
    Part piece;
    bool backwards;
    Range chunk;

    Range entries(Index step) const { return chain.group.at(walk.time(step)); }
    Grid d_sums(Index step) const { return s.d_sums.from(entries(step).begin - chunk.begin); }
  };

  Scratch lay_out(Arena& arena, Index index) const {
    const Index rows = tape_[index].group.rows, entries = rows * plan_.chunk;
    Arrays gradients = arrays_.gradients[tape_[index].direction];
    if (index % plan_.groups) {
      gradients.weight_ih = arena.array<float>(gate_rows_ * layer_.inputs);
      gradients.weight_hh = arena.array<float>(gate_rows_ * layer_.width);
      gradients.projection = arena.array<float>(layer_.projects * layer_.width * layer_.hidden);
    }
    return {arena.grid(entries, vectors_for(code_.sums * layer_.hidden)),
            arena.grid(entries, layer_.projects ? layer_.h_blocks : 0),
            lay_out_strips(arena, layer_.x_blocks, entries),
            arena.grid(rows, layer_.h_blocks),
            arena.grid(rows, code_.has_c ? layer_.blocks : 0),
            arena.grid(rows, layer_.rounds == 2 ? layer_.blocks : 0),
            arena.array<Vec>(layer_.blocks * totals_),
            gradients};
  }

  void read_states(const Chain& chain, const Scratch& s) const {
    States{arrays_.dh, plan_.batch, layer_.width}.read(chain, s.dh);
    if (code_.has_c) States{arrays_.dc, plan_.batch, layer_.hidden}.read(chain, s.dc);
    std::fill_n(s.totals, layer_.blocks * totals_, Vec{});
  }

  void write_states(const Chain& chain, const Scratch& s) const {
    for (Index r = 0; r < chain.group.rows; ++r) {
      States{arrays_.dh0, plan_.batch, layer_.width}.write(chain, r, s.dh[r]);
      if (code_.has_c) States{arrays_.dc0, plan_.batch, layer_.hidden}.write(chain, r, s.dc[r]);
    }
  }

  void advance(Index index, Index phase, Index piece) const {
    const Chain& chain = tape_[index];
    const Index per_chunk = plan_.chunk * layer_.rounds + 1, into_chunk = phase % per_chunk;
    const Index first = phase / per_chunk * plan_.chunk, step = first + into_chunk / layer_.rounds;
    const Index round = into_chunk % layer_.rounds;
    const Walk walk{plan_, chain.group, !layer_.reversed(chain.direction)};
    const Place at{chain,
                   scratch_[index],
                   layer_.weights(chain.direction, index),
                   walk,
                   piece_of_step(plan_, piece, step),
                   bool(step & 1),
                   walk.entries(plan_.chunk_from(first))};
    if (round == 0 && step > first) pass_through_recurrence(at, step - 1);
    if (step < plan_.chunk_from(first).end) return step_back(at, step, round);
    input_gradient(at);
    weight_gradients(at, first > 0);
  }

  Rows gradient_of(Index sum, Grid d_sums) const {
    return Rows(d_sums).from(0, gradient_place(code_.gates, code_.sums, sum) * layer_.hidden);
  }

  // c (+)= d times these gates' rows of a matrix, for some of its columns. A long product goes in
  // slices, so that a tile's part of the matrix is still in L2 for the next tile down.
  void through_gates(const Place& at, Rows d, Index rows, Range gates, const Strips& matrix,
                     Range columns, Rows c, bool accumulate, Upcoming* upcoming = nullptr) const {
    if (!columns.size()) return;
    const EvenCut cut(gates.size() * layer_.hidden, 1024);
    for (Index i = 0; i < cut.parts; ++i) {
      const Range k = cut[at.backwards ? cut.parts - 1 - i : i];
      Product product{rows,
                      k.size(),
                      columns.size(),
                      d.from(0, k.begin),
                      matrix.from(columns.begin / lanes, gates.begin * layer_.hidden + k.begin),
                      c.from(0, columns.begin),
                      accumulate || i,
                      at.backwards};
      product.cold = c.index && !product.accumulate;  // the first touch of dx
      product.upcoming = upcoming;
      multiply(product);
    }
  }

  static Range padded(Range blocks) { return {blocks.begin * lanes, blocks.end * lanes}; }

  Rows x_of(const Place& at, Range entries) const {
    return {arrays_.x, layer_.inputs, at.chain.group.source + entries.begin};
  }

  Rows dy_of(const Place& at, Range entries) const {
    return {arrays_.dy + at.chain.direction * layer_.width, layer_.directions * layer_.width,
            at.chain.group.source + entries.begin};
  }

  // What this piece reads in the step that has these entries.
  void list_reads(const Place& at, Range entries, Upcoming& upcoming) const {
    const auto add = [&](Rows rows, Index floats) {
      const Range own = floats_of(at.piece.of(vectors_for(floats)), floats);
      upcoming.add(Upcoming::read, rows.from(0, own.begin), entries.size(), own.size());
    };
    add(x_of(at, entries), layer_.inputs);
    add(dy_of(at, entries), layer_.width);
    const Record& record = at.chain.record;
    upcoming.add(Upcoming::read, record.sums_at(layer_, entries), at.piece.of(layer_.blocks));
  }

  // Completes the gradient of the state that this step started from.
  void pass_through_recurrence(const Place& at, Index step) const {
    Upcoming upcoming;
    if (step + 1 < plan_.steps) list_reads(at, at.entries(step + 1), upcoming);
    through_gates(at, gradient_of(0, at.d_sums(step)), at.entries(step).size(),
                  {0, code_.gates - code_.reset_before}, at.w.recurrent,
                  padded(at.piece.of(layer_.h_blocks)), at.s.dh, true, &upcoming);
  }

  void step_back(const Place& at, Index step, Index round) const {
    const Scratch& s = at.s;
    const Record& record = at.chain.record;
    const CellWeights& cell = at.w.cell;
    const Range entries = at.entries(step), blocks = at.piece.of(layer_.blocks);
    const Grid d_out = round ? s.d_middle : s.dh;
    const BackwardPanel panel{entries.size(),
                              blocks,
                              record.sums_at(layer_, entries),
                              record.h.from(0, entries.begin),
                              d_out,
                              layer_.projects ? d_out : s.dh,
                              s.dc,
                              at.d_sums(step),
                              s.totals};
    if (round == 0) {
      take_dy(at, entries);
      take_x(at, at.walk.time(step), entries);
      if (!layer_.projects) code_.backward(cell, panel);
    } else if (code_.reset_before) {
      through_gates(at, gradient_of(2, panel.d_sums), panel.rows, {2, 3}, at.w.recurrent,
                    padded(blocks), d_out, false);
      code_.reset_backward(cell, panel);
    } else {
      multiply({panel.rows, layer_.width, blocks.size() * lanes,
                s.d_projected.from(entries.begin - at.chunk.begin),
                at.w.projection.from(blocks.begin), d_out.from(0, blocks.begin)});
      code_.backward(cell, panel);
    }
  }

  // Adds dy to dh. With a projection the sum moves out, since no part of it bypasses the products.
  void take_dy(const Place& at, Range entries) const {
    const Index width = layer_.width;
    const Range blocks = at.piece.of(layer_.h_blocks);
    const Rows dy = dy_of(at, entries);
    for (Index r = 0; r < entries.size(); ++r) {
      const float* const from = dy[r];
      Vec* const dh = at.s.dh[r];
      for (Index b = blocks.begin; b < blocks.end; ++b) {
        dh[b] += load(from + b * lanes, width - b * lanes);
        if (!layer_.projects) continue;
        at.s.d_projected[entries.begin - at.chunk.begin + r][b] = std::exchange(dh[b], Vec{});
      }
    }
  }

  // Packs this step's x for the weights' gradient, and zeroes dx for the rows that sit it out.
  void take_x(const Place& at, Index t, Range entries) const {
    const Group& group = at.chain.group;
    const Index inputs = layer_.inputs;
    const Range strips = at.piece.of(layer_.x_blocks), columns = floats_of(strips, inputs);
    pack_strips(x_of(at, entries), entries.size(), inputs, strips,
                at.s.x.from(0, entries.begin - at.chunk.begin));
    const Rows dx{dx_[at.chain.direction] + t * plan_.batch * inputs, inputs, group.row};
    for (Index r = entries.size(); r < group.rows; ++r) {
      std::fill_n(dx[r] + columns.begin, columns.size(), 0.0f);
    }
  }

  void input_gradient(const Place& at) const {
    const Range own = at.piece.of(at.chunk.size());
    const Rows dx{dx_[at.chain.direction], layer_.inputs,
                  at.chain.group.source + at.chunk.begin + own.begin};
    through_gates(at, at.s.d_sums.from(own.begin), own.size(), {0, code_.gates}, at.w.input,
                  {0, layer_.inputs}, dx, false);
  }

  void weight_gradients(const Place& at, bool accumulate) const {
    // gradient (+)= the transpose of d, times what the matrix multiplied, for this piece's rows.
    const auto outer = [&](Rows d, Index rows, Strips operand, Index columns, float* gradient) {
      const Range own = at.piece.of(rows);
      Product product{own.size(), at.chunk.size(),
                      columns,    Rows{d.data + own.begin, 1},
                      operand,    Rows{gradient + own.begin * columns, columns},
                      accumulate};
      product.a_step = d.stride;
      product.cold = true;
      multiply(product);
    };
    const Record& record = at.chain.record;
    const Arrays& to = at.s.gradients;
    const Index hidden = layer_.hidden, inputs = layer_.inputs, width = layer_.width;
    const auto d_sum = [&](Index sum) { return gradient_of(sum, at.s.d_sums); };
    for (Index g = 0; g < code_.gates; ++g) {
      const Strips state = code_.reset_before && g == 2 ? record.middle : record.h;
      outer(d_sum(g), hidden, at.s.x, inputs, to.weight_ih + g * hidden * inputs);
      outer(d_sum(code_.recurrent_sum[g]), hidden, state.from(0, at.chunk.begin), width,
            to.weight_hh + g * hidden * width);
    }
    if (layer_.projects) {
      outer(at.s.d_projected, width, record.middle.from(0, at.chunk.begin), hidden, to.projection);
    }
  }

  void merge_chains(Part part) const {
    const auto add = [&](float* to, const float* from, Index count) {
      const Range own = part.of(count);
      for (Index i = own.begin; i < own.end; i += lanes) {
        store(to + i, load(to + i, own.end - i) + load(from + i, own.end - i), own.end - i);
      }
    };
    if (layer_.directions == 2) add(dx_[0], dx_[1], plan_.steps * plan_.batch * layer_.inputs);
    for (Index i = 0; i < tape_.count; ++i) {
      if (i % plan_.groups == 0) continue;
      const Arrays &to = arrays_.gradients[tape_[i].direction], &from = scratch_[i].gradients;
      add(to.weight_ih, from.weight_ih, gate_rows_ * layer_.inputs);
      add(to.weight_hh, from.weight_hh, gate_rows_ * layer_.width);
      add(to.projection, from.projection, layer_.projects * layer_.width * layer_.hidden);
    }
  }

  // The gradients of the biases and peepholes.
  void write_totals(Index direction) const {
    const auto write = [&](float* to, Index gate, Index column) {
      for (Index b = 0; to && b < layer_.blocks; ++b) {
        Vec total{};
        for (Index g = 0; g < plan_.groups; ++g) {
          total += scratch_[direction * plan_.groups + g].totals[b * totals_ + column];
        }
        store(to + gate * layer_.hidden + b * lanes, total, layer_.hidden - b * lanes);
      }
    };
    const Arrays& to = arrays_.gradients[direction];
    for (Index g = 0; g < code_.gates; ++g) {
      write(to.bias_ih, g, g);
      write(to.bias_hh, g, code_.recurrent_sum[g]);
    }
    for (Index g = 0; g < 3; ++g) write(to.peepholes, g, code_.sums + g);
  }

  const Layer& layer_;
  const CellCode& code_;
  const Plan& plan_;
  const Chains& tape_;
  const BackwardArrays& arrays_;
  const Index gate_rows_;
  const Index totals_;  // for each block
  Buffers<0> memory_;
  float* dx_[2];  // by direction
  std::vector<Scratch> scratch_;
};

}  // namespace rnnops
