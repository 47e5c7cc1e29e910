"""Measuring the machine: its arithmetic peaks, and how fast it reads from each level of memory."""

import ctypes
from collections.abc import Iterator, Sequence
from pathlib import Path

from rnnbench.results.limits import BYTES_A_WEIGHT, MEMORY
from rnnbench.results.processor import data_caches
from rnnbench.results.records import Limit
from rnnbench.results.surroundings import available_cpus
from rnnops.cache import load_library
from rnnops.cpu import AVX2, NATIVE, FusedCPU
from rnnops.cpu.build import build
from rnnops.cpu.machine import cpu_identity

_SOURCE = Path(__file__).with_name("probe.cpp")
_TRIALS = 100  # many short ones, so that some go undisturbed
_BYTES_A_TRIAL = 24 << 20
_MEMORY_TRIALS = 16
_LEAST_MEMORY, _MOST_MEMORY = 128 << 20, 512 << 20


def measure_limits(thread_counts: Sequence[int], with_avx2: bool) -> list[Limit]:
    """The machine's best rates, and the float32 peak of the `avx2` build if that is lower."""
    probe = _load(NATIVE)
    bits = probe.vector_bits()
    # A matrix unit would let a peer pass the peak of the vector instructions.
    precisions = ["float32"] if "amx_tile" in cpu_identity() else list(BYTES_A_WEIGHT)
    limits = []
    for threads in thread_counts:
        team = min(threads, available_cpus())
        for precision in precisions:
            if peak := getattr(probe, f"peak_{precision}")(team, _TRIALS):
                limits.append(Limit(precision, threads, bits, peak))
        if with_avx2 and (narrow := _load(AVX2)).vector_bits() < bits:
            peak = narrow.peak_float32(team, _TRIALS)
            limits.append(Limit("float32", threads, narrow.vector_bits(), peak))
        for name, capacity, size in _levels(team):
            trials = _MEMORY_TRIALS if name == MEMORY else _TRIALS
            own = ctypes.c_int64(size // team)
            passes = ctypes.c_int64(max(1, _BYTES_A_TRIAL // own.value))
            if rate := probe.read_rate(team, trials, own, passes):
                limits.append(Limit(name, threads, bits, rate, capacity))
    return limits


def _load(implementation: FusedCPU) -> ctypes.CDLL:
    probe = load_library(build(implementation.variant, _SOURCE))
    for name in (*(f"peak_{each}" for each in BYTES_A_WEIGHT), "read_rate"):
        getattr(probe, name).restype = ctypes.c_double
    return probe


def _levels(threads: int) -> Iterator[tuple[str, int, int]]:
    """Each level's name and capacity, and a size that is read from it and hardly from those above.

    Where the system describes no caches, there is nothing to say about reading.
    """
    above = 0
    for name, sizes in sorted(data_caches(virtual="hypervisor" in cpu_identity()).items()):
        capacity = sum(sizes[:threads])
        yield name, capacity, min(capacity // 2, 3 * above) or capacity // 2
        above += capacity
    if above:
        yield MEMORY, 0, min(max(6 * above, _LEAST_MEMORY), _MOST_MEMORY)
