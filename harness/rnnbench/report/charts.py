"""The charts, each as an SVG image in a data URI."""

import base64
import io
import warnings
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from rnnbench.report.wording import TIMES
from rnnbench.results import Measurement, Run
from rnnbench.timing.standings import League

# Okabe and Ito's colours, which colour-blind readers can tell apart. Shapes back them up.
_MARKS = {
    "native": ("#0072b2", "o"),
    "gcc": ("#56b4e9", "D"),
    "clang": ("#000000", "P"),
    "reference": ("#8c8c8c", "X"),
    "onnxruntime": ("#e69f00", "s"),
    "torch": ("#cc79a7", "^"),
    "openvino": ("#009e73", "v"),
    "cuda": ("#0072b2", "o"),
    "torch-cuda": ("#cc79a7", "^"),
    "reference-gpu": ("#8c8c8c", "X"),
}
_OTHER_COLOURS = ("#d55e00", "#882255", "#332288", "#999933", "#44aa99")
_OTHER_SHAPES = "*h<>pd"
_LOSS, _RULE, _GRID = "#fdf3ef", "#333333", "#e2e2e2"
_LONGEST_LABEL = 44

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rnnbench",
    "text.parse_math": False,  # a $ in a layer's name is only a $
    "font.size": 9.5,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "ytick.left": False,
}


def speed_chart(league: League) -> str:
    """Speed-ups on a logarithmic axis, so that half as fast lies as far out as twice as fast."""
    rows = [row for row in league.rows if row.best_peer]
    names = list(league.means)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((9.5, 1.3 + 0.4 * (len(rows) + 1)), layout="constrained")
        axes = figure.subplots()
        marks = []
        for index, name in enumerate(names):
            own = [row.standings.get(name) for row in rows]
            ratios = [each and each.speedup for each in own] + [league.means[name].speedup]
            shift = 0.6 * ((index + 0.5) / len(names) - 0.5)
            points = [(ratio, place + shift) for place, ratio in enumerate(ratios) if ratio]
            marks.append(_dots(axes, name, points))
            if name not in league.peers:
                xs, ys = zip(*points, strict=True)
                axes.hlines(ys, 1, xs, _mark(name)[0], linewidth=2, alpha=0.45)
        _label_rows(axes, [*(row.workload.token for row in rows), "geometric mean"])
        axes.get_yticklabels()[-1].set_fontweight("bold")
        axes.axhline(len(rows) - 0.5, color=_RULE, linewidth=0.6)
        _ratio_axis(axes)
        figure.legend(
            marks, map(_short, names), loc="outside upper right", ncols=min(7, len(names)),
            frameon=False, handletextpad=0.1, columnspacing=1,
        )  # fmt: skip
        return _data_uri(figure)


def accuracy_chart(run: Run) -> str | None:
    """One dot for each workload, wrong ones included."""
    training = {each.token for each in run.workloads if each.training}
    rows: dict[tuple[str, str], list[Measurement]] = defaultdict(list)
    for each in run.measurements:
        if each.margin:
            rows[each.precision, each.implementation].append(each)
    if not rows:
        return None
    with matplotlib.rc_context(_STYLE):
        figure = Figure((9.5, 1.0 + 0.32 * len(rows)), layout="constrained")
        errors, margins = figure.subplots(1, 2, sharey=True)
        for place, ((_, name), own) in enumerate(rows.items()):
            inference = [each for each in own if each.token not in training]
            _dots(errors, name, [(each.error, place) for each in inference if each.error], 0.6)
            _dots(margins, name, [(each.margin, place) for each in own if each.margin], 0.6)
        for axes in (errors, margins):
            _label_rows(axes, [f"{name}, {precision}" for precision, name in rows])
        _decade_axis(errors, "largest error against float64, in inference")
        margins.axvline(1, color=_RULE, linewidth=1)
        _decade_axis(margins, "worst error over its bound (above 1 is wrong)")
        left, right = margins.get_xlim()
        margins.axvspan(1, 2 * right, color=_LOSS, zorder=0, linewidth=0)
        margins.set_xlim(left, 2 * right)
        return _data_uri(figure)


def _mark(name: str) -> tuple[str, str]:
    """An implementation's colour and shape, the same in every chart."""
    number = zlib.crc32(name.encode(errors="replace"))
    other = _OTHER_COLOURS[number % len(_OTHER_COLOURS)], _OTHER_SHAPES[number % len(_OTHER_SHAPES)]
    return _MARKS.get(name, other)


def _dots(axes: Axes, name: str, points: Sequence[tuple[float, float]], alpha: float = 1) -> Any:
    colour, shape = _mark(name)
    xs, ys = [x for x, _ in points], [y for _, y in points]
    return axes.scatter(xs, ys, 42, colour, marker=shape, alpha=alpha, linewidths=0, zorder=3)


def _label_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), map(_short, labels))
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(color=_GRID, linewidth=0.6)


def _ratio_axis(axes: Axes) -> None:
    axes.set_xscale("log", base=2)
    least, most = axes.dataLim.intervalx
    left, right = min(least, 0.5) / 1.15, max(most, 2) * 1.15
    axes.axvspan(left, 1, color=_LOSS, zorder=0, linewidth=0)
    axes.axvline(1, color=_RULE, linewidth=1)
    axes.set_xlim(left, right)
    axes.xaxis.set_major_locator(LogLocator(2, numticks=14))
    axes.xaxis.set_major_formatter(FuncFormatter(_ratio_label))
    axes.set_xlabel("speed-up over the best peer (shaded: slower)")


def _ratio_label(ratio: float, _: object) -> str:
    return f"{ratio:g}{TIMES}" if ratio >= 1 else f"1/{1 / ratio:g}{TIMES}"


def _decade_axis(axes: Axes, label: str) -> None:
    least, most = axes.dataLim.intervalx
    axes.set_xlim((least / 3, most * 3) if 0 < least <= most else (1e-8, 1e-5))
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(label)


def _short(label: str) -> str:
    """The tables have the whole text. XML has no way to write a control character."""
    text = "".join(each if each.isprintable() else "?" for each in label)
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}...{text[3 - half :]}"


def _data_uri(figure: Figure) -> str:
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
