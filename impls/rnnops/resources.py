"""The CPUs and the memory that this process may use, in a container or out of one."""

import ctypes
import os
from functools import cache


def available_cpus() -> int:
    """How many threads can run at once without being throttled."""
    cpus, quota = len(allowed_cpus()), _cpu_quota()
    return cpus if quota is None else max(1, min(cpus, int(quota)))


def allowed_cpus() -> set[int]:
    """The calling thread's affinity mask, as it was before any OpenMP runtime narrowed it.

    With OMP_PROC_BIND, a runtime such as PyTorch's binds the thread that loads it to its first
    place, and keeps the other places for its own threads. `allowed_cpus` in pool.h does the same.
    """
    mask, places = os.sched_getaffinity(0), _openmp_places()
    return mask.union(*places) if places and mask == places[0] else mask


def memory_bytes() -> int:
    """The container's limit, or else the machine's memory."""
    import proclimits

    budget = proclimits.get_memory_budget()
    return budget.limit if budget else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@cache  # it reads several files, and `compile` may be called for every step of training
def _cpu_quota() -> float | None:
    import proclimits  # it would double the time that importing rnnops takes

    return proclimits.get_cpu_limit()


def _openmp_places() -> list[set[int]]:
    process = ctypes.CDLL(None)
    if not hasattr(process, "omp_get_num_places"):
        return []
    places = []
    for place in range(process.omp_get_num_places()):
        cpus = (ctypes.c_int * process.omp_get_place_num_procs(place))()
        process.omp_get_place_proc_ids(place, cpus)
        places.append(set(cpus))
    return places
