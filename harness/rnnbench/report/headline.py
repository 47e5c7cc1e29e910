"""The mean speed-ups at a glance: for a page, and as one image for a README."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from rnnbench.report import cudnn, drawing
from rnnbench.report.chapter import Chapter
from rnnbench.report.drawing import DECISION_COLOURS, FAINT, GRID, INK
from rnnbench.report.marks import Marks, marks_for
from rnnbench.report.speed import Board, label
from rnnbench.wording import declared, plural, ratio
from rnnops import InputError

_PITCH, _FIGURES, _HEAD, _FOOT = 22.0, 50.0, 52.0, 58.0  # in points

Bar = tuple[str, Board, str]  # its label, and whose mean it is


def bars(boards: Sequence[Board]) -> list[Bar]:
    several = len({name for board in boards for name in board.compared}) > 1
    return [
        (label(board.ranking) + f": {name}" * several, board, name)
        for board in boards
        for name in board.compared
    ]


@drawing.chart
def overview(boards: Sequence[Board], marks: Marks) -> Figure:
    chosen = bars(boards)
    figure, axes = drawing.rows([text for text, _, _ in chosen], _FIGURES, _PITCH)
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
    across, plot = min(len(panels), 2), _PITCH * max(len(own) for _, own in panels)
    down, step = -(-len(panels) // across), _HEAD + plot + 20
    width, height = across * drawing.WIDTH + 16, down * step + _FOOT - 20
    with drawing.style(**{"svg.fonttype": "path"}):
        figure = Figure((width / 72, height / 72), facecolor="none")
        inches: dict[str, Any] = {"transform": figure.dpi_scale_trans}
        rounded = "round,pad=0,rounding_size=0.1"
        card = FancyBboxPatch(
            (0.01, 0.01), width / 72 - 0.02, height / 72 - 0.02, rounded, **inches
        )
        card.set(facecolor="white", edgecolor=GRID, zorder=-1)
        figure.add_artist(card)

        def write(x: float, y: float, text: str, size: float, weight: str, colour: str) -> None:
            text = drawing.short(text, int(620 / size * (across if y < 20 else 1) + 2))
            figure.text(x / 72, y / 72, text, size=size, weight=weight, color=colour, **inches)

        for index, (chapter, own) in enumerate(panels):
            x, top = 8 + index % across * drawing.WIDTH, height - index // across * step
            title, rivals = _titles(chapter, own)
            write(x + 10, top - 24, title, 11.5, "bold", INK)
            write(x + 10, top - 39, rivals, 9.5, "normal", FAINT)
            labels = [text for text, _, _ in own]
            left = drawing.label_width(labels) + 12
            axes = drawing.place(
                figure, x + left, top - _HEAD - plot, drawing.WIDTH - left - _FIGURES - 4, plot
            )
            drawing.label_rows(axes, labels)
            _draw_bars(axes, own, marks)
            drawing.ratio_axis(axes.xaxis, "")
        key = "Bars: geometric means, 95% intervals. Dots: workloads. Shaded: slower."
        if any(board.ranking.means[name].noisy for _, own in panels for _, board, name in own):
            key += " *: some are noisy."
        write(18, 14, key, 8.5 if across > 1 else 7, "normal", FAINT)
        return drawing.svg(figure)


def _titles(chapter: Chapter, own: Sequence[Bar]) -> tuple[str, str]:
    names = ", ".join(dict.fromkeys(name for _, _, name in own))
    peers = list(dict.fromkeys(peer for _, board, _ in own for peer in board.ranking.peers))
    peers = [cudnn.IN_WORDS if each == cudnn.PEER else each for each in peers]
    threads = own[0][1].threads
    where = chapter.machine.partition(", ")[0] + (
        f", {plural(threads, 'thread')}" if threads else ""
    )
    over = f"{own[0][1].ranking.precision} speed-up over {'the fastest of ' * (len(peers) > 1)}"
    error = max(chapter.activation_errors.get(name, 0) for _, _, name in own)
    rivals = "; ".join(filter(None, (declared(error), over + ", ".join(peers))))
    return f"{names} on {where}{' (partial)' * chapter.partial}", rivals


def _draw_bars(axes: Axes, chosen: Sequence[Bar], marks: Marks) -> None:
    half = 0.3 * _PITCH * len(chosen) / (axes.bbox.height * 72 / axes.figure.dpi)  # of a bar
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
