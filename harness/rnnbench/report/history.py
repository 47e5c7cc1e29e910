"""Many runs: a digest of each, and which of them say how a machine stands now."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from rnnbench.exit_codes import ExitCode
from rnnbench.report.speed import boards
from rnnbench.report.trends import Course, Point, Trend, points_of
from rnnbench.results import Run
from rnnbench.results.doubts import impossible_times
from rnnbench.results.file import progress
from rnnbench.results.machines import Identity, identity_of, titles
from rnnbench.results.records import Commit


@dataclass(frozen=True)
class Digest:
    """All that a history keeps of a run."""

    id: str
    started: str
    command: str
    identity: Identity
    commit: Commit | None
    exit_code: ExitCode
    partial: bool
    progress: tuple[bool, int]
    coverage: str  # a hash of what it tried: shards differ in it, and repeats do not
    faults: str  # a hash of what failed, whoever decides
    impossible_times: int
    cases: int
    failures: int  # of the implementations that decide
    timed: bool  # or tried to
    points: tuple[Point, ...]

    @property
    def revision(self) -> tuple[str, bool] | None:
        return (self.commit.id, self.commit.dirty) if self.commit else None

    @property
    def repeatable(self) -> bool:
        """Its commit says exactly what code it ran."""
        return bool(self.commit and not self.commit.dirty)

    def points_on(self, course: Course) -> list[Point]:
        return [each for each in self.points if each.course == course]


@dataclass(frozen=True)
class Standpoint:
    """The runs that say how one machine stands at one commit."""

    newest: list[Digest]
    checked: list[Digest]  # from an older commit, if the newest ran no conformance case
    timed: list[Digest]  # likewise

    @property
    def digests(self) -> list[Digest]:
        once = {each.id: each for each in (*self.checked, *self.timed, *self.newest)}
        return sorted(once.values(), key=_moment)


def digest(run: Run) -> Digest:
    results = (*run.conformance, *run.measurements)
    deciding = {each.implementation for each in run.entrants if each.decides}
    tried = [f"{each.implementation} {each.precision} {each.token}" for each in results]
    failures = (each for each in results if each.implementation in deciding and each.exit_code)
    faults = [f"{what} {e.outcome}" for what, e in zip(tried, results, strict=True) if e.exit_code]
    asked = [f"{setting} {run.settings.get(setting)}" for setting in ("threads", "seed")]
    found = boards(run)
    return Digest(
        run.id,
        run.started,
        run.command,
        identity_of(run),
        run.commit,
        run.exit_code,
        run.partial,
        progress(run),
        _hash([run.command, *asked, *deciding, *tried]),
        _hash(faults),
        len(impossible_times(run.measurements)),
        len(run.conformance),
        sum(1 for _ in failures),
        bool(found),
        tuple(point for board in found for point in points_of(board)),
    )


def _hash(words: list[str]) -> str:
    return hashlib.sha256("\n".join(sorted(words)).encode(errors="replace")).hexdigest()[:16]


def by_machine(digests: Iterable[Digest]) -> dict[str, list[Digest]]:
    """By title, each run once: in the order of their commits, and then of their starts."""
    fullest = {each.id: each for each in sorted(digests, key=lambda each: each.progress)}
    title_of = titles(each.identity for each in fullest.values())
    machines: dict[str, list[Digest]] = {}
    for each in sorted(fullest.values(), key=_moment):
        machines.setdefault(title_of[each.identity], []).append(each)
    return dict(sorted(machines.items()))


def _moment(each: Digest) -> tuple[float, float]:
    """An old commit that is measured today does not become the newest."""
    started = datetime.fromisoformat(each.started).timestamp()
    made = datetime.fromisoformat(each.commit.time).timestamp() if each.commit else started
    return made, started


def newest_commit(digests: Iterable[Digest]) -> Digest | None:
    """A run of it, if any run has a commit."""
    return max((each for each in digests if each.commit), key=_moment, default=None)


def is_behind(run: Digest, newest: Digest | None) -> bool:
    """Whether its code is older. Without a commit, that is sure only if it ran before that one."""
    return newest is not None and _moment(run)[0] < _moment(newest)[0]


def standpoint(digests: Sequence[Digest]) -> Standpoint:
    newest = _newest(digests)
    checked, timed = [d for d in digests if d.cases], [d for d in digests if d.timed]
    return Standpoint(newest, _newest(checked), _newest(timed))


def earlier(digests: Sequence[Digest]) -> list[Digest]:
    """The runs before the newest commit's, or before the newest runs of uncommitted code."""
    last, newest = digests[-1], {each.id for each in _newest(digests)}
    if not last.identity.is_known:
        return []  # they may be another machine's
    if last.repeatable:
        return [each for each in digests if each.revision != last.revision]
    return [each for each in digests if each.id not in newest]


def _newest(digests: Sequence[Digest]) -> list[Digest]:
    """The last commit's runs, without those that a later one makes redundant."""
    same = [each for each in digests if each.revision == digests[-1].revision]
    return [
        each
        for index, each in enumerate(same)
        if not any(_replaces(later, each) for later in same[index + 1 :])
    ]


def _replaces(later: Digest, run: Digest) -> bool:
    """A finished repeat on the same machine does, but it hides no failure of the same code."""
    if later.coverage != run.coverage or later.partial or not run.identity.is_known:
        return False
    found = [(each.exit_code, each.faults, each.impossible_times) for each in (later, run)]
    return not run.repeatable or found[0] == found[1]


def trends(digests: Sequence[Digest]) -> dict[Course, tuple[list[Digest], Trend]]:
    """The courses that more than one finished run was timed on, the most recently run first."""
    found: dict[Course, list[Digest]] = {}
    for each in reversed([each for each in digests if each.identity.is_known and not each.partial]):
        for course in dict.fromkeys(point.course for point in each.points):
            found.setdefault(course, []).append(each)
    return {
        course: (runs[::-1], Trend([each.points_on(course) for each in reversed(runs)]))
        for course, runs in found.items()
        if len(runs) > 1
    }
