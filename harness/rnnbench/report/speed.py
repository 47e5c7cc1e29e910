"""What the pages say about speed. Every ratio here is of two times from one run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import geometric_mean

from rnnbench.report import glossary
from rnnbench.results import Entrant, Measurement, Role, Run
from rnnbench.results.doubts import Doubt, doubts
from rnnbench.results.standings import (
    Decision,
    Mean,
    Ranking,
    Row,
    Standing,
    mean_of,
    rankings,
    thread_ceilings,
    with_peers_at_best,
)
from rnnbench.wording import declared, plural

KINDS = INFERENCE, STREAMING, TRAINING = "Inference", "Streaming", "Training"
_ORACLES = ("reference", "reference-gpu")
_BASELINE = "the baseline"  # no implementation has a space in its name
_WIDEST_FIRST = ("float32", "float64", "float16", "int16", "bfloat16", "int8")


@dataclass(frozen=True, eq=False)
class Board:
    """A ranking, and whom it is about."""

    run: Run
    ranking: Ranking
    leads: tuple[str, ...]  # guests, and one build of the project's kernels
    ceiling: int | None = None  # of every side's threads, if it is below that of the run

    @property
    def kind(self) -> str:
        rows = self.ranking.rows
        if any(each.measurement.percentiles for row in rows for each in row.standings.values()):
            return STREAMING
        return TRAINING if rows[0].workload.training else INFERENCE

    @property
    def threads(self) -> int | None:
        ceiling = self.run.settings.get("threads")
        return int(ceiling) if ceiling and self.ranking.device == "cpu" else None

    @property
    def measurements(self) -> list[Measurement]:
        return [each.measurement for row in self.ranking.rows for each in row.standings.values()]

    @property
    def compared(self) -> list[str]:
        """The leads that have a speed-up."""
        return [name for name in self.leads if name in self.ranking.means]

    @property
    def shown(self) -> list[str]:
        """In a chart. The tables have the other builds and the reference too."""
        return [*self.leads, *self.ranking.peers]

    @property
    def charted(self) -> list[Row]:
        """The rows in which something that is shown has a time."""
        tokens = {token for name in self.shown for token in self.timed(name)}
        return [row for row in self.ranking.rows if row.workload.token in tokens]

    @property
    def limited(self) -> bool:
        return any(each.share for name in self.shown for each in self.timed(name).values())

    @property
    def builds(self) -> list[str]:
        """The other builds of the project's kernel that have a speed-up."""
        others = (name for name in _builds(self.run) if name not in self.leads)
        return [name for name in others if name in self.ranking.means]

    @property
    def columns(self) -> list[str]:
        """Of its table, after the baseline. A peer that is always the baseline needs no other."""
        names = dict.fromkeys([*self.leads, *self.builds, *self.ranking.implementations])
        baselines = {row.best_peer for row in self.ranking.rows}
        return [name for name in names if baselines != {name}]

    @cached_property
    def fairest(self) -> "Board":
        """The board that headline figures come from, which is most often this one."""
        return _beside_wider_peers(self) or self

    def rivals(self, name: str) -> list[str]:
        """The peers that have a time on a workload on which `name` has."""
        own = self.timed(name).keys()
        return [peer for peer in self.ranking.peers if own & self.timed(peer).keys()]

    def timed(self, name: str) -> dict[str, Standing]:
        """By token."""
        own = ((row.workload.token, row.standings.get(name)) for row in self.ranking.rows)
        return {token: each for token, each in own if each and each.seconds}

    def noisy(self, name: str) -> int:
        """On how many workloads its time is, or that of the best peer."""
        return sum(each.noisy for each in self.timed(name).values())

    def seconds(self, name: str) -> float:
        """The geometric mean of its times."""
        return geometric_mean(each.seconds for each in self.timed(name).values() if each.seconds)


@dataclass(frozen=True)
class Contest:
    """Mean speed-ups over some baseline: by the label of a row, and then by implementation."""

    title: str
    about: str
    baseline: str
    rows: dict[str, dict[str, Mean]]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for means in self.rows.values() for name in means))


@dataclass(frozen=True)
class Trade:
    """What one precision gives one implementation in speed, and costs it in accuracy."""

    implementation: str
    precision: str
    mean: Mean
    error: float  # the largest, on the same workloads


@dataclass(frozen=True)
class Trades:
    baseline: str
    trades: list[Trade]


def boards(run: Run, threads: int | None = None) -> list[Board]:
    """A gate's times are left out: its own comparison says more."""
    found = [] if run.gate else rankings(run, threads)
    found.sort(key=lambda ranking: precision_order(ranking.precision))
    suites = list(dict.fromkeys(ranking.suite for ranking in found))
    found.sort(key=lambda ranking: suites.index(ranking.suite))
    return [Board(run, ranking, _leads(run, ranking), threads) for ranking in found]


