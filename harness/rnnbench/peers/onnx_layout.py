"""ONNX's `layout=1`, in which a recurrent node takes and returns its tensors batch first."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rnnops.errors import UnsupportedError, import_extra

if TYPE_CHECKING:
    from onnx import ModelProto

_SWAP = (1, 0, 2)
_INPUT_ORDERS = {0: _SWAP, 5: _SWAP, 6: _SWAP}  # X and the initial states
_OUTPUT_ORDERS = ((1, 2, 0, 3), _SWAP, _SWAP)


def batch_major(model: "ModelProto") -> "ModelProto":
    """The same computation, with transposes on both sides of each recurrent node."""
    helper, model = import_extra("onnx", "onnx").helper, copy.deepcopy(model)

    def transpose(source: str, target: str, order: tuple[int, ...]) -> Any:
        return helper.make_node("Transpose", [source], [target], perm=order)

    nodes = []
    for node in map(copy.deepcopy, model.graph.node):
        if node.op_type not in ("RNN", "LSTM", "GRU"):
            nodes.append(node)
            continue
        node.attribute.append(helper.make_attribute("layout", 1))
        for index, name in enumerate(node.input):
            if name and index in _INPUT_ORDERS:
                node.input[index] = f"{name}_batch_major"
                nodes.append(transpose(name, node.input[index], _INPUT_ORDERS[index]))
        nodes.append(node)
        for index, name in enumerate(node.output):
            node.output[index] = f"{name}_batch_major"
            nodes.append(transpose(node.output[index], name, _OUTPUT_ORDERS[index]))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


@contextmanager
def refusal_of_layout() -> Iterator[None]:
    """ONNX's interface has no way to ask. An error that names the layout is taken for a refusal."""
    try:
        yield
    except Exception as error:
        if "layout" not in str(error).lower():
            raise
        raise UnsupportedError("the runtime refuses layout=1") from error
