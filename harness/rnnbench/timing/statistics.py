"""From samples to one figure.

Each process has a speed of its own, which more samples do not average away. So a process counts
as one observation, however many samples it gave.
"""

from collections.abc import Sequence
from statistics import median
from typing import TypeAlias

Samples: TypeAlias = Sequence[Sequence[float]]


def by_process(samples: Samples) -> list[float]:
    return [median(own) for own in samples]


def typical(samples: Samples) -> float:
    return median(by_process(samples))


def spread(samples: Samples) -> float | None:
    """Half the range of the processes' times, as a share of the typical one."""
    times = by_process(samples)
    return (max(times) - min(times)) / 2 / median(times) if len(times) > 1 else None
