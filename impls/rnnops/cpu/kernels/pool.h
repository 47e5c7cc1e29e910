// A pool of sleeping helpers, and the work stealing that lets a job finish with or without them.
//
// A job has independent teams. A team goes through phases, in order; a phase has shares, one for
// each of the team's threads, and a share has pieces. A thread takes the pieces of its own share,
// whose weights are in its cache, and then any that others have left. So nobody waits for a
// thread that is asleep or descheduled, unless it is in the middle of a piece.
#pragma once

#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <memory>
#include <vector>

#include "memory.h"

namespace rnnops {

struct Split {
  Index threads, teams, phases, shares, pieces;  // pieces to a share
  bool brief = false;  // the job would be over before a sleeping helper could pay its way
};

struct Task {
  Index team, phase;
  Index piece;   // counted over all shares
  Index thread;  // the one that runs it: below `threads`, and no other thread's in this job
};

// Threads that the caller lends in place of the pool's: see openmp.py.
struct OpenMP {
  void (*parallel)(void (*)(void*), void* argument, unsigned threads, unsigned flags);
  Index threads;
};

namespace pool {

constexpr Index most_helpers = 255;
constexpr Index patience = 128;             // spins before a thread looks into another's share
constexpr Index spin_nanoseconds = 200000;  // before an idle thread sleeps

constexpr Index streak_to_wake = 8;  // brief jobs in quick succession that are worth a wake-up

inline Index now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * Index{1000000000} + time.tv_nsec;
}

class Stopwatch {
 public:
  // Reads the clock only now and then, to keep a spin loop quick to react.
  bool spun_enough() {
    if (++spins_ % 64) return expired_;
    if (!start_) start_ = now();
    return expired_ = now() - start_ > spin_nanoseconds;
  }

 private:
  Index spins_ = 0, start_ = 0;
  bool expired_ = false;
};

// A helper may still be here after the caller has returned, so the last to leave deletes the job.
// Only the holder of a piece touches `work`, and the caller waits for all pieces.
class Job {
 public:
  using Function = void (*)(const void* work, const Task& task);

  Job(const Split& split, Function function, const void* work)
      : split_(split),
        function_(function),
        work_(work),
        shares_(new Share[split.teams * split.shares]) {}

  void enter() { ++users_; }
  void leave() {
    if (--users_ == 0) delete this;
  }

  void take_part(Index thread) {
    for (Index i = 0; i < split_.teams; ++i) {
      const Index team = (thread / split_.shares + i) % split_.teams;
      split_.shares == 1 ? run_alone(team, thread) : run_together(team, thread);
    }
  }

  void wait_for_all() {
    for (Index i = 0; i < split_.teams * split_.shares; ++i) {
      wait_for(shares_[i], split_.phases * split_.pieces);
    }
  }

 private:
  // Both count pieces from the start of the job.
  struct Share {
    alignas(2 * cache_line) std::atomic<Index> claimed{0};
    alignas(2 * cache_line) std::atomic<Index> finished{0};
  };

  void run_alone(Index team, Index thread) {
    if (shares_[team].claimed.exchange(1)) return;
    for (Index phase = 0; phase < split_.phases; ++phase) {
      for (Index piece = 0; piece < split_.pieces; ++piece)
        function_(work_, {team, phase, piece, thread});
    }
    shares_[team].finished = split_.phases * split_.pieces;
  }

  void run_together(Index team, Index thread) {
    const Index own = thread % split_.shares;
    Share* const shares = &shares_[team * split_.shares];
    bool stole = false;
    for (Index phase = 0; phase < split_.phases; ++phase) {
      phase = std::max(phase, (shares[own].claimed - 1) / split_.pieces);  // a latecomer skips
      const Index end = (phase + 1) * split_.pieces;
      drain(team, phase, own, thread);
      // A look at a busy owner's claims would take their cache line away from it.
      Index spins = std::exchange(stole, false) ? patience : 0;
      for (Index i = 1; i < split_.shares; ++i) {
        const Index other = (own + i) % split_.shares;
        for (; spins < patience && shares[other].finished < end; ++spins) relax();
        if (shares[other].finished < end) stole |= drain(team, phase, other, thread);
      }
      for (Index i = 0; i < split_.shares; ++i) wait_for(shares[i], end);
    }
  }

