"""Straight-line programs of pointwise operations, and the tracer that writes them down."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rnnops.values import Compute, Value, on_arrays


class Node(NamedTuple):
    """An operand is the index of an input or an earlier node if an int, and a number if a float."""

    operation: str
    operands: tuple[int | float, ...]


@dataclass(frozen=True)
class Program:
    """Values are numbered from 0: first the inputs, then the nodes."""

    inputs: int
    nodes: tuple[Node, ...]
    outputs: tuple[int | float, ...]

    def run(self, compute: Compute, inputs: Sequence[Any]) -> list[Any]:
        """The outputs. One that depends on no input is a float."""
        values = list(inputs)
        for operation, operands in self.nodes:
            values.append(compute(operation, *(_fetch(values, each) for each in operands)))
        return [_fetch(values, each) for each in self.outputs]

    def reads(self, index: int) -> bool:
        operands = (*self.outputs, *(each for node in self.nodes for each in node.operands))
        return any(isinstance(each, int) and each == index for each in operands)


def _fetch(values: Sequence[Any], operand: int | float) -> Any:
    return values[operand] if isinstance(operand, int) else operand


class Tracer:
    """A `compute` that writes each operation down, once however often it is asked for."""

    def __init__(self, inputs: int) -> None:
        self.inputs = [Value(self, index) for index in range(inputs)]
        self._nodes: list[Node] = []
        self._known: dict[str, int] = {}  # by text, since the index 1 equals the number 1.0

    def __call__(self, operation: str, *operands: int | float) -> int | float:
        if all(isinstance(each, float) for each in operands):
            with np.errstate(all="ignore"):
                return float(on_arrays(operation, *operands))
        if operation in ("add", "mul"):  # they commute; a number goes last
            operands = tuple(sorted(operands, key=lambda each: (isinstance(each, float), each)))
        last = operands[-1]
        if isinstance(last, float) and last == _NEUTRAL.get(operation):
            return operands[0]
        if operation == "where" and isinstance(operands[0], float):
            return operands[1] if operands[0] else operands[2]
        node = Node(operation, operands)
        if (text := repr(node)) not in self._known:
            self._known[text] = len(self.inputs) + len(self._nodes)
            self._nodes.append(node)
        return self._known[text]

    def __len__(self) -> int:
        return len(self._nodes)

    def program(self, outputs: Sequence[int | float]) -> Program:
        """What the outputs need, and nothing else."""
        first = len(self.inputs)
        needed = {each for each in outputs if isinstance(each, int)}
        for index, node in reversed(list(enumerate(self._nodes, first))):
            if index in needed:
                needed.update(each for each in node.operands if isinstance(each, int))
        kept = sorted(needed | set(range(first)))
        places = {old: new for new, old in enumerate(kept)}

        def renumbered(operands: Sequence[int | float]) -> tuple[int | float, ...]:
            return tuple(places[each] if isinstance(each, int) else each for each in operands)

        nodes = (self._nodes[index - first] for index in kept[first:])
        return Program(
            first, tuple(Node(name, renumbered(of)) for name, of in nodes), renumbered(outputs)
        )


_NEUTRAL = {"add": 0.0, "sub": 0.0, "mul": 1.0, "div": 1.0}