def flags(measurement: Measurement, standing: Standing | None) -> list[str]:
    """What is said beside a time and its speed-up."""
    own = doubts(measurement)
    by_peer = standing and standing.noisy and Doubt.NOISY not in own
    others = (declared(measurement.activation_error), by_peer and f"baseline {Doubt.NOISY}")
    return [*own, *(each for each in others if each)]


def record(mean: Mean) -> dict[Decision, str]:
    """How its workloads went, in words."""
    if mean.interval is None:
        return {Decision.TOO_CLOSE: "one process, so no win or loss can be called"}
    said = {
        Decision.WIN: mean.wins and f"wins {mean.wins} of {mean.workloads}",
        Decision.LOSS: mean.losses and f"loses {mean.losses} of {mean.workloads}",
        Decision.TOO_CLOSE: mean.too_close and f"{mean.too_close} {Decision.TOO_CLOSE}",
    }
    return {decision: words for decision, words in said.items() if words}


def precision_order(precision: str) -> int:
    return (*_WIDEST_FIRST, precision).index(precision)


def _leads(run: Run, ranking: Ranking) -> tuple[str, ...]:
    others = [name for name in ranking.implementations if name not in ranking.peers]
    spare = [*_ORACLES, *[name for name in _builds(run) if name in others][1:]]
    return tuple([name for name in others if name not in spare] or others)


def _builds(run: Run) -> list[str]:
    """The variants of the CPU kernels that were timed, the default first."""
    timed = {each.implementation for each in run.measurements if each.samples}
    names = [e.implementation for e in run.entrants if e.implementation in timed and e.is_build]
    return sorted(names, key=lambda name: name != "native")


def at_p99(board: Board) -> dict[str, Mean]:
    """A streaming suite's means by its 99th percentiles. One pools all processes: no interval."""
    tails = tuple(
        replace(each.measurement, samples=((steps.p99,),))
        for row in board.ranking.rows
        for each in row.standings.values()
        if each.seconds and (steps := each.measurement.percentiles)
    )
    found = rankings(replace(board.run, measurements=tails))
    return next((each.means for each in found if each.suite == board.ranking.suite), {})


def _beside_wider_peers(board: Board) -> Board | None:
    """The board with the peers free to use float32, if that is faster for them on some workload.

    A peer may have only a slow fallback for a low precision, and its users would not choose that.
    """
    run, ranking = board.run, board.ranking
    if precision_order(ranking.precision) <= precision_order("float64"):
        return None
    for other in rankings(with_peers_at_best(run, ranking.precision), board.ceiling):
        if (other.suite, other.device) == (ranking.suite, ranking.device):
            # Only the same workloads, or the two means would differ for another reason.
            pairs = zip(ranking.rows, other.rows, strict=False)
            rows = tuple(row for before, row in pairs if before.best_peer)
            names = [*board.compared, *board.builds]
            means = {name: mean for name in names if (mean := mean_of(rows, name))}
            if any(mean.speedup < ranking.means[name].speedup for name, mean in means.items()):
                return replace(board, ranking=replace(other, rows=rows, means=means))
    return None


def variants(run: Run) -> Contest | None:
    """Each build over the first."""
    if len(names := _builds(run)) < 2:
        return None
    first, *others = names
    found = _against(run, _at_most_threads(run, first), _runners(run, others))
    about = f"Each build's speed-up over {first}, as a mean for each suite."
    return Contest(f"Each build beside {first}", about, first, _means(found)) if found else None


def thread_gains(run: Run) -> list[Contest]:
    """For each thread count but the least, what it gains each implementation over the least."""
    *more, least = thread_ceilings(run) or [0]
    found = boards(run)
    names = dict.fromkeys(name for board in found for name in board.shown)
    contests = []
    for threads in reversed(more):
        rows: dict[str, dict[str, Mean]] = {label(board.ranking): {} for board in found}
        for name, own in _runners(run, names).items():
            few, many = ([each for each in own if each.threads == n] for n in (least, threads))
            for row, means in _means(_against(run, few, {name: many})).items():
                rows.setdefault(row, {}).update(means)
        if rows := {row: means for row, means in rows.items() if means}:
            title, fewer = f"What {threads} threads gain", plural(least, "thread")
            about = f"Each implementation on {threads} threads, beside itself on {fewer}."
            contests.append(Contest(title, about, f"itself on {fewer}", rows))
    return contests


