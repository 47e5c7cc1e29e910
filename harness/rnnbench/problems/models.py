"""The workloads of a user's model files: each recurrent layer, with its own weights."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias
from urllib.parse import parse_qsl

import numpy as np

import rnnops
from rnnbench.problems.model_inputs import mapped_array
from rnnbench.problems.model_layers import FoundLayer, ModelOptions, layers_of
from rnnbench.problems.model_sizes import with_calls, with_sizes
from rnnbench.problems.model_tokens import model_token
from rnnbench.problems.whole_runs import WholeRun
from rnnbench.problems.workloads import Workload
from rnnops import RNN, FormatError, InputError, Network
from rnnops.arrays import Array
from rnnops.formats.reading import printable, reading

__all__ = ["FoundLayer", "ModelOptions", "Models", "listing", "read_models", "replay_options"]

RunWhole: TypeAlias = Callable[[Path], WholeRun | str]  # of an ONNX model, or why there is none


@dataclass(frozen=True)
class Models:
    layers: Sequence[FoundLayer] = ()
    workloads: Sequence[Workload] = ()
    omissions: dict[str, str] = field(default_factory=dict)  # layers that are not timed, and why
    runs: dict[str, WholeRun] = field(default_factory=dict)  # by file
    not_run: dict[str, str] = field(default_factory=dict)  # other ONNX files, and why

    def workload_at(self, layer: FoundLayer, steps: int, batch: int) -> Workload | None:
        """For inference."""
        wanted = (steps, batch, False)
        own = (each for each in self.workloads if each.model is layer.rnn)
        return next((e for e in own if (e.steps, e.batch, e.training) == wanted), None)


def read_models(
    paths: Sequence[Path], options: ModelOptions | None = None, run_whole: RunWhole | None = None
) -> Models:
    """Without `run_whole`, only the files themselves tell the layers' steps and batch."""
    options = options or ModelOptions()
    distinct = list({path.absolute(): path for path in paths}.values())
    _require_consistent(distinct, options)
    layers: list[FoundLayer] = []
    omissions: dict[str, str] = {}
    for path in distinct:
        found, unread = layers_of(path, options)
        layers += found
        omissions |= {f"{path.name}:{printable(name)}": why for name, why in unread.items()}
    x = _read_input(options.input, layers) if options.input else None
    graphs = [p for p in distinct if any((e.file, e.source) == (p.name, "ONNX") for e in layers)]
    if (options.dim or options.feed) and len(graphs) != 1:
        raise InputError(
            "--dim and --feed belong to an ONNX model; expected exactly one as --model"
        )
    outcomes = {path.name: run_whole(path) for path in graphs} if run_whole else {}
    runs = {file: each for file, each in outcomes.items() if isinstance(each, WholeRun)}
    layers = [with_calls(each, runs[each.file]) if each.file in runs else each for each in layers]
    layers = [with_sizes(layer, layers, options, x) for layer in layers]
    if options.input and x is not None:
        layers = [_fed(layer, x, options.input) for layer in layers]
    workloads = [_workload(layer, *size, options.train) for layer in layers for size in layer.sizes]
    not_run = {file: each for file, each in outcomes.items() if isinstance(each, str)}
    return Models(layers, workloads, omissions, runs, not_run)


def _workload(layer: FoundLayer, steps: int, batch: int, train: bool) -> Workload:
    # As a stream, it is one of PyTorch's cells that runs it, and not a layer of one step.
    is_cell = layer.source == "PyTorch" and layer.uses[0].steps == 1
    streaming = is_cell and steps == 1 and not train and layer.x is None
    mode = "-train" if train else "-stream" if streaming else ""
    token = model_token(
        layer.file, printable(layer.name), f"t{steps}-n{batch}{mode}", layer.options
    )
    suite = "model training" if train else "model"
    return Workload(
        token, suite, layer.about, steps, batch, train, layer.rnn, layer.x, streaming=streaming
    )


def listing(models: Models) -> tuple[list[str], list[list[str]]]:
    """The header and rows of a table of the layers."""
    rows = []
    for layer in models.layers:
        sizes = ", ".join(f"{steps} x {batch}" for steps, batch in layer.sizes)
        timed = [f"{sizes} ({layer.sizes_from})", layer.options.get("input", "random")]
        cells = ["", "not timed: it repeats a layer above"] if layer.is_repeat else timed
        rows.append([layer.file, printable(layer.name), layer.about, *cells])
    rows += [
        [*what.split(":", 1), "", "", f"not timed: {why}"] for what, why in models.omissions.items()
    ]
    return ["model", "layer", "kind", "steps x rows", "input"], rows


def replay_options(token: str) -> list[str]:
    """The options of `bench` that make this workload again, in the folder of its files."""
    words = ["--model", token.partition(":")[0]]
    sizes, _, query = token.rpartition(":")[2].partition("?")
    options = dict(parse_qsl(query))
    if found := re.fullmatch(r"t(\d+)-n(\d+)(-train|-stream)?", sizes):
        words += [] if "input" in options else ["--steps", found[1], "--batch", found[2]]
        words += ["--train"] if found[3] == "-train" else []
    return words + [word for name, value in options.items() for word in (f"--{name}", value)]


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


def _width_taken(layer: FoundLayer) -> int:
    """That of the whole network, where the layers before this one are known."""
    return Network((*layer.before, layer.rnn)).input_size


def _read_input(path: Path, layers: Sequence[FoundLayer]) -> Array:
    """It is mapped, and not read until its size has been accepted."""
    with reading(path):
        x = mapped_array(path)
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
