"""From paired samples to an interval and a verdict. A pair of processes is one observation."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from rnnbench.results.records import Change, Verdict
from rnnbench.results.statistics import Samples

# The verdict is asked for only at these multiples of the least useful number of pairs.
_LOOKS = (1, 1.5, 2.25, 4, 10, 25)


@dataclass(frozen=True)
class Design:
    """The error rate is shared out beforehand, among all workloads and all looks at them."""

    workloads: int
    error_rate: float
    floor: float

    @property
    def tail(self) -> float:
        """The chance that one end of one interval is on the wrong side of the truth."""
        return self.error_rate / (self.workloads * len(_LOOKS))

    @property
    def looks(self) -> list[int]:
        least = math.ceil(-math.log2(self.tail))  # fewer could all agree by chance
        return [math.ceil(least * multiple) for multiple in _LOOKS]

    def change(self, log_ratios: Sequence[float]) -> Change:
        """Hodges and Lehmann's estimate, and the exact interval of the signed-rank test."""
        pairs = len(log_ratios)
        if pairs < self.looks[0]:
            raise ValueError(f"{pairs} pairs give no interval; {self.looks[0]} are needed")
        means = np.sort(np.add.outer(log_ratios, log_ratios)[np.triu_indices(pairs)]) / 2
        cut = _critical_rank_sum(pairs, self.tail)
        estimate, low, high = map(math.expm1, (np.median(means), means[cut], means[-1 - cut]))
        return Change(estimate, low, high, pairs)

    def verdict(self, change: Change) -> Verdict:
        """No sample can tell a change just under the floor from one just over it.

        So the estimate chooses the side, and the interval must agree to within half a floor.
        """
        slack = self.floor / 2
        if change.estimate >= self.floor:
            return Verdict.SLOWER if change.low > self.floor - slack else Verdict.UNDECIDED
        if change.estimate <= -self.floor and change.high < slack - self.floor:
            return Verdict.FASTER
        return Verdict.SAME if change.high < self.floor + slack else Verdict.UNDECIDED


def log_ratios(base: Samples, head: Samples) -> list[float]:
    """For each pair of processes, the median over its turns of log(head / base)."""
    return [
        float(np.median(np.log(np.divide(after, before))))
        for before, after in zip(base, head, strict=True)
    ]


@cache
def _critical_rank_sum(pairs: int, tail: float) -> int:
    """The largest sum of positive ranks that is no likelier than `tail` to be undercut or met."""
    from scipy.stats import wilcoxon  # slow to import, and only the gate needs it

    def chance(rank_sum: int) -> float:
        signed = []
        for rank in range(pairs, 0, -1):
            signed.append(rank if rank <= rank_sum else -rank)
            rank_sum -= max(signed[-1], 0)
        return float(wilcoxon(signed, alternative="less", method="exact").pvalue)

    return bisect_right(range(pairs * (pairs + 1) // 4), tail, key=chance) - 1
