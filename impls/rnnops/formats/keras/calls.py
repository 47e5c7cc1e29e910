"""How a saved model calls its layers: at what sizes, and with what fixed arguments."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rnnops.formats.found import Use
from rnnops.formats.keras.layers import RECURRENT, Description
from rnnops.formats.reading import UnreadableLayerError

# What these give has the rows and steps of what they take, if it has steps at all.
_KEEP_STEPS = (
    *(*RECURRENT, "InputLayer", "Embedding", "Dense", "TimeDistributed", "Activation", "Masking"),
    *("Dropout", "SpatialDropout1D", "BatchNormalization", "LayerNormalization"),
)


def uses_in(model: Description) -> list[tuple[Description, Use]]:
    """The model's own layers, each with the sizes of its input as far as the file tells."""
    found = []
    given: dict[str | None, Use] = {}  # by the name of the layer that gives it
    previous = None
    for layer in model["config"]["layers"]:
        config = layer["config"]
        shape = layer.get("build_config", {}).get("input_shape")
        shape = shape or config.get("batch_input_shape") or config.get("batch_shape")
        source = _source(layer) if "inbound_nodes" in layer else previous
        use = _use_of(shape) if shape else given.get(source, Use())
        use = Use() if config.get("time_major") else use
        found.append((layer, use))
        previous = config["name"]
        given[previous] = use if layer["class_name"] in _KEEP_STEPS else Use()
    return found


def _use_of(shape: Any) -> Use:
    match shape:
        case [int() | None as batch, int() | None as steps, *_]:
            return Use(max(steps or 0, 0), max(batch or 0, 0))
    return Use()


def _source(layer: Description) -> str | None:
    match layer["inbound_nodes"]:
        case [[[str(name), *_], *_]] | [{"args": [{"config": {"keras_history": [name, *_]}}, *_]}]:
            return str(name)
    return None


def require_no_constants(layer: Description) -> None:
    """A functional model may call the layer with a fixed `initial_state` or `mask`."""
    for given in map(_arguments, layer.get("inbound_nodes", ())):
        for option, harmless in (("initial_state", 0), ("mask", 1)):
            if any(np.any(each != harmless) for each in _constants(given.get(option))):
                raise UnreadableLayerError(
                    f"the model calls it with a fixed {option}. Pass the built layer "
                    "to rnnops.from_keras, and give the state or lengths in each call"
                )


def _arguments(call: Any) -> dict[str, Any]:
    if isinstance(call, dict):
        by_place = zip(("initial_state", "mask"), call["args"][1:], strict=False)
        return {**call["kwargs"], **dict(by_place)}
    # Keras 2 lists each input as [layer, call, output, keywords], and a constant in that place.
    inputs = [call] if isinstance(call[0], str) else call
    states = [each[2] for each in inputs[1:] if each[0] == "_CONSTANT_VALUE"]
    keywords = inputs[0][3] if inputs[0][3:] else {}
    return {**keywords, "initial_state": [states, keywords.get("initial_state")]}


def _constants(value: Any) -> Iterator[Any]:
    match value:
        case [str(), *_]:  # in Keras 2, another layer's output
            pass
        case [*parts] | {"class_name": "__tuple__", "config": {"value": [*parts]}}:
            for each in parts:
                yield from _constants(each)
        case {"class_name": "__tensor__" | "__numpy__", "config": {"value": values}}:
            yield np.array(values)
        case int() | float():
            yield value
