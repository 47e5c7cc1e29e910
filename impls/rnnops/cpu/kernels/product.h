// The one matrix product, C = A B, that every pass is made of, and the packing of B.
//
// This is the seam between the time loops and the source of their products: tiles.h, or mkl.h.
#pragma once

#include "precision.h"
#include "upcoming.h"

namespace rnnops {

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
  Upcoming* upcoming = nullptr;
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
        narrow<Side::inputs>(from, rows, floats, room_);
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
  constexpr Index ahead = 16;  // rows: there are more streams here than a core can follow
  for (Index k = 0; k < depth; ++k) {
    const Index later = std::min(k + ahead, depth - 1);
    const float *const row = b[k], *const later_row = b[later];
    for (Index s = strips.begin; s < strips.end; ++s) {
      __builtin_prefetch(later_row + s * lanes), __builtin_prefetch(&to.at(s, later), 1);
      to.at(s, k) = load(row + s * lanes, columns - s * lanes);
    }
  }
}

// Packs one strip from B's transpose: `count` rows, or the first `lanes` of them, of `depth`.
// The next strip's rows are likely to follow them.
RNNOPS_OUTLINE inline void pack_transposed(Rows from, Index count, Index depth, Strips to,
                                           Index strip) {
  Vec* next = &to.at(strip / to.bundle, 0) + strip % to.bundle;
  const float* rows[lanes];
  for (Index i = 0; i < lanes; ++i) rows[i] = i < count ? from[i] : from.data;
  const Index following = lanes * from.stride, down = to.down;
  for (Index k = 0; k < depth; k += lanes, next += lanes * down) {
    // Edges go through memory, which keeps their loops from being unrolled.
    const bool is_edge = count < lanes || k + lanes > depth;
    Vec square[lanes], edge[lanes];
    if (is_edge) {
      for (Index i = 0; i < lanes; ++i) edge[i] = i < count ? load(rows[i] + k, depth - k) : Vec{};
      RNNOPS_EACH(i, lanes) square[i] = edge[i];
    } else {
      RNNOPS_EACH(i, lanes) square[i] = load(rows[i] + k);
    }
    RNNOPS_EACH(i, lanes) __builtin_prefetch(rows[i] + k + following);
    transpose(square);
    if (is_edge) {
      RNNOPS_EACH(i, lanes) edge[i] = square[i];
      for (Index i = 0; i < std::min<Index>(lanes, depth - k); ++i) next[i * down] = edge[i];
    } else {
      RNNOPS_EACH(i, lanes) next[i * down] = square[i];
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
