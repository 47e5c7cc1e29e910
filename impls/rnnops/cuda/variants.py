"""The kernels: each is a source file, its macros and, for a declared cell, its header."""

from collections.abc import Iterator
from enum import Enum
from itertools import cycle
from typing import NamedTuple

from rnnops.cuda.arguments import FORMATS, Format
from rnnops.cuda.availability import FIRST_ARCH_WITH_BFLOAT16, FIRST_ARCH_WITH_CLUSTERS
from rnnops.cuda.equations import Equations, shipped_equations

# The 16-byte registers of weights that a thread may hold, and the threads that then fit a block.
MAX_THREADS = {4: 640, 8: 512, 16: 384, 32: 256}
SIMPLE_THREADS = 256  # of the kernels that hold no weights
# A cell that keeps more for each site would spill. The larger tile leaves more registers free.
_MOST_WORDS_BESIDE_16_CHUNKS = 11


class Exchange(Enum):
    """How blocks pass vectors round: `Exchange` in exchange.cuh."""

    BLOCK = "block"
    CLUSTER = "cluster"
    GRID = "grid"


class Variant(NamedTuple):
    source: str
    macros: tuple[tuple[str, str], ...]
    header: str = ""  # a declared cell's equations, which pass.cuh includes
    cell: str = ""  # its name, which plays no part in the build

    def __str__(self) -> str:
        macros = dict(self.macros) | {"CELL": self.cell}
        shown = ("PASS", "CELL", "FORM", "NUMBER", "EXCHANGE", "CHUNKS")
        words = [macros[name] for name in shown if macros.get(name)]
        flags = [name.lower() for name in ("STREAMED", "HEADS") if macros.get(name) == "1"]
        return " ".join([self.source, *words, *flags])

    @property
    def entry(self) -> str:
        return f"rnnops_{self.source.removesuffix('.cu')}"

    def definitions(self) -> list[str]:
        return [f"-DRNNOPS_{name}={value}" for name, value in self.macros]

    def generated(self) -> dict[str, str]:
        """The files that it includes besides those of the package, by name."""
        return {"declared.h": self.header} if self.header else {}


class Tiles(NamedTuple):
    """How a persistent kernel holds its weights and shares its vectors."""

    exchange: Exchange
    chunks: int
    streamed: bool = False  # whether several sets of weights take turns in the registers


def tile_choices(equations: Equations) -> list[Tiles]:
    """The kinds that are built.

    The usual cells get many. Others get two that have registers to spare for a longer step, which
    also bounds the time to compile them all.
    """
    if not equations.recurrent:
        return []
    if not equations.usual or equations.heads:
        is_large = equations.carry_words > _MOST_WORDS_BESIDE_16_CHUNKS
        return [Tiles(Exchange.BLOCK, 32 if is_large else 16), Tiles(Exchange.GRID, 32)]
    resident = [Tiles(exchange, chunks) for exchange in Exchange for chunks in (8, 16, 32)]
    return [Tiles(Exchange.BLOCK, 4), *resident, Tiles(Exchange.GRID, 32, streamed=True)]


def _variant(source: str, threads: int = SIMPLE_THREADS, **macros: object) -> Variant:
    macros["MAX_THREADS"] = threads
    return Variant(source, tuple((name, str(value)) for name, value in macros.items()))


def _pass(
    source: str, threads: int, equations: Equations, backward: bool, number: Format, **own: object
) -> Variant:
    return _variant(
        source,
        threads,
        PASS="Backward" if backward else "Forward",
        CELL=equations.struct,
        DECLARED=int(bool(equations.header)),
        FORM=equations.form.value,
        HEADS=int(equations.heads),
        NUMBER=number.struct,
        **own,
    )._replace(header=equations.header, cell=equations.name)


def persistent(equations: Equations, backward: bool, number: Format, tiles: Tiles) -> Variant:
    own = {
        "EXCHANGE": tiles.exchange.value,
        "CHUNKS": tiles.chunks,
        "STREAMED": int(tiles.streamed),
    }
    return _pass("persistent.cu", MAX_THREADS[tiles.chunks], equations, backward, number, **own)


def simple(equations: Equations, backward: bool, number: Format) -> Variant:
    """The pass that holds no weights: one round of a step, or all steps if there is no product."""
    if not equations.recurrent:
        return _pass("scan.cu", SIMPLE_THREADS, equations, backward, number)
    words = equations.carry_words
    return _pass("stepwise.cu", SIMPLE_THREADS, equations, backward, number, CARRY_WORDS=words)


def pack(number: Format) -> Variant:
    return _variant("pack.cu", max(MAX_THREADS.values()), NUMBER=number.struct)


CONVERT = _variant("convert.cu")
SHARE = _variant("share.cu")
SUM_ROWS = _variant("sum_rows.cu")


def passes(equations: Equations, backward: bool, number: Format, arch: int) -> list[Variant]:
    choices = tile_choices(equations)
    return [simple(equations, backward, number)] + [
        persistent(equations, backward, number, tiles)
        for tiles in choices
        if arch >= FIRST_ARCH_WITH_CLUSTERS or tiles.exchange is not Exchange.CLUSTER
    ]


def formats_of(arch: int) -> list[Format]:
    lacking = "bfloat16" if arch < FIRST_ARCH_WITH_BFLOAT16 else None
    return [number for name, number in FORMATS.items() if name != lacking]


def all_variants(arch: int) -> Iterator[Variant]:
    """What `rnnbench build cuda` compiles. Any other kernel is compiled when it is first used.

    A declared cell shares all but its equations with the others, so its passes take the formats
    in turn.
    """
    formats = formats_of(arch)
    yield from (CONVERT, SHARE, SUM_ROWS, *map(pack, formats))
    turns = cycle(formats)
    for equations in shipped_equations():
        for backward in (False, True) if equations.differentiable else (False,):
            for number in [next(turns)] if equations.header else formats:
                yield from passes(equations, backward, number, arch)
