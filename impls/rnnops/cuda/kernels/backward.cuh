// What one site does between the matrix products of a backward pass; see forward.cuh.
//
// The products are those of the forward pass, transposed and in the opposite order. Here a step's
// equations come before its products, so the round that closes one step also opens the next.
#pragma once

#include "site.cuh"

namespace rnnops {

template <class Cell, Form form, class Number>
struct Backward {
  static constexpr bool backward = true;
  static constexpr int rounds = form == Form::single ? 1 : 2;
  static constexpr bool is_lstm = Cell::gates == 4;
  using Bits = typename Number::Bits;

  struct Carry {
    State<float> d;  // the state's gradient; inside a step, without the recurrent product's part
    float bias[Cell::sums];
    Peepholes<float> peepholes;
  };

  struct Taped {
    float sums[Cell::sums], old;
    unsigned dy;
  };

  struct Fetched {
    Taped now, next;
  };

  // A cell's backward step is linear, so its factors can be found before the gradient arrives.
  struct Factors {
    float da[Cell::sums];
    State<float> direct;
  };

  const Site<Number>& site;
  Carry carry = {};
  Peepholes<float> peepholes = site.peepholes();
  Column<Bits> input = site.template column<Bits>(site.call.input_sums, Cell::gates);
  Column<float> tape = site.template column<float>(site.call.tape, Cell::sums + 1);
  Column<char> upstream = site.sequence_column();

  // The step in hand, and the next to be differentiated.
  Taped now = {};
  Factors of_h = {}, of_c = {};
  float dy = 0.0f, da[Cell::sums] = {}, old_c = 0.0f, new_c = 0.0f;
  bool valid = false, next_valid = false;

  RNNOPS_INLINE explicit Backward(const Site<Number>& site) : site(site) {}

  RNNOPS_INLINE Fetched fetch(int step) const {
    return {taped(step), taped(min(step + 1, site.call.steps - 1))};
  }

  template <class Link>
  RNNOPS_INLINE void start(Link& link) {
    carry.d = site.load_state();
    const Taped first = taped(0);
    prepare(-1, {first, first});
    if (in_h()) open(0, link);
    retire(-1, link);
  }

  RNNOPS_INLINE void prepare(int step, const Fetched& fetched) {
    valid = site.valid(step), next_valid = step + 1 < site.call.steps && site.valid(step + 1);
    dy = next_valid ? decode(fetched.next.dy, site.format()) : 0.0f;
    if (form == Form::reset_before) now = fetched.now;
    const Taped& taped = form == Form::projected ? fetched.now : fetched.next;
    const Options& options = site.options();
    const State<float> old = {taped.old, taped.old};
    of_h.direct = Cell::backward(options, taped.sums, old, peepholes, {1.0f, 0.0f}, of_h.da);
    if constexpr (is_lstm) {
      of_c.direct = Cell::backward(options, taped.sums, old, peepholes, {0.0f, 1.0f}, of_c.da);
      old_c = taped.old, new_c = Cell::open(options, taped.sums, taped.old, peepholes).c;
    }
  }

  template <class Link>
  RNNOPS_INLINE void first(int step, Link& link) {
    if (!in_gates()) return;
    float product[1];
    link.template read<0>(product);
    if constexpr (form == Form::single) {
      close(step, product[0], link);
    } else if constexpr (form == Form::projected) {
      differentiate(product[0], valid);
      publish_gates<1>(step, link);
      account_for_gates<1>(step, valid, link);
    } else {
      const float dh =
          Cell::reset_backward(site.options(), now.sums, {now.old, 0.0f}, product[0], da);
      da[0] = valid ? da[0] : 0.0f;
      if (valid) carry.d.h += dh;
      link.template publish<1>(step, site.unit, da[0]);
      account<1>(step, 0, site.unit, link);
    }
  }

  template <class Link>
  RNNOPS_INLINE void second(int step, Link& link) {
    if (!in_h()) return;
    float product[1];
    link.template read<1>(product);
    close(step, product[0], link);
  }

  // Stores what `open` found for the next step.
  template <class Link>
  RNNOPS_INLINE void retire(int step, Link& link) {
    if (++step == site.call.steps || !in_h()) return;
    if constexpr (form == Form::single) {
      account_for_gates<0>(step, next_valid, link);
    } else if constexpr (form == Form::projected) {
      link.template archive<0>(step, site.unit, dy);
    } else {
      account<1>(step, 1, site.layer.hidden + site.unit, link);
      account<0>(step, 2, site.unit, link);
    }
  }

