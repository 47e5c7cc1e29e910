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

// Upcoming lines are asked for between tiles, since a short one could not afford that in its loop.
constexpr Index asked_lines = 48;

// From this depth on, L2 delivers one stream of bundles faster than two; L3 and memory, two.
constexpr Index long_stream = 128;

// A tile holds its sums, a vector of each strip and one element of A in registers.
constexpr int widest(int rows) { return std::min(most_strips, (registers - 1) / (rows + 1)); }

constexpr int tallest(Index strips) {
  return strips <= widest(most_narrow_rows) ? most_narrow_rows : most_rows;
}

// Where the rows of a tile start. Finding them in each tile would lengthen the build.
struct Band {
  const float* a[most_narrow_rows];
  float* c[most_narrow_rows];
};

template <int Height, int Width, int Bundle>
void tile(const Product& p, const Band& band, Index bundle) {
  const Index column = bundle * Bundle * lanes;
  const float* a[Height];
  Sums sums[Height][Width];
  RNNOPS_EACH(r, Height) {
    a[r] = band.a[r];
    RNNOPS_EACH(s, Width) sums[r][s] = Sums{};
  }
  const Vec* b = p.b.data + bundle * p.b.across;
  const Index depth = p.depth, a_step = Bundle == 1 ? p.a_step : 1, b_stride = p.b.across;
  const Vec* const end = b + depth * Bundle;
  for (Index k = 0; b != end; k += a_step, b += Bundle) {
    Vec weights[Width];
    RNNOPS_EACH(s, Width) {
      weights[s] = b[s / Bundle * b_stride + s % Bundle];
      if (Height > 1) weights[s] = in_register(weights[s]);
    }
    RNNOPS_EACH(r, Height) {
      const Vec element = broadcast_word(a[r] + k);
      RNNOPS_EACH(s, Width) sums[r][s] = dot(element, weights[s], sums[r][s]);
    }
  }
  const bool accumulate = !narrows && p.accumulate;
  const Index last = Bundle == 1 ? p.columns - column - (Width - 1) * lanes : lanes;
  float* c[Height];
  RNNOPS_EACH(r, Height) c[r] = band.c[r] + column;
  RNNOPS_EACH(s, Width) {
    const Index count = s == Width - 1 ? last : lanes;
    const Vec* const b_trailer = b + s / Bundle * b_stride + s % Bundle;
    Vec values[Height];
    RNNOPS_EACH(r, Height) values[r] = widen(sums[r][s], a[r] + depth, b_trailer, Bundle);
    if (accumulate) {
      RNNOPS_EACH(r, Height) values[r] += load(c[r] + s * lanes, count);
    }
    RNNOPS_EACH(r, Height) store(c[r] + s * lanes, values[r], count);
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
    Band band;
    for (Index j = 0; j < across.parts; ++j) {
      const Range bundles = across[p.backwards ? across.parts - 1 - j : j];
      for (Index i = 0; i < down.parts; ++i) {
        const Index row = down[i].begin, height = down[i].size();
        for (Index r = 0; (j == 0 || down.parts > 1) && r < height; ++r) {
          band.a[r] = p.a[row + r], band.c[r] = p.c[row + r];
        }
        for (Index r = 0; p.cold && height > 1 && r < height; ++r) {
          prefetch<true>(band.c[r] + bundles.begin * Bundle * lanes,
                         bundles.size() * Bundle * lanes);
        }
        if (p.upcoming) p.upcoming->ask_for(asked_lines);
        by_shape<Bundle>[height - 1][bundles.size() - 1](p, band, bundles.begin);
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
