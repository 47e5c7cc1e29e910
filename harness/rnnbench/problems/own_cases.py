"""Cases at and around a user's own sizes and weights, for kernels that are built for one model."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, product
from random import Random
from typing import Any

from rnnbench.problems.cases import Case
from rnnbench.problems.cells import CellLike, NamedCell, named_cells, shipped_cells
from rnnbench.problems.model_tokens import is_of_model, model_token, words_in
from rnnbench.problems.models import FoundLayer
from rnnbench.problems.shapes import Shape, word_options
from rnnbench.problems.tokens import (
    DEFAULTS,
    NAMED_ACTIVATIONS,
    Check,
    Lengths,
    Recipe,
    States,
    Values,
    read_token,
)
from rnnops import RNN, Cell, InputError
from rnnops.formats.reading import printable

_STEPS, _ROWS, _LONG = 5, 4, 100  # of the calls whose sizes the user did not give
_GIVEN = {"states": States.GIVEN}
_SHORT = {"steps": _STEPS, "batch": 1}
_BATCHED = {"steps": _STEPS, "batch": _ROWS, **_GIVEN}
_RAGGED = {**_BATCHED, "lengths": Lengths.RAGGED}
# These leave the weights as they are. Many are on one row and without a state, as many kernels are.
_CALLS: tuple[dict[str, Any], ...] = (
    *(_SHORT, _SHORT | _GIVEN, _BATCHED, _RAGGED, _BATCHED | {"states": States.OMITTED}),
    *({"steps": 1, "batch": 1} | each for each in ({}, _GIVEN, _GIVEN | {"check": Check.REPEAT})),
    *(_SHORT | {"values": each} for each in (Values.SATURATED, Values.SILENCE)),
    *(_SHORT | {"check": each} for each in (Check.REPEAT, Check.AFTER_LONGER, Check.THREADS)),
    *(_BATCHED | {"check": each} for each in (Check.ROWS, Check.STRIDED)),
    _SHORT | _GIVEN | {"check": Check.CHUNKS},
)
_TRAINING = tuple(each | {"check": Check.GRADIENTS} for each in (_SHORT, _RAGGED))
_OF_WEIGHTS = (Values.STRONG, Values.CHAOTIC, Values.MEMORY, Values.FIRM)
_WITH_RANDOM_WEIGHTS = (
    *(_SHORT, _BATCHED),
    _SHORT | {"check": Check.OTHER_WEIGHTS},
    _SHORT | _GIVEN | {"values": Values.HUGE},
    {"steps": 40, "batch": 1, "values": Values.MEMORY},
)
_ABOUT_THE_CALL = ("steps", "batch", "states", "lengths", "values", "check", "seed")
_PLAIN_CALL = {name: DEFAULTS[name] for name in _ABOUT_THE_CALL if name in DEFAULTS}


@dataclass(frozen=True, kw_only=True)
class ModelCase(Case):
    """A layer of a model file with its own weights, as in vad.onnx:rnn:lstm-t5n1i128h128-state."""

    layer: FoundLayer

    @property
    def token(self) -> str:
        return _with_layer(super().token, self.layer)

    @property
    def given_rnn(self) -> RNN:
        return self.layer.rnn.without_initial_state()

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.layer.rnn)

    def _require_sense(self) -> None:
        own = vars(_recipe_of(self.shape, _named(self.shape.cell).word))
        if any(getattr(self, name) != own[name] for name in own if name not in _ABOUT_THE_CALL):
            raise InputError(f"the layer is another: {self.layer.about}")
        if self.values in _OF_WEIGHTS or self.check is Check.OTHER_WEIGHTS:
            raise InputError("a model's weights stay as they are")
        super()._require_sense()


def cases_of_shapes(
    tokens: Iterable[str], seed: int = 0, cells: Iterable[CellLike] = ()
) -> list[Case]:
    """Each token's own case, its RNN under other calls, and RNNs of nearly its sizes."""
    cases, cells = [], list(cells)
    for token in tokens:
        case = Case.parse(token, cells)
        plain = replace(case, **_PLAIN_CALL)
        sizes = [{"steps": each} for each in (case.steps, case.steps + 1)]
        sizes += [{"batch": each} for each in (case.batch - 1, case.batch + 1) if each > 0]
        calls = (*_CALLS, *_TRAINING, *_WITH_RANDOM_WEIGHTS, *sizes, _GIVEN)
        cases += [case, *_seeded([*_variants(plain, calls), *_neighbours(plain)], seed)]
    return list(dict.fromkeys(cases))


