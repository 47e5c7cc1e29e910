import re

import pytest

from rnnbench import results
from rnnbench.problems.workloads import parse
from rnnbench.report.terminal import print_results
from rnnbench.results.limits import highest, with_limit
from rnnbench.results.records import Limit
from support.sample_runs import run_of, timed

LIMITS = (
    Limit("float32", 1, 512, 200e9),
    Limit("float32", 1, 256, 100e9),
    Limit("int8", 1, 512, 800e9),
    Limit("L1", 1, 512, 500e9, 0),
    Limit("L2", 1, 512, 200e9, 1_000_000),
    Limit("memory", 1, 512, 10e9),
)


def bound(token, name="native", precision="float32", threads=1):
    found = with_limit(timed(name, token, 1, threads, precision), parse(token), 0, LIMITS)
    return found.limit_seconds, found.limited_by


@pytest.mark.parametrize(
    ("name", "precision", "peak"),
    [("torch", "float32", 200e9), ("avx2", "float32", 100e9), ("avx2", "int8", 800e9)],
)
def test_a_batch_is_bound_by_the_peak_of_its_precision_and_width(name, precision, peak):
    operations = 2 * 64 * (10 + 9) * 100 * 100
    found = bound("tanh-t10-n64-i100-h100", name, precision)
    assert found == (pytest.approx(operations / peak), "arithmetic")


def test_each_step_reads_what_the_caches_cannot_keep_of_its_recurrent_matrix():
    # 8 MB of weights once and 4 MB in eight more steps, each less the 1 MB that the cache keeps.
    assert bound("tanh-t10-n1-i1000-h1000") == (pytest.approx((7e6 + 8 * 3e6) / 10e9), "memory")
    assert bound("tanh-t10-n1-i1000-h1000", precision="int8")[0] == pytest.approx(1e6 / 10e9)


def test_a_bandwidth_that_somebody_has_beaten_bounds_nothing():
    token = "tanh-t10-n1-i1000-h1000"
    found = with_limit(timed("native", token, 1, 1), parse(token), 0, LIMITS, taken=[1, 2e-3])
    assert (found.limit_seconds, found.limited_by) == (pytest.approx(40e6 / 200e9), "L2")


def test_without_a_measured_peak_there_is_no_limit():
    assert bound("tanh-t1-n1-i1-h1", precision="bfloat16") == (None, "")
    assert bound("tanh-t1-n1-i1-h1", threads=2) == (None, "")


def test_the_highest_of_repeated_measurements_stands():
    again = [Limit("float32", 1, 512, 210e9), Limit("float32", 1, 256, 90e9)]
    assert highest([*LIMITS, *again]) == (again[0], *LIMITS[1:])


def test_a_stored_run_keeps_a_kind_of_peak_that_is_no_longer_measured(tmp_path, capsys):
    measured = timed("native", "tanh-t10-n64-i100-h100", 1, 1, limit_seconds=0.25)
    run = run_of(measured, limits=(*LIMITS, Limit("paired", 1, 512, 300e9)))
    results.save(tmp_path / "results.json", [run])
    (stored,) = results.load(tmp_path / "results.json")
    assert (stored.limits, stored.measurements) == (run.limits, (measured,))
    print_results([stored])
    assert re.search(r"paired, 512 bits +300 Gop/s", capsys.readouterr().out)
