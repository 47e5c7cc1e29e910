"""ONNX Runtime on the CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnbench.peers.availability import why_missing
from rnnbench.peers.onnx_kernel import Feeds, OnnxKernel, Runner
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
        model, feeds = self.graph_for(x, lengths)
        session = self._session(model)
        binding = session.io_binding()
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        results = [np.empty(each.shape, np.float32) for each in session.get_outputs()]
        for each, array in zip(session.get_outputs(), results, strict=True):
            binding.bind_output(each.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

        def call(bound_inputs: Feeds = feeds) -> object:  # the binding holds only their addresses
            session.run_with_iobinding(binding)
            return results

        return call

    def _session(self, model: "ModelProto") -> Any:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.inter_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised as well
        # Long enough to bridge calls in a row, too short to slow the next contestant.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "1000")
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
