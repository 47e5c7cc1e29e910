import pytest

from rnnbench.results.statistics import spread, typical


def test_a_process_counts_once_however_many_samples_it_gave():
    assert typical([[9.0] * 100, [1.0], [2.0, 2.0, 50.0]]) == 2.0


def test_the_spread_is_between_processes():
    assert spread([[0.9, 0.9, 5.0], [1.0], [1.1]]) == pytest.approx(0.1)
    assert spread([[1.0, 2.0]]) is None
