"""A run's times, set against the best peer on a like device, and at a like precision."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import fmean, geometric_mean

from rnnbench.results.doubts import beats_limit, is_noisy
from rnnbench.results.outcomes import Outcome
from rnnbench.results.records import Measurement, Role, Run, WorkloadRecord
from rnnbench.results.statistics import Interval, interval, log_speedups, spread, typical
from rnnops import Precision

Place = tuple[str, str, str, int | None]  # a token, an implementation, a precision and threads

# A peer that lacks one of these precisions is compared at the other, which its users would run.
PEERS_INSTEAD: dict[str, Precision] = {"int16": "float32"}


class Decision(StrEnum):
    """What a speed-up shows, given its interval."""

    WIN = "win"
    LOSS = "loss"
    TOO_CLOSE = "too close to call"

    @classmethod
    def of(cls, bounds: Interval | None) -> "Decision":
        if bounds and bounds.low > 1:
            return cls.WIN
        return cls.LOSS if bounds and bounds.high < 1 else cls.TOO_CLOSE


@dataclass(frozen=True)
class Standing:
    """One implementation on one workload: a peer at its best thread count, others at the most."""

    measurement: Measurement
    seconds: float | None  # None too if it beats the machine's limit, so that it counts nowhere
    spread: float | None
    speedup: float | None  # the best peer's time over this one
    peak_bytes: int | None
    interval: Interval | None = None  # of the speed-up, across processes
    share: float | None = None  # of the machine's limit
    log_speedups: tuple[float, ...] = ()  # by process
    padded: bool = False  # a peer's time on a ragged batch is that of the full one, which is less
    of_full: float | None = None  # else, a ragged batch's time over that of the full one
    noisy: bool = False  # its time is, or that of the best peer, which its speed-up rests on

    @property
    def decision(self) -> Decision:
        return Decision.of(self.interval)


@dataclass(frozen=True)
class Row:
    workload: WorkloadRecord
    standings: dict[str, Standing]  # by implementation
    best_peer: str | None


@dataclass(frozen=True)
class Mean:
    """The geometric mean of an implementation's speed-ups."""

    speedup: float
    least: float
    wins: int
    losses: int
    workloads: int
    interval: Interval | None = None  # across processes, for these very workloads
    noisy: int = 0  # how many of its speed-ups are

    @property
    def decision(self) -> Decision:
        return Decision.of(self.interval)

    @property
    def too_close(self) -> int:
        return self.workloads - self.wins - self.losses


@dataclass(frozen=True)
class Ranking:
    """One suite, on one kind of device, at one precision."""

    suite: str
    device: str
    precision: str
    implementations: tuple[str, ...]  # those with at least one time, or a failure
    peers: tuple[str, ...]  # those of them that speed-ups are measured against
    rows: tuple[Row, ...]
    means: dict[str, Mean]

    @property
    def peers_precisions(self) -> str:
        """In words. Empty unless they differ from its own."""
        theirs = {
            row.standings[row.best_peer].measurement.precision for row in self.rows if row.best_peer
        }
        return " and ".join(sorted(theirs - {self.precision}))

    @property
    def precisions(self) -> str:
        """In words, with that of the peers if it is another."""
        others = self.peers_precisions
        return f"{self.precision} beside peers in {others}" if others else self.precision

    @property
    def title(self) -> str:
        return f"{self.suite}, {self.precisions}, {'GPU' if self.device == 'cuda' else 'CPU'}"


def thread_ceilings(run: Run) -> list[int]:
    """The thread counts that other implementations than the peers were timed at, largest first."""
    peers = _peers(run)
    counts = {each.threads for each in run.measurements if each.implementation not in peers}
    return sorted(filter(None, counts), reverse=True)


def rankings(run: Run, threads: int | None = None) -> list[Ranking]:
    """With `threads`, the CPU's rankings as they would stand under that ceiling."""
    devices = {entrant.implementation: entrant.device for entrant in run.entrants}
    peers = _peers(run)
    workloads = {workload.token: workload for workload in run.workloads}
    grouped: dict[tuple[str, str, str], dict[str, list[Measurement]]] = defaultdict(dict)
    timed = {_place(each): each for each in run.measurements if _counts(each)}
    placed = {_place(each): each for each in run.measurements}
    contested = {
        (each.token, each.precision)
        for each in run.measurements
        if each.outcome is not Outcome.UNSUPPORTED
    }

    def compared(own: Measurement) -> Measurement:
        lacking = own.implementation in peers and own.outcome is Outcome.UNSUPPORTED
        if not lacking or (own.token, own.precision) not in contested:
            return own
        instead = PEERS_INSTEAD.get(own.precision, own.precision)
        return placed.get(_place(replace(own, precision=instead)), own)

    for each in run.measurements:
        workload = workloads[each.token]
        within = threads is None or (each.threads and each.threads <= threads)
        if within and not workload.only_a_twin:
            for suite in (workload.suite, *workload.also_in):
                key = (suite, devices[each.implementation], each.precision)
                grouped[key].setdefault(each.token, []).append(compared(each))
    found = []
    for key, by_token in grouped.items():
        rows = tuple(_row(workloads[token], own, peers, timed) for token, own in by_token.items())
        if names := _worth_a_column(rows):
            means = {name: mean for name in names if (mean := mean_of(rows, name))}
            rivals = tuple(name for name in names if name in peers)
            found.append(Ranking(*key, names, rivals, rows, means))
    return found


