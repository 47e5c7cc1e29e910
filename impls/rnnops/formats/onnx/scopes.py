"""A model's graphs, subgraphs and functions, and the constant values of the names in them."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.errors import FormatError, import_extra
from rnnops.formats.onnx.operators import OPERATORS, Invocation
from rnnops.formats.onnx.tensors import read_tensor
from rnnops.formats.reading import UnreadableLayerError

MOST_NODES = 2_000_000  # with every call of a function written out
MOST_VISITS = 10 * MOST_NODES  # to values, in following where others come from
_MOST_AXES = 8
_DOMAINS = ("", "ai.onnx")
RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's, which has its own QuantizeLinear and inverse


def is_standard(node: Any) -> bool:
    return node.domain in _DOMAINS


@dataclass
class Model:
    """What all scopes share. A small file must not be able to ask for much memory or time."""

    path: Path
    functions: dict[tuple[str, str, str], Any]
    values_left: int = 2**26  # and more for each value that is stored
    nodes_left: int = MOST_NODES
    visits_left: int = MOST_VISITS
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

    def visit(self) -> None:
        self.visits_left -= 1
        if self.visits_left < 0:
            raise FormatError("its nodes form a loop, or are too entangled to follow")


class Scope:
    """One graph, or one call of a function. Names that it does not define are its parent's."""

    def __init__(self, model: Model, nodes: Iterable[Any], parent: "Scope | None" = None) -> None:
        self.model, self._nodes, self._parent = model, list(nodes), parent
        model.nodes_left -= len(self._nodes) + 1
        if model.nodes_left < 0:
            raise FormatError(f"it has over {MOST_NODES:,} nodes, with its functions written out")
        self.is_main = False
        self.outputs: list[str] = []
        self.carried: list[tuple[str, str]] = []  # of a loop's body: an input, and its next value
        self._makers = {name: node for node in self._nodes for name in node.output}
        self._values: dict[tuple[str, int], Array] = {}  # by name and trial size
        self._tensors: dict[str, Any] = {}
        self._inputs: list[str] = []
        self._starts: dict[str, str] = {}  # the parent's name for a carried input's first value
        self._arguments: dict[str, tuple[Scope, str]] = {}
        self._attributes: dict[str, Any] = parent._attributes if parent else {}
        # By the node's id, which `_nodes` keeps its own.
        self._calls: dict[int, Scope] = {}
        self._subgraphs: dict[int, list[Scope]] = {}

    @classmethod
    def of_graph(cls, model: Model, graph: Any, parent: "Scope | None" = None) -> "Scope":
        scope = cls(model, graph.node, parent)
        scope.is_main = parent is None
        scope.outputs = [each.name for each in graph.output]
        scope._tensors = {tensor.name: tensor for tensor in graph.initializer}
        scope._inputs = [each.name for each in graph.input]
        return scope

    def walk(self, skip: Container[int] = ()) -> Iterator[tuple["Scope", Any]]:
        """Every node in here and below, in the file's order, with its scope.

        A node whose id is in `skip` once it has been yielded is not looked into.
        """
        for node in self._nodes:
            yield self, node
            if id(node) not in skip:
                yield from self.inside(node, skip)

    def inside(self, node: Any, skip: Container[int] = ()) -> Iterator[tuple["Scope", Any]]:
        """A walk through the node's function and subgraphs."""
        for inner in filter(None, (self.called(node), *self.subgraphs(node))):
            yield from inner.walk(skip)

    def called(self, node: Any) -> "Scope | None":
        """The call of one of the model's functions, if the node is one."""
        function = self.model.functions.get((node.domain, node.op_type, node.overload))
        if function and id(node) not in self._calls:
            scope, given = Scope(self.model, function.node), dict(enumerate(node.input))
            scope.outputs = list(function.output)
            scope._arguments = {
                name: (self, given.get(index, "")) for index, name in enumerate(function.input)
            }
            defaults = {each.name: each for each in function.attribute_proto}
            scope._attributes = defaults | self.attributes(node)
            self._calls[id(node)] = scope
        return self._calls.get(id(node))

    def subgraphs(self, node: Any) -> list["Scope"]:
        if id(node) not in self._subgraphs:
            self._subgraphs[id(node)] = [
                Scope.of_graph(self.model, graph, self)._as_body_of(node, self.attributes(node))
                for each in node.attribute
                for graph in ((each.g,) if each.HasField("g") else each.graphs)
            ]
        return self._subgraphs[id(node)]

    def attributes(self, node: Any) -> dict[str, Any]:
        """The node's attributes by name, with those of a function's caller filled in."""
        found = {
            each.name: self._attributes.get(each.ref_attr_name) if each.ref_attr_name else each
            for each in node.attribute
        }
        return {name: each for name, each in found.items() if each is not None}

    def sorts_rows(self, node: Any) -> bool:
        """Whether the node is as PyTorch's that puts a state in a packed batch's order."""
        axis = self.attributes(node).get("axis")
        return bool(node.op_type == "Gather" and axis is not None and axis.i == 1)

    def is_given(self, name: str) -> bool:
        """Whether an optional input is there. A function's caller may have left it out."""
        if name in self._arguments:
            caller, outer = self._arguments[name]
            return caller.is_given(outer)
        return bool(name) and (
            self._defines(name) or not self._parent or self._parent.is_given(name)
        )

    def source(self, name: str) -> tuple["Scope", str]:
        """Where the name is defined, past the arguments and results of functions."""
        if name in self._arguments:
            caller, outer = self._arguments[name]
            return caller.source(outer)
        if (node := self.maker(name)) is not None and (called := self.called(node)):
            result = dict(zip(node.output, called.outputs, strict=False)).get(name, "")
            return called.source(result)
        return (
            (self, name) if self._defines(name) or not self._parent else self._parent.source(name)
        )

    def maker(self, name: str) -> Any:
        return None if name in self._tensors else self._makers.get(name)

    def is_input(self, name: str) -> bool:
        """Whether whoever runs this graph gives it, and the file has no first value for it."""
        return name in self._inputs and name not in self._tensors and name not in self._starts

    def loop_start(self, name: str) -> "tuple[Scope, str] | None":
        """What an input of a loop's body is in the first round."""
        return (self._parent, self._starts[name]) if self._parent and name in self._starts else None

    def value(self, name: str, trial_size: int = 0) -> Array:
        """With a `trial_size`, each axis of a run-time value is that long, and loops just begin."""
        scope, name = self.source(name)
        if name in scope._tensors:
            return self.model.read(scope._tensors[name])
        if name in scope._makers:
            if (name, trial_size) not in scope._values:
                scope._evaluate(scope._makers[name], trial_size)
            return scope._values[name, trial_size]
        if trial_size and (start := scope.loop_start(name)):
            return start[0].value(start[1], trial_size)
        kind = UnreadableLayerError if name in scope._inputs else FormatError
        raise kind(f"{name!r} is not stored in the file")

    def _defines(self, name: str) -> bool:
        return name in self._tensors or name in self._makers or name in self._inputs

    def _as_body_of(self, node: Any, attributes: dict[str, Any]) -> "Scope":
        if node.op_type == "Loop":  # after the count and the condition
            states, following = self._inputs[2:], self.outputs[1:]
        elif node.op_type == "Scan" and "num_scan_inputs" in attributes:
            states, following = self._inputs[: -attributes["num_scan_inputs"].i], self.outputs
        else:
            return self
        # From the end, since a Scan of opset 8 has one more input at the front.
        starts = dict(zip(self._inputs[::-1], list(node.input)[::-1], strict=False))
        self._starts = {name: starts[name] for name in states if starts.get(name)}
        self.carried = list(zip(states, following, strict=False))
        return self

    def _evaluate(self, node: Any, trial_size: int) -> None:
        is_known = is_standard(node) or node.domain == RUNTIME_DOMAIN
        if node.op_type not in OPERATORS or not is_known:
            raise UnreadableLayerError(
                f"it is computed by a {node.op_type} node, which is not evaluated"
            )
        inputs = [self._operand(node, place, trial_size) for place in range(len(node.input))]
        try:
            attributes = {name: self._plain(each) for name, each in self.attributes(node).items()}
            with np.errstate(all="ignore"):
                made = OPERATORS[node.op_type](
                    Invocation(inputs, attributes, len(node.output), self.model.claim, trial_size)
                )
            results = [np.asarray(each) for each in (made if isinstance(made, list) else [made])]
            keys = [(name, trial_size) for name in node.output]
            self._values.update(zip(keys, results, strict=True))
        except FormatError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            kind = UnreadableLayerError if trial_size else FormatError  # the trial may be at fault
            raise kind(f"its {node.op_type} node cannot be evaluated: {error}") from None
        self.model.claim(sum(each.size for each in results))

    def _operand(self, node: Any, place: int, trial_size: int) -> Array | None:
        name = node.input[place]
        if not self.is_given(name):
            return None
        try:
            return self.value(name, trial_size)
        except (UnreadableLayerError, RecursionError):  # a run-time value may lie deep in the model
            if not trial_size:
                raise
            if (node.op_type, place) in (("Shape", 0), ("CastLike", 1)):
                return np.broadcast_to(np.float64(0), (trial_size,) * _MOST_AXES)
            if place == 1 and self.sorts_rows(node):
                rows = self.value(node.input[0], trial_size).shape[1:2] or (0,)
                return np.roll(np.arange(*rows), trial_size)  # another order in each trial
            raise

    def _plain(self, attribute: Any) -> Any:
        if attribute.HasField("t"):
            return self.model.read(attribute.t)
        return import_extra("onnx", "onnx").helper.get_attribute_value(attribute)
