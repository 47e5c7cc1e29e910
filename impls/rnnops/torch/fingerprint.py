"""Noticing that the weights of a frozen layer have changed."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from rnnops.torch.exchange import exchange_for
from rnnops.torch.interception import outside_torch_compile

_SAMPLES = 8  # values of each weight
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}  # by bytes; NaN then equals itself


class Fingerprint:
    """It stops matching after a new tensor, a new version of one, or a step of any optimiser.

    A write through `.data` makes no new version. So on the CPU a few values are watched too, which
    shows a write that replaces a whole weight, or a whole gate's rows.
    """

    _optimiser_steps = 0  # fused and sharded optimisers make no new versions either

    def __init__(self, weights: Sequence[Tensor]) -> None:
        _count_optimiser_steps()
        self._steps = Fingerprint._optimiser_steps
        self._held = [each.detach() for each in weights]  # so that no other gets their addresses
        self._marks = [(each, each._version, each.data_ptr(), each.stride()) for each in weights]
        self._watched = [_sample_of(each) for each in self._held if each.is_cpu]
        self._values = [memoryview(each.tobytes()).cast(each.format) for each in self._watched]  # type: ignore[call-overload]

    @staticmethod
    def suits(weights: Sequence[Tensor]) -> bool:
        """Computed weights are new in each call, and those of inference mode have no versions."""
        return all(type(each) is torch.nn.Parameter and not each.is_inference() for each in weights)

    def matches(self, weights: Sequence[Tensor]) -> bool:
        given = iter(weights)
        for known, version, address, strides in self._marks:
            if (
                next(given) is not known
                or known._version != version
                or known.data_ptr() != address
                or known.stride() != strides
            ):
                return False
        return self._steps == Fingerprint._optimiser_steps and self._watched == self._values


def _sample_of(weight: Tensor) -> memoryview:
    """From rows that are evenly spread, so that each gate has one."""
    line = weight[:: -(-len(weight) // _SAMPLES)]
    if line.dim() == 2:
        line = line.diagonal() if line.shape[1] >= len(line) else line[:, 0]
    bits = line.view(_INTEGERS[weight.itemsize])
    return exchange_for("cpu").to_array(bits).data


@cache
def _count_optimiser_steps() -> None:
    @outside_torch_compile
    def count(*_: Any) -> None:
        Fingerprint._optimiser_steps += 1

    register_optimizer_step_post_hook(count)
