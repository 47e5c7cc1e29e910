import pytest

from rnnbench.wording import TIMES, duration, percent, ratio


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(5e-7, "0.500 \xb5s"), (2.381e-4, "238 \xb5s"), (9.997e-4, "1.00 ms"), (1234.0, "1230 s")],
)
def test_a_duration_has_three_figures(seconds, text):
    assert duration(seconds) == text


@pytest.mark.parametrize(("speedup", "text"), [(0.999, "0.99"), (0.004, "0.004"), (1, "1.00")])
def test_a_loss_is_rounded_neither_to_a_tie_nor_to_nothing(speedup, text):
    assert ratio(speedup) == text + TIMES


@pytest.mark.parametrize(("share", "text"), [(0.876, "88%"), (0.0034, "0.3%"), (0, "0%")])
def test_a_small_share_is_not_rounded_to_nothing(share, text):
    assert percent(share) == text
