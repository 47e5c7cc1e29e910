"""ONNX Runtime on the CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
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


def import_onnxruntime() -> ModuleType:
    onnxruntime = import_extra("onnxruntime", "onnxruntime")
    onnxruntime.disable_telemetry_events()  # in case it was loaded before this package was
    return onnxruntime


class _Kernel(OnnxKernel):
    def load(self, model: "ModelProto") -> Runner:
        return partial(self._session(model).run, None)

    def bare_call(self, x: Array, lengths: Array | None) -> Callable[[], object]:
        model, feeds = self.fixed_graph(x, lengths)
        return partial(self._session(model).run, None, feeds)

    def _session(self, model: "ModelProto") -> Any:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.inter_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised as well
        # Threads spin within a call, but not after it, into the time of the next contestant.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )


@dataclass(frozen=True)
class OnnxRuntime:
    name: str = "onnxruntime"

    def unavailable(self) -> str | None:
        return why_missing("onnxruntime", "onnxruntime", "onnx")

    def details(self) -> dict[str, str]:
        return {"onnxruntime": import_onnxruntime().__version__}

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if precision != "float32":
            return f"ONNX Runtime's recurrent CPU kernels compute in float32, not {precision}"
        return why_not_onnx(rnn)

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> OnnxKernel:
        import_onnxruntime()
        return _Kernel(rnn, precision, threads)


ONNXRUNTIME = OnnxRuntime()
