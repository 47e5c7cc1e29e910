"""The names that `--impl` knows the peers by."""

PEERS = ("onnxruntime", "torch", "openvino", "torch-cuda")

# pyproject.toml repeats this as entry points, which a source tree that is not installed lacks.
# The last three are there to be checked, not raced, so they run only when named.
TARGETS = {
    "onnxruntime": "rnnbench.peers.onnxruntime:ONNXRUNTIME",
    "torch": "rnnbench.peers.torch:TORCH",
    "openvino": "rnnbench.peers.openvino:OPENVINO",
    "torch-cuda": "rnnbench.peers.torch:TORCH_CUDA",
    "openvino-dynamic": "rnnbench.peers.openvino:OPENVINO_DYNAMIC",
    "openvino-defaults": "rnnbench.peers.openvino:OPENVINO_DEFAULTS",
    "onnx-reference": "rnnbench.peers.onnx_backend:ONNX_REFERENCE",
}

# torch.nn's layers after rnnops.torch.convert. They are contestants, and no kernels for a program.
CONVERTED, FROZEN = "torch-converted", "torch-frozen"
LAYER_TARGETS = {
    CONVERTED: "rnnbench.peers.torch_converted:TORCH_CONVERTED",
    FROZEN: "rnnbench.peers.torch_converted:TORCH_FROZEN",
}
