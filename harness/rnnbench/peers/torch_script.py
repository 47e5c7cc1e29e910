"""A declared cell's loop over the steps, compiled by TorchScript to take Python out of it."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import torch

from rnnbench.peers.torch_step import Term, Varies, in_order, terms_of
from rnnops.cells import Cell, trace

_TEMPLATE = Path(__file__).with_name("torch_loop.jinja")
# Every other operation has the name of PyTorch's operator.
_SPELLINGS = {
    "cast": "{}.to(x.dtype)",
    "softplus": "torch.ops.aten.softplus({}, 1.0, 40.0)",  # a threshold of 20 shows in float64
}


class Script(NamedTuple):
    """`run` is the template's. Its `fixed` has weight_hh, the vectors and then these numbers."""

    run: Callable[..., tuple[torch.Tensor, list[torch.Tensor]]]
    numbers: list[float]
    source: str


@lru_cache(maxsize=64)
def script_for(cell: Cell, heads: int) -> Script:
    gates, recurrent_sums = len(cell.gates), cell.traits.recurrent_sums
    states = ["h", *(f"state{index}" for index in range(len(cell.states)))]
    vectors = [f"vector{index}" for index in range(len(cell.vectors))]

    # `p` has the recurrent product, with the input's added for gates that use only their total.
    sums = {gate: Term(f"a[{gate}]", Varies.WITH_INPUT) for gate in range(gates)}
    sums |= {at: Term(f"p[{gate}]", Varies.WITH_STATE) for gate, at in enumerate(recurrent_sums)}
    inputs = [
        *(sums[at] for at in sorted(sums)),
        *(Term(name, Varies.WITH_STATE) for name in states),
        *(Term(name, Varies.NEVER) for name in vectors),
    ]
    outputs = terms_of(trace(cell).forward, inputs)
    terms = in_order(outputs)
    names = {term: f"v{index}" for index, term in enumerate(terms)}
    numbers = {names[term]: term.number for term in terms if term.number is not None}

    def in_loop(term: Term) -> str:
        return names[term] + ("_now" if term.varies is Varies.WITH_INPUT else "")

    def line(term: Term, name_of: Callable[[Term], str]) -> str:
        operands = ", ".join(map(name_of, term.operands))
        call = _SPELLINGS.get(term.operation, f"torch.ops.aten.{term.operation}({{}})").format(
            operands
        )
        return f"{names[term]} = {call if operands else term.operation}"

    computed = [term for term in terms if term.number is None]
    inside = [term for term in computed if term.varies is Varies.WITH_STATE]
    read = {*outputs, *(each for term in inside for each in term.operands)}
    context: dict[str, Any] = {
        "gates": gates,
        "heads": heads,
        "recurrent": cell.recurrent,
        "merged": [gate for gate, at in enumerate(recurrent_sums) if gate == at],
        "states": states,
        "fixed": [*["weight_hh"] * cell.recurrent, *vectors, *numbers],
        "before": [line(term, names.__getitem__) for term in computed if term not in inside],
        "columns": [names[t] for t in terms if t in read and t.varies is Varies.WITH_INPUT],
        "inside": [line(term, in_loop) for term in inside],
        "results": [
            f"torch.zeros_like(h) + {names[term]}" if term.varies is Varies.NEVER else in_loop(term)
            for term in outputs
        ],
    }
    template = jinja2.Template(
        _TEMPLATE.read_text(encoding="utf-8"), trim_blocks=True, keep_trailing_newline=True
    )
    source = template.render(context)
    return Script(torch.jit.CompilationUnit(source).run, list(numbers.values()), source)
