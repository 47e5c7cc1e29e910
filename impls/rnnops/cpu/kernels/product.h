// The one matrix product, C = A B, that every pass is made of, and the packing of B.
//
// This is the seam between the time loops and the source of their products: tiles.h, or mkl.h.
#pragma once

#include "memory.h"
#include "precision.h"

namespace rnnops {

// B, packed: strip s holds columns [s * lanes, (s + 1) * lanes), one vector for each k.
// The strips of a bundle lie side by side.
struct Strips {
  Vec* data = nullptr;
  Index across = 0, down = 1;  // vectors from bundle to bundle, and from k to k + 1
  Index bundle = 1;

  Vec& at(Index bundles, Index k) const { return data[bundles * across + k * down]; }
  Strips from(Index strip, Index k = 0) const {
    return {data + (bundle == 1 ? strip : strip / bundle) * across + k * down, across, down,
            bundle};
  }
};

// Rows that are needed after a product, and lie in no cache of this core. The tiles ask for a few
// lines each: the cells would wait for them, and one burst would hold up the product.
struct Upcoming {
  Rows rows{};
  Index count = 0, floats = 0;
  Index next = 0;  // in the first row

  RNNOPS_INLINE void ask_for(Index wanted) {
    while (count && wanted > 0) {
      const Index taken = std::min(wanted, floats - next);
      prefetch<true>(rows[0] + next, taken);
      wanted -= taken, next += taken;
      if (next == floats) rows = rows.from(1, 0), next = 0, --count;
    }
  }
};

struct Product {
  Index rows, depth, columns;  // the depth is in words; with bundles, the columns fill whole ones
  Rows a;                      // A(r, k) is a[r][k * a_step]
  Strips b;
  Rows c;  // overlaps neither; only `columns` floats of a row are touched
  bool accumulate = false;
  bool backwards = false;  // last strip first, to find in cache what the previous product left
  Index a_step = 1;        // if it is not 1, the stride of `a` is
  bool cold = false;       // C may lie in another core's cache, or in none
  bool near = false;       // B stays in L2
  Upcoming upcoming = {};
};

// Rows of floats as the A of a product. Where that means narrowing them, it keeps the last ones,
// which the next product is likely to ask for again.
class Operand {
 public:
  // Two sets of rows with one name are the same.
  struct Name {
    Index chain;
    Range place;
  };

  Operand(Arena& arena, Index rows, Index floats)
      : room_(arena.grid(rows, narrowed_vectors(floats))) {}

  RNNOPS_INLINE Rows of(Rows from, Index rows, Index floats, Name name) {
    if constexpr (narrows) {
      if (std::memcmp(&name, &held_, sizeof name)) {
        for (Index r = 0; r < rows; ++r) narrow<Side::inputs>(from[r], floats, Rows(room_)[r]);
        held_ = name;
      }
      return room_;
    }
    return from;
  }

 private:
  Grid room_;
  Name held_{-1, {}};
};

// Cuts a length into the fewest parts of at most `limit`, all within 1 of each other: a thin tile
// at the edge would run at a fraction of the speed.
struct EvenCut {
  Index parts = 1, shortest, longer = 0;

  EvenCut(Index length, Index limit) : shortest(length) {
    if (length <= limit) return;
    parts = (length + limit - 1) / limit;
    shortest = length / parts;
    longer = length % parts;
  }
  Index longest() const { return shortest + (longer > 0); }
  Range operator[](Index part) const {
    const Index begin = part * shortest + std::min(part, longer);
    return {begin, begin + shortest + (part < longer)};
  }
};

// Packs these strips, singly, of a matrix B that has `depth` rows of `columns` floats.
inline void pack_strips(Rows b, Index depth, Index columns, Range strips, Strips to) {
  for (Index first = 0; first < depth; first += lanes) {
    for (Index s = strips.begin; s < strips.end; ++s) {
      for (Index k = first; k < std::min(first + lanes, depth); ++k) {
        to.at(s, k) = load(b[k] + s * lanes, columns - s * lanes);
      }
    }
  }
}

// Packs one strip from B's transpose: `count` rows, or the first `lanes` of them, of `depth`.
RNNOPS_OUTLINE inline void pack_transposed(Rows from, Index count, Index depth, Strips to,
                                           Index strip) {
  Vec* const start = &to.at(strip / to.bundle, 0) + strip % to.bundle;
  for (Index k = 0; k < depth; k += lanes) {
    Vec square[lanes];
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) {
      square[i] = i < count ? load(from[i] + k, depth - k) : Vec{};
    }
    transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) {
      if (k + i < depth) start[(k + i) * to.down] = square[i];
    }
  }
}

}  // namespace rnnops

// Each defines `multiply`, and `lay_out_strips`, which gives B the layout that suits it.
#if defined(RNNOPS_MKL)
#include "mkl.h"
#else
#include "tiles.h"
#endif
