"""OpenVINO on the CPU."""

from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from rnnbench.peers.adapter import Adapter, Runtime, RuntimeCall
from rnnbench.peers.availability import why_missing
from rnnbench.peers.onnx_kernel import Feeds, OnnxKernel, RunGraph
from rnnops.arrays import Array
from rnnops.errors import UnsupportedError, import_extra
from rnnops.formats.onnx import why_not_onnx
from rnnops.implementation import KernelOutputs, Precision
from rnnops.rnn import RNN

if TYPE_CHECKING:
    from onnx import ModelProto

ACTIVATIONS = ("sigmoid", "tanh", "relu")


@cache
def _core() -> Any:
    return import_extra("openvino", "openvino").Core()


@cache
def _has_bfloat16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _request_over(compiled: Any, feeds: Feeds) -> Any:
    """A request that reads these arrays where they lie."""
    request, tensor = compiled.create_infer_request(), import_extra("openvino", "openvino").Tensor
    for name, array in feeds.items():
        request.set_tensor(name, tensor(array, shared_memory=True))
    return request


class _Kernel(OnnxKernel, Adapter):
    def __init__(self, peer: "OpenVino", rnn: RNN, precision: Precision, threads: int) -> None:
        super().__init__(rnn, precision, threads, peer.fixed_shapes)
        self._settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            # Or the hint may take one thread a core, where the others get one for each CPU.
            "ENABLE_HYPER_THREADING": True,
            "SCHEDULING_CORE_TYPE": "ANY_CORE",
            "ENABLE_CPU_PINNING": False,  # no other contestant is pinned, and it gains nothing
        }
        if precision == "bfloat16":
            self._settings["INFERENCE_PRECISION_HINT"] = "bf16"
        elif peer.true_float32:
            self._settings["INFERENCE_PRECISION_HINT"] = "f32"

    def load(self, model: "ModelProto") -> RunGraph:
        compiled = self._compile(model)
        # A request serves one caller at a time, and a kernel may have several.
        return lambda feeds: compiled.create_infer_request().infer(feeds).to_tuple()

    def runtime_call(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> RuntimeCall:
        model, feeds = self.graph_for(x, h0, c0, lengths, self._fixed_shapes)
        request = _request_over(self._compile(model), feeds)
        run = partial(request.infer, share_outputs=True)
        return RuntimeCall(run, lambda results: self.outputs(results.to_tuple()))

    def runtime_stream(self, x: Array) -> RuntimeCall:
        """The request keeps the states, which is faster than handing them out and back."""
        if not self._fixed_shapes:
            raise UnsupportedError("OpenVINO keeps a stream's state only with fixed shapes")
        model, feeds = self.graph_for_stream(x, fixed=True)
        pairs = list(zip(list(feeds)[1:], model.graph.output[1:], strict=True))
        carried = {taken: given.name for taken, given in pairs}
        request = _request_over(self._compile(model, carried), {"x": x})

        def outputs(results: Any) -> KernelOutputs:
            states = {each.name: each.state.data for each in request.query_state()}
            # A state is named after the input and the output that it stands for.
            return self.outputs([results[0], *(states["".join(pair)] for pair in carried.items())])

        return RuntimeCall(partial(request.infer, share_outputs=True), outputs)

    def _compile(self, model: "ModelProto", carried: dict[str, str] | None = None) -> Any:
        read = _core().read_model(model.SerializeToString())
        if carried:
            passes = import_extra("openvino.passes", "openvino")
            manager = passes.Manager()
            manager.register_pass(passes.MakeStateful(carried))
            manager.run_passes(read)
        return _core().compile_model(read, "CPU", self._settings)


@dataclass(frozen=True)
class OpenVino(Runtime):
    """OpenVINO is at its best when it compiles for each shape, and held to float32.

    With free shapes it takes other code paths, and by default it uses bfloat16 on the CPUs that
    have it. Those settings can be checked under names of their own.
    """

    name: str = "openvino"
    true_float32: bool = True
    fixed_shapes: bool = True
    thread_safe = True

    def unavailable(self) -> str | None:
        return why_missing("openvino", "openvino", "onnx")

    def details(self) -> dict[str, str]:
        usual = _core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
        return {
            "openvino": import_extra("openvino", "openvino").__version__,
            "inference precision": "f32" if self.true_float32 else usual,
            "shapes": "fixed" if self.fixed_shapes else "free",
        }

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if precision not in ("float32", "bfloat16"):
            return f"OpenVINO is run in float32 and bfloat16, not {precision}"
        if precision == "bfloat16" and not self.unavailable() and not _has_bfloat16():
            return "OpenVINO has no bfloat16 kernels for this CPU"
        for activation in (each for cell in rnn.cells for each in cell.activations):
            if activation.kind not in ACTIVATIONS:
                return f"OpenVINO refuses the {activation.kind} activation in a recurrent node"
        return why_not_onnx(rnn)

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> OnnxKernel:
        _core()
        return _Kernel(self, rnn, precision, threads).in_modes(self.modes)


OPENVINO = OpenVino()
OPENVINO_DYNAMIC = OpenVino("openvino-dynamic", fixed_shapes=False)
OPENVINO_DEFAULTS = OpenVino("openvino-defaults", true_float32=False)
