"""A compiled Network on a GPU: x is moved there once, and the results come back as it came."""

from typing import Any

from rnnops.arrays import Array
from rnnops.compiled.network import CompiledNetwork, Recur
from rnnops.cuda.placement import Placement
from rnnops.implementation import Implementation, Precision
from rnnops.inputs import Converter
from rnnops.network.layers import Network


class GpuCompiledNetwork(CompiledNetwork):
    """It lives on the GPU that is current when it is compiled."""

    def __init__(
        self, network: Network, implementation: Implementation, precision: Precision, *others: Any
    ) -> None:
        # The dense layers take no 16-bit types.
        self._place = Placement("float64" if precision == "float64" else "float32")
        super().__init__(network, implementation, precision, *others)
        self._place.lend_to_any_stream(self)

    def _through(self, x: Any, lengths: Any, recur: Recur, *states: list[Any]) -> Array:
        return self._place.run(self._there_and_back, x, lengths, recur, states)

    def _there_and_back(self, x: Any, lengths: Any, recur: Recur, states: Any) -> Array:
        y, restore = super()._through(x, lengths, recur), self._place.restorer(x)
        for each in states:
            each[:] = [None if state is None else restore(state) for state in each]
        result: Array = restore(y)
        return result

    def _converter(self) -> Converter:
        return self._place.convert
