// The forward time loop.
#pragma once

#include "chain.h"

namespace rnnops {

// C-contiguous, in the shapes of driver.LayerKernel. The outputs overlap nothing.
struct ForwardArrays {
  float *x, *h0, *c0;
  float *y, *h, *c;
};

class Forward {
 public:
  Forward(const Layer& layer, const Plan& plan, const Chains& chains, const ForwardArrays& arrays)
      : layer_(layer),
        plan_(plan),
        chains_(chains),
        arrays_(arrays),
        turn_(layer.next_turn()),
        sharers_(plan.fed ? 1 : plan.shares) {
    const Index shares = chains.count * sharers_;
    Arena::fill(memory_, 0, [&](Arena& arena) {
      chain_scratch_ = arena.array<ChainScratch>(chains.count);
      share_scratch_ = arena.array<ShareScratch>(shares);
      thread_scratch_ = arena.array<ThreadScratch>(plan.threads);
    });
    for (Index i = 0; i < std::max(shares, plan.threads); ++i) {
      Arena::fill(memory_, i, [&](Arena& arena) {
        const Index chain = i / sharers_, share = i % sharers_;
        if (i < plan.threads) thread_scratch_[i] = lay_out_thread(arena, chains[0].group.rows);
        if (i >= shares) return;
        share_scratch_[i] = lay_out_share(arena, chains[chain].group.rows, {share, sharers_});
        if (share == 0) chain_scratch_[chain] = lay_out_chain(arena, chains[chain].group.rows);
      });
    }
  }

  void compute(const OpenMP* lent) const {
    for (Index i = 0; i < chains_.count; ++i) read_states(i);
    const Index rounds = layer_.rounds;
    const auto whole_chunk = [&](const Task& task) {
      advance(task, task.phase, plan_.chunk_from(task.phase * plan_.chunk), {0, rounds}, {0, 1});
    };
    if (!layer_.code.recurrent) {
      // No unit reads another, so each share is a team of its own.
      Split split = plan_.split(chains_.count * sharers_, plan_.chunks());
      split.shares = 1;
      run(lent, split, [&](const Task& task) { scan(task); });
    } else if (plan_.fed) {
      // The first share takes the steps, and the others the next chunk's input product.
      run_chains(lent, plan_, chains_.count, plan_.chunks(), [&](const Task& task) {
        if (task.piece == 0) whole_chunk(task);
        if (task.piece >= plan_.pieces && task.phase + 1 < plan_.chunks()) feed(task);
      });
    } else if (plan_.shares * plan_.pieces == 1) {
      // One thread takes all of a step, so a phase can be a whole chunk: less overhead.
      run_chains(lent, plan_, chains_.count, plan_.chunks(), whole_chunk);
    } else {
      run_chains(lent, plan_, chains_.count, plan_.steps * rounds, [&](const Task& task) {
        const Index step = task.phase / rounds, round = task.phase % rounds;
        advance(task, step / plan_.chunk, {step, step + 1}, {round, round + 1},
                piece_of_step(plan_, task.piece, step + turn_));
      });
    }
    for (Index i = 0; i < chains_.count; ++i) write_states(i);
  }

 private:
  // Between what different threads write. A core's prefetcher runs on past the end of its own part,
  // and would take lines away from their writer.
  static constexpr Index gap = 2048 / sizeof(Vec);
  static constexpr Index prefetched_rows = 12;
  static constexpr Index many_floats = 1024;
  static constexpr Index fed_ahead = 4;  // steps, to cover the way from another core

  // What all threads of a chain read.
  struct ChainScratch {
    Grid h[2];  // a step reads one and writes the other
    Grid middle;
  };

  // What belongs to one share of a chain's blocks. Its grids are indexed as if they held all.
  struct ShareScratch {
    Range blocks;
    Grid from_input[2];  // for a chunk of steps; the second is for every other chunk, when fed
    Grid c;
    Grid h;           // in place of the chain's, if the cell is not recurrent
    Grid from_state;  // for a second round to read; else the thread's is used, which stays in cache
  };

  // A thread's own.
  struct alignas(cache_line) ThreadScratch {
    Grid from_state;
    Operand x, state;
  };

  Index all_strips() const { return layer_.blocks * layer_.code.gates; }

  ChainScratch lay_out_chain(Arena& arena, Index rows) const {
    if (!layer_.code.recurrent) return {};
    const auto apart = [&](Index vectors) {
      arena.array<Vec>(sharers_ > 1 ? gap : 0);
      return arena.grid(rows, vectors);
    };
    return {{apart(layer_.h_blocks), apart(layer_.h_blocks)},
            apart(layer_.rounds == 2 ? layer_.blocks : 0)};
  }

