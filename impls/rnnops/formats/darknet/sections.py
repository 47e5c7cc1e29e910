"""What each section of a .cfg means: the blocks that it stores, and the layers that they make."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rnnops.cells import RELU, SIGMOID, TANH, Activation, Cell, DarknetCell, GRUCell, LSTMCell
from rnnops.errors import FormatError
from rnnops.formats.darknet.cfg import Section
from rnnops.formats.darknet.dialects import Dialect
from rnnops.formats.darknet.weights import Affine, Block
from rnnops.formats.gates import OWN, reorder_weights
from rnnops.formats.reading import blaming
from rnnops.network.layers import LINEAR, Dense, Layer, Softmax
from rnnops.rnn import RNN, Weights

ACTIVATIONS = {
    "linear": LINEAR,
    "logistic": SIGMOID,
    "relu": RELU,
    "tanh": TANH,
    "loggy": Activation("scaled_tanh", 1.0, 0.5),  # 2 sigmoid(x) - 1
    "leaky": Activation("leaky_relu", 0.1),
    "relie": Activation("leaky_relu", 0.01),
    **{
        name: Activation(name)
        for name in ("ramp", "elu", "selu", "hardtan", "lhtan", "plse", "stair")
    },
}


@dataclass(frozen=True)
class SectionPlan:
    """A section before its weights are read, so that their size is known first."""

    outputs: int
    blocks: Sequence[Block]
    build: Callable[..., Sequence[Layer]]  # takes one Affine per block


def plan_sections(sections: Sequence[Section], dialect: Dialect) -> list[SectionPlan]:
    if not sections or sections[0].name not in ("net", "network"):
        raise FormatError("it does not start with a [net] section")
    net, *layers = sections
    with blaming(str(net)):
        width = net.whole("inputs", 0) or math.prod(
            net.whole(key, 0) for key in ("height", "width", "channels")
        )
        if not width:
            raise FormatError(
                "it gives no inputs; expected inputs=N, or height, width and channels"
            )
    while layers and layers[-1].name == "cost":
        layers.pop()
    plans = []
    for section in layers:
        with blaming(str(section)):
            if section.name not in _SECTIONS:
                known = ", ".join(f"[{name}]" for name in _SECTIONS)
                raise FormatError(f"the section is unknown; expected {known} or a final [cost]")
            plans.append(_SECTIONS[section.name](section, width, dialect))
            if plans[-1].blocks and section.whole("dontload", 0):
                raise FormatError("dontload leaves the layer with random weights")
        width = plans[-1].outputs
    if not any(plan.blocks for plan in plans):
        raise FormatError("it has no layer with weights")
    return plans


def _activation(section: Section) -> Activation:
    name = section.word("activation", "logistic", fallback="relu")
    if name not in ACTIVATIONS:
        raise FormatError(f"activation is {name[:40]!r}; expected one of {', '.join(ACTIVATIONS)}")
    return ACTIVATIONS[name]


def _block(section: Section, inputs: int, outputs: int, *, skip_statistics: bool = False) -> Block:
    normalised = bool(section.whole("batch_normalize", 0))
    return Block(inputs, outputs, normalised, normalised and not skip_statistics)


def _weights(from_input: Sequence[Affine], from_state: Sequence[Affine]) -> Weights:
    (weight_ih, bias_ih), (weight_hh, bias_hh) = (
        map(np.concatenate, zip(*side, strict=True)) for side in (from_input, from_state)
    )
    return Weights(weight_ih, weight_hh, bias_ih, bias_hh)


def _connected(section: Section, inputs: int, dialect: Dialect) -> SectionPlan:
    outputs, activation = section.whole("output", 1, least=1), _activation(section)
    skip = bool(section.whole("dontloadscales", 0))
    block = _block(section, inputs, outputs, skip_statistics=skip)
    return SectionPlan(
        outputs, [block], lambda dense: [Dense(dense.weight, dense.bias, activation)]
    )


def _rnn(section: Section, inputs: int, dialect: Dialect) -> SectionPlan:
    hidden = outputs = section.whole("output", 1, least=1)
    on_state = activation = _activation(section)
    if dialect.is_fork:
        hidden = section.whole("hidden", 1, least=1)
        choices = {1: SIGMOID, 2: ACTIVATIONS["loggy"]}
        on_state = choices.get(section.whole("logistic", 0), activation)
    shortcut = bool(section.whole("shortcut", 0))
    cell = DarknetCell(input_activation=activation, state_activation=on_state, shortcut=shortcut)

    def build(from_input: Affine, from_state: Affine, out: Affine) -> list[Layer]:
        rnn = RNN(cell, ((_weights([from_input], [from_state]),),))
        return [rnn, Dense(out.weight, out.bias, activation)]

    sizes = (inputs, hidden), (hidden, hidden), (hidden, outputs)
    return SectionPlan(outputs, [_block(section, *each) for each in sizes], build)


def _gated(
    section: Section, inputs: int, dialect: Dialect, cell: Cell, input_first: bool
) -> SectionPlan:
    hidden, gates = section.whole("output", 1, least=1), len(cell.gates)
    order = 1 if input_first else -1

    def build(*blocks: Affine) -> list[Layer]:
        from_input, from_state = (blocks[:gates], blocks[gates:])[::order]
        weights = reorder_weights(_weights(from_input, from_state), cell, dialect.gates, OWN)
        return [RNN(cell, ((weights,),))]

    sides = (inputs, hidden)[::order]
    return SectionPlan(
        hidden, [_block(section, size, hidden) for size in sides for _ in cell.gates], build
    )


def _gru(section: Section, inputs: int, dialect: Dialect) -> SectionPlan:
    candidate = TANH if not dialect.is_fork and section.whole("tanh", 0) else SIGMOID
    cell = GRUCell(candidate_activation=candidate, reset_after=False)
    return _gated(section, inputs, dialect, cell, input_first=dialect.is_fork)


def _lstm(section: Section, inputs: int, dialect: Dialect) -> SectionPlan:
    return _gated(section, inputs, dialect, LSTMCell(), input_first=False)


def _softmax(section: Section, inputs: int, dialect: Dialect) -> SectionPlan:
    if "tree" in section.options or section.real("spatial", 0):
        raise FormatError("a softmax over a tree or over space is not supported")
    softmax = Softmax(section.real("temperature", 1), section.whole("groups", 1, least=1))
    if inputs % softmax.groups:
        raise FormatError(f"groups is {softmax.groups}; expected a divisor of its {inputs} inputs")
    return SectionPlan(inputs, [], lambda: [softmax])


_SECTIONS: dict[str, Callable[[Section, int, Dialect], SectionPlan]] = {
    "rnn": _rnn,
    "gru": _gru,
    "lstm": _lstm,
    "connected": _connected,
    "conn": _connected,
    "softmax": _softmax,
    "soft": _softmax,
    "dropout": lambda section, inputs, dialect: SectionPlan(inputs, [], list),
}
