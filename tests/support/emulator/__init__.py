"""A very small GPU on the CPU, which runs the real kernel source under the real launch plans.

It exists to make a fault in indexing or synchronisation fail without a GPU, and times nothing.
"""

import ctypes
import hashlib
import math
import shutil
import subprocess
import tempfile
import weakref
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import ml_dtypes  # noqa: F401  (gives NumPy bfloat16)
import numpy as np

from rnnops.cache import cached_file
from rnnops.cells import HEADER_DIRECTORY
from rnnops.cuda import CUDA
from rnnops.cuda.arguments import FORMATS
from rnnops.cuda.build import SOURCE_DIRECTORY
from rnnops.cuda.layer import CudaKernel, Planner
from rnnops.cuda.plan import Limits

HERE = Path(__file__).parent
GUARD_BYTES = 256
POISON = 0x7FFF  # NaN in every format, and not the pattern that marks a number as absent


class Card(NamedTuple):
    arch: int
    limits: Limits


# So small that modest sizes need several launches, or weights that take turns in the registers.
TINY = Card(90, Limits(6, 48 << 10, 1 << 20, cooperative=True, clusters=(3, 2, 1)))
T4 = Card(75, Limits(40, 64 << 10, 4 << 20, cooperative=True, clusters=()))


class KernelFault(AssertionError):
    pass


@cache
def _sources(edit):
    """The kernels, with this folder's intrinsics. `edit` is (file, old text, new text) or None."""
    directories = (HEADER_DIRECTORY, SOURCE_DIRECTORY, HERE)
    paths = [path for each in directories for path in sorted(each.glob("*.[ch]*"))]
    sources = {path.name: path.read_text() for path in paths}
    if edit:
        name, old, new = edit
        assert old in sources[name], f"{name} no longer holds {old!r}"
        sources[name] = sources[name].replace(old, new)
    return sources


def _build(source, flags, sources):
    flags = ["-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", "-w", *flags]

    def compile_into(draft):
        with tempfile.TemporaryDirectory() as folder:
            for name, text in sources.items():
                Path(folder, name).write_text(text)
            command = [shutil.which("c++"), *flags, "-I.", source, "-o", draft]
            subprocess.run(command, cwd=folder, check=True)

    digest = hashlib.sha256(repr((source, flags, sources)).encode()).hexdigest()[:24]
    return str(cached_file(f"emulated-{digest}.so", compile_into))


@cache
def _machine():
    launch = ctypes.CDLL(_build("threads.cpp", ["-O2"], _sources(None)), ctypes.RTLD_GLOBAL).launch
    launch.restype = ctypes.c_char_p
    return launch


@cache
def _kernel(variant, arch, edit):
    _machine()
    flags = [f'-DRNNOPS_SOURCE="{variant.source}"', f"-DRNNOPS_ENTRY={variant.entry}"]
    flags += [f"-DRNNOPS_ARCH={arch}"]
    flags += ["-fvisibility-inlines-hidden", "-Wl,-Bsymbolic"]
    flags += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]  # a GPU faults too
    sources = _sources(edit) | variant.generated()
    return ctypes.CDLL(_build("entry.cpp", [*flags, *variant.definitions()], sources))


def _matrix(address, shape, pitch, number):
    size = ((shape[0] - 1) * pitch + shape[1]) * number.size
    memory = (ctypes.c_char * size).from_address(address)
    return np.ndarray(shape, number.name, memory, strides=(pitch * number.size, number.size))


class EmulatedDevice:
    """Fresh memory holds NaN, and lies between guards that are checked after every launch."""

    def __init__(self, card=TINY, edit=None):
        (self._arch, self.limits), self.launches, self._edit = card, [], edit
        self.xp = SimpleNamespace(
            empty=self._empty,
            zeros=np.zeros,
            asarray=np.asarray,
            ascontiguousarray=np.ascontiguousarray,
        )
        self.allocations = weakref.WeakValueDictionary()

    def address(self, array):
        assert array.flags.c_contiguous
        return array.ctypes.data

    def stream(self):
        return 0

    def allocate(self, size):
        memory = self._empty((size,), np.uint8)
        return SimpleNamespace(ptr=self.address(memory), memory=memory)

    def make_room(self, width, size):
        pass

    def set_all_bits(self, address, size):
        ctypes.memset(address, 0xFF, size)
        self._check_guards()

    @np.errstate(all="ignore")
    def multiply(self, sizes, left, right, number, target, target_number):
        def read(operand, shape):
            address, pitch, transposed = operand
            stored = _matrix(address, shape[::-1] if transposed else shape, pitch, number)
            assert pitch >= stored.shape[1]
            return (stored.T if transposed else stored).astype(np.float32)

        m, n, k = sizes
        _matrix(target, (m, n), n, target_number)[...] = read(left, (m, k)) @ read(right, (k, n))
        self._check_guards()

    def launcher(self, launch):
        kernel = _kernel(launch.variant, self._arch, self._edit)
        assert launch.threads <= ctypes.c_int.in_dll(kernel, "thread_limit").value
        assert launch.shared_bytes <= self.limits.shared_bytes

        def run(grid, *arguments):
            assert sum(map(ctypes.sizeof, arguments)) == kernel.argument_bytes()
            together = math.prod(grid) if launch.cooperative else launch.cluster
            assert together <= self.limits.multiprocessors, "the blocks cannot all be resident"
            assert launch.cluster in (1, grid[0])
            assert launch.cluster <= 1 + len(self.limits.clusters)
            self.launches.append((launch, grid))
            parameters = (ctypes.c_void_p * 2)(*map(ctypes.addressof, arguments))
            sizes = (*grid, launch.threads, launch.shared_bytes, together)
            if fault := _machine()(kernel.entry, parameters, *sizes):
                raise KernelFault(f"{launch.variant}: {fault.decode()}")
            self._check_guards()

        return run

    def _empty(self, shape, dtype):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = np.full(size // 2 + GUARD_BYTES, POISON, np.uint16)
        self.allocations[id(memory)] = memory
        return np.ndarray(shape, dtype, memory, GUARD_BYTES)

    def _check_guards(self):
        for memory in list(self.allocations.values()):
            guards = memory[: GUARD_BYTES // 2], memory[-GUARD_BYTES // 2 :]
            if any((guard != POISON).any() for guard in guards):
                raise KernelFault("a write outside an array")


@dataclass(frozen=True)
class Emulated:
    """The `cuda` implementation on an emulated device, with plans chosen by `planner`."""

    emulator: EmulatedDevice
    planner: Planner
    name = "cuda-emulated"
    extended = CUDA.extended
    unsupported = CUDA.unsupported

    def prepare(self, rnn, precision, threads):
        weights = rnn.map_weights(lambda array: np.ascontiguousarray(array, np.float32))
        return CudaKernel(self.emulator, weights, FORMATS[precision], self.planner)
