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
    State<float> state;
    float update_sum;  // reset_before only
  };

  // What a step reads from global memory, none of which waits for a product.
  struct Fetched {
    float input[Cell::gates];
  };

  const Site<Number>& site;
  Carry carry = {};
  float bias[Cell::sums] = {};
  Peepholes<float> peepholes = site.peepholes();
  Column<float> input = site.template column<float>(site.call.input_sums, Cell::gates);
  Column<float> tape = site.template column<float>(site.call.tape, Cell::sums + 1);
  Column<char> y = site.sequence_column();

  // The step in hand.
  float sums[Cell::sums] = {}, old = 0.0f;
  bool valid = false, next_valid = false;

  RNNOPS_INLINE explicit Forward(const Site<Number>& site) : site(site) {
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) {
      bias[g] += site.weight(site.layer.bias_ih, g);
      bias[Cell::recurrent_sum(g)] += site.weight(site.layer.bias_hh, g);
    }
  }

  RNNOPS_INLINE Fetched fetch(int step) const {
    Fetched fetched = {};
    if (!in_gates()) return fetched;
    const float* own = input.at(site.position(step));
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) fetched.input[g] = own[g * site.layer.hidden];
    return fetched;
  }

  template <class Link>
  RNNOPS_INLINE void start(Link& link) {
    carry.state = site.load_state();
    next_valid = site.valid(0);
    if (!in_h()) return;
    link.template publish<0>(0, site.unit, next_h());
    link.template archive<0>(0, site.unit, next_h());
  }

  RNNOPS_INLINE void prepare(int step, const Fetched& fetched) {
#pragma unroll
    for (int s = 0; s < Cell::sums; ++s) sums[s] = bias[s];
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) sums[g] += fetched.input[g];
    old = Cell::gates == 4 ? carry.state.c : carry.state.h;  // all that a `backward` reads
    valid = site.valid(step), next_valid = site.valid(step + 1);
  }

  template <class Link>
  RNNOPS_INLINE void first(int step, Link& link) {
    if (!in_gates()) return;
    constexpr int gates = form == Form::reset_before ? 2 : Cell::gates;
    float products[gates];
    link.template read<0>(products);
#pragma unroll
    for (int g = 0; g < gates; ++g) sums[Cell::recurrent_sum(g)] += products[g];

    if constexpr (form == Form::single) {
      close(step, Cell::forward(site.options(), sums, carry.state, peepholes), link);
    } else if constexpr (form == Form::reset_before) {
      carry.update_sum = sums[1];
      hand_over(step, Cell::reset(site.options(), sums, carry.state), link);
    } else {
      const State<float> fresh = Cell::forward(site.options(), sums, carry.state, peepholes);
      if (valid) carry.state.c = fresh.c;
      hand_over(step, fresh.h, link);
    }
  }

  template <class Link>
  RNNOPS_INLINE void second(int step, Link& link) {
    if (!in_h()) return;
    float product[1];
    link.template read<1>(product);
    if constexpr (form == Form::projected) {
      close(step, {product[0], carry.state.c}, link);
    } else if constexpr (form == Form::reset_before) {
      sums[1] = carry.update_sum;
      sums[2] += product[0];
      close(step, Cell::forward(site.options(), sums, carry.state, peepholes), link);
      if (site.call.tape) tape.at(site.position(step))[2 * site.layer.hidden] = sums[2];
    }
  }

  template <class Link>
  RNNOPS_INLINE void retire(int step, Link& link) const {
    if (!in_h()) return;
    store(y.at(site.position(step)), 0, site.format(), valid ? carry.state.h : 0.0f);
    if (!site.call.tape) return;
    if (step + 1 < site.call.steps) link.template archive<0>(step + 1, site.unit, next_h());
    if (form == Form::single) record(step);
  }

  RNNOPS_INLINE void finish() const { site.store_state(carry.state); }

 private:
  RNNOPS_INLINE bool in_gates() const { return form != Form::projected || site.in_gates(); }
  RNNOPS_INLINE bool in_h() const { return form != Form::projected || site.in_h(); }

  // An idle row's vectors are zero, since the weights' gradients multiply them.
  RNNOPS_INLINE float next_h() const { return next_valid ? carry.state.h : 0.0f; }

  // Ends the first of two rounds.
  template <class Link>
  RNNOPS_INLINE void hand_over(int step, float value, Link& link) const {
    link.template publish<1>(step, site.unit, valid ? value : 0.0f);
    link.template archive<1>(step, site.unit, valid ? value : 0.0f);
    if (site.call.tape) record(step);
  }

  template <class Link>
  RNNOPS_INLINE void close(int step, State<float> fresh, Link& link) {
    carry.state = {valid ? fresh.h : carry.state.h, valid ? fresh.c : carry.state.c};
    link.template publish<0>(step + 1, site.unit, next_h());
  }

  RNNOPS_INLINE void record(int step) const {
    float* own = tape.at(site.position(step));
#pragma unroll
    for (int s = 0; s < Cell::sums; ++s) own[s * site.layer.hidden] = sums[s];
    own[Cell::sums * site.layer.hidden] = old;
  }
};

}  // namespace rnnops
