// The backward time loop.
//
// It walks the steps the other way and keeps the gradients of the sums for one chunk only. After
// each chunk, one more phase turns them into the gradients of x and of the weights.
#pragma once

#include "chain.h"

namespace rnnops {

// C-contiguous, in the shapes of driver.LayerKernel. The outputs, from dx on, overlap nothing.
struct BackwardArrays {
  float *x, *dy, *dh, *dc;
  float *dx, *dh0, *dc0;  // dx is null if nobody needs it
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
        gate_rows_(code_.gates * layer.units),
        scratch_(tape.count) {
    for (Index i = 0; i < tape.count; ++i) {
      Arena::fill(memory_, i / plan.turns, [&](Arena& arena) { scratch_[i] = lay_out(arena, i); });
    }
  }

  void compute(const OpenMP* lent) const {
    for (Index i = 0; i < tape_.count; ++i) read_states(tape_[i], scratch_[i]);
    const Index phases =
        plan_.chunks() + (code_.recurrent ? plan_.steps * layer_.rounds : plan_.chunks());
    run_chains(lent, plan_, tape_.count, phases,
               [this](const Task& task) { code_.recurrent ? advance(task) : scan(task); });
    if (tape_.count > 1) {
      run(lent, {plan_.threads, 1, 1, plan_.threads, 1},
          [this](const Task& task) { merge_chains({task.piece, plan_.threads}); });
    }
    for (Index i = 0; i < tape_.count; ++i) write_states(tape_[i], scratch_[i]);
    for (Index d = 0; d < layer_.directions; ++d) {
      for (Index head = 0; head < layer_.heads; ++head) write_totals(d, head);
    }
  }

 private:
  struct Scratch {
    Grid d_sums, d_projected;  // [entry of the chunk]
    Strips x;                  // over the chunk's entries
    Grid dh, dc, d_middle;     // [row]
    Vec* totals;
    float* dx;         // the caller's own, or one that is added to it at the end
    Arrays gradients;  // of all heads' matrices; a direction's first group writes the caller's own
  };

  // A piece of a chain at work on one chunk.
  struct Place {
    const Chain& chain;
    const Scratch& s;
    const Head& w;
    Walk walk;
    Part piece;
    bool backwards;
    Range chunk;

    Range entries(Index step) const { return chain.group.at(walk.time(step)); }
    Grid d_sums(Index step) const { return s.d_sums.from(entries(step).begin - chunk.begin); }
  };

  Index group_of(Index index) const { return index / layer_.heads % plan_.groups; }

  // Of the chains that write to one dx, each of the others adds to what the first has written. With
  // no input product, heads have columns of their own, and so can all write at once.
  Index heads_to_a_dx() const { return layer_.multiplies_input ? plan_.turns : layer_.heads; }
  bool starts_dx(const Chain& chain) const { return chain.head % heads_to_a_dx() == 0; }
  bool owns_dx(Index index) const { return group_of(index) == 0 && starts_dx(tape_[index]); }

  float* lay_out_dx(Arena& arena, Index index) const {
    if (index == 0 || !arrays_.dx) return arrays_.dx;
    if (owns_dx(index)) return arena.array<float>(plan_.steps * plan_.batch * layer_.inputs);
    return scratch_[index - (group_of(index) ? layer_.heads : 1)].dx;
  }

  Arrays lay_out_gradients(Arena& arena, Index index) const {
    if (tape_[index].head) return scratch_[index - 1].gradients;
    Arrays gradients = arrays_.gradients[tape_[index].direction];
    const auto copy = [&](float*& matrix, Index size) {
      if (matrix && group_of(index)) matrix = arena.array<float>(size);
    };
    copy(gradients.weight_ih, gate_rows_ * layer_.inputs);
    copy(gradients.weight_hh, gate_rows_ * layer_.width);
    copy(gradients.projection, layer_.width * layer_.hidden);
    return gradients;
  }

  Scratch lay_out(Arena& arena, Index index) const {
    const Index rows = tape_[index].group.rows, entries = rows * plan_.chunk;
    // Heads that take turns use the same room for their chunks.
    const Scratch* const before = index % plan_.turns ? &scratch_[index - 1] : nullptr;
    return {before ? before->d_sums : arena.grid(entries, vectors_for(code_.sums * layer_.hidden)),
            arena.grid(entries, layer_.projects ? layer_.h_blocks : 0),
            before ? before->x
                   : lay_out_strips(arena, layer_.multiplies_input ? layer_.x_blocks : 0, entries),
            arena.grid(rows, layer_.h_blocks),
            arena.grid(rows, layer_.blocks * code_.states),
            arena.grid(rows, layer_.rounds == 2 ? layer_.blocks : 0),
            arena.array<Vec>(layer_.blocks * code_.totals()),
            lay_out_dx(arena, index),
            lay_out_gradients(arena, index)};
  }

