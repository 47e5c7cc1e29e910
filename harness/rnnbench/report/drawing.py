"""What all charts share: their size, axes and marks, and the way to SVG.

A chart is drawn as wide as a phone, and a wide page sets two side by side. Margins are worked out
from the labels' lengths, since matplotlib's own layout would take most of a report's time.
"""

import base64
import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import pairwise
from typing import Any, ParamSpec

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from rnnbench.report.marks import Mark
from rnnbench.results.standings import Decision
from rnnbench.wording import TIMES

INK, FAINT, GRID = "#1c2128", "#5b6470", "#e3e6ea"
LOSS, LOSS_GROUND = "#a33c00", "#fdf1ec"
DECISION_COLOURS = {Decision.WIN: INK, Decision.LOSS: LOSS, Decision.TOO_CLOSE: FAINT}

WIDTH, ROW, FONT = 380.0, 19.0, 10.0  # in points
_LETTER = 0.53 * FONT  # a generous mean width
_LONGEST_LABEL, _MOST_LINES = 32, 4
_RATIO_TICKS: tuple[Sequence[float], ...] = (  # from fine to coarse
    (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 3, 4, 6, 10, 20, 50),
    (0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256),
    (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300),
    (0.001, 0.01, 0.05, 0.2, 1, 5, 20, 100, 1000),
    [10.0**power for power in range(-8, 9, 2)],
)

_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rnnbench",
    "text.parse_math": False,  # a $ in a layer's name is only a $
    "font.size": FONT,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": FAINT,
    "figure.facecolor": "none",  # the page's ground shows, in either theme
    "axes.facecolor": "none",
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": GRID,
    "grid.linewidth": 0.6,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.color": FAINT for axis in "xy"},
}

_Arguments = ParamSpec("_Arguments")


