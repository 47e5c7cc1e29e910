"""An ONNX backend that gives ONNX Runtime every recurrent node with `layout=1`.

    rnnbench conform --impl onnx:examples.onnx_batch_major

The suite's own graphs are time-major. A backend like this one puts a runtime's other paths, or a
model converter, under the same cases.
"""

import onnx

_SWAP = [1, 0, 2]
_INPUT_ORDERS = {0: _SWAP, 5: _SWAP, 6: _SWAP}  # X and the initial states
_OUTPUT_ORDERS = [[1, 2, 0, 3], _SWAP, _SWAP]


def batch_major(model):
    """The same computation, with transposes on both sides of each recurrent node."""
    model = onnx.load_from_string(model.SerializeToString())
    nodes = []
    for node in model.graph.node:
        if node.op_type not in ("RNN", "LSTM", "GRU"):
            nodes.append(node)
            continue
        node.attribute.append(onnx.helper.make_attribute("layout", 1))
        for index, name in enumerate(node.input):
            if name and index in _INPUT_ORDERS:
                node.input[index] = f"{name}_batch_major"
                nodes.append(_transpose(name, node.input[index], _INPUT_ORDERS[index]))
        nodes.append(node)
        for index, name in enumerate(node.output):
            node.output[index] = f"{name}_batch_major"
            nodes.append(_transpose(node.output[index], name, _OUTPUT_ORDERS[index]))
    model.graph.CopyFrom(
        onnx.helper.make_graph(
            nodes, model.graph.name, model.graph.input, model.graph.output, model.graph.initializer
        )
    )
    return model


def _transpose(source, target, order):
    return onnx.helper.make_node("Transpose", [source], [target], perm=order)


def prepare(model):
    from onnxruntime import backend  # only now, when rnnbench has switched its telemetry off

    return backend.prepare(batch_major(model))
