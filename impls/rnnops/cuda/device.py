"""What the layers need from a GPU. gpu.py provides it through CuPy."""

from collections.abc import Callable
from ctypes import Structure
from types import ModuleType
from typing import NamedTuple, Protocol, TypeAlias

from rnnops.arrays import Array
from rnnops.cuda.arguments import Format
from rnnops.cuda.plan import Limits
from rnnops.cuda.variants import Variant

Grid: TypeAlias = tuple[int, int, int]
# An address, the numbers from one row to the next, and whether the matrix is used transposed.
Operand: TypeAlias = tuple[int, int, bool]

PER_THREAD_STREAM = 2  # CUDA's one handle for a different stream in each thread


class Buffer(Protocol):
    """Device memory that is freed, in stream order, with its last reference."""

    @property
    def ptr(self) -> int: ...


class Launch(NamedTuple):
    """All of a launch but its grid and arguments."""

    variant: Variant
    threads: int
    shared_bytes: int = 0
    cluster: int = 1  # blocks along x
    cooperative: bool = False


class Launcher(Protocol):
    def __call__(self, grid: Grid, *arguments: Structure) -> None: ...


class Device(Protocol):
    """All work goes to the caller's current stream."""

    xp: ModuleType
    limits: Limits
    address: Callable[[Array], int]
    allocate: Callable[[int], Buffer]
    stream: Callable[[], int]
    launcher: Callable[[Launch], Launcher]

    def __hash__(self) -> int: ...

    def make_room(self, width: int, size: int) -> None:
        """Told before a layer takes `size` bytes for sums of this width, and some more."""

    def set_all_bits(self, address: int, size: int) -> None: ...

    def multiply(
        self,
        sizes: tuple[int, int, int],
        left: Operand,
        right: Operand,
        number: Format,
        target: int,
        target_number: Format,
    ) -> None:
        """A dense row-major [m, n] from [m, k] and [k, n], summed in float32. Sizes are m, n, k."""