@contextmanager
def style(**changes: Any) -> Iterator[None]:
    """A user's matplotlibrc has no say: it might hand the labels to TeX."""
    with matplotlib.style.context(_STYLE | changes, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        yield


def svg(figure: Figure) -> str:
    image = io.StringIO()
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    text = image.getvalue()
    return text[text.index("<svg") :]


def chart(draw: Callable[_Arguments, Figure]) -> Callable[_Arguments, str]:
    """Makes a function that draws a figure give a data URI."""

    @wraps(draw)
    def drawn(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> str:
        with style():
            text = svg(draw(*arguments, **options))
        text = re.sub(r"\s*<[^>]*>", _shorter_tag, text)
        text = text.replace("*{", "text{font-family:system-ui,sans-serif!important}*{", 1)
        return "data:image/svg+xml;base64," + base64.b64encode(text.encode()).decode()

    return drawn


def _shorter_tag(tag: re.Match[str]) -> str:
    return re.sub(r'(?<=\.\d\d)\d+|(?<=<g) id="[^"]*"', "", " ".join(tag[0].split()))


def plot(
    height: float = 190, left: float = 54, right: float = 20, width: float = WIDTH
) -> tuple[Figure, Axes]:
    figure = Figure((width / 72, (height + 40) / 72))
    return figure, place(figure, left, 34, width - left - right, height)


def place(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    across, up = figure.get_size_inches() * 72
    return figure.add_axes((left / across, bottom / up, width / across, height / up))


def rows(labels: Sequence[str], right: float = 12, pitch: float = ROW) -> tuple[Figure, Axes]:
    """A plot whose row `i`, from the top, is at y = i."""
    figure, axes = plot(max(pitch, row_pitch(labels)) * len(labels), label_width(labels), right)
    label_rows(axes, labels)
    return figure, axes


def row_pitch(labels: Sequence[str]) -> float:
    return ROW + 1.2 * FONT * (max(len(_lines(each)) for each in labels) - 1)


def label_width(labels: Sequence[str]) -> float:
    return 12 + _LETTER * max(len(line) for each in labels for line in _lines(each))


def _lines(label: str) -> list[str]:
    """A long name is wrapped, and only a very long one is cut."""
    parts = [short(each, 2 * _LONGEST_LABEL - 2) for each in label.split("\n")]
    lines = [line for each in parts for line in textwrap.wrap(each, _LONGEST_LABEL)]
    return lines[:_MOST_LINES] or [""]


def label_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks([])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    for row, label in enumerate(labels):
        beside(axes, row, label)
    between = [row + 0.5 for row in range(len(labels) - 1)]
    axes.hlines(between, 0, 1, GRID, linewidth=0.6, transform=axes.get_yaxis_transform(), zorder=1)


def beside(axes: Axes, row: float, text: str, right: bool = False, **looks: Any) -> None:
    x, align = (1.025, "left") if right else (-0.025, "right")
    where = axes.get_yaxis_transform()
    axes.text(x, row, "\n".join(_lines(text)), ha=align, va="center", transform=where, **looks)


def dots(
    axes: Axes, mark: Mark, points: Sequence[tuple[float, float]], size: float = 6, **looks: Any
) -> None:
    xs, ys = [x for x, _ in points], [y for _, y in points]
    usual: dict[str, Any] = {"linestyle": "", "markeredgewidth": 0, "zorder": 3}
    usual |= {"color": mark.colour, "marker": mark.shape, "markersize": size}
    axes.plot(xs, ys, **(usual | looks))


def lanes(count: int, spread: float = 0.7) -> list[float]:
    """Offsets that keep several implementations apart within one row."""
    return [spread * ((index + 0.5) / count - 0.5) for index in range(count)]


def ratio_axis(axis: Axis, label: str) -> None:
    """Logarithmic, so that half as fast lies as far out as twice as fast. Slower is shaded.

    An interval that reaches far beyond every estimate runs off the edge.
    """
    axes, across = axis.axes, axis is axis.axes.xaxis
    estimates = np.concatenate([[1], *(line.get_data()[not across] for line in axes.lines)])
    least, most = axis.get_data_interval()
    low = min(max(least, np.nanmin(estimates) / 2), 0.9) / 1.08
    high = max(min(most, np.nanmax(estimates) * 2), 1.1) * 1.08
    fitting = ([each for each in steps if low <= each <= high] for steps in _RATIO_TICKS)
    ticks = next((each for each in fitting if _have_room(each, axis, high / low)), [1.0])
    _log_axis(axis, label, low, high, {each: f"{each:g}{TIMES}" for each in ticks})
    (axes.axvspan if across else axes.axhspan)(low, 1, color=LOSS_GROUND, zorder=0, linewidth=0)
    (axes.axvline if across else axes.axhline)(1, color=INK, linewidth=0.8, zorder=2)


def log_axis(axis: Axis, label: str, name: Callable[[float], str], base: int = 10) -> None:
    least, most = axis.get_data_interval()
    low, high = least / 1.3, most * 1.3
    powers = range(math.floor(math.log(low, base)), math.ceil(math.log(high, base)) + 1)
    fine = [(1, 1.5, 2, 3, 4, 5, 6, 8), (1, 2, 5), (1, 3)] if base == 10 else []
    choices = [[step * 10.0**power for power in powers for step in steps] for steps in fine]
    choices += [[float(base) ** each for each in powers if each % n == 0] for n in range(1, 200)]
    fitting = ([each for each in choice if low <= each <= high] for choice in choices)
    ticks = next(each for each in fitting if len(each) <= _room(axis))
    _log_axis(axis, label, low, high, {each: name(each) for each in ticks})


def _have_room(ticks: Sequence[float], axis: Axis, span: float) -> bool:
    """Ratios' ticks are uneven, so two may collide where their number would fit."""
    if len(ticks) > _room(axis):
        return False
    points = axis.axes.bbox.width * 72 / axis.axes.figure.dpi
    return axis is axis.axes.yaxis or all(
        points * math.log(right / left, span) >= _LETTER * (2 + len(f"{left:g}{right:g}") / 2)
        for left, right in pairwise(ticks)
    )


def _room(axis: Axis) -> int:
    """How many labels fit along it."""
    box = axis.axes.bbox
    pixels = box.width / 60 if axis is axis.axes.xaxis else box.height / 32
    return min(max(int(pixels), 3), 7)


def _log_axis(axis: Axis, label: str, low: float, high: float, ticks: dict[float, str]) -> None:
    letter = "x" if axis is axis.axes.xaxis else "y"
    axis.axes.set(**{f"{letter}lim": (low, high), f"{letter}label": short(label, 48)})
    axis.axes.set(**{f"{letter}scale": "log"})
    axis.set_ticks(list(ticks), list(ticks.values()))
    axis.set_ticks([], minor=True)


def short(label: str, longest: int = _LONGEST_LABEL) -> str:
    """The tables have the whole text. XML has no way to write a control character."""
    text = "".join(each if each.isprintable() else "?" for each in label)
    half = longest // 2
    return (
        text if len(text) <= longest else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[1 - half :]}"
    )
