"""A measured figure beside its target, for the scripts in this directory."""

from collections.abc import Sequence
from typing import NamedTuple

from rnnbench.report.terminal import print_table


class Figure(NamedTuple):
    what: str
    value: float | None
    target: float | None  # None for one that is only reported
    at_most: bool = False
    note: str = ""

    def cells(self) -> list[str]:
        value = "-" if self.value is None else f"{self.value:.3f}"
        target = f"at {'most' if self.at_most else 'least'} {self.target}" if self.target else "-"
        return [self.what, value, target, self.verdict, self.note]

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "not measured"
        if self.target is None:
            return ""
        met = self.value <= self.target if self.at_most else self.value >= self.target
        return "met" if met else "MISSED"


def print_figures(figures: Sequence[Figure]) -> None:
    print_table(["figure", "measured", "target", "", ""], [each.cells() for each in figures])
