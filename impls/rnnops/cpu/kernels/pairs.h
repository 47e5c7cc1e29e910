// Operands for products that give a third of their multiplications to the adders.
//
// By Winograd's identity, a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1. The last two terms
// belong to a row of A or a column of B alone, so their sums are made once, here. Of every three
// k, two are paired in this way and one is multiplied, which keeps both kinds of unit busy.
//
// The rounding errors are then in proportion to the sizes of the whole row and column, and not to
// those of the terms. So both are scaled to a mean square near 1, by a power of two, and only
// "even" ones are paired: those whose values are so widely spread that the terms cannot all be far
// smaller. Any other gets plain multiplications, from the same layout.
#pragma once

#include "memory.h"
#include "precision.h"

namespace rnnops {

#if defined(RNNOPS_PAIRS) && !defined(RNNOPS_MKL)
constexpr bool can_pair = !narrows;
#else
constexpr bool can_pair = false;
#endif

}  // namespace rnnops

namespace rnnops::pairs {

// A scaled value fills its place from `size` up, and below that in part.
struct Filling {
  float size, share;
};

// The two shares add up to more than 1, so a row and a column must meet in places that both fill.
struct Evenness {
  Filling row, column;
};

// The sizes of the terms of a sum then add up to at least depth / 160, and typically depth / 2.
constexpr Evenness of_values{{1 / 4.0f, 0.4f}, {1 / 4.0f, 0.7f}};
// Saturated gates leave most of a gradient near zero, so the weights must do more: depth / 2560.
constexpr Evenness of_gradients{{1 / 4.0f, 0.1f}, {1 / 32.0f, 0.95f}};

// The a0 a1 pass through the running sum. These bound the sum of their squares and the square of
// their sum, over depth times the mean square squared. Typically both are 1/3.
constexpr float most_crossed = 3, most_drift = 8;

constexpr Index padded(Index depth) { return (depth + 2) / 3 * 3; }

// After each row of A and strip of B: the sum of a0 a1 or of b0 b1, and what undoes its scale.
constexpr Index trailer = 2;

template <bool Paired>
RNNOPS_INLINE Vec finish(Vec sums, const float* a_trailer, const Vec* b_trailer) {
  if (Paired) sums -= a_trailer[0] + b_trailer[0];
  return sums * (a_trailer[1] * b_trailer[1]);
}

// Every other pair has its second value negated on both sides, so that the a0 a1 of values with
// one sign cancel, and do not swell the running sum.
constexpr float sign_at(Index k) { return k % 6 == 1 ? -1.0f : 1.0f; }

// In these two, each lane is about one row or column, or about a part of one.
struct Scale {
  Vec there, back;
  Vec mean_square;  // once scaled: from 1/2 to 2, unless the squares were out of range

  RNNOPS_INLINE Scale(Vec squares, Index depth) {
    const Vec mean = abs(squares * (1.0f / depth));
    const Bits half_exponent = Bits(at_most(mean, 0x1p126f)) >> 24;  // so two `back` have a product
    constexpr int bias = 127;
    const Bits exponent = half_exponent + (bias + 1) / 2;  // of the root of the mean
    back = Vec(exponent << 23), there = Vec((2 * bias - exponent) << 23);
    mean_square = at_most(mean * there * there, 2.0f);
  }
};

struct Survey {
  Filling least;
  Vec offset{}, crossed{}, filled{};

  RNNOPS_INLINE void count(Vec a, Vec b, Vec c) {
    filled +=
        at_most(abs(a), least.size) + at_most(abs(b), least.size) + at_most(abs(c), least.size);
  }

  RNNOPS_INLINE void pair(Vec first, Vec second) {
    const Vec cross = first * second;
    offset += cross, crossed = multiply_add(cross, cross, crossed);
  }

  // Zeros and NaN are even as well: the first are unscaled by 0, and the second reach every result.
  RNNOPS_INLINE Ints even(Index depth, const Scale& scale) const {
    const Vec unit = float(depth) * scale.mean_square * scale.mean_square;
    const Ints spread = filled > least.share * least.size * depth &&
                        crossed < most_crossed * unit && offset * offset < most_drift * unit;
    return spread || filled == 0 || filled != filled;
  }

