// The pointwise equations of each cell and their derivatives, shared by the CPU and CUDA kernels.
//
// A kernel hands a cell its `sums`: for each hidden unit, the matrix products with their biases.
// Gate g of the input product adds to sums[g], and of the recurrent one to sums[recurrent_sum(g)].
// `backward` recomputes the gates from the sums, so a training tape holds only sums and states.
//
// Every cell, written here or generated from a `step`, has these members:
//   gates, sums      counts
//   states, vectors  how many states it carries besides h, and how many learned vectors it has
//   recurrent        it has a recurrent product
//   reads_h          it reads old[0]
//   differentiable   it has a `backward`
//   reset_before     a step has two rounds; see Gru
//   any_value        it works on a V that has no comparisons
//   forward(options, a, old, v, next)
//   backward(options, a, old, v, d, da, d_old, dv)
// `a` holds the sums and `v` the vectors. `old` and `next` hold h and then the states, and `d` is
// the gradient of `next`. Results are assigned, and must not share memory with arguments. d_old[0]
// is the part of the old h's gradient that does not pass through the recurrent product.
//
// With Usual set, a cell has PyTorch's activations and no other option, and ignores `Options`.
#pragma once

#include "activations.h"

namespace rnnops {

// Mirrored by OPTIONS in classic.py.
struct Options {
  Activation activations[3];  // in the order of the Python cell's fields
  float clip;                 // 0 for none
  int coupled, shortcut, peepholes;
};

template <class V>
struct Peepholes {
  V i, f, o;
};

template <class V>
struct Gate {
  V value, slope;  // a forward pass never reads the slope, so it is compiled away
};

template <bool Usual, class V>
RNNOPS_INLINE Gate<V> gate([[maybe_unused]] Activation chosen, [[maybe_unused]] Kind usual,
                           [[maybe_unused]] float clip, V x) {
  if constexpr (Usual) {  // arithmetic alone, so V needs no comparisons
    const V y = usual == Kind::sigmoid ? math::sigmoid(x) : math::tanh(x);
    return {y, smooth_slope(usual, y)};
  } else {
    const bool clips = clip > 0.0f;
    const V y = activate(chosen, clips ? bound(x, -clip, clip) : x);
    const V inside = slope(chosen.kind, y);
    if (!clips) return {y, inside};
    return {y, math::abs(x) > clip ? V{} : inside};
  }
}

template <bool Usual>
struct Vanilla {
  static constexpr int gates = 1, sums = 1, states = 0, vectors = 0;
  static constexpr bool recurrent = true, reads_h = false;
  static constexpr bool differentiable = true, reset_before = false, any_value = Usual;
  RNNOPS_INLINE static constexpr int recurrent_sum(int) { return 0; }

  template <class V>
  RNNOPS_INLINE static void forward(const Options& o, const V* a, const V*, const V*, V* next) {
    next[0] = gate<Usual>(o.activations[0], Kind::tanh, o.clip, a[0]).value;
  }

  template <class V>
  RNNOPS_INLINE static void backward(const Options& o, const V* a, const V*, const V*, const V* d,
                                     V* da, V* d_old, V*) {
    da[0] = d[0] * gate<Usual>(o.activations[0], Kind::tanh, o.clip, a[0]).slope;
    d_old[0] = V{};
  }
};

template <bool Usual>
struct Lstm {
  static constexpr int gates = 4, sums = 4, states = 1;
  static constexpr int vectors = Usual ? 0 : 3;  // the peepholes, read only if the options say so
  static constexpr bool recurrent = true, reads_h = false;
  static constexpr bool differentiable = true, reset_before = false, any_value = Usual;
  RNNOPS_INLINE static constexpr int recurrent_sum(int g) { return g; }

  template <class V>
  struct Gates {
    Gate<V> i, f, g, o, squashed;
    V c;
  };

  template <class V>
  RNNOPS_INLINE static Gates<V> open(const Options& o, const V* a, V c, Peepholes<V> p) {
    const bool peeks = !Usual && o.peepholes;
    Gates<V> s;
    s.i = gate<Usual>(o.activations[0], Kind::sigmoid, o.clip, peeks ? a[0] + p.i * c : a[0]);
    if (!Usual && o.coupled) {
      s.f = {1.0f - s.i.value, V{}};
    } else {
      s.f = gate<Usual>(o.activations[0], Kind::sigmoid, o.clip, peeks ? a[1] + p.f * c : a[1]);
    }
    s.g = gate<Usual>(o.activations[1], Kind::tanh, o.clip, a[2]);
    s.c = s.f.value * c + s.i.value * s.g.value;
    s.o = gate<Usual>(o.activations[0], Kind::sigmoid, o.clip, peeks ? a[3] + p.o * s.c : a[3]);
    s.squashed = gate<Usual>(o.activations[2], Kind::tanh, 0.0f, s.c);
    return s;
  }

  template <class V>
  RNNOPS_INLINE static Peepholes<V> peepholes([[maybe_unused]] const V* v) {
    if constexpr (Usual)
      return {V{}, V{}, V{}};
    else
      return {v[0], v[1], v[2]};
  }

