"""The protocol that the project's kernels, the peers and users' kernels all share."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, get_args

from rnnops.arrays import Array
from rnnops.errors import InputError
from rnnops.rnn import RNN, WeightsByLayer

Precision: TypeAlias = Literal["float64", "float32", "bfloat16", "float16", "int16", "int8"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
MOST_ACTIVATION_ERROR = 0.05  # under a larger one, wrong equations would pass


class Outputs(NamedTuple):
    y: Array  # [steps, batch, directions * state_size]
    h: Array  # [layers * directions, batch, state_size]
    c: Array | None  # [layers * directions, batch, states * hidden_size], or None


class Gradients(NamedTuple):
    """`h0` and `c0` have the states' shapes even when the call omitted the states."""

    x: Array
    h0: Array
    c0: Array | None
    weights: WeightsByLayer


KernelOutputs: TypeAlias = tuple[Array, Array, Array | None]
KernelPullback: TypeAlias = Callable[[Array, Array | None, Array | None], Gradients]


class Kernel(Protocol):
    """One prepared RNN.

    Arguments arrive checked, time-major and in the result's type, with the caller's strides.
    Omitted states and lengths arrive as None. `lengths` is a NumPy int32 array on every device.
    """

    def __call__(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None, /
    ) -> KernelOutputs: ...


class DifferentiableKernel(Kernel, Protocol):
    """A kernel that trains. `vjp` raises UnsupportedError for what it cannot differentiate."""

    def vjp(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        dropout_seed: int | None,
        /,
    ) -> tuple[KernelOutputs, KernelPullback]: ...


class ReloadableKernel(Kernel, Protocol):
    """A kernel that `rnnops.torch` keeps from call to call. Any other is prepared for each."""

    def reload_weights(self) -> None:
        """Read the arrays that `prepare` was given again: they may have been changed in place."""


class Implementation(Protocol):
    """A way to compute RNNs.

    Five more members are optional. `device = "cuda"` makes the kernel take and return CuPy arrays.
    `unavailable()` returns why the implementation cannot run on this machine, or None.
    `extended = True` says that `unsupported` knows of declared cells, heads and projected input.
    `activation_error = 3e-4` is the most by which its activations are off.
    `thread_safe = True` says that several threads may call its kernels at once.
    """

    @property
    def name(self) -> str: ...

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        """The reason, or None, which claims every option of `rnn`."""

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> Kernel:
        """Do all work that depends only on the weights. The kernel may keep `rnn`'s arrays."""


class Extended:
    """An implementation that is offered every kind of RNN, whether or not it has opted in."""

    extended = True

    def __init__(self, implementation: Implementation) -> None:
        self.implementation = implementation

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "implementation"), name)


def why_unsupported(implementation: Implementation, rnn: RNN, precision: Precision) -> str | None:
    """The implementation's own answer, unless it was written without this kind of RNN in mind."""
    if rnn.extension and not getattr(implementation, "extended", False):
        return f"it has {rnn.extension}, which only an implementation with extended = True is given"
    return implementation.unsupported(rnn.without_initial_state(), precision)


def device_of(implementation: Implementation) -> str:
    return getattr(implementation, "device", "cpu")


def activation_error_of(implementation: Implementation) -> float:
    """The most by which its activations are off: absolutely up to 1, and relatively above."""
    error: Any = getattr(implementation, "activation_error", 0.0)
    if not isinstance(error, Real) or not 0 <= float(error) <= MOST_ACTIVATION_ERROR:
        raise InputError(
            f"the activation_error of {implementation.name} is {error!r}; expected a number from 0 "
            f"to {MOST_ACTIVATION_ERROR}, such as 3e-4"
        )
    return float(error)


def why_unavailable(implementation: Implementation) -> str | None:
    """Why the implementation cannot run on this machine, with the remedy; None if it can."""
    unavailable = getattr(implementation, "unavailable", None)
    return unavailable() if unavailable else None
