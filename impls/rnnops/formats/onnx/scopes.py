"""A model's graphs, subgraphs and functions, and the constant values of the names in them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.errors import FormatError, import_extra
from rnnops.formats.onnx.operators import OPERATORS, Call
from rnnops.formats.onnx.tensors import read_tensor

MOST_NODES = 2_000_000  # with every call of a function written out
_DOMAINS = ("", "ai.onnx")


def is_standard(node: Any) -> bool:
    return node.domain in _DOMAINS


@dataclass
class Model:
    """What all scopes share. A small file must not be able to ask for much memory or time."""

    path: Path
    functions: dict[tuple[str, str, str], Any]
    values_left: int = 2**26  # and more for each value that is stored
    nodes_left: int = MOST_NODES
    # By the tensor's id; holding the tensor keeps that id its own.
    _stored: dict[int, tuple[Any, Array]] = field(default_factory=dict)

    def read(self, tensor: Any) -> Array:
        if id(tensor) not in self._stored:
            array = read_tensor(tensor, self.path)
            self._stored[id(tensor)] = tensor, array
            self.values_left += 64 * array.size
        return self._stored[id(tensor)][1]

    def claim(self, values: int) -> None:
        self.values_left -= max(values, 0)
        if self.values_left < 0:
            raise FormatError("it would be far larger than the tensors that the file stores")


class Scope:
    """One graph, or one call of a function. Names that it does not define are its parent's."""

    def __init__(self, model: Model, nodes: Iterable[Any], parent: "Scope | None" = None) -> None:
        self._model, self._nodes, self._parent = model, list(nodes), parent
        model.nodes_left -= len(self._nodes) + 1
        if model.nodes_left < 0:
            raise FormatError(f"it has over {MOST_NODES:,} nodes, with its functions written out")
        self._makers = {name: node for node in self._nodes for name in node.output}
        self._values: dict[str, Array] = {}
        self._tensors: dict[str, Any] = {}
        self._inputs: set[str] = set()
        self._arguments: dict[str, tuple[Scope, str]] = {}
        self._attributes: dict[str, Any] = parent._attributes if parent else {}

    @classmethod
    def of_graph(cls, model: Model, graph: Any, parent: "Scope | None" = None) -> "Scope":
        scope = cls(model, graph.node, parent)
        scope._tensors = {tensor.name: tensor for tensor in graph.initializer}
        scope._inputs = {each.name for each in graph.input}
        return scope

    def walk(self) -> Iterator[tuple["Scope", Any]]:
        """Every node in here and below, in the file's order, with its scope."""
        for node in self._nodes:
            yield self, node
            key = (node.domain, node.op_type, node.overload)
            if function := self._model.functions.get(key):
                yield from self._called(function, node).walk()
            for each in node.attribute:
                for graph in (each.g,) if each.HasField("g") else each.graphs:
                    yield from Scope.of_graph(self._model, graph, self).walk()

    def attributes(self, node: Any) -> dict[str, Any]:
        """The node's attributes by name, with those of a function's caller filled in."""
        found = {
            each.name: self._attributes.get(each.ref_attr_name) if each.ref_attr_name else each
            for each in node.attribute
        }
        return {name: each for name, each in found.items() if each is not None}

    def is_given(self, name: str) -> bool:
        """Whether an optional input is there. A function's caller may have left it out."""
        if name in self._arguments:
            caller, outer = self._arguments[name]
            return caller.is_given(outer)
        return bool(name) and (
            self._defines(name) or not self._parent or self._parent.is_given(name)
        )

    def value(self, name: str) -> Array:
        if name in self._arguments:
            caller, outer = self._arguments[name]
            return caller.value(outer)
        if name in self._tensors:
            return self._model.read(self._tensors[name])
        if name in self._makers:
            if name not in self._values:
                self._evaluate(self._makers[name])
            return self._values[name]
        if name in self._inputs or not self._parent:
            raise FormatError(f"{name!r} is not stored in the file")
        return self._parent.value(name)

    def _defines(self, name: str) -> bool:
        return name in self._tensors or name in self._makers or name in self._inputs

    def _called(self, function: Any, node: Any) -> "Scope":
        scope, given = Scope(self._model, function.node), dict(enumerate(node.input))
        scope._arguments = {
            name: (self, given.get(index, "")) for index, name in enumerate(function.input)
        }
        defaults = {each.name: each for each in function.attribute_proto}
        scope._attributes = defaults | self.attributes(node)
        return scope

    def _evaluate(self, node: Any) -> None:
        if node.op_type == "DequantizeLinear":
            raise FormatError("it is quantised; load the float model")
        if node.op_type not in OPERATORS or not is_standard(node):
            raise FormatError(f"it is computed by a {node.op_type} node, which is not evaluated")
        inputs = [self.value(name) if self.is_given(name) else None for name in node.input]
        try:
            attributes = {name: self._plain(each) for name, each in self.attributes(node).items()}
            with np.errstate(all="ignore"):
                made = OPERATORS[node.op_type](
                    Call(inputs, attributes, len(node.output), self._model.claim)
                )
            results = [np.asarray(each) for each in (made if isinstance(made, list) else [made])]
            self._values.update(zip(node.output, results, strict=True))
        except FormatError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise FormatError(f"its {node.op_type} node cannot be evaluated: {error}") from None
        self._model.claim(sum(each.size for each in results))

    def _plain(self, attribute: Any) -> Any:
        if attribute.HasField("t"):
            return self._model.read(attribute.t)
        return import_extra("onnx", "onnx").helper.get_attribute_value(attribute)
