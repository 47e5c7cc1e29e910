"""Any module with ONNX's backend interface, and ONNX's own reference evaluator."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rnnbench.peers.adapter import Adapter, Runtime, RuntimeCall
from rnnbench.peers.availability import why_missing, why_not_importable
from rnnbench.peers.onnx_kernel import OnnxKernel, RunGraph
from rnnops.arrays import Array
from rnnops.errors import UnavailableError, import_extra
from rnnops.formats.onnx import why_not_onnx
from rnnops.implementation import Precision
from rnnops.rnn import RNN

if TYPE_CHECKING:
    from onnx import ModelProto


class _BackendKernel(OnnxKernel, Adapter):
    """The interface has no thread count. In a benchmark, the worker keeps it to the ceiling."""

    def __init__(self, rnn: RNN, precision: Precision, threads: int, module: str) -> None:
        super().__init__(rnn, precision, threads)
        self._prepare = importlib.import_module(module).prepare

    def load(self, model: "ModelProto") -> RunGraph:
        prepared = self._prepare(model)
        return lambda feeds: prepared.run(list(feeds.values()))

    def runtime_call(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> RuntimeCall:
        model, feeds = self.graph_for(x, h0, c0, lengths, fixed=False)
        return RuntimeCall(partial(self._finished(model), list(feeds.values())), self.outputs)

    def runtime_stream(self, x: Array) -> RuntimeCall:
        model, feeds = self.graph_for_stream(x, fixed=False)
        run, inputs = self._finished(model), list(feeds.values())

        def step() -> object:
            results = run(inputs)
            inputs[1:] = results[1:]
            return results

        return RuntimeCall(step, self.outputs)

    def _finished(self, model: "ModelProto") -> Callable[[list[Array]], list[Array]]:
        """A backend may return objects that compute when they are read, as JAX's arrays do."""
        run = self._prepare(model).run
        return lambda inputs: [*map(np.asarray, run(inputs))]


class _EvaluatorKernel(OnnxKernel):
    def load(self, model: "ModelProto") -> RunGraph:
        evaluator = import_extra("onnx.reference", "onnx").ReferenceEvaluator(model)
        return lambda feeds: evaluator.run(None, feeds)


def _why_unsupported(rnn: RNN, precision: Precision) -> str | None:
    if precision not in ("float64", "float32"):
        return f"ONNX backends are given float64 and float32 models, not {precision}"
    return why_not_onnx(rnn)


@dataclass(frozen=True)
class OnnxBackend(Runtime):
    """`onnx:MODULE`. It claims whatever ONNX can express."""

    name: str
    module: str

    def unavailable(self) -> str | None:
        if reason := why_missing("onnx", "onnx") or why_not_importable(self.module):
            return reason
        if not hasattr(importlib.import_module(self.module), "prepare"):
            return f"{self.module} has no prepare(model), so it is no ONNX backend"
        return None

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        return _why_unsupported(rnn, precision)

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> OnnxKernel:
        if reason := self.unavailable():
            raise UnavailableError(reason)
        return _BackendKernel(rnn, precision, threads, self.module).in_modes(self.modes)


@dataclass(frozen=True)
class OnnxReference(Runtime):
    name: str = "onnx-reference"

    def unavailable(self) -> str | None:
        return why_missing("onnx", "onnx")

    def details(self) -> dict[str, str]:
        return {"onnx": import_extra("onnx", "onnx").__version__}

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        return _why_unsupported(rnn, precision)

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> OnnxKernel:
        return _EvaluatorKernel(rnn, precision, threads).in_modes(self.modes)


ONNX_REFERENCE = OnnxReference()