  // Runs the unclaimed pieces of one share, and says whether there were any.
  bool drain(Index team, Index phase, Index index, Index thread) {
    Share& share = shares_[team * split_.shares + index];
    const Index first = phase * split_.pieces;
    Index count = 0;
    for (Index next = share.claimed; next < first + split_.pieces;) {
      if (!share.claimed.compare_exchange_weak(next, next + 1)) continue;
      function_(work_, {team, phase, index * split_.pieces + next++ - first, thread});
      ++count;
    }
    if (count) share.finished += count;
    return count;
  }

  // A long wait means that the holder of a piece may need this very CPU.
  static void wait_for(const Share& share, Index end) {
    for (Stopwatch watch; share.finished < end; relax()) {
      const timespec nap{0, 20000};
      if (watch.spun_enough()) nanosleep(&nap, nullptr);
    }
  }

  const Split split_;
  const Function function_;
  const void* const work_;
  const std::unique_ptr<Share[]> shares_;
  std::atomic<int> users_{1};
};

// The caller's affinity mask, as it was before an OpenMP runtime with OMP_PROC_BIND narrowed it to
// its first place. `allowed_cpus` in resources.py does the same, to choose the number of threads.
inline bool allowed_cpus(cpu_set_t& allowed) {
  if (sched_getaffinity(0, sizeof allowed, &allowed)) return false;
  const auto places = (int (*)())dlsym(RTLD_DEFAULT, "omp_get_num_places");
  if (!places) return true;
  const auto size_of = (int (*)(int))dlsym(RTLD_DEFAULT, "omp_get_place_num_procs");
  const auto cpus_of = (void (*)(int, int*))dlsym(RTLD_DEFAULT, "omp_get_place_proc_ids");
  cpu_set_t all;
  CPU_ZERO(&all);
  for (int place = 0; place < places(); ++place) {
    std::vector<int> cpus(size_of(place));
    cpus_of(place, cpus.data());
    for (const int cpu : cpus) CPU_SET(cpu, &all);
    if (place == 0 && !CPU_EQUAL(&all, &allowed)) return true;
  }
  CPU_OR(&allowed, &allowed, &all);
  return true;
}

// A caller reserves a helper for the length of a job. There are no locks to be left held by `fork`.
class alignas(2 * cache_line) Helper {
 public:
  bool reserve() {
    if (reserved_.exchange(true)) return false;
    if (!started_ && !(started_ = start())) reserved_ = false;
    return started_;
  }

  void offer(Job* job, Index thread) {
    keep_off(sched_getcpu());
    job->enter();
    number_.store(thread, std::memory_order_relaxed);
    offered_ = job;
    if (asleep_ && asleep_.exchange(0)) futex(FUTEX_WAKE_PRIVATE);
  }

  bool awake() const { return !asleep_; }

  void release() {
    if (Job* untaken = offered_.exchange(nullptr)) untaken->leave();
    reserved_ = false;
  }

 private:
  // On a machine that was busy a moment ago, Linux wakes a thread on its waker's CPU although
  // another is idle, and the two then take turns for seconds.
  void keep_off(int cpu) {
    cpu_set_t allowed;
    if (std::exchange(avoided_, cpu) == cpu || cpu < 0) return;
    if (!allowed_cpus(allowed)) return;
    if (CPU_COUNT(&allowed) > 1) CPU_CLR(cpu, &allowed);
    pthread_setaffinity_np(thread_, sizeof allowed, &allowed);
  }

  bool start() {
    sigset_t all, found;  // signals are for the program's own threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &found);
    const bool started = !pthread_create(&thread_, nullptr, serve, this);
    pthread_sigmask(SIG_SETMASK, &found, nullptr);
    if (started) pthread_detach(thread_);
    return started;
  }

  static void* serve(void* self) {
    pthread_setname_np(pthread_self(), "rnnops");
    const FloatMode mode;
    for (Helper& helper = *static_cast<Helper*>(self);;) {
      Job* const job = helper.next_job();
      job->take_part(helper.number_);
      job->leave();
    }
    return nullptr;
  }

