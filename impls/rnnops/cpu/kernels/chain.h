// What the forward and backward passes share: the plan, the order of rows, and the tape.
//
// A chain is one direction for one group of rows. Chains are independent, so each is a team of the
// pool. An entry is one row at one step within its length; nothing is computed for any other.
#pragma once

#include "layer.h"

namespace rnnops {

// Mirrored by Plan in plan.py, which explains the fields.
struct Plan {
  Index steps, batch, threads, groups, shares, pieces, chunk, fed, near, brief;

  Split split(Index teams, Index phases) const {
    return {threads, teams, phases, shares, pieces, brief != 0};
  }
  Index chunks() const { return (steps + chunk - 1) / chunk; }
  Range chunk_from(Index step) const { return {step, std::min(step + chunk, steps)}; }
};

// A group's rows, longest first, so that those at work in any step are the first few.
struct Group {
  Index rows, entries;
  Index* row;     // each one's place in the batch
  Index* starts;  // the entries of time t are starts[t] up to starts[t + 1]
  Index* source;  // each entry's place in x and y: t * batch + row

  Range at(Index t) const { return {starts[t], starts[t + 1]}; }
};

// The lengths, with the rows in order of falling length. Both are null when all rows are full.
struct Lengths {
  const std::int32_t* of_row;
  const Index* order;
};

// What the backward pass needs from one chain.
struct Record {
  Vec* sums;      // each step's ForwardPanel::tape in turn
  Strips h;       // over the entries: the old state
  Strips middle;  // likewise: what the second round multiplied

  Grid sums_at(const Layer& layer, Range entries) const {
    const Index taped = layer.code.taped;
    return {sums + entries.begin * layer.blocks * taped, entries.size() * taped};
  }
};

struct Chain {
  Index direction;
  Group group;
  Record record;  // null in inference
};

// The chains of one call. With records, this is the tape, which the backward pass only reads.
class Chains {
 public:
  const Index count;

  Chains(const Layer& layer, const Plan& plan, Lengths lengths, bool recording)
      : count(layer.directions * plan.groups) {
    // Ragged rows are dealt out in turn, so that all groups have about as many entries. Full ones
    // stay with their neighbours, with which they share cache lines.
    const auto row_at = [&](Index g, Index r) {
      if (lengths.order) return lengths.order[g + r * plan.groups];
      return g * (plan.batch / plan.groups) + std::min(g, plan.batch % plan.groups) + r;
    };
    const auto length = [&](Index row) {
      return lengths.of_row ? lengths.of_row[row] : plan.steps;
    };
    Arena::fill(memory_, 0, [&](Arena& arena) {
      chains_ = arena.array<Chain>(count);
      for (Index g = 0; g < plan.groups; ++g) {
        Group group{};
        group.rows = (plan.batch - g + plan.groups - 1) / plan.groups;
        for (Index r = 0; r < group.rows; ++r) group.entries += length(row_at(g, r));
        group.row = arena.array<Index>(group.rows);
        group.starts = arena.array<Index>(plan.steps + 1);
        group.source = arena.array<Index>(group.entries);
        for (Index d = 0; arena.placing() && d < layer.directions; ++d) {
          chains_[d * plan.groups + g] = {d, group, {}};
        }
      }
    });
    for (Index i = 0; recording && i < count; ++i) {
      Arena::fill(memory_, i, [&](Arena& arena) {
        chains_[i].record = lay_out(arena, layer, chains_[i].group.entries);
      });
    }
    for (Index g = 0; g < plan.groups; ++g) {
      const Group& group = chains_[g].group;
      for (Index r = 0; r < group.rows; ++r) group.row[r] = row_at(g, r);
      Index entry = group.starts[0] = 0;
      for (Index t = 0; t < plan.steps; group.starts[++t] = entry) {
        for (Index r = 0; r < group.rows && t < length(group.row[r]); ++r) {
          group.source[entry++] = t * plan.batch + group.row[r];
        }
      }
    }
  }

  const Chain& operator[](Index index) const { return chains_[index]; }

 private:
  static Record lay_out(Arena& arena, const Layer& layer, Index entries) {
    const Index room = std::max(entries, Index{1});
    return {arena.array<Vec>(entries * layer.blocks * layer.code.taped),
            lay_out_strips(arena, layer.h_blocks, room),
            lay_out_strips(arena, layer.blocks, layer.rounds == 2 ? room : 0)};
  }

  Buffers<1024> memory_;
  Chain* chains_ = nullptr;
};

// The order in which a pass visits a group's steps, a chunk at a time.
struct Walk {
  const Plan& plan;
  const Group& group;
  bool descending;

  Index time(Index step) const { return descending ? plan.steps - 1 - step : step; }

  Range entries(Range steps) const {
    const Index a = time(steps.begin), b = time(steps.end - 1);
    return {group.starts[std::min(a, b)], group.starts[std::max(a, b) + 1]};
  }
};

// Every other step takes a share's pieces last to first, and each piece's strips too, so that
// weights somewhat larger than a cache still mostly hit it.
inline Part piece_of_step(const Plan& plan, Index piece, Index step) {
  if (step & 1) piece += plan.pieces - 1 - 2 * (piece % plan.pieces);
  return {piece, plan.shares * plan.pieces};
}

// A state or its gradient, [directions, batch, width]; null stands for zeros.
struct States {
  float* data;
  Index batch, width;

  float* row(const Chain& chain, Index r) const {
    return data + (chain.direction * batch + chain.group.row[r]) * width;
  }
  void read(const Chain& chain, Grid to) const { read(chain, to, {0, vectors_for(width)}); }
  void read(const Chain& chain, Grid to, Range blocks) const {
    for (Index r = 0; r < chain.group.rows; ++r) {
      for (Index b = blocks.begin; b < blocks.end; ++b) {
        to[r][b] = data ? load(row(chain, r) + b * lanes, width - b * lanes) : Vec{};
      }
    }
  }
  void write(const Chain& chain, Index r, const Vec* from) const {
    write(chain, r, from, {0, vectors_for(width)});
  }
  void write(const Chain& chain, Index r, const Vec* from, Range blocks) const {
    for (Index b = blocks.begin; b < blocks.end; ++b) {
      store(row(chain, r) + b * lanes, from[b], width - b * lanes);
    }
  }
};

}  // namespace rnnops