  ShareScratch lay_out_share(Arena& arena, Index rows, Part share) const {
    const CellCode& code = layer_.code;
    const Range blocks = share.of(layer_.blocks);
    const auto grid = [&](Index count, Index to_a_block) {
      return arena.grid(count, blocks.size() * to_a_block).from(0, -blocks.begin * to_a_block);
    };
    const Index entries = rows * plan_.chunk;
    return {blocks,
            {grid(entries, code.gates), grid(entries, plan_.fed * code.gates)},
            grid(rows, code.states),
            code.recurrent ? Grid{} : grid(rows, 1),
            arena.grid(rows, code.reset_before * all_strips())};
  }

  ThreadScratch lay_out_thread(Arena& arena, Index rows) const {
    return {arena.grid(rows, layer_.code.recurrent && !layer_.code.reset_before ? all_strips() : 0),
            Operand(arena, layer_.multiplies_input ? rows * plan_.chunk : 0, layer_.inputs),
            Operand(arena, rows, std::max(layer_.width, layer_.hidden))};
  }

  void read_states(Index index) const {
    const Chain& chain = chains_[index];
    const States h0 = States::h(layer_, plan_, arrays_.h0),
                 c0 = States::c(layer_, plan_, arrays_.c0);
    const bool recurrent = layer_.code.recurrent;
    if (recurrent) {
      // In reverse, a short row joins at a step of either parity.
      for (const Grid& h : chain_scratch_[index].h) h0.read(chain, h, {0, layer_.h_blocks});
    }
    for (Index share = 0; share < sharers_; ++share) {
      const ShareScratch& own = share_scratch_[index * sharers_ + share];
      if (!recurrent) h0.read(chain, own.h, own.blocks);
      c0.read(chain, own.c, own.blocks);
    }
  }

  void write_states(Index index) const {
    const Chain& chain = chains_[index];
    const States h = States::h(layer_, plan_, arrays_.h), c = States::c(layer_, plan_, arrays_.c);
    const bool recurrent = layer_.code.recurrent;
    Index length = plan_.steps;
    for (Index r = 0; r < chain.group.rows; ++r) {
      while (length && chain.group.at(length - 1).size() <= r) --length;
      const Index end = layer_.reversed(chain.direction) ? plan_.steps : length;
      if (recurrent) h.write(chain, r, chain_scratch_[index].h[end & 1], {0, layer_.h_blocks});
      for (Index share = 0; share < sharers_; ++share) {
        const ShareScratch& own = share_scratch_[index * sharers_ + share];
        if (!recurrent) h.write(chain, r, own.h, own.blocks);
        c.write(chain, r, own.c, own.blocks);
      }
    }
  }

  RNNOPS_INLINE static void multiply(const Product& p) {
    !narrows&& unpacked::holds_addresses(p.b) ? unpacked::multiply(p) : rnnops::multiply(p);
  }

  // These strips of a product whose A is still to be set.
  static Product product(Index rows, Index floats, const Strips& b, Range own, Grid c) {
    return {rows, words_for(floats), own.size() * lanes,
            {},   b.from(own.begin), c.from(0, own.begin)};
  }

  const Head& weights_of(Index chain) const {
    return layer_.weights(chains_[chain].direction, chains_[chain].head, chain);
  }

  Walk walk_of(const Chain& chain) const {
    return {plan_, chain.group, layer_.reversed(chain.direction)};
  }

  Range entries_of(Index chain, Index chunk) const {
    return walk_of(chains_[chain]).entries(plan_.chunk_from(chunk * plan_.chunk));
  }

  void multiply_input(const Task& task, Range entries, Range blocks, Grid to, bool back) const {
    const Rows x{arrays_.x, layer_.inputs, chains_[task.team].group.source + entries.begin};
    if (!layer_.multiplies_input) {
      return copy_input(x.from(0, chains_[task.team].head * layer_.hidden), entries.size(), blocks,
                        to);
    }
    Product input = product(entries.size(), layer_.inputs, weights_of(task.team).input,
                            layer_.strips_of(blocks), to);
    input.a = thread_scratch_[task.thread].x.of(x, input.rows, layer_.inputs, {task.team, entries});
    input.backwards = back, input.near = plan_.near, input.cold = plan_.fed;
    multiply(input);
  }

  // Puts an x that is the product already into a product's layout.
  RNNOPS_OUTLINE void copy_input(Rows x, Index rows, Range blocks, Rows to) const {
    const Index gates = layer_.code.gates, hidden = layer_.hidden, units = layer_.units;
    const Index last = layer_.blocks - 1, tail = layer_.tail;
    for (Index r = 0; r < rows; ++r) {
      const float* const from = x[r];
      float* const row = to[r];
      // In a tail, each gate overwrites the padding of the one before.
      for (Index g = 0; g < gates; ++g) {
        for (Index b = blocks.begin; b < blocks.end; ++b) {
          store(row + b * gates * lanes + g * (b == last ? tail : lanes),
                load(from + g * units + b * lanes, hidden - b * lanes));
        }
      }
    }
  }