  Job* next_job() {
    for (Stopwatch watch;; relax()) {
      if (Job* job = offered_ ? offered_.exchange(nullptr) : nullptr) return job;
      if (!watch.spun_enough()) continue;
      asleep_ = 1;
      if (!offered_) futex(FUTEX_WAIT_PRIVATE);
      asleep_ = 0;
      watch = {};
    }
  }

  // Sleeps while `asleep_` is 1, or wakes 1 sleeper.
  void futex(int operation) { syscall(SYS_futex, &asleep_, operation, 1, nullptr, nullptr, 0); }

  std::atomic<Job*> offered_{nullptr};
  std::atomic<Index> number_{0};
  std::atomic<int> asleep_{0};
  alignas(2 * cache_line) std::atomic<bool> reserved_{false};
  bool started_ = false;
  int avoided_ = -1;
  pthread_t thread_{};
};

inline Helper helpers[most_helpers];
inline Index cpus;

// A forked child has none of its parent's threads.
inline void reset() {
  for (Helper& helper : helpers) new (&helper) Helper;
  cpu_set_t allowed;
  cpus = allowed_cpus(allowed) ? CPU_COUNT(&allowed) : most_helpers;
}

__attribute__((constructor)) inline void set_up() {
  reset();
  pthread_atfork(nullptr, nullptr, reset);
}

// A stream that waits between its steps runs them faster alone; one that does not, with help.
inline bool worth_helping(const Split& split) {
  static thread_local Index previous, streak;
  if (!split.brief) return true;
  const Index time = now();
  streak = time - std::exchange(previous, time) < spin_nanoseconds ? streak + 1 : 0;
  return streak >= streak_to_wake || helpers[0].awake();
}

RNNOPS_OUTLINE inline void share_out(const Split& split, Job::Function function, const void* work) {
  Job* const job = new Job(split, function, work);
  Helper* reserved[most_helpers];
  Index count = 0;
  // Callers in several threads share the helpers, and do without when all are taken.
  const Index size = std::min(std::max(split.threads, cpus) - 1, most_helpers);
  for (Index i = 0; i < size && count + 1 < split.threads; ++i) {
    if (!helpers[i].reserve()) continue;
    reserved[count++] = &helpers[i];
    helpers[i].offer(job, count);
  }
  job->take_part(0);
  job->wait_for_all();
  for (Index i = 0; i < count; ++i) reserved[i]->release();
  job->leave();
}

RNNOPS_OUTLINE inline void share_out(const OpenMP& lent, const Split& split, Job::Function function,
                                     const void* work) {
  struct Region {
    Job job;
    Index threads;
    pthread_t caller;
    std::atomic<Index> joined;
  } region{{split, function, work}, split.threads, pthread_self(), {1}};
  const auto join = [](void* argument) {
    Region& r = *static_cast<Region*>(argument);
    const FloatMode mode;
    const Index thread = pthread_equal(pthread_self(), r.caller) ? 0 : r.joined++;
    if (thread < r.threads) r.job.take_part(thread);
  };
  lent.parallel(join, &region, lent.threads, 0);  // a smaller team would end the other threads
}

}  // namespace pool

// Calls work(task) once for each piece. A phase sees all that the team's earlier phases wrote.
template <class Work>
void run(const OpenMP* lent, const Split& split, const Work& work) {
  if (split.threads > 1) {
    const auto function = [](const void* erased, const Task& task) {
      (*static_cast<const Work*>(erased))(task);
    };
    if (lent && lent->threads >= split.threads)
      return pool::share_out(*lent, split, function, &work);
    if (pool::worth_helping(split)) return pool::share_out(split, function, &work);
  }
  for (Index team = 0; team < split.teams; ++team) {
    for (Index phase = 0; phase < split.phases; ++phase) {
      for (Index piece = 0; piece < split.shares * split.pieces; ++piece)
        work(Task{team, phase, piece, 0});
    }
  }
}

}  // namespace rnnops
