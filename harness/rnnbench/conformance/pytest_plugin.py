"""The suite's cases in any pytest run. Opt in with `-p rnnbench.conformance.pytest_plugin`.

A test that takes `assert_conforms` runs once for each case. The marker
`@pytest.mark.conformance(max_size=..., where=...)` narrows them down, and with `cells=[...]` gives
it those cells' cases.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from typing import Protocol

import pytest

from rnnbench.conformance import Case, CaseResult, Outcome, Shard, account, default_cases
from rnnbench.conformance.in_worker import InWorker
from rnnbench.conformance.trial import InProcess, Subject, Trial, with_shrunk_case
from rnnbench.problems.cells import CellLike, named_cells
from rnnbench.problems.tokens import read_token
from rnnbench.text import inert
from rnnbench.workers.worker import Contestant, Worker
from rnnops import Implementation, InputError, Precision

# A broken kernel fails hundreds of cases alike, so only the first few are shrunk.
_MOST_SHRUNK, _SHRINK_SECONDS = 5, 2.0
_SHRUNK = pytest.StashKey[int]()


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
    marker = metafunc.definition.get_closest_marker("conformance")
    try:
        cases = _chosen(metafunc.config, **(marker.kwargs if marker else {}))
    except InputError as error:
        pytest.fail(str(error), pytrace=False)
    metafunc.parametrize("conformance_case", cases, ids=[case.token for case in cases])


def _chosen(
    config: pytest.Config,
    max_size: int | None = None,
    where: Callable[[Case], bool] | None = None,
    cells: Sequence[CellLike] = (),
) -> list[Case]:
    given = named_cells(cells or config.getoption("rnn_cell") or ())
    if tokens := config.getoption("rnn_case"):
        words = {each.word for each in given}
        own = (each for each in tokens if not cells or read_token(each).cell in words)
        cases = [Case.parse(each, given) for each in own]
    else:
        cases = default_cases(config.getoption("rnn_seed"), cells=given)
    shard = Shard.parse(config.getoption("rnn_shard"))
    small = (case for case in cases if max_size is None or case.size <= max_size)
    return [case for case in filter(where, small) if case in shard]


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


@pytest.fixture
def assert_conforms(
    conformance_case: Case,
    conformance_workers: Callable[[str], Subject],
    pytestconfig: pytest.Config,
) -> AssertConforms:
    """Judge an implementation on this test's case: an object here, a name in a worker."""

    def check(
        impl: Implementation | str, precision: Precision = "float32", *, strict: bool = True
    ) -> CaseResult:
        subject = conformance_workers(impl) if isinstance(impl, str) else InProcess(impl)
        result = _trial(conformance_case, precision, conformance_case.requested).run(
            subject, strict=strict
        )
        if result.outcome is Outcome.PASSED:
            return result
        if not result.outcome.is_failure:
            pytest.skip(inert(f"{result.outcome}: {result.diagnosis or result.message}"))
        shrunk = pytestconfig.stash.get(_SHRUNK, 0)
        if shrunk < _MOST_SHRUNK and result.outcome.can_be_shrunk:
            pytestconfig.stash[_SHRUNK] = shrunk + 1
            result = with_shrunk_case(
                result, conformance_case, subject, precision, strict, _SHRINK_SECONDS
            )
        pytest.fail(inert(f"{result.outcome}\n{account(result)}"), pytrace=False)

    return check
