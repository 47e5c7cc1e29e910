"""Mean speed-ups over many runs, and where they stop being comparable."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import geometric_mean
from typing import NamedTuple, Self

from rnnbench.problems.model_tokens import is_of_model
from rnnbench.report.speed import Board
from rnnbench.results.statistics import Interval
from rnnbench.wording import listed, plural

_MOST_NAMED = 2  # workloads, in saying what changed


class Course(NamedTuple):
    """What one trend follows."""

    suite: str
    precision: str
    device: str
    threads: int | None


class Peer(NamedTuple):
    version: str
    workloads: frozenset[str]  # on which it has a time


@dataclass(frozen=True)
class Basis:
    """What a mean rests on. Means on different ones are not comparable."""

    workloads: frozenset[str]
    peers: tuple[tuple[str, Peer], ...]

    @classmethod
    def of(cls, board: Board, name: str, over_peers: bool) -> Self:
        own = _workloads(board, name, over_peers)
        versions = {each.implementation: each.version for each in board.run.entrants}
        peers = sorted(board.ranking.peers if over_peers else ())
        return cls(own, tuple((p, Peer(versions[p], own & _workloads(board, p))) for p in peers))

    @property
    def key(self) -> str:
        peers = [(name, each.version, sorted(each.workloads)) for name, each in self.peers]
        return hashlib.sha256(ascii([sorted(self.workloads), peers]).encode()).hexdigest()[:16]

    def changes_from(self, earlier: "Basis") -> Iterator[str]:
        old, new = dict(earlier.peers), dict(self.peers)
        yield from (f"the peer {name} joined" for name in new if name not in old)
        yield from (f"the peer {name} left" for name in old if name not in new)
        kept = earlier.workloads & self.workloads
        for name in (name for name in new if name in old):
            if (was := old[name].version) != (now := new[name].version):
                yield f"{name} went from version {was or 'unknown'} to {now or 'unknown'}"
            if gained := (new[name].workloads - old[name].workloads) & kept:
                yield f"{name} gained a time on {_some(gained)}"
            if lost := (old[name].workloads - new[name].workloads) & kept:
                yield f"{name} no longer has a time on {_some(lost)}"
        if added := self.workloads - kept:
            yield f"the mean now also covers {_some(added)}"
        if dropped := earlier.workloads - kept:
            yield f"the mean no longer covers {_some(dropped)}"


def _workloads(board: Board, name: str, over_peers: bool = False) -> frozenset[str]:
    """On which it has a time. A model's token names no sizes, so they are added."""
    timed = board.timed(name)
    return frozenset(
        each.token + f" ({each.about})" * is_of_model(each.token)
        for each in (row.workload for row in board.ranking.rows if row.best_peer or not over_peers)
        if each.token in timed
    )


def _some(tokens: frozenset[str]) -> str:
    if len(tokens) > _MOST_NAMED:
        return plural(len(tokens), "workload")
    return f"the workload{'s' * (len(tokens) > 1)} {listed(sorted(tokens))}"


@dataclass(frozen=True)
class Point:
    """One implementation's means on one suite, in one run."""

    course: Course
    implementation: str
    basis: Basis
    seconds: float
    speedup: float | None
    interval: Interval | None
    noisy: int  # how many of the workloads behind the means are


def points_of(board: Board) -> Iterator[Point]:
    ranking = board.ranking
    course = Course(ranking.suite, ranking.precisions, ranking.device, board.threads)
    for name in board.leads or ranking.peers:
        if board.timed(name):
            mean = ranking.means.get(name) if board.leads else None
            basis = Basis.of(board, name, over_peers=bool(mean))
            speedup, interval = (mean.speedup, mean.interval) if mean else (None, None)
            own = [each for each in board.timed(name).values() if each.speedup or not mean]
            seconds = geometric_mean(each.seconds for each in own if each.seconds)
            noisy = sum(each.noisy for each in own)
            yield Point(course, name, basis, seconds, speedup, interval, noisy)


Stretch = list[tuple[int, Point]]  # comparable points, each after the place of its run


@dataclass(frozen=True)
class Trend:
    """One course through several runs."""

    points: Sequence[Sequence[Point]]  # by run, the oldest first

    @property
    def is_relative(self) -> bool:
        """Speed-ups are shown if there are any, as a machine's mood cancels out of them."""
        return any(each.speedup for own in self.points for each in own)

    @property
    def lines(self) -> dict[str, list[Stretch]]:
        """By implementation."""
        found: dict[str, Stretch] = {}
        relative = self.is_relative
        for place, own in enumerate(self.points):
            for each in (each for each in own if each.speedup or not relative):
                found.setdefault(each.implementation, []).append((place, each))
        return {
            name: [list(stretch) for _, stretch in groupby(own, lambda each: each[1].basis)]
            for name, own in found.items()
        }

    @property
    def breaks(self) -> dict[int, str]:
        """What changed, by the place of the first run after the change."""
        found: dict[int, list[str]] = {}
        for stretches in self.lines.values():
            for before, after in pairwise(stretches):
                (_, old), (place, new) = before[-1], after[0]
                found.setdefault(place, []).extend(new.basis.changes_from(old.basis))
        return {place: "; ".join(dict.fromkeys(found[place])) for place in sorted(found)}
