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
  Range part(Index index, Index parts) const {
    if (parts == 1) return *this;
    return {begin + size() * index / parts, begin + size() * (index + 1) / parts};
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
    order_ = 64 - __builtin_clzll(std::max(bytes, page) - 1);
    for (auto& slot : idle[order_]) {
      if (slot.load() && (data_ = slot.exchange(nullptr))) {
        idle_bytes -= size();
        return static_cast<char*>(data_);
      }
    }
    if (size() <= idle_limit) bytes = size();
    const bool huge = bytes >= huge_page;
    if (posix_memalign(&data_, huge ? huge_page : page, bytes)) throw std::bad_alloc();
    if (huge) madvise(data_, bytes, MADV_HUGEPAGE);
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
