"""Which trials there are, and running one of them."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from rnnbench.exit_codes import ExitCode
from rnnbench.gate.processes import started
from rnnbench.gate.request import Request
from rnnbench.gate.run import run_gate
from rnnbench.problems.workloads import parse
from rnnbench.repository import NOBODY, Repository
from rnnbench.results.records import Verdict
from rnnbench.timing.benchmark import programme
from rnnops import BuildError

# A short call, a lone chain whose weights are as large as a cache, and a batch. The slowdown
# goes to each in turn, and finds it by its hidden size.
WORKLOADS = ("lstm-t100-n1-i64-h64", "lstm-t150-n1-i256-h256", "gru-t50-n32-i128-h128")
LIMITS = ("min:2%", "median:2%", "mean:2%", "median:5%")  # for --benchmark-compare-fail

GATE, PYTEST, WHOLE = "gate", "pytest-benchmark", "default gate"
_IMPL = "planted:Planted"
_SMALL_CASES = 100  # multiply-adds; it is the timing that is on trial
_PYTEST_SECONDS = 0.3  # for each side and workload: about what the gate takes for its first look


@dataclass(frozen=True)
class Scenario:
    title: str
    runs: int
    slowdown: float = 0.0
    busy: bool = False


SCENARIOS = (
    Scenario("identical code, quiet", 50),
    Scenario("identical code, busy neighbour", 50, busy=True),
    Scenario("5% slower, quiet", 20, slowdown=0.05),
    Scenario("3% slower, quiet", 20, slowdown=0.03),
)


@dataclass(frozen=True)
class GateTrial:
    judge: str
    scenario: Scenario
    number: int

    @property
    def name(self) -> str:
        return f"{self.judge}: {self.scenario.title}: {self.number}"

    @property
    def planted(self) -> str:
        return WORKLOADS[self.number % len(WORKLOADS)] if self.scenario.slowdown else ""


@dataclass(frozen=True)
class TrialResult:
    slower: dict[str, tuple[str, ...]]  # the workloads called slower, by GATE or by each limit
    undecided: bool
    seconds: float


def every_trial() -> list[GateTrial]:
    """In an order that keeps the scenarios in proportion, wherever a session is stopped."""
    trials = [
        GateTrial(judge, scenario, number)
        for judge in (GATE, PYTEST)
        for scenario in SCENARIOS
        for number in range(scenario.runs)
    ]
    return sorted(trials, key=lambda each: each.number / each.scenario.runs)


def run_trial(trial: GateTrial) -> TrialResult:
    benchmarks = Path("benchmarks").absolute()
    with _scratch_repository() as directory, ExitStack() as stack:
        if trial.scenario.busy:
            stack.enter_context(
                started([sys.executable, "-m", f"{__package__}.neighbour"], directory)
            )
        start = monotonic()
        if trial.judge == GATE:
            slower, undecided = _by_gate(trial)
        else:
            slower, undecided = _by_pytest(trial, benchmarks), False
        return TrialResult(slower, undecided, round(monotonic() - start, 1))


def time_default_gate() -> TrialResult:
    """The whole command on this clone, with nothing compiled beforehand."""
    command = [sys.executable, "-m", "rnnbench", "gate", "--base=HEAD", "--always-time"]
    with tempfile.TemporaryDirectory() as cache:
        start = monotonic()
        status = subprocess.run(command, env=os.environ | {"RNNOPS_CACHE": cache}).returncode
    if status not in (ExitCode.OK, ExitCode.UNDECIDED):
        raise BuildError(f"the default gate exited with {status}; commit any changes first")
    return TrialResult({}, status == ExitCode.UNDECIDED, round(monotonic() - start, 1))


def _by_gate(trial: GateTrial) -> tuple[dict[str, tuple[str, ...]], bool]:
    _plant(trial)
    chosen = programme((), WORKLOADS, (), usual=False)
    (run,) = run_gate(Request("HEAD", [_IMPL], chosen, max_size=_SMALL_CASES, always_time=True))
    assert run.gate
    if run.gate.message or run.gate.regressions:
        raise BuildError(
            f"the gate did not get to time: {run.gate.message or run.gate.regressions}"
        )
    verdicts = {each.token: each.verdict for each in run.gate.comparisons}
    slower = tuple(token for token, verdict in verdicts.items() if verdict is Verdict.SLOWER)
    return {GATE: slower}, Verdict.UNDECIDED in verdicts.values()


def _by_pytest(trial: GateTrial, benchmarks: Path) -> dict[str, tuple[str, ...]]:
    def pytest(*options: str) -> str:
        command = [sys.executable, "-m", "pytest", str(benchmarks), "-p", "no:cacheprovider"]
        command += [f"--impl={_IMPL}", "--threads=1", *(f"--shape={each}" for each in WORKLOADS)]
        command += [f"--benchmark-max-time={_PYTEST_SECONDS}", "--verbose", *options]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.stdout.count(" PASSED") != len(WORKLOADS):
            raise BuildError(f"pytest did not time every workload:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    pytest("--benchmark-save=base")
    _plant(trial)
    said = pytest("--benchmark-compare", "--benchmark-compare-fail", *LIMITS)
    if "Comparing against benchmarks" not in said:
        raise BuildError(f"pytest compared nothing:\n{said}")
    failures = re.findall(r"\[(.*)\].*Field '(\w+)' has failed .* > (\d+)", said)
    return {
        limit: tuple(
            token
            for token in WORKLOADS
            if any(token in test and limit == f"{field}:{over}%" for test, field, over in failures)
        )
        for limit in LIMITS
    }


def _plant(trial: GateTrial) -> None:
    if trial.planted:
        hidden = parse(trial.planted).rnn(seed=0).hidden_size
        Path("slowdowns.json").write_text(json.dumps({hidden: trial.scenario.slowdown}))


@contextmanager
def _scratch_repository() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        shutil.copy(Path(__file__).with_name("planted.py"), scratch)
        Path("slowdowns.json").write_text("{}")
        for step in (("init",), ("add", "."), (*NOBODY, "commit", "--message=Base")):
            Repository(Path(scratch)).git(*step, GIT_CONFIG_GLOBAL="/dev/null")
        yield Path(scratch)
