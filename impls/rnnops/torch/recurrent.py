"""The PyTorch layer for any cell."""

import re
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

import torch

import rnnops
from rnnops.arrays import Array
from rnnops.cells import Cell, require_as_traced
from rnnops.errors import UnsupportedError
from rnnops.formats.torch import named_arrays, why_no_mode
from rnnops.implementation import Implementation, Precision
from rnnops.torch.fused import FusedLayer

_DEFAULTS = {
    "num_layers": 1,
    "bias": True,
    "batch_first": False,
    "dropout": 0.0,
    "bidirectional": False,
    "proj_size": 0,
    "heads": 1,
    "projected": False,
    "peepholes": False,
}


class Recurrent(FusedLayer):
    """Layers of `cell`, with the arguments, calls and parameter names of `torch.nn.LSTM`.

    The state is `h`, or `(h, c)` if the cell has further states, which lie side by side in `c`.
    A cell's vectors are the rows of `vectors_l0`, and so on. With `projected` there is no
    `weight_ih_l0`, and the input has `hidden_size` values for each gate.
    """

    __module__ = "rnnops.torch"  # for pickles

    def __init__(
        self,
        cell: Cell,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        heads: int = 1,
        projected: bool = False,
        peepholes: bool = False,
        impl: str | Implementation | None = None,
        precision: Precision | None = None,
        threads: int | None = None,
        frozen: bool = False,
    ) -> None:
        super().__init__(impl=impl, precision=precision, threads=threads, frozen=frozen)
        # It checks the arguments, and shows which parameters there are.
        pattern = rnnops.RNN.random(
            cell,
            input_size,
            hidden_size,
            num_layers,
            direction="bidirectional" if bidirectional else "forward",
            bias=bias,
            peepholes=peepholes,
            projection_size=proj_size,
            dropout=dropout,
            heads=heads,
            projected=projected,
        )
        if cell.traits.declared:
            require_as_traced(cell)
        if dropout and num_layers == 1:
            warnings.warn("dropout acts between layers, and there is only one", stacklevel=2)
        self._cell, self._has_cell_state = cell, bool(cell.states)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        self.heads, self.projected, self.peepholes = heads, projected, peepholes

        self._fields = tuple(pattern.weights[0][0].arrays())
        self._flat_weights_names = []
        for name, array in named_arrays(pattern.weights):
            empty = torch.empty(array.shape, device=device, dtype=dtype)
            self.register_parameter(name, torch.nn.Parameter(empty))
            self._flat_weights_names.append(name)
        # By names and shapes alone, an sLSTM's state dict would pass for an LSTM's. The mark is a
        # tensor so that every file format keeps it, and only its name counts.
        self._mark = None
        if why_no_mode(pattern, "PyTorch"):
            self._mark = "rnnops_cell_" + re.sub(r"\W", "_", cell.name)
            self.register_buffer(self._mark, torch.zeros((), device=device, dtype=dtype))
        self.reset_parameters()

    @property
    def cell(self) -> Cell:
        return self._cell

    def reset_parameters(self) -> None:
        """Every value uniform within 1 / sqrt(hidden_size), drawn as torch.nn's layers draw it."""
        bound = self.hidden_size**-0.5
        for parameter in self.parameters():
            torch.nn.init.uniform_(parameter, -bound, bound)
        if self._mark:  # `to_empty` leaves any bits in it
            self.get_buffer(self._mark).zero_()

    def extra_repr(self) -> str:
        chosen = (name for name, usual in _DEFAULTS.items() if getattr(self, name) != usual)
        options = "".join(f", {name}={getattr(self, name)}" for name in chosen)
        return f"{self.cell}, {self.input_size}, {self.hidden_size}{options}{super().extra_repr()}"

    def _refuse(self, obstacle: str) -> NoReturn:
        raise UnsupportedError(
            f"a Recurrent does not work with {obstacle}: it has only the kernels, and torch.nn "
            "has no such layer. To run it outside PyTorch, compile rnnops.from_torch(layer)"
        )

    def _assemble_rnn(self, arrays: Iterator[Array], dropout: float) -> rnnops.RNN:
        def one_direction() -> rnnops.Weights:
            return rnnops.Weights.of({field: next(arrays) for field in self._fields})

        sides = range(2 if self.bidirectional else 1)
        return rnnops.RNN(
            self.cell,
            tuple(tuple(one_direction() for _ in sides) for _ in range(self.num_layers)),
            direction="bidirectional" if self.bidirectional else "forward",
            dropout=dropout,
            heads=self.heads,
            units=None if self._fields else self.hidden_size,
        )

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """Weights from other code lack the mark. Another cell's mark stays an unexpected key."""
        if self._mark:
            state.setdefault(prefix + self._mark, torch.zeros((), device="cpu"))
        super()._load_from_state_dict(state, prefix, *others)
