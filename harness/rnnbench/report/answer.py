"""What a run says about each `--model`, in a sentence or two."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from rnnbench.peers.names import CONVERTED, FROZEN
from rnnbench.results import Run
from rnnbench.results.records import ModelRecord
from rnnbench.results.standings import Ranking, Row, rankings
from rnnbench.results.statistics import by_process, interval
from rnnbench.wording import duration, percent, plural, ratio

_RUNTIME, _TORCH = "onnxruntime", "torch"
_NEARLY_ALL = 0.95  # past this share, a bound on the gain is lost in the noise


@dataclass(frozen=True)
class _Race:
    """A model's workloads, on one kind of device and in one precision."""

    model: ModelRecord
    ranking: Ranking
    rows: Sequence[Row]

    @property
    def finishers(self) -> list[str]:
        """Those with a time on every workload, the fastest first."""
        names = self.ranking.implementations
        timed = [name for name in names if all(_seconds(row, name) for row in self.rows)]
        return sorted(timed, key=self.seconds)

    def seconds(self, name: str) -> float:
        return self._together([_seconds(row, name) for row in self.rows])

    def is_surely_faster(self, name: str, other: str) -> bool:
        pairs = zip(self._by_process(name), self._by_process(other), strict=False)
        logs = [math.log(theirs / own) for own, theirs in pairs]
        bounds = interval(self.seconds(other) / self.seconds(name), logs)
        return bounds is not None and bounds.low > 1

    def speedup(self, name: str, other: str) -> str:
        """With its range, where a mean would hide one."""
        each = sorted(_seconds(row, other) / _seconds(row, name) for row in self.rows)
        span = f" ({ratio(each[0])} to {ratio(each[-1])})" if each[-1] > 1.2 * each[0] else ""
        return ratio(self.seconds(other) / self.seconds(name)) + span

    def _by_process(self, name: str) -> list[float]:
        times = (by_process(row.standings[name].measurement.samples) for row in self.rows)
        return [self._together(each) for each in zip(*times, strict=False)]

    def _together(self, times: Sequence[float]) -> float:
        """As often as the model calls each, if that is known."""
        if not self.model.layers:
            return geometric_mean(times)
        by_token = {row.workload.token: each for row, each in zip(self.rows, times, strict=True)}
        return sum(each.calls * by_token[each.token] for each in self.model.layers)


def answers(run: Run) -> list[str]:
    """One for each model. An interrupted run has none."""
    ranked = rankings(run)
    return [
        f"{model.file}: {' '.join(_sentences(run, model, ranked))}"
        for model in (() if run.partial else run.models)
    ]


def _sentences(run: Run, model: ModelRecord, ranked: Sequence[Ranking]) -> Iterator[str]:
    if model.seconds:
        yield _share(model, model.seconds)
    tokens = {each.token for each in model.layers} or set(model.tokens)
    races = [
        _Race(model, ranking, rows)
        for ranking in ranked
        if len(rows := [row for row in ranking.rows if row.workload.token in tokens]) == len(tokens)
    ]
    for race in races:
        if race.finishers:
            yield from _outcome(run, race, races)
    if not any(race.finishers for race in races):
        yield "No implementation was right and timed on all its recurrent layers."
    own = (each for each in run.measurements if each.token in model.tokens)
    if failed := dict.fromkeys(each.implementation for each in own if each.outcome.is_failure):
        yield f"On its layers, {', '.join(failed)} failed."


def _share(model: ModelRecord, seconds: float) -> str:
    share = (model.untimed_seconds + sum(each.seconds for each in model.layers)) / seconds
    whole = f"its {duration(seconds)} in ONNX Runtime"
    whole += f" on {'guessed inputs (' + model.inputs + ')' if model.guessed else model.inputs}"
    if share > _NEARLY_ALL:
        return f"The recurrent layers take nearly all of {whole}."
    return (
        f"The recurrent layers take {percent(share)} of {whole}, so no kernel can make the whole "
        f"more than about {ratio(1 / (1 - share))} as fast."
    )


def _outcome(run: Run, race: _Race, races: Sequence[_Race]) -> Iterator[str]:
    names, ranking = race.finishers, race.ranking
    where = "".join(
        (
            " in training" * race.rows[0].workload.training,
            f" in {ranking.precision}" * (ranking.precision != "float32" or len(races) > 1),
            " on the GPU" * (ranking.device != "cpu"),
        )
    )
    layers = f"{'those' if race.model.seconds else 'the recurrent'} layers{where}"
    if {_TORCH, CONVERTED} <= set(names):
        frozen = f", and frozen {race.speedup(FROZEN, _TORCH)}" if FROZEN in names else ""
        speedup = race.speedup(CONVERTED, _TORCH)
        yield f"After convert, {layers} are {speedup} as fast as torch.nn's{frozen}."
        layers = "them"
    first, *others = names
    if not others:
        said = f"Only {first} has a time on {layers}"
    elif race.is_surely_faster(first, others[0]):
        said = f"On {layers}, {first} is the fastest"
    else:
        said = f"On {layers}, {first} came first, but not clearly ahead of {others[0]}"
    peers = [name for name in others if name in ranking.peers]
    if rival := _RUNTIME if race.model.seconds and _RUNTIME in peers else next(iter(peers), None):
        said += f": {race.speedup(first, rival)} as fast as {rival}"
    if gain := _gain_of_the_whole(race, first, races):
        said += f", which would make the whole about {ratio(gain)} as fast"
    cases = (each for each in run.conformance if each.precision == ranking.precision)
    failures = sum(each.implementation == first and each.outcome.is_failure for each in cases)
    yield said + f"; but it fails {plural(failures, 'case')}" * bool(failures) + "."


def _gain_of_the_whole(race: _Race, name: str, races: Sequence[_Race]) -> float | None:
    """If each node's time changed as that of its workload does, from the runtime's to `name`'s."""
    model = race.model
    if not model.seconds or not model.layers or race.ranking.device != "cpu":
        return None
    runtime = {
        (row.workload.token, each.ranking.precision): _seconds(row, _RUNTIME)
        for each in races
        for row in each.rows
    }
    own = {row.workload.token: _seconds(row, name) for row in race.rows}
    pairs = [(each, runtime.get((each.token, each.precision))) for each in model.layers]
    after = [each.seconds * own[each.token] / theirs for each, theirs in pairs if theirs]
    before = sum(each.seconds for each in model.layers)
    if len(after) < len(pairs) or not before or math.isclose(sum(after), before):
        return None
    whole = max(model.seconds, before + model.untimed_seconds)
    return whole / (whole - before + sum(after))


def _seconds(row: Row, name: str) -> float:
    """0 if it has no time that counts."""
    return (row.standings[name].seconds or 0.0) if name in row.standings else 0.0
