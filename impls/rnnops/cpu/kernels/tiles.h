// The project's own products, from one register tile.
//
// Every element of C is summed in the order of k, so its value does not depend on the tile, or the
// thread, that it falls to.
#pragma once

#include <array>

#include "pairs.h"
#include "product.h"

namespace rnnops {
namespace tiles {

constexpr int most_rows = registers == 32 ? 6 : 4, most_strips = 8;
constexpr int most_narrow_rows = registers == 32 ? 8 : 4;  // of a tile with few strips

// A paired tile asks for so many upcoming lines in so many steps of k: less than memory delivers.
// Plain ones may be too short to afford that, so the asking comes between them.
constexpr Index asked_lines = 24, asking_steps = 48;

// From this depth on, L2 delivers one stream of bundles faster than two; L3 and memory, two.
constexpr Index long_stream = 128;

// How a tile multiplies: by bundles of 1, 3 or 4 strips, or by single strips as in pairs.h.
template <int Bundle, bool Paired = false>
struct Kind {
  static constexpr int bundle = Bundle;
  static constexpr bool paired = Paired;

  // Besides its sums, a tile holds a vector of each strip and an element of A in registers. A
  // paired one holds two of each, and the two factors of a few pairs.
  static constexpr int widest(int rows) {
    if (Paired) return rows > 5 ? 2 : 24 / (rows + 2);
    return std::min(most_strips, (registers - 1) / (rows + 1));
  }

  static constexpr int tallest(Index strips) {
    return Paired || strips <= widest(most_narrow_rows) ? most_narrow_rows : most_rows;
  }

