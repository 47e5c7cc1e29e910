// A value of two vectors, with the operators of one.
#pragma once

#include "simd.h"

namespace rnnops {

// Two vectors, computed in step. A cell's equations are one long chain, and a core cannot look far
// enough ahead to overlap one pass through them with the next.
struct Pair {
  Vec first, second;

  Pair() = default;
  RNNOPS_INLINE Pair(Vec a, Vec b) : first(a), second(b) {}
  RNNOPS_INLINE Pair(float value) : Pair(broadcast(value), broadcast(value)) {}
};

RNNOPS_INLINE Pair operator-(Pair a) { return {-a.first, -a.second}; }
RNNOPS_INLINE Pair operator+(Pair a, Pair b) { return {a.first + b.first, a.second + b.second}; }
RNNOPS_INLINE Pair operator-(Pair a, Pair b) { return {a.first - b.first, a.second - b.second}; }
RNNOPS_INLINE Pair operator*(Pair a, Pair b) { return {a.first * b.first, a.second * b.second}; }
RNNOPS_INLINE Pair operator/(Pair a, Pair b) { return {a.first / b.first, a.second / b.second}; }
RNNOPS_INLINE Pair& operator+=(Pair& a, Pair b) { return a = a + b; }
RNNOPS_INLINE Pair& operator*=(Pair& a, Pair b) { return a = a * b; }

// The selectors of cells/functions.h.
RNNOPS_INLINE Pair if_less(Pair a, Pair b, Pair x, Pair y) {
  return {a.first < b.first ? x.first : y.first, a.second < b.second ? x.second : y.second};
}
RNNOPS_INLINE Pair if_at_most(Pair a, Pair b, Pair x, Pair y) {
  return {a.first <= b.first ? x.first : y.first, a.second <= b.second ? x.second : y.second};
}
RNNOPS_INLINE Pair if_equal(Pair a, Pair b, Pair x, Pair y) {
  return {a.first == b.first ? x.first : y.first, a.second == b.second ? x.second : y.second};
}

RNNOPS_INLINE Pair multiply_add(Pair a, Pair b, Pair c) {
  return {in_order(multiply_add(a.first, b.first, c.first)),
          in_order(multiply_add(a.second, b.second, c.second))};
}
RNNOPS_INLINE Pair at_least(Pair x, float low) {
  return {at_least(x.first, low), at_least(x.second, low)};
}
RNNOPS_INLINE Pair at_most(Pair x, float high) {
  return {at_most(x.first, high), at_most(x.second, high)};
}

// Applies a function of one vector to each.
template <class Function>
RNNOPS_INLINE Vec each_vector(Vec x, Function function) {
  return function(x);
}
template <class Function>
RNNOPS_INLINE Pair each_vector(Pair x, Function function) {
  return {function(x.first), function(x.second)};
}

}  // namespace rnnops
