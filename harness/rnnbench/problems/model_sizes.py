"""The steps and rows that a model's layers are timed at."""

from collections.abc import Sequence
from dataclasses import replace

from rnnbench.problems.model_layers import FoundLayer, ModelOptions, Size
from rnnbench.problems.shapes import Shape, check_size
from rnnbench.problems.whole_runs import WholeRun
from rnnops import InputError
from rnnops.arrays import Array
from rnnops.formats.reading import printable

# Where nothing tells: a stream and a whole utterance, or a batch of utterances to train on.
USUAL_STEPS, TRAINING_STEPS, TRAINING_BATCH = (1, 100), (100,), 16
MOST_SIZES = 4  # of one layer in a run of its model; a loop may call it at many
_SEEN, _SEEN_ON_A_GUESS = "seen in a run", "seen on guessed inputs"


def with_calls(layer: FoundLayer, run: WholeRun) -> FoundLayer:
    nodes = () if layer.is_repeat else [each.node for each in layer.uses]
    own = (each for each in run.nodes if each.node in nodes and each.steps and each.batch)
    return replace(layer, seen=tuple(own), sizes_from=_SEEN_ON_A_GUESS if run.guessed else _SEEN)


def with_sizes(
    layer: FoundLayer, layers: Sequence[FoundLayer], options: ModelOptions, x: Array | None
) -> FoundLayer:
    if layer.is_repeat:
        return layer
    own, source = _own_sizes(layer, layers, options.train)
    sizes = [
        (steps, batch)
        for own_steps, own_batch in own
        for steps in options.steps or [own_steps]
        for batch in options.batch or [own_batch]
    ]
    sizes = sizes if x is None else [(x.shape[0], x.shape[1])]
    for steps, batch in sizes:
        if layer.fixed_batch not in (0, batch):
            raise InputError(
                f"{layer.file}: layer {layer.name!r} stores an initial state for a batch of "
                f"{layer.fixed_batch}, so it cannot be timed at a batch of {batch}"
            )
        name = f"{layer.file}:{printable(layer.name)}:t{steps}-n{batch}"
        check_size(name, Shape.of(layer.rnn), steps, batch)
    is_given = options.steps or options.batch or options.input
    return replace(
        layer, sizes=tuple(dict.fromkeys(sizes)), sizes_from="given" if is_given else source
    )


def _own_sizes(
    layer: FoundLayer, layers: Sequence[FoundLayer], train: bool
) -> tuple[list[Size], str]:
    """Those that the model calls the layer at, as far as is known, and how that is known."""

    def seen_in(each: FoundLayer) -> list[Size]:
        return list(dict.fromkeys((one.steps, one.batch) for one in each.seen))[:MOST_SIZES]

    if layer.seen:
        return seen_in(layer), layer.sizes_from
    told = any(each.steps or each.batch for each in layer.uses)
    for other in () if told or layer.fixed_batch else layers:
        if other.seen and (other.file, Shape.of(other.rnn)) == (layer.file, Shape.of(layer.rnn)):
            return seen_in(other), "as in another branch"
    usual_steps, usual_batch = (TRAINING_STEPS, TRAINING_BATCH) if train else (USUAL_STEPS, 1)
    sizes = [
        (steps, layer.fixed_batch or use.batch or usual_batch)
        for use in layer.uses
        for steps in ((use.steps,) if use.steps else usual_steps)
    ]
    if not told:
        return sizes, "assumed"
    is_whole = all(each.steps and each.batch for each in layer.uses)
    return sizes, "in the file" if is_whole else "partly in the file"
