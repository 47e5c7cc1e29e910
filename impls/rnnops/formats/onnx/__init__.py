"""ONNX's RNN, LSTM and GRU operators. The `onnx` package is imported only when it is needed."""

from rnnops.formats.onnx.export import GraphInputs, to_node_chain, to_onnx, why_not_onnx
from rnnops.formats.onnx.reader import read_layers

__all__ = ["GraphInputs", "read_layers", "to_node_chain", "to_onnx", "why_not_onnx"]