  template <class V>
  RNNOPS_INLINE static void forward(const Options& o, const V* a, const V* old, const V* v,
                                    V* next) {
    const Gates<V> s = open(o, a, old[1], peepholes(v));
    next[0] = s.o.value * s.squashed.value, next[1] = s.c;
  }

  template <class V>
  RNNOPS_INLINE static void backward(const Options& o, const V* a, const V* old, const V* v,
                                     const V* d, V* da, V* d_old, [[maybe_unused]] V* dv) {
    const bool peeks = !Usual && o.peepholes, coupled = !Usual && o.coupled;
    const Peepholes<V> p = peepholes(v);
    const V c = old[1];
    const Gates<V> s = open(o, a, c, p);
    da[3] = d[0] * (s.squashed.value * s.o.slope);
    V dc = d[1] + d[0] * (s.o.value * s.squashed.slope);
    if (peeks) dc += da[3] * p.o;
    da[0] = dc * ((coupled ? s.g.value - c : s.g.value) * s.i.slope);
    da[1] = coupled ? V{} : dc * (c * s.f.slope);
    da[2] = dc * (s.i.value * s.g.slope);
    dc *= s.f.value;
    if (peeks) dc += da[0] * p.i + da[1] * p.f;
    d_old[0] = V{}, d_old[1] = dc;
    if constexpr (!Usual) {
      dv[0] = peeks ? da[0] * c : V{};
      dv[1] = peeks ? da[1] * c : V{};
      dv[2] = peeks ? da[3] * s.c : V{};
    }
  }
};

// With the reset after the product, the candidate's two products stay apart, in sums 2 and 3.
// With it before, a step has two rounds: `reset` gives the vector that the candidate's recurrent
// matrix multiplies; on the way back, `reset_backward` follows `backward` and fills da[0].
template <bool Usual, bool ResetAfter>
struct Gru {
  static constexpr int gates = 3, sums = ResetAfter ? 4 : 3, states = 0, vectors = 0;
  static constexpr bool recurrent = true, reads_h = true;
  static constexpr bool differentiable = true, reset_before = !ResetAfter, any_value = Usual;
  RNNOPS_INLINE static constexpr int recurrent_sum(int g) { return g == 2 ? sums - 1 : g; }

  template <class V>
  RNNOPS_INLINE static Gate<V> sigmoid_gate(const Options& o, V a) {
    return gate<Usual>(o.activations[0], Kind::sigmoid, o.clip, a);
  }

  template <class V>
  RNNOPS_INLINE static Gate<V> candidate(const Options& o, const V* a, V r) {
    const V sum = ResetAfter ? a[2] + r * a[sums - 1] : a[2];
    return gate<Usual>(o.activations[1], Kind::tanh, o.clip, sum);
  }

  template <class V>
  RNNOPS_INLINE static V reset(const Options& o, const V* a, const V* old) {
    return sigmoid_gate(o, a[0]).value * old[0];
  }

  template <class V>
  RNNOPS_INLINE static void forward(const Options& o, const V* a, const V* old, const V*, V* next) {
    const V r = ResetAfter ? sigmoid_gate(o, a[0]).value : V{};
    const V z = sigmoid_gate(o, a[1]).value;
    next[0] = (1.0f - z) * candidate(o, a, r).value + z * old[0];
  }

  template <class V>
  RNNOPS_INLINE static void backward(const Options& o, const V* a, const V* old, const V*,
                                     const V* d, V* da, V* d_old, V*) {
    const Gate<V> r = ResetAfter ? sigmoid_gate(o, a[0]) : Gate<V>{};
    const Gate<V> z = sigmoid_gate(o, a[1]), n = candidate(o, a, r.value);
    da[1] = d[0] * ((old[0] - n.value) * z.slope);
    da[2] = d[0] * ((1.0f - z.value) * n.slope);
    da[0] = ResetAfter ? da[2] * (a[sums - 1] * r.slope) : V{};
    if (ResetAfter) da[sums - 1] = da[2] * r.value;
    d_old[0] = d[0] * z.value;
  }

  // From the gradient of `reset`'s result, returns one more part of the old h's.
  template <class V>
  RNNOPS_INLINE static V reset_backward(const Options& o, const V* a, const V* old, V d, V* da) {
    const Gate<V> r = sigmoid_gate(o, a[0]);
    da[0] = d * (old[0] * r.slope);
    return d * r.value;
  }
};

struct Darknet {
  static constexpr int gates = 1, sums = 2, states = 0, vectors = 0;
  static constexpr bool recurrent = true, reads_h = true;
  static constexpr bool differentiable = false, reset_before = false, any_value = false;
  RNNOPS_INLINE static constexpr int recurrent_sum(int) { return 1; }

  template <class V>
  RNNOPS_INLINE static void forward(const Options& o, const V* a, const V* old, const V*, V* next) {
    const V h = activate(o.activations[0], a[0]) + activate(o.activations[1], a[1]);
    next[0] = o.shortcut ? h + old[0] : h;
  }
};

}  // namespace rnnops
