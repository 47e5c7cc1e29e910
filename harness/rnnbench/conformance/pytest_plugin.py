"""The suite's cases in any pytest run. Opt in with `-p rnnbench.conformance.pytest_plugin`.

A test that takes `assert_conforms` runs once for each case. The marker
`@pytest.mark.conformance(max_size=..., where=...)` narrows them down.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, lru_cache
from typing import Protocol

import pytest

from rnnbench.conformance import Case, CaseResult, Outcome, Shard, account, default_cases
from rnnbench.conformance.suite import InWorker
from rnnbench.conformance.trial import InProcess, Subject, Trial, with_shrunk_case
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


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "conformance(max_size=None, where=None): only the cases with at most so many "
        "multiply-adds, and for which where(case) is true",
    )
    try:
        _chosen(config)
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


def _chosen(config: pytest.Config) -> list[Case]:
    named = [Case.parse(token) for token in config.getoption("rnn_case") or ()]
    shard = Shard.parse(config.getoption("rnn_shard"))
    return [case for case in named or default_cases(config.getoption("rnn_seed")) if case in shard]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "conformance_case" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("conformance")
    cases = _narrowed(_chosen(metafunc.config), **(marker.kwargs if marker else {}))
    metafunc.parametrize("conformance_case", cases, ids=[case.token for case in cases])


def _narrowed(
    cases: list[Case], max_size: int | None = None, where: Callable[[Case], bool] | None = None
) -> list[Case]:
    small = (case for case in cases if max_size is None or case.size <= max_size)
    return list(filter(where, small))


@pytest.fixture(scope="session")
def conformance_workers() -> Iterator[Callable[[str], Subject]]:
    """A worker for each `--impl` spec, started on first use."""
    with ExitStack() as stack:

        @cache
        def subject(spec: str) -> Subject:
            return InWorker(stack.enter_context(Worker(Contestant(spec))))

        yield subject


# Tests of several implementations take each case in turn, and can share its bounds.
_trial = lru_cache(maxsize=4)(Trial)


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
        result = _trial(conformance_case, precision).run(subject, strict=strict)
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
