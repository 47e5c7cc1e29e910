"""One layer on a GPU: cuBLAS for the products over all steps, and the recurrence between them."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import recurrent_sums
from rnnops.cuda import variants
from rnnops.cuda.arguments import FLOAT32, Call, Format, RowSum
from rnnops.cuda.cost import best_plan
from rnnops.cuda.device import Buffer, Device, Launch, Operand
from rnnops.cuda.plan import Limits, Plan
from rnnops.cuda.problem import Problem, pieces, problems_for
from rnnops.cuda.recurrence import Recurrence, Schedule, schedule_for
from rnnops.cuda.weights import Held, LayerWeights, format_of, in_format
from rnnops.driver import LayerPullback, Stack
from rnnops.errors import InputError
from rnnops.rnn import RNN, Weights

# (problem, steps, batch, limits) -> a plan, or None to go step by step
Planner: TypeAlias = Callable[[Problem, int, int, Limits], Plan | None]

MAX_POSITIONS = 2**31 - 1  # the kernels count steps x rows in an int
_KEPT_RECURRENCES = 8  # each holds a packed copy of the recurrent weights
_SUM_ROWS = Launch(variants.SUM_ROWS, variants.SIMPLE_THREADS)


def stack(device: Device, rnn: RNN, number: Format, planner: Planner = best_plan) -> Stack:
    """The kernel for an RNN whose weights are on `device`, contiguous and of one format."""
    passes = _passes_for(
        device,
        planner,
        *problems_for(
            rnn.cells, rnn.reversed, rnn.has_peepholes, rnn.hidden_size, rnn.projection_size, number
        ),
    )
    return Stack(
        rnn, [Layer(passes, LayerWeights(device, each)) for each in rnn.weights], device.xp
    )


class _Passes:
    """The schedules of one kind of layer. They outlive its weights, which training replaces."""

    def __init__(
        self, device: Device, planner: Planner, forward: Problem, backward: Problem
    ) -> None:
        self.forward, self.backward = forward, backward

        @lru_cache(maxsize=256)
        def schedule(going_back: bool, typical_steps: int, batch: int) -> Schedule:
            problem = backward if going_back else forward
            plan = planner(problem, typical_steps, batch, device.limits)
            return schedule_for(device, problem, plan, batch)

        self.schedule = schedule


_passes_for = lru_cache(maxsize=256)(_Passes)


class _Record(NamedTuple):
    """What a forward pass leaves for the backward one."""

    x: Held
    weight_ih: Held
    lengths: Array | None
    tape: Buffer | None
    vectors: Buffer | None
    vector_addresses: list[int]


class Layer:
    def __init__(self, passes: _Passes, weights: LayerWeights) -> None:
        self._passes, self._weights, self._device = passes, weights, weights.device
        self._problem = passes.forward
        gate_rows, self._inputs = weights.directions[0].weight_ih.shape
        self._sums = self._problem.directions * gate_rows
        self._outputs = self._problem.directions * self._problem.state
        self._prepared: dict[tuple[int, bool, int, int], tuple[Recurrence, Held | None]] = {}

    def forward(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
    ) -> Array:
        return self._forward(x, h0, c0, lengths, h, c, training=False)[0]

    def vjp(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
    ) -> tuple[Array, LayerPullback]:
        y, record = self._forward(x, h0, c0, lengths, h, c, training=True)
        return y, lambda dy, dh, dc, dh0, dc0: self._backward(record, dy, dh, dc, dh0, dc0)

    def _prepare(self, backward: bool, steps: int, batch: int) -> tuple[Recurrence, Held | None]:
        """Packed weights, kept by stream: another stream could read them before they are written."""
        key = (self._device.stream(), backward, 1 if steps < 8 else 64, batch)
        prepared = self._prepared.get(key)
        if prepared is None:
            recurrence = Recurrence(self._passes.schedule(*key[1:]), self._weights)
            weight_ih = (
                None if backward else self._weights.joined("weight_ih", self._problem.number)
            )
            prepared = recurrence, weight_ih
            recent = list(self._prepared.items())[1 - _KEPT_RECURRENCES :]
            self._prepared = dict([*recent, (key, prepared)])  # replaced whole, for other threads
        return prepared

    def _call(self, sequence: Array, *arrays: Array | None) -> Call:
        """`arrays` are the lengths, the states going in and the states coming out."""
        address = self._device.address
        addresses = [None if each is None else address(each) for each in (*arrays, sequence)]
        return Call(*sequence.shape[:2], format_of(sequence.dtype).code, *addresses)

    def _forward(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
        training: bool,
    ) -> tuple[Array, _Record]:
        device, problem, inputs = self._device, self._problem, self._inputs
        steps, batch, _ = x.shape
        positions = steps * batch
        if positions > MAX_POSITIONS:
            raise InputError(f"x has {positions} steps x rows; expected at most {MAX_POSITIONS}")
        recurrence, weight_ih = self._prepare(False, steps, batch)
        assert weight_ih is not None
        if lengths is not None:
            lengths = device.xp.asarray(lengths)
        # Padding may hold NaN, which would reach the gradient of the input weights.
        masked = device.address(lengths) if training and lengths is not None else 0
        rounded = in_format(device, [x], problem.number, masked)
        sums = device.allocate(positions * self._sums * FLOAT32.size)
        left, right = (rounded.ptr, inputs, False), (weight_ih.ptr, inputs, True)
        sizes = (positions, self._sums, inputs)
        device.multiply(sizes, left, right, problem.number, sums.ptr, FLOAT32)

        y = device.xp.empty((steps, batch, self._outputs), x.dtype)
        call = self._call(y, lengths, h0, c0, h, c)
        call.input_sums, tape = sums.ptr, None
        if training:
            parts = problem.directions * (max(recurrent_sums(problem.cells[0])) + 2)
            tape = device.allocate(positions * parts * problem.hidden * FLOAT32.size)
            call.tape = tape.ptr
        vectors = recurrence.run(call, keep_vectors=training)
        return y, _Record(rounded, weight_ih, lengths, tape, vectors, call.vectors)

    def _backward(
        self,
        record: _Record,
        dy: Array,
        dh: Array | None,
        dc: Array | None,
        dh0: Array,
        dc0: Array | None,
    ) -> tuple[Array, tuple[Weights, ...]]:
        device, problem, inputs, sums = self._device, self._problem, self._inputs, self._sums
        steps, batch, _ = dy.shape
        positions, number, result = steps * batch, problem.number, format_of(dy.dtype)
        directions, gate_rows = problem.directions, sums // problem.directions
        total_width = 2 * gate_rows + 3 * problem.hidden
        da = device.allocate(positions * sums * number.size)
        totals = device.allocate(directions * batch * total_width * FLOAT32.size)
        call = self._call(dy, record.lengths, dh, dc, dh0, dc0)
        assert record.tape is not None
        call.input_sums, call.tape, call.totals = da.ptr, record.tape.ptr, totals.ptr
        vectors = self._prepare(True, steps, batch)[0].run(call, keep_vectors=True)

        def product(
            shape: tuple[int, ...], sizes: tuple[int, int, int], *operands: Operand
        ) -> Array:
            target: Array = device.xp.empty(shape, dy.dtype)
            device.multiply(sizes, *operands, number, device.address(target), result)
            return target

        weight_ih = (record.weight_ih.ptr, inputs, False)
        dx = product(
            (steps, batch, inputs), (positions, inputs, sums), (da.ptr, sums, False), weight_ih
        )
        dweight_ih = product(
            (directions, gate_rows, inputs),
            (sums, inputs, positions),
            (da.ptr, sums, True),
            (record.x.ptr, inputs, False),
        )
        summed = device.xp.empty((directions, total_width), dy.dtype)
        device.launcher(_SUM_ROWS)(
            (pieces(total_width, _SUM_ROWS.threads), 1, directions),
            RowSum(totals.ptr, device.address(summed), batch, total_width, result.code),
        )
        gradients = []
        for direction, weights in enumerate(self._weights.directions):
            arrays = self._recurrent_gradients(record, call, direction, dy.dtype)
            if weights.bias_ih is not None:
                arrays["bias_ih"] = summed[direction, :gate_rows]
                arrays["bias_hh"] = summed[direction, gate_rows : 2 * gate_rows]
            if weights.peepholes is not None:
                arrays["peepholes"] = summed[direction, 2 * gate_rows :].reshape(3, -1)
            gradients.append(Weights(dweight_ih[direction], **arrays))
        del vectors  # only now have all the products that read them been queued
        return dx, tuple(gradients)

    def _recurrent_gradients(
        self, record: _Record, call: Call, direction: int, dtype: np.dtype[Any]
    ) -> dict[str, Array]:
        """Each matrix's gradient is its backward vectors, transposed, times its forward ones."""
        device, problem, result = self._device, self._problem, format_of(dtype)
        positions, arrays = call.steps * call.batch, {}
        skipped = direction * positions * problem.number.size
        for index, matrix in enumerate(problem.matrices):
            if matrix.weight not in arrays:
                shape = getattr(self._weights.directions[0], matrix.weight).shape
                arrays[matrix.weight] = device.xp.empty(shape, dtype)
            pitch, back_pitch = problem.pitch(matrix), problem.pitch(matrix.transposed())
            back = call.vectors[len(problem.matrices) - 1 - index]
            device.multiply(
                (matrix.outputs, matrix.depth, positions),
                (back + skipped * back_pitch, back_pitch, True),
                (record.vector_addresses[index] + skipped * pitch, pitch, False),
                problem.number,
                device.address(arrays[matrix.weight]) + matrix.offset * result.size,
                result,
            )
        return arrays
