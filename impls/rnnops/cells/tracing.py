"""A declared cell's `step` as programs, with the traits that they show."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, TypeVar

from rnnops.cells.checks import MOST_OPERATIONS, check_names, check_options
from rnnops.cells.derivative import derivative
from rnnops.cells.program import Program, Tracer
from rnnops.cells.stepping import Declaration, run_step
from rnnops.cells.traits import Traits
from rnnops.errors import DeclarationError
from rnnops.values import COMPARISONS, on_arrays

T = TypeVar("T")

KINKED = ("relu", "abs", "minimum", "maximum", *COMPARISONS)
_COSTLY = ("sigmoid", "tanh", "silu", "softplus", "log_sigmoid", "exp", "log")


@dataclass(frozen=True)
class Trace:
    traits: Traits
    written: Program  # (*a, *u, h, *states, *vectors) -> (h, *states)
    forward: Program  # (*sums, h, *states, *vectors) -> (h, *states)
    backward: Program  # (*those inputs, *those outputs' gradients) -> the inputs' gradients


def trace(cell: Declaration) -> Trace:
    """Raises DeclarationError, with the line at fault, if the class does not declare a cell."""
    try:
        return _trace(cell)  # type: ignore[arg-type]
    except TypeError:  # the cache found an option that it cannot hash
        with _blaming(cell):
            check_options(cell)
        raise


def require_as_traced(cell: Declaration) -> None:
    """Kernels come from the first trace, so they would miss a later change in what `step` reads."""
    traced = trace(cell)
    with _blaming(cell):
        if repr(_as_written(cell)) != repr(traced.written):
            raise DeclarationError(
                "step computes something else than when it was first used, as if a global or a "
                "class attribute has changed. Make that an option, or define the class again"
            )


def cut(items: Sequence[T], *sizes: int) -> list[Sequence[T]]:
    """The first so many items, the next so many, and so on, and then the rest."""
    return [items[i:j] for i, j in pairwise((0, *accumulate(sizes), len(items)))]


@lru_cache(maxsize=1024)
def _trace(cell: Declaration) -> Trace:
    with _blaming(cell):
        check_options(cell)
        check_names(cell)
        apart = _as_written(cell)
        if repr(apart) != repr(_as_written(cell)):
            raise DeclarationError("step computes something else each time; expected one equation")
        forward, recurrent_sums = _with_merged_sums(cell, apart)
    sums = max((len(cell.gates) - 1, *recurrent_sums)) + 1
    operations = [node.operation for node in forward.nodes]
    traits = Traits(
        declared=True,
        sums=sums,
        recurrent_sums=recurrent_sums,
        reads_h=forward.reads(sums),
        kinks=any(each in KINKED for each in operations),
        operations=sum(10 if each in _COSTLY else 1 for each in operations),
    )
    return Trace(traits, apart, forward, derivative(forward))


def _as_written(cell: Declaration) -> Program:
    sizes = len(cell.gates), len(cell.gates) * cell.recurrent, 1 + len(cell.states)
    tracer = Tracer(sum(sizes) + len(cell.vectors))
    a, u, state, vectors = cut(range(len(tracer.inputs)), *sizes)
    written = tracer.program(run_step(cell, tracer, a, u or None, state, vectors))
    if len(written.nodes) > MOST_OPERATIONS:
        raise DeclarationError(
            f"step has {len(written.nodes)} operations; expected at most {MOST_OPERATIONS}"
        )
    return written


def _with_merged_sums(cell: Declaration, apart: Program) -> tuple[Program, tuple[int, ...]]:
    """Where a step depends only on a + u, one sum stands for a, and 0 for u."""
    if not cell.recurrent:
        return apart, ()
    gates = len(cell.gates)
    extra = [gate for gate in range(gates) if not _only_added(apart, gate, gates + gate)]
    sums = gates + len(extra)
    tracer = Tracer(apart.inputs - 2 * gates + sums)
    places = tuple(gates + extra.index(gate) if gate in extra else gate for gate in range(gates))
    u = [place if place >= gates else 0.0 for place in places]
    inputs = [*range(gates), *u, *range(sums, len(tracer.inputs))]
    return tracer.program(apart.run(tracer, inputs)), places


def _only_added(apart: Program, a: int, u: int) -> bool:
    """Whether a and u have one coefficient in every linear expression that is used whole."""
    excess = [float((index == a) - (index == u)) for index in range(apart.inputs)]

    def of(operand: int | float) -> float:
        return excess[operand] if isinstance(operand, int) else 0.0

    for operation, operands in apart.nodes:
        first, last = operands[0], operands[-1]
        if operation in ("add", "sub", "neg"):
            excess.append(on_arrays(operation, *map(of, operands)))
        elif operation in ("mul", "div") and isinstance(last, float) and last:
            excess.append(on_arrays(operation, of(first), last))
        elif any(map(of, operands)):
            return False
        else:
            excess.append(0.0)
    return not any(map(of, apart.outputs))


@contextmanager
def _blaming(cell: Any) -> Iterator[None]:
    """Whatever goes wrong becomes one error, with the innermost line of the cell's own code."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        step = getattr(type(cell).step, "__code__", None)
        own = [each for each in frames if step and each.filename == step.co_filename]
        fault = str(error)
        if not isinstance(error, DeclarationError):
            fault = f"step raises {type(error).__name__}: {error}"
            if isinstance(error, AttributeError) and error.obj is None and not cell.recurrent:
                fault = "u is None, since the cell is not recurrent"
        place = ""
        if own and cell.step.__qualname__ != "Cell.step":
            place = f" at {own[-1].filename}, line {own[-1].lineno}"
            place += f", `{own[-1].line}`" if own[-1].line else ""
        raise DeclarationError(f"{type(cell).__name__} is no cell{place}: {fault}") from None
