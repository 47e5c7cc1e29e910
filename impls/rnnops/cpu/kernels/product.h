// The one matrix product, C = A B, that every pass is made of.
//
// B is packed in strips: strip s holds columns [s * lanes, (s + 1) * lanes), one vector for each
// k. A tile of any shape can read that layout. Every element of C is summed in the order of k, so
// its value does not depend on the tile, or the thread, that it falls to.
#pragma once

#include <array>

#include "memory.h"

namespace rnnops {

struct Product {
  Index rows, depth, columns;
  Rows a;  // A(r, k) is a[r][k * a_step]
  Grid b;  // one strip to a row
  Rows c;  // overlaps neither; only `columns` floats of a row are touched
  bool accumulate = false;
  bool backwards = false;  // last strip first, to find in cache what the previous product left
  Index a_step = 1;
};

namespace tiles {

constexpr int most_rows = registers == 32 ? 6 : 4, most_strips = 8;

// A tile holds its sums, a vector of each strip and one element of A in registers.
constexpr int widest(int rows) { return std::min(most_strips, (registers - 1) / (rows + 1)); }

template <int Height, int Width>
void tile(const Product& p, Index row, const Vec* b, float* const* c, bool accumulate) {
  const float* a[Height];
  Vec sums[Height][Width];
#pragma GCC unroll 8
  for (int r = 0; r < Height; ++r) {
    a[r] = p.a[row + r];
#pragma GCC unroll 8
    for (int s = 0; s < Width; ++s) sums[r][s] = Vec{};
  }
  const Index a_step = p.a_step, b_stride = p.b.stride;
  const Vec* const end = b + p.depth;
  for (Index k = 0; b != end; k += a_step, ++b) {
    Vec weights[Width];
#pragma GCC unroll 8
    for (int s = 0; s < Width; ++s) weights[s] = b[s * b_stride];
#pragma GCC unroll 8
    for (int r = 0; r < Height; ++r) {
      const Vec element = broadcast(a[r][k]);
#pragma GCC unroll 8
      for (int s = 0; s < Width; ++s) sums[r][s] = multiply_add(element, weights[s], sums[r][s]);
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < Height; ++r) {
    float* const to = c[r];
    if (accumulate) {
#pragma GCC unroll 8
      for (int s = 0; s < Width; ++s) sums[r][s] += load(to + s * lanes);
    }
#pragma GCC unroll 8
    for (int s = 0; s < Width; ++s) store(to + s * lanes, sums[r][s]);
  }
}

template <int... Shape>
constexpr auto tabulate(std::integer_sequence<int, Shape...>) {
  return std::array{&tile<Shape / most_strips + 1,
                          std::min(Shape % most_strips + 1, widest(Shape / most_strips + 1))>...};
}

constexpr auto by_shape = tabulate(std::make_integer_sequence<int, most_rows * most_strips>{});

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

RNNOPS_INLINE void fill(const Product& p, Range rows, Range strips) {
  const auto run = by_shape[(rows.size() - 1) * most_strips + strips.size() - 1];
  const Range columns = floats_of(strips, p.columns);
  float* c[most_rows];
  if (columns.end == strips.end * lanes) {
    for (Index r = 0; r < rows.size(); ++r) c[r] = p.c[rows.begin + r] + columns.begin;
    return run(p, rows.begin, p.b[strips.begin], c, p.accumulate);
  }
  Vec edge[most_rows][most_strips];
  for (Index r = 0; r < rows.size(); ++r) c[r] = reinterpret_cast<float*>(edge[r]);
  run(p, rows.begin, p.b[strips.begin], c, false);
  for (Index r = 0; r < rows.size(); ++r) {
    float* const to = p.c[rows.begin + r] + columns.begin;
    for (Index s = 0; s < strips.size(); ++s) {
      const Index left = columns.size() - s * lanes;
      if (p.accumulate) edge[r][s] += load(to + s * lanes, left);
      store(to + s * lanes, edge[r][s], left);
    }
  }
}

}  // namespace tiles

RNNOPS_OUTLINE inline void multiply(const Product& p) {
  if (!p.rows || !p.columns) return;
  const tiles::EvenCut down(p.rows, tiles::most_rows);
  const tiles::EvenCut across(vectors_for(p.columns), tiles::widest(down.longest()));
  for (Index j = 0; j < across.parts; ++j) {
    const Range strips = across[p.backwards ? across.parts - 1 - j : j];
    for (Index i = 0; i < down.parts; ++i) tiles::fill(p, down[i], strips);
  }
}

// Packs these strips of a matrix B that has `depth` rows of `columns` floats.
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
inline void pack_transposed(const float* from, Index count, Index depth, Vec* strip) {
  for (Index k = 0; k < depth; k += lanes) {
    Vec square[lanes];
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) {
      square[i] = i < count ? load(from + i * depth + k, depth - k) : Vec{};
    }
    transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) {
      if (k + i < depth) strip[k + i] = square[i];
    }
  }
}

}  // namespace rnnops
