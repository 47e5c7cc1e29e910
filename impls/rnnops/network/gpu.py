"""A compiled Network on a GPU: x is moved there once, and the results come back as it came."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from rnnops.arrays import Array
from rnnops.cuda.availability import import_cupy
from rnnops.cuda.compiled import _convert, _exchange, _is_cuda_tensor, _restorer
from rnnops.inputs import Converter
from rnnops.network.compiled import CompiledNetwork, Recur

cupy = import_cupy()


class GpuCompiledNetwork(CompiledNetwork):
    """It lives on the GPU that is current when it is compiled."""

    def __init__(self, *arguments: Any) -> None:
        self._index = cupy.cuda.runtime.getDevice()
        super().__init__(*arguments)
        cupy.cuda.get_current_stream().synchronize()  # calls may come on any stream

    def _through(self, x: Any, lengths: Any, recur: Recur, *states: list[Any]) -> Array:
        with ExitStack() as contexts:
            contexts.enter_context(cupy.cuda.Device(self._index))
            if _is_cuda_tensor(x):
                contexts.enter_context(_exchange().torch_stream(x.device))
            y = super()._through(x, lengths, recur)
            restore = _restorer(x, self._dtype)
            for each in states:
                each[:] = [None if state is None else restore(state) for state in each]
            result: Array = restore(y)
            return result

    def _converter(self) -> Converter:
        return partial(_convert, self._index, self._dtype, self._dtype)
