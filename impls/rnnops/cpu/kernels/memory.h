// Memory for packed weights, tapes and scratch.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <forward_list>
#include <new>

#include "views.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

namespace rnnops {

constexpr Index cache_line = 64, huge_page = 1 << 21;

// AddressSanitizer cannot see by itself where the parts of a buffer end, nor that one lies idle.
#if defined(__SANITIZE_ADDRESS__)
constexpr Index guard_lines = 2;
inline void forbid(void* start, Index bytes) { __asan_poison_memory_region(start, bytes); }
inline void permit(void* start, Index bytes) { __asan_unpoison_memory_region(start, bytes); }
#else
constexpr Index guard_lines = 0;
inline void forbid(void*, Index) {}
inline void permit(void*, Index) {}
#endif

// Asks for the cache lines of these floats, which are to be read or written soon.
template <bool Write = false>
RNNOPS_INLINE void prefetch(const void* start, Index floats) {
  const std::uintptr_t first = reinterpret_cast<std::uintptr_t>(start),
                       end = first + floats * sizeof(float);
  for (std::uintptr_t line = first & -cache_line; line < end; line += cache_line) {
    __builtin_prefetch(reinterpret_cast<void*>(line), Write);
  }
}

// The floats that these vectors cover in a row of `width`.
inline Range floats_of(Range vectors, Index width) {
  return {std::min(vectors.begin * lanes, width), std::min(vectors.end * lanes, width)};
}

// Uninitialised memory. A freed buffer is kept for the next call, up to a limit: a training step
// would otherwise spend a quarter of its time on page faults. No locks, so `fork` is harmless.
//
// It goes back to the same owner, a number that stands for a thread. Writing to lines that another
// core holds can cost several times as much as writing to one's own.
class Buffer {
 public:
  explicit Buffer(Index owner) : idle_(idle[owner % owners]) {}
  Buffer(const Buffer&) = delete;

  ~Buffer() {
    if (!data_) return;
    if (idle_bytes.fetch_add(size()) + size() <= idle_limit) {
      forbid(data_, size());
      for (auto& slot : idle_[order_]) {
        void* empty = nullptr;
        if (!slot.load() && slot.compare_exchange_strong(empty, data_)) return;
      }
    }
    idle_bytes -= size();
    permit(data_, room_);
    order_ < huge_order ? std::free(data_) : void(munmap(data_, room_));
  }

  char* allocate(Index bytes) {
    const int least = 64 - __builtin_clzll(std::max(bytes, page) - 1);
    // A larger buffer that lies idle costs less than new pages, in time and in peak memory.
    for (order_ = least; order_ < std::min(least + 4, 64); ++order_) {
      for (auto& slot : idle_[order_]) {
        if (!slot.load() || !(data_ = slot.exchange(nullptr))) continue;
        idle_bytes -= room_ = size();
        return static_cast<char*>(data_);
      }
    }
    order_ = least;
    room_ = size() > idle_limit ? (bytes + page - 1) / page * page : size();
    data_ = order_ < huge_order ? std::aligned_alloc(page, room_) : map(room_, bytes);
    if (!data_) throw std::bad_alloc();
    forbid(data_, room_);
    return static_cast<char*>(data_);
  }

 private:
  static constexpr int huge_order = __builtin_ctzll(huge_page);
  static constexpr Index page = 1 << 12, idle_limit = 1 << 28;
  static constexpr Index owners = 16;
  using Shelves = std::atomic<void*>[64][16];  // by the logarithm of the size
  static inline Shelves idle[owners];
  static inline std::atomic<Index> idle_bytes;

  Index size() const { return Index{1} << order_; }

  // Not from malloc, whose heap has mostly been touched already, in small pages.
  static void* map(Index room, Index bytes) {
    void* const found =
        mmap(nullptr, room + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (found == MAP_FAILED) return nullptr;
    const Index before = -reinterpret_cast<std::uintptr_t>(found) % huge_page;
    char* const start = static_cast<char*>(found) + before;
    if (before) munmap(found, before);
    munmap(start + room, huge_page - before);
    const Index mostly_filled = (bytes + huge_page / 4) / huge_page * huge_page;
    madvise(start, std::min(mostly_filled, room), MADV_HUGEPAGE);
    return start;
  }

  Shelves& idle_;
  void* data_ = nullptr;
  Index room_ = 0;
  int order_ = 0;
};

// Its owner's memory. Small parts come from room within it, which spares a streaming step the
// atomic operations of a Buffer. The room may lie on a thread's stack, so it is small.
template <Index Room>
class Buffers {
 public:
  Buffers() {}  // not defaulted, so that nothing zeroes the room
  Buffers(const Buffers&) = delete;

  char* allocate(Index owner, Index bytes) {
    if (owner == 0 && used_ + bytes <= room_bytes)
      return room_ + std::exchange(used_, used_ + bytes);
    return buffers_.emplace_front(owner).allocate(bytes);
  }

 private:
  static constexpr Index room_bytes = guard_lines ? 0 : Room;

  std::forward_list<Buffer> buffers_;
  Index used_ = 0;
  alignas(2 * cache_line) char room_[room_bytes + 1];
};

// Hands out the parts of one buffer, each on cache lines of its own.
class Arena {
 public:
  // It runs `lay_out(arena)` twice: to add up the parts, and to place them.
  // What is `lasting` is read often enough to be worth some unused memory.
  template <Index Room, class LayOut>
  static void fill(Buffers<Room>& buffers, Index owner, LayOut lay_out, bool lasting = false) {
    Arena measuring(0);
    lay_out(measuring);
    // Small pages fall on L2's sets unevenly, which shows well before it is full.
    const Index needed = measuring.next_;
    const Index bytes =
        lasting && needed > huge_page * 3 / 8 ? std::max(needed, huge_page) : needed;
    Arena placing(reinterpret_cast<std::uintptr_t>(buffers.allocate(owner, bytes)));
    lay_out(placing);
  }

  bool placing() const { return placing_; }

  template <class T>
  T* array(Index count) {
    static_assert(alignof(T) <= cache_line);
    T* const start = reinterpret_cast<T*>(next_);
    if (placing_) permit(start, count * sizeof(T));
    next_ += (lines(count * sizeof(T)) + guard_lines) * cache_line;
    return start;
  }

  // Rows lie an odd number of lines apart, so that a column spreads over all sets of a cache.
  Grid grid(Index rows, Index vectors) {
    if (!vectors) return {};
    const Index stride = (lines(vectors * sizeof(Vec)) | 1) * (cache_line / sizeof(Vec));
    return {array<Vec>(rows * stride), stride};
  }

 private:
  explicit Arena(std::uintptr_t start) : next_(start), placing_(start) {}
  static Index lines(Index bytes) { return (bytes + cache_line - 1) / cache_line; }

  std::uintptr_t next_;
  const bool placing_;
};

}  // namespace rnnops
