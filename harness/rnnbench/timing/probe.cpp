// Loops that do nothing but arithmetic, or nothing but reading, as fast as this CPU can.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <vector>

#include "simd_narrow.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

using namespace rnnops;

namespace {

// Enough independent sums to hide the latency of every unit, and few enough to stay in registers.
constexpr int chains = registers - 4;
constexpr Index rounds = 20000;

RNNOPS_INLINE void conceal(Vec& v) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(v));
#else
  asm volatile("" : "+w"(v));
#endif
}

// Returns the operations done, if one `step` does so many in each lane.
template <class Step>
double accumulate(int operations, Step step) {
  Vec sums[chains] = {}, a{}, b{};
  for (Index round = 0; round < rounds; ++round) {
#pragma GCC unroll 32
    for (int chain = 0; chain < chains; ++chain) {
      if (!has_fma || !chain) conceal(a), conceal(b);  // or one product would serve every sum
      sums[chain] = step(a, b, sums[chain]);
      conceal(sums[chain]);
    }
  }
  return double(rounds) * chains * lanes * operations;
}

// On huge pages where the system grants them, as a kernel's weights may be.
struct Buffer {
  explicit Buffer(Index bytes) : size(bytes / sizeof(Vec)) {
    constexpr Index page = 2 << 20;
    bytes = (bytes + page - 1) / page * page;
    start = static_cast<Vec*>(std::aligned_alloc(page, bytes));
    if (!start) size = bytes = 0;
    madvise(start, bytes, MADV_HUGEPAGE);
    std::fill_n(start, size, broadcast(1));
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { std::free(start); }

  Index size;
  Vec* start;
};

// Each stream is a stretch of its own, since a prefetcher may do better with several.
template <int Streams>
double read(const Buffer& data, Index passes) {
  constexpr int run = 8 / Streams;
  const Index length = data.size / 8 * run;
  const Vec* start = data.start;
  for (Index pass = 0; pass < passes; ++pass) {
    for (const Vec* at = start; at < start + length; at += run) {
#pragma GCC unroll 8
      for (int k = 0; k < 8; ++k) {
        Vec value = static_cast<const volatile Vec*>(at)[k / run * length + k % run];
        conceal(value);
      }
    }
  }
  return double(passes) * Streams * length * sizeof(Vec);
}

// The best rate over the trials, which all threads start together. `make` runs on each thread,
// and gives a function that does one trial and returns the amount of its work.
template <class Make>
double best_rate(int threads, int trials, Make make) {
  using Clock = std::chrono::steady_clock;
  struct Span {
    Clock::time_point start, end;
    double work;
  };
  std::vector<Span> spans(threads * trials);
  std::atomic<int> arrivals{0};
  std::vector<std::thread> team;
  for (int member = 0; member < threads; ++member) {
    team.emplace_back([&, member] {
      auto work = make();
      for (int trial = 0; trial < trials; ++trial) {
        for (++arrivals; arrivals < threads * (trial + 1);) std::this_thread::yield();
        Span& span = spans[trial * threads + member];
        span.start = Clock::now();
        span.work = work(trial);
        span.end = Clock::now();
      }
    });
  }
  for (auto& member : team) member.join();
  double best = 0;
  for (int trial = 0; trial < trials; ++trial) {
    Span all = spans[trial * threads];
    for (int member = 1; member < threads; ++member) {
      const Span& own = spans[trial * threads + member];
      all = {std::min(all.start, own.start), std::max(all.end, own.end), all.work + own.work};
    }
    best = std::max(best, all.work / std::chrono::duration<double>(all.end - all.start).count());
  }
  return best;
}

template <class Step>
double peak(int threads, int trials, int operations, Step step) {
  return best_rate(threads, trials,
                   [=] { return [=](int) { return accumulate(operations, step); }; });
}

}  // namespace

EXPORT int vector_bits() { return 32 * lanes; }

// These give operations a second, or 0 without an instruction for the precision.
EXPORT double peak_float32(int threads, int trials) {
  return peak(threads, trials, 2, [](Vec a, Vec b, Vec sum) { return multiply_add(a, b, sum); });
}

EXPORT double peak_bfloat16([[maybe_unused]] int threads, [[maybe_unused]] int trials) {
#if defined(__AVX512BF16__)
  return peak(threads, trials, 4,
              [](Vec a, Vec b, Vec sum) { return dot_bfloat16(Bits(a), Bits(b), sum); });
#else
  return 0;
#endif
}

// Without VNNI the additions are apart, and a core may have other units for them.
EXPORT double peak_int16([[maybe_unused]] int threads, [[maybe_unused]] int trials) {
#if defined(__x86_64__)
  return peak(threads, trials, 4, [](Vec a, Vec b, Vec sum) {
    return Vec(dots_halves ? dot_halves(Bits(a), Bits(b), Ints(sum))
                           : multiply_halves(Bits(a), Bits(sum)));
  });
#else
  return 0;
#endif
}

EXPORT double peak_int8([[maybe_unused]] int threads, [[maybe_unused]] int trials) {
#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && !defined(__AVX512F__))
  return peak(threads, trials, 8,
              [](Vec a, Vec b, Vec sum) { return Vec(dot_bytes(Bits(a), Bits(b), Ints(sum))); });
#else
  return 0;
#endif
}

// Bytes a second, where each thread reads `bytes` of its own `passes` times in a trial.
EXPORT double read_rate(int threads, int trials, Index bytes, Index passes) {
  return best_rate(threads, trials, [=] {
    return [data = Buffer(bytes), passes](int trial) {
      return trial % 2 ? read<4>(data, passes) : read<1>(data, passes);
    };
  });
}
