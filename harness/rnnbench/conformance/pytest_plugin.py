"""The suite's cases in any pytest run. Opt in with `-p rnnbench.conformance.pytest_plugin`.

A test that takes `assert_conforms` runs once for each case. The marker
`@pytest.mark.conformance(max_size=..., where=...)` narrows them down, and with `cells=[...]` gives
it those cells' cases. A refused case is a skip, once the nearest claimed one has passed.
"""

import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache, lru_cache
from itertools import islice
from typing import Any, Protocol

import pytest

from rnnbench.conformance import Case, CaseResult, Outcome, Shard, account, default_cases
from rnnbench.conformance.examination import Examination
from rnnbench.conformance.in_worker import InWorker
from rnnbench.conformance.trial import InProcess, Subject, Trial
from rnnbench.problems.cells import CellLike, named_cells
from rnnbench.problems.tokens import read_token
from rnnbench.results.coverage import Coverage
from rnnbench.results.outcomes import LEAST_JUDGED, by_run, is_barely_tested
from rnnbench.text import inert
from rnnbench.wording import plural
from rnnbench.workers.worker import Contestant, Worker
from rnnops import Implementation, InputError, Precision

# A broken kernel fails hundreds of cases alike, so only the first few are shrunk.
_MOST_SHRUNK, _SHRINK_SECONDS = 5, 2.0
_MOST_HINTS = 20
_SHRUNK = pytest.StashKey[int]()
_EXAMINATIONS = pytest.StashKey[dict[Any, Examination]]()
_RESULTS = pytest.StashKey[list[CaseResult]]()


class AssertConforms(Protocol):
    def __call__(
        self, impl: Implementation | str, precision: Precision = "float32", *, strict: bool = True
    ) -> CaseResult: ...


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rnnbench conformance")
    group.addoption("--rnn-seed", type=int, default=0, help="give the cases other values")
    group.addoption("--rnn-shard", default="1/1", metavar="K/N", help="run one of N parts")
    group.addoption("--rnn-case", action="append", metavar="TOKEN", help="run only this case")
    group.addoption(
        "--rnn-cell", action="append", metavar="MODULE:CLASS", help="run this cell's cases"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "conformance(max_size=None, where=None, cells=()): only the cases with at most so many "
        "multiply-adds, for which where(case) is true, and of these cells",
    )
    config.pluginmanager.register(_CoverageReport(), "rnnbench-coverage")
    try:
        Shard.parse(config.getoption("rnn_shard"))
        cells = named_cells(config.getoption("rnn_cell") or ())
        if (seed := config.getoption("rnn_seed")) < 0:
            raise InputError(f"--rnn-seed is {seed}; expected a number from 0 up")
        for token in config.getoption("rnn_case") or ():
            Case.parse(token, cells)
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "conformance_case" not in metafunc.fixturenames:
        return
    try:
        cases, wanted = _chosen(metafunc.config, **_marked(metafunc.definition))
    except InputError as error:
        pytest.fail(str(error), pytrace=False)
    shard = Shard.parse(metafunc.config.getoption("rnn_shard"))
    cases = [case for case in cases if wanted(case) and case in shard]
    metafunc.parametrize("conformance_case", cases, ids=[case.token for case in cases])


def _marked(node: pytest.Item) -> dict[str, Any]:
    marker = node.get_closest_marker("conformance")
    return dict(marker.kwargs) if marker else {}


def _chosen(
    config: pytest.Config,
    max_size: int | None = None,
    where: Callable[[Case], bool] | None = None,
    cells: Sequence[CellLike] = (),
) -> tuple[list[Case], Callable[[Case], bool]]:
    """The cases, and which cases the test wants."""
    given = named_cells(cells or config.getoption("rnn_cell") or ())
    if tokens := config.getoption("rnn_case"):
        words = {each.word for each in given}
        own = (each for each in tokens if not cells or read_token(each).cell in words)
        cases = [Case.parse(each, given) for each in own]
    else:
        cases = default_cases(config.getoption("rnn_seed"), cells=given)

    def wanted(case: Case) -> bool:
        return (max_size is None or case.size <= max_size) and (where is None or where(case))

    return cases, wanted


@pytest.fixture(scope="session")
def conformance_workers() -> Iterator[Callable[[str], Subject]]:
    """A worker for each `--impl` spec, started on first use."""
    with ExitStack() as stack:

        @cache
        def subject(spec: str) -> Subject:
            return InWorker(stack.enter_context(Worker(Contestant(spec))))

        yield subject


