"""The mean speed-ups at a glance: for a page, and as one image for a README."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from rnnbench.report import drawing, glossary
from rnnbench.report.chapter import Chapter
from rnnbench.report.drawing import DECISION_COLOURS, FAINT, GRID, INK
from rnnbench.report.marks import Marks, marks_for
from rnnbench.report.speed import Board
from rnnbench.report.summary import model_files
from rnnbench.results.statistics import CONFIDENCE
from rnnbench.wording import declared, plural, ratio
from rnnops import InputError

_BAR, _FIGURES, _LINE = 13.0, 50.0, 12.5  # in points
_LETTERS = 70  # in a line of small print across one panel

Bar = tuple[str, Board, str]  # its label, and whose mean it is


def bars(boards: Sequence[Board]) -> list[Bar]:
    """The figures of the first screen."""
    several = len({name for board in boards for name in board.compared}) > 1
    return [
        (_label(board) + f"\n{name}" * several, board.fairest, name)
        for board in boards
        for name in board.compared
    ]


def _label(board: Board) -> str:
    ranking = board.ranking
    rows = glossary.rows_of(row.workload for row in ranking.rows)
    details = "timed alone" if model_files(board) else rows
    said = ", ".join(filter(None, (details, ranking.precision * (ranking.precision != "float32"))))
    return glossary.suite(ranking.suite).title + f"\n({said})" * bool(said)


@drawing.chart
def overview(boards: Sequence[Board], marks: Marks) -> Figure:
    chosen = bars(boards)
    figure, axes = drawing.rows([text for text, _, _ in chosen], _FIGURES)
    _draw_bars(axes, chosen, marks)
    drawing.ratio_axis(axes.xaxis, "speed-up over the fastest peer")
    return figure


def draw(chapters: Sequence[Chapter]) -> str:
    """A panel for each machine, in its widest precision. It has its own ground, for dark pages."""
    panels = [
        (chapter, own)
        for chapter in chapters
        if (
            own := bars([b for b in chapter.boards if b.ranking.precision == chapter.precisions[0]])
        )
    ]
    if not panels:
        raise InputError("there is no headline to draw: nothing was timed beside a peer")
    marks = marks_for(name for chapter in chapters for name in chapter.names)
    across, every = min(len(panels), 2), [bar for _, own in panels for bar in own]
    plot = drawing.row_pitch([text for text, _, _ in every]) * max(len(own) for _, own in panels)
    head = 36 + _LINE * max(len(_subtitle(*each)) for each in panels)
    key = textwrap.wrap(_key(every), _LETTERS * across + 10)
    down, step = -(-len(panels) // across), head + plot + 20
    width, height = across * drawing.WIDTH + 16, down * step + _LINE * len(key) + 14
    with drawing.style(**{"svg.fonttype": "path"}):
        figure = Figure((width / 72, height / 72), facecolor="none")
        inches: dict[str, Any] = {"transform": figure.dpi_scale_trans}
        rounded = "round,pad=0,rounding_size=0.1"
        card = FancyBboxPatch(
            (0.01, 0.01), width / 72 - 0.02, height / 72 - 0.02, rounded, **inches
        )
        card.set(facecolor="white", edgecolor=GRID, zorder=-1)
        figure.add_artist(card)

        def write(x: float, top: float, lines: Sequence[str], size: float, **looks: Any) -> None:
            for number, line in enumerate(lines):
                y = top - _LINE * number
                figure.text(x / 72, y / 72, drawing.short(line, 200), size=size, **looks, **inches)

        for index, (chapter, own) in enumerate(panels):
            x, top = 8 + index % across * drawing.WIDTH, height - index // across * step
            write(x + 10, top - 24, [_title(chapter, own)], 11.5, weight="bold", color=INK)
            write(x + 10, top - 39, _subtitle(chapter, own), 9.5, color=FAINT)
            labels = [text for text, _, _ in own]
            left = drawing.label_width(labels) + 12
            axes = drawing.place(
                figure, x + left, top - head - plot, drawing.WIDTH - left - _FIGURES - 4, plot
            )
            drawing.label_rows(axes, labels)
            _draw_bars(axes, own, marks)
            drawing.ratio_axis(axes.xaxis, "")
        write(18, _LINE * len(key), key, 8.5, color=FAINT)
        return drawing.svg(figure)


def _title(chapter: Chapter, own: Sequence[Bar]) -> str:
    threads, partial = own[0][1].threads, any(board.run.partial for _, board, _ in own)
    rest = (f", {plural(threads, 'thread')}" if threads else "") + " (partial)" * partial
    return drawing.short(chapter.machine.partition(", ")[0], 52 - len(rest)) + rest


def _subtitle(chapter: Chapter, own: Sequence[Bar]) -> list[str]:
    """Its lines."""
    names = dict.fromkeys(name for _, _, name in own)
    peers = dict.fromkeys(peer for _, board, name in own for peer in board.rivals(name))
    rivals = chapter.in_words(peers)
    if len(peers) > 1:
        rivals = f"the fastest of {rivals} that can run each workload"
    precision = own[0][1].ranking.precisions
    said = f"Speed-up of {chapter.in_words(names)} in {precision}, over {rivals}."
    error = max(chapter.activation_errors.get(name, 0) for name in names)
    return textwrap.wrap(said, _LETTERS, max_lines=4) + [f"With {declared(error)}."] * bool(error)


def _key(every: Sequence[Bar]) -> str:
    noisy = any(board.ranking.means[name].noisy for _, board, name in every)
    return (
        f"A dot is one workload. A bar is their geometric mean, and the line in it is its "
        f"{CONFIDENCE:.0%} confidence interval. The shaded side is slower."
    ) + " A star marks a mean with noisy times in it." * noisy


def _draw_bars(axes: Axes, chosen: Sequence[Bar], marks: Marks) -> None:
    half = _BAR / 2 * len(chosen) / (axes.bbox.height * 72 / axes.figure.dpi)  # of a bar
    for row, (_, board, name) in enumerate(chosen):
        mean, mark = board.ranking.means[name], marks[name]
        axes.barh(
            row, mean.speedup - 1, 2 * half, left=1, color=mark.colour, alpha=0.3, linewidth=0
        )
        axes.vlines(mean.speedup, row - half, row + half, mark.colour, linewidth=1.6, zorder=4)
        ratios = [each.speedup for each in board.timed(name).values() if each.speedup]
        drawing.dots(axes, mark, [(each, row - half / 4) for each in ratios], 3.6, alpha=0.8)
        if mean.interval:
            axes.hlines(row + half * 0.65, *mean.interval, INK, linewidth=1.1, zorder=5)
        text = ratio(mean.speedup) + "*" * bool(mean.noisy)
        colour = DECISION_COLOURS[mean.decision]
        drawing.beside(axes, row, text, right=True, weight="bold", color=colour)
