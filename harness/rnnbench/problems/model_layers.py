"""The recurrent layers in a user's model file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import rnnops
from rnnbench.problems.whole_runs import NodeCalls
from rnnops import RNN, FormatError, InputError, VanillaCell
from rnnops.arrays import Array
from rnnops.formats.files import DARKNET_SUFFIXES, read_file
from rnnops.formats.found import Use
from rnnops.formats.torch import named_arrays
from rnnops.network.layers import Layer

Size: TypeAlias = tuple[int, int]  # steps and batch


@dataclass(frozen=True)
class ModelOptions:
    """What model files leave open. Each is the command line's option of that name."""

    steps: Sequence[int] = ()
    batch: Sequence[int] = ()
    input: Path | None = None
    weights: Path | None = None
    dialect: str | None = None
    nonlinearity: str | None = None
    direction: str | None = None
    train: bool = False
    dim: Sequence[str] = ()
    feed: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class FoundLayer:
    file: str
    name: str
    rnn: RNN
    options: dict[str, str]  # those that its weights or input depend on
    before: tuple[Layer, ...] = ()  # all that leads up to it, where the file tells
    x: Array | None = None
    is_repeat: bool = False  # of an earlier layer, which is timed in its place
    source: str = "Darknet"  # or as `Layers.source`
    uses: tuple[Use, ...] = (Use(),)  # its own, and those of its repeats
    seen: tuple[NodeCalls, ...] = ()  # likewise, in a run of the whole model
    sizes: tuple[Size, ...] = ()  # of its workloads
    sizes_from: str = ""

    @property
    def about(self) -> str:
        rnn = self.rnn
        layers = f", {rnn.num_layers} layers" if rnn.num_layers > 1 else ""
        direction = "" if rnn.direction == "forward" else f", {rnn.direction}"
        state = ", stored state" if rnn.initial_state else ""
        sizes, int8 = f"{rnn.input_size} to {rnn.hidden_size}", ", int8" * self.is_int8
        return f"{rnn.cell.name} {sizes}{layers}{direction}{state}{int8}"

    @property
    def is_int8(self) -> bool:
        return self.uses[0].is_int8

    @property
    def fixed_batch(self) -> int:
        """The rows of a stored state that differs from row to row, or 0."""
        rows = max((state.shape[1] for state in self.rnn.initial_state.values()), default=1)
        return rows if rows > 1 else 0


def layers_of(path: Path, options: ModelOptions) -> tuple[list[FoundLayer], dict[str, str]]:
    """Those that were read; and by name, why each other one was not."""
    if _is_darknet(path):
        return _with_repeats_marked(list(_darknet_layers(path, options))), {}
    layers, found = read_file(path, options.nonlinearity, options.direction), []
    for name, rnn in layers.items():
        chosen = {
            "nonlinearity": options.nonlinearity if isinstance(rnn.cell, VanillaCell) else None,
            "direction": options.direction if layers.source == "PyTorch" else None,
        }
        used = {option: value for option, value in chosen.items() if value}
        uses = (layers.uses[name],)
        found.append(FoundLayer(path.name, name, rnn, used, source=layers.source, uses=uses))
    return _with_repeats_marked(found), layers.unread


def _darknet_layers(path: Path, options: ModelOptions) -> Iterator[FoundLayer]:
    if not options.dialect:
        raise InputError(
            f"{path}: Darknet's files do not say which program saved them, and the wrong one gives "
            "wrong numbers. Give --dialect pjreddie or --dialect alexeyab"
        )
    used = {"dialect": options.dialect}
    if path.suffix.lower() != ".cfg":
        cfg, weights = path.with_suffix(".cfg"), path
    else:
        cfg, weights = path, options.weights or path.with_suffix(".weights")
        used |= {"weights": weights.name} if options.weights else {}
    network = rnnops.load_darknet(cfg, weights, options.dialect)
    if not network.rnns:
        raise FormatError(f"{cfg}: it has no [rnn], [gru] or [lstm] section")
    for number, rnn in enumerate(network.rnns):
        before = network.layers[: network.layers.index(rnn)]
        yield FoundLayer(path.name, f"{rnn.cell.name}_{number}", rnn, used, before)


def _is_darknet(path: Path) -> bool:
    return path.suffix.lower() in DARKNET_SUFFIXES


def _with_repeats_marked(layers: Sequence[FoundLayer]) -> list[FoundLayer]:
    """Of one file. Exporters copy one layer into each branch of a graph."""
    places: dict[object, int] = {}
    marked: list[FoundLayer] = []
    for layer in layers:
        arrays = dict(named_arrays(layer.rnn.weights)) | layer.rnn.initial_state
        contents = tuple(hash(array.tobytes()) for array in arrays.values())
        first = places.setdefault((repr(layer.rnn), contents, layer.is_int8), len(marked))
        if is_repeat := first < len(marked):
            marked[first] = replace(marked[first], uses=marked[first].uses + layer.uses)
        marked.append(replace(layer, is_repeat=is_repeat))
    return marked