  void read_states(const Chain& chain, const Scratch& s) const {
    States::h(layer_, plan_, arrays_.dh).read(chain, s.dh, {0, layer_.h_blocks});
    States::c(layer_, plan_, arrays_.dc).read(chain, s.dc, {0, layer_.blocks});
    std::fill_n(s.totals, layer_.blocks * code_.totals(), Vec{});
  }

  void write_states(const Chain& chain, const Scratch& s) const {
    for (Index r = 0; r < chain.group.rows; ++r) {
      States::h(layer_, plan_, arrays_.dh0).write(chain, r, s.dh, {0, layer_.h_blocks});
      States::c(layer_, plan_, arrays_.dc0).write(chain, r, s.dc, {0, layer_.blocks});
    }
  }

  // The chunk starts at step `first`, and pieces are in the order of that `turn`.
  Place place_of(const Task& task, Index first, Index turn) const {
    const Chain& chain = tape_[task.team];
    const Walk walk{plan_, chain.group, !layer_.reversed(chain.direction)};
    return {chain,
            scratch_[task.team],
            layer_.weights(chain.direction, chain.head, task.team),
            walk,
            piece_of_step(plan_, task.piece, turn),
            bool(turn & 1),
            walk.entries(plan_.chunk_from(first))};
  }

  void advance(const Task& task) const {
    const Index per_chunk = plan_.chunk * layer_.rounds + 1, into_chunk = task.phase % per_chunk;
    const Index first = task.phase / per_chunk * plan_.chunk,
                step = first + into_chunk / layer_.rounds;
    const Index round = into_chunk % layer_.rounds;
    const Place at = place_of(task, first, step);
    if (round == 0 && step > first) pass_through_recurrence(at, step - 1);
    step < plan_.chunk_from(first).end ? step_back(at, step, round) : finish_chunk(at, first);
  }

  // A cell that is not recurrent takes all steps of a chunk in one phase.
  void scan(const Task& task) const {
    const Range steps = plan_.chunk_from(task.phase / 2 * plan_.chunk);
    const Place at = place_of(task, steps.begin, task.phase / 2);
    if (task.phase % 2) return finish_chunk(at, steps.begin);
    for (Index step = steps.begin; step < steps.end; ++step) step_back(at, step, 0);
  }

  void finish_chunk(const Place& at, Index first) const {
    if (arrays_.dx) input_gradient(at);
    weight_gradients(at, first > 0);
  }

  Rows at_place(Index place, Grid d_sums) const {
    return Rows(d_sums).from(0, place * layer_.hidden);
  }
  Rows gradient_of(Index sum, Grid d_sums) const {
    return at_place(code_.gradient_place[sum], d_sums);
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
    return outputs_of(layer_, at.chain, arrays_.dy, at.chain.group.source + entries.begin);
  }

  // What this piece reads in the step that has these entries.
  void list_reads(const Place& at, Range entries, Upcoming& upcoming) const {
    const auto add = [&](Rows rows, Index floats) {
      const Range own = floats_of(at.piece.of(vectors_for(floats)), floats);
      upcoming.add(Upcoming::read, rows.from(0, own.begin), entries.size(), own.size());
    };
    if (layer_.multiplies_input) add(x_of(at, entries), layer_.inputs);
    add(dy_of(at, entries), layer_.width);
    const Record& record = at.chain.record;
    upcoming.add(Upcoming::read, record.sums_at(layer_, entries), at.piece.of(layer_.blocks));
  }

