"""One call of an RNN, as a case or a workload poses it, and what the reference makes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from rnnbench.problems.tiling import Tiling
from rnnops import RNN, Gradients, Outputs, Precision
from rnnops.arrays import Array
from rnnops.reference import Hook, ReferenceKernel
from rnnops.reference.bounds import Expectation, Upstream, expect
from rnnops.reference.parts import exact, named_arrays

Answer: TypeAlias = tuple[Outputs, Gradients | None]

FIRM_BIAS, FIRM_RECURRENT_GAIN = 3, 0.15  # they keep each unit well to one side of zero
PREFIX_STEPS = 3  # of random input, which lead to the initial state of a declared cell
CHECKED_CHUNKS = 5  # of a stream, each of which starts from the state that the last one left


@dataclass(frozen=True, eq=False)
class Problem:
    """One call: an RNN and its arguments. With `upstream` (dy, dh, dc), gradients are wanted."""

    rnn: RNN
    x: Array
    h0: Array | None = None
    c0: Array | None = None
    lengths: Array | None = None
    upstream: Upstream | None = None
    dropout_seed: int | None = None
    precision: Precision = "float32"
    streaming: bool = False  # then x is a chunk, which is fed again and again from a zero state
    own_input: bool = False  # x is a user's
    fixed_state: bool = False  # h0 and c0 are from `reached_state`, and may not be varied
    requested: bool = False  # the user named its cell or token: see `Case.requested`
    activation_error: float = 0.0  # that the bounds allow for
    tiling: Tiling | None = None  # then it stands for a huge call, which `spread` gives

    @property
    def dy(self) -> Array | None:
        return self.upstream[0] if self.upstream else None

    @property
    def arguments(self) -> tuple[Array, Array | None, Array | None, Array | None]:
        return self.x, self.h0, self.c0, self.lengths

    @property
    def ends(self) -> Array:
        """Each row's length, whether or not lengths are given."""
        steps, batch, _ = self.x.shape
        return np.full(batch, steps, np.int32) if self.lengths is None else self.lengths

    @property
    def valid(self) -> Array:
        """[steps, batch, 1]: False in the padding."""
        valid: Array = np.arange(len(self.x))[:, None, None] < self.ends[:, None]
        return valid

    def result_shapes(self) -> list[tuple[int, ...] | None]:
        """Of y, h and c."""
        rnn, (steps, batch, _) = self.rnn, self.x.shape
        states = (rnn.num_layers * rnn.num_directions, batch)
        width = getattr(rnn, "c_size", rnn.hidden_size)  # a gate's base may be older than that
        c = (*states, width) if rnn.has_cell_state else None
        return [(steps, batch, rnn.output_size), (*states, rnn.state_size), c]

    def fits(self, answer: tuple[Sequence[Any], Gradients | None]) -> bool:
        """Whether every array of it has the right shape."""
        y, h, c = (each and np.broadcast_to(0, each) for each in self.result_shapes())
        gradients = answer[1] and Gradients(self.x, h, c, self.rnn.weights)  # type: ignore[arg-type]
        got, due = named_arrays(*answer), named_arrays((y, h, c), gradients)
        return _shapes(got) == _shapes(due)

    def spread(self, tiling: Tiling | None = None) -> "Problem":
        """The huge call, or one of another size."""
        tiling = tiling or self.tiling
        assert tiling
        along = (tiling.spread, tiling.spread_state, tiling.spread_state, tiling.spread_lengths)
        x, h0, c0, lengths = _each(along, self.arguments)
        upstream: Any = self.upstream and tuple(_each(along, self.upstream))
        return replace(self, x=x, h0=h0, c0=c0, lengths=lengths, upstream=upstream, tiling=None)

    def folded(
        self,
        answer: tuple[Sequence[Any], Gradients | None],
        choose: np.ufunc,
        tiling: Tiling | None = None,
    ) -> Answer:
        """The answer to what `spread` gave, as one to this problem."""
        tiling = tiling or self.tiling
        assert tiling
        along = (tiling.folded, tiling.folded_state, tiling.folded_state)
        outputs, gradients = answer
        return Outputs(*_each(along, outputs, choose)), gradients and Gradients._make(
            [*_each(along, gradients[:3], choose), gradients.weights]
        )

    def expect(self, precision: Precision | None = None) -> Expectation:
        """The right answer, with the bounds of the problem's own precision or of another."""
        x = np.concatenate([self.x] * CHECKED_CHUNKS) if self.streaming else self.x
        return expect(
            *(self.rnn, x, self.h0, self.c0, self.lengths, precision or self.precision),
            upstream=self.upstream,
            dropout_seed=self.dropout_seed,
            activation_error=self.activation_error,
        )

    @np.errstate(all="ignore")
    def solve(self, hook: Hook | None = None) -> Answer:
        """The float64 reference's answer, without bounds."""
        kernel = ReferenceKernel(self.rnn.map_weights(exact), hook)
        x, h0, c0, *upstream = (
            None if each is None else exact(each)
            for each in (self.x, self.h0, self.c0, *(self.upstream or ()))
        )
        assert x is not None
        if self.upstream is None:
            return kernel(x, h0, c0, self.lengths), None
        outputs, pullback = kernel.vjp(x, h0, c0, self.lengths, self.dropout_seed)
        return outputs, pullback(*upstream)  # type: ignore[arg-type]


def _each(changes: Sequence[Callable[..., Array]], arrays: Sequence[Any], *more: Any) -> list[Any]:
    pairs = zip(changes, arrays, strict=False)
    return [None if array is None else change(array, *more) for change, array in pairs]


def _shapes(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: getattr(each, "shape", None) for name, each in arrays.items()}


@np.errstate(over="ignore")
def reached_state(rnn: RNN, x: Array, lengths: Array | None = None) -> tuple[Array, Array | None]:
    """The state after `x`, from zeros. A declared cell may make no sense of any other kind.

    A row whose state float32 cannot hold stays at zero.
    """
    (_, *states), _ = Problem(rnn, x, lengths=lengths).solve()
    reached = [each.astype(np.float32) for each in states if each is not None]
    is_held = np.isfinite(np.concatenate(reached, axis=2)).all(axis=2, keepdims=True)
    h, *c = (np.where(is_held, each, 0) for each in reached)
    return h, c[0] if c else None
