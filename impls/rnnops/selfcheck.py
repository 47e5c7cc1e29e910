"""`RNNOPS_CHECK=1`: every call is also run on the reference, and a mismatch raises."""

import warnings
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.bounds import Judgement, expect
from rnnops.cells import why_no_gradient
from rnnops.errors import Error
from rnnops.implementation import Gradients, Kernel, KernelOutputs, KernelPullback, Precision
from rnnops.reference.parts import exact
from rnnops.rnn import RNN


class MismatchError(Error, AssertionError):
    """An implementation's result is further from the reference than rounding explains."""


class UncheckedWarning(UserWarning):
    """A call could not be checked."""


def checked(
    kernel: Kernel, name: str, rnn: RNN, precision: Precision, activation_error: float = 0.0
) -> Kernel:
    kind = _CheckedDifferentiable if hasattr(kernel, "vjp") else _Checked
    return kind(kernel, name, rnn, precision, activation_error)


def _copies(*arrays: Array | None) -> list[Any]:
    """Taken before the call, which a faulty kernel could otherwise make agree with its result."""
    return [None if each is None else np.array(exact(each)) for each in arrays]


class _Checked:
    def __init__(
        self, kernel: Any, name: str, rnn: RNN, precision: Precision, activation_error: float
    ) -> None:
        self._kernel = kernel
        self._name = name
        self._prepared = rnn
        self._precision = precision
        self._activation_error = activation_error
        self._copy_weights()

    def _copy_weights(self) -> None:
        self._rnn = self._prepared.map_weights(lambda array: _copies(array)[0])

    def _reload_weights(self) -> None:
        self._copy_weights()
        self._kernel.reload_weights()

    def __getattr__(self, name: str) -> Any:
        member = getattr(object.__getattribute__(self, "_kernel"), name)
        return self._reload_weights if name == "reload_weights" else member

    def __call__(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> KernelOutputs:
        given = _copies(x, h0, c0, lengths)
        outputs: KernelOutputs = self._kernel(x, h0, c0, lengths)
        self._check(given, outputs)
        return outputs

    def _check(
        self, given: list[Any], outputs: Any, gradients: Gradients | None = None, **options: Any
    ) -> None:
        x, h0, c0, lengths = given
        options["activation_error"] = self._activation_error
        expectation = expect(self._rnn, x, h0, c0, lengths, self._precision, **options)
        self._report(expectation.judge(outputs, gradients), x.shape)

    def _report(self, judgement: Judgement, shape: tuple[int, ...]) -> None:
        if judgement.margin > 1:
            raise MismatchError(
                f"{self._name} in {self._precision} differs from the reference at "
                f"{judgement.account}, for {shape[0]} steps and {shape[1]} rows of {self._rnn}"
            )
        if not judgement.passed:
            self._warn(judgement.account)

    def _warn(self, reason: str) -> None:
        warnings.warn(f"RNNOPS_CHECK of {self._name}: {reason}", UncheckedWarning, stacklevel=2)


class _CheckedDifferentiable(_Checked):
    def vjp(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        dropout_seed: int | None,
    ) -> tuple[KernelOutputs, KernelPullback]:
        given = _copies(x, h0, c0, lengths)
        outputs, pullback = self._kernel.vjp(x, h0, c0, lengths, dropout_seed)
        if reason := why_no_gradient(*self._rnn.cells):
            self._warn(f"training is not checked, since in the reference {reason}")
            return outputs, pullback
        self._check(given, outputs, dropout_seed=dropout_seed)
        returned = _copies(*outputs)

        def checked_pullback(dy: Array, dh: Array | None, dc: Array | None) -> Gradients:
            upstream = tuple(_copies(dy, dh, dc))
            gradients: Gradients = pullback(dy, dh, dc)
            self._check(given, returned, gradients, upstream=upstream, dropout_seed=dropout_seed)
            return gradients

        return outputs, checked_pullback
