// The activations, for any value type V: a float on a GPU, a vector of floats on a CPU.
//
// First define the qualifiers RNNOPS_INLINE and RNNOPS_OUTLINE, and declare in rnnops::math, for V:
// sigmoid, tanh, exp, expm1, log1p, floor and abs. Each must pass NaN on, as all code here does.
#pragma once

namespace rnnops {

// In the order of ACTIVATIONS in activations.py.
enum class Kind : int {
  sigmoid,
  tanh,
  relu,
  affine,
  leaky_relu,
  thresholded_relu,
  scaled_tanh,
  hard_sigmoid,
  elu,
  softsign,
  softplus,
  selu,
  hardtan,
  ramp,
  lhtan,
  plse,
  stair,
};

struct Activation {
  Kind kind;
  float alpha, beta;
};

template <class V>
RNNOPS_INLINE V splat(float value) {
  return value - V{};  // subtracting zero is exact for -0 too, so it folds away
}

template <class V>
RNNOPS_INLINE V bound(V x, float low, float high) {
  x = x < low ? splat<V>(low) : x;
  return x > high ? splat<V>(high) : x;
}

template <class V>
RNNOPS_INLINE V relu(V x) {
  return x < 0.0f ? V{} : x;
}

template <class V>
RNNOPS_INLINE V elu(V x, float alpha) {
  return x < 0.0f ? alpha * math::expm1(x) : x;
}

// Out of line: a kernel has many places that activate, and few calls that get this far.
template <class V>
RNNOPS_OUTLINE V activate_rare(Activation a, V x) {
  switch (a.kind) {
    case Kind::leaky_relu:
      return x < 0.0f ? a.alpha * x : x;
    case Kind::thresholded_relu:
      return x <= a.alpha ? V{} : x;
    case Kind::scaled_tanh:
      return a.alpha * math::tanh(a.beta * x);
    case Kind::hard_sigmoid:
      return bound(a.alpha * x + a.beta, 0.0f, 1.0f);
    case Kind::elu:
      return elu(x, a.alpha);
    case Kind::softsign:
      return x / (1.0f + math::abs(x));
    case Kind::softplus:
      return relu(x) + math::log1p(math::exp(-math::abs(x)));
    case Kind::selu:
      return a.beta * elu(x, a.alpha);
    case Kind::hardtan:
      return bound(x, -1.0f, 1.0f);
    case Kind::ramp:
      return relu(x) + 0.1f * x;
    case Kind::lhtan: {
      const V inside = bound(x, 0.0f, 1.0f);
      return inside + 0.001f * (x - inside);
    }
    case Kind::plse: {
      const V inside = bound(x, -4.0f, 4.0f);
      return 0.125f * inside + 0.5f + 0.01f * (x - inside);
    }
    case Kind::stair: {
      const V step = math::floor(0.5f * x);
      return step + relu(x - 2.0f * step - 1.0f);
    }
    default:
      return a.alpha * x + a.beta;
  }
}

template <class V>
RNNOPS_INLINE V activate(Activation a, V x) {
  if (a.kind == Kind::sigmoid) return math::sigmoid(x);
  if (a.kind == Kind::tanh) return math::tanh(x);
  if (a.kind == Kind::relu) return relu(x);
  return activate_rare(a, x);
}

// The derivative of sigmoid or tanh, from its value y.
template <class V>
RNNOPS_INLINE V smooth_slope(Kind kind, V y) {
  return kind == Kind::sigmoid ? y * (1.0f - y) : 1.0f - y * y;
}

// The same, for ReLU too.
template <class V>
RNNOPS_INLINE V slope(Kind kind, V y) {
  if (kind == Kind::sigmoid || kind == Kind::tanh) return smooth_slope(kind, y);
  return y > 0.0f ? splat<V>(1.0f) : y;
}

}  // namespace rnnops