  RNNOPS_INLINE Vec unscale(const Scale& scale) const { return filled == 0 ? Vec{} : scale.back; }
};

// Turns a packed strip, with room for its padding and its trailer, into a paired one.
// Says whether all its columns are even.
RNNOPS_OUTLINE inline bool pair_strip(Vec* values, Index depth, Filling least) {
  const Index end = padded(depth);
  std::fill(values + depth, values + end, Vec{});
  Vec squares[3] = {};
  for (Index k = 0; k < end; k += 3) {
    RNNOPS_EACH(i, 3) squares[i] = multiply_add(values[k + i], values[k + i], squares[i]);
  }
  const Scale scale(squares[0] + squares[1] + squares[2], depth);
  Survey survey{least};
  Vec signed_scale = scale.there * sign_at(1);
  for (Vec* v = values; v != values + end; v += 3, signed_scale = -signed_scale) {
    v[0] *= scale.there, v[1] *= signed_scale, v[2] *= scale.there;
    survey.count(v[0], v[1], v[2]);
    survey.pair(v[0], v[1]);
  }
  values[end] = survey.offset, values[end + 1] = survey.unscale(scale);
  return largest(survey.even(depth, scale)) != 0;
}

// The rows of an A, with the even ones first.
class EvenFirst {
 public:
  EvenFirst(Arena& arena, Index rows, Index depth, Filling least)
      : least_(least),
        values_(arena.grid(rows, depth ? 3 * spans_for(padded(depth) + trailer) : 0)),
        places_(arena.array<Index>(rows)),
        index_(arena.array<Index>(rows)) {}

  RNNOPS_OUTLINE void take(Rows from, Index rows, Index depth) {
    even_ = 0;
    if (!rows) return;
    Index even = 0, uneven = rows;
    Scale next = scale_of(from[0], depth);
    for (Index r = 0; r < rows; ++r) {
      // A row ahead, since each is a long chain.
      const Scale scale = r + 1 < rows ? std::exchange(next, scale_of(from[r + 1], depth)) : next;
      Index slot = even;
      if (write(from[r], depth, scale, values_[slot])) {
        ++even;
      } else if ((slot = --uneven) != even) {
        std::copy_n(values_[even], values_.stride, values_[slot]);
      }
      places_[slot] = r;
    }
    even_ = even;
  }

  Index even() const { return even_; }
  Rows values() const { return values_; }

  // The rows of a C, in the order of these.
  Rows in_order(Rows c, Index rows) {
    if (even_ == rows) return c;
    for (Index r = 0; r < rows; ++r) index_[r] = c.index ? c.index[places_[r]] : places_[r];
    return {c.data, c.stride, index_};
  }

 private:
  // Rows are read and written in whole spans, which hold whole triples and whole vectors.
  static constexpr Index span = 3 * lanes;
  static Index spans_for(Index floats) { return (floats + span - 1) / span; }

  template <int... Lane>
  RNNOPS_INLINE static Vec signs(int vector, std::integer_sequence<int, Lane...>) {
    return Vec{sign_at(vector * lanes + Lane)...};
  }

  template <int First, int... Lane>
  RNNOPS_INLINE static Vec every_third(const Vec (&v)[3], std::integer_sequence<int, Lane...>) {
    const Vec most = shuffle<(First + 3 * Lane) % (2 * lanes)...>(v[0], v[1]);
    return shuffle<(First + 3 * Lane < 2 * lanes ? Lane : First + 3 * Lane - lanes)...>(most, v[2]);
  }

  template <class Visit>
  RNNOPS_INLINE static void each_span(const float* from, Index depth, Visit visit) {
    Vec v[3];
    for (; depth >= span; depth -= span, from += span) {
      RNNOPS_EACH(i, 3) v[i] = load(from + i * lanes);
      visit(v);
    }
    if (!depth) return;
    RNNOPS_EACH(i, 3) {
      v[i] = depth > i * lanes ? load(from + i * lanes, depth - i * lanes) : Vec{};
    }
    visit(v);
  }

  RNNOPS_INLINE static Vec total(Vec v) { return broadcast(sum(v)); }

  RNNOPS_INLINE static Scale scale_of(const float* from, Index depth) {
    Vec squares[3] = {};
    each_span(from, depth, [&](Vec(&v)[3]) RNNOPS_INLINED {
      RNNOPS_EACH(i, 3) squares[i] = multiply_add(v[i], v[i], squares[i]);
    });
    return {total(squares[0] + squares[1] + squares[2]), depth};
  }

  // Says whether the row is even.
  RNNOPS_INLINE bool write(const float* from, Index depth, Scale scale, Vec* to) const {
    float* const end = reinterpret_cast<float*>(to) + padded(depth);
    Survey survey{least_};
    each_span(from, depth, [&](Vec(&v)[3]) RNNOPS_INLINED {
      RNNOPS_EACH(i, 3) to[i] = v[i] *= scale.there * signs(i, each_lane);
      to += 3;
      survey.count(v[0], v[1], v[2]);
      survey.pair(every_third<0>(v, each_lane), every_third<1>(v, each_lane));
    });
    survey = {least_, total(survey.offset), total(survey.crossed), total(survey.filled)};
    end[0] = survey.offset[0], end[1] = survey.unscale(scale)[0];
    return survey.even(depth, scale)[0];
  }

  Filling least_;
  Grid values_;
  Index *places_, *index_;
  Index even_ = 0;
};

}  // namespace rnnops::pairs
