"""The charts of a machine's page. Their keys are in the page, where they can wrap."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from statistics import median

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rnnbench.report import drawing
from rnnbench.report.drawing import FAINT, INK, LOSS, LOSS_GROUND, chart, dots
from rnnbench.report.history import Digest, Point
from rnnbench.report.marks import Mark, Marks
from rnnbench.report.speed import Board, Contest, Trades, label
from rnnbench.results.doubts import is_noisy
from rnnbench.results.records import WorkloadRecord
from rnnbench.results.standings import Mean, Standing
from rnnbench.wording import count, duration, ratio, round_duration

MOST_ROWS = 20  # more workloads than this are ranked along an axis, without their names
PEERS_WITHIN = 5  # a slower peer would squeeze all that matters into a corner
MOST_POINTS = 100  # of a trend; past this, neighbouring runs are pooled
_OVER_PEER = "speed-up over the best peer"

Points = list[tuple[float, float]]


@chart
def speedups(board: Board, marks: Marks) -> Figure:
    ranking = board.ranking
    rows = [row for row in ranking.rows if row.best_peer]
    if len(rows) > MOST_ROWS:
        return _ranked(board, marks)
    figure, axes = drawing.rows([*(row.workload.token for row in rows), "geometric mean"], 46)
    axes.texts[-1].set_fontweight("bold")
    for name in ranking.peers:
        own = enumerate(row.standings.get(name) for row in rows)
        points = [(each.speedup, float(row)) for row, each in own if each and each.speedup]
        dots(axes, marks[name], [p for p in points if p[0] * PEERS_WITHIN >= 1], 5.5, alpha=0.85)
    for shift, name in zip(drawing.lanes(len(board.compared)), board.compared, strict=True):
        figures = [*(row.standings.get(name) for row in rows), ranking.means[name]]
        _estimates(axes, marks[name], figures, shift, name == board.compared[0])
    drawing.ratio_axis(axes.xaxis, _OVER_PEER)
    return figure


def _estimates(
    axes: Axes, mark: Mark, figures: Sequence[Standing | Mean | None], shift: float, named: bool
) -> None:
    """One for each row, with its interval, and if `named` with its figure in the margin."""
    own = [(row, e.speedup, e.interval) for row, e in enumerate(figures) if e and e.speedup]
    dots(axes, mark, [(speedup, row + shift) for row, speedup, _ in own], zorder=4)
    if spans := [(row + shift, *interval) for row, _, interval in own if interval]:
        ys, lows, highs = zip(*spans, strict=True)
        axes.hlines(ys, lows, highs, mark.colour, linewidth=1.5, zorder=4)
    noisy = {row for row, each in enumerate(figures) if each and each.noisy}
    for row, speedup, _ in own if named else ():
        colour, weight = (LOSS, "bold") if speedup < 1 else (INK, "normal")
        text = ratio(speedup) + "*" * (row in noisy)
        drawing.beside(axes, row, text, right=True, color=colour, weight=weight)


def _ranked(board: Board, marks: Marks) -> Figure:
    figure, axes = drawing.plot()
    for name in board.compared:
        own = sorted((e.speedup, e.interval) for e in board.timed(name).values() if e.speedup)
        dots(axes, marks[name], [(rank, each) for rank, (each, _) in enumerate(own, 1)], 4)
        if spans := [(rank, *each) for rank, (_, each) in enumerate(own, 1) if each]:
            xs, lows, highs = zip(*spans, strict=True)
            axes.vlines(xs, lows, highs, marks[name].colour, linewidth=0.8)
    axes.set_xlabel("workloads, the worst first")
    drawing.ratio_axis(axes.yaxis, _OVER_PEER)
    return figure


@chart
def times(board: Board, marks: Marks) -> Figure:
    """A stream's step is a mark at its median, and a line to its 99th percentile."""
    rows, names = board.charted[: 3 * MOST_ROWS], board.shown
    pitch = max(drawing.ROW, 6.5 * len(names))
    figure, axes = drawing.rows([row.workload.token for row in rows], 56, pitch)
    tails = False
    for shift, name in zip(drawing.lanes(len(names), 0.8), names, strict=True):
        points, spans = [], []
        for place, row in enumerate(rows):
            if (each := row.standings.get(name)) and each.seconds:
                steps = each.measurement.percentiles
                points.append((steps.median if steps else each.seconds, place + shift))
                spans += [(place + shift, steps.median, steps.p99)] if steps else []
        dots(axes, marks[name], points, 5.5)
        for seconds, y in points if name == names[0] else ():
            noisy = is_noisy(rows[round(y)].standings[name].measurement)
            drawing.beside(axes, round(y), duration(seconds) + "*" * noisy, right=True)
        if spans:
            ys, medians, p99s = zip(*spans, strict=True)
            axes.hlines(ys, medians, p99s, marks[name].colour, linewidth=1.2)
            ends = list(zip(p99s, ys, strict=True))
            dots(axes, marks[name], ends, 5, marker="|", markeredgewidth=1.2)
            tails = True
    drawing.log_axis(axes.xaxis, "one step: median to p99" if tails else "one call", round_duration)
    return figure


