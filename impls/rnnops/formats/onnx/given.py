"""The inputs of a recurrent node that a call may give: its initial states and its lengths.

Where the file fixes them, they are part of the layer.
"""

import numpy as np

from rnnops.arrays import Array
from rnnops.formats.onnx.flow import Value, is_zero, made_at_run_time
from rnnops.formats.reading import UnreadableLayerError, float_copy

# A state that is spread over a free batch is computed for each of these, and must not differ.
_TRIAL_SIZES = (2, 3)


def stored_state(
    role: str, value: Value, directions: int, hidden: int, batch_first: bool
) -> Array | None:
    """[directions, 1 or batch, hidden]; None if it is zero, or for a call to give."""
    if made_at_run_time(value) or is_zero(value):
        return None
    states = []
    for trial in _trials(role, value):
        state = float_copy(role, trial)
        state = state.swapaxes(0, 1) if batch_first and state.ndim == 3 else state
        if state.ndim != 3 or state.shape[::2] != (directions, hidden) or not state.size:
            raise UnreadableLayerError(
                f"its stored {role} has shape {trial.shape}; "
                f"expected {directions} x batch x {hidden} values"
            )
        states.append(state[:, :1].copy() if (state[:, 1:] == state[:, :1]).all() else state)
    if not np.array_equal(states[0], states[1], equal_nan=True):
        raise UnreadableLayerError(f"its stored {role} changes with the input's size or order")
    return states[0] if states[0].any() else None


def require_no_stored_lengths(lengths: Value, steps: int) -> None:
    """An RNN carries no lengths, so those in a file must say only that every row is whole.

    `steps` are those of the node's input, or 0 if they are free.
    """
    if made_at_run_time(lengths):
        return
    trials = _trials("sequence_lens", lengths)
    if all((each == size).all() for each, size in zip(trials, _TRIAL_SIZES, strict=True)):
        return  # taken from the input's shape
    if not steps or any((each != steps).any() for each in trials):
        raise UnreadableLayerError(
            f"the file fixes its sequence_lens at {trials[0].ravel()[:8].tolist()}, and an RNN "
            "carries no lengths. Export the model with the lengths as an input"
        )


def _trials(role: str, value: Value) -> list[Array]:
    try:
        return [value.scope.value(value.name, size) for size in _TRIAL_SIZES]
    except UnreadableLayerError as error:
        raise UnreadableLayerError(f"the file fixes its {role}, but {error}") from None
