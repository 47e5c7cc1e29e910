// The project's own products, from one register tile.
//
// Every element of C is summed in the order of k, so its value does not depend on the tile, or the
// thread, that it falls to.
#pragma once

#include <array>

#include "product.h"

namespace rnnops {
namespace tiles {

constexpr int most_rows = registers == 32 ? 6 : 4, most_strips = 8;
constexpr int most_narrow_rows = registers == 32 ? 8 : 4;  // of a tile with few strips

// From this depth on, L2 delivers one stream of bundles faster than two; L3 and memory, two.
constexpr Index long_stream = 128;

// A tile holds its sums, a vector of each strip and one element of A in registers.
constexpr int widest(int rows) { return std::min(most_strips, (registers - 1) / (rows + 1)); }

constexpr int tallest(Index strips) {
  return strips <= widest(most_narrow_rows) ? most_narrow_rows : most_rows;
}

template <int Height, int Width, int Bundle>
void tile(const Product& p, Index row, Index bundle) {
  const Index column = bundle * Bundle * lanes;
  const float* a[Height];
  Sums sums[Height][Width];
#pragma GCC unroll 8
  for (int r = 0; r < Height; ++r) {
    a[r] = p.a[row + r];
#pragma GCC unroll 8
    for (int s = 0; s < Width; ++s) sums[r][s] = Sums{};
  }
  for (int r = 0; Height > 1 && p.cold && r < Height; ++r) {
    prefetch<true>(p.c[row + r] + column, Width * lanes);
  }
  const Vec* b = p.b.data + bundle * p.b.across;
  const Index depth = p.depth, a_step = Bundle == 1 ? p.a_step : 1, b_stride = p.b.across;
  const Vec* const end = b + depth * Bundle;
  for (Index k = 0; b != end; k += a_step, b += Bundle) {
    Vec weights[Width];
#pragma GCC unroll 8
    for (int s = 0; s < Width; ++s) {
      weights[s] = b[s / Bundle * b_stride + s % Bundle];
      if (Height > 1) weights[s] = in_register(weights[s]);
    }
#pragma GCC unroll 8
    for (int r = 0; r < Height; ++r) {
      const Vec element = broadcast_word(a[r] + k);
#pragma GCC unroll 8
      for (int s = 0; s < Width; ++s) sums[r][s] = dot(element, weights[s], sums[r][s]);
    }
  }
  const bool accumulate = !narrows && p.accumulate;
  const Index last = Bundle == 1 ? p.columns - column - (Width - 1) * lanes : lanes;
  float* c[Height];
#pragma GCC unroll 8
  for (int r = 0; r < Height; ++r) c[r] = p.c[row + r] + column;
#pragma GCC unroll 8
  for (int s = 0; s < Width; ++s) {
    const Index count = s == Width - 1 ? last : lanes;
    const Vec* const b_trailer = b + s / Bundle * b_stride + s % Bundle;
    Vec values[Height];
#pragma GCC unroll 8
    for (int r = 0; r < Height; ++r) values[r] = widen(sums[r][s], a[r] + depth, b_trailer, Bundle);
    if (accumulate) {
#pragma GCC unroll 8
      for (int r = 0; r < Height; ++r) values[r] += load(c[r] + s * lanes, count);
    }
#pragma GCC unroll 8
    for (int r = 0; r < Height; ++r) store(c[r] + s * lanes, values[r], count);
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
constexpr auto by_shape = tabulate<Bundle>(std::make_integer_sequence<int, tallest(Bundle)>{});

template <int Bundle>
RNNOPS_OUTLINE void cover(const Product& p) {
  if constexpr (Bundle <= widest(most_rows)) {
    const EvenCut down(p.rows, tallest(Bundle > 1 ? Bundle : vectors_for(p.columns)));
    const bool one_stream =
        Bundle > 1 && !narrows && p.near && p.rows == 1 && p.depth >= long_stream;
    const EvenCut across(vectors_for(p.columns) / Bundle,
                         one_stream ? 1 : widest(down.longest()) / Bundle);
    Upcoming upcoming = p.upcoming;
    const Index wanted = upcoming.count * upcoming.floats;
    const Index ration = wanted ? wanted / (down.parts * across.parts) + 1 : 0;
    for (Index j = 0; j < across.parts; ++j) {
      const Range bundles = across[p.backwards ? across.parts - 1 - j : j];
      for (Index i = 0; i < down.parts; ++i) {
        upcoming.ask_for(ration);
        by_shape<Bundle>[down[i].size() - 1][bundles.size() - 1](p, down[i].begin, bundles.begin);
      }
    }
  }
}

}  // namespace tiles

// Single strips suit a tile of any width. Those that are always used `together` are bundled: that
// makes fewer streams, which L2 delivers faster to a product of one or two rows.
inline Strips lay_out_strips(Arena& arena, Index strips, Index depth, Index together = 1) {
  const Index bundle = together >= 3 && together <= tiles::widest(tiles::most_rows) ? together : 1;
  const Grid grid = arena.grid(strips / bundle, depth * bundle);
  return {grid.data, grid.stride, bundle, bundle};
}

RNNOPS_INLINE void multiply(const Product& p) {
  if (!p.rows || !p.columns) return;
  if (p.b.bundle == 4) return tiles::cover<4>(p);
  if (p.b.bundle == 3) return tiles::cover<3>(p);
  tiles::cover<1>(p);
}

}  // namespace rnnops
