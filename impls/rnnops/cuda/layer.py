"""One layer on a GPU: cuBLAS for the products over all steps, and the recurrence between them."""

from collections.abc import Callable
from functools import partial
from threading import get_ident
from typing import NamedTuple, TypeAlias

from rnnops.arrays import Array
from rnnops.cuda.arguments import FLOAT32, Call, Format
from rnnops.cuda.cost import best_plan
from rnnops.cuda.device import PER_THREAD_STREAM, Device
from rnnops.cuda.gradients import GradientProducts
from rnnops.cuda.inputs import Inputs, Operands
from rnnops.cuda.plan import Limits, Plan
from rnnops.cuda.problem import LayerProblem, problems_for
from rnnops.cuda.recurrence import Recurrence, schedule_for
from rnnops.cuda.weights import Converted, LayerWeights, format_of
from rnnops.driver import LayerPullback, Stack
from rnnops.errors import InputError
from rnnops.rnn import RNN, Weights

# (problem, steps, batch, limits) -> a plan, or None to go step by step
Planner: TypeAlias = Callable[[LayerProblem, int, int, Limits], Plan | None]
_Key: TypeAlias = tuple[int, bool, int, int]  # stream, backward, typical steps, batch

MAX_POSITIONS = 2**30  # the kernels count steps x rows in an int, one step past either end
_KEPT_RECURRENCES = 8  # each may hold a packed copy of the layer's weights
_FEW_STEPS, _MANY_STEPS = 8, 64  # plans differ only in whether loading the weights matters


class CudaKernel(Stack):
    """The kernel for an RNN whose weights are on `device`, contiguous and of one format."""

    def __init__(
        self, device: Device, rnn: RNN, number: Format, planner: Planner = best_plan
    ) -> None:
        sizes = rnn.hidden_size, rnn.projection_size
        problems = problems_for(
            rnn.cells, rnn.reversed, rnn.has_peepholes, *sizes, number, rnn.heads
        )
        self._own_layers = [
            CudaLayer(problems, LayerWeights(device, each), planner) for each in rnn.weights
        ]
        super().__init__(rnn, self._own_layers, device.xp)

    def reload_weights(self) -> None:
        """Pack the weights again before their next use: they have been changed in place."""
        for layer in self._own_layers:
            layer.loaded.clear()


class _Record(NamedTuple):
    """What a forward pass leaves for the backward one. `memory` keeps `call`'s addresses alive."""

    call: Call
    operands: Operands | None
    lengths: Array | None
    memory: object


