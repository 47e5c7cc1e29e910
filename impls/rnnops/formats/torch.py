"""PyTorch's recurrent modules. Their shapes and gate order are the library's own."""

from collections.abc import Iterable, Iterator
from typing import Any

from rnnops.arrays import Array
from rnnops.cells import RELU, Cell, GRUCell, LSTMCell, VanillaCell
from rnnops.errors import InputError, InputTypeError, import_extra
from rnnops.formats.reading import UnreadableLayerError
from rnnops.formats.torch_hooks import weights_in_use
from rnnops.rnn import RNN, Direction, Weights, WeightsByLayer

# PyTorch's modes are cuDNN's, so these are the cells of both.
MODES: dict[str, Cell] = {
    "RNN_TANH": VanillaCell(),
    "RNN_RELU": VanillaCell(RELU),
    "LSTM": LSTMCell(),
    "GRU": GRUCell(),
}


def parameter_name(field: str, layer: int, direction: int) -> str:
    """What PyTorch calls one array of `Weights`."""
    stem = "weight_hr" if field == "projection" else field
    return f"{stem}_l{layer}{'_reverse' if direction else ''}"


def named_arrays(weights: WeightsByLayer) -> Iterator[tuple[str, Array]]:
    """Every array under its name in a state dict, in the order of a module's parameters."""
    for layer, directions in enumerate(weights):
        for direction, each in enumerate(directions):
            for field, array in each.arrays().items():
                yield parameter_name(field, layer, direction), array


def assemble(module: Any, arrays: Iterator[Any], dropout: float) -> RNN:
    """The RNN that has a module's options and these arrays, in the order of its parameters."""
    biases = ("bias_ih", "bias_hh") if module.bias else ()
    fields = ("weight_ih", "weight_hh", *biases, *(("projection",) if module.proj_size else ()))
    weights = tuple(
        tuple(
            Weights(**{field: next(arrays) for field in fields})
            for _ in range(1 + module.bidirectional)
        )
        for _ in range(module.num_layers)
    )
    direction: Direction = "bidirectional" if module.bidirectional else "forward"
    return RNN(MODES[module.mode], weights, direction=direction, dropout=dropout)


def cell_parameter_names(module: Any) -> tuple[str, ...]:
    if module.bias:
        return "weight_ih", "weight_hh", "bias_ih", "bias_hh"
    return "weight_ih", "weight_hh"


def assemble_cell(module: Any, arrays: Iterator[Any]) -> RNN:
    """As `assemble`, for an `LSTMCell`, `GRUCell` or `RNNCell`."""
    nn = import_extra("torch", "torch").nn
    if isinstance(module, nn.RNNCell):
        mode = f"RNN_{module.nonlinearity.upper()}"
    else:
        mode = "LSTM" if isinstance(module, nn.LSTMCell) else "GRU"
    if mode not in MODES:
        raise InputError(f"nonlinearity is {module.nonlinearity!r}; expected tanh or relu")
    return RNN(MODES[mode], ((Weights(*arrays),),))


def why_no_mode(rnn: RNN, system: str) -> str | None:
    """Why PyTorch or cuDNN (`system` names which) cannot express this RNN, if it cannot."""
    if rnn.extension:
        return f"{system} cannot express {rnn.extension}"
    if rnn.direction == "reverse":
        return f"{system} has no reverse direction on its own"
    if rnn.has_peepholes:
        return f"{system} has no peepholes"
    if rnn.reverse_cell is not None:
        return f"{system} gives both directions the same activations"
    if rnn.cell in MODES.values():
        return None
    differences = [
        [name for name, value in vars(rnn.cell).items() if value != getattr(mode, name)]
        for mode in MODES.values()
        if type(mode) is type(rnn.cell)
    ]
    if not differences:
        return f"{system} has no {rnn.cell.name} cell"
    option = min(differences, key=len)[0]
    return f"{system}'s {rnn.cell.name} cell has no {option}={getattr(rnn.cell, option)}"


def mode_of(rnn: RNN) -> str:
    return next(mode for mode, cell in MODES.items() if cell == rnn.cell)


def from_torch(module: Any) -> RNN:
    """A copy of a `torch.nn.LSTM`, `GRU` or `RNN`, one of their cells, or a `Recurrent`.

    `batch_first` belongs to a call and not to the weights: pass it to `compile`.
    """
    nn = import_extra("torch", "torch").nn

    def copies(names: Iterable[str]) -> Iterator[Array]:
        return (tensor_copy(*each) for each in weights_in_use(module, names).items())

    if isinstance(module, nn.Module) and hasattr(module, "_assemble_rnn"):  # rnnops.torch's own
        rnn: RNN = module._assemble_rnn(copies(module._flat_weights_names), module.dropout)
        return rnn
    if isinstance(module, nn.RNNBase):
        return assemble(module, copies(module._flat_weights_names), module.dropout)
    if isinstance(module, nn.RNNCell | nn.LSTMCell | nn.GRUCell):
        return assemble_cell(module, copies(cell_parameter_names(module)))
    kind = type(module)
    found = f"quantised {kind.__name__}" if ".quantiz" in kind.__module__ else kind.__name__
    raise InputTypeError(
        f"module is a {found}; expected a torch.nn.LSTM, GRU or RNN, or one of their cells. "
        "For all of a model's layers, use rnnops.from_state_dict(model.state_dict())"
    )


def tensor_copy(name: str, tensor: Any) -> Array:
    """The tensor in main memory: float64 if it was, and otherwise float32."""
    torch = import_extra("torch", "torch")
    if tensor.dtype not in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        raise UnreadableLayerError(
            f"{name} is quantised to {tensor.dtype}; expected a floating type"
        )
    if tensor.is_meta or tensor.layout != torch.strided:
        raise InputError(f"{name} is sparse or holds no values; expected a dense tensor")
    if tensor.nbytes > tensor.untyped_storage().nbytes():
        raise InputError(f"{name} has shape {tuple(tensor.shape)}, but stores fewer values")
    dtype = torch.promote_types(tensor.dtype, torch.float32)  # NumPy has no bfloat16
    array: Array = tensor.detach().to("cpu", dtype, copy=True).numpy()
    return array
