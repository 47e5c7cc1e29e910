"""Each implementation's colour and shape, which are the same in every chart and table."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D


@dataclass(frozen=True)
class Mark:
    colour: str
    shape: str  # one of matplotlib's markers

    @property
    def outline(self) -> str:
        """The shape as the corners of a CSS polygon."""
        marker = MarkerStyle(self.shape)
        corners, *_ = marker.get_path().to_polygons(marker.get_transform() + Affine2D().scale(100))
        points = np.asarray(corners) * 50 / np.abs(corners).max()
        return ",".join(f"{50 + x:.0f}% {50 - y:.0f}%" for x, y in points)


Marks: TypeAlias = dict[str, Mark]

# From the palettes of Okabe and Ito and of Paul Tol, which were made for colour-blind readers.
# Those that usually meet in a chart have the most distant colours, and shapes back them up.
_BUILT_IN = {
    "native": Mark("#0072b2", "o"),
    "onnxruntime": Mark("#e69f00", "s"),
    "openvino": Mark("#009e73", "v"),
    "torch": Mark("#cc79a7", "^"),
    "reference": Mark("#8c8c8c", "X"),
    "gcc": Mark("#56b4e9", "D"),
    "clang": Mark("#000000", "P"),
    "avx2": Mark("#882255", "<"),
    "generic": Mark("#999933", ">"),
    "mkl": Mark("#117733", "p"),
    "clang-mkl": Mark("#cc6677", "h"),
    "sanitize": Mark("#ddcc77", "d"),
    "cuda": Mark("#332288", "o"),
    "torch-cuda": Mark("#aa4499", "^"),
    "reference-gpu": Mark("#555555", "X"),
}
_SPARE_COLOURS = ("#d55e00", "#44aa99", "#663333", "#6699cc", "#997700", "#ee3377", "#225555")
_SPARE_SHAPES = "*dphD><P"  # one more than the colours, so that a pair is slow to come again


def marks_for(names: Iterable[str]) -> Marks:
    """Any other name picks a spare colour by its hash, or the next that is still free."""
    marks: Marks = {}
    taken: set[int] = set()
    for name in sorted(set(names)):
        if name in _BUILT_IN:
            marks[name] = _BUILT_IN[name]
            continue
        count = len(_SPARE_COLOURS)
        wish, lap = zlib.crc32(name.encode(errors="replace")), len(taken) // count * count
        slots = (lap + (wish + step) % count for step in range(count))
        slot = next(each for each in slots if each not in taken)
        taken.add(slot)
        marks[name] = Mark(_SPARE_COLOURS[slot % count], _SPARE_SHAPES[slot % len(_SPARE_SHAPES)])
    return marks
