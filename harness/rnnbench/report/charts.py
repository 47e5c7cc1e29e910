"""The charts of a machine's page. Their keys are in the page, where they can wrap."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rnnbench.problems.model_tokens import is_of_model
from rnnbench.report import drawing
from rnnbench.report.drawing import DECISION_COLOURS, INK, LOSS_GROUND, chart, dots
from rnnbench.report.marks import Mark, Marks
from rnnbench.report.speed import Board, Contest, Trades, label
from rnnbench.results.doubts import is_noisy
from rnnbench.results.records import WorkloadRecord
from rnnbench.results.standings import Decision, Mean, Row, Standing
from rnnbench.wording import count, duration, ratio, round_duration

MOST_ROWS = 20  # more workloads than this are ranked along an axis, without their names
PEERS_WITHIN = 5  # a slower peer would squeeze all that matters into a corner
_OVER_PEER = "speed-up over the fastest peer"

Points = list[tuple[float, float]]


@chart
def speedups(board: Board, marks: Marks) -> Figure:
    ranking = board.ranking
    rows = [row for row in ranking.rows if row.best_peer]
    if len(rows) > MOST_ROWS:
        return _ranked(board, marks)
    figure, axes = drawing.rows([*map(_label, rows), "geometric mean"], 46)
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


def _label(row: Row) -> str:
    """A model's file has a line to itself."""
    if not is_of_model(token := row.workload.token):
        return token
    file, _, layer = token.partition(":")
    return file + "\n" + ", ".join(layer.rsplit(":", 1))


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
    for row, speedup, interval in own if named else ():
        decision = Decision.of(interval)
        colour, weight = (
            DECISION_COLOURS[decision],
            "bold" if decision is Decision.LOSS else "normal",
        )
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
    figure, axes = drawing.rows([_label(row) for row in rows], 56, pitch)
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
    drawing.log_axis(axes.xaxis, "error over its bound (shaded is wrong)", _power)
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


def _power(value: float) -> str:
    return f"{value:g}" if value >= 0.01 else f"{value:.1e}".replace(".0", "").replace("e-0", "e-")
