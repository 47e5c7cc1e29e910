"""The finite set of kernels: each is a source file and the macros that specialise it."""

from collections.abc import Iterator
from enum import Enum
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from rnnops.cells import is_usual
from rnnops.cuda.arguments import CARRY_WORDS, FORMATS, Format
from rnnops.options import Cell, DarknetCell, GRUCell, LSTMCell, VanillaCell, why_no_gradient

# The 16-byte registers of weights that a thread may hold, and the threads that then fit a block.
MAX_THREADS = {4: 640, 8: 512, 16: 384, 32: 256}
SIMPLE_THREADS = 256  # of the kernels that hold no weights


class Form(Enum):
    """How a step is cut into rounds: `Form` in site.cuh."""

    SINGLE = "single"
    RESET_BEFORE = "reset_before"
    PROJECTED = "projected"


class Exchange(Enum):
    """How blocks pass vectors round: `Exchange` in exchange.cuh."""

    BLOCK = "block"
    CLUSTER = "cluster"
    GRID = "grid"


class Equations(NamedTuple):
    """The C++ cell that computes a layer."""

    struct: str
    form: Form
    usual: bool


class Variant(NamedTuple):
    source: str
    macros: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        shown = ("PASS", "CELL", "FORM", "NUMBER", "EXCHANGE", "CHUNKS")
        words = [value for name, value in self.macros if name in shown]
        return " ".join(
            [self.source, *words, *["streamed"] * (("STREAMED", "true") in self.macros)]
        )

    @property
    def entry(self) -> str:
        return f"rnnops_{self.source.removesuffix('.cu')}"

    def definitions(self) -> list[str]:
        return [f"-DRNNOPS_{name}={value}" for name, value in self.macros]


@lru_cache(maxsize=256)
def equations_for(cells: tuple[Cell, ...], peepholes: bool, projection: bool) -> Equations:
    """Only steps of one round are short enough to gain from a build for the usual options."""
    cell = cells[0]
    reset_before = isinstance(cell, GRUCell) and not cell.reset_after
    form = Form.PROJECTED if projection else Form.RESET_BEFORE if reset_before else Form.SINGLE
    usual = form is Form.SINGLE and all(is_usual(each, peepholes) for each in cells)
    struct = {
        "vanilla": "Vanilla<RNNOPS_USUAL>",
        "lstm": "Lstm<RNNOPS_USUAL>",
        "gru": f"Gru<RNNOPS_USUAL,{int(not reset_before)}>",
        "darknet": "Darknet",
    }[cell.name]
    return Equations(struct.replace("RNNOPS_USUAL", str(int(usual))), form, usual)


class Tiles(NamedTuple):
    """How a persistent kernel holds its weights and shares its vectors."""

    exchange: Exchange
    chunks: int
    streamed: bool = False  # whether several sets of weights take turns in the registers


def tile_choices(equations: Equations) -> list[Tiles]:
    """The kinds that are built. Rare options get few, to bound the time to compile them all."""
    if not equations.usual:
        return [Tiles(Exchange.BLOCK, 16), Tiles(Exchange.GRID, 32)]
    resident = [Tiles(exchange, chunks) for exchange in Exchange for chunks in (8, 16, 32)]
    return [Tiles(Exchange.BLOCK, 4), *resident, Tiles(Exchange.GRID, 32, streamed=True)]


def _variant(source: str, threads: int = SIMPLE_THREADS, **macros: object) -> Variant:
    macros["MAX_THREADS"] = threads
    return Variant(source, tuple((name, str(value)) for name, value in macros.items()))


def _pass_macros(equations: Equations, backward: bool, number: Format) -> dict[str, str]:
    return {
        "PASS": "Backward" if backward else "Forward",
        "CELL": equations.struct,
        "FORM": equations.form.value,
        "USUAL": str(int(equations.usual)),
        "NUMBER": number.struct,
    }


def persistent(equations: Equations, backward: bool, number: Format, tiles: Tiles) -> Variant:
    return _variant(
        "persistent.cu",
        MAX_THREADS[tiles.chunks],
        **_pass_macros(equations, backward, number),
        EXCHANGE=tiles.exchange.value,
        CHUNKS=tiles.chunks,
        STREAMED=str(tiles.streamed).lower(),
    )


def stepwise(equations: Equations, backward: bool, number: Format) -> Variant:
    macros = _pass_macros(equations, backward, number)
    return _variant("stepwise.cu", SIMPLE_THREADS, **macros, CARRY_WORDS=CARRY_WORDS)


def pack(number: Format) -> Variant:
    return _variant("pack.cu", max(MAX_THREADS.values()), NUMBER=number.struct)


CONVERT = _variant("convert.cu")
SUM_ROWS = _variant("sum_rows.cu")


def all_variants(clusters: bool) -> Iterator[Variant]:
    yield from (CONVERT, SUM_ROWS, *map(pack, FORMATS.values()))
    layers: list[tuple[Cell, bool]] = [(DarknetCell(), False), (LSTMCell(), True)]
    layers.append((GRUCell(reset_after=False), False))
    layers += [
        (kind(clip=clip), False) for kind in (VanillaCell, LSTMCell, GRUCell) for clip in (None, 1)
    ]
    for (cell, projection), backward, number in product(layers, (False, True), FORMATS.values()):
        if backward and why_no_gradient(cell):
            continue
        equations = equations_for((cell,), False, projection)
        yield stepwise(equations, backward, number)
        for tiles in tile_choices(equations):
            if clusters or tiles.exchange is not Exchange.CLUSTER:
                yield persistent(equations, backward, number, tiles)
