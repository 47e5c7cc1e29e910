"""Shards, machines and commits, merged."""

from dataclasses import replace

import pytest

from rnnbench.exit_codes import ExitCode
from rnnbench.report.archive import of_runs
from rnnbench.report.history import trends
from rnnbench.report.terminal import verdict_lines
from rnnbench.results.outcomes import Outcome
from rnnbench.results.records import Change, Comparison, GateRecord, Verdict
from support.pages import index_of
from support.sample_runs import ENTRANTS, at_commit, case, run_of, timed, untimed

PASSED, WRONG, UNSUPPORTED = Outcome.PASSED, Outcome.WRONG, Outcome.UNSUPPORTED


def checked(number, **outcomes):
    cases = tuple(case("native", token, each, diagnosis="x") for token, each in outcomes.items())
    code = ExitCode.WRONG if WRONG in outcomes.values() else ExitCode.OK
    return at_commit(run_of(conformance=cases, exit_code=code), number)


def raced(number, ours, theirs, peer="torch", token="a", **fields):
    rival = [timed(peer, token, theirs)] if theirs else []
    return at_commit(run_of(timed("native", token, ours), *rival), number, **fields)


def chapter_of(*runs):
    (chapter,) = of_runs(runs)
    return chapter


def news(*runs):
    return [each.text for each in chapter_of(*runs).news]


def test_shards_make_one_row_and_one_finding():
    chapter = chapter_of(checked(0, a=PASSED, b=WRONG), checked(0, c=WRONG))
    ((tally, cells),) = chapter.matrix.rows
    cell = cells["lstm"]
    assert (tally.outcomes, cell.state, cell.example.finding) == (
        {PASSED: 1, WRONG: 2},
        "failed",
        0,
    )
    assert [each.extent for each in chapter.findings] == ["2 cases of lstm"]


def test_the_verdict_is_the_newest_commits_whenever_that_ran():
    late_run_of_old_code = replace(checked(0, a=WRONG), started="2030-01-01T00:00:00+00:00")
    chapter = chapter_of(checked(1, a=PASSED), late_run_of_old_code)
    assert (chapter.code, chapter.findings) == (ExitCode.OK, [])


def test_commits_are_in_order_across_time_zones():
    old, new = checked(0, a=WRONG), checked(1, a=PASSED)
    old = replace(old, commit=replace(old.commit, time="2027-01-01T09:00:00+09:00"))
    assert chapter_of(new, old).code is ExitCode.OK


@pytest.mark.parametrize(("dirty", "code"), [(False, ExitCode.WRONG), (True, ExitCode.OK)])
def test_a_repeat_hides_a_failure_only_if_the_code_may_differ(dirty, code):
    runs = [checked(0, a=WRONG), replace(checked(0, a=PASSED), started="2027-02-01T00:00:00Z")]
    chapter = chapter_of(*(replace(r, commit=replace(r.commit, dirty=dirty)) for r in runs))
    assert (chapter.code, bool(chapter.findings)) == (code, bool(code))


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({}, 1),
        ({"partial": True}, 2),
        ({"settings": {"threads": 2, "seed": 1}}, 2),
        ({"conformance": checked(0, a=PASSED, b=WRONG).conformance}, 2),
    ],
)
def test_only_a_finished_repeat_that_found_the_same_replaces_a_run(fields, shown):
    first = checked(0, a=WRONG, b=PASSED)
    again = replace(first, id="again", started="2027-02-01T00:00:00Z", **fields)
    assert len(chapter_of(first, again).runs) == shown


def elsewhere(run, name="other"):
    return replace(run, machine=replace(run.machine, name=name))


@pytest.mark.parametrize(("commit", "verdict"), [(0, "Passed"), (1, "Wrong"), (2, "Wrong")])
def test_the_sites_verdict_is_that_of_the_newest_commit(commit, verdict):
    runs = checked(1, a=PASSED), elsewhere(checked(commit, a=WRONG))
    text = index_of(*runs).text
    assert f"What is the verdict? {verdict}" in text
    assert ("last seen failing at 00000000 Wrong results" in text) == (commit == 0)
    assert next(verdict_lines(of_runs(runs))).startswith(verdict)


@pytest.mark.parametrize(("year", "behind"), [(2026, True), (2028, False)])
def test_a_run_with_no_commit_is_behind_only_if_it_ran_before_the_newest(year, behind):
    failure = replace(checked(0, a=WRONG), commit=None, started=f"{year}-01-01T00:00:00Z")
    chapters = of_runs([checked(1, a=PASSED), elsewhere(failure)])
    assert [each.behind for each in chapters] == [False, behind]


def test_runs_that_may_be_of_different_machines_are_not_compared_and_hide_nothing():
    runs = raced(0, 1, 2), raced(1, 1, 9), raced(1, 1, 4)
    chapter = chapter_of(*(replace(r, machine=replace(r.machine, processor=None)) for r in runs))
    assert (chapter.news, trends(chapter.digests), len(chapter.boards)) == ([], {}, 2)


