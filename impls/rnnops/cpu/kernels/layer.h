// One layer's weights, packed for the forward pass.
#pragma once

#include "pointwise.h"
#include "pool.h"
#include "product.h"

namespace rnnops {

// Mirrored by _describe in layer.py.
struct Description {
  CellKind kind;
  Index inputs, hidden, projection, directions;  // projection is 0 for none
  Index first_reversed, usual, packing_threads;
};

// One direction's arrays or their gradients, C-contiguous, as in `Weights`. Absent ones are null.
struct Arrays {
  float *weight_ih, *weight_hh, *bias_ih, *bias_hh, *peepholes, *projection;
};

struct Direction {
  bool reversed;
  CellWeights cell;
  Strips input, recurrent, projection;
};

// Nothing changes a layer once it is made, so any number of calls can share it.
struct Layer {
  const Index inputs, hidden, width;  // width is that of h
  const Index blocks, h_blocks, directions;
  const bool projects;
  const CellCode code;
  const Index rounds;  // products in a step of which each needs all of the one before
  const Index packing_threads;
  Direction direction[2] = {};

  Layer(const Description& d, const Options* options, const Arrays* arrays)
      : inputs(d.inputs),
        hidden(d.hidden),
        width(d.projection ? d.projection : d.hidden),
        blocks(vectors_for(hidden)),
        h_blocks(vectors_for(width)),
        directions(d.directions),
        projects(d.projection),
        code(d.usual ? code_of<true>(d.kind) : code_of<false>(d.kind)),
        rounds(projects || code.reset_before ? 2 : 1),
        packing_threads(d.packing_threads) {
    Arena::fill(memory_, [&](Arena& arena) {
      const auto matrix = [&](Index together, Index depth) {
        const Index bundle = bundle_for(together);
        return Strips{arena.grid(blocks * code.gates / bundle, depth * bundle), bundle};
      };
      for (Index i = 0; i < directions; ++i) {
        direction[i] = {i || d.first_reversed,
                        {options[i], blocks, arena.grid(blocks, code.sums),
                         arena.grid(blocks, options[i].peepholes ? 3 : 0)},
                        matrix(code.gates, inputs),
                        matrix(code.reset_before ? 1 : code.gates, width),
                        {arena.grid(h_blocks, projects ? hidden : 0)}};
      }
    });
    run_parts(packing_threads, [&](Index part, Index parts) {
      const Range all = Range{0, directions * blocks}.part(part, parts);
      for (Index i = all.begin; i < all.end; ++i) {
        pack_block(arrays[i / blocks], direction[i / blocks], i % blocks);
      }
      const Range projected = Range{0, projects * directions * h_blocks}.part(part, parts);
      for (Index i = projected.begin; i < projected.end; ++i) {
        const Index first = i % h_blocks * lanes;
        pack_transposed(arrays[i / h_blocks].projection + first * hidden, width - first, hidden,
                        direction[i / h_blocks].projection, i % h_blocks);
      }
    });
  }

 private:
  void pack_block(const Arrays& from, const Direction& to, Index block) const {
    const Index unit = block * lanes, units = hidden - unit;
    Vec* const bias = to.cell.bias[block];
    std::fill_n(bias, code.sums, Vec{});
    for (Index g = 0; g < code.gates; ++g) {
      const Index row = g * hidden + unit;
      const Index strip = recurrent_strip(code.reset_before, code.gates, blocks, block, g);
      pack_transposed(from.weight_ih + row * inputs, units, inputs, to.input,
                      block * code.gates + g);
      pack_transposed(from.weight_hh + row * width, units, width, to.recurrent, strip);
      if (!from.bias_ih) continue;
      bias[g] += load(from.bias_ih + row, units);
      bias[code.recurrent_sum[g]] += load(from.bias_hh + row, units);
    }
    for (Index g = 0; from.peepholes && g < 3; ++g) {
      to.cell.peepholes[block][g] = load(from.peepholes + g * hidden + unit, units);
    }
  }

  Buffer memory_;
};

}  // namespace rnnops
