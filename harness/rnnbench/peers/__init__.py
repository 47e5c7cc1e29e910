"""Other people's runtimes as Implementations. Importing this package imports none of them."""

from pathlib import Path

from rnnbench.peers import telemetry
from rnnbench.peers.names import LAYER_TARGETS, PEERS, TARGETS
from rnnops.errors import InputError
from rnnops.implementation import Implementation
from rnnops.registry import find, registered

# Here, because a user's ONNX backend may load either runtime by itself.
telemetry.switch_off()

__all__ = ["PEERS", "TARGETS", "resolve"]


def resolve(spec: str) -> Implementation:
    """The implementation that `--impl SPEC` means."""
    kind, colon, module = spec.partition(":")
    if kind.endswith(".py") and ("/" in kind or Path(kind).is_file()):
        raise InputError(
            f"impl is {spec!r}; expected a module's name, as in {Path(kind).stem}:"
            f"{module or 'OBJECT'}. It must be installed or in the working directory"
        )
    if not colon:
        targets = TARGETS | LAYER_TARGETS
        if spec not in targets and spec not in registered():
            from rnnbench.peers import variants  # slow to import, and most workers do without

            if spec in (own := variants.defined()):
                return own[spec]
            raise InputError(
                f"impl is {spec!r}; expected MODULE:OBJECT, onnx:MODULE, torch:MODULE, "
                f"torch-cuda:MODULE or one of {', '.join(registered() | targets | own)}"
            )
        return find(targets.get(spec, spec))
    if kind not in ("onnx", "torch", "torch-cuda"):
        return find(spec)
    if not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"impl is {spec!r}; expected a module's name after {kind}:")
    if kind == "onnx":
        from rnnbench.peers.onnx_backend import OnnxBackend

        return OnnxBackend(spec, module)
    from rnnbench.peers.torch import TorchLayers

    return TorchLayers(spec, module, "cuda" if kind == "torch-cuda" else "cpu")
