"""Running a forward RNN a chunk at a time."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rnnops.arrays import Array, host_array, on_gpu
from rnnops.errors import InputError
from rnnops.locking import Locked

if TYPE_CHECKING:
    from rnnops.compiled.rnn import CompiledRNN


class Stream(Locked):
    """Keeps `h` and `c` between calls. Calls and resets from several threads take turns.

    A state that was not given is None until the first chunk. That stands for the RNN's own
    initial state, or for zeros.
    """

    h: Any
    c: Any

    def __init__(self, run: "CompiledRNN", h0: Any, c0: Any) -> None:
        super().__init__()
        self._run = run
        self._first = (_copy("h0", h0), _copy("c0", c0))
        self.reset()

    def __call__(self, chunk: Any, lengths: Any = None) -> Array:
        run, lock = self._run, self._lock
        lock.acquire()  # a small step would notice `with`, or one more call on the way to `repeat`
        try:
            repeat = run.repeats.call
            results = repeat(chunk, self.h, self.c) if lengths is None else None
            y, self.h, self.c = results or run.advance(chunk, self.h, self.c, lengths)
        except InputError:
            self._require_own_batch(chunk)
            raise
        finally:
            lock.release()
        return y

    def _require_own_batch(self, chunk: Any) -> None:
        """A call's own error would blame an h0 that the caller did not pass."""
        shape: tuple[int, ...] = getattr(chunk, "shape", ())
        state: tuple[int, ...] = getattr(self.h, "shape", ())
        if len(shape) == len(state) == 3:
            batch = shape[0] if self._run.batch_first else shape[1]
            if batch != state[1]:
                raise InputError(
                    f"the chunk has a batch of {batch}; expected {state[1]}, the rows of the "
                    "stream's state. To leave a row idle, give it a length of 0"
                ) from None

    def reset(self, rows: Any = None) -> None:
        """Put rows (indices or a mask; all by default) back to their first state."""
        (h0, c0), rnn = self._first, self._run.rnn
        with self._lock:
            if rows is None:
                self.h, self.c = _copy("h0", h0), _copy("c0", c0)
            else:
                self.h, self.c = (
                    _with_rows_of(rnn.h0 if h0 is None else h0, self.h, rows),
                    _with_rows_of(rnn.c0 if c0 is None else c0, self.c, rows),
                )


def _copy(name: str, state: Any) -> Any:
    if state is None:
        return None
    if hasattr(state, "detach"):  # PyTorch
        return state.detach().clone()
    return (state if on_gpu(state) else host_array(name, state)).copy()


def _with_rows_of(first: Any, state: Any, rows: Any) -> Any:
    if state is None:
        return None
    batch = state.shape[1]
    index = rows.tolist() if on_gpu(rows) else rows
    try:  # with the comma, a tuple names rows and not axes
        chosen = np.arange(batch)[index,].ravel().tolist()
    except (IndexError, ValueError):
        raise InputError(f"rows is {rows!r}; expected indices or a mask of {batch} rows") from None
    if not chosen:
        return state
    if first is not None and first.shape[1] != 1:
        if first.shape[1] != batch:
            raise InputError(f"the state has {batch} rows; expected {first.shape[1]}, as at first")
        first = first[:, chosen]
    state = _copy("state", state)  # the caller may still hold the old one
    state[:, chosen] = 0 if first is None else _like(state, first)
    return state


def _like(model: Any, values: Any) -> Any:
    """`values` in the kind of array that the chunks, and so the states, have come in."""
    if hasattr(model, "new_tensor"):  # PyTorch
        return model.new_tensor(values.tolist())
    return np.asarray(values.tolist(), like=model)
