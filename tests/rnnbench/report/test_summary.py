"""The first screen."""

from dataclasses import replace

import pytest

from rnnbench.exit_codes import ExitCode
from rnnbench.report.terminal import print_results, print_verdict
from rnnbench.results import Entrant, Role
from rnnbench.results.outcomes import Outcome
from rnnbench.results.records import GateRecord
from support.pages import index_of
from support.sample_runs import CRASHES, ENTRANTS, case, full_run, gate_run, run_of, timed, untimed

ONE, TWO = "lstm-t9-n1-i8-h8", "gru-t9-n2-i8-h8"
BUILDS = tuple(Entrant(name, Role.OWN, "cpu") for name in ("clang", "generic"))
SCATTERED = ((0.5,), (1.0,), (1.9,))


def first_screen(*times, **fields):
    return index_of(run_of(*times, **fields)).between("This report tests", "What changed?")


@pytest.mark.parametrize(
    ("times", "sentence"),
    [
        (
            [timed("native", e, 1) for e in (ONE, TWO)]
            + [timed("onnxruntime", e, 2) for e in (ONE, TWO)],
            "Small batches (1 or 2 rows): our CPU kernel is 2.00\xd7 as fast as ONNX Runtime "
            "(wins 2 of 2).",
        ),
        (
            [timed("native", ONE, 4), timed("onnxruntime", ONE, 3), timed("torch", ONE, 2)],
            "is 0.50\xd7 as fast as the fastest of ONNX Runtime and PyTorch, and so slower "
            "(loses 1 of 1).",
        ),
        (
            [timed("native", ONE, 0, samples=SCATTERED), timed("torch", ONE, 1.5)],
            "is 1.50\xd7 as fast as PyTorch, which is too close to call (1 too close to call).",
        ),
        (
            [timed("native", ONE, 0, samples=((1.0,),)), timed("torch", ONE, 3)],
            "3.00\xd7 as fast as PyTorch (one process, so no win or loss can be called).",
        ),
        (
            [timed("native", ONE, 1), timed("torch", ONE, 2), untimed("onnxruntime", ONE, "wrong")],
            "2.00\xd7 as fast as PyTorch (wins",
        ),
        ([timed("native", ONE, 1)], "our CPU kernel takes 1.00 s a call. No peer has a time here."),
        (
            [untimed("native", ONE, Outcome.WRONG), timed("torch", ONE, 1)],
            "PyTorch takes 1.00 s a call; no time counts for our CPU kernel.",
        ),
    ],
)
def test_speed_is_said_in_a_sentence_that_names_the_peers_with_a_time(times, sentence):
    assert sentence in first_screen(*times)


def test_a_variants_loss_stands_beside_the_default_builds_win(capsys):
    times = [timed(*each) for each in (("native", ONE, 1), ("generic", ONE, 4), ("torch", ONE, 2))]
    run = run_of(*times, entrants=(*ENTRANTS, *BUILDS))
    page = index_of(run)
    assert "(wins 1 of 1). our generic build: 0.50\xd7 (loses 1 of 1)" in page.text
    assert "0.50\xd7 generic interval 0.50\u20130.50; loses 1 of 1" in page.text
    print_results([run])
    assert "wins 1 of 1 loses 1 of 1" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("narrow", "said"), [(40, "4.00\xd7 as fast as PyTorch in int8 or float32"), (3, "3.00\xd7 (")]
)
def test_a_peers_slow_fallback_for_a_precision_flatters_nobody(narrow, said):
    wide = timed("native", ONE, 2), timed("torch", ONE, 4)
    times = (timed(*e, precision="int8") for e in (("native", ONE, 1), ("torch", ONE, narrow)))
    assert f"in int8: {said}" in first_screen(*wide, *times)


def test_a_variant_names_its_peers_when_the_default_build_has_no_time():
    times = untimed("native", ONE, Outcome.WRONG), timed("clang", ONE, 1), timed("torch", ONE, 2)
    run = run_of(*times, timed("native", TWO, 1), entrants=(*ENTRANTS, *BUILDS))
    assert "our Clang build: 2.00\xd7 as fast as PyTorch" in index_of(run).text


def test_a_lower_precision_is_there_even_without_a_speedup():
    wrong = replace(untimed("native", ONE, Outcome.WRONG), precision="int8")
    text = first_screen(timed("native", ONE, 2), timed("native", ONE, 1, precision="int16"), wrong)
    assert "in int16: 1.00 s a call, with no peer to compare in int8: no time counts" in text


