"""Compiling one RNN, as the class that suits the implementation's device."""

from functools import cache

from rnnops.cells import require_as_traced
from rnnops.compiled.rnn import CompiledRNN, require_support
from rnnops.implementation import Implementation, Precision, device_of
from rnnops.rnn import RNN


def compile_rnn(
    implementation: Implementation,
    rnn: RNN,
    precision: Precision,
    threads: int | None,
    batch_first: bool,
    borrow: bool,
) -> CompiledRNN:
    if not borrow and rnn.cell.traits.declared:  # a borrower may compile at every step
        require_as_traced(rnn.cell)
    require_support(implementation, rnn, precision)
    kind = _gpu_type() if device_of(implementation) == "cuda" else CompiledRNN
    return kind(implementation, rnn, precision, threads, batch_first, borrow)


@cache  # training compiles at every step
def _gpu_type() -> type[CompiledRNN]:
    from rnnops.compiled.gpu import GpuCompiledRNN  # it loads CuPy

    return GpuCompiledRNN
