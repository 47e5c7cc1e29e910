// What one site does between the matrix products of a forward pass.
//
// A pass is `start`; for each step `prepare`, `first`, `second` if the form has two rounds, and
// `retire`; then `finish`. All blocks wait for `first` and `second`, so those do the least that
// they can. The `link` gives a site the sums of product I, and takes its part of that product's
// next vector: `publish` for the other sites, and `archive` for the weights' gradients.
#pragma once

#include "site.cuh"

namespace rnnops {

template <class Cell, Form form, class Number>
struct Forward {
  static constexpr bool backward = false;
  static constexpr int rounds = form == Form::single ? 1 : 2;

  // What lasts from one round to the next.
  struct Carry {
    States<Cell> state;
    float update_sum;  // reset_before only
  };

  // What a step reads from global memory, none of which waits for a product.
  struct Fetched {
    float input[Cell::gates];
  };

  const Site<Number>& site;
  Carry carry = {};
  float bias[Cell::sums] = {};
  UnitVectors<Cell> vectors = site.template unit_vectors<Cell::vectors>();
  Column<float> input = site.template column<float>(site.call.input_sums, Cell::gates);
  Column<float> tape = site.template column<float>(site.call.tape, Taped<Cell>::words);
  Column<char> y = site.sequence_column();

  // The step in hand.
  Taped<Cell> now = {};
  bool valid = false, next_valid = false;

  RNNOPS_INLINE explicit Forward(const Site<Number>& site) : site(site) {
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) {
      bias[g] += site.weight(site.layer.bias_ih, g);
      if (Cell::recurrent) bias[Cell::recurrent_sum(g)] += site.weight(site.layer.bias_hh, g);
    }
  }

  RNNOPS_INLINE Fetched fetch(int step) const {
    Fetched fetched = {};
    if (!in_gates()) return fetched;
    const float* own = input.at(site.position(step));
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) fetched.input[g] = own[g * site.units()];
    return fetched;
  }

  template <class Link>
  RNNOPS_INLINE void start(Link& link) {
    site.load_state(carry.state);
    next_valid = site.valid(0);
    if (!in_h()) return;
    link.template publish<0>(0, site.unit, next_h());
    link.template archive<0>(0, site.unit, next_h());
  }

  RNNOPS_INLINE void prepare(int step, const Fetched& fetched) {
#pragma unroll
    for (int s = 0; s < Cell::sums; ++s) now.sums[s] = bias[s];
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) now.sums[g] += fetched.input[g];
    now.old = carry.state;
    valid = site.valid(step), next_valid = site.valid(step + 1);
  }

  template <class Link>
  RNNOPS_INLINE void first(int step, Link& link) {
    if (!in_gates()) return;
    constexpr int gates = form == Form::reset_before ? 2 : Cell::gates;
    float products[gates];
    link.template read<0>(products);
#pragma unroll
    for (int g = 0; g < gates; ++g) now.sums[Cell::recurrent_sum(g)] += products[g];

    if constexpr (form == Form::single) {
      close(step, next_state(), link);
    } else if constexpr (form == Form::reset_before) {
      carry.update_sum = now.sums[1];
      hand_over(step, Cell::reset(site.options(), now.sums, carry.state.at), link);
    } else {
      const States<Cell> fresh = next_state();
      if (valid) carry.state[1] = fresh[1];
      hand_over(step, fresh[0], link);
    }
  }

  template <class Link>
  RNNOPS_INLINE void second(int step, Link& link) {
    if (!in_h()) return;
    float product[1];
    link.template read<1>(product);
    if constexpr (form == Form::projected) {
      close(step, {{product[0], carry.state[1]}}, link);
    } else if constexpr (form == Form::reset_before) {
      now.sums[1] = carry.update_sum;
      now.sums[2] += product[0];
      close(step, next_state(), link);
      if (site.call.tape) tape.at(site.position(step))[2 * site.units()] = now.sums[2];
    }
  }

  template <class Link>
  RNNOPS_INLINE void retire(int step, Link& link) const {
    if (!in_h()) return;
    store(y.at(site.position(step)), 0, site.format(), valid ? carry.state[0] : 0.0f);
    if (!site.call.tape) return;
    if (step + 1 < site.call.steps) link.template archive<0>(step + 1, site.unit, next_h());
    if (form == Form::single) record(step);
  }

  RNNOPS_INLINE void finish() const { site.store_state(carry.state); }

 private:
  RNNOPS_INLINE bool in_gates() const { return form != Form::projected || site.in_gates(); }
  RNNOPS_INLINE bool in_h() const { return form != Form::projected || site.in_h(); }

  // An idle row's vectors are zero, since the weights' gradients multiply them.
  RNNOPS_INLINE float next_h() const { return next_valid ? carry.state[0] : 0.0f; }

  RNNOPS_INLINE States<Cell> next_state() const {
    States<Cell> next;
    Cell::forward(site.options(), now.sums, carry.state.at, vectors.at, next.at);
    return next;
  }

  // Ends the first of two rounds.
  template <class Link>
  RNNOPS_INLINE void hand_over(int step, float value, Link& link) const {
    link.template publish<1>(step, site.unit, valid ? value : 0.0f);
    link.template archive<1>(step, site.unit, valid ? value : 0.0f);
    if (site.call.tape) record(step);
  }

  template <class Link>
  RNNOPS_INLINE void close(int step, const States<Cell>& fresh, Link& link) {
#pragma unroll
    for (int k = 0; k <= Cell::states; ++k) carry.state[k] = valid ? fresh[k] : carry.state[k];
    link.template publish<0>(step + 1, site.unit, next_h());
  }

  RNNOPS_INLINE void record(int step) const {
    now.write(tape.at(site.position(step)), site.units());
  }
};

}  // namespace rnnops
