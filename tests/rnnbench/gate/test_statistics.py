import numpy as np
import pytest
from scipy.stats import wilcoxon

from rnnbench.gate.statistics import Design, log_ratios
from rnnbench.results.records import Change, Verdict

DESIGN = Design(workloads=11, error_rate=0.01, floor=0.02)


@pytest.mark.parametrize("pairs", [13, 20, 39])
def test_the_interval_ends_where_scipys_test_changes_its_mind(pairs):
    ratios = np.random.default_rng(pairs).normal(0.01, 0.02, pairs)
    change = DESIGN.change(ratios)
    for end, outward, side in ((change.low, -1e-9, "greater"), (change.high, 1e-9, "less")):
        outside, inside = (
            wilcoxon(ratios - np.log1p(end) - step, alternative=side, method="exact").pvalue
            for step in (outward, -outward)
        )
        assert outside <= DESIGN.tail < inside


def test_too_few_pairs_give_no_interval():
    with pytest.raises(ValueError, match="13 are needed"):
        DESIGN.change([0.5] * 12)


@pytest.mark.parametrize(
    ("percents", "verdict"),
    [
        ((0, -1, 1), Verdict.SAME),
        ((1.5, 1.4, 1.6), Verdict.SAME),  # certain, and under the floor
        ((0, -4, 4), Verdict.UNDECIDED),
        ((5, 0.5, 9), Verdict.UNDECIDED),
        ((2.1, 1.1, 2.9), Verdict.SLOWER),
        ((-5, -9, -1.1), Verdict.FASTER),
        ((-5, -9, 1), Verdict.SAME),
    ],
)
def test_verdicts(percents, verdict):
    assert DESIGN.verdict(Change(*(each / 100 for each in percents), pairs=13)) is verdict


def test_a_disturbed_turn_does_not_move_its_pair():
    assert log_ratios([(1, 2, 9)], [(1.5, 3, 4)]) == pytest.approx([np.log(1.5)])


def test_looking_again_keeps_within_the_error_rate():
    """Every workload is at the edge of what may not be called slower, in heavy-tailed noise."""
    design, generator = Design(workloads=3, error_rate=0.2, floor=0.02), np.random.default_rng(0)

    def called_slower():
        ratios = np.log1p(0.01) + 0.05 * generator.standard_t(3, design.looks[-1])
        return any(
            design.verdict(design.change(ratios[:n])) is Verdict.SLOWER for n in design.looks
        )

    alarms = np.mean([any(called_slower() for _ in range(3)) for _ in range(400)])
    assert 0 < alarms < design.error_rate