class CudaLayer:
    def __init__(
        self, problems: tuple[LayerProblem, LayerProblem], weights: LayerWeights, planner: Planner
    ) -> None:
        self._problems, self._weights, self._planner = problems, weights, planner
        problem, self._device = problems[0], weights.device
        equations = problem.equations
        self._number, self._directions = problem.number, problem.directions
        self._sums = problem.directions * problem.gate_rows
        self._max_batch = MAX_POSITIONS // problem.width
        self._outputs = problem.chains * problem.state
        self._taped = problem.directions * equations.tape_words * problem.units
        # The recurrent product's backward vectors are often the input product's gradient too.
        self._vectors_are_da = (
            equations.sums == equations.gates
            and problem.chains == 1
            and [problem.pitch(each) for each in problems[1].matrices] == [self._sums]
        )
        self._inputs = Inputs(problem, weights)
        self._gradients = GradientProducts(problem, weights)
        self._prepared: dict[_Key, tuple[Recurrence, Converted | None]] = {}
        self.loaded: set[Recurrence] = set()

    def forward(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
    ) -> Array:
        return self._forward(x, h0, c0, lengths, h, c, False)[0]

    def vjp(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
    ) -> tuple[Array, LayerPullback]:
        y, record = self._forward(x, h0, c0, lengths, h, c, True)
        return y, partial(self._backward, _Record._make(record))

    def _prepare(
        self, backward: bool, steps: int, batch: int
    ) -> tuple[Recurrence, Converted | None]:
        """Packed weights, by stream: another stream could read them before they are written."""
        stream = self._device.stream()
        stream = -get_ident() if stream == PER_THREAD_STREAM else stream
        key = (stream, backward, 1 if steps < _FEW_STEPS else _MANY_STEPS, batch)
        recurrence, weight_ih = prepared = self._prepared.get(key) or self._add(key)
        if recurrence not in self.loaded:
            recurrence.load()
            if weight_ih:
                weight_ih.load()
            self.loaded.add(recurrence)
        return prepared

    def _add(self, key: _Key) -> tuple[Recurrence, Converted | None]:
        _, backward, steps, batch = key
        problem = self._problems[backward]
        plan = (
            self._planner(problem, steps, batch, self._device.limits) if problem.matrices else None
        )
        recurrence = Recurrence(schedule_for(self._device, problem, plan, batch), self._weights)
        multiplies = not backward and "weight_ih" in self._weights.shapes
        prepared = (
            recurrence,
            self._weights.joined("weight_ih", self._number) if multiplies else None,
        )
        # Both are replaced whole, since other threads may be reading them.
        recent = list(self._prepared.items())[1 - _KEPT_RECURRENCES :]
        self._prepared = dict([*recent, (key, prepared)])
        self.loaded = self.loaded & {kept for _, (kept, _) in recent}
        return prepared

    def _call(self, sequence: Array, *arrays: Array | None) -> Call:
        """`arrays` are the lengths, the states going in and the states coming out."""
        address, (steps, batch, _) = self._device.address, sequence.shape
        addresses = [None if each is None else address(each) for each in arrays]
        return Call(steps, batch, format_of(sequence.dtype).code, *addresses, address(sequence))

    def _forward(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
        training: bool,
    ) -> tuple[Array, tuple[object, ...]]:
        device, (steps, batch, _) = self._device, x.shape
        positions = steps * batch
        if positions > MAX_POSITIONS or batch > self._max_batch:
            raise InputError(
                f"x has {steps} steps of {batch} rows; expected at most {MAX_POSITIONS} "
                f"steps x rows, and {self._max_batch} rows"
            )
        recurrence, weight_ih = self._prepare(False, steps, batch)
        if lengths is not None:
            lengths = device.xp.asarray(lengths)
        # Padding may hold NaN, which would reach the gradient of the input weights.
        masked = device.address(lengths) if training and lengths is not None else 0
        sums, operands = self._inputs.forward(x, weight_ih, masked)

        y = device.xp.empty((steps, batch, self._outputs), x.dtype)
        call = self._call(y, lengths, h0, c0, h, c)
        call.input_sums, tape = sums.ptr, None
        if training:
            tape = device.allocate(positions * self._taped * FLOAT32.size)
            call.tape = tape.ptr
        vectors = recurrence.run(call, training)
        return y, (call, operands, lengths, (tape, vectors))

    def _backward(
        self,
        record: _Record,
        dy: Array,
        dh: Array | None,
        dc: Array | None,
        dh0: Array,
        dc0: Array | None,
        need_dx: bool = True,
    ) -> tuple[Array | None, tuple[Weights, ...]]:
        allocate, (steps, batch, _) = self._device.allocate, dy.shape
        da = (
            None
            if self._vectors_are_da
            else allocate(steps * batch * self._sums * self._number.size)
        )
        totals = allocate(self._directions * batch * self._gradients.totals_width * FLOAT32.size)
        call = self._call(dy, record.lengths, dh, dc, dh0, dc0)
        call.input_sums, call.tape, call.totals = da and da.ptr, record.call.tape, totals.ptr
        vectors = self._prepare(True, steps, batch)[0].run(call, True)
        dx, dweight_ih = self._inputs.backward(
            call.input_sums or call.vectors[0], record.operands, steps, batch, dy.dtype, need_dx
        )
        others = self._gradients(record.call, call, dy.dtype)
        del vectors  # only now have all the products that read them been queued
        return dx, tuple(
            Weights(None if dweight_ih is None else dweight_ih[direction], **arrays)
            for direction, arrays in enumerate(others)
        )
