// What a declared cell's equations call, besides rnnops::math, where they also need log and sqrt.
//
// A value type V that has no comparisons must overload the three selectors.
#pragma once

#include "activations.h"

namespace rnnops {

template <class V>
RNNOPS_INLINE V if_less(V a, V b, V then, V otherwise) {
  return a < b ? then : otherwise;
}

template <class V>
RNNOPS_INLINE V if_at_most(V a, V b, V then, V otherwise) {
  return a <= b ? then : otherwise;
}

template <class V>
RNNOPS_INLINE V if_equal(V a, V b, V then, V otherwise) {
  return a == b ? then : otherwise;
}

template <class V>
RNNOPS_INLINE V positive_part(V x) {
  return if_less(x, V{}, V{}, x);
}

// These two are NaN if either operand is.
template <class V>
RNNOPS_INLINE V minimum(V x, V y) {
  return if_equal(y, y, if_less(y, x, y, x), y);
}

template <class V>
RNNOPS_INLINE V maximum(V x, V y) {
  return if_equal(y, y, if_less(x, y, y, x), y);
}

template <class V>
RNNOPS_INLINE V softplus(V x) {
  return positive_part(x) + math::log1p(math::exp(-math::abs(x)));
}

template <class V>
RNNOPS_INLINE V log_sigmoid(V x) {
  return -softplus(-x);
}

}  // namespace rnnops
