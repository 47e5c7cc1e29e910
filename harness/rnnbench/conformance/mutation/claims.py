"""Kernels that claim less than the reference, and the cases that the suite gives each of them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from rnnbench.conformance.claim import Claim
from rnnbench.conformance.trial import InProcess, Trial
from rnnbench.problems.cases import Case
from rnnbench.problems.shapes import Shape
from rnnbench.problems.tokens import Check
from rnnbench.results.outcomes import NoResult
from rnnops import RNN, Cell, GRUCell, Implementation, LSTMCell, Precision, UnsupportedError
from rnnops.reference import REFERENCE

SLOW_CHECKS = (Check.TILED, Check.SOAK)  # which make no call unlike their case's own


class Query(NamedTuple):
    """What a kernel can tell from an RNN and its arguments."""

    shape: Shape
    rows: int
    has_more_than_x: bool  # a state, or lengths


@dataclass(frozen=True)
class Narrowing:
    """`lacks` has the words of faults.toml for what such a kernel can never show."""

    name: str
    takes: Callable[[Query], bool] = lambda _: True
    lacks: str = ""
    activation_error: float = 0.0


def _one_layer_of(cell: Cell) -> Callable[[Query], bool]:
    def takes(query: Query) -> bool:
        shape = query.shape
        return shape == Shape(cell, shape.inputs, shape.hidden, 1, "forward")

    return takes


_OPTIONS = "vanilla darknet reverse bidirectional stacked peepholes projection clip coupled "
_OPTIONS += "activations"
EVERYTHING = Narrowing("everything")
_STATELESS = Narrowing("stateless", lambda each: not each.has_more_than_x, "initial-state lengths")
_ONE_ROW = Narrowing("one-row", lambda each: each.rows == 1, "several-rows empty-batch")
_LSTM = Narrowing("plain-lstm", _one_layer_of(LSTMCell()), f"gru {_OPTIONS}")
_SIXTEENS = Narrowing(
    "sixteens", lambda each: each.shape.inputs % 16 == each.shape.hidden % 16 == 0, "odd-widths"
)
_EMBEDDED = (_STATELESS, _ONE_ROW, _LSTM, _SIXTEENS)
NARROWINGS = (
    *(EVERYTHING, *_EMBEDDED),
    Narrowing(
        "gru-before", _one_layer_of(GRUCell(reset_after=False)), f"lstm reset-after {_OPTIONS}"
    ),
    Narrowing("approximate", lacks="exactness", activation_error=3e-4),
    Narrowing(
        "embedded",
        lambda query: all(each.takes(query) for each in _EMBEDDED),
        " ".join(each.lacks for each in _EMBEDDED),
    ),
)


class Narrowed:
    """An implementation that refuses, at the call, whatever is outside a claim."""

    extended = True

    def __init__(self, implementation: Implementation, narrowing: Narrowing) -> None:
        self.name = implementation.name
        self.activation_error = narrowing.activation_error
        self.unsupported = implementation.unsupported
        self._prepare = implementation.prepare
        self._takes = narrowing.takes

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> Any:
        kernel: Any = self._prepare(rnn, precision, threads)
        shape = Shape.of(rnn)

        def guarded(call: Callable[..., Any]) -> Any:
            def refusing(x: Any, *rest: Any) -> Any:
                has_more = any(each is not None for each in rest[:3])
                if not self._takes(Query(shape, x.shape[1], has_more)):
                    raise UnsupportedError("it is outside the claim")
                return call(x, *rest)

            return refusing

        narrowed = guarded(kernel)
        narrowed.vjp = guarded(kernel.vjp)
        return narrowed


def cases_for(narrowing: Narrowing, cases: Sequence[Case]) -> list[Case]:
    """Those that such a kernel takes, and then those that the suite runs in place of the others."""
    subject = InProcess(Narrowed(REFERENCE, narrowing))
    checks = {each: True for each in Check if each.manner in SLOW_CHECKS or each is each.plain}

    def takes(case: Case) -> bool:
        """Making each case's arrays would take most of the time, so only a check's first is run."""
        if not narrowing.takes(Query(case.shape, case.batch, bool(case.states or case.lengths))):
            return False
        if case.check not in checks:
            checks[case.check] = False
            with suppress(NoResult):
                checks[case.check] = bool(subject.observe(Trial(case, "float32")))
        return checks[case.check]

    def attempt(case: Case) -> bool:
        if taken := takes(case):
            chosen.append(case)
        return taken

    chosen: list[Case] = []
    claim, refused = Claim(takes, cases), []
    for case in cases:
        claim.note(case, taken := attempt(case))
        refused += [] if taken else [case]
    for case in refused:
        claim.follow(case, attempt)
    return chosen
