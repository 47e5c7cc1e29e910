"""What became of each case, and what that means for the run."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum

from rnnbench.exit_codes import ExitCode, worst
from rnnops import BuildError, UnavailableError, UnsupportedError

IN_SHRUNK_CASE = "in the shrunk case, "  # starts a diagnosis that the case was too large for
_LONGEST_ERROR, _MOST_LINES, _KEPT_AT_EACH_END = 1000, 8, 300
# A verdict needs so many judged cases, or in a small part of the suite, one in ten of its cases.
LEAST_JUDGED, _ONE_IN = 20, 10


class Outcome(StrEnum):
    PASSED = "passed"
    WRONG = "wrong"
    CONVENTION = "convention"  # another answer where the specifications are silent
    UNSUPPORTED = "unsupported"
    RAISED = "raised"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    UNAVAILABLE = "unavailable"  # not installed, not built, or it kept hanging; it stands for all
    UNJUDGED = "unjudged"  # too sensitive to rounding at this precision to tell

    @property
    def is_failure(self) -> bool:
        return self in _FAILURES

    @property
    def is_judged(self) -> bool:
        return self in (Outcome.PASSED, Outcome.WRONG, Outcome.CONVENTION)

    @property
    def can_be_shrunk(self) -> bool:
        """A hang is too slow to try again and again."""
        return self in (Outcome.WRONG, Outcome.CONVENTION, Outcome.RAISED, Outcome.CRASHED)


class Symptom(StrEnum):
    MALFORMED = "malformed results"
    NOT_FINITE = "NaN or infinity"
    NEAR_MISS = "a near miss"
    ZEROS = "zeros in place of values"
    VALUES = "wrong values"
    NOT_FINITE_GRADIENTS = "NaN or infinity in gradients"
    NEAR_MISS_IN_GRADIENTS = "a near miss in gradients"
    GRADIENTS = "wrong gradients"


_FAILURES = {
    Outcome.WRONG: ExitCode.WRONG,
    Outcome.RAISED: ExitCode.WRONG,
    Outcome.CRASHED: ExitCode.BROKEN,
    Outcome.TIMED_OUT: ExitCode.BROKEN,
    Outcome.UNAVAILABLE: ExitCode.BROKEN,
}


class NoResult(Exception):
    """The implementation gave nothing to judge."""

    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome

    @classmethod
    def raised(
        cls, is_a: Callable[[type[Exception]], bool], kind: str, text: str, line: str = ""
    ) -> "NoResult":
        if is_a(UnsupportedError):
            return cls(Outcome.UNSUPPORTED, shortened(text))
        if is_a(UnavailableError) or is_a(BuildError):
            return cls(Outcome.UNAVAILABLE, text)
        return cls(Outcome.RAISED, shortened(f"{kind}: {text}") + f"\n{line}" * bool(line))


def shortened(text: str) -> str:
    """Its start and its end, since runtimes put the cause at either."""
    text = text.strip()
    lines = text[:_LONGEST_ERROR].splitlines(keepends=True)
    if len(text) <= _LONGEST_ERROR and len(lines) <= _MOST_LINES:
        return text
    start = "".join(lines[: _MOST_LINES // 2])[:_KEPT_AT_EACH_END]
    end = "".join(text[-_KEPT_AT_EACH_END:].splitlines(keepends=True)[-_MOST_LINES // 2 :])
    return f"{start.rstrip()} [{len(text) - len(start) - len(end):,} characters left out] {end}"


@dataclass(frozen=True)
class CaseResult:
    """One case on one implementation. `CaseResult(**asdict(result))` survives JSON."""

    implementation: str  # as given to --impl
    precision: str
    token: str  # `rnnbench conform --case TOKEN` replays it
    features: tuple[str, ...]  # such as "lstm", "peepholes", "lengths", "gradients"
    outcome: Outcome
    margin: float | None = None  # the worst error over its bound; None if absent or infinite
    error: float | None = None  # the largest absolute error, likewise
    message: str = ""  # where the first difference is, or why there is no result
    diagnosis: str = ""  # the known mistake or convention that explains it
    shrunk: str = ""  # the token of a smaller case that fails too
    judged: float = 0.0  # the share of the values that had a bound
    known: str = ""  # the entry of the known-failures file that excuses it
    stale: bool = False  # that entry covers this case, and none of its cases fails any more
    seconds: float = 0.0
    cell_spec: str = ""  # as given to --cell, if the token is of a user's cell
    activation_error: float = 0.0  # as the implementation declares it; the bounds allow for it
    covering_error: float = 0.0  # the activation_error under which a wrong result would pass
    symptom: Symptom | None = None  # how a wrong result is wrong
    shrunk_in_part: bool = False  # the time for shrinking ran out
    stands_for: str = ""  # the token of the refused case that this is the nearest claimed one to

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", tuple(self.features))
        object.__setattr__(self, "outcome", Outcome(self.outcome))

    @property
    def exit_code(self) -> ExitCode:
        if self.stale:
            return ExitCode.WRONG
        return ExitCode.OK if self.known else _FAILURES.get(self.outcome, ExitCode.OK)


def is_barely_tested(results: Collection[CaseResult]) -> bool:
    """Of one implementation in one precision. One that refuses everything claims nothing there."""
    if all(each.outcome is Outcome.UNSUPPORTED for each in results):
        return False
    cases = [each for each in results if type(each) is CaseResult]  # and no workloads
    asked = sum(not each.stands_for for each in cases)
    return sum(each.outcome.is_judged for each in cases) < min(LEAST_JUDGED, asked // _ONE_IN)


def by_run(results: Iterable[CaseResult]) -> list[list[CaseResult]]:
    """The results of each implementation in each precision."""
    runs: dict[tuple[str, str], list[CaseResult]] = {}
    for each in results:
        runs.setdefault((each.implementation, each.precision), []).append(each)
    return list(runs.values())


def exit_code(results: Iterable[CaseResult], deciding: Collection[str] | None = None) -> ExitCode:
    """The verdict on the `deciding` implementations, by default all that have results.

    Each of them must have passed a case: a run that judged nothing is broken, not a success.
    """
    counted = [each for each in results if deciding is None or each.implementation in deciding]
    names = {each.implementation for each in counted} | set(deciding or ())
    passing = {each.implementation for each in counted if each.outcome is Outcome.PASSED}
    codes = [each.exit_code for each in counted]
    codes += [ExitCode.BROKEN] if not names or names - passing else []
    codes += [ExitCode.UNDECIDED] * any(map(is_barely_tested, by_run(counted)))
    return worst(codes)
