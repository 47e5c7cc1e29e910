"""Every way to lay a pass out on a GPU as a persistent kernel."""

from collections.abc import Iterator
from typing import NamedTuple

from rnnops.cuda.arguments import CHUNK_BYTES, FLOAT32
from rnnops.cuda.problem import LayerProblem, Matrix, pieces, round_up
from rnnops.cuda.variants import MAX_THREADS, Exchange, Tiles, tile_choices

WARP = 32
_MAILBOX_BYTES = 16
_MOST_SETS = 16  # beyond the L2 cache's size, cuBLAS streams the weights as well


class Limits(NamedTuple):
    """What a GPU can hold at once, counting one block to a multiprocessor.

    From sm_75 up, every multiprocessor has the 65,536 registers and 1,024 threads of a whole block.
    """

    multiprocessors: int
    shared_bytes: int
    cache_bytes: int  # of L2
    cooperative: bool
    clusters: tuple[int, ...]  # resident clusters of 2, 3, ... blocks


class Tiling(NamedTuple):
    """A block's share of one matrix: the like-named fields of `Product` in arguments.cuh."""

    threads: int
    bands: int
    slices: int
    vector_pitch: int
    outputs: int
    slice_pitch: int

    @property
    def partial_bytes(self) -> int:
        return self.outputs * self.slice_pitch * FLOAT32.size


class Plan(NamedTuple):
    exchange: Exchange
    chunks: int
    units: int  # a block's hidden units
    rows: int  # a block's rows
    blocks: int  # that share out a row's units
    threads: int
    sets: int  # of weights, which take turns in the registers
    tilings: tuple[Tiling, ...]
    groups: int  # of rows, in one launch
    chains: int  # in one launch
    waves: int  # how many times over the GPU is filled

    @property
    def tiles(self) -> Tiles:
        return Tiles(self.exchange, self.chunks, self.sets > 1)

    def shared_offsets(self) -> list[int]:
        """Where each product's vectors and then its partial sums begin; last, the total."""
        offsets = [_MAILBOX_BYTES]
        for tiling in self.tilings:
            for size in _row_bytes(self.exchange, tiling):
                offsets.append(offsets[-1] + self.rows * size)
        return offsets


def candidates(problem: LayerProblem, batch: int, limits: Limits) -> Iterator[Plan]:
    """The plans that fit the chip. A launch of a GRID plan is always resident all at once."""
    for tiles in tile_choices(problem.equations):
        for units in _unit_choices(problem, tiles.exchange, limits):
            if plan := _plan(problem, batch, limits, tiles, units):
                yield plan


def _unit_choices(problem: LayerProblem, exchange: Exchange, limits: Limits) -> list[int]:
    width = problem.width
    if exchange is Exchange.BLOCK:
        return [width]
    if exchange is Exchange.CLUSTER:
        most, multiple = len(limits.clusters) + 1, problem.per_chunk
        if width % multiple:
            return []
    else:
        most, multiple = limits.multiprocessors if limits.cooperative else 0, 1
    shares = {round_up(pieces(width, blocks), multiple) for blocks in range(2, most + 1)}
    return sorted(units for units in shares if units < width)


def _plan(
    problem: LayerProblem, batch: int, limits: Limits, tiles: Tiles, units: int
) -> Plan | None:
    exchange, chunks, streamed = tiles
    max_threads, blocks = MAX_THREADS[chunks], pieces(problem.width, units)
    tilings = tuple(_tiling(problem, matrix, chunks, units) for matrix in problem.matrices)
    tile_threads = sum(round_up(tiling.threads, WARP) for tiling in tilings)
    row_bytes = sum(sum(_row_bytes(exchange, tiling)) for tiling in tilings)
    max_rows = min(max_threads // units, (limits.shared_bytes - _MAILBOX_BYTES) // row_bytes)
    in_cluster = exchange is Exchange.CLUSTER
    resident = limits.clusters[blocks - 2] if in_cluster else limits.multiprocessors // blocks
    sets = pieces(tile_threads, max_threads)
    if (sets > 1) != streamed or sets > _MOST_SETS or not max_rows or not resident:
        return None

    together = min(problem.chains, resident)
    groups = resident // together
    rows = pieces(batch, pieces(batch, groups * max_rows) * groups)
    needed = pieces(batch, rows)
    waves = pieces(needed, groups) * pieces(problem.chains, together)
    site_threads = round_up(rows * units, WARP)
    threads = min(max_threads, tile_threads + site_threads)  # sites get their own warps if they can
    if exchange is Exchange.GRID:
        gathered = rows * max(map(problem.pitch, problem.matrices)) // problem.per_chunk
        threads = max(threads, min(max_threads, gathered))
    else:  # these groups wait for no others, so one launch takes them all, in turns
        groups, together = 2**16 - 1, problem.chains
    threads, groups = round_up(threads, WARP), min(groups, needed)
    return Plan(
        exchange, chunks, units, rows, blocks, threads, sets, tilings, groups, together, waves
    )


def _tiling(problem: LayerProblem, matrix: Matrix, chunks: int, units: int) -> Tiling:
    """The sizes that ScalarTile and TensorTile in tiles.cuh assume."""
    if problem.number == FLOAT32:
        bands, slices = round_up(pieces(matrix.gates * units, 4), 2), pieces(matrix.depth, chunks)
        threads, outputs = bands * slices, 4 * bands
        vector_pitch = slices * (chunks + 4) * FLOAT32.size
        read = round_up(slices, 16 if matrix.gates == 1 else 4)
    else:
        bands, slices = pieces(matrix.gates * units, 16), pieces(matrix.depth, 16 * chunks)
        threads, outputs = WARP * bands * slices, 16 * bands
        vector_pitch = slices * 16 * chunks * problem.number.size + 4 * CHUNK_BYTES
        read = round_up(slices, 4)
    # An odd number of chunks puts neighbouring outputs in different banks.
    return Tiling(threads, bands, slices, vector_pitch, outputs, read | 4)


def _row_bytes(exchange: Exchange, tiling: Tiling) -> tuple[int, int]:
    buffers = 2 if exchange is Exchange.CLUSTER else 1
    return buffers * tiling.vector_pitch, tiling.partial_bytes
