"""The least time that the machine's measured rates allow for a workload."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rnnbench.problems.workloads import Workload
from rnnbench.results.records import LEVELS, Limit, Measurement
from rnnops.cpu import AVX2

ARITHMETIC, MEMORY = "arithmetic", "memory"

BYTES_A_WEIGHT = {"float32": 4, "int16": 2, "bfloat16": 2, "int8": 1}


def highest(limits: Iterable[Limit]) -> tuple[Limit, ...]:
    """Each rate once. Other work on the machine can only have lowered it."""
    best: dict[Limit, Limit] = {}
    for each in limits:
        key = replace(each, per_second=0)
        best[key] = max(best.get(key, each), each, key=lambda one: one.per_second)
    return tuple(best.values())


def arithmetic_peak(measurement: Measurement, limits: Sequence[Limit]) -> float | None:
    """The machine's, in operations a second; for the `avx2` build in float32, that of its width."""
    peaks = {
        each.vector_bits: each.per_second
        for each in limits
        if (each.name, each.threads) == (measurement.precision, measurement.threads)
    }
    if not peaks:
        return None
    if measurement.precision == "float32":
        return peaks[min(peaks)] if measurement.implementation == AVX2.name else max(peaks.values())
    # On some CPUs, widening to float32 is faster than the dot product.
    widened = arithmetic_peak(replace(measurement, precision="float32"), limits)
    return max(*peaks.values(), widened or 0)


def with_limit(
    measurement: Measurement,
    workload: Workload,
    seed: int,
    limits: Sequence[Limit],
    taken: Sequence[float] = (),
) -> Measurement:
    """Arithmetic and reading may overlap, so only the slowest of them bounds the time.

    A bandwidth depends on where a virtual machine's CPUs lie at the moment, and on the neighbours.
    One that is disproved by any of the times `taken` on this workload bounds nothing.
    """
    peak = arithmetic_peak(measurement, limits)
    if not peak or not measurement.samples:
        return measurement
    levels = [each for each in limits if each.is_bandwidth and each.threads == measurement.threads]
    bounds = [(workload.operations(seed) / peak, ARITHMETIC)]
    reading = _reading_times(workload, seed, BYTES_A_WEIGHT[measurement.precision], levels)
    bounds += [(least, level) for least, level in reading if all(least <= each for each in taken)]
    seconds, cause = max(bounds)
    if not seconds:  # it has no matrix
        return measurement
    return replace(measurement, limit_seconds=float(f"{seconds:.5g}"), limited_by=cause)


def _reading_times(
    workload: Workload, seed: int, width: int, levels: Sequence[Limit]
) -> Iterator[tuple[float, str]]:
    """A call reads each weight, and each step its recurrent matrix. Faster caches keep a part."""
    shape, lengths = workload.shape, workload.lengths(seed)
    steps = workload.steps if lengths is None else int(lengths.max())
    products = (steps - workload.starts_from_zero) * (2 if workload.training else 1)
    used = shape.weights - (0 if products else shape.passes * shape.recurrent_weights)
    kept = 0
    for level in sorted(levels, key=lambda each: LEVELS.index(each.name)):
        once = max(0, width * used - kept)
        # Heads never meet, so each may go through all the steps while it has the caches.
        again = shape.passes * max(0, width * shape.recurrent_weights - shape.heads * kept)
        yield (once + max(0, products - 1) * again) / level.per_second, level.name
        kept += level.capacity
