"""ONNX's RNN, LSTM and GRU operators. The `onnx` package is imported only when it is needed."""

from rnnops.formats.onnx.export import GraphInputs, to_node_chain, to_onnx, why_not_onnx

__all__ = ["GraphInputs", "to_node_chain", "to_onnx", "why_not_onnx"]
