// The project's own products, from one register tile.
//
// Every element of C is summed in the order of k, so its value does not depend on the tile, or the
// thread, that it falls to.
#pragma once

#include <array>

#include "product.h"

namespace rnnops {
namespace tiles {

constexpr int most_rows = registers == 32 ? 8 : 6, most_strips = 8;

// Upcoming lines are asked for between tiles, since a short one could not afford that in its loop.
constexpr Index asked_lines = 48;

// From this depth on, L2 delivers one stream of bundles faster than two; L3 and memory, two.
constexpr Index long_stream = 128;

// A tile keeps in registers its sums, a vector for each strip or for each row, and one of the
// other.
constexpr bool fits(int rows, int strips, int kept) {
  return rows * strips + kept + 1 + format.spare <= registers;
}

// Tables, since these are asked for in every product.
constexpr auto widest = [] {
  std::array<int, most_rows + 1> strips{};
  for (int rows = 1; rows <= most_rows; ++rows) {
    int& count = strips[rows] = most_strips;
    while (!fits(rows, count, std::min(rows, count))) --count;
  }
  return strips;
}();

constexpr auto tallest = [] {
  std::array<int, most_strips + 1> rows{};
  for (int strips = 1; strips <= most_strips; ++strips) {
    for (rows[strips] = most_rows; widest[rows[strips]] < strips;) --rows[strips];
  }
  return rows;
}();

// A product with strips to spare is cut for tiles of this width, or of a bundle's.
constexpr int usual_strips = registers == 32 ? 4 : tallest[3] >= 4 ? 3 : 2;

// Of the strips that are always used `together`, so many lie side by side.
constexpr int bundle_for(Index together) {
  if (together == 3 || (together == 4 && registers == 32)) return together;
  // Pairs would leave float32 a thin tile for four rows.
  return narrows && registers == 16 && together % 2 == 0 ? 2 : 1;
}

// Where the rows of a tile start. Finding them in each tile would lengthen the build, and slow it.
struct Row {
  const float* a;
  float* c;
};
constexpr Index listed_rows = 384;

template <int Height, int Width, int Bundle>
void tile(const Product& p, const Row* band, Index bundle) {
  const Index column = bundle * Bundle * lanes;
  const float* a[Height];
  Sums sums[Height][Width];
  RNNOPS_EACH(r, Height) {
    a[r] = band[r].a;
    RNNOPS_EACH(s, Width) sums[r][s] = Sums{};
  }
  const Vec* b = p.b.data + bundle * p.b.across;
  const Index depth = p.depth, a_step = Bundle == 1 ? p.a_step : 1, b_stride = p.b.across;
  const Vec* const end = b + depth * Bundle;
  constexpr int parts = format.parts;
  for (Index k = 0; b != end; k += a_step * parts, b += Bundle) {
    RNNOPS_EACH(part, parts) {
      if (part) b = afresh(b);
      const auto weights_of = [&](int s) RNNOPS_INLINED {
        const Vec weights = unpack(b[s / Bundle * b_stride + s % Bundle], part, Height > 1);
        return Height > 1 ? in_register(weights) : weights;
      };
      if constexpr (Height > 1 && fits(Height, Width, Width)) {
        Vec weights[Width];
        RNNOPS_EACH(s, Width) weights[s] = weights_of(s);
        RNNOPS_EACH(r, Height) { dot_each(broadcast_word(a[r] + k + part), weights, sums[r]); }
      } else {
        Vec elements[Height];
        RNNOPS_EACH(r, Height) elements[r] = broadcast_word(a[r] + k + part);
        RNNOPS_EACH(s, Width) {
          const Vec weights = weights_of(s);
          RNNOPS_EACH(r, Height) sums[r][s] = dot(elements[r], weights, sums[r][s]);
        }
      }
    }
  }
  const bool accumulate = !narrows && p.accumulate;
  const Index last = Bundle == 1 ? p.columns - column - (Width - 1) * lanes : lanes;
  float* c[Height];
  RNNOPS_EACH(r, Height) c[r] = band[r].c + column;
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
      &tile<Height, std::min(Count + 1, widest[Height] / Bundle) * Bundle, Bundle>...};
}

template <int Bundle, int... Height>
constexpr auto tabulate(std::integer_sequence<int, Height...>) {
  constexpr auto counts = std::make_integer_sequence<int, most_strips / Bundle>{};
  return std::array{tiles_of_height<Bundle, Height + 1>(counts)...};
}

// [rows - 1][bundles - 1]
template <int Bundle>
constexpr auto by_shape =
    tabulate<Bundle>(std::make_integer_sequence<int, tallest[std::max(Bundle, 2)]>{});

template <int Bundle>
RNNOPS_OUTLINE void cover(const Product& p, Index first, Index rows) {
  if constexpr (bundle_for(Bundle) == Bundle) {
    const Index strips = vectors_for(p.columns);
    const EvenCut down(rows,
                       tallest[Bundle > 1 ? Bundle : std::clamp<Index>(strips, 2, usual_strips)]);
    // With narrower vectors, one bundle has too few sums to keep the multipliers busy.
    const bool one_stream =
        Bundle > 1 && lanes == 16 && !narrows && p.near && rows == 1 && p.depth >= long_stream;
    const EvenCut across(strips / Bundle, one_stream ? 1 : widest[down.longest()] / Bundle);
    Row list[listed_rows];
    for (Index r = 0; r < rows; ++r) list[r] = {p.a[first + r], p.c[first + r]};
    for (Index j = 0; j < across.parts; ++j) {
      const Range bundles = across[p.backwards ? across.parts - 1 - j : j];
      const Row* band = list;
      for (Index i = 0; i < down.parts; ++i) {
        const Index height = down.shortest + (i < down.longer);
        for (Index r = 0; p.cold && height > 1 && r < height; ++r) {
          prefetch<true>(band[r].c + bundles.begin * Bundle * lanes,
                         bundles.size() * Bundle * lanes);
        }
        if (p.upcoming) p.upcoming->ask_for(asked_lines);
        by_shape<Bundle>[height - 1][bundles.size() - 1](p, band, bundles.begin);
        band += height;
      }
    }
  }
}

}  // namespace tiles

// Single strips suit a tile of any width. Those that are always used `together` are bundled: that
// makes fewer streams, which L2 delivers faster to a product of one or two rows.
inline Strips lay_out_strips(Arena& arena, Index strips, Index depth, Index together = 1) {
  const Index bundle = tiles::bundle_for(together);
  const Grid grid = arena.grid(strips / bundle, depth * bundle);
  return {grid.data, grid.stride, bundle, bundle};
}

RNNOPS_INLINE void multiply(const Product& p) {
  using namespace tiles;
  constexpr std::array by_bundle{cover<1>, cover<2>, cover<3>, cover<4>};
  for (Index row = 0; p.columns && row < p.rows; row += listed_rows) {
    by_bundle[p.b.bundle - 1](p, row, std::min(p.rows - row, listed_rows));
  }
}

}  // namespace rnnops
