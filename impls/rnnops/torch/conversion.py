"""Making the recurrent layers of an existing model run the fused kernels, and undoing that."""

import warnings
from collections.abc import Iterator
from typing import TypeVar

import torch
from torch.nn.utils.parametrize import type_before_parametrizations

from rnnops.errors import InputTypeError
from rnnops.implementation import Implementation, Precision
from rnnops.torch.drop_in import DropIn, replace, restore
from rnnops.torch.fused import FusedLayer, checked_options, set_options

Model = TypeVar("Model", bound=torch.nn.Module)


def convert(
    model: Model,
    *,
    impl: str | Implementation | None = None,
    precision: Precision | None = None,
    threads: int | None = None,
    frozen: bool = False,
) -> Model:
    """Turn every LSTM, GRU and RNN of torch.nn in `model`, and their cells, into ours. Return it.

    Each stays the same object with the same parameters, so optimisers, ties and hooks still hold.
    A `frozen` layer keeps its weights packed between calls that need no gradient.
    """
    options, found = checked_options(impl, precision, threads, frozen), False
    for name, module in _modules_of(model):
        replace(module)
        if isinstance(module, FusedLayer):
            set_options(module, options)
        elif isinstance(module, torch.nn.RNNBase | torch.nn.RNNCellBase):
            _left(
                name,
                module,
                "may compute something else. Derive it from the class in rnnops.torch instead",
            )
        else:
            continue
        found = True
    if not found:
        scripted = any(isinstance(each, torch.jit.ScriptModule) for each in model.modules())
        warnings.warn(
            f"there was nothing to convert: this {type(model).__name__} has no LSTM, GRU or RNN of "
            "torch.nn, nor one of their cells"
            + (". Layers inside TorchScript cannot be converted" if scripted else ""),
            stacklevel=2,
        )
    return model


def revert(model: Model) -> Model:
    """Undo `convert`, in place, and return the model. A `Recurrent` has no equal, and stays."""
    for name, module in _modules_of(model):
        if isinstance(module, DropIn) and not restore(module):
            _left(name, module, "is derived from a class in rnnops.torch")
    return model


def _modules_of(model: object) -> Iterator[tuple[str, torch.nn.Module]]:
    if not isinstance(model, torch.nn.Module):
        raise InputTypeError(f"model is a {type(model).__name__}; expected a torch.nn.Module")
    yield from model.named_modules()


def _left(name: str, module: torch.nn.Module, why: str) -> None:
    kind = type_before_parametrizations(module).__name__
    warnings.warn(
        f"{name or 'the model'} is left as it is: {kind} is a subclass, which {why}", stacklevel=3
    )
