"""How a call's work is cut up and shared among threads, by rules about caches and registers.

No choice here changes a forward result. Times are rough, in processor cycles; only their ratios
matter.
"""

import struct
from functools import lru_cache
from math import ceil, sqrt
from typing import NamedTuple

_FMAS_PER_CYCLE = 2
_L2_BYTES_PER_CYCLE = 58
_L3_BYTES_PER_CYCLE = 28
# These and the costs of meeting are for cores that share no cache, so help rarely hurts.
_PASSED_BYTES_PER_CYCLE = 1  # from one core to another
_BROADCAST_BYTES_PER_CYCLE = 8  # the same, of a state that is asked for all at once
_USABLE_L2 = 0.6  # pages fall on a cache's sets unevenly, so it overflows before it is full
_BARRIER_CYCLES = 2000
_SHARED_LINE_CYCLES = 2000
_STATE_LINE_CYCLES = 115
_INPUT_LINE_CYCLES = 10
_OUTPUT_ROW_CYCLES = 85
_STEP_CYCLES = 100
_ROW_CYCLES = 24
_LINE_FLOATS = 16
_HANDOVER_CYCLES = 11_000  # to bring one more thread into a job, and to see it out
_WAKING_CYCLES = 200_000  # work that only just gains from a thread that was asleep
_PIECE_CYCLES = 20_000  # the least work that is worth stealing
_MOST_PIECES = 4
_CHUNK_ENTRIES = 360  # rows times steps: enough to repay a pass over weights that are far away
_ENTRIES_PER_L2 = 160  # in training, for each L2 that the weights would fill
_TILE_ROWS = 6
_TILE_STRIPS = 4
_SCANNED_BLOCKS = 8  # the fewest in a piece: shorter runs of y and of the tape stream badly
_PACKING_BYTES_PER_THREAD = 1 << 17


class LayerShape(NamedTuple):
    """A layer, and the machine that it runs on. Sizes are those of one head."""

    inputs: int
    hidden: int
    projection: int
    directions: int
    gates: int
    two_rounds: bool  # a step has two products in a row
    lanes: int
    l2_bytes: int
    threads: int
    per_word: int = 1  # weights in 32 bits
    layers: int = 1  # of the stack, whose weights take turns in the caches
    heads: int = 1
    recurrent: bool = True
    multiplies_input: bool = True  # or else x is that product already
    operations: int = 54  # as in `Traits`, by default an LSTM's; each takes a vector about a cycle
    multiplications: int = 1  # the instructions that a word of weights takes

    @property
    def width(self) -> int:
        return self.projection or self.hidden

    @property
    def blocks(self) -> int:
        return ceil(self.hidden / self.lanes)

    @property
    def tail(self) -> int:
        """The room for each gate of the last block in a product.

        Without padding, the strips cannot be bundled, so it goes only where that saves enough.
        """
        tight = ceil(self.gates * self.hidden / self.lanes)
        saves = tight < 0.93 * self.gates * self.blocks
        return self.hidden % self.lanes if saves else self.lanes

    @property
    def input_bytes(self) -> int:
        """The packed input weights of one head of one direction."""
        columns = self.gates * ((self.blocks - 1) * self.lanes + self.tail)
        return 4 * columns * self.inputs * self.multiplies_input // self.per_word

    @property
    def recurrent_bytes(self) -> int:
        depth = self.gates * self.width * self.recurrent + self.projection
        return 4 * self.lanes * self.blocks * depth // self.per_word

    @property
    def weight_bytes(self) -> int:
        return self.input_bytes + self.recurrent_bytes

    def stays_in_l2(self, shares: int = 1) -> bool:
        return self.weight_bytes / shares < _USABLE_L2 * self.l2_bytes


