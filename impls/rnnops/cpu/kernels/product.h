// The one matrix product, C = A B, that every pass is made of.
//
// B is packed in strips: strip s holds columns [s * lanes, (s + 1) * lanes), one vector for each
// k. Every element of C is summed in the order of k, so its value does not depend on the tile, or
// the thread, that it falls to.
#pragma once

#include <array>

#include "memory.h"

namespace rnnops {

// A row of the grid holds `bundle` strips, as [k][strip]. Single strips suit a tile of any width.
// Bundles make fewer streams, which L2 delivers faster to a product of one or two rows.
struct Strips {
  Grid grid;
  Index bundle = 1;

  Strips from(Index strip) const { return {grid.from(strip / bundle), bundle}; }
};

struct Product {
  Index rows, depth, columns;  // with bundles, the columns fill whole ones
  Rows a;                      // A(r, k) is a[r][k * a_step]
  Strips b;
  Rows c;  // overlaps neither; only `columns` floats of a row are touched
  bool accumulate = false;
  bool backwards = false;  // last strip first, to find in cache what the previous product left
  Index a_step = 1;
};

namespace tiles {

constexpr int most_rows = registers == 32 ? 6 : 4, most_strips = 8;

// A tile holds its sums, a vector of each strip and one element of A in registers.
constexpr int widest(int rows) { return std::min(most_strips, (registers - 1) / (rows + 1)); }

template <int Height, int Width, int Bundle>
void tile(const Product& p, Index row, Index bundle) {
  const Index column = bundle * Bundle * lanes;
  const float* a[Height];
  Vec sums[Height][Width];
#pragma GCC unroll 8
  for (int r = 0; r < Height; ++r) {
    a[r] = p.a[row + r];
#pragma GCC unroll 8
    for (int s = 0; s < Width; ++s) sums[r][s] = Vec{};
  }
  const Vec* b = p.b.grid[bundle];
  const Index a_step = p.a_step, b_stride = p.b.grid.stride;
  const Vec* const end = b + p.depth * Bundle;
  for (Index k = 0; b != end; k += a_step, b += Bundle) {
    Vec weights[Width];
#pragma GCC unroll 8
    for (int s = 0; s < Width; ++s) {
      weights[s] = b[s / Bundle * b_stride + s % Bundle];
      if (Height > 1) weights[s] = in_register(weights[s]);
    }
#pragma GCC unroll 8
    for (int r = 0; r < Height; ++r) {
      const Vec element = broadcast(a[r][k]);
#pragma GCC unroll 8
      for (int s = 0; s < Width; ++s) sums[r][s] = multiply_add(element, weights[s], sums[r][s]);
    }
  }
  const bool accumulate = p.accumulate;
  const Index last = Bundle == 1 ? p.columns - column - (Width - 1) * lanes : lanes;
  float* c[Height];
#pragma GCC unroll 8
  for (int r = 0; r < Height; ++r) c[r] = p.c[row + r] + column;
#pragma GCC unroll 8
  for (int s = 0; s < Width; ++s) {
    const Index count = s == Width - 1 ? last : lanes;
    if (accumulate) {
#pragma GCC unroll 8
      for (int r = 0; r < Height; ++r) sums[r][s] += load(c[r] + s * lanes, count);
    }
#pragma GCC unroll 8
    for (int r = 0; r < Height; ++r) store(c[r] + s * lanes, sums[r][s], count);
  }
}

template <int Bundle, int Height, int... Count>
constexpr auto tiles_of_height(std::integer_sequence<int, Count...>) {
  return std::array{
      &tile<Height, std::min(Count + 1, widest(Height) / Bundle) * Bundle, Bundle>...};
}

template <int Bundle, int... Height>
constexpr auto tabulate(std::integer_sequence<int, Height...>) {
  constexpr auto counts = std::make_integer_sequence<int, most_strips / Bundle>{};
  return std::array{tiles_of_height<Bundle, Height + 1>(counts)...};
}

// [rows - 1][bundles - 1]
template <int Bundle>
constexpr auto by_shape = tabulate<Bundle>(std::make_integer_sequence<int, most_rows>{});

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

template <int Bundle>
RNNOPS_OUTLINE void cover(const Product& p) {
  if constexpr (Bundle <= widest(most_rows)) {
    const EvenCut down(p.rows, most_rows);
    const EvenCut across(vectors_for(p.columns) / Bundle, widest(down.longest()) / Bundle);
    for (Index j = 0; j < across.parts; ++j) {
      const Range bundles = across[p.backwards ? across.parts - 1 - j : j];
      for (Index i = 0; i < down.parts; ++i) {
        by_shape<Bundle>[down[i].size() - 1][bundles.size() - 1](p, down[i].begin, bundles.begin);
      }
    }
  }
}

}  // namespace tiles

// The bundle for a matrix whose strips are used `together` at a time.
constexpr Index bundle_for(Index together) {
  return together >= 3 && together <= tiles::widest(tiles::most_rows) ? together : 1;
}

RNNOPS_INLINE void multiply(const Product& p) {
  if (!p.rows || !p.columns) return;
  if (p.b.bundle == 4) return tiles::cover<4>(p);
  if (p.b.bundle == 3) return tiles::cover<3>(p);
  tiles::cover<1>(p);
}

// Packs these strips, singly, of a matrix B that has `depth` rows of `columns` floats.
inline void pack_strips(Rows b, Index depth, Index columns, Range strips, Grid to) {
  for (Index first = 0; first < depth; first += lanes) {
    for (Index s = strips.begin; s < strips.end; ++s) {
      for (Index k = first; k < std::min(first + lanes, depth); ++k) {
        to[s][k] = load(b[k] + s * lanes, columns - s * lanes);
      }
    }
  }
}

// Packs one strip from B's transpose: `count` rows, or the first `lanes` of them, of `depth`.
inline void pack_transposed(Rows from, Index count, Index depth, Strips to, Index strip) {
  Vec* const start = to.grid[strip / to.bundle] + strip % to.bundle;
  for (Index k = 0; k < depth; k += lanes) {
    Vec square[lanes];
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) {
      square[i] = i < count ? load(from[i] + k, depth - k) : Vec{};
    }
    transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) {
      if (k + i < depth) start[(k + i) * to.bundle] = square[i];
    }
  }
}

}  // namespace rnnops