def with_peers_at_best(run: Run, precision: str) -> Run:
    """Its times in one precision, but a peer's in float32 wherever that is its faster one."""
    peers = _peers(run)
    best = {_place(each): each for each in run.measurements if each.precision == precision}
    for each in run.measurements:
        if each.implementation in peers and each.precision == "float32" and each.samples:
            wide = replace(each, precision=precision)
            best[_place(wide)] = min(best.get(_place(wide), wide), wide, key=_rank)
    return replace(run, measurements=tuple(best.values()))


def share_of_limit(measurement: Measurement) -> float | None:
    if measurement.limit_seconds and measurement.samples:
        return measurement.limit_seconds / typical(measurement.samples)
    return None


def ragged_over_full(ranking: Ranking, name: str) -> dict[str, float]:
    """By token, the time of each ragged batch over that of its full twin."""
    own = ((row.workload.token, row.standings.get(name)) for row in ranking.rows)
    return {token: each.of_full for token, each in own if each and each.of_full}


def left_out(ranking: Ranking, name: str) -> dict[str, str]:
    """By token, why each workload that has no part in an implementation's mean has none."""
    found = {}
    for row in ranking.rows if name in ranking.means else ():
        own = row.standings.get(name)
        if not own or not own.speedup:
            lacking = ranking.peers if own and own.seconds else [name]
            reasons = (f"{each} {_why_no_time(row.standings.get(each))}" for each in lacking)
            found[row.workload.token] = "; ".join(reasons)
    return found


def _why_no_time(standing: Standing | None) -> str:
    if not standing:
        return "was not run on it"
    if standing.measurement.samples:
        return "beats the machine's limit"
    outcome = standing.measurement.outcome
    return "was not timed" if outcome is Outcome.PASSED else f"has no time ({outcome})"


def _peers(run: Run) -> set[str]:
    return {entrant.implementation for entrant in run.entrants if entrant.role is Role.PEER}


def _counts(measurement: Measurement) -> bool:
    return bool(measurement.samples) and not beats_limit(measurement)


def _place(measurement: Measurement, token: str | None = None) -> Place:
    token = measurement.token if token is None else token
    return token, measurement.implementation, measurement.precision, measurement.threads


def _row(
    workload: WorkloadRecord,
    measurements: Sequence[Measurement],
    peers: set[str],
    timed: Mapping[Place, Measurement],
) -> Row:
    def full(ragged: Measurement) -> Measurement | None:
        return timed.get(_place(ragged, workload.full_twin))

    # Where a peer is slower with lengths than without, its users pad. It is credited with that
    # time, though they would have more to do for the final states and for a reverse pass.
    padded = [
        replace(twin, token=own.token, limit_seconds=own.limit_seconds, limited_by=own.limited_by)
        for own in measurements
        if own.implementation in peers and (twin := full(own))
    ]
    runners: dict[str, list[Measurement]] = defaultdict(list)
    for each in (*measurements, *padded):
        runners[each.implementation].append(each)
    # Only a peer is credited with its best thread count. Any other has to choose for itself.
    best = {
        name: min(own, key=_rank) if name in peers else max(own, key=lambda one: one.threads or 0)
        for name, own in runners.items()
    }
    times = {name: typical(each.samples) for name, each in best.items() if _counts(each)}
    best_peer = min((name for name in times if name in peers), key=times.__getitem__, default=None)
    standings = {}
    for name, each in best.items():
        speedup = times[best_peer] / times[name] if best_peer and name in times else None
        logs = log_speedups(best[best_peer].samples, each.samples) if best_peer and speedup else []
        is_padded = any(each is one for one in padded)
        twin = full(each) if name in times and not is_padded else None
        standings[name] = Standing(
            each,
            seconds=times.get(name),
            spread=spread(each.samples),
            speedup=speedup,
            peak_bytes=next((one.peak_bytes for one in runners[name] if one.peak_bytes), None),
            interval=interval(speedup, logs) if speedup and name != best_peer else None,
            share=share_of_limit(each),
            log_speedups=tuple(logs),
            padded=is_padded,
            of_full=times[name] / typical(twin.samples) if twin else None,
            noisy=name in times and any(is_noisy(best[one]) for one in (name, best_peer or name)),
        )
    return Row(workload, standings, best_peer)


def _rank(measurement: Measurement) -> tuple[int, float]:
    """The fastest time, or else a failure."""
    if _counts(measurement):
        return 0, typical(measurement.samples)
    return 1 if measurement.samples or measurement.outcome.is_failure else 2, 0.0


def _worth_a_column(rows: Sequence[Row]) -> tuple[str, ...]:
    standings = [(name, each) for row in rows for name, each in row.standings.items()]
    shown = {
        name
        for name, each in standings
        if each.measurement.samples or each.measurement.outcome.is_failure
    }
    return tuple(dict.fromkeys(name for name, _ in standings if name in shown))


def mean_of(rows: Sequence[Row], name: str) -> Mean | None:
    own = [row.standings[name] for row in rows if name in row.standings]
    ratios = [standing.speedup for standing in own if standing.speedup]
    if not ratios:
        return None
    wins, losses = (
        sum(each.decision is decision for each in own) for decision in (Decision.WIN, Decision.LOSS)
    )
    # One process runs every workload, so its mean over them is one observation.
    by_process = zip(*(each.log_speedups for each in own if each.speedup), strict=False)
    mean = geometric_mean(ratios)
    always_best = all(row.best_peer == name for row in rows if row.best_peer)
    bounds = None if always_best else interval(mean, [fmean(logs) for logs in by_process])
    noisy = sum(each.noisy for each in own if each.speedup)
    return Mean(mean, min(ratios), wins, losses, len(ratios), bounds, noisy)
