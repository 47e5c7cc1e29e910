// Memory for packed weights, tapes and scratch, and the views that the kernels take of it.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include "simd.h"

namespace rnnops {

constexpr Index cache_line = 64;

struct Range {
  Index begin, end;

  Index size() const { return end - begin; }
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
  Grid from(Index row, Index vector = 0) const { return {data + row * stride + vector, stride}; }
  operator Rows() const { return {reinterpret_cast<float*>(data), stride * lanes}; }
};

// The floats that these vectors cover in a row of `width`.
inline Range floats_of(Range vectors, Index width) {
  return {std::min(vectors.begin * lanes, width), std::min(vectors.end * lanes, width)};
}

// Uninitialised memory. A freed buffer is kept for the next call, up to a limit: a training step
// would otherwise spend a quarter of its time on page faults. No locks, so `fork` is harmless.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;

  ~Buffer() {
    if (!data_) return;
    if (idle_bytes.fetch_add(size()) + size() <= idle_limit) {
      for (auto& slot : idle[order_]) {
        void* empty = nullptr;
        if (!slot.load() && slot.compare_exchange_strong(empty, data_)) return;
      }
    }
    idle_bytes -= size();
    std::free(data_);
  }

  char* allocate(Index bytes) {
    const int least = 64 - __builtin_clzll(std::max(bytes, page) - 1);
    // A larger buffer that lies idle costs less than new pages, in time and in peak memory.
    for (order_ = least; order_ < std::min(least + 4, 64); ++order_) {
      for (auto& slot : idle[order_]) {
        if (!slot.load() || !(data_ = slot.exchange(nullptr))) continue;
        idle_bytes -= size();
        return static_cast<char*>(data_);
      }
    }
    order_ = least;
    const Index room = size() > idle_limit ? bytes : size();
    const Index huge_pages = (bytes + huge_page / 4) / huge_page;  // those it would mostly fill
    if (posix_memalign(&data_, huge_pages ? huge_page : page, room)) {
      throw std::bad_alloc();
    }
    if (huge_pages) madvise(data_, std::min(huge_pages * huge_page, room), MADV_HUGEPAGE);
    return static_cast<char*>(data_);
  }

 private:
  static constexpr Index page = 1 << 12, huge_page = 1 << 21, idle_limit = 1 << 28;
  static inline std::atomic<void*> idle[64][16];  // by the logarithm of the size
  static inline std::atomic<Index> idle_bytes;

  Index size() const { return Index{1} << order_; }

  void* data_ = nullptr;
  int order_ = 0;
};

// Hands out the parts of one buffer, each on cache lines of its own.
class Arena {
 public:
  // Runs `lay_out(arena)` twice: to add up the parts, and to place them.
  template <class LayOut>
  static void fill(Buffer& buffer, LayOut lay_out) {
    Arena measuring(0);
    lay_out(measuring);
    Arena placing(reinterpret_cast<std::uintptr_t>(buffer.allocate(measuring.next_)));
    lay_out(placing);
  }

  template <class T>
  T* array(Index count) {
    T* const start = reinterpret_cast<T*>(next_);
    next_ += lines(count * sizeof(T)) * cache_line;
    return start;
  }

  // Rows lie an odd number of lines apart, so that a column spreads over all sets of a cache.
  Grid grid(Index rows, Index vectors) {
    if (!vectors) return {};
    const Index stride = (lines(vectors * sizeof(Vec)) | 1) * (cache_line / sizeof(Vec));
    return {array<Vec>(rows * stride), stride};
  }

 private:
  explicit Arena(std::uintptr_t start) : next_(start) {}
  static Index lines(Index bytes) { return (bytes + cache_line - 1) / cache_line; }

  std::uintptr_t next_;
};

}  // namespace rnnops
