// The A of a product, made of rows of floats in the form that its B calls for.
#pragma once

#include "pairs.h"
#include "product.h"

namespace rnnops {

// Where that form is a copy, it keeps the last rows, which the next product may ask for again.
class Operand {
 public:
  // Two sets of rows with one name, that start at one address, are the same.
  struct Name {
    Index chain;
    Range place;  // entries, or a step and a round
  };

  Operand(Arena& arena, Index rows, Index floats, bool paired, pairs::Evenness evenness)
      : narrowed_(arena.grid(rows, narrowed_vectors(floats))),
        paired_(arena, can_pair && paired ? rows : 0, can_pair && paired ? floats : 0,
                evenness.row) {}

  // Computes the product, with these rows as its A.
  RNNOPS_INLINE void multiply(Product& p, Rows rows, Index floats, Name name) {
    if constexpr (can_pair) {
      if (p.b.even) {
        if (is_new(rows, name)) paired_.take(rows, p.rows, floats);
        return multiply_paired(p);
      }
    }
    p.a = narrows ? narrowed_ : rows;
    if constexpr (narrows) {
      if (is_new(rows, name)) {
        for (Index r = 0; r < p.rows; ++r) narrow<Side::inputs>(rows[r], floats, p.a[r]);
      }
    }
    rnnops::multiply(p);
  }

 private:
  static constexpr Index mixed_vectors = 4096;  // of B

  // In parts, so that only even rows meet even strips in pairs.
  RNNOPS_OUTLINE void multiply_paired(const Product& whole) {
    const bool* const even = whole.b.even;
    const Rows c = paired_.in_order(whole.c, whole.rows);
    const Index all = vectors_for(whole.columns);
    // With both kinds of row, a part is read twice, and should still be in L2 the second time.
    const bool mixed = paired_.even() && paired_.even() < whole.rows;
    const Index longest = mixed ? 4 * (1 + mixed_vectors / 4 / whole.depth) : all;
    for (Index first = 0, end; first < all; first = end) {
      end = std::find(even + first, even + std::min(all, first + longest), !even[first]) - even;
      const Range columns = floats_of({first, end}, whole.columns);
      const auto part = [&](Range rows, bool paired) {
        Product p = whole;
        p.rows = rows.size(), p.depth = pairs::padded(p.depth), p.columns = columns.size();
        p.a = paired_.values().from(rows.begin, 0), p.b = p.b.from(first);
        p.c = c.from(rows.begin, columns.begin), p.paired = paired;
        rnnops::multiply(p);
      };
      const Index paired = even[first] ? paired_.even() : 0;
      part({0, paired}, true);
      part({paired, whole.rows}, false);
    }
  }

  RNNOPS_INLINE bool is_new(Rows rows, Name name) {
    const Name held = std::exchange(held_, name);
    return std::exchange(source_, rows.data) != rows.data || std::memcmp(&name, &held, sizeof name);
  }

  Grid narrowed_;
  pairs::EvenFirst paired_;
  const float* source_ = nullptr;
  Name held_{-1, {}};
};

}  // namespace rnnops
