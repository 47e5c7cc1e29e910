"""Where the values of a graph come from."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rnnops.formats.onnx.scopes import Scope, is_standard

_RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
# These only pick, repeat or convert the values of their first input.
_MOVERS = (
    *("Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Slice", "Split", "Gather", "Tile", "Expand"),
)
# How many of an operator's inputs lend it their values. The others give only a shape or a type.
_VALUE_INPUTS = {
    **dict.fromkeys(("Shape", "Size", "ConstantOfShape"), 0),
    **dict.fromkeys(("CastLike", "Reshape", "Expand", "Tile"), 1),
}


class Value(NamedTuple):
    scope: Scope
    name: str

    @property
    def maker(self) -> Any:
        """The node that computes it, or None."""
        return self.scope.maker(self.name)

    @property
    def operator(self) -> str:
        node = self.maker
        return str(node.op_type) if node is not None and is_standard(node) else ""

    def at_source(self) -> "Value":
        return Value(*self.scope.source(self.name))

    def inputs(self) -> list["Value"]:
        """Of a value at its source: those that its maker reads, and that its subgraphs give."""
        if (node := self.maker) is None:
            return []
        own = [Value(self.scope, name) for name in node.input if self.scope.is_given(name)]
        inner = [Value(each, name) for each in self.scope.subgraphs(node) for name in each.outputs]
        return [each.at_source() for each in (*own, *inner)]


def upstream(values: list[Value], inputs: Callable[[Value], list[Value]]) -> Iterator[Value]:
    """These values and all that `inputs` leads to, each once."""
    waiting = [each.at_source() for each in values]
    seen = set()
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen.add(value)
            value.scope.model.visit()
            yield value
            waiting += inputs(value)


def made_at_run_time(value: Value) -> bool:
    """Whether its values come from the model's inputs, and not just its shape or order."""

    def inputs(each: Value) -> list[Value]:
        if start := each.scope.loop_start(each.name):
            return [Value(*start).at_source()]
        if each.operator and each.scope.sorts_rows(each.maker):
            return each.inputs()[:1]
        return each.inputs()[: _VALUE_INPUTS.get(each.operator)]

    return any(
        each.operator in _RANDOM or each.scope.is_input(each.name)
        for each in upstream([value], inputs)
    )


def is_zero(value: Value) -> bool:
    """Whether it is made only of zeros, whatever its shape. False where that is not plain."""

    def parts(each: Value) -> list[Value]:
        if start := each.scope.loop_start(each.name):
            return [Value(*start).at_source()]
        if each.operator == "If":
            place = list(each.maker.output).index(each.name)
            branches = each.scope.subgraphs(each.maker)
            return [Value(b, name).at_source() for b in branches for name in b.outputs[place:][:1]]
        if each.operator in _MOVERS:
            return each.inputs()[:1]
        return each.inputs() if each.operator == "Concat" else []

    def holds_zeros(each: Value) -> bool:
        if each.operator == "ConstantOfShape":
            fill = each.scope.attributes(each.maker).get("value")
            return fill is None or not each.scope.model.read(fill.t).any()
        is_stored = each.maker is None or each.operator == "Constant"
        return is_stored and not each.scope.value(each.name).any()

    return all(holds_zeros(each) for each in upstream([value], parts) if not parts(each))