def under_ceilings(run: Run) -> list[Contest]:
    """The speed-ups over the best peer, where it too is held to fewer threads."""
    contests = []
    for threads in reversed(thread_ceilings(run)[1:]):
        compared = [board for board in boards(run, threads) if board.compared]
        rows = {
            label(board.ranking, over_peers=True): {
                name: board.fairest.ranking.means[name] for name in board.compared
            }
            for board in compared
        }
        if rows:
            most = plural(threads, "thread")
            about = f"The speed-ups when neither side may use more than {most}."
            if any(board.fairest is not board for board in compared):
                about += " Below float32, a peer is timed in float32 where that is the faster."
            contests.append(Contest(f"With at most {most}", about, "the fastest peer", rows))
    return contests


def trades(run: Run) -> list[Trades]:
    """For each device with several precisions: inference, over one lead's widest precision."""
    inference = [board for board in boards(run) if board.kind != TRAINING]
    together = tuple(replace(each, suite="", also_in=()) for each in run.workloads)
    found = []
    for device in dict.fromkeys(board.ranking.device for board in inference):
        runners: dict[tuple[str, str], list[Measurement]] = {}
        for board in (each for each in inference if each.ranking.device == device):
            for name in board.shown:
                precision, times = board.ranking.precision, board.timed(name).values()
                own = [s.measurement for s in times if s.measurement.precision == precision]
                for each in own:
                    runners.setdefault((name, precision), []).append(replace(each, precision=""))
        if len({precision for _, precision in runners}) < 2:
            continue
        first = min(runners, key=lambda runner: precision_order(runner[1]))
        named = {" in ".join(runner): own for runner, own in runners.items()}
        (ranking,) = _against(replace(run, workloads=together), runners[first], named)
        shared = {each.token for each in runners[first]}
        made = [
            Trade(*runner, mean, max(each.error or 0 for each in own if each.token in shared))
            for runner, own in runners.items()
            if (mean := ranking.means.get(" in ".join(runner)))
        ]
        made.sort(key=lambda each: precision_order(each.precision))
        found.append(Trades(" in ".join(first), made))
    return found


def margins(found: Sequence[Board]) -> dict[tuple[str, str], set[float]]:
    """By precision and implementation, each workload's error over its bound, wrong ones too."""
    strips: dict[tuple[str, str], set[float]] = {}
    for board in sorted(found, key=lambda each: precision_order(each.ranking.precision)):
        for row in board.ranking.rows:
            for name in board.shown:
                if (each := row.standings.get(name)) and (margin := each.measurement.margin):
                    strips.setdefault((each.measurement.precision, name), set()).add(margin)
    return strips


def sized(found: Sequence[Board]) -> list[list[Board]]:
    """For each device, the inference in its widest precision, if that has sizes to compare."""
    groups: dict[str, list[Board]] = {}
    for board in sorted(found, key=lambda each: precision_order(each.ranking.precision)):
        workloads = (row.workload for row in board.ranking.rows)
        if (
            board.kind != TRAINING
            and board.charted
            and all(w.operations * w.hidden for w in workloads)
        ):
            own = groups.setdefault(board.ranking.device, [])
            if not own or own[0].ranking.precision == board.ranking.precision:
                own.append(board)
    return list(groups.values())


def label(ranking: Ranking, over_peers: bool = False) -> str:
    precision = ranking.precisions if over_peers else ranking.precision
    return glossary.suite(ranking.suite).title + f", {precision}" * (precision != "float32")


def _runners(run: Run, names: Iterable[str]) -> dict[str, list[Measurement]]:
    return {name: [m for m in run.measurements if m.implementation == name] for name in names}


def _at_most_threads(run: Run, name: str) -> list[Measurement]:
    """As a baseline it would be credited with its best thread count, which the others are not."""
    return [each.measurement for board in boards(run) for each in board.timed(name).values()]


def _against(
    run: Run, baseline: Sequence[Measurement], others: Mapping[str, Sequence[Measurement]]
) -> list[Ranking]:
    """The rankings that the run would have if `baseline` were its only peer."""
    runners = {_BASELINE: baseline, **others}
    entrants = (
        Entrant(_BASELINE, Role.PEER, "cpu"),
        *(Entrant(n, Role.GUEST, "cpu") for n in others),
    )
    renamed = (replace(each, implementation=name) for name, own in runners.items() for each in own)
    workloads = tuple(replace(each, full_twin="") for each in run.workloads)  # nobody may pad
    recast = replace(run, entrants=entrants, workloads=workloads, measurements=tuple(renamed))
    return [board.ranking for board in boards(recast) if board.compared]


def _means(found: Sequence[Ranking]) -> dict[str, dict[str, Mean]]:
    return {
        label(each): {name: mean for name, mean in each.means.items() if name != _BASELINE}
        for each in found
    }