  // Paired tiles of 6 rows load more for their arithmetic than those of 5.
  static EvenCut cut_rows(Index rows, Index strips) {
    const EvenCut tall(rows, tallest(Bundle > 1 ? Bundle : strips));
    return Paired && rows % 5 == 0 && tall.shortest == 6 ? EvenCut(rows, 5) : tall;
  }
};

// Where the rows of a tile start. Finding them in each tile would lengthen the build.
struct Band {
  const float* a[most_narrow_rows];
  float* c[most_narrow_rows];
};

template <class Kind, int Height, int Width>
void tile(const Product& p, const Band& band, Index bundle) {
  constexpr int Bundle = Kind::bundle, step = Kind::paired ? 3 : 1;
  const Index column = bundle * Bundle * lanes;
  const float* a[Height];
  Sums sums[Height][Width];
  RNNOPS_EACH(r, Height) {
    a[r] = band.a[r];
    RNNOPS_EACH(s, Width) sums[r][s] = Sums{};
  }
  const Vec* b = p.b.data + bundle * p.b.across;
  const Index depth = p.depth, b_stride = p.b.across;
  const Index a_step = Bundle == 1 && !Kind::paired ? p.a_step : 1;
  const Vec* const end = b + depth * Bundle;
  Index k = 0;
  do {
    const bool asks = Kind::paired && p.upcoming && p.upcoming->ask_for(asked_lines);
    const Vec* const stop = asks ? std::min(end, b + asking_steps) : end;
    for (; b != stop; k += step * a_step, b += step * Bundle) {
      Vec b0[Width], b1[Width];
      if constexpr (Kind::paired) {
        RNNOPS_EACH(s, Width) {
          b0[s] = in_register(b[s * b_stride]), b1[s] = in_register(b[s * b_stride + 1]);
        }
        RNNOPS_EACH(r, Height) {
          const Vec a0 = broadcast(a[r][k]), a1 = broadcast(a[r][k + 1]);
          RNNOPS_EACH(s, Width) sums[r][s] = multiply_add(a0 + b1[s], a1 + b0[s], sums[r][s]);
        }
      }
      RNNOPS_EACH(s, Width) {
        b0[s] = b[s / Bundle * b_stride + s % Bundle + step - 1];
        if (Height > 1) b0[s] = in_register(b0[s]);
      }
      RNNOPS_EACH(r, Height) {
        const Vec element = broadcast_word(a[r] + k + step - 1);
        RNNOPS_EACH(s, Width) sums[r][s] = dot(element, b0[s], sums[r][s]);
      }
    }
  } while (Kind::paired && b != end);

  const bool accumulate = !narrows && p.accumulate;
  const bool scaled = Kind::paired || (can_pair && Bundle == 1 && p.b.even);
  const Index last = Bundle == 1 ? p.columns - column - (Width - 1) * lanes : lanes;
  float* c[Height];
  RNNOPS_EACH(r, Height) c[r] = band.c[r] + column;
  RNNOPS_EACH(s, Width) {
    const Index count = s == Width - 1 ? last : lanes;
    const Vec* const b_trailer = b + s / Bundle * b_stride + s % Bundle;
    Vec values[Height];
    RNNOPS_EACH(r, Height) values[r] = widen(sums[r][s], a[r] + depth, b_trailer, Bundle);
    if (scaled) {
      RNNOPS_EACH(r, Height) {
        values[r] = pairs::finish<Kind::paired>(values[r], a[r] + depth, b_trailer);
      }
    }
    if (accumulate) {
      RNNOPS_EACH(r, Height) values[r] += load(c[r] + s * lanes, count);
    }
    RNNOPS_EACH(r, Height) store(c[r] + s * lanes, values[r], count);
  }
}

template <class Kind, int Height, int... Count>
constexpr auto tiles_of_height(std::integer_sequence<int, Count...>) {
  constexpr int most = Kind::widest(Height) / Kind::bundle;
  return std::array{&tile<Kind, Height, std::min(Count + 1, most) * Kind::bundle>...};
}

template <class Kind, int... Height>
constexpr auto tabulate(std::integer_sequence<int, Height...>) {
  constexpr auto counts = std::make_integer_sequence<int, most_strips / Kind::bundle>{};
  return std::array{tiles_of_height<Kind, Height + 1>(counts)...};
}

// [rows - 1][bundles - 1]
template <class Kind>
constexpr auto by_shape =
    tabulate<Kind>(std::make_integer_sequence<int, Kind::tallest(Kind::bundle)>{});

template <class Kind>
RNNOPS_OUTLINE void cover(const Product& p) {
  constexpr int Bundle = Kind::bundle;
  if constexpr (Bundle <= Kind::widest(most_rows)) {
    const EvenCut down = Kind::cut_rows(p.rows, vectors_for(p.columns));
    const bool one_stream =
        Bundle > 1 && !narrows && p.near && p.rows == 1 && p.depth >= long_stream;
    const EvenCut across(vectors_for(p.columns) / Bundle,
                         one_stream ? 1 : Kind::widest(down.longest()) / Bundle);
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
        if (!Kind::paired && p.upcoming) p.upcoming->ask_for(2 * asked_lines);
        by_shape<Kind>[height - 1][bundles.size() - 1](p, band, bundles.begin);
      }
    }
  }
}

}  // namespace tiles

// Single strips suit a tile of any width. Those that are always used `together` are bundled: that
// makes fewer streams, which L2 delivers faster to a product of one or two rows.
inline Strips lay_out_strips(Arena& arena, Index strips, Index depth, Index together = 1) {
  const Index bundle =
      together >= 3 && together <= tiles::Kind<1>::widest(tiles::most_rows) ? together : 1;
  const Grid grid = arena.grid(strips / bundle, depth * bundle);
  return {grid.data, grid.stride, bundle, bundle};
}

RNNOPS_INLINE void multiply(const Product& p) {
  if (!p.rows || !p.columns) return;
  if constexpr (can_pair) {
    if (p.paired) return tiles::cover<tiles::Kind<1, true>>(p);
  }
  if (p.b.bundle == 4) return tiles::cover<tiles::Kind<4>>(p);
  if (p.b.bundle == 3) return tiles::cover<tiles::Kind<3>>(p);
  tiles::cover<tiles::Kind<1>>(p);
}

}  // namespace rnnops
