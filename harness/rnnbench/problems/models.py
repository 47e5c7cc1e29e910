"""The workloads of a user's model files: each recurrent layer, with its own weights."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import numpy as np

import rnnops
from rnnbench.problems.shapes import Shape, check_size
from rnnbench.problems.workloads import Workload
from rnnops import RNN, FormatError, InputError, Network, VanillaCell
from rnnops.arrays import Array
from rnnops.formats.files import DARKNET_SUFFIXES, read_file
from rnnops.formats.reading import first_line, inspect, printable, reading
from rnnops.formats.torch import named_arrays
from rnnops.network.layers import Layer

# A model file says nothing about steps and batch: these are a stream and a whole utterance.
USUAL_STEPS = (1, 100)


@dataclass(frozen=True)
class ModelOptions:
    """What model files leave open. Each is the command line's option of that name."""

    steps: Sequence[int] = ()
    batch: Sequence[int] = ()
    input: Path | None = None
    weights: Path | None = None
    dialect: str | None = None
    nonlinearity: str | None = None


@dataclass(frozen=True, eq=False)
class FoundLayer:
    file: str
    name: str
    rnn: RNN
    options: dict[str, str]  # those that its weights or input depend on
    before: tuple[Layer, ...] = ()  # all that leads up to it, where the file tells
    x: Array | None = None
    is_repeat: bool = False  # of an earlier layer, which is timed in its place

    @property
    def about(self) -> str:
        rnn = self.rnn
        layers = f", {rnn.num_layers} layers" if rnn.num_layers > 1 else ""
        direction = "" if rnn.direction == "forward" else f", {rnn.direction}"
        state = ", stored state" if rnn.initial_state else ""
        return f"{rnn.cell.name} {rnn.input_size} to {rnn.hidden_size}{layers}{direction}{state}"

    @property
    def fixed_batch(self) -> int:
        """The rows of a stored state that differs from row to row, or 0."""
        rows = max((state.shape[1] for state in self.rnn.initial_state.values()), default=1)
        return rows if rows > 1 else 0


@dataclass(frozen=True)
class Models:
    layers: Sequence[FoundLayer] = ()
    workloads: Sequence[Workload] = ()
    omissions: dict[str, str] = field(default_factory=dict)  # layers that are not timed, and why


def read_models(paths: Sequence[Path], options: ModelOptions | None = None) -> Models:
    options = options or ModelOptions()
    distinct = list({path.absolute(): path for path in paths}.values())
    _require_consistent(distinct, options)
    layers: list[FoundLayer] = []
    omissions: dict[str, str] = {}
    for path in distinct:
        found, unread = _layers_of(path, options)
        layers += found
        omissions |= {f"{path.name}:{printable(name)}": why for name, why in unread.items()}
    x = _read_input(options.input, layers) if options.input else None
    for layer in layers:
        for steps, batch in _sizes(layer, options, x):
            check_size(_token(layer, steps, batch), Shape.of(layer.rnn), steps, batch)
    if options.input and x is not None:
        layers = [_fed(layer, x, options.input) for layer in layers]
    layers = _with_repeats_marked(layers)
    workloads = [
        Workload(_token(layer, *size), "model", layer.about, *size, False, layer.rnn, layer.x)
        for layer in layers
        for size in _sizes(layer, options, x)
        if not layer.is_repeat
    ]
    return Models(layers, workloads, omissions)


def _sizes(layer: FoundLayer, options: ModelOptions, x: Array | None) -> list[tuple[int, int]]:
    """The steps and batch of each of the layer's workloads."""
    sizes = list(product(options.steps or USUAL_STEPS, options.batch or (layer.fixed_batch or 1,)))
    if x is not None:
        sizes = [(x.shape[0], x.shape[1])]
    for _, batch in sizes:
        if layer.fixed_batch not in (0, batch):
            raise InputError(
                f"{layer.file}: layer {layer.name!r} stores an initial state for a batch of "
                f"{layer.fixed_batch}, so it cannot be timed at a batch of {batch}"
            )
    return sizes


def listing(models: Models) -> tuple[list[str], list[list[str]]]:
    """The header and rows of a table of the layers."""
    rows = [
        [
            layer.file,
            printable(layer.name),
            layer.about,
            "not timed: it repeats a layer above"
            if layer.is_repeat
            else layer.options.get("input", "random"),
        ]
        for layer in models.layers
    ]
    rows += [
        [*what.split(":", 1), "", f"not timed: {why}"] for what, why in models.omissions.items()
    ]
    return ["model", "layer", "kind", "input"], rows


