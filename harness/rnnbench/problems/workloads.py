"""The workloads, and the suites of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rnnbench.problems.cells import NamedCell, find_cell
from rnnbench.problems.deepbench import deepbench_tokens
from rnnbench.problems.layer_sweep import layer_tokens, single_step_tokens
from rnnbench.problems.shapes import Shape, check_size
from rnnbench.problems.sweep import sweep_tokens
from rnnbench.problems.tokens import read_token
from rnnbench.problems.workload_tokens import RAGGED, STREAM, TRAIN, mode_of, spelling
from rnnops import RNN, InputError
from rnnops.arrays import Array

_TABLE = {
    "latency": {
        "lstm-t1-n1-i128-h128": "Silero VAD, streaming",
        "gru-t1-n1-i256-h256-l2": "speech enhancement, streaming",
        "gru-t1000-n1-i24-h24": "audio effects",
        "lstm-t100-n1-i64-h64": "keyword spotting",
        "gru-t100-n1-i64-h128-bi": "tagging",
        "lstm-t150-n1-i256-h256": "DeepBench",
        "lstm-t25-n1-i512-h512": "DeepBench",
        "lstm-t25-n2-i1024-h1024": "DeepBench",
        "lstm-t100-n1-i640-h256-bi": "text to speech",
    },
    "batched": {
        "lstm-t150-n4-i256-h256": "DeepBench",
        "lstm-t25-n4-i512-h512": "DeepBench",
        "gru-t100-n4-i512-h512": "speech recognition",
        "lstm-t160-n8-i40-h256-l3": "speaker encoder",
        "lstm-t40-n16-i288-h48-l2-bi": "OCR",
        "gru-t50-n32-i128-h128": "time series",
        "lstm-t100-n64-i125-h320": "speech recognition",
        "gru-t35-n20-i650-h650-l2": "language model",
    },
    "training": {
        "lstm-t100-n64-i125-h320-train": "speech recognition",
        "lstm-t35-n20-i200-h200-l2-train": "language model",
        "lstm-t150-n16-i256-h256-train": "DeepBench",
        "gru-t35-n20-i650-h650-l2-train": "language model",
        "gru-t50-n32-i128-h128-train": "time series",
        "gru-t200-n8-i40-h64-l2-bi-train": "small and bidirectional",
        "tanh-t50-n16-i256-h256-train": "vanilla cell",
    },
    "ragged": {
        "lstm-t40-n16-i288-h48-l2-bi-ragged": "OCR",
        "gru-t50-n32-i128-h128-ragged": "time series",
        "lstm-t100-n64-i125-h320-ragged": "speech recognition",
        "gru-t35-n20-i650-h650-l2-ragged": "language model",
        "lstm-t60-n32-i100-h200-bi-ragged": "tagging",
    },
    "streaming": {
        "lstm-t1-n1-i16-h16-stream": "audio effects",
        "gru-t1-n1-i42-h96-stream": "noise suppression",
        "lstm-t1-n1-i128-h128-stream": "Silero VAD",
        "lstm-t1-n16-i128-h128-stream": "Silero VAD, 16 channels",
        "gru-t1-n1-i256-h256-l2-stream": "speech enhancement",
        "lstm-t1-n1-i320-h640-stream": "a transducer's prediction network",
    },
    "modern": {
        "slstm-t64-n1-i512-h512-heads4": "forecasting one series",
        "slstm-t256-n1-i128-h128": "a small sLSTM",
        "slstm-t256-n4-h768-heads4-noih": "an xLSTM block",
        "slstm-t128-n8-i256-h256-heads4": "time series",
        "slstm-t40-n32-i128-h128": "formal languages",
        "ligru-t300-n1-i40-h465": "speech recognition, one utterance",
        "ligru-t200-n8-i40-h256-bi": "speech recognition",
        "mingru-t1024-n1-i64-h128": "a long sequence",
        "mingru-t256-n16-i128-h128": "offline reinforcement learning",
        "minlstm-t512-n4-i64-h384": "selective copying",
        "minlstm-t64-n32-i128-h128": "offline reinforcement learning",
        "slstm-t128-n8-i256-h256-heads4-train": "time series",
        "slstm-t40-n32-i128-h128-train": "formal languages",
        "ligru-t200-n8-i40-h256-bi-train": "speech recognition",
        "mingru-t256-n16-i128-h128-train": "offline reinforcement learning",
        "minlstm-t512-n4-i64-h384-train": "selective copying",
    },
    "mxnet": {
        "gru-t300-n20-i800-h800": "MXNet",
        "tanh-t300-n20-i800-h800": "MXNet",
        "lstm-t300-n20-i800-h800": "MXNet",
        "gru-t300-n20-i800-h800-train": "MXNet",
        "tanh-t300-n20-i800-h800-train": "MXNet",
        "lstm-t300-n20-i800-h800-train": "MXNet",
    },
}
_LAYER_SWEEPS = {"layers": layer_tokens, "single-steps": single_step_tokens}
USUAL_SUITES = ("latency", "batched", "training")
ALL_SUITES = (*_TABLE, "deepbench", "deepbench-training", "sweep", *_LAYER_SWEEPS)

# What follows the name of a user's cell.
_FOR_ANY_CELL = {
    "t100-n1-i64-h64": "a small chain",
    "t150-n1-i256-h256": "a larger chain",
    "t100-n8-i128-h256": "a small batch",
    "t100-n8-i128-h256-heads4": "with heads",
    "t50-n32-i128-h128": "a larger batch",
    "t100-n8-i128-h256-train": "a small batch",
    "t50-n32-i128-h128-train": "a larger batch",
}

_SHAPES_BY_MODE = {TRAIN: "training shapes", STREAM: "streaming shapes"}


@dataclass(frozen=True)
class Workload:
    token: str
    suite: str
    about: str
    steps: int  # of one call
    batch: int
    training: bool
    model: Shape | RNN = field(compare=False)
    x: Array | None = field(default=None, compare=False)  # a user's own input
    ragged: bool = False
    streaming: bool = False
    also_in: tuple[str, ...] = ()
    only_a_twin: bool = False
    given_state: bool = False
    cell_spec: str = ""  # what `--cell` must say for the token to be understood

    @property
    def full_twin(self) -> str:
        """Of a ragged batch: the token of the same batch without lengths."""
        return self.token.removesuffix("-ragged") if self.ragged else ""

    @property
    def shape(self) -> Shape:
        return Shape.of(self.model) if isinstance(self.model, RNN) else self.model

    @property
    def suites(self) -> tuple[str, ...]:
        return self.suite, *self.also_in

    @property
    def has_state(self) -> bool:
        """A single step stands for a stream. Without a state, half of its work could be skipped."""
        return self.given_state or self.streaming or (self.steps == 1 and not self.training)

    @property
    def starts_from_zero(self) -> bool:
        """Then the first step's recurrent product can be left out."""
        return not self.has_state and not (
            isinstance(self.model, RNN) and self.model.h0 is not None
        )

    def rnn(self, seed: int) -> RNN:
        return self.model if isinstance(self.model, RNN) else self.model.random(seed)

    def lengths(self, seed: int) -> Array | None:
        """Uniform in 1..steps, and each from another part of that range: no seed is easier."""
        if not self.ragged:
            return None
        generator = np.random.default_rng([seed, 2])
        places = (generator.permutation(self.batch) + generator.random(self.batch)) / self.batch
        lengths: Array = (1 + places * self.steps).astype(np.int32)
        return lengths

    def operations(self, seed: int) -> float:
        """Those that no kernel can avoid: none for padding, nor for a first state of zeros."""
        shape, lengths = self.shape, self.lengths(seed)
        steps = self.steps * self.batch if lengths is None else int(lengths.sum())
        spared = self.starts_from_zero * self.batch * shape.passes * shape.recurrent_weights
        return (6.0 if self.training else 2.0) * (steps * shape.weights - spared)


