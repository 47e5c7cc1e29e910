import math
from dataclasses import replace
from itertools import pairwise

import pytest

from rnnbench.report import trend_chart
from rnnbench.report.archive import of_runs
from rnnbench.report.history import trends
from rnnbench.report.marks import marks_for
from support.pages import index_of
from support.sample_runs import ENTRANTS, at_commit, long_history, run_of, timed

USUAL = (("native", "a"), ("native", "b"), ("torch", "a"), ("torch", "b"))
UPGRADED = tuple(replace(each, details={"torch": "3"}) for each in ENTRANTS)


def raced(number, pairs=USUAL, **fields):
    times = (timed(name, token, 1 if name == "native" else 2 + number) for name, token in pairs)
    return at_commit(run_of(*times, **fields), number)


def trend_of(runs):
    (chapter,) = of_runs([*runs])
    (found,) = trends(chapter.digests).values()
    return found


@pytest.mark.parametrize(
    ("later", "change"),
    [
        (raced(1, [*USUAL, ("onnxruntime", "a")]), "the peer onnxruntime joined"),
        (raced(1, entrants=UPGRADED), "torch went from version unknown to 3"),
        (raced(1, USUAL[:3]), "the mean no longer covers the workload b"),
        (raced(1, USUAL[::2]), "the mean no longer covers the workload b"),
        (
            raced(1, [*USUAL, ("native", "c"), ("torch", "c")]),
            "the mean now also covers the workload c",
        ),
    ],
)
def test_a_trend_breaks_and_says_what_changed(later, change):
    _, trend = trend_of([raced(0), later])
    assert trend.breaks == {1: change}
    assert [len(each) for each in trend.lines["native"]] == [1, 1]


def test_a_trend_breaks_where_one_of_two_peers_loses_a_workload():
    both = [*USUAL, ("onnxruntime", "a"), ("onnxruntime", "b")]
    _, trend = trend_of([raced(0, both), raced(1, both[:-1])])
    assert trend.breaks == {1: "onnxruntime no longer has a time on the workload b"}


def test_a_workload_outside_the_mean_breaks_nothing():
    _, trend = trend_of([raced(0), raced(1, [*USUAL, ("native", "c")])])
    assert trend.breaks == {}


def test_a_trend_breaks_where_a_models_layer_changes_size():
    runs = [raced(n, [(name, "m.onnx:rnn:t1-n1") for name in ("native", "torch")]) for n in (0, 1)]
    _, trend = trend_of(
        replace(run, workloads=(replace(run.workloads[0], about=about),))
        for run, about in zip(runs, ("gru 8 to 16", "gru 8 to 64"), strict=True)
    )
    assert "covers the workload m.onnx:rnn:t1-n1 (gru 8 to 64)" in trend.breaks[1]


def test_the_page_claims_no_change_of_speed_across_a_break():
    assert "native rose from" in index_of(raced(0), raced(1)).text
    text = index_of(raced(0), raced(1, entrants=UPGRADED)).text
    assert "rose from" not in text
    assert "1 speed-up could not be compared, since the peers or workloads changed" in text
    assert "At 00010001, torch went from version unknown to 3." in text


def test_no_line_crosses_a_break_even_where_runs_are_pooled():
    runs, trend = trend_of(long_history(250))
    assert len(trend.breaks) == 7
    figure = trend_chart.draw.__wrapped__(runs, trend, marks_for(["native"]))
    places = figure.axes[0].lines[0].get_xdata()
    joined = [(a, b) for a, b in pairwise(places) if not math.isnan(a + b)]
    assert 50 < len(joined) < trend_chart.MOST_POINTS
    assert not [each for each in trend.breaks for a, b in joined if a < each <= b]
