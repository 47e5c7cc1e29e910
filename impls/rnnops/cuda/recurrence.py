"""Running one pass over all steps: in one persistent launch, in one scan, or step by step."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import accumulate
from typing import NamedTuple

from rnnops.cells import options_record
from rnnops.cuda import variants
from rnnops.cuda.arguments import (
    CHUNK_BYTES,
    FLOAT32,
    Call,
    Layer,
    Matrices,
    Options,
    Product,
)
from rnnops.cuda.device import Buffer, Device, Grid, Launch, Launcher
from rnnops.cuda.plan import WARP, Plan
from rnnops.cuda.problem import LayerProblem, pieces, round_up
from rnnops.cuda.variants import Exchange
from rnnops.cuda.weights import LayerWeights


class Schedule(NamedTuple):
    """All that follows from a problem, a plan and a batch size, whatever the weights."""

    problem: LayerProblem
    plan: Plan | None  # None for step by step, and for the scan of a cell that has no matrix
    layer: Layer  # without its addresses
    launcher: Launcher

    grids: tuple[tuple[Grid, int, int], ...]  # each with its first row and chain
    vector_bytes: tuple[int, ...]  # by product, for one step


@lru_cache(maxsize=1024)
def schedule_for(device: Device, problem: LayerProblem, plan: Plan | None, batch: int) -> Schedule:
    equations, number, chains = problem.equations, problem.number, problem.chains
    layer = _describe(problem, plan)
    vector_bytes = tuple(
        chains * batch * problem.pitch(matrix) * number.size for matrix in problem.matrices
    )
    if plan is None:
        launch = Launch(
            variants.simple(equations, problem.backward, number), variants.SIMPLE_THREADS
        )
        grid = (pieces(batch * problem.width, launch.threads), 1, chains)
        launcher = device.launcher(launch)
        return Schedule(problem, None, layer, launcher, ((grid, 0, 0),), vector_bytes)
    launch = Launch(
        variants.persistent(equations, problem.backward, number, plan.tiles),
        plan.threads,
        layer.shared_bytes,
        cluster=plan.blocks if plan.exchange is Exchange.CLUSTER else 1,
        cooperative=plan.exchange is Exchange.GRID,
    )
    grids = tuple(
        (
            (
                plan.blocks,
                min(plan.groups, pieces(batch - row, plan.rows)),
                min(plan.chains, chains - first),
            ),
            row,
            first,
        )
        for first in range(0, chains, plan.chains)
        for row in range(0, batch, plan.groups * plan.rows)
    )

    return Schedule(problem, plan, layer, device.launcher(launch), grids, vector_bytes)


def _describe(problem: LayerProblem, plan: Plan | None) -> Layer:
    layer = Layer(problem.hidden, problem.state, problem.directions, problem.reversed)
    layer.heads = problem.heads
    for direction, cell in enumerate(problem.cells):
        layer.options[direction] = Options.from_buffer_copy(
            options_record(cell, problem.peepholes).tobytes()
        )
    for index, matrix in enumerate(problem.matrices):
        layer.products[index] = Product(
            matrix.gates, matrix.width, matrix.depth, problem.pitch(matrix)
        )
    if plan:
        offsets = plan.shared_offsets()
        layer.units, layer.rows, layer.sets = plan.units, plan.rows, plan.sets
        layer.shared_bytes = offsets[-1]
        firsts = [0, *accumulate(round_up(tiling.threads, WARP) for tiling in plan.tilings)]
        for index, tiling in enumerate(plan.tilings):
            product = layer.products[index]
            for name, value in tiling._asdict().items():
                setattr(product, name, value)
            product.first_thread = firsts[index]
            product.vectors_at, product.partials_at = offsets[2 * index : 2 * index + 2]
    return layer


class Recurrence:
    """A schedule with its weights. They must be loaded, on the stream that will run it."""

    def __init__(self, schedule: Schedule, weights: LayerWeights) -> None:
        self._schedule, self._weights, self._device = schedule, weights, weights.device
        self._layer = layer = Layer.from_buffer_copy(schedule.layer)
        layer.weight_format = weights.number.code
        layer.bias_ih, layer.bias_hh = weights.addresses("bias_ih"), weights.addresses("bias_hh")
        layer.unit_vectors = weights.addresses(weights.unit_vectors)
        problem, plan = schedule.problem, schedule.plan
        self._in_grid = plan is not None and plan.exchange is Exchange.GRID
        self._stepwise = plan is None and bool(problem.matrices)
        if plan:
            grid = (plan.blocks, plan.sets * plan.chunks, problem.chains)
            self._tiles = self._device.allocate(math.prod(grid) * plan.threads * CHUNK_BYTES)
            layer.tiles = self._tiles.ptr
            sources = tuple(
                weights.addresses(each.weight, each.offset) for each in problem.matrices
            )
            matrices = Matrices(sources, problem.backward, plan.chunks, layer.tiles)
            packer = self._device.launcher(Launch(variants.pack(problem.number), plan.threads))
            self._loads: list[Callable[[], None]] = [partial(packer, grid, layer, matrices)]
        else:
            names = {matrix.weight for matrix in problem.matrices}
            self._matrices = {name: weights.by_chain(name, problem) for name in names}
            self._loads = [each.load for each in self._matrices.values()]

    def load(self) -> None:
        """Read the weights into the form that the schedule takes."""
        for load in self._loads:
            load()

    def run(self, call: Call, keep_vectors: bool) -> Buffer | None:
        """Fill in `call.vectors` if they are kept or needed, and launch. Returns their memory."""
        schedule, device, vectors = self._schedule, self._device, None
        if (keep_vectors and schedule.plan) or self._in_grid or self._stepwise:
            size = call.steps * sum(schedule.vector_bytes)
            vectors = device.allocate(size)
            call.vectors = vectors.ptr, vectors.ptr + call.steps * schedule.vector_bytes[0]
            if self._in_grid:
                device.set_all_bits(vectors.ptr, size)
        if self._stepwise:
            self._run_stepwise(call)
        else:
            for grid, call.first_row, call.first_chain in schedule.grids:
                schedule.launcher(grid, self._layer, call)
        return vectors

    def _run_stepwise(self, call: Call) -> None:
        schedule, device, problem = self._schedule, self._device, self._schedule.problem
        steps, batch, number = call.steps, call.batch, problem.number
        row_bytes = problem.chains * batch * FLOAT32.size
        products = device.allocate(row_bytes * max(each.outputs for each in problem.matrices))
        carries = device.allocate(row_bytes * problem.width * problem.equations.carry_words)
        call.products, call.carries, call.round = products.ptr, carries.ptr, -1

        rounds = []  # for each product and chain, its arguments and its vectors by step
        for matrix, start in zip(problem.matrices, call.vectors, strict=False):
            pitch, by_chain = problem.pitch(matrix), []
            step_bytes = batch * pitch * number.size
            size = math.prod(self._weights.shapes[matrix.weight]) // problem.heads
            for chain in range(problem.chains):
                reverse = problem.reversed[chain // problem.heads]
                at = (
                    self._matrices[matrix.weight].ptr + (chain * size + matrix.offset) * number.size
                )
                right = (
                    (at, matrix.outputs, False) if problem.backward else (at, matrix.depth, True)
                )
                first = start + chain * steps * step_bytes
                vectors = range(first, first + steps * step_bytes, step_bytes)
                target = products.ptr + chain * batch * matrix.outputs * FLOAT32.size
                by_chain.append(
                    (vectors[:: -1 if reverse != problem.backward else 1], right, target)
                )
            rounds.append(((batch, matrix.outputs, matrix.depth), pitch, by_chain))

        grid = schedule.grids[0][0]
        schedule.launcher(grid, self._layer, call)
        for step in range(steps):
            for sizes, pitch, by_chain in rounds:
                for vectors, right, target in by_chain:
                    device.multiply(
                        sizes, (vectors[step], pitch, False), right, number, target, FLOAT32
                    )
                call.round += 1
                schedule.launcher(grid, self._layer, call)
