"""OpenVINO on the CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from rnnbench.peers.availability import why_missing
from rnnbench.peers.onnx_kernel import OnnxKernel, Runner
from rnnops.arrays import Array
from rnnops.errors import import_extra
from rnnops.formats.onnx import why_not_onnx
from rnnops.implementation import Precision
from rnnops.rnn import RNN

if TYPE_CHECKING:
    from onnx import ModelProto


@cache
def _core() -> Any:
    return import_extra("openvino", "openvino").Core()


class _Kernel(OnnxKernel):
    def __init__(self, rnn: RNN, precision: Precision, threads: int, true_float32: bool) -> None:
        super().__init__(rnn, precision, threads)
        self._settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        if true_float32:
            self._settings["INFERENCE_PRECISION_HINT"] = "f32"

    def load(self, model: "ModelProto") -> Runner:
        compiled = self._compile(model)
        # A request serves one caller at a time, and a kernel may have several.
        return lambda feeds: compiled.create_infer_request().infer(feeds).to_tuple()

    def bare_call(self, x: Array, lengths: Array | None) -> Callable[[], object]:
        model, feeds = self.fixed_graph(x, lengths)
        request = self._compile(model).create_infer_request()
        return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)

    def _compile(self, model: "ModelProto") -> Any:
        read = _core().read_model(model.SerializeToString())
        return _core().compile_model(read, "CPU", self._settings)


@dataclass(frozen=True)
class OpenVino:
    """Unless it is held to float32, OpenVINO uses bfloat16 on the CPUs that have it."""

    name: str = "openvino"
    true_float32: bool = True

    def unavailable(self) -> str | None:
        return why_missing("openvino", "openvino", "onnx")

    def details(self) -> dict[str, str]:
        usual = _core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
        return {
            "openvino": import_extra("openvino", "openvino").__version__,
            "inference precision": "f32" if self.true_float32 else usual,
        }

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if precision != "float32":
            return f"OpenVINO is run in float32, not {precision}"
        return why_not_onnx(rnn)

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> OnnxKernel:
        _core()
        return _Kernel(rnn, precision, threads, self.true_float32)


OPENVINO = OpenVino()
OPENVINO_DEFAULTS = OpenVino("openvino-defaults", true_float32=False)