class Plan(NamedTuple):
    """`Plan` in chain.h."""

    steps: int
    batch: int
    threads: int
    groups: int  # of rows; each runs on its own in each direction, with no barrier between them
    shares: int  # threads that split a head's units, and meet after every step if it is recurrent
    pieces: int  # to a share: the unit of stealing
    chunk: int  # steps whose input product, or whose weight gradients, are computed at once
    fed: bool = False  # the first share takes whole steps, and the others the input product
    near: bool = False  # a thread's recurrent weights stay in L2
    brief: bool = False  # too short to repay waking a thread
    turns: int = 1  # heads that the same threads take one after another; it divides their number

    def __bytes__(self) -> bytes:
        return struct.pack(f"{len(self)}q", *self)


class Packing(NamedTuple):
    threads: int
    copies: int  # of each direction's weights


class _Division(NamedTuple):
    threads: int
    groups: int
    shares: int
    fed: bool = False
    bands: int = 1  # of heads, which run side by side


_ALONE = _Division(1, 1, 1)


@lru_cache(maxsize=1024)
def plan_packing(shape: LayerShape, groups: int = 1) -> Packing:
    """Groups get copies of large weights: packing costs less than fetching from another core."""
    copies = 1 if shape.stays_in_l2() else groups
    size = copies * shape.directions * shape.heads * shape.weight_bytes
    return Packing(max(1, min(shape.threads, size // _PACKING_BYTES_PER_THREAD)), copies)


def repays_packing(shape: LayerShape, steps: int, batch: int) -> bool:
    """Packing costs by the weight. Doing without costs a sum across a vector for each output of
    each entry, so the longer the rows of weights are, the more entries it takes."""
    depths = [shape.inputs] * shape.multiplies_input + [shape.width] * shape.recurrent
    return shape.per_word > 1 or steps * batch * shape.lanes * len(depths) > sum(depths)


@lru_cache(maxsize=1024)
def plan_inference(shape: LayerShape, steps: int, batch: int) -> Plan:
    division = _best_division(shape, steps, batch, training=False)
    brief = _cycles(shape, steps, batch, _ALONE, training=False) < _WAKING_CYCLES
    return _forward_plan(shape, steps, batch, division, _CHUNK_ENTRIES)._replace(brief=brief)


@lru_cache(maxsize=1024)
def plan_training(shape: LayerShape, steps: int, batch: int) -> tuple[Plan, Plan]:
    """The forward and the backward plan. They have the same groups, as they share a tape."""
    division = _best_division(shape, steps, batch, training=True)
    rows = ceil(batch / division.groups)
    # Going back, a block is one strip of the product and not one for each gate.
    pieces = _pieces(shape, rows, division.shares, least_blocks=2 * _TILE_STRIPS)
    # The further away the weights and their gradients lie, the more entries a pass has to serve.
    entries = ceil(_ENTRIES_PER_L2 * shape.weight_bytes / shape.l2_bytes)
    entries = min(max(entries, _ENTRIES_PER_L2 // 2), _CHUNK_ENTRIES)
    chunk, turns = _even_chunk(steps, ceil(entries / rows)), shape.heads // division.bands
    back = Plan(
        steps, batch, division.threads, division.groups, division.shares, pieces, chunk, turns=turns
    )
    return _forward_plan(shape, steps, batch, division, entries), back


def _forward_plan(
    shape: LayerShape, steps: int, batch: int, division: _Division, entries: int
) -> Plan:
    threads, groups, shares, fed, bands = division
    rows, sharers = ceil(batch / groups), 1 if fed else shares
    if fed:
        pieces, chunk = 1, _fed_chunk(shape, steps, rows)
    else:
        pieces = _pieces(shape, rows, shares, ceil(2 * _TILE_STRIPS / shape.gates))
        # Weights that stay in L2 need only enough rows to fill tiles. Others come once a chunk.
        chunk = ceil((8 * _TILE_ROWS if shape.stays_in_l2(shares) else entries) / rows)
    if not shape.multiplies_input:  # x is only copied, and a long copy would push weights out
        chunk = ceil(_TILE_ROWS / rows)
    if not shape.recurrent:
        pieces = _scanned_pieces(shape, rows * min(chunk, steps), shares)
    near = shape.recurrent_bytes / sharers <= shape.l2_bytes
    chunk = _even_chunk(steps, chunk)
    return Plan(
        steps, batch, threads, groups, shares, pieces, chunk, fed, near, turns=shape.heads // bands
    )


def _scanned_pieces(shape: LayerShape, entries: int, shares: int) -> int:
    """With no recurrence, the cell reads a piece of the input product while that is in cache."""
    blocks = shape.blocks // shares
    product_bytes = 4 * entries * shape.gates * blocks * shape.lanes
    return max(1, min(blocks // _SCANNED_BLOCKS, ceil(4 * product_bytes / shape.l2_bytes)))


def _fed_chunk(shape: LayerShape, steps: int, rows: int) -> int:
    """Nothing overlaps the first chunk's input product, and each later chunk costs a barrier."""
    entry = _product_cycles(shape, _TILE_ROWS, shape.input_bytes) / _TILE_ROWS
    entries = sqrt(steps * rows * _BARRIER_CYCLES / (entry + _row_cycles(shape, shape.inputs)))
    return ceil(min(max(entries, _TILE_ROWS), _CHUNK_ENTRIES) / rows)


def _even_chunk(steps: int, longest: int) -> int:
    return ceil(steps / ceil(steps / longest))


def _pieces(shape: LayerShape, rows: int, shares: int, least_blocks: int) -> int:
    if shares == 1:
        return 1
    cycles = _product_cycles(shape, rows, shape.recurrent_bytes / shares)
    return max(
        1, min(_MOST_PIECES, shape.blocks // shares // least_blocks, int(cycles / _PIECE_CYCLES))
    )


def _best_division(shape: LayerShape, steps: int, batch: int, training: bool) -> _Division:
    """The steps are rounded, since sequences of ever new lengths should not each cost a search."""
    spare_bits = max(0, steps.bit_length() - 2)
    return _search(shape, steps >> spare_bits << spare_bits, batch, training)


@lru_cache(maxsize=1024)
def _search(shape: LayerShape, steps: int, batch: int, training: bool) -> _Division:
    most_groups = batch
    if training:  # each further group needs gradients of its own: at most half a tape of them
        tape_bytes = 4 * steps * batch * shape.hidden * (shape.gates + 2)
        spare_bytes = max(tape_bytes // 2, shape.l2_bytes // shape.heads)
        most_groups = min(batch, 1 + spare_bytes // max(shape.weight_bytes, 1))
    choices = [_ALONE]
    # More bands than threads serve where the threads do not divide the heads.
    most_bands = min(shape.heads, _MOST_PIECES * shape.threads)
    for bands in (each for each in range(1, most_bands + 1) if shape.heads % each == 0):
        to_a_group = shape.directions * bands
        for shares in range(1, min(shape.threads, shape.blocks) + 1):
            teams = shape.threads // shares
            while teams:
                groups = min(most_groups, ceil(teams / to_a_group))
                threads = shares * min(teams, groups * to_a_group)
                choices.append(_Division(threads, groups, shares, bands=bands))
                teams //= 2
    has_two_products = shape.recurrent and shape.multiplies_input
    if has_two_products and not training and shape.threads >= 2 * shape.directions:
        choices.append(_Division(2 * shape.directions, 1, 2, fed=True))
    return min(choices, key=lambda each: _cycles(shape, steps, batch, each, training))


def _cycles(
    shape: LayerShape, steps: int, batch: int, division: _Division, training: bool
) -> float:
    """How long the busiest thread takes."""
    threads, groups, shares, fed, bands = division
    heads = shape.heads // bands
    rows, part = ceil(batch / groups), 1 if fed else ceil(shape.blocks / shares) / shape.blocks
    cells = shape.operations * part * shape.blocks * rows
    w_ih, w_hh = part * shape.input_bytes, part * shape.recurrent_bytes
    others = (shape.layers * heads - 1) * (w_ih + w_hh)
    recurrence = steps * (
        _product_cycles(shape, rows, w_hh, (w_ih + others) / steps) + cells + _STEP_CYCLES
    )
    recurrence += steps * rows * _row_cycles(shape, shape.width)
    inputs = _product_cycles(shape, steps * rows, w_ih, w_hh + others)
    inputs += steps * rows * _row_cycles(shape, shape.inputs)
    chain = (inputs + recurrence) * (3 if training else 1)
    if fed:
        chunks = ceil(steps / _fed_chunk(shape, steps, rows))
        passed = steps * rows * 4 * shape.lanes * shape.gates * shape.blocks
        overlapped = max(inputs, recurrence, passed / _PASSED_BYTES_PER_CYCLE)
        chain = (chain + (chunks - 1) * overlapped) / chunks + chunks * _BARRIER_CYCLES
    elif shares > 1 and not shape.recurrent:  # they meet only on the way back, twice a chunk
        chain += (
            steps * rows * (_OUTPUT_ROW_CYCLES + training * 4 * _BARRIER_CYCLES / _ENTRIES_PER_L2)
        )
    elif shares > 1:
        exchange = _BARRIER_CYCLES + 4 * rows * shape.width / _BROADCAST_BYTES_PER_CYCLE
        chain += (steps * (1 + shape.two_rounds) - 1) * exchange * (1 + training)
    if groups > 1:  # their rows of y meet in a line, for which a short step has to wait
        chain = max(chain, steps * _SHARED_LINE_CYCLES)
    if training and groups > 1:  # the groups' gradients are added up
        chain += 3 * shape.weight_bytes / _L3_BYTES_PER_CYCLE
    if bands > 1:  # they too meet in lines of y, and in training their dx are added up
        added = training * 12 * shape.inputs * shape.multiplies_input / _L3_BYTES_PER_CYCLE
        chain += steps * rows * (_OUTPUT_ROW_CYCLES + added) / heads
    turns = heads * ceil(groups * shape.directions * bands / (threads // shares))
    return turns * chain + (_helping_cycles(shape, steps, rows, threads) if threads > 1 else 0)


def _helping_cycles(shape: LayerShape, steps: int, rows: int, threads: int) -> float:
    """A helper waits for its first states, and the caller for its last."""
    lines = rows * ceil(shape.width / _LINE_FLOATS) * _STATE_LINE_CYCLES
    lines += rows * ceil(shape.inputs / _LINE_FLOATS) * _INPUT_LINE_CYCLES
    if shape.directions == 2:  # both write to the lines at the ends of each row of y
        lines += steps * rows * _OUTPUT_ROW_CYCLES
    return _HANDOVER_CYCLES * sqrt(threads - 1) + lines


def _row_cycles(shape: LayerShape, floats: int) -> float:
    """What a row of an operand costs each thread that uses it: its addresses, and its narrowing."""
    return shape.per_word * (_ROW_CYCLES + (shape.per_word > 1) * floats / shape.lanes)


def _product_cycles(shape: LayerShape, rows: int, weight_bytes: float, beside: float = 0) -> float:
    """The first tile of rows waits for the weights, and the others only compute.

    `beside` is the bytes of other weights that pass through L2 between two such products.
    """
    if not weight_bytes:
        return 0
    per_row = shape.multiplications * weight_bytes / (4 * shape.lanes) / _FMAS_PER_CYCLE
    near = weight_bytes * min(1, _USABLE_L2 * shape.l2_bytes / (weight_bytes + beside))
    fetch = near / _L2_BYTES_PER_CYCLE + (weight_bytes - near) / _L3_BYTES_PER_CYCLE
    first = min(rows, _TILE_ROWS)
    return max(fetch, first * per_row) + (rows - first) * per_row + 0.1 * fetch
