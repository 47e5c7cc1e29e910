// What one site does between the matrix products of a forward pass.
//
// A pass is `start`, then for each step `first` (and `second`, if the form has two rounds), then
// `finish`. Its `link` gives it the sums of product I, and takes its part of that product's vector.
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
  Carry carry;
  float bias[Cell::sums] = {};
  Peepholes<float> peepholes;
  Column<float> input, tape;
  Column<char> y;

  RNNOPS_INLINE explicit Forward(const Site<Number>& site)
      : site(site),
        carry{},
        peepholes(site.peepholes()),
        input(site.template column<float>(site.call.input_sums, Cell::gates, site.layer.hidden)),
        tape(site.template column<float>(site.call.tape, Cell::sums + 1, site.layer.hidden)),
        y(site.sequence_column()) {
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) {
      bias[g] += site.weight(site.layer.bias_ih, g);
      bias[Cell::recurrent_sum(g)] += site.weight(site.layer.bias_hh, g);
    }
  }

  RNNOPS_INLINE Fetched fetch(int step) const {
    Fetched fetched = {};
    if (!in_gates()) return fetched;
    const float* sums = input.at(site.position(step));
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) fetched.input[g] = sums[g * site.layer.hidden];
    return fetched;
  }

  template <class Link>
  RNNOPS_INLINE void start(Link& link) {
    carry.state = site.load_state();
    if (in_h()) open(0, link);
  }

  template <class Link>
  RNNOPS_INLINE void first(int step, const Fetched& fetched, Link& link) {
    if (!in_gates()) return;
    constexpr int gates = form == Form::reset_before ? 2 : Cell::gates;
    float sums[Cell::sums], products[gates];
    begin_sums(fetched, sums);
    link.template read<0>(products);
#pragma unroll
    for (int g = 0; g < gates; ++g) sums[Cell::recurrent_sum(g)] += products[g];

    const State<float> old = carry.state;
    if constexpr (form == Form::reset_before) {
      const float reset = Cell::reset(site.options(), sums, old);
      link.template publish<1>(step, site.unit, site.valid(step) ? reset : 0.0f);
      carry.update_sum = sums[1];
    } else {
      const State<float> fresh = Cell::forward(site.options(), sums, old, peepholes);
      if constexpr (form == Form::projected) {
        link.template publish<1>(step, site.unit, site.valid(step) ? fresh.h : 0.0f);
        if (site.valid(step)) carry.state.c = fresh.c;
      } else {
        close(step, fresh, link);
      }
    }
    if (site.call.tape) {
#pragma unroll
      for (int s = 0; s < Cell::sums; ++s) record(step, s, sums[s]);
      record(step, Cell::sums, Cell::gates == 4 ? old.c : old.h);  // all that `backward` reads
    }
  }

  template <class Link>
  RNNOPS_INLINE void second(int step, const Fetched& fetched, Link& link) {
    if (!in_h()) return;
    float product[1];
    link.template read<1>(product);
    if constexpr (form == Form::projected) {
      close(step, {product[0], carry.state.c}, link);
    } else if constexpr (form == Form::reset_before) {
      float sums[Cell::sums];
      begin_sums(fetched, sums);
      sums[1] = carry.update_sum;
      sums[2] += product[0];
      close(step, Cell::forward(site.options(), sums, carry.state, peepholes), link);
      if (site.call.tape) record(step, 2, sums[2]);
    }
  }

  RNNOPS_INLINE void finish() const { site.store_state(carry.state); }

 private:
  RNNOPS_INLINE bool in_gates() const { return form != Form::projected || site.in_gates(); }
  RNNOPS_INLINE bool in_h() const { return form != Form::projected || site.in_h(); }

  RNNOPS_INLINE void begin_sums(const Fetched& fetched, float* sums) const {
#pragma unroll
    for (int s = 0; s < Cell::sums; ++s) sums[s] = bias[s];
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) sums[g] += fetched.input[g];
  }

  // Idle rows publish zeros, since the weights' gradients multiply these vectors.
  template <class Link>
  RNNOPS_INLINE void open(int step, Link& link) const {
    link.template publish<0>(step, site.unit, site.valid(step) ? carry.state.h : 0.0f);
  }

  // Other blocks wait for h, so it goes out before y.
  template <class Link>
  RNNOPS_INLINE void close(int step, State<float> fresh, Link& link) {
    const bool valid = site.valid(step);
    carry.state = {valid ? fresh.h : carry.state.h, valid ? fresh.c : carry.state.c};
    if (step + 1 < site.call.steps) open(step + 1, link);
    store(y.at(site.position(step)), 0, site.format(), valid ? fresh.h : 0.0f);
  }

  RNNOPS_INLINE void record(int step, int part, float value) const {
    tape.at(site.position(step))[part * site.layer.hidden] = value;
  }
};

}  // namespace rnnops
