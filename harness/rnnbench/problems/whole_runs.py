"""What one run of a whole ONNX model showed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NodeCalls:
    """The calls of one recurrent node at one size, in one run."""

    node: int  # as `Use.node`
    steps: int
    batch: int
    calls: float
    seconds: float  # of them all


@dataclass(frozen=True)
class WholeRun:
    seconds: float
    threads: int
    inputs: str
    guessed: bool
    nodes: tuple[NodeCalls, ...]  # the dearest first