  RNNOPS_INLINE void finish() const {
    site.store_state(carry.d);
    if (!in_gates()) return;
    const int hidden = site.layer.hidden;
    float* totals = site.call.totals + site.in_state(2 * Cell::gates + 3, hidden);
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) {
      totals[g * hidden] = carry.bias[g];
      totals[(Cell::gates + g) * hidden] = carry.bias[Cell::recurrent_sum(g)];
    }
    totals += 2 * Cell::gates * hidden;
    totals[0] = carry.peepholes.i;
    totals[hidden] = carry.peepholes.f;
    totals[2 * hidden] = carry.peepholes.o;
  }

 private:
  RNNOPS_INLINE bool in_gates() const { return form != Form::projected || site.in_gates(); }
  RNNOPS_INLINE bool in_h() const { return form != Form::projected || site.in_h(); }

  RNNOPS_INLINE Taped taped(int step) const {
    Taped taped = {};
    if (in_gates()) {
      const float* own = tape.at(site.position(step));
#pragma unroll
      for (int s = 0; s < Cell::sums; ++s) taped.sums[s] = own[s * site.layer.hidden];
      taped.old = own[Cell::sums * site.layer.hidden];
    }
    if (in_h()) taped.dy = load_bits(upstream.at(site.position(step)), 0, site.format());
    return taped;
  }

  template <class Link>
  RNNOPS_INLINE void close(int step, float product, Link& link) {
    if (valid) carry.d.h += product;
    open(step + 1, link);
  }

  template <class Link>
  RNNOPS_INLINE void open(int step, Link& link) {
    if constexpr (form == Form::projected) {
      dy = next_valid ? carry.d.h + dy : 0.0f;
      if (next_valid) carry.d.h = 0.0f;
      link.template publish<0>(step, site.unit, dy);
    } else {
      differentiate(carry.d.h + dy, next_valid);
      if constexpr (form == Form::single) {
        publish_gates<0>(step, link);
      } else {
        link.template publish<0>(step, site.unit, da[2]);
        link.template publish<1>(step, site.layer.hidden + site.unit, da[1]);
      }
    }
  }

  // The tape of an idle step may hold NaN, so its results are replaced, never scaled.
  RNNOPS_INLINE void differentiate(float dh, bool active) {
    const float dc = carry.d.c;
#pragma unroll
    for (int s = 0; s < Cell::sums; ++s) {
      const float sum = is_lstm ? of_c.da[s] * dc + of_h.da[s] * dh : of_h.da[s] * dh;
      da[s] = active ? sum : 0.0f;
    }
    if (!active) return;
    if (is_lstm) carry.d.c = of_c.direct.c * dc + of_h.direct.c * dh;
    if (form != Form::projected) carry.d.h = Cell::gates == 3 ? of_h.direct.h * dh : 0.0f;
  }

  template <int I, class Link>
  RNNOPS_INLINE void publish_gates(int step, Link& link) const {
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) {
      link.template publish<I>(step, g * site.layer.hidden + site.unit, da[Cell::recurrent_sum(g)]);
    }
  }

  // Passes one gate's gradient on to those of the input, the weights and the biases.
  template <int I, class Link>
  RNNOPS_INLINE void account(int step, int gate, int index, Link& link) {
    const int recurrent = Cell::recurrent_sum(gate);
    link.template archive<I>(step, index, da[recurrent]);
    if (site.call.input_sums) {
      input.at(site.position(step))[gate * site.layer.hidden] = Number::encode(da[gate]);
    }
    carry.bias[gate] += da[gate];
    if (recurrent != gate) carry.bias[recurrent] += da[recurrent];
  }

  template <int I, class Link>
  RNNOPS_INLINE void account_for_gates(int step, bool active, Link& link) {
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g)
      account<I>(step, g, g * site.layer.hidden + site.unit, link);
    if constexpr (is_lstm && !RNNOPS_USUAL) {
      if (!active) return;
      carry.peepholes.i += da[0] * old_c;
      carry.peepholes.f += da[1] * old_c;
      carry.peepholes.o += da[3] * new_c;
    }
  }
};

}  // namespace rnnops