# Tests of several implementations take each case in turn, and can share its bounds.
@lru_cache(maxsize=4)
def _trial(case: Case, precision: Precision, requested: bool) -> Trial:
    """Cases that differ only in being `requested` are equal."""
    return Trial(case, precision)


def _examination(
    test: pytest.Function, subject: Subject, precision: Precision, strict: bool
) -> Examination:
    """One for all the cases of a test, so that what is learned of the claim is kept."""
    others = {name: repr(value) for name, value in test.callspec.params.items()}
    others.pop("conformance_case", None)
    key = (test.parent, test.originalname, *others.items(), subject.name, precision, strict)
    examinations = test.config.stash.setdefault(_EXAMINATIONS, {})
    if key not in examinations:
        cases, wanted = _chosen(test.config, **_marked(test))
        hints = list(islice(filter(wanted, cases), _MOST_HINTS))  # `where` may allow few sizes
        examinations[key] = Examination(
            subject, precision, cases, hints=hints, wanted=wanted, strict=strict, shrink=False
        )
    examinations[key].subject = subject  # a test may make its implementation anew each time
    return examinations[key]


@pytest.fixture
def assert_conforms(
    conformance_case: Case,
    conformance_workers: Callable[[str], Subject],
    request: pytest.FixtureRequest,
) -> AssertConforms:
    """Judge an implementation on this test's case: an object here, a name in a worker."""
    config = request.config

    def check(
        impl: Implementation | str, precision: Precision = "float32", *, strict: bool = True
    ) -> CaseResult:
        subject = conformance_workers(impl) if isinstance(impl, str) else InProcess(impl)
        examination = _examination(request.node, subject, precision, strict)
        examination.results.clear()
        examination.run(_trial(conformance_case, precision, conformance_case.requested))
        own = examination.results[0]
        if own.outcome is Outcome.UNSUPPORTED and not config.getoption("rnn_case"):
            examination.run_nearest(conformance_case, lambda e: _trial(e, precision, e.requested))
        request.node.stash.setdefault(_RESULTS, []).extend(examination.results)
        if own.outcome is Outcome.PASSED:
            return own
        if not (result := next((e for e in examination.results if e.outcome.is_failure), None)):
            pytest.skip(inert(f"{own.outcome}: {own.diagnosis or own.message}"))
        shrunk = config.stash.get(_SHRUNK, 0)
        if shrunk < _MOST_SHRUNK and result.outcome.can_be_shrunk:
            config.stash[_SHRUNK] = shrunk + 1
            result = examination.shrunk(result, _SHRINK_SECONDS)
        place = ", on the nearest case that it takes" * bool(result.stands_for)
        pytest.fail(inert(f"{result.outcome}{place}\n{account(result)}"), pytrace=False)

    return check


class _CoverageReport:
    """Says what was never tested, and fails a session that skipped nearly everything.

    The results travel on the tests' reports, which pytest-xdist brings to one process.
    """

    def __init__(self) -> None:
        self._results: list[CaseResult] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "call" and (results := item.stash.get(_RESULTS, None)):
            report.conformance = json.dumps([asdict(each) for each in results])
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        plain = json.loads(getattr(report, "conformance", "[]"))
        self._results += [CaseResult(**each) for each in plain]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_worker = hasattr(session.config, "workerinput")
        if session.exitstatus == pytest.ExitCode.OK and not is_worker and self._undecided():
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        lines = []
        for run in by_run(self._results):
            who, coverage = f"{run[0].implementation} in {run[0].precision}", Coverage.of(run)
            if coverage.stand_ins:
                lines.append(f"{who}: {plural(coverage.stand_ins, 'case')} ran in place of skips")
            lines += [f"{who}: {gap}" for gap in coverage.gaps]
        if names := self._undecided():
            lines.append(f"the session fails, since too little was tested of {', '.join(names)}")
        if lines:
            terminalreporter.section("rnnbench conformance")
            terminalreporter.write_line(inert("\n".join(lines)))

    def _undecided(self) -> list[str]:
        """A few cases, as chosen with -k, may well all be skips."""
        runs = [run for run in by_run(self._results) if len(run) >= LEAST_JUDGED]
        judged = {each.implementation for each in self._results if each.outcome.is_judged}
        thin = (r for r in runs if is_barely_tested(r) or r[0].implementation not in judged)
        return list(dict.fromkeys(run[0].implementation for run in thin))
