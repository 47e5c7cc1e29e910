"""ONNX Runtime on the CPU."""

import logging
import platform
import re
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnbench.peers.adapter import Adapter, Runtime, RuntimeCall
from rnnbench.peers.availability import why_missing
from rnnbench.peers.onnx_kernel import Feeds, OnnxKernel, RunGraph
from rnnops import Cell, LSTMCell
from rnnops.arrays import Array
from rnnops.cpu.machine import cpu_identity
from rnnops.errors import import_extra
from rnnops.formats.onnx import GraphInputs, to_node_chain, why_not_onnx
from rnnops.implementation import Precision
from rnnops.rnn import RNN

if TYPE_CHECKING:
    from onnx import ModelProto


def import_onnxruntime() -> ModuleType:
    onnxruntime = import_extra("onnxruntime", "onnxruntime")
    onnxruntime.disable_telemetry_events()  # in case it was loaded before this package was
    return onnxruntime


def open_session(model: "ModelProto", threads: int) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised as well
    # Long enough to bridge calls in a row, too short to slow the next contestant.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "1000")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


@cache
def _refusal(cell: Cell, precision: str, layout: int = 0) -> str | None:
    """What the runtime says if it will not run such a node. With sizes of 1, layouts agree."""
    import_onnxruntime()
    errors = import_extra("onnxruntime.capi.onnxruntime_pybind11_state", "onnxruntime")
    model = to_node_chain(RNN.random(cell, 1, 1), GraphInputs(), precision, (1, 1))
    attribute = import_extra("onnx", "onnxruntime").helper.make_attribute("layout", layout)
    model.graph.node[0].attribute.append(attribute)
    try:
        open_session(model, 1).run(None, {"x": np.ones((1, 1, 1), precision)})
    except (errors.Fail, errors.NotImplemented, errors.RuntimeException) as error:
        # What comes before is a status code, and a place in the runtime's source.
        return "refused: " + re.split(r"was false\. |Status Message: | : ", str(error))[-1].strip()
    return None


def sums_saturate() -> bool:
    """Without VNNI, the runtime adds pairs of products in 16 bits, and asks for 7-bit weights."""
    return platform.machine() == "x86_64" and not {"avx512_vnni", "avx_vnni"} & {*cpu_identity()}


def quantized(model: "ModelProto") -> "ModelProto":
    """By the runtime's own tool, at its default of one scale for each matrix.

    A scale for each row is a little slower, and errs about as much.
    """
    tool = import_extra("onnxruntime.quantization", "onnxruntime")
    with TemporaryDirectory() as directory:
        path = Path(directory) / "model.onnx"
        logging.disable(logging.WARNING)  # it advises optimising, which a bare node has no use for
        try:
            tool.quantize_dynamic(model, path, reduce_range=sums_saturate())
        finally:
            logging.disable(logging.NOTSET)
        result: ModelProto = import_extra("onnx", "onnxruntime").load(path)
    return result


def _bound(session: Any, feeds: Feeds, results: list[Array]) -> Any:
    """A binding holds only the arrays' addresses, so the caller must keep them."""
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for each, array in zip(session.get_outputs(), results, strict=True):
        binding.bind_output(each.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return binding


class _Kernel(OnnxKernel, Adapter):
    def load(self, model: "ModelProto") -> RunGraph:
        return partial(self._open(model).run, None)

    def runtime_call(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> RuntimeCall:
        model, feeds = self.graph_for(x, h0, c0, lengths, fixed=True)
        session = self._open(model)
        results = self._room_for_results(session)
        binding = _bound(session, feeds, results)

        def call(bound_inputs: Feeds = feeds) -> object:
            session.run_with_iobinding(binding)
            return results

        return RuntimeCall(call, self.outputs)

    def runtime_stream(self, x: Array) -> RuntimeCall:
        """Two bindings take turns, each reading the states that the other wrote."""
        model, feeds = self.graph_for_stream(x, fixed=True)
        session = self._open(model)
        even, odd = self._room_for_results(session), self._room_for_results(session)
        turns = []
        for read, written in ((even, odd), (odd, even)):
            inputs = dict(zip(feeds, [feeds["x"], *read[1:]], strict=True))
            turns.append((_bound(session, inputs, written), inputs, written))
        run, endless = session.run_with_iobinding, cycle(turns)

        def step() -> object:
            binding, _, results = next(endless)
            run(binding)
            return results

        return RuntimeCall(step, self.outputs)

    def _open(self, model: "ModelProto") -> Any:
        return open_session(quantized(model) if self.precision == "int8" else model, self.threads)

    def _room_for_results(self, session: Any) -> list[Array]:
        return [np.zeros(each.shape, self.graph_type) for each in session.get_outputs()]


@dataclass(frozen=True)
class OnnxRuntime(Runtime):
    name: str = "onnxruntime"
    thread_safe = True

    def unavailable(self) -> str | None:
        return why_missing("onnxruntime", "onnxruntime", "onnx")

    def details(self) -> dict[str, str]:
        """Kernels are called time-major, so only this shows how batch-first nodes fare."""
        return {
            "onnxruntime": import_onnxruntime().__version__,
            "int8": "dynamic quantisation, with one scale for each matrix"
            + (", and 7-bit weights since this CPU has no VNNI" if sums_saturate() else ""),
            "float64": _refusal(LSTMCell(), "float64") or "accepted",
            "layout=1": _refusal(LSTMCell(), "float32", layout=1) or "accepted",
        }

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if precision not in ("float64", "float32", "int8"):
            return f"ONNX Runtime is run in float32 and int8, not {precision}"
        if precision == "int8" and not rnn.has_cell_state:
            return "ONNX Runtime has an int8 operator only for the LSTM"
        if reason := why_not_onnx(rnn):
            return reason
        if precision == "float64" and (refusal := _refusal(type(rnn.cell)(), precision)):
            return f"float64 is {refusal}"
        return None

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> OnnxKernel:
        import_onnxruntime()
        return _Kernel(rnn, precision, threads).in_modes(self.modes)


ONNXRUNTIME = OnnxRuntime()
