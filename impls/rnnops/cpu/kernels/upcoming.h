// Memory that is needed after a product, and lies in no cache of this core.
#pragma once

#include "memory.h"

namespace rnnops {

// The tiles ask for a few lines at a time: their user would wait for each, and one burst would hold
// up the product. What is added last is asked for first, and what does not fit is left to its user.
class Upcoming {
 public:
  enum Use : bool { read, written };

  Upcoming() {}  // not defaulted, so that nothing zeroes the spans

  void add(Use use, const void* start, Index floats) {
    if (floats <= 0 || count_ == most_spans) return;
    const auto begin = reinterpret_cast<std::uintptr_t>(start);
    spans_[count_++] = {begin & -cache_line, begin + floats * sizeof(float), use};
  }

  void add(Use use, Grid grid, Range rows) {
    add(use, grid[rows.begin], rows.size() * grid.stride * lanes);
  }

  RNNOPS_OUTLINE void add(Use use, Rows rows, Index count, Index floats) {
    for (Index end = count, first; end; end = first) {
      for (first = end - 1; first && rows[first - 1] + floats == rows[first];) --first;
      add(use, rows[first], (end - first) * floats);
    }
  }

  void clear() { count_ = 0; }

  RNNOPS_INLINE void ask_for(Index lines) {
    for (; count_; --count_) {
      Span& span = spans_[count_ - 1];
      const auto [first, end, use] = span;
      for (std::uintptr_t line = first; line < end; line += cache_line) {
        if (!lines--) {
          span.next = line;
          return;
        }
        void* const address = reinterpret_cast<void*>(line);
        use == written ? __builtin_prefetch(address, 1) : __builtin_prefetch(address);
      }
    }
  }

 private:
  static constexpr Index most_spans = 96;

  struct Span {
    std::uintptr_t next, end;
    Use use;
  };

  Index count_ = 0;
  Span spans_[most_spans];
};

}  // namespace rnnops