  // One piece of one chunk, for a cell that is not recurrent. The team is a share of a chain.
  RNNOPS_OUTLINE void scan(const Task& task) const {
    const Index index = task.team / sharers_;
    const Chain& chain = chains_[index];
    const ShareScratch& own = share_scratch_[task.team];
    const Record& record = chain.record;
    const Walk walk = walk_of(chain);
    const Range steps = plan_.chunk_from(task.phase * plan_.chunk), in_chunk = walk.entries(steps);
    const Range blocks = Part{task.piece, plan_.pieces}.of(own.blocks.size()) + own.blocks.begin;
    if (!blocks.size()) return;
    // The pieces take turns in the same room, which so stays in cache.
    const Grid from_input =
        own.from_input[0].from(0, (own.blocks.begin - blocks.begin) * layer_.code.gates);
    const Rows y = outputs_of(layer_, chain, arrays_.y, chain.group.row);
    multiply_input({index, task.phase, task.piece, task.thread}, in_chunk, blocks, from_input,
                   false);
    ForwardPanel panel{0, blocks, from_input, {}, own.h, own.c, own.h, {}, {}};
    for (Index step = steps.begin; step < steps.end; ++step) {
      const Index t = walk.time(step);
      const Range entries = chain.group.at(t);
      panel.rows = entries.size();
      panel.from_input = from_input.from(entries.begin - in_chunk.begin);
      panel.y = at_time(y, t);
      if (record.sums) panel.tape = record.sums_at(layer_, entries);
      if (record.h.data) keep(own.h, entries, blocks, record.h);
      if (panel.rows < chain.group.rows) emit_zeros(chain.group, t, blocks, y);
      layer_.code.forward(weights_of(index).cell, panel);
    }
  }

  void feed(const Task& task) const {
    const Range all = entries_of(task.team, task.phase + 1);
    const Part piece{task.piece - plan_.pieces, (plan_.shares - 1) * plan_.pieces};
    const Range own = piece.of(all.size());
    multiply_input(task, own + all.begin, {0, layer_.blocks},
                   share_scratch_[task.team].from_input[(task.phase + 1) % 2].from(own.begin),
                   false);
  }

  // A few lines are stored before the next step needs the room, unless they lie on another core:
  // they do if the last call wrote them in another pattern.
  bool y_is_far(const Chain& chain) const {
    const Group& group = chain.group;
    const bool irregular = chain.record.sums || group.entries < plan_.steps * group.rows;
    return group.rows * layer_.width >= many_floats || (plan_.threads > 1 && irregular);
  }

