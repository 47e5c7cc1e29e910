// Products with a matrix that is read where it lies, for a call too small to repay packing it.
//
// Such a strip holds no weights, only the addresses of `lanes` rows of the matrix. Each element of
// C is the dot product of two rows, summed in one order whatever tile or thread it falls to.
#pragma once

#include "product.h"

namespace rnnops::unpacked {

using Row = const float*;

constexpr Index strip_vectors = lanes * sizeof(Row) / sizeof(Vec);

// A tile holds its sums, a vector of each row of A and one of weights in registers.
constexpr int width = 4, tallest = (registers - 1) / (width + 1);

inline Strips lay_out(Arena& arena, Index strips) {
  return {arena.array<Vec>(strips * strip_vectors), strip_vectors, 0};
}

RNNOPS_INLINE bool holds_addresses(const Strips& strips) { return strips.down == 0; }

// In place of pack_transposed. The lanes past `count` repeat the last row.
inline void point_at(Rows from, Index count, Strips to, Index strip) {
  Row* const rows = reinterpret_cast<Row*>(&to.at(strip, 0));
  for (Index i = 0; i < lanes; ++i) rows[i] = from[std::min(i, count - 1)];
}

// Writes the sum of the lanes of each vector.
RNNOPS_INLINE void store_totals(float* to, const Vec (&sums)[width]) {
  const auto fold = [](auto run, Vec a, Vec b) RNNOPS_INLINED {
    return interleave<0, run(), 4>(a, b, each_lane) + interleave<1, run(), 4>(a, b, each_lane);
  };
  const std::integral_constant<int, 1> singly;
  const std::integral_constant<int, 2> in_pairs;
  const Vec all = fold(in_pairs, fold(singly, sums[0], sums[1]), fold(singly, sums[2], sums[3]));
  using Four = float __attribute__((vector_size(4 * width)));
  Four parts[lanes / width];
  std::memcpy(parts, &all, sizeof all);
  RNNOPS_EACH(i, lanes / width - 1) parts[0] += parts[i + 1];
  std::memcpy(to, parts, sizeof(Four));
}

template <int... Lane>
RNNOPS_INLINE Ints last_lanes(int count, std::integer_sequence<int, Lane...>) {
  return Ints{Lane...} >= lanes - count;
}

// `later` is the rows of the next tile: they are too short for a core to find the streams itself.
template <int Height>
RNNOPS_INLINE void tile(const Product& p, Index row, Index column, const Row* b, const Row* later) {
  const Index depth = p.depth, rest = depth % lanes;
  Row a[Height];
  Vec sums[Height][width];
  RNNOPS_EACH(r, Height) {
    a[r] = p.a[row + r];
    RNNOPS_EACH(s, width) sums[r][s] = Vec{};
  }
  const auto add = [&](auto read) RNNOPS_INLINED {
    Vec inputs[Height];
    RNNOPS_EACH(r, Height) inputs[r] = in_register(read(a[r]));
    RNNOPS_EACH(s, width) {
      const Vec weights = Height > 1 ? in_register(read(b[s])) : read(b[s]);
      RNNOPS_EACH(r, Height) sums[r][s] = multiply_add(inputs[r], weights, sums[r][s]);
    }
  };
  constexpr Index line = cache_line / sizeof(float);
  Index k = 0;
  for (; later && k + line <= depth; k += line) {
    RNNOPS_EACH(s, width) __builtin_prefetch(later[s] + k);
    RNNOPS_EACH(i, line / lanes) {
      add([&](Row from) RNNOPS_INLINED { return load(from + k + i * lanes); });
    }
  }
  for (; k + lanes <= depth; k += lanes) {
    add([&](Row from) RNNOPS_INLINED { return load(from + k); });
  }
  if (rest) {
    // The last vector overlaps the one before. Both sides are masked, as either may be infinite.
    const Ints unseen = last_lanes(rest, each_lane);
    add([&](Row from) RNNOPS_INLINED { return Vec(Ints(load(from + depth - lanes)) & unseen); });
  }
  RNNOPS_EACH(r, Height) store_totals(p.c[row + r] + column, sums[r]);
}

template <int Height>
RNNOPS_INLINE void tile_of(Index height, const Product& p, Index row, Index column, const Row* b,
                           const Row* later) {
  if (height == Height) return tile<Height>(p, row, column, b, later);
  if constexpr (Height > 1) tile_of<Height - 1>(height, p, row, column, b, later);
}

// Rows shorter than a vector: one strip at a time is packed after all.
inline void multiply_short(const Product& p, const Row* b) {
  for (Index column = 0; column < p.columns; column += lanes) {
    Vec weights[lanes];
    for (Index k = 0; k < p.depth; ++k) {
      RNNOPS_EACH(i, lanes) weights[k][i] = b[column + i][k];
    }
    for (Index r = 0; r < p.rows; ++r) {
      Vec sums{};
      for (Index k = 0; k < p.depth; ++k)
        sums = multiply_add(broadcast(p.a[r][k]), weights[k], sums);
      store(p.c[r] + column, sums);
    }
  }
}

// For the forward pass in float32: the columns fill whole strips, and C is overwritten.
RNNOPS_OUTLINE inline void multiply(const Product& p) {
  if (!p.rows) return;
  const Row* const b = reinterpret_cast<const Row*>(p.b.data);
  if (p.depth < lanes) return multiply_short(p, b);
  const EvenCut down(p.rows, tallest);
  const Index count = p.columns / width, onward = p.backwards ? -width : width;
  Index column = p.backwards ? p.columns - width : 0;
  for (Index j = 0; j < count; ++j, column += onward) {
    const Row* later = j + 1 < count ? b + column + onward : nullptr;
    for (Index i = 0; i < down.parts; ++i) {
      tile_of<tallest>(down[i].size(), p, down[i].begin, column, b + column,
                       std::exchange(later, nullptr));
    }
  }
}

}  // namespace rnnops::unpacked
