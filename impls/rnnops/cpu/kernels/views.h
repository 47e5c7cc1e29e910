// The views that the kernels take of memory. A cell's own library needs these, and no allocator.
#pragma once

#include "simd.h"

namespace rnnops {

struct Range {
  Index begin, end;

  Index size() const { return end - begin; }
  Range operator+(Index shift) const { return {begin + shift, end + shift}; }
};

// One of `count` nearly equal parts.
struct Part {
  Index index, count;

  Range of(Index length) const {
    if (count == 1) return {0, length};
    return {length * index / count, length * (index + 1) / count};
  }
};

// Rows of floats, anywhere in memory. With `index`, row r is the one at index[r].
struct Rows {
  float* data;
  Index stride;
  const Index* index = nullptr;

  float* operator[](Index row) const { return data + (index ? index[row] : row) * stride; }
  Rows from(Index row, Index column) const {
    if (index) return {data + column, stride, index + row};
    return {data + row * stride + column, stride};
  }
};

// Rows of whole, aligned vectors.
struct Grid {
  Vec* data = nullptr;
  Index stride = 0;

  Vec* operator[](Index row) const { return data + row * stride; }
  // By integers, since the result may lie before the array, or the grid be null and unused.
  Grid from(Index row, Index vector = 0) const {
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(data);
    return {reinterpret_cast<Vec*>(start + (row * stride + vector) * sizeof(Vec)), stride};
  }
  operator Rows() const { return {reinterpret_cast<float*>(data), stride * lanes}; }
};

// The B of a product, packed: strip s holds columns [s * lanes, (s + 1) * lanes), one vector
// for each k. The strips of a bundle lie side by side.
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

}  // namespace rnnops
