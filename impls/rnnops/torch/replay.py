"""A call computed again by torch.nn, for the derivatives that the kernels lack."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from rnnops.arrays import Array
from rnnops.dropout import apply_dropout, dropout_mask
from rnnops.torch.kernels import Settings


def replayed(
    module: Any,
    settings: Settings,
    lengths: Array | None,
    dropout_seed: int | None,
    tensors: Sequence[Any],
) -> list[Tensor]:
    """y and the final states from x, h0, c0 and the weights, with the call's own dropout masks."""
    x, h0, c0, *weights = tensors
    x = x.transpose(0, 1) if settings.batch_first else x
    steps, batch, _ = x.shape
    directions, layers = 1 + module.bidirectional, module.num_layers
    if h0 is None:
        h0 = x.new_zeros(layers * directions, batch, module.proj_size or module.hidden_size)
        c0 = x.new_zeros(layers * directions, batch, module.hidden_size)
    operation = getattr(torch, module.mode.lower())  # lstm, gru, rnn_tanh or rnn_relu
    options = {"has_biases": bool(module.bias), "bidirectional": module.bidirectional}
    options |= {"num_layers": 1, "dropout": 0.0, "train": True}
    count, last = len(weights) // layers, []
    for index in range(layers):
        if index and dropout_seed is not None:
            x = x * _dropout_scales(x, settings.dropout, dropout_seed, index - 1)
        own = slice(index * directions, (index + 1) * directions)
        hx = (h0[own], c0[own]) if module.mode == "LSTM" else h0[own]
        given = hx, weights[index * count : (index + 1) * count]
        with torch.backends.cudnn.flags(enabled=False):  # it has no second derivative
            if lengths is None:
                x, *states = operation(x, *given, batch_first=False, **options)
            else:
                packed = pack_padded_sequence(x, lengths.tolist())
                data, *states = operation(packed.data, packed.batch_sizes, *given, **options)
                x, _ = pad_packed_sequence(packed._replace(data=data), total_length=steps)
        last.append(states)
    y = x.transpose(0, 1) if settings.batch_first else x
    return [y, *map(torch.cat, zip(*last, strict=True))]


def _dropout_scales(y: Tensor, rate: float, seed: int, layer: int) -> Tensor:
    ones = np.ones(y.shape, np.float32)
    return torch.from_numpy(apply_dropout(ones, dropout_mask(ones, rate, seed, layer), rate)).to(y)
