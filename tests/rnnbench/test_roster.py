import pytest

from rnnbench import roster
from rnnbench.exit_codes import ExitCode
from rnnbench.results import Entrant
from rnnbench.results.outcomes import Outcome
from support.sample_runs import case

PASSED, WRONG, UNSUPPORTED = Outcome.PASSED, Outcome.WRONG, Outcome.UNSUPPORTED


@pytest.mark.parametrize(
    ("named", "also", "state", "code"),
    [
        ([], [], {"torch": WRONG, "cuda": "missing"}, ExitCode.OK),
        ([], [], {"reference": WRONG}, ExitCode.WRONG),
        ([], [], {"native": "missing"}, ExitCode.BROKEN),
        ([], [], {"native": UNSUPPORTED}, ExitCode.OK),
        ([], [], dict.fromkeys(["native", "reference", "cuda"], UNSUPPORTED), ExitCode.BROKEN),
        ([], ["clang"], {"clang": "missing"}, ExitCode.OK),
        ([], ["clang"], {"clang": "unbuildable"}, ExitCode.BROKEN),
        ([], ["clang"], {"clang": WRONG}, ExitCode.WRONG),
        (["torch"], [], {"torch": WRONG}, ExitCode.WRONG),
        (["mine:K"], ["native", "torch"], {"native": WRONG, "torch": "missing"}, ExitCode.OK),
        (["mine:K", "native"], [], {"mine:K": UNSUPPORTED}, ExitCode.BROKEN),
        (["mine:K", "native"], [], {"mine:K": "missing"}, ExitCode.BROKEN),
        (["mine:K", "native"], [], {"mine:K": "missing", "native": WRONG}, ExitCode.WRONG),
    ],
)
def test_who_decides_the_exit_code(monkeypatch, named, also, state, code):
    def examined(spec):
        absence = state[spec] if state.get(spec) in ("missing", "unbuildable") else ""
        return Entrant(spec, roster.role_of(spec), "cpu", absence=absence), absence != "missing"

    monkeypatch.setattr(roster, "examine", lambda specs, build: map(examined, specs))
    mustered = roster.make_roster(named, also)
    names = [each.implementation for each in mustered.present]
    assert mustered.exit_code([case(name, "t", state.get(name, PASSED)) for name in names]) == code


def test_a_missing_implementation_differs_from_one_that_fails_to_build():
    specs = [f"support.timed_kernels:{name}" for name in ("Plain", "Absent", "Unbuildable")]
    found = [(each.absence, available) for each, available in roster.examine(specs, build=True)]
    assert found == [
        ("", True),
        ("its device is unplugged", False),
        ("kernel.cpp:1: expected ';'", True),
    ]