def choose(
    suites: Sequence[str] = (),
    shapes: Sequence[str] = (),
    models: Sequence[Workload] = (),
    seed: int = 0,
    cells: Sequence[NamedCell] = (),
) -> list[Workload]:
    """The workloads that these options name, each once. Without shapes, cells get their own."""
    first: dict[str, Workload] = {}
    for workload in (each for name in suites for each in suite(name, seed)):
        earlier = first.setdefault(workload.token, workload)
        if workload.suite not in earlier.suites:
            first[workload.token] = replace(earlier, also_in=(*earlier.also_in, workload.suite))
    named = [parse(each, cells=cells) for each in shapes]
    for workload in (*(named or (one for each in cells for one in suite_for(each))), *models):
        first.setdefault(workload.token, workload)
    return list(first.values())


def with_full_twins(workloads: Sequence[Workload]) -> list[Workload]:
    """A ragged batch is judged beside its full twin, which shows what padding would cost."""
    present = {"", *(each.token for each in workloads)}
    found = []
    for each in workloads:
        found.append(each)
        if each.full_twin not in present:
            found.append(replace(each, token=each.full_twin, ragged=False, only_a_twin=True))
    return found


def suite(name: str, seed: int = 0) -> list[Workload]:
    """All of it, even what is too large to run. Only the sweeps depend on the seed."""
    require_suite(name)
    if name in _TABLE:
        tokens = _TABLE[name]
    elif name == "sweep":
        tokens = dict.fromkeys(sweep_tokens(seed), "")
    elif name in _LAYER_SWEEPS:
        tokens = dict.fromkeys(_LAYER_SWEEPS[name](seed), "")
    else:
        tokens = dict.fromkeys(deepbench_tokens(training=name != "deepbench"), "DeepBench")
    return [_workload(token, name, about) for token, about in tokens.items()]


def suite_for(named: NamedCell) -> list[Workload]:
    """The usual workloads of a cell that was given with `--cell`."""
    cell = named.cell
    return [
        _workload(f"{named.word}-{words}", named.word, about, [named])
        for words, about in _FOR_ANY_CELL.items()
        if (cell.recurrent or "heads" not in words)
        and not (cell.traits.no_gradient and TRAIN in words)
    ]


def require_suite(name: str) -> None:
    if name not in ALL_SUITES:
        raise InputError(f"suite is {name!r}; expected one of {', '.join(ALL_SUITES)}")


def parse(text: str, suite: str = "", about: str = "", cells: Sequence[NamedCell] = ()) -> Workload:
    """The workload for a token, which may name one of `cells`."""
    workload = _workload(text, suite, about, cells)
    check_size(text, workload.shape, workload.steps, workload.batch)
    return workload


def _workload(text: str, suite: str, about: str, cells: Sequence[NamedCell] = ()) -> Workload:
    recipe = read_token(text)
    try:
        named = find_cell(recipe.cell, cells)
        shape, mode = Shape.described_by(recipe, named.cell), mode_of(recipe)
    except InputError as error:
        raise InputError(f"shape is {text!r}: {error}") from None
    if suite and mode == TRAIN and not suite.endswith("training"):
        suite += " training"  # no mean may mix training with inference
    return Workload(
        *(spelling(recipe), suite or _SHAPES_BY_MODE.get(mode, "shapes"), about),
        *(recipe.steps, recipe.batch),
        training=mode == TRAIN,
        model=shape,
        ragged=mode == RAGGED,
        streaming=mode == STREAM,
        given_state=bool(recipe.states),
        cell_spec=named.spec,
    )
