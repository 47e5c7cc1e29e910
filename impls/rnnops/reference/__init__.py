"""The plain equations. In float64 they are the oracle for every other implementation."""

from dataclasses import dataclass

from rnnops.implementation import Precision
from rnnops.reference.sequence import Hook, ReferenceKernel
from rnnops.rnn import RNN

__all__ = ["REFERENCE", "Hook", "Reference", "ReferenceKernel"]


@dataclass(frozen=True)
class Reference:
    name: str = "reference"
    extended = True
    thread_safe = True

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if precision not in ("float64", "float32"):
            return f"the reference computes in float64 or float32, not {precision}"
        return None

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> ReferenceKernel:
        return ReferenceKernel(rnn.map_weights(lambda array: array.astype(precision, copy=False)))


REFERENCE = Reference()
