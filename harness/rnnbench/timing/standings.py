"""A run's times, set against the best peer. Only like devices and like precisions are compared."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from rnnbench.results.records import Measurement, Role, Run, WorkloadRecord
from rnnbench.timing.statistics import spread, typical


@dataclass(frozen=True)
class Standing:
    """One implementation on one workload, at its better thread count."""

    measurement: Measurement
    seconds: float | None
    spread: float | None
    speedup: float | None  # the best peer's time over this one
    peak_bytes: int | None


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
    losses: int
    workloads: int


@dataclass(frozen=True)
class League:
    """One suite, on one kind of device, at one precision."""

    suite: str
    device: str
    precision: str
    implementations: tuple[str, ...]  # those with at least one time, or a failure
    peers: tuple[str, ...]  # those of them that speed-ups are measured against
    rows: tuple[Row, ...]
    means: dict[str, Mean]

    @property
    def title(self) -> str:
        return f"{self.suite}, {self.precision}, {'GPU' if self.device == 'cuda' else 'CPU'}"


def leagues(run: Run) -> list[League]:
    devices = {entrant.implementation: entrant.device for entrant in run.entrants}
    peers = {entrant.implementation for entrant in run.entrants if entrant.role is Role.PEER}
    workloads = {workload.token: workload for workload in run.workloads}
    grouped: dict[tuple[str, str, str], dict[str, list[Measurement]]] = defaultdict(dict)
    for each in run.measurements:
        key = (workloads[each.token].suite, devices[each.implementation], each.precision)
        grouped[key].setdefault(each.token, []).append(each)
    found = []
    for key, by_token in grouped.items():
        rows = tuple(_row(workloads[token], own, peers) for token, own in by_token.items())
        if names := _worth_a_column(rows):
            means = {name: mean for name in names if (mean := _mean(rows, name))}
            rivals = tuple(name for name in names if name in peers)
            found.append(League(*key, names, rivals, rows, means))
    return found


def _row(workload: WorkloadRecord, measurements: Sequence[Measurement], peers: set[str]) -> Row:
    lanes: dict[str, list[Measurement]] = defaultdict(list)
    for each in measurements:
        lanes[each.implementation].append(each)
    best = {name: min(own, key=_rank) for name, own in lanes.items()}
    times = {name: typical(each.samples) for name, each in best.items() if each.samples}
    best_peer = min((name for name in times if name in peers), key=times.__getitem__, default=None)
    standings = {
        name: Standing(
            each,
            seconds=times.get(name),
            spread=spread(each.samples),
            speedup=times[best_peer] / times[name] if best_peer and name in times else None,
            peak_bytes=next((one.peak_bytes for one in lanes[name] if one.peak_bytes), None),
        )
        for name, each in best.items()
    }
    return Row(workload, standings, best_peer)


def _rank(measurement: Measurement) -> tuple[int, float]:
    """The fastest time, or else a failure."""
    if measurement.samples:
        return 0, typical(measurement.samples)
    return 1 if measurement.outcome.is_failure else 2, 0.0


def _worth_a_column(rows: Sequence[Row]) -> tuple[str, ...]:
    standings = [(name, each) for row in rows for name, each in row.standings.items()]
    shown = {
        name for name, each in standings if each.seconds or each.measurement.outcome.is_failure
    }
    return tuple(dict.fromkeys(name for name, _ in standings if name in shown))


def _mean(rows: Sequence[Row], name: str) -> Mean | None:
    own = (row.standings[name] for row in rows if name in row.standings)
    ratios = [standing.speedup for standing in own if standing.speedup]
    if not ratios:
        return None
    losses = sum(ratio < 1 for ratio in ratios)
    return Mean(geometric_mean(ratios), min(ratios), losses, len(ratios))
