"""The signs of a recurrent layer that is none of ONNX's own three operators."""

import re
from typing import Any

from rnnops.formats.onnx.attributes import OPERATORS
from rnnops.formats.onnx.flow import Value, upstream
from rnnops.formats.onnx.quantised import is_quantised_lstm
from rnnops.formats.onnx.scopes import Scope, is_standard

SPELLED_OUT = "A cell that is spelled out in other operators cannot be read"
_PRODUCTS = ("MatMul", "Gemm", "Einsum", "Conv", "MatMulInteger", "QLinearMatMul")
_RECURRENT_NAME = re.compile(r"LSTM|GRU|RNN|(?<![a-z])(?:lstm|gru|rnn)(?![a-z])|Lstm|Gru|Rnn")


def is_recurrent(node: Any) -> bool:
    return (node.op_type in OPERATORS.values() and is_standard(node)) or is_quantised_lstm(node)


def holds_recurrent(node: Any, scope: Scope) -> bool:
    return any(is_recurrent(each) for _, each in scope.inside(node))


def why_unreadable(node: Any, scope: Scope) -> str | None:
    """None for a node that is no recurrent layer, or that only holds recurrent nodes."""
    if not is_standard(node):
        if _RECURRENT_NAME.search(str(node.op_type)) and not holds_recurrent(node, scope):
            return f"its operator is {node.domain}.{node.op_type}; expected RNN, LSTM or GRU"
    elif any(map(_feeds_back_a_product, scope.subgraphs(node))):
        return f"it is a {node.op_type} whose state passes through a product. {SPELLED_OUT}"
    return None


def is_unrolled_step(node: Any, scope: Scope) -> bool:
    """An LSTM's output and a GRU's candidate are both the tanh of a sum with a gated term."""
    if node.op_type != "Tanh" or not node.output:
        return False
    values = [Value(scope, node.output[0])]
    for operator in ("Add", "Mul", "Sigmoid"):
        values = [each for value in values for each in value.inputs() if each.operator == operator]
    return bool(values)


def _feeds_back_a_product(body: Scope) -> bool:
    def inputs(each: Value) -> list[Value]:
        return [] if each.operator in OPERATORS.values() else each.inputs()

    for state, following in body.carried:
        made_from = upstream([Value(body, following)], inputs)
        products = [each for each in made_from if each.operator in _PRODUCTS]
        if Value(body, state) in upstream(products, inputs):
            return True
    return False
