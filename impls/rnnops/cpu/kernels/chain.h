// What the forward and backward passes share: the plan, the order of rows, and the tape.
//
// A chain is one head of one direction for one group of rows. Chains are independent, so a team of
// the pool takes one, or several heads in turn. An entry is one row at one step within its length;
// nothing is computed for any other.
#pragma once

#include "layer.h"

namespace rnnops {

// Mirrored by Plan in plan.py, which explains the fields.
struct Plan {
  Index steps, batch, threads, groups, shares, pieces, chunk, fed, near, brief, turns;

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
  Strips h;       // over the entries: the old state, if anything reads it
  Strips middle;  // likewise: what the second round multiplied

  Grid sums_at(const Layer& layer, Range entries) const {
    const Index taped = layer.code.taped();
    return {sums + entries.begin * layer.blocks * taped, entries.size() * taped};
  }
};

struct Chain {
  Index direction, head;
  Group group;
  Record record;  // null in inference
};

// The chains of one call, by direction, then group, then head. With records, this is the tape,
// which the backward pass only reads.
class Chains {
 public:
  const Index count;

  Chains(const Layer& layer, const Plan& plan, Lengths lengths, bool recording)
      : count(layer.directions * plan.groups * layer.heads) {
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
          for (Index head = 0; head < layer.heads; ++head) {
            chains_[(d * plan.groups + g) * layer.heads + head] = {d, head, group, {}};
          }
        }
      }
    });
    for (Index i = 0; recording && i < count; ++i) {
      Arena::fill(memory_, i, [&](Arena& arena) {
        chains_[i].record = lay_out(arena, layer, chains_[i].group.entries);
      });
    }
    for (Index g = 0; g < plan.groups; ++g) {
      const Group& group = chains_[g * layer.heads].group;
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
    const bool needs_h = layer.code.recurrent || layer.code.reads_h;
    return {arena.array<Vec>(entries * layer.blocks * layer.code.taped()),
            lay_out_strips(arena, needs_h ? layer.h_blocks : 0, room),
            lay_out_strips(arena, layer.blocks, layer.rounds == 2 ? room : 0)};
  }

  Buffers<1024> memory_;
  Chain* chains_ = nullptr;
};

// Calls work(task) for each piece of each phase of each chain, which is given as the task's team.
template <class Work>
void run_chains(const OpenMP* lent, const Plan& plan, Index chains, Index phases,
                const Work& work) {
  const Index turns = plan.turns;
  run(lent, plan.split(turns > 1 ? chains / turns : chains, phases * turns), [&](Task task) {
    if (turns > 1) task.team = task.team * turns + task.phase / phases, task.phase %= phases;
    work(task);
  });
}

// A chain's columns of y, or of its gradient.
inline Rows outputs_of(const Layer& layer, const Chain& chain, float* y, const Index* rows) {
  return {y + (chain.direction * layer.heads + chain.head) * layer.width,
          layer.directions * layer.heads * layer.width, rows};
}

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

// States or their gradients, [directions, batch, count, heads, width]; null stands for zeros.
// The passes hold them as [row][block][count].
struct States {
  float* data;
  Index batch, count, heads, width;

  static States h(const Layer& layer, const Plan& plan, float* data) {
    return {data, plan.batch, 1, layer.heads, layer.width};
  }
  static States c(const Layer& layer, const Plan& plan, float* data) {
    return {data, plan.batch, layer.code.states, layer.heads, layer.hidden};
  }

  RNNOPS_INLINE void read(const Chain& chain, Grid to, Range blocks) const {
    for (Index s = 0; s < count; ++s) {
      for (Index r = 0; r < chain.group.rows; ++r) {
        const float* const from = data ? row(chain, r, s) : nullptr;
        Vec* const own = to[r] + s;
        for (Index b = blocks.begin; b < blocks.end; ++b) {
          own[b * count] = from ? load(from + b * lanes, width - b * lanes) : Vec{};
        }
      }
    }
  }

  RNNOPS_INLINE void write(const Chain& chain, Index r, Grid from, Range blocks) const {
    for (Index s = 0; s < count; ++s) {
      float* const to = row(chain, r, s);
      const Vec* const own = from[r] + s;
      for (Index b = blocks.begin; b < blocks.end; ++b) {
        store(to + b * lanes, own[b * count], width - b * lanes);
      }
    }
  }

 private:
  float* row(const Chain& chain, Index r, Index state) const {
    const Index place = (chain.direction * batch + chain.group.row[r]) * count + state;
    return data + (place * heads + chain.head) * width;
  }
};

}  // namespace rnnops
