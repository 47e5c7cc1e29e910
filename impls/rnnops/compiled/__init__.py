"""`compile`, and the callable RNNs and networks that it returns."""

from numbers import Integral
from typing import TYPE_CHECKING, overload

from rnnops.compiled.choice import compile_rnn
from rnnops.compiled.rnn import CompiledRNN, Pullback
from rnnops.errors import InputError, InputTypeError
from rnnops.implementation import PRECISIONS, Implementation, Precision, device_of
from rnnops.registry import find
from rnnops.rnn import RNN

if TYPE_CHECKING:
    from rnnops.compiled.network import CompiledNetwork
    from rnnops.network import Network

__all__ = ["CompiledRNN", "Pullback", "check_options", "compile"]


@overload
def compile(
    rnn: RNN,
    impl: str | Implementation = ...,
    precision: Precision = ...,
    threads: int | None = ...,
    *,
    batch_first: bool = ...,
    borrow: bool = ...,
) -> CompiledRNN: ...


@overload
def compile(
    rnn: "Network",
    impl: str | Implementation = ...,
    precision: Precision = ...,
    threads: int | None = ...,
    *,
    batch_first: bool = ...,
    borrow: bool = ...,
) -> "CompiledNetwork": ...


def compile(
    rnn: "RNN | Network",
    impl: str | Implementation = "native",
    precision: Precision = "float32",
    threads: int | None = None,
    *,
    batch_first: bool = False,
    borrow: bool = False,
) -> "CompiledRNN | CompiledNetwork":
    """Copy and pack the weights for one implementation.

    `threads` is a ceiling, by default the CPUs that the process may use, within its container's
    quota. `borrow` saves the protective copies, for a caller who changes neither the weights nor
    the arguments and results of `vjp` while they are in use.
    """
    check_options(precision, threads)
    implementation = find(impl)
    if isinstance(rnn, RNN):
        return compile_rnn(implementation, rnn, precision, threads, batch_first, borrow)
    kind = _network_type(rnn, implementation)
    return kind(rnn, implementation, precision, threads, batch_first, borrow)


def check_options(precision: object, threads: object) -> None:
    if not isinstance(precision, str) or precision not in PRECISIONS:  # a dtype equals its name
        raise InputError(
            f"precision is {precision!r}; expected one of {', '.join(PRECISIONS)}, as a string"
        )
    if threads is not None and (not isinstance(threads, Integral) or int(threads) < 1):
        raise InputError(f"threads is {threads!r}; expected a whole number from 1 up, or None")


def _network_type(network: object, implementation: Implementation) -> "type[CompiledNetwork]":
    from rnnops.compiled.network import CompiledNetwork
    from rnnops.network import Network

    if not isinstance(network, Network):
        raise InputTypeError(
            f"rnn is a {type(network).__name__}; expected an rnnops.RNN or an rnnops.Network"
            + (", such as one of its values" if isinstance(network, dict) else "")
        )
    if device_of(implementation) == "cuda":
        from rnnops.compiled.gpu_network import GpuCompiledNetwork

        return GpuCompiledNetwork
    return CompiledNetwork