def replay_options(token: str) -> list[str]:
    """The options of `bench` that make this workload again, in the folder of its files."""
    words = ["--model", token.partition(":")[0]]
    sizes, _, query = token.rpartition(":")[2].partition("?")
    options = dict(parse_qsl(query))
    if "input" not in options and (found := re.fullmatch(r"t(\d+)-n(\d+)", sizes)):
        words += ["--steps", found[1], "--batch", found[2]]
    return words + [word for name, value in options.items() for word in (f"--{name}", value)]


def _token(layer: FoundLayer, steps: int, batch: int) -> str:
    query = f"?{urlencode(layer.options)}" if layer.options else ""
    return f"{layer.file}:{printable(layer.name)}:t{steps}-n{batch}{query}"


def _is_darknet(path: Path) -> bool:
    return path.suffix.lower() in DARKNET_SUFFIXES


def _require_consistent(paths: Sequence[Path], options: ModelOptions) -> None:
    if len({path.name for path in paths}) < len(paths):
        raise InputError("two model files have the same name; results could not tell them apart")
    given = [name for name, value in vars(options).items() if value]
    if given and not paths:
        raise InputError(f"--{given[0]} is about a model file; expected --model too")
    if options.input and (options.steps or options.batch):
        raise InputError("--input has its own steps and batch; leave out --steps and --batch")
    if options.weights and [path.suffix.lower() for path in paths].count(".cfg") != 1:
        raise InputError("--weights belongs to a Darknet .cfg; expected exactly one as --model")


def _layers_of(path: Path, options: ModelOptions) -> tuple[list[FoundLayer], dict[str, str]]:
    """Those that were read; and by name, why each other one was not."""
    if _is_darknet(path):
        return list(_darknet_layers(path, options)), {}
    layers, found = read_file(path, options.nonlinearity, None), []
    for name, rnn in layers.items():
        chosen = options.nonlinearity if isinstance(rnn.cell, VanillaCell) else None
        found.append(FoundLayer(path.name, name, rnn, {"nonlinearity": chosen} if chosen else {}))
    return found, layers.unread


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


def _width_taken(layer: FoundLayer) -> int:
    """That of the whole network, where the layers before this one are known."""
    return Network((*layer.before, layer.rnn)).input_size


def _read_input(path: Path, layers: Sequence[FoundLayer]) -> Array:
    """It is mapped, and not read until its size has been accepted."""
    with reading(path):
        if not inspect(path)[1].startswith(b"\x93NUMPY"):
            raise FormatError("it is not a .npy file; save one array with numpy.save")
        try:
            x: Array = np.load(path, mmap_mode="r", allow_pickle=False)
        except Exception as error:  # the header is Python text, whose parser raises many things
            raise FormatError(
                f"it is truncated or damaged, or holds objects ({first_line(error)})"
            ) from None
        if x.dtype.kind not in "fiub":
            raise FormatError(f"it has type {x.dtype}; expected real numbers")
        widths = sorted({_width_taken(layer) for layer in layers})
        if x.ndim not in (2, 3) or not x.size or x.shape[-1] not in widths:
            width = " or ".join(map(str, widths))
            raise FormatError(
                f"it has shape {x.shape}; expected (steps, batch, {width}) or (steps, {width})"
            )
        return x if x.ndim == 3 else x[:, None]


def _fed(layer: FoundLayer, x: Array, source: Path) -> FoundLayer:
    """The layer with what reaches it of the user's input, if that input fits."""
    if x.shape[2] != _width_taken(layer):
        return layer
    with np.errstate(over="ignore"):
        x = np.array(x, np.float32, order="C")
    if not np.isfinite(x).all():
        raise FormatError(f"{source}: it holds NaN, or values past float32's range")
    for earlier in layer.before:
        with np.errstate(all="ignore"):
            x = (
                rnnops.compile(earlier, "reference")(x).y
                if isinstance(earlier, RNN)
                else earlier(x)
            )
    return replace(layer, x=x, options=layer.options | {"input": source.name})


def _with_repeats_marked(layers: Sequence[FoundLayer]) -> list[FoundLayer]:
    """Exporters copy one layer into each branch of a graph."""
    seen, marked = set(), []
    for layer in layers:
        arrays = dict(named_arrays(layer.rnn.weights)) | layer.rnn.initial_state
        contents = tuple(hash(array.tobytes()) for array in arrays.values())
        key = (layer.file, repr(layer.rnn), contents)
        marked.append(replace(layer, is_repeat=key in seen))
        seen.add(key)
    return marked