@chart
def contest(held: Contest, marks: Marks) -> Figure:
    names = held.names
    alone = len(names) == 1
    pitch = max(drawing.ROW, 6 * len(names))
    figure, axes = drawing.rows(list(held.rows), 46 if alone else 12, pitch)
    for shift, name in zip(drawing.lanes(len(names), 0.8), names, strict=True):
        _estimates(axes, marks[name], [row.get(name) for row in held.rows.values()], shift, alone)
    drawing.ratio_axis(axes.xaxis, f"speed-up over {held.baseline}")
    return figure


@chart
def trade_off(held: Trades, marks: Marks) -> Figure:
    figure, axes = drawing.plot(left=58, right=36)
    first = held.trades[0]
    for name in dict.fromkeys(each.implementation for each in held.trades):
        own = [each for each in held.trades if each.implementation == name]
        points = [(each.mean.speedup, max(each.error, 1e-16)) for each in own]
        dots(axes, marks[name], points, 8, linestyle=":", linewidth=0.8)
        for each, point in zip(own, points, strict=True):
            if each is not first and each.precision == first.precision:
                continue  # these lie side by side, and one label does for all
            text, colour = drawing.short(each.precision), marks[name].colour
            offset = (4, 6) if name == first.implementation else (4, -12)
            axes.annotate(text, point, offset, textcoords="offset points", size=8.5, color=colour)
    least, most = axes.yaxis.get_data_interval()
    axes.update_datalim([(1, least / 4), (1, most * 4)], updatex=False)
    drawing.ratio_axis(axes.xaxis, f"speed-up over {held.baseline}")
    drawing.log_axis(axes.yaxis, "largest error against float64", _power)
    return figure


@chart
def margins(strips: dict[tuple[str, str], set[float]], marks: Marks) -> Figure:
    figure, axes = drawing.rows([f"{name}, {precision}" for precision, name in strips])
    for place, ((_, name), own) in enumerate(strips.items()):
        dots(axes, marks[name], [(each, place) for each in sorted(own)], 5, alpha=0.6)
    axes.update_datalim([(2, 0)], updatey=False)
    drawing.log_axis(axes.xaxis, "error over its bound (shaded: wrong)", _power)
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.axvspan(1, axes.get_xlim()[1], color=LOSS_GROUND, zorder=0, linewidth=0)
    return figure


@chart
def shares(boards: Sequence[Board], marks: Marks) -> Figure:
    names = list(dict.fromkeys(name for board in boards for name in board.shown))
    pitch = max(drawing.ROW, 6 * len(names))
    figure, axes = drawing.rows([label(board.ranking) for board in boards], 18, pitch)
    for shift, name in zip(drawing.lanes(len(names), 0.8), names, strict=True):
        points = [
            (each.share, place + shift)
            for place, board in enumerate(boards)
            for each in board.timed(name).values()
            if each.share
        ]
        dots(axes, marks[name], points, 4.5, alpha=0.7)
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.set_xlim(-0.02, max(1.0, axes.xaxis.get_data_interval()[1]) * 1.03)
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.set_xlabel("share of the machine's limit")
    return figure


