"""From samples to one figure.

Each process has a speed of its own, which more samples do not average away. So a process counts
as one observation, however many samples it gave.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean, median
from typing import NamedTuple, TypeAlias

Samples: TypeAlias = Sequence[Sequence[float]]

CONFIDENCE = 0.95


class Interval(NamedTuple):
    low: float
    high: float


def by_process(samples: Samples) -> list[float]:
    return [median(own) for own in samples]


def typical(samples: Samples) -> float:
    return median(by_process(samples))


def spread(samples: Samples) -> float | None:
    """Half the range of the processes' times, as a share of the typical one."""
    times = by_process(samples)
    return (max(times) - min(times)) / 2 / median(times) if len(times) > 1 else None


def log_speedups(rival: Samples, own: Samples) -> list[float]:
    """One for each pair of processes that took turns with each other."""
    pairs = zip(by_process(rival), by_process(own), strict=False)
    return [math.log(theirs / ours) for theirs, ours in pairs]


def interval(estimate: float, logs: Sequence[float]) -> Interval | None:
    """Student's interval for a ratio, from its logarithm in each process.

    The estimate comes from medians, so the interval is stretched to hold it if need be.
    """
    if (count := len(logs)) < 2:
        return None
    centre = fmean(logs)
    variance = sum((each - centre) ** 2 for each in logs) / (count - 1)
    reach = _students_t(count - 1) * math.sqrt(variance / count)
    return Interval(
        min(math.exp(centre - reach), estimate), max(math.exp(centre + reach), estimate)
    )


@cache
def _students_t(degrees: int) -> float:
    from scipy.special import stdtrit  # slow to import, and workers import this module

    return float(stdtrit(degrees, (1 + CONFIDENCE) / 2))
