import re

import pytest

from rnnbench.conformance import (
    Case,
    CaseResult,
    Outcome,
    exit_code,
    findings,
    judge_case,
    run_suite,
)
from rnnbench.exit_codes import ExitCode
from rnnbench.workers.worker import Contestant, Worker, WorkerRaised
from rnnops import InputError
from support.unruly import FAILS_IN_NUMPY

CASES = [Case.parse(f"{cell}-t2n1i2h2") for cell in ("lstm", "gru", "vanilla")]


def run(name, cases=CASES, **options):
    return run_suite([Contestant(f"support.unruly:{name}")], cases=cases, **options)


@pytest.mark.parametrize(
    ("name", "outcome", "code"),
    [
        ("CRASHES", Outcome.CRASHED, ExitCode.BROKEN),
        ("HANGS", Outcome.TIMED_OUT, ExitCode.BROKEN),
        ("SPOILS", Outcome.RAISED, ExitCode.WRONG),
    ],
)
def test_misbehaviour_costs_one_case(name, outcome, code):
    results = run(name, timeout=2)
    assert [each.outcome for each in results] == [Outcome.PASSED, outcome, Outcome.PASSED]
    assert exit_code(results) is code


def test_a_process_that_its_very_first_case_spoils_is_replaced():
    results = run("SPOILS", [CASES[1], CASES[0]])
    assert [each.outcome for each in results] == [Outcome.RAISED, Outcome.PASSED]


def test_a_slow_first_case_is_no_hang():
    results = run("IS_SLOW", [CASES[1], CASES[1]], timeout=0.6)
    assert [each.outcome for each in results] == [Outcome.PASSED, Outcome.TIMED_OUT]


GRUS = [Case.parse(f"gru-t{steps}n1i2h2") for steps in range(1, 6)]


def test_a_kernel_that_keeps_hanging_is_given_up():
    results = run("HANGS", GRUS, timeout=0.2)
    assert [each.outcome for each in results] == [*[Outcome.TIMED_OUT] * 3, Outcome.UNAVAILABLE]
    assert [each.message[-5:] for each in results[:3]] == ["0.8 s", "0.2 s", "0.2 s"]
    assert all(case.token in results[3].message for case in GRUS[:3])
    assert exit_code(results) is ExitCode.BROKEN


def test_known_hangs_do_not_end_the_run(tmp_path):
    (tmp_path / "known.txt").write_text("timed-out gru")
    results = run("HANGS", GRUS[:4], timeout=0.1, known_failures=tmp_path / "known.txt")
    assert [(each.outcome, each.known) for each in results] == [("timed out", "timed-out gru")] * 4


def test_an_error_gives_the_kernels_own_line_and_not_a_librarys():
    (result,) = run("FAILS_IN_NUMPY", [CASES[1]], diagnose=False)
    place = r"at unruly\.py:\d+, in _fail_in_numpy: return np\.linalg\.inv\(np\.zeros\(\(2, 2\)\)\)"
    assert re.fullmatch(f"LinAlgError: Singular matrix\n{place}", result.message)
    assert judge_case(CASES[1], FAILS_IN_NUMPY).message == result.message


def test_an_error_outside_any_kernel_blames_no_line():
    with Worker(Contestant("reference")) as worker, pytest.raises(WorkerRaised) as caught:
        worker.call("math:sqrt")
    assert (caught.value.type_name, caught.value.line) == ("TypeError", "")


OWN_CLASSES = """
import numpy
from support.planted import Planted

class Array(numpy.ndarray): ...
class Box: ...

def returning(change):
    return Planted(lambda run: lambda *all: (change(run(*all)[0]), *run(*all)[1:]))

ARRAY, BOX = returning(lambda y: y.view(Array)), returning(lambda y: Box())
"""


def test_results_may_be_of_classes_that_only_the_worker_can_import(tmp_path):
    (tmp_path / "own_classes.py").write_text(OWN_CLASSES)
    both = [Contestant(f"own_classes:{name}", source_root=tmp_path) for name in ("ARRAY", "BOX")]
    array, box = run_suite(both, cases=CASES[:1], diagnose=False)
    assert (array.outcome, box.outcome) == (Outcome.PASSED, Outcome.WRONG)
    assert box.message == "y is a Box; expected an array of numbers"


def test_a_short_timeout_does_not_make_many_calls_a_hang():
    soak = Case.parse("gru-t60n1i2h2-soak")
    _, result = run_suite([Contestant("reference")], cases=[CASES[1], soak], timeout=0.6)
    assert result.outcome in (Outcome.UNJUDGED, Outcome.PASSED)


def test_a_failed_build_ends_the_run_as_broken():
    results = run("FAILS_TO_BUILD")
    assert [each.outcome for each in results] == [Outcome.PASSED, Outcome.UNAVAILABLE]
    assert exit_code(results) is ExitCode.BROKEN


def test_a_missing_module_is_unavailable_and_an_unknown_name_is_bad_usage():
    (result,) = run_suite([Contestant("no_such_module:KERNEL")], cases=CASES)
    assert result.outcome is Outcome.UNAVAILABLE
    with pytest.raises(InputError, match="natvie"):
        run_suite([Contestant("natvie")], cases=CASES)


def test_a_run_in_which_nothing_passed_is_broken():
    results = run("ClaimsNothing")
    assert {each.outcome for each in results} == {Outcome.UNSUPPORTED}
    assert exit_code(results) is exit_code([]) is ExitCode.BROKEN


def test_only_the_deciding_implementations_set_the_exit_code():
    results = [
        CaseResult(name, "float32", "token", (), outcome)
        for name, outcome in (("ours", "passed"), ("peer", "crashed"), ("peer", "wrong"))
    ]
    assert exit_code(results) is ExitCode.WRONG
    assert exit_code(results, ["ours"]) is ExitCode.OK
    assert exit_code(results, ["ours", "absent"]) is ExitCode.BROKEN


def test_a_budget_adds_random_cases():
    results = run_suite([Contestant("reference")], cases=CASES, budget=0.5, max_size=10_000)
    assert len(results) > len(CASES)
    assert exit_code(results) is ExitCode.OK


def test_one_fault_is_one_finding_shrunk_once():
    tokens = ["lstm-t4n3i5h7-peep-state", "lstm-t3n2i2h3-bi-peep", "lstm-t90n2i2h3-peep"]
    (finding,) = findings(run("NO_PEEPHOLES", [*map(Case.parse, tokens), *CASES]))
    assert [each.token for each in finding] == tokens
    assert [each.shrunk for each in finding] == ["lstm-t2n1i2h2-peep", "", ""]
