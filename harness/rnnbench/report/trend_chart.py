"""The chart of one trend. No line or band crosses a break."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import median

from matplotlib.figure import Figure

from rnnbench.report import drawing
from rnnbench.report.drawing import FAINT, INK, chart, dots
from rnnbench.report.history import Digest
from rnnbench.report.marks import Marks
from rnnbench.report.trends import Stretch, Trend
from rnnbench.wording import round_duration

MOST_POINTS = 100  # past this, neighbouring runs are pooled
_MOST_MARKED = 30  # of more points, only those that no line reaches have a mark
_MOST_NUMBERED = 5  # breaks


def numbered_breaks(trend: Trend) -> dict[int, str]:
    """The latest ones, by place. The chart numbers them from 1."""
    return dict(list(trend.breaks.items())[-_MOST_NUMBERED:])


@chart
def draw(runs: Sequence[Digest], trend: Trend, marks: Marks) -> Figure:
    figure, axes = drawing.plot(115, left=52, right=26, width=290)
    for name, stretches in trend.lines.items():
        pooled = [list(_pooled(each, len(runs))) for each in stretches]
        rows = [row for own in pooled for row in (*own, (math.nan,) * 4)]  # NaN lifts the pen
        xs, middles, lows, highs = zip(*rows, strict=True)
        dots(
            axes, marks[name], list(zip(xs, middles, strict=True)), 0, linestyle="-", linewidth=1.3
        )
        axes.fill_between(xs, lows, highs, color=marks[name].colour, alpha=0.18, linewidth=0)
        marked = [own for own in pooled if len(own) == 1 or len(runs) <= _MOST_MARKED]
        dots(axes, marks[name], [row[:2] for own in marked for row in own], 4.5)
    where = axes.get_xaxis_transform()
    between = [place - 0.5 for place in trend.breaks][-MOST_POINTS:]
    axes.vlines(between, 0, 1, FAINT, ":", linewidth=0.8, transform=where)
    for number, place in enumerate(numbered_breaks(trend), 1):
        height = 0.1 * number - 0.08  # close ones do not collide
        axes.text(place - 0.5, height, f" {number}", size=9, color=INK, transform=where)
    ticks = sorted({round(part * (len(runs) - 1) / 2) for part in range(3)})
    axes.set_xticks(ticks, [_when(runs[index]) for index in ticks], size=9)
    axes.set_xlim(-0.04 * len(runs), 1.04 * len(runs) - 1)
    if trend.is_relative:
        drawing.ratio_axis(axes.yaxis, "speed-up")
    else:
        drawing.log_axis(axes.yaxis, "", round_duration)
    return figure


def _pooled(stretch: Stretch, runs: int) -> Iterator[tuple[float, float, float, float]]:
    """Each pool's last place, its median, and the ends of its intervals."""
    size = math.ceil(runs / MOST_POINTS)
    for _, pool in groupby(stretch, lambda each: (runs - 1 - each[0]) // size):
        places, points = zip(*pool, strict=True)
        ends = [end for each in points for end in each.interval or [each.speedup or each.seconds]]
        yield places[-1], median(e.speedup or e.seconds for e in points), min(ends), max(ends)


def _when(run: Digest) -> str:
    if run.commit:
        return f"{drawing.short(run.commit.time[:10])}\n{drawing.short(run.commit.id[:7])}"
    return drawing.short(run.started[:10])
