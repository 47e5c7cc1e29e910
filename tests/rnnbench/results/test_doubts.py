import csv
import io

import pytest

from rnnbench.report.archive import of_runs
from rnnbench.report.tables import tables
from rnnbench.report.terminal import print_results, print_verdict
from rnnbench.results.doubts import Doubt, doubts
from rnnbench.results.standings import rankings
from support.pages import index_of
from support.sample_runs import run_of, timed

SCATTERED = ((1.0,), (1.1,), (2.0,), (3.0,), (3.1,))


@pytest.mark.parametrize(
    ("fields", "found"),
    [
        ({"limit_seconds": 1.2}, []),
        ({"limit_seconds": 1.3}, [Doubt.BEATS_LIMIT]),
        ({"samples": SCATTERED}, [Doubt.NOISY]),
        ({"samples": ((1.0,), (1.0,), (1.1,), (1.1,), (9.0,))}, []),
        ({"samples": ((1.0, 2.0, 5.0),)}, [Doubt.NOISY]),
        ({"samples": ((1.0,),)}, []),
        ({"confined": True}, [Doubt.CONFINED]),
        ({"samples": (), "limit_seconds": 1.0}, []),
    ],
)
def test_the_rules(fields, found):
    assert doubts(timed("native", "a", 1, **fields)) == found


def everywhere(run, capsys):
    print_results([run])
    print_verdict([run], run.exit_code)
    rows = csv.DictReader(io.StringIO(tables(of_runs([run]))["timings.csv"], newline=""))
    return capsys.readouterr().out, index_of(run), [(r["speedup"], r["doubts"]) for r in rows]


def test_a_time_that_beats_the_limit_is_shown_and_counts_in_nothing(capsys):
    run = run_of(
        timed("native", "a", 0.001, limit_seconds=1),
        timed("torch", "a", 2),
        timed("native", "b", 2),
        timed("onnxruntime", "b", 0.001, limit_seconds=1),
        timed("torch", "b", 6),
    )
    (ranking,) = rankings(run)
    assert ranking.means["native"].speedup == pytest.approx(3)
    assert [row.best_peer for row in ranking.rows] == ["torch", "torch"]
    said, page, rows = everywhere(run, capsys)
    for text in (said, page.text):
        assert "Passed, but 2 times beat the machine's limit" in text
        assert "took 1.00 ms for a in float32 on 2 threads, where the limit is 1.00 s" in text
        assert text.count("beats the limit") >= 2
    assert "card right doubt" in page.values("class")
    assert rows[0] == rows[3] == ("", "beats the limit")


def test_a_page_can_have_no_time_that_counts():
    assert "no time counts" in index_of(run_of(timed("native", "a", 1, limit_seconds=9))).text


def test_noise_is_flagged_on_every_speedup_that_rests_on_it(capsys):
    run = run_of(timed("native", "a", 1), timed("torch", "a", 0, samples=SCATTERED))
    said, page, rows = everywhere(run, capsys)
    assert rows == [("2", "baseline noisy"), ("1", "noisy")]
    assert "(baseline noisy)" in said
    assert "(1 noisy)" in said
    assert said.endswith("Passed (exit code 0)\n")
    assert "too close to call; 1 noisy)" in page.text
    assert "2.00\xd7*" in page.chart_texts()[0]
