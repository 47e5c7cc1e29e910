// One layer's weights, packed for one pass.
//
// Each head is packed, and run, as a layer of its own that reads the same x. So the sizes here are
// those of one head, unless they say otherwise.
#pragma once

#include <vector>

#include "panels.h"
#include "pool.h"
#include "product.h"
#include "unpacked.h"

namespace rnnops {

// Mirrored by Description and then PackOptions in layer.py.
struct Description {
  const CellCode* code;
  Index inputs, hidden, projection, directions;  // projection is 0 for none
  Index heads, first_reversed;
  Index multiplies_input, tail;         // as in Layer
  Index finite, lasting;                // as in Layer, and in Arena::fill
  Index threads, copies, for_backward;  // the first two are Packing in plan.py
  Index unpacked;  // the forward pass reads the matrices where they lie, so they must outlive it
};

// One direction's arrays or their gradients, C-contiguous, as in `Weights`. Absent ones are null.
struct Arrays {
  float *weight_ih, *weight_hh, *bias_ih, *bias_hh, *peepholes, *projection, *vectors;

  // To a cell, peepholes are its vectors.
  float* per_unit() const { return peepholes ? peepholes : vectors; }
};

// The forward pass multiplies by the transposes of the matrices, with the gates of a block side by
// side. The backward pass multiplies by the matrices as they are given.
struct Head {
  CellWeights cell;
  Strips input, recurrent, projection;
};

// Nothing that a result depends on changes once it is made, so any number of calls can share it.
struct Layer {
  const Index inputs, hidden, width;  // width is that of h
  const Index x_blocks, blocks, h_blocks, directions, heads;
  const Index units;  // of all heads: the rows from gate to gate in the given weights
  const Index tail;   // as in CellWeights
  const bool projects;
  const bool multiplies_input;  // or else x is that product already
  const bool finite;  // the recurrent weights are known to be, so they make zeros of zeros
  const CellCode code;
  const Index rounds;  // products in a step of which each needs all of the one before

  Layer(const Description& d, const Options* options, const Arrays* arrays, const OpenMP* lent)
      : inputs(d.inputs),
        hidden(d.hidden),
        width(d.projection ? d.projection : d.hidden),
        x_blocks(vectors_for(inputs)),
        blocks(vectors_for(hidden)),
        h_blocks(vectors_for(width)),
        directions(d.directions),
        heads(d.heads),
        units(heads * hidden),
        tail(d.tail),
        projects(d.projection),
        multiplies_input(d.multiplies_input),
        finite(d.finite),
        code(*d.code),
        rounds(projects || code.reset_before ? 2 : 1),
        first_reversed_(d.first_reversed),
        unpacked_(!narrows && d.unpacked),
        copies_(d.copies),
        packed_(directions * copies_ * heads) {
    const Index count = packed_.size(), to_a_direction = copies_ * heads;
    for (Index i = 0; i < count; ++i) {
      Arena::fill(
          memory_, i,
          [&](Arena& arena) {
            Head& to = packed_[i];
            to.cell = {options[i / to_a_direction],
                       hidden,
                       blocks,
                       tail,
                       arena.array<Vec>(blocks * code.sums),
                       arena.array<Vec>(blocks * code.vectors)};
            d.for_backward ? lay_out_backward(arena, to) : lay_out_forward(arena, to);
          },
          d.lasting);
    }
    Arena::fill(memory_, 0, [&](Arena& arena) {
      narrowing_room_ =
          arena.grid(d.threads * lanes, narrowed_vectors(std::max({inputs, hidden, width})));
    });
    // A thread packs what it is likely to multiply by, so that it finds that in its own cache.
    const Index parts = count % d.threads ? 2 * d.threads : 1;
    run(lent, {d.threads, 1, 1, d.threads, count * parts / d.threads}, [&](const Task& task) {
      const Index i = task.piece / parts;
      const Arrays from = of_head(arrays[i / to_a_direction], i % heads);
      const Head& to = packed_[i];
      const Part part{task.piece % parts, parts};
      pack_cell(from, to.cell, part);
      d.for_backward ? pack_backward(from, to, part) : pack_forward(from, to, part, task.thread);
    });
  }

  bool reversed(Index direction) const { return direction || first_reversed_; }

  // Calls take turns in the order of their strips, as steps do, for those of a single step.
  Index next_turn() const {
    const Index turn = turns_.load(std::memory_order_relaxed);
    turns_.store(turn ^ 1, std::memory_order_relaxed);
    return turn;
  }

  // There is one copy of each head of each direction, or else one for each chain.
  const Head& weights(Index direction, Index head, Index chain) const {
    return packed_[copies_ == 1 ? direction * heads + head : chain];
  }

  // The same arrays, from this head's first unit on. A projection has only one head.
  Arrays of_head(const Arrays& all, Index head) const {
    const auto skip = [&](float* array, Index columns) {
      return array ? array + head * hidden * columns : nullptr;
    };
    return {skip(all.weight_ih, inputs), skip(all.weight_hh, width), skip(all.bias_ih, 1),
            skip(all.bias_hh, 1),        skip(all.peepholes, 1),     all.projection,
            skip(all.vectors, 1)};
  }

