"""The project's speed targets for the CPU kernels, beside what a run measured.

Usage: python benchmarks/targets.py RESULTS.json

docs/results.md has the command for a run that measures them all.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean

from figures import Figure, print_figures

from rnnbench import results
from rnnbench.results.limits import arithmetic_peak
from rnnbench.results.standings import (
    Ranking,
    Row,
    error_over_peers,
    ragged_over_full,
    rankings,
    thread_ceilings,
)
from rnnops import Error

SMALLEST_STREAM = "lstm-t1-n1-i16-h16-stream"


class Scores:
    def __init__(self, run: results.Run) -> None:
        self._run = run
        self._rankings = {
            (each.suite, threads, each.precision): each
            for threads in thread_ceilings(run)
            for each in rankings(run, threads)
        }

    def ranking(self, suite: str, threads: int, precision: str = "float32") -> Ranking | None:
        return self._rankings.get((suite, threads, precision))

    def rows(
        self, suite: str, threads: int, precision: str = "float32", name: str = "native"
    ) -> list[Row]:
        """Those on which the implementation has a time."""
        ranking = self.ranking(suite, threads, precision)
        rows = ranking.rows if ranking else ()
        return [row for row in rows if name in row.standings and row.standings[name].seconds]

    def mean(
        self,
        suite: str,
        threads: int,
        target: float | None,
        precision: str = "float32",
        name: str = "native",
    ) -> Figure:
        what = f"{label(suite, threads, precision, name)}: mean speed-up"
        ranking = self.ranking(suite, threads, precision)
        if not ranking or not (mean := ranking.means.get(name)):
            return Figure(what, None, target)
        bounds = f", {mean.interval.low:.2f} to {mean.interval.high:.2f}" if mean.interval else ""
        note = f"{mean.workloads} of {len(ranking.rows)} workloads{bounds}"
        note += f"; {ranking.precisions}" * (ranking.precisions != precision)
        return Figure(what, mean.speedup, target, note=note)

    def least(
        self, suite: str, threads: int, target: float, only: str = "", precision: str = "float32"
    ) -> Figure:
        """Of the workloads whose tokens start with `only`."""
        rows = (
            row
            for row in self.rows(suite, threads, precision)
            if row.workload.token.startswith(only)
        )
        found = [(row.standings["native"].speedup, row.workload.token) for row in rows]
        speedup, token = min((each for each in found if each[0]), default=(None, only))
        what = f"{label(suite, threads, precision)}: least speed-up{f' of {only}' if only else ''}"
        ranking = self.ranking(suite, threads, precision)
        if ranking and ranking.precisions != precision:
            token += f"; {ranking.precisions}"
        return Figure(what, speedup, target, note=token)

    def over_float32(self, suite: str, precision: str) -> list[float]:
        """On two threads, each workload's time in float32 over that in this precision."""
        wide, narrow = (
            {
                row.workload.token: row.standings["native"].seconds
                for row in self.rows(suite, 2, each)
            }
            for each in ("float32", precision)
        )
        return [wide[token] / seconds for token, seconds in narrow.items() if token in wide]

    def over_peer(self, suite: str, precision: str, peer: str) -> list[float]:
        """On two threads, the speed-ups over one peer, on the workloads that it ran."""
        return [
            theirs.seconds / row.standings["native"].seconds
            for row in self.rows(suite, 2, precision)
            if (theirs := row.standings.get(peer)) and theirs.seconds
        ]

    def share_of_peak(self, threads: int, target: float, name: str, large_only: bool) -> Figure:
        shares = [
            row.workload.operations / row.standings[name].seconds / peak
            for row in self.rows("batched", threads, name=name)
            if not large_only or (row.workload.batch >= 16 and row.workload.hidden >= 128)
            if (peak := arithmetic_peak(row.standings[name].measurement, self._run.limits))
        ]
        where = " where N >= 16 and H >= 128" if large_only else ""
        what = f"{label('batched', threads, name=name)}: share of the arithmetic peak{where}"
        return summed_up(what, shares, target)

    def ragged(self, threads: int, target: float) -> Figure:
        ranking = self.ranking("ragged", threads)
        ratios = list(ragged_over_full(ranking, "native").values()) if ranking else []
        return summed_up(f"{label('ragged', threads)}: over the full batch", ratios, target, True)

    def error(self, suite: str, threads: int, precision: str) -> Figure:
        found = (error_over_peers(row, "native") for row in self.rows(suite, threads, precision))
        what = f"{label(suite, threads, precision)}: error over the peer's"
        return summed_up(what, list(filter(None, found)), 1, at_most=True)


