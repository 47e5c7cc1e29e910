// What one site does between the matrix products of a backward pass; see forward.cuh.
//
// The products are those of the forward pass, transposed and in the opposite order. Here a step's
// equations come before its products, so the round that ends one step also opens the next.
#pragma once

#include "site.cuh"

namespace rnnops {

template <class Cell, Form form, class Number>
struct Backward {
  static constexpr bool backward = true;
  static constexpr int rounds = form == Form::single ? 1 : 2;
  static constexpr bool is_lstm = Cell::gates == 4;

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

  const Site<Number>& site;
  Carry carry;
  Peepholes<float> peepholes;
  Column<typename Number::Bits> input;
  Column<float> tape;
  Column<char> dy;

  RNNOPS_INLINE explicit Backward(const Site<Number>& site)
      : site(site),
        carry{},
        peepholes(site.peepholes()),
        input(site.template column<typename Number::Bits>(site.call.input_sums, Cell::gates,
                                                          site.layer.hidden)),
        tape(site.template column<float>(site.call.tape, Cell::sums + 1, site.layer.hidden)),
        dy(site.sequence_column()) {}

  RNNOPS_INLINE Fetched fetch(int step) const {
    return {taped(step), taped(min(step + 1, site.call.steps - 1))};
  }

  template <class Link>
  RNNOPS_INLINE void start(Link& link) {
    carry.d = site.load_state();
    if (in_h()) open(0, taped(0), link);
  }

  template <class Link>
  RNNOPS_INLINE void first(int step, const Fetched& fetched, Link& link) {
    if (!in_gates()) return;
    float product[1];
    link.template read<0>(product);
    if constexpr (form == Form::single) {
      close(step, product[0], fetched.next, link);
    } else if constexpr (form == Form::projected) {
      float da[Cell::sums];
      differentiate(step, fetched.now, product[0], da);
      emit_gates<1>(step, da, link);
    } else {
      float da[Cell::sums];
      const Taped& now = fetched.now;
      const float dh =
          Cell::reset_backward(site.options(), now.sums, {now.old, 0.0f}, product[0], da);
      const float da_r = site.valid(step) ? da[0] : 0.0f;
      if (site.valid(step)) carry.d.h += dh;
      link.template publish<1>(step, site.unit, da_r);
      emit_input(step, 0, da_r);
      carry.bias[0] += da_r;
    }
  }

  template <class Link>
  RNNOPS_INLINE void second(int step, const Fetched& fetched, Link& link) {
    if (!in_h()) return;
    float product[1];
    link.template read<1>(product);
    close(step, product[0], fetched.next, link);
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
      const int hidden = site.layer.hidden;
      const float* parts = tape.at(site.position(step));
#pragma unroll
      for (int s = 0; s < Cell::sums; ++s) taped.sums[s] = parts[s * hidden];
      taped.old = parts[Cell::sums * hidden];
    }
    if (in_h()) {
      taped.dy = load_bits(dy.at(site.position(step)), 0, site.format());
    }
    return taped;
  }

  template <class Link>
  RNNOPS_INLINE void open(int step, const Taped& taped, Link& link) {
    const float dh = carry.d.h + decode(taped.dy, site.format());
    if constexpr (form == Form::projected) {
      link.template publish<0>(step, site.unit, site.valid(step) ? dh : 0.0f);
      if (site.valid(step)) carry.d.h = 0.0f;
    } else {
      float da[Cell::sums] = {};
      differentiate(step, taped, dh, da);
      if constexpr (form == Form::single) {
        emit_gates<0>(step, da, link);
      } else {
        link.template publish<0>(step, site.unit, da[2]);
        link.template publish<1>(step, site.layer.hidden + site.unit, da[1]);
        emit_input(step, 1, da[1]);
        emit_input(step, 2, da[2]);
      }
    }
  }

  template <class Link>
  RNNOPS_INLINE void close(int step, float product, const Taped& next, Link& link) {
    if (site.valid(step)) carry.d.h += product;
    if (step + 1 < site.call.steps) open(step + 1, next, link);
  }

  // The tape of an idle step may hold NaN, so its results are replaced, never scaled.
  RNNOPS_INLINE void differentiate(int step, const Taped& taped, float dh, float* da) {
    const Options& options = site.options();
    const bool valid = site.valid(step);
    const State<float> direct =
        Cell::backward(options, taped.sums, {taped.old, taped.old}, peepholes, {dh, carry.d.c}, da);
#pragma unroll
    for (int s = 0; s < Cell::sums; ++s) {
      da[s] = valid ? da[s] : 0.0f;
      carry.bias[s] += da[s];
    }
    if (form != Form::projected) carry.d.h = valid ? direct.h : carry.d.h;
    carry.d.c = valid ? direct.c : carry.d.c;
    if constexpr (is_lstm && !RNNOPS_USUAL) {
      if (valid && options.peepholes) {
        carry.peepholes.i += da[0] * taped.old;
        carry.peepholes.f += da[1] * taped.old;
        carry.peepholes.o += da[3] * Cell::open(options, taped.sums, taped.old, peepholes).c;
      }
    }
  }

  template <int I, class Link>
  RNNOPS_INLINE void emit_gates(int step, const float* da, Link& link) const {
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) {
      link.template publish<I>(step, g * site.layer.hidden + site.unit, da[Cell::recurrent_sum(g)]);
    }
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) emit_input(step, g, da[g]);
  }

  RNNOPS_INLINE void emit_input(int step, int gate, float da) const {
    input.at(site.position(step))[gate * site.layer.hidden] = Number::encode(da);
  }
};

}  // namespace rnnops