  // The strips that hold these blocks, in a forward product with the gates side by side.
  Range strips_of(Range own) const {
    const Index all = (blocks - 1) * code.gates + vectors_for(code.gates * tail);
    return {std::min(own.begin * code.gates, all), std::min(own.end * code.gates, all)};
  }

 private:
  void lay_out_forward(Arena& arena, Head& to) const {
    const auto matrix = [&](Index strips, Index floats, Index together) {
      if (unpacked_) return unpacked::lay_out(arena, strips);
      return lay_out_strips(arena, strips, words_for(floats) + trailer, together);
    };
    const Index strips = blocks * code.gates;
    to.input = matrix(multiplies_input ? strips : 0, inputs, tail < lanes ? 1 : code.gates);
    to.recurrent = matrix(code.recurrent ? strips : 0, width,
                          tail < lanes || code.reset_before ? 1 : code.gates);
    to.projection = matrix(projects ? h_blocks : 0, hidden, 1);
  }

  void lay_out_backward(Arena& arena, Head& to) const {
    to.input = lay_out_strips(arena, multiplies_input ? x_blocks : 0, code.gates * hidden);
    to.recurrent = lay_out_strips(arena, code.recurrent ? h_blocks : 0, code.gates * hidden);
    to.projection = lay_out_strips(arena, blocks, projects ? width : 0);
  }

  void pack_cell(const Arrays& from, const CellWeights& to, Part part) const {
    const Range own = part.of(blocks);
    for (Index b = own.begin; b < own.end; ++b) {
      const auto block = [&](const float* array, Index row) {
        return array ? load(array + row * units + b * lanes, hidden - b * lanes) : Vec{};
      };
      Vec* const bias = to.bias + b * code.sums;
      std::fill_n(bias, code.sums, Vec{});
      for (Index g = 0; g < code.gates; ++g) {
        bias[g] += block(from.bias_ih, g);
        bias[code.recurrent_sum[g]] += block(from.bias_hh, g);
      }
      for (Index i = 0; i < code.vectors; ++i) {
        to.vectors[b * code.vectors + i] = block(from.per_unit(), i);
      }
    }
  }

  void pack_forward(const Arrays& from, const Head& to, Part part, Index thread) const {
    const Rows room = narrowing_room_.from(thread * lanes);
    const auto pack = [&](Rows rows, Index count, Index floats, const Strips& into, Index strip) {
      if (unpacked_) return unpacked::point_at(rows, count, into, strip);
      if constexpr (narrows)
        narrow<Side::weights>(rows, std::min<Index>(count, lanes), floats, room);
      pack_transposed(narrows ? room : rows, count, words_for(floats) + trailer, into, strip);
    };
    const Range own = part.of(blocks), strips = strips_of(own);
    for (Index s = strips.begin; s < strips.end; ++s) {
      const Index block = s / code.gates, first = s % code.gates * lanes;
      const Index gap = block == blocks - 1 ? tail : lanes;
      Index rows[lanes], count = 0;
      for (Index gate = first / gap, unit = first % gap; count < lanes; ++unit) {
        if (unit == gap) unit = 0, ++gate;
        if (gate == code.gates || block * lanes + unit == hidden) break;
        rows[count++] = gate * units + block * lanes + unit;
      }
      if (multiplies_input) pack({from.weight_ih, inputs, rows}, count, inputs, to.input, s);
      if (code.recurrent && !code.reset_before) {
        pack({from.weight_hh, width, rows}, count, width, to.recurrent, s);
      }
    }
    for (Index b = own.begin; code.reset_before && b < own.end; ++b) {
      for (Index g = 0; g < code.gates; ++g) {
        pack({from.weight_hh + (g * hidden + b * lanes) * width, width}, hidden - b * lanes, width,
             to.recurrent, reset_before_strip(blocks, b, g));
      }
    }
    const Range projected = part.of(projects ? h_blocks : 0);
    for (Index b = projected.begin; b < projected.end; ++b) {
      pack({from.projection + b * lanes * hidden, hidden}, width - b * lanes, hidden, to.projection,
           b);
    }
  }

  void pack_backward(const Arrays& from, const Head& to, Part part) const {
    const auto matrix = [&](float* given, Index depth, Index columns, const Strips& strips) {
      pack_strips({given, columns}, depth, columns, part.of(vectors_for(columns)), strips);
    };
    for (Index g = 0; g < code.gates; ++g) {
      if (from.weight_ih) {  // it is left out if dx is
        matrix(from.weight_ih + g * units * inputs, hidden, inputs,
               to.input.from(0, code.gradient_place[g] * hidden));
      }
      if (code.recurrent) {
        const Index place =
            code.gradient_place[code.recurrent_sum[g]] - code.first_recurrent_place();
        matrix(from.weight_hh + g * units * width, hidden, width,
               to.recurrent.from(0, place * hidden));
      }
    }
    if (projects) matrix(from.projection, width, hidden, to.projection);
  }

  const bool first_reversed_, unpacked_;
  const Index copies_;
  std::vector<Head> packed_;
  Grid narrowing_room_;  // for a strip, on each thread that packs
  alignas(2 * cache_line) mutable std::atomic<Index> turns_{0};
  Buffers<0> memory_;
};

}  // namespace rnnops