def cases_of_layers(
    layers: Sequence[FoundLayer],
    seed: int = 0,
    training: bool = False,
    steps: Sequence[int] = (),
    batch: Sequence[int] = (),
) -> list[Case]:
    """Each layer with its own weights, and then its shape and nearby ones with random weights.

    All are calls that a model meets in ordinary use: none has an empty row or a NaN.
    """
    sizes = product(steps or (_LONG,), batch or (1,), (States.OMITTED, States.GIVEN))
    sized = [dict(zip(("steps", "batch", "states"), each, strict=True)) for each in sizes]
    cases: list[Case] = []
    for layer in (each for each in layers if not each.is_repeat):
        own = _model_case(layer)
        cases += _variants(own, (*_CALLS, *(_TRAINING if training else ()), *sized))
        with suppress(InputError):  # no token describes such an RNN
            twin = _case_of(own.shape)
            cases += [*_variants(twin, _WITH_RANDOM_WEIGHTS), *_neighbours(twin)]
    return list(dict.fromkeys(_seeded(cases, seed)))


def _case_of(shape: Shape) -> Case:
    """With random weights. An option's figure, such as that of `clip`, becomes a token's."""
    named = _named(shape.cell)
    return Case.of(_recipe_of(shape, named.word), named, requested=False)


def hints_at(calls: Iterable[tuple[Shape, int, int]]) -> list[Case]:
    """Cases that a kernel is likely to take, if it is built for these shapes, steps and rows."""
    hints: list[Case] = []
    for shape, steps, batch in calls:
        with suppress(InputError):
            sizes = {"steps": steps, "batch": batch}
            hints += _variants(_case_of(shape), (_SHORT, _GIVEN, sizes, sizes | _GIVEN))
    return hints


def parse_case(token: str, cells: Iterable[CellLike], layers: Sequence[FoundLayer]) -> Case:
    """A case's token, which may be of one of these layers."""
    if not is_of_model(token):
        return Case.parse(token, cells)
    words = words_in(token)
    for layer in layers:
        if token in (_with_layer(words, layer), _with_layer(words, layer).rpartition("?")[0]):
            return replace(_model_case(layer), **vars(read_token(words)))
    known = ", ".join(f"{each.file}:{printable(each.name)}" for each in layers)
    expected = f"one of {known}" if layers else "--model with its file"
    raise InputError(f"the token {token!r} is of a model's layer; expected {expected}")


def variations(cases: Sequence[Case], seed: int) -> Iterator[Case]:
    """An endless, repeatable stream of these cases with other values, and often other calls."""
    random = Random(seed)
    for _ in count() if cases else ():
        case = random.choice(cases)
        sizes = {"steps": random.randint(1, 40), "batch": random.randint(1, 2 * _ROWS + 1)}
        changed = {name: size for name, size in sizes.items() if random.random() < 0.5}
        yield from _variants(case, [changed | {"seed": random.randrange(10**6)}])


def _variants(case: Case, changes: Iterable[dict[str, Any]]) -> Iterator[Case]:
    for each in changes:
        with suppress(InputError):  # as a stream of a bidirectional RNN
            yield replace(case, **each)


def _neighbours(case: Case) -> Iterator[Case]:
    sizes = [{"hidden": case.hidden + side * case.heads} for side in (-1, 1)]
    sizes += [{"inputs": case.inputs + side} for side in (-1, 1)]
    return _variants(case, (_BATCHED | each for each in sizes))


def _seeded(cases: Iterable[Case], seed: int) -> list[Case]:
    return [replace(each, seed=seed) for each in cases]


def _model_case(layer: FoundLayer) -> ModelCase:
    shape = Shape.of(layer.rnn)
    named = _named(shape.cell)
    own_cell = None if named.word in shipped_cells() else named
    recipe = _recipe_of(shape, named.word)
    return ModelCase(**vars(recipe), own_cell=own_cell, requested=False, layer=layer)


def _with_layer(words: str, layer: FoundLayer) -> str:
    options = {name: value for name, value in layer.options.items() if name != "input"}
    return model_token(layer.file, printable(layer.name), words, options)


def _named(cell: Cell) -> NamedCell:
    return named_cells([cell])[0] if cell.traits.declared else shipped_cells()[cell.name]


def _recipe_of(shape: Shape, word: str) -> Recipe:
    cell, reverse_cell = shape.cell, shape.reverse_cell
    options: dict[str, Any] = {name: bool(getattr(cell, name)) for name in word_options(cell)}
    is_usual = cell.traits.declared or cell.activations == type(cell)().activations
    return Recipe(
        *(word, 1, 1, 0 if shape.projected else shape.inputs, shape.hidden),
        layers=shape.layers,
        direction=shape.direction,
        heads=shape.heads,
        projected=shape.projected,
        bias=shape.bias,
        peepholes=shape.peepholes,
        projection=shape.projection,
        activations=() if is_usual else _activation_names(cell),
        reverse_activations=_activation_names(reverse_cell) if reverse_cell else (),
        **options,
    )


def _activation_names(cell: Cell) -> tuple[str, ...]:
    names = {activation: name for name, activation in NAMED_ACTIVATIONS.items()}
    return tuple(names.get(each, each.kind) for each in cell.activations)
