"""Which times are not to be trusted. It follows from what is stored, so old files show it too."""

from collections.abc import Iterable
from enum import StrEnum
from statistics import quantiles

from rnnbench.results.records import Measurement
from rnnbench.results.statistics import by_process, typical

# The limit is a measurement too, and a busy machine lowers it.
MOST_OVER_LIMIT = 1.25
# The upper quartile over the lower. On a shared virtual machine, about 1 time in 160 exceeds it.
MOST_SCATTER = 2
LEAST_PROCESSES = 3  # for their medians to have quartiles; with fewer, the turns are used


class Doubt(StrEnum):
    BEATS_LIMIT = "beats the limit"
    NOISY = "noisy"
    CONFINED = "confined"  # threads that spin on too few CPUs can be thousands of times slower


def doubts(measurement: Measurement) -> list[Doubt]:
    found = {
        Doubt.BEATS_LIMIT: beats_limit(measurement),
        Doubt.NOISY: is_noisy(measurement),
        Doubt.CONFINED: measurement.confined,
    }
    return [doubt for doubt, holds in found.items() if holds]


def beats_limit(measurement: Measurement) -> bool:
    """Then the work was not done, or the limit is wrong. Either way the time proves nothing."""
    limit, samples = measurement.limit_seconds, measurement.samples
    return bool(limit and samples and limit > MOST_OVER_LIMIT * typical(samples))


def impossible_times(measurements: Iterable[Measurement]) -> list[Measurement]:
    return list(filter(beats_limit, measurements))


def is_noisy(measurement: Measurement) -> bool:
    """Quartiles, because a median shrugs off one disturbed process, and so should this."""
    times = by_process(measurement.samples)
    if len(times) < LEAST_PROCESSES:
        times = [turn for process in measurement.samples for turn in process]
    if len(times) < 2:
        return False
    lower, _, upper = quantiles(times, method="inclusive")
    return upper > MOST_SCATTER * lower