def label(suite: str, threads: int, precision: str = "float32", name: str = "native") -> str:
    unusual = [word for word in (name, precision) if word not in ("native", "float32")]
    return ", ".join([*unusual, suite, "1 thread" if threads == 1 else f"{threads} threads"])


def summed_up(what: str, values: Sequence[float], target: float, at_most: bool = False) -> Figure:
    if not values:
        return Figure(what, None, target, at_most)
    note = f"mean of {len(values)}, from {min(values):.2f} to {max(values):.2f}"
    return Figure(what, geometric_mean(values), target, at_most, note)


def lower_precisions(scores: Scores, has_vnni: bool) -> Iterator[Figure]:
    """Without VNNI, as on a CPU with AVX2 alone, the targets are lower."""
    for suite, int16 in (("latency", (2.5, 3)), ("batched", (1.8, 2))):
        yield scores.mean(suite, 2, int16[has_vnni], "int16")
        yield scores.least(suite, 2, 1.3, precision="int16")
        what = f"{label(suite, 2, 'int8')}: speed-up over ONNX Runtime's"
        found = scores.over_peer(suite, "int8", "onnxruntime")
        yield summed_up(what, found, 1.5 if has_vnni else 1.15)
        yield scores.error(suite, 2, "int8")
        if has_vnni:
            yield scores.mean(suite, 2, 1.5, "bfloat16")
            yield scores.error(suite, 2, "bfloat16")
        least = min(scores.over_float32(suite, "bfloat16"), default=None)
        yield Figure(f"{label(suite, 2, 'bfloat16')}: least speed-up over our float32", least, 0.85)
    what = f"{label('batched', 2, 'int8')}: speed-up over our float32"
    yield summed_up(what, scores.over_float32("batched", "int8"), 1.7)


def figures(run: results.Run) -> Iterator[Figure]:
    scores = Scores(run)
    yield scores.mean("latency", 2, 2.5)
    yield scores.mean("latency", 1, 1.9)
    yield scores.mean("batched", 2, 1.7)
    yield scores.share_of_peak(1, 0.88, "native", large_only=True)
    yield scores.mean("sweep", 2, 1.8)
    yield scores.least("sweep", 2, 1)
    yield scores.ragged(2, 0.6)
    yield scores.least("streaming", 2, 3, only=SMALLEST_STREAM)
    processor = run.machine.processor
    sets = processor.instruction_sets if processor else ()
    yield from lower_precisions(scores, has_vnni=any("vnni" in each for each in sets))
    yield scores.mean("latency", 2, None, name="avx2")
    yield scores.mean("batched", 2, None, name="avx2")
    yield scores.share_of_peak(1, 0.8, "avx2", large_only=False)
    yield scores.mean("training", 2, 3)
    yield scores.least("training", 2, 1.15, only="lstm")
    yield scores.least("training", 2, 1.4)
    for suite, floor in (("latency", 1.8), ("batched", 1.3)):
        figure = scores.mean(suite, 2, floor)
        yield figure._replace(what=f"{figure.what}, against the floor")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        runs = results.load(Path(sys.argv[1]))
    except Error as error:
        sys.exit(f"error: {error}")
    for each in runs:
        print(f"{each.machine.cpu}, {each.started}{', partial' if each.partial else ''}")
        print_figures(list(figures(each)))
