// What one site does between the matrix products of a backward pass; see forward.cuh.
//
// The products are those of the forward pass, transposed and in the opposite order. Here a step's
// equations come before its products, so the round that closes one step also opens the next.
#pragma once

#include "derivative.cuh"

namespace rnnops {

template <class Cell, Form form, class Number>
struct Backward {
  static constexpr bool backward = true;
  static constexpr int rounds = form == Form::single ? 1 : 2;
  using Bits = typename Number::Bits;

  struct Carry {
    States<Cell> d;  // the state's gradient; inside a step, without the recurrent product's part
    float bias[Cell::sums];
    UnitVectors<Cell> vectors;
  };

  struct Step {
    Taped<Cell> taped;
    unsigned dy;
  };

  struct Fetched {
    Step now, next;
  };

  const Site<Number>& site;
  Carry carry = {};
  UnitVectors<Cell> vectors = site.template unit_vectors<Cell::vectors>();
  Column<Bits> input = site.template column<Bits>(site.call.input_sums, Cell::gates);
  Column<float> tape = site.template column<float>(site.call.tape, Taped<Cell>::words);
  Column<char> upstream = site.sequence_column();

  // The step in hand, and the next to be differentiated.
  Taped<Cell> now = {};
  Derivative<Cell> derivative;
  float dy = 0.0f, da[Cell::sums] = {};
  bool valid = false, next_valid = false;

  RNNOPS_INLINE explicit Backward(const Site<Number>& site) : site(site) {}

  RNNOPS_INLINE Fetched fetch(int step) const {
    return {load_step(step), load_step(min(step + 1, site.call.steps - 1))};
  }

  template <class Link>
  RNNOPS_INLINE void start(Link& link) {
    site.load_state(carry.d);
    const Step first = load_step(0);
    prepare(-1, {first, first});
    if (in_h()) open(0, link);
    retire(-1, link);
  }

  RNNOPS_INLINE void prepare(int step, const Fetched& fetched) {
    valid = site.valid(step), next_valid = step + 1 < site.call.steps && site.valid(step + 1);
    dy = next_valid ? decode(fetched.next.dy, site.format()) : 0.0f;
    if (form == Form::reset_before) now = fetched.now.taped;
    const Step& due = form == Form::projected ? fetched.now : fetched.next;
    derivative.prepare(site.options(), due.taped, vectors);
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
      const float dh = Cell::reset_backward(site.options(), now.sums, now.old.at, product[0], da);
      da[0] = valid ? da[0] : 0.0f;
      if (valid) carry.d[0] += dh;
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
    const int units = site.units(), parts = 2 * Cell::gates + Cell::vectors;
    float* totals = site.call.totals + site.in_state(parts, site.layer.hidden);
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) {
      totals[g * units] = carry.bias[g];
      totals[(Cell::gates + g) * units] = carry.bias[Cell::recurrent_sum(g)];
    }
    totals += 2 * Cell::gates * units;
#pragma unroll
    for (int v = 0; v < Cell::vectors; ++v) totals[v * units] = carry.vectors[v];
  }

 private:
  RNNOPS_INLINE bool in_gates() const { return form != Form::projected || site.in_gates(); }
  RNNOPS_INLINE bool in_h() const { return form != Form::projected || site.in_h(); }

  RNNOPS_INLINE Step load_step(int step) const {
    Step loaded = {};
    if (in_gates()) loaded.taped.read(tape.at(site.position(step)), site.units());
    if (in_h()) loaded.dy = load_bits(upstream.at(site.position(step)), 0, site.format());
    return loaded;
  }

  template <class Link>
  RNNOPS_INLINE void close(int step, float product, Link& link) {
    if (valid) carry.d[0] += product;
    open(step + 1, link);
  }

  template <class Link>
  RNNOPS_INLINE void open(int step, Link& link) {
    if constexpr (form == Form::projected) {
      dy = next_valid ? carry.d[0] + dy : 0.0f;
      if (next_valid) carry.d[0] = 0.0f;
      link.template publish<0>(step, site.unit, dy);
    } else {
      differentiate(carry.d[0] + dy, next_valid);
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
    States<Cell> d = carry.d;
    d[0] = dh;
    const Gradients<Cell> found = derivative.apply(site.options(), vectors, d);
#pragma unroll
    for (int s = 0; s < Cell::sums; ++s) da[s] = active ? found.sums[s] : 0.0f;
    if (!active) return;
#pragma unroll
    for (int k = 1; k <= Cell::states; ++k) carry.d[k] = found.old[k];
    if (form != Form::projected) carry.d[0] = found.old[0];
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
      input.at(site.position(step))[gate * site.units()] = Number::encode(da[gate]);
    }
    carry.bias[gate] += da[gate];
    if (recurrent != gate) carry.bias[recurrent] += da[recurrent];
  }

  template <int I, class Link>
  RNNOPS_INLINE void account_for_gates(int step, bool active, Link& link) {
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g)
      account<I>(step, g, g * site.layer.hidden + site.unit, link);
    if (active) derivative.add_to(carry.vectors, da);
  }
};

}  // namespace rnnops