  // Completes the gradient of the state that this step started from.
  void pass_through_recurrence(const Place& at, Index step) const {
    Upcoming upcoming;
    if (step + 1 < plan_.steps) list_reads(at, at.entries(step + 1), upcoming);
    through_gates(at, at_place(code_.first_recurrent_place(), at.d_sums(step)),
                  at.entries(step).size(), {0, code_.gates - code_.reset_before}, at.w.recurrent,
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
                              code_.reads_h ? record.h.from(0, entries.begin) : Strips{},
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
    if (layer_.multiplies_input) {
      pack_strips(x_of(at, entries), entries.size(), inputs, strips,
                  at.s.x.from(0, entries.begin - at.chunk.begin));
    }
    if (!arrays_.dx || entries.size() == group.rows || !starts_dx(at.chain)) return;
    const Rows dx{at.s.dx + t * plan_.batch * inputs, inputs, group.row};
    for (Index r = entries.size(); r < group.rows; ++r) {
      std::fill_n(dx[r] + columns.begin, columns.size(), 0.0f);
    }
  }

  void input_gradient(const Place& at) const {
    const Range own = at.piece.of(at.chunk.size());
    const Rows dx{at.s.dx, layer_.inputs, at.chain.group.source + at.chunk.begin + own.begin};
    const Grid d_sums = at.s.d_sums.from(own.begin);
    if (layer_.multiplies_input) {
      return through_gates(at, d_sums, own.size(), {0, code_.gates}, at.w.input, {0, layer_.inputs},
                           dx, !starts_dx(at.chain));
    }
    for (Index r = 0; r < own.size(); ++r) {
      for (Index g = 0; g < code_.gates; ++g) {
        std::copy_n(gradient_of(g, d_sums)[r], layer_.hidden,
                    dx[r] + g * layer_.units + at.chain.head * layer_.hidden);
      }
    }
  }

  void weight_gradients(const Place& at, bool accumulate) const {
    // gradient (+)= the transpose of d, times what the matrix multiplied, for this piece's rows.
    const auto outer = [&](Rows d, Index rows, Strips operand, Index columns, float* gradient) {
      const Range own = at.piece.of(rows);
      // Each entry of d is on a cache line of its own, which the next tile down should find in L1.
      const EvenCut cut(at.chunk.size(), 192);
      for (Index i = 0; i < cut.parts; ++i) {
        Product product{own.size(),
                        cut[i].size(),
                        columns,
                        Rows{d[cut[i].begin] + own.begin, 1},
                        operand.from(0, cut[i].begin),
                        Rows{gradient + own.begin * columns, columns},
                        accumulate || i};
        product.a_step = d.stride;
        product.cold = true;
        multiply(product);
      }
    };
    const Record& record = at.chain.record;
    const Arrays to = layer_.of_head(at.s.gradients, at.chain.head);
    const Index hidden = layer_.hidden, inputs = layer_.inputs, width = layer_.width;
    const auto d_sum = [&](Index sum) { return gradient_of(sum, at.s.d_sums); };
    for (Index g = 0; g < code_.gates; ++g) {
      const Index first = g * layer_.units;
      if (layer_.multiplies_input)
        outer(d_sum(g), hidden, at.s.x, inputs, to.weight_ih + first * inputs);
      if (!code_.recurrent) continue;
      const Strips state = code_.reset_before && g == 2 ? record.middle : record.h;
      outer(d_sum(code_.recurrent_sum[g]), hidden, state.from(0, at.chunk.begin), width,
            to.weight_hh + first * width);
    }
    if (layer_.projects) {
      outer(at.s.d_projected, width, record.middle.from(0, at.chunk.begin), hidden, to.projection);
    }
  }

  void merge_chains(Part part) const {
    const auto add = [&](float* to, const float* from, Index count) {
      if (to == from) return;
      const Range own = part.of(count);
      for (Index i = own.begin; i < own.end; i += lanes) {
        store(to + i, load(to + i, own.end - i) + load(from + i, own.end - i), own.end - i);
      }
    };
    for (Index i = 0; i < tape_.count; ++i) {
      if (owns_dx(i)) add(arrays_.dx, scratch_[i].dx, plan_.steps * plan_.batch * layer_.inputs);
      if (tape_[i].head) continue;
      const Arrays &to = arrays_.gradients[tape_[i].direction], &from = scratch_[i].gradients;
      add(to.weight_ih, from.weight_ih, gate_rows_ * layer_.inputs);
      add(to.weight_hh, from.weight_hh, gate_rows_ * layer_.width);
      add(to.projection, from.projection, layer_.width * layer_.hidden);
    }
  }

  // The gradients of the biases and vectors.
  void write_totals(Index direction, Index head) const {
    const auto write = [&](float* to, Index row, Index column) {
      for (Index b = 0; to && b < layer_.blocks; ++b) {
        Vec total{};
        for (Index g = 0; g < plan_.groups; ++g) {
          const Scratch& s = scratch_[(direction * plan_.groups + g) * layer_.heads + head];
          total += s.totals[b * code_.totals() + column];
        }
        store(to + row * layer_.units + b * lanes, total, layer_.hidden - b * lanes);
      }
    };
    const Arrays to = layer_.of_head(arrays_.gradients[direction], head);
    for (Index g = 0; g < code_.gates; ++g) {
      write(to.bias_ih, g, g);
      write(to.bias_hh, g, code_.recurrent_sum[g]);
    }
    for (Index i = 0; i < code_.vectors; ++i) write(to.per_unit(), i, code_.sums + i);
  }

  const Layer& layer_;
  const CellCode& code_;
  const Plan& plan_;
  const Chains& tape_;
  const BackwardArrays& arrays_;
  const Index gate_rows_;
  Buffers<0> memory_;
  std::vector<Scratch> scratch_;
};

}  // namespace rnnops