def test_the_verdict_says_whose_results_it_covers(capsys):
    run = replace(full_run(), entrants=(*ENTRANTS[:3], replace(ENTRANTS[3], decides=False)))
    text = index_of(run).text
    assert "Passed This covers our CPU kernel. In float32, it passed 1 test case and the" in text
    assert (
        "verdict does not cover ONNX Runtime, PyTorch or our GPU kernel. 2 findings about" in text
    )
    print_verdict([run], run.exit_code)
    assert "The verdict covers native.\nPassed" in capsys.readouterr().out


def test_the_verdict_counts_what_was_not_passed_too():
    outcomes = {"a": "passed", "b": "wrong", "c": "unsupported", "d": "unsupported"}
    outcomes["f"] = "unjudged"
    cases = [case("native", *each) for each in outcomes.items()]
    cases += [case("native", "e", "wrong", known="wrong lstm"), case("torch", "a", "wrong")]
    times = timed("native", ONE, 1, threads=1), untimed("native", ONE, Outcome.WRONG)
    assert (
        "it passed 1 test case. It failed 2 cases and 1 workload (1 listed as known), and declined "
        "2 cases as unsupported. 1 case could not be judged."
    ) in first_screen(*times, conformance=tuple(cases), entrants=ENTRANTS[:3])


REFUSED = tuple(case("native", str(n), Outcome.UNSUPPORTED) for n in range(30))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (
            {"conformance": REFUSED, "measurements": (timed("native", ONE, 1),)},
            "had too few test cases judged in float32 for a verdict.",
        ),
        ({"conformance": REFUSED}, "passed no case or workload."),
        ({"conformance": CRASHES}, "crashed."),
        ({"entrants": (replace(ENTRANTS[0], absence="no compiler"),)}, "could not run."),
        ({"gate": replace(gate_run().gate, comparisons=())}, "got worse: new wrong result."),
        (
            {"gate": replace(gate_run().gate, regressions=())},
            "got slower on 1 workload and had times too noisy to judge on 1 workload.",
        ),
    ],
)
def test_a_run_that_did_not_pass_has_its_reason(fields, reason, capsys):
    run = run_of(*fields.get("measurements", ()), entrants=ENTRANTS[:1], exit_code=ExitCode.BROKEN)
    run = replace(run, **fields)
    assert f"nothing was judged Our CPU kernel {reason}" in index_of(run).text
    print_verdict([run], run.exit_code)
    assert capsys.readouterr().out.startswith(f"\nnative {reason}\nBroken")


def test_a_verdict_without_conformance_says_so():
    text = first_screen(timed("native", ONE, 1), conformance=(case("cuda", "a", Outcome.PASSED),))
    assert "No conformance case was judged for our CPU kernel." in text


def test_beside_a_users_kernel_ours_is_not_called_ours():
    entrants = (ENTRANTS[0], ENTRANTS[2], Entrant("mine:K", Role.GUEST, "cpu"))
    times = (timed(name, ONE, 1 + (name == "torch")) for name in ("mine:K", "native", "torch"))
    text = first_screen(*times, entrants=entrants)
    assert "mine:K is 2.00\xd7" in text
    assert "rnnbench's CPU kernel is 2.00\xd7" in text


def test_a_gates_page_has_its_comparisons():
    text = index_of(gate_run()).text
    assert "The gate compared our CPU kernel with its earlier version at commit cccccccc" in text
    assert "not the 1 case that failed there too" in text
    assert "1.00 ms 1.20 ms slower +20.0% (+10.0% to +30.0%)" in text
    assert "New wrong result: 1 case" in text
    assert "Nothing was timed." not in text


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"message": "base does not build"}, "against commit cccccccc: base does not build"),
        ({"first": True}, "did not find our CPU kernel at commit cccccccc"),
    ],
)
def test_a_gate_that_compared_nothing_does_not_say_that_it_did(fields, said):
    text = first_screen(gate=GateRecord("native", "c" * 40, **fields))
    assert said in text
    assert "compared" not in text


@pytest.mark.parametrize("accepted", [False, True])
def test_what_a_gate_excuses_is_no_fault(accepted):
    run = gate_run()
    excused = [replace(each, accepted="why") for each in run.gate.regressions if accepted]
    gate = replace(run.gate, regressions=tuple(excused))
    text = index_of(replace(run, gate=gate, exit_code=ExitCode.OK)).between("Passed", "How fast")
    assert "1 fault in our CPU kernel" in index_of(run).text
    assert "fault in" not in text
    assert "1 finding about our CPU kernel does not count" in text
    assert ("A commit message accepts" in text) == accepted
