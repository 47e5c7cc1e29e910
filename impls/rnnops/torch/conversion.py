"""Making the recurrent layers of an existing model run the fused kernels."""

import warnings
from typing import Any, TypeVar

import torch
from torch.nn.utils import parametrize

from rnnops.errors import InputTypeError
from rnnops.implementation import Implementation, Precision
from rnnops.torch.drop_in import GRU, LSTM, RNN
from rnnops.torch.fused import FusedLayer

Model = TypeVar("Model", bound=torch.nn.Module)

_REPLACEMENTS: dict[type, type[FusedLayer]] = {
    torch.nn.LSTM: LSTM,
    torch.nn.GRU: GRU,
    torch.nn.RNN: RNN,
}


def convert(
    model: Model,
    *,
    impl: str | Implementation | None = None,
    precision: Precision | None = None,
    threads: int | None = None,
) -> Model:
    """Turn every torch.nn.LSTM, GRU and RNN in `model` into one of these layers, and return it.

    Each stays the same object with the same parameters, so optimisers, ties and hooks still hold.
    """
    if not isinstance(model, torch.nn.Module):
        raise InputTypeError(f"model is a {type(model).__name__}; expected a torch.nn.Module")
    for name, module in model.named_modules():
        plain: Any = parametrize.type_before_parametrizations(module)
        if plain in _REPLACEMENTS:
            kind, ours = type(module), _REPLACEMENTS[plain]
            # A parametrised module has a class of its own, made over the plain one.
            module.__class__ = (
                ours if kind is plain else type(kind.__name__, (ours,), {**vars(kind)})
            )
        if isinstance(module, FusedLayer):
            module.impl, module.precision, module.threads = impl, precision, threads
        elif isinstance(module, torch.nn.RNNBase):
            warnings.warn(
                f"{name or 'the model'} is left as it is: {plain.__name__} is a subclass, which "
                "may compute something else. Derive it from the class in rnnops.torch instead",
                stacklevel=2,
            )
    return model