def _standings(
    boards: Sequence[Board], names: Callable[[Board], Sequence[str]]
) -> Iterator[tuple[str, WorkloadRecord, Standing]]:
    for board in boards:
        for row in board.ranking.rows:
            for name in names(board):
                if name in row.standings:
                    yield name, row.workload, row.standings[name]


@chart
def throughput(boards: Sequence[Board], marks: Marks) -> Figure:
    figure, axes = drawing.plot()
    series: dict[str, Points] = defaultdict(list)
    for name, workload, each in _standings(boards, lambda board: board.shown):
        if workload.operations and each.seconds:
            series[name].append((workload.operations, workload.operations / each.seconds))
    for name, points in reversed(series.items()):
        dots(axes, marks[name], points, 4.5, alpha=0.75)
    drawing.log_axis(axes.xaxis, "operations in one call", count)
    drawing.log_axis(axes.yaxis, "operations a second", count)
    return figure


@chart
def by_width(boards: Sequence[Board], marks: Marks) -> Figure:
    figure, axes = drawing.plot()
    series: dict[str, Points] = defaultdict(list)
    for name, workload, each in _standings(boards, lambda board: board.compared):
        if workload.hidden and each.speedup:
            series[name].append((workload.hidden, each.speedup))
    for name, points in series.items():
        dots(axes, marks[name], points, 4.5, alpha=0.75)
    drawing.log_axis(axes.xaxis, "hidden units", "{:g}".format, base=2)
    drawing.ratio_axis(axes.yaxis, _OVER_PEER)
    return figure


@chart
def trend(runs: Sequence[tuple[Digest, list[Point]]], marks: Marks) -> Figure:
    """Speed-ups if there are any, as a machine's mood cancels out of them, and else times."""
    relative = any(point.speedup for _, points in runs for point in points)
    figure, axes = drawing.plot(115, left=52, right=26, width=290)
    size = math.ceil(len(runs) / MOST_POINTS)
    pools: dict[str, dict[int, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for index, (_, points) in enumerate(runs):
        for point in points:
            if point.speedup or not relative:  # pooled from the end, so the last point is the last
                pools[point.implementation][index + (len(runs) - 1 - index) % size].append(point)
    breaks: set[float] = set()
    for name, own in pools.items():
        values = [[p.speedup or p.seconds for p in pool] for pool in own.values()]
        ends = [
            [end for p in pool for end in p.interval or [p.speedup or p.seconds]]
            for pool in own.values()
        ]
        xs, colour = list(own), marks[name].colour
        line = [(float(x), median(each)) for x, each in zip(xs, values, strict=True)]
        dots(axes, marks[name], line, 4.5 if len(xs) <= 30 else 0, linestyle="-", linewidth=1.3)
        lows, highs = [min(each) for each in ends], [max(each) for each in ends]
        axes.fill_between(xs, lows, highs, color=colour, alpha=0.18, linewidth=0)
        breaks |= {(a + b) / 2 for a, b in pairwise(xs) if own[a][-1].basis != own[b][-1].basis}
    where = axes.get_xaxis_transform()
    axes.vlines(sorted(breaks), 0, 1, FAINT, ":", linewidth=0.8, transform=where)
    ticks = sorted({round(part * (len(runs) - 1) / 2) for part in range(3)})
    axes.set_xticks(ticks, [_when(runs[index][0]) for index in ticks], size=9)
    axes.set_xlim(-0.04 * len(runs), 1.04 * len(runs) - 1)
    if relative:
        drawing.ratio_axis(axes.yaxis, "over the best peer")
    else:
        drawing.log_axis(axes.yaxis, "", round_duration)
    return figure


def _when(run: Digest) -> str:
    if run.commit:
        return f"{drawing.short(run.commit.time[:10])}\n{drawing.short(run.commit.id[:7])}"
    return drawing.short(run.started[:10])


def _power(value: float) -> str:
    return f"{value:g}" if value >= 0.01 else f"{value:.1e}".replace(".0", "").replace("e-0", "e-")