  // One piece of these rounds of these steps, which lie in this chunk.
  void advance(const Task& task, Index chunk, Range steps, Range rounds, Part piece) const {
    const Chain& chain = chains_[task.team];
    const ChainScratch& s = chain_scratch_[task.team];
    ThreadScratch& mine = thread_scratch_[task.thread];
    const Record& record = chain.record;
    const Head& w = weights_of(task.team);
    const CellCode& code = layer_.code;
    const Walk walk = walk_of(chain);
    const Range in_chunk = entries_of(task.team, chunk);
    const ShareScratch& own =
        share_scratch_[task.team * sharers_ + piece.index * sharers_ / piece.count];
    const Grid from_input = own.from_input[plan_.fed ? chunk % 2 : 0];
    const Range blocks = piece.of(layer_.blocks), h_blocks = piece.of(layer_.h_blocks);
    const Range strips =
        code.reset_before ? Range{2 * blocks.begin, 2 * blocks.end} : layer_.strips_of(blocks);
    const Grid from_state = code.reset_before ? own.from_state : mine.from_state;
    const Rows y = outputs_of(layer_, chain, arrays_.y, chain.group.row);
    // Stores to y miss the cache. They cost nothing between the cells' arithmetic, unless a barrier
    // has to wait for them: then they go a step late, and drain during the product.
    const bool emits_late = piece.count > 1 || layer_.projects;
    const bool asks_for_y = !emits_late && y_is_far(chain);
    ForwardPanel panel{0, blocks, from_input, from_state, s.h[0], own.c, s.middle, {}, {}};
    Product first = product(0, layer_.width, w.recurrent, strips, from_state);
    first.near = plan_.near;
    Upcoming upcoming;
    if (asks_for_y || record.sums) first.upcoming = &upcoming;

    // Only this piece's blocks read its part of the input product, so that needs no phase.
    const bool lacks_input =
        steps.begin == chunk * plan_.chunk && rounds.begin == 0 && !(plan_.fed && chunk);
    // A turn backwards takes all weights in the opposite order.
    const bool input_last = lacks_input && plan_.chunk == 1 && (steps.begin + turn_) & 1;
    if (lacks_input && !input_last) multiply_input(task, in_chunk, blocks, from_input, false);
    for (Index step = steps.begin, fetched = step; step < steps.end; ++step) {
      const Index t = walk.time(step);
      const Range entries = chain.group.at(t);
      const Index rows = first.rows = panel.rows = entries.size();
      const Grid &h = s.h[step & 1], &next_h = s.h[~step & 1];
      const auto operand = [&](const Grid& state, Index floats, Index round) {
        return mine.state.of(state, rows, floats, {task.team, {step, round}});
      };
      first.backwards = (step + turn_) & 1;
      panel.h.data = h.data;
      panel.from_input.data = from_input[entries.begin - in_chunk.begin];
      if (!emits_late) panel.y = at_time(y, t);
      if (record.sums) panel.tape = record.sums_at(layer_, entries);
      upcoming.clear();
      if (asks_for_y) upcoming.add(Upcoming::written, panel.y, chain.group.rows, layer_.width);
      if (record.sums) upcoming.add(Upcoming::written, panel.tape, blocks);
      if (piece.count > 1) fetch(rounds.begin ? s.middle : h, rows);
      for (; plan_.fed && fetched < std::min(step + fed_ahead, steps.end); ++fetched) {
        const Range later = chain.group.at(walk.time(fetched));
        fetch(from_input.from(later.begin - in_chunk.begin), later.size());
      }

      if (rounds.begin == 0) {
        if (step && emits_late) emit(chain.group, walk.time(step - 1), h_blocks, h, y);
        if (rows < chain.group.rows) emit_zeros(chain.group, t, h_blocks, y);
        if (piece.count > 1 && layer_.rounds == 1) claim(next_h, rows, blocks);
        if (step == 0 && !arrays_.h0 && layer_.finite) {
          for (Index r = 0; r < rows; ++r) std::fill_n(first.c[r], first.columns, 0.0f);
        } else {
          first.a = operand(h, layer_.width, 0);
          multiply(first);
        }
        if (input_last) multiply_input(task, in_chunk, blocks, from_input, true);
        panel.out = layer_.rounds == 1 ? next_h : s.middle;
        (code.reset_before ? code.reset : code.forward)(w.cell, panel);
        if (record.h.data) keep(h, entries, h_blocks, record.h);
        if (record.middle.data) keep(s.middle, entries, blocks, record.middle);
      }
      if (rounds.end == 2) {
        Product second =
            code.reset_before
                ? product(rows, layer_.hidden, w.recurrent, blocks + 2 * layer_.blocks, from_state)
                : product(rows, layer_.hidden, w.projection, h_blocks, next_h);
        second.a = operand(s.middle, layer_.hidden, 1);
        second.backwards = first.backwards;
        multiply(second);
        if (code.reset_before) {
          panel.out = next_h;
          code.forward(w.cell, panel);
        }
      }
    }
    if (emits_late && steps.end == plan_.steps && rounds.end == layer_.rounds) {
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

  Rows at_time(Rows y, Index t) const {
    return {y.data + t * plan_.batch * y.stride, y.stride, y.index};
  }

  RNNOPS_INLINE void emit(const Group& group, Index t, Range blocks, Grid h, Rows y) const {
    const Index rows = group.at(t).size(), width = layer_.width;
    for (Index r = 0; r < rows; ++r) {
      float* const to = at_time(y, t)[r];
      for (Index b = blocks.begin; b < blocks.end; ++b) {
        store(to + b * lanes, h[r][b], width - b * lanes);
      }
    }
  }

  // For the rows that are past their length.
  void emit_zeros(const Group& group, Index t, Range blocks, Rows y) const {
    const Range own = floats_of(blocks, layer_.width);
    for (Index r = group.at(t).size(); r < group.rows; ++r) {
      std::fill_n(at_time(y, t)[r] + own.begin, own.size(), 0.0f);
    }
  }

  const Layer& layer_;
  const Plan& plan_;
  const Chains& chains_;
  const ForwardArrays arrays_;
  const Index turn_;
  const Index sharers_;  // of the blocks of a chain
  ChainScratch* chain_scratch_ = nullptr;
  ShareScratch* share_scratch_ = nullptr;
  ThreadScratch* thread_scratch_ = nullptr;
  Buffers<8192> memory_;
};

}  // namespace rnnops
