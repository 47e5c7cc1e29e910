"""The compiled RNNs that one layer keeps from call to call."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, cast

from torch import Tensor

import rnnops
from rnnops.arrays import Array
from rnnops.cpu.layer import FusedStack
from rnnops.errors import UnsupportedError
from rnnops.implementation import Implementation, Precision, ReloadableKernel
from rnnops.torch.exchange import exchange_for, is_copied
from rnnops.torch.fingerprint import Fingerprint

Assemble: TypeAlias = Callable[[Iterator[Array], float], rnnops.RNN]


class Settings(NamedTuple):
    """All that a compiled RNN depends on, besides the weights."""

    implementation: Implementation
    precision: Precision
    threads: int
    batch_first: bool
    dropout: float
    device_type: str


class Kernels:
    """Each record is replaced whole, since threads may share a layer."""

    def __init__(self) -> None:
        self._reloadable: tuple[object, rnnops.CompiledRNN] | None = None
        self._frozen: tuple[object, rnnops.CompiledRNN, Fingerprint] | None = None

    def current(
        self, assemble: Assemble, settings: Settings, weights: Sequence[Tensor]
    ) -> rnnops.CompiledRNN:
        """One that reads the weights anew. It holds views and no values, so it cannot go stale."""
        key, kept = _key_of(settings, weights), self._reloadable
        if kept and kept[0] == key:
            cast(ReloadableKernel, kept[1].kernel).reload_weights()
            return kept[1]
        compiled, has_views = _compiled(assemble, settings, weights)
        reloadable = has_views and hasattr(compiled.kernel, "reload_weights")
        if isinstance(compiled.kernel, FusedStack):
            compiled.kernel.reload_weights()  # so that the first call sums as the later ones will
        self._reloadable = (key, compiled) if reloadable else None
        return compiled

    def frozen(
        self, assemble: Assemble, settings: Settings, weights: Sequence[Tensor]
    ) -> tuple[rnnops.CompiledRNN, Fingerprint]:
        """One that is packed again only when the weights no longer match their fingerprint."""
        key, kept = _key_of(settings, weights), self._frozen
        if not (kept and kept[0] == key and kept[2].matches(weights)):
            fingerprint = Fingerprint(weights)  # first, so that a change during the packing shows
            kept = self._frozen = key, _compiled(assemble, settings, weights)[0], fingerprint
        return kept[1:]


def _key_of(settings: Settings, weights: Sequence[Tensor]) -> object:
    return settings, [(w.data_ptr(), w.shape, w.stride(), w.dtype) for w in weights]


def _compiled(
    assemble: Assemble, settings: Settings, weights: Sequence[Tensor]
) -> tuple[rnnops.CompiledRNN, bool]:
    """Also whether it reads the tensors' own memory."""
    rnn = assemble(map(exchange_for(settings.device_type).view, weights), settings.dropout)
    try:
        compiled = rnnops.compile(
            rnn,
            settings.implementation,
            settings.precision,
            settings.threads,
            batch_first=settings.batch_first,
            borrow=True,
        )
    except UnsupportedError as error:
        if settings.precision != "float64":
            raise
        reference = "reference-gpu" if settings.device_type == "cuda" else "reference"
        raise UnsupportedError(f'{error}. For float64, pass impl="{reference}"') from None
    return compiled, compiled.rnn is rnn and not any(is_copied(w) or w.is_neg() for w in weights)
