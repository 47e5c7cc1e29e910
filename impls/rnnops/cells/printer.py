"""A declared cell as the C++ struct that the CPU and CUDA kernels include."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from string import Template

import numpy as np

from rnnops.cells.base import Cell
from rnnops.cells.program import Program
from rnnops.cells.tracing import trace

_TEMPLATE = Path(__file__).with_name("declared.h.in")

_EXPRESSIONS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "neg": "-{}",
    "relu": "positive_part({})",
    "silu": "{0} * math::sigmoid({0})",
    **{name: f"math::{name}({{}})" for name in ("sigmoid", "tanh", "exp", "log", "sqrt", "abs")},
    **{name: f"{name}({{}})" for name in ("softplus", "log_sigmoid")},
    **{name: f"{name}({{}}, {{}})" for name in ("minimum", "maximum")},
}
_SELECTORS = {"lt": "if_less", "le": "if_at_most", "eq": "if_equal"}


@lru_cache(maxsize=256)
def header(cell: Cell) -> str:
    """It defines `rnnops::Declared`. Cells with the same equations have the same text."""
    traced, traits = trace(cell), cell.traits
    carried, vectors = 1 + len(cell.states), len(cell.vectors)
    inputs = _elements(a=traits.sums, old=carried, v=vectors)
    apart = [(gate, place) for gate, place in enumerate(traits.recurrent_sums) if gate != place]
    return Template(_TEMPLATE.read_text(encoding="utf-8")).substitute(
        gates=len(cell.gates),
        sums=traits.sums,
        states=len(cell.states),
        vectors=vectors,
        recurrent=str(cell.recurrent).lower(),
        reads_h=str(traits.reads_h).lower(),
        recurrent_sum="".join(f"g == {gate} ? {place} : " for gate, place in apart) + "g",
        forward=_body(traced.forward, inputs, _elements(next=carried)),
        backward=_body(
            traced.backward,
            inputs + _elements(d=carried),
            _elements(da=traits.sums, d_old=carried, dv=vectors),
        ),
    )


def _elements(**arrays: int) -> list[str]:
    return [f"{name}[{index}]" for name, size in arrays.items() for index in range(size)]


def _body(program: Program, inputs: Sequence[str], outputs: Sequence[str]) -> str:
    names = [*inputs, *(f"t{index}" for index in range(len(program.nodes)))]

    def text(operand: int | float) -> str:
        if isinstance(operand, int):
            return names[operand]
        return f"splat<V>({np.format_float_scientific(np.float32(operand), trim='0')}f)"

    def select(condition: int, then: int | float, otherwise: int | float) -> str:
        test = program.nodes[condition - program.inputs] if condition >= program.inputs else None
        if test and test.operation in _SELECTORS:
            name, operands = _SELECTORS[test.operation], (*test.operands, then, otherwise)
        else:
            name, operands = "if_equal", (condition, 0.0, otherwise, then)
        return f"{name}({', '.join(map(text, operands))})"

    lines = []
    for index, (operation, operands) in enumerate(program.nodes, program.inputs):
        if operation in _SELECTORS:  # mostly unused, as `where` makes the comparison itself
            lines.append(f"[[maybe_unused]] const V {names[index]} = {select(index, 1.0, 0.0)};")
        elif operation == "where":
            lines.append(f"const V {names[index]} = {select(int(operands[0]), *operands[1:])};")
        else:
            value = _EXPRESSIONS[operation].format(*map(text, operands))
            lines.append(f"const V {names[index]} = {value};")
    lines += [f"{to} = {text(each)};" for to, each in zip(outputs, program.outputs, strict=True)]
    return "\n    ".join(lines)