def test_a_commit_that_was_only_timed_does_not_clear_a_failure():
    chapter = chapter_of(checked(0, a=WRONG), raced(1, 1, 2))
    assert (chapter.code, len(chapter.boards), chapter.news) == (ExitCode.WRONG, 1, [])


def test_cases_that_changed_are_news_with_the_worst_first():
    before = checked(0, a=WRONG, b=PASSED, c=PASSED, d=WRONG)
    after = checked(1, a=PASSED, b=WRONG, c=UNSUPPORTED, d=WRONG, new=PASSED)
    assert news(before, after) == [
        "now fails 1 case in float32",
        "no longer supports 1 case in float32",
        "now passes 1 case in float32",
    ]


def test_a_workload_that_went_wrong_is_news():
    wrong = run_of(timed("native", "a", 1, threads=1), untimed("native", "a", WRONG))
    assert news(raced(0, 1, 2), at_commit(wrong, 1)) == ["now fails 1 workload in float32"]


def test_a_speedup_that_moved_is_news():
    assert news(raced(0, 1, 2), raced(1, 2, 3)) == [
        "fell from 2.00\xd7 to 1.50\xd7 the fastest peer's speed on Small batches, float32"
    ]


def test_a_change_since_an_older_commit_is_not_put_down_to_the_last_one():
    (speed,) = news(raced(0, 1, 2), checked(1, a=PASSED), raced(2, 2, 3))
    (cases,) = news(checked(0, a=PASSED), raced(1, 1, 2), checked(2, a=WRONG))
    assert speed.endswith("float32 (since 00000000)")
    assert cases == "now fails 1 case in float32 (since 00000000)"


@pytest.mark.parametrize(
    ("later", "said"),
    [
        (checked(1, a=PASSED), "No change was found since 00000000, in 1 test result."),
        (checked(1, b=PASSED), "No result could be compared with 00000000."),
    ],
)
def test_no_change_is_claimed_only_of_what_was_compared(later, said):
    assert said in index_of(checked(0, a=PASSED), later).text


def test_an_older_commits_failure_is_no_fault_under_a_verdict_that_leaves_it_out():
    wrong = run_of(untimed("native", "a", WRONG), exit_code=ExitCode.WRONG)
    chapter = chapter_of(at_commit(wrong, 0), checked(1, a=PASSED))
    assert (chapter.code, [each.decides for each in chapter.findings]) == (ExitCode.OK, [False])


@pytest.mark.parametrize(
    "later",
    [
        pytest.param(raced(1, 10, 20), id="a slow day for everyone"),
        pytest.param(raced(1, 1, 2.05), id="a small move"),
        pytest.param(raced(1, 9, None), id="no peer"),
        pytest.param(raced(1, 1, 9, peer="onnxruntime"), id="another peer"),
        pytest.param(raced(1, 1, 9, token="b"), id="another workload"),
        pytest.param(raced(1, 1, 9, settings={"threads": 4}), id="another ceiling"),
    ],
)
def test_no_change_of_speed_is_claimed_from(later):
    assert news(raced(0, 1, 2), later) == []


def test_a_move_within_the_intervals_is_no_news():
    noisy = timed("native", "a", 0, samples=((0.5,), (1.5,), (3.0,)))
    assert news(raced(0, 1, 2), at_commit(run_of(noisy, timed("torch", "a", 2)), 1)) == []


def test_no_speedup_joins_two_runs_or_two_machines():
    ours, theirs = raced(0, 1, None), at_commit(run_of(timed("torch", "a", 5)), 0)
    assert [
        board.ranking.means.keys() - {"torch"} for board in chapter_of(ours, theirs).boards
    ] == [
        set(),
        set(),
    ]
    elsewhere = raced(1, 1, 9, machine=replace(ours.machine, cpu="Another CPU"))
    chapters = of_runs([raced(0, 1, 2), elsewhere])
    assert [(each.previous, each.news, trends(each.digests)) for each in chapters] == [
        (None, [], {})
    ] * 2
    assert len({each.page for each in chapters}) == 2


def test_a_trend_leaves_out_partial_runs():
    chapter = chapter_of(raced(2, 1, 4), raced(1, 1, 3, partial=True), raced(0, 1, 2))
    ((_, trend),) = trends(chapter.digests).values()
    assert [point.speedup for (point,) in trend.points] == pytest.approx([2, 4])


def test_a_new_compiler_is_news():
    entrants = (replace(ENTRANTS[0], details={"compiler": "c++ 13"}), *ENTRANTS[1:])
    assert news(raced(0, 1, 2), raced(1, 1, 2, entrants=entrants)) == [
        "has compiler c++ 13, after c++ 12"
    ]


def test_a_gates_verdicts_are_news():
    slower = Comparison("a", "float32", Verdict.SLOWER, Change(0.2, 0.1, 0.3, 9))
    gate = GateRecord(
        "native", "c" * 40, comparisons=(slower, replace(slower, verdict=Verdict.SAME))
    )
    assert news(run_of(gate=gate)) == [
        "is slower on a against cccccccc: time +20.0% (+10.0% to +30.0%)",
        "in the gate against cccccccc: same on 1 workload",
    ]
