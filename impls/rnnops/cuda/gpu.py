"""A real GPU, through CuPy.

Launches and products go to CuPy's thin driver and cuBLAS wrappers, since its `RawKernel` and `@`
take longer on the host than a small recurrence does on the device.
"""

import threading
import weakref
from collections.abc import Callable
from ctypes import Structure, addressof, c_float, c_void_p
from functools import cache
from operator import attrgetter
from types import ModuleType
from typing import Any

import cupy
from cuda.bindings import driver as bindings
from cupy.cuda import cublas, driver, runtime

from rnnops.arrays import Array
from rnnops.cuda import variants
from rnnops.cuda.arguments import Format
from rnnops.cuda.availability import FIRST_ARCH_WITH_CLUSTERS, driver_version, old_driver
from rnnops.cuda.build import build, nvrtc_version
from rnnops.cuda.device import Buffer, Grid, Launch, Launcher, Operand
from rnnops.cuda.plan import Limits
from rnnops.errors import UnavailableError

_LARGEST_CLUSTER = 16
_IDLE_BYTES, _IDLE_CALLS = 256 << 20, 8  # the pool may keep this much, or this many calls' sums
_UNREADABLE_CODE = ("CUDA_ERROR_INVALID_IMAGE", "CUDA_ERROR_NO_BINARY_FOR_GPU")
_Attribute = bindings.CUfunction_attribute
_Parameters = c_void_p * 2

# From library_types.h and cublas_api.h. CUBLAS_COMPUTE_32F never takes TF32, and the math mode
# keeps the partial sums of a 16-bit result in float32.
_DATA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}
_COMPUTE_32F, _DEFAULT_ALGORITHM, _DISALLOW_REDUCED_PRECISION_REDUCTION = 68, -1, 16
_SCALARS = c_float(1), c_float(0)
_ONE, _ZERO = map(addressof, _SCALARS)


class _Blas:
    """One thread's cuBLAS handle: our own, so that no other library's settings reach our products.

    A thread that ends passes it on. Destroying it could come after CUDA has shut down.
    """

    def __init__(self, spare: list[int]) -> None:
        try:
            self.handle = spare.pop()
        except IndexError:
            self.handle = cublas.create()
            cublas.setMathMode(self.handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)
        weakref.finalize(self, spare.append, self.handle)


class _PerThread(threading.local):
    blas: _Blas | None = None


class Gpu:
    """The `Device` for one GPU, which must be the current one whenever it is used."""

    def __init__(self, index: int) -> None:
        self.xp: ModuleType = cupy
        self.address: Callable[[Array], int] = attrgetter("data.ptr")
        self.allocate: Callable[[int], Buffer] = cupy.cuda.alloc
        self.stream: Callable[[], int] = lambda: cupy.cuda.get_current_stream(index).ptr
        self._per_thread = _PerThread()
        self._spare_handles: list[int] = []
        self._largest: dict[int, int] = {}
        self._function = cache(self._load)
        self.launcher: Callable[[Launch], Launcher] = cache(self._launcher)
        device = cupy.cuda.Device(index)
        self._arch, attributes = int(device.compute_capability), device.attributes
        self._shared_bytes = attributes["MaxSharedMemoryPerBlockOptin"]
        largest = _LARGEST_CLUSTER if self._arch >= FIRST_ARCH_WITH_CLUSTERS else 1
        self.limits = Limits(
            attributes["MultiProcessorCount"],
            self._shared_bytes,
            attributes["L2CacheSize"],
            bool(attributes["CooperativeLaunch"]),
            tuple(map(self._resident_clusters, range(2, largest + 1))),
        )

    def make_room(self, width: int, size: int) -> None:
        """Ever longer calls would fill CuPy's pool with blocks too small for the next.

        CuPy frees them only when it runs short itself, and by then PyTorch may have.
        """
        if size > self._largest.get(width, 0):
            self._largest[width], pool = size, cupy.get_default_memory_pool()
            if pool.free_bytes() > max(_IDLE_BYTES, _IDLE_CALLS * size):
                pool.free_all_blocks()

    def set_all_bits(self, address: int, size: int) -> None:
        runtime.memsetAsync(address, 0xFF, size, self.stream())

    def multiply(
        self,
        sizes: tuple[int, int, int],
        left: Operand,
        right: Operand,
        number: Format,
        target: int,
        target_number: Format,
    ) -> None:
        blas = self._per_thread.blas
        if blas is None:
            blas = self._per_thread.blas = _Blas(self._spare_handles)
        (m, n, k), kind = sizes, _DATA_TYPES[number.name]
        # cuBLAS is column-major, so it computes the transpose: right times left.
        cublas.gemmEx(
            blas.handle, right[2], left[2], n, m, k,
            _ONE, right[0], kind, right[1], left[0], kind, left[1],
            _ZERO, target, _DATA_TYPES[target_number.name], n, _COMPUTE_32F, _DEFAULT_ALGORITHM,
        )  # fmt: skip

    def _load(self, variant: variants.Variant, cluster: int) -> int:
        """A cluster's size is part of a function's state, so each size loads the module anew."""
        try:
            module = driver.moduleLoadData(build(variant, self._arch).cubin)
        except driver.CUDADriverError as error:
            supported, nvrtc = driver_version(cupy), nvrtc_version()
            if supported < nvrtc and str(error).startswith(_UNREADABLE_CODE):
                raise old_driver(supported, f"NVRTC {nvrtc}") from error
            raise
        function: int = driver.moduleGetFunction(module, variant.entry)
        settings = {"MAX_DYNAMIC_SHARED_SIZE_BYTES": self._shared_bytes}
        if self._arch >= FIRST_ARCH_WITH_CLUSTERS:
            settings["NON_PORTABLE_CLUSTER_SIZE_ALLOWED"] = 1
        if cluster > 1:
            sizes = {"WIDTH": cluster, "HEIGHT": 1, "DEPTH": 1}
            settings |= {f"REQUIRED_CLUSTER_{axis}": size for axis, size in sizes.items()}
        for name, value in settings.items():
            driver.funcSetAttribute(
                function, int(getattr(_Attribute, f"CU_FUNC_ATTRIBUTE_{name}")), value
            )
        return function

    def _resident_clusters(self, size: int) -> int:
        """Asked of a small kernel that takes all shared memory, and so a whole multiprocessor."""
        config: Any = bindings.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = size, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = variants.SIMPLE_THREADS, 1, 1
        config.sharedMemBytes = self._shared_bytes
        function = bindings.CUfunction(self._function(variants.CONVERT, size))
        status, count = bindings.cuOccupancyMaxActiveClusters(function, config)
        return int(count) if status == bindings.CUresult.CUDA_SUCCESS else 0

    def _launcher(self, launch: Launch) -> Launcher:
        function, stream = self._function(launch.variant, launch.cluster), self.stream
        block = (launch.threads, 1, 1, launch.shared_bytes)
        start, extra = driver.launchKernel, (0,)
        if launch.cooperative:
            # Plans have at most one block for each multiprocessor. The driver checks this too.
            if not driver.occupancyMaxActiveBlocksPerMultiprocessor(function, block[0], block[3]):
                raise UnavailableError(f"this GPU cannot hold a block of {launch.variant}")
            start, extra = driver.launchCooperativeKernel, ()  # type: ignore[assignment]

        def run(grid: Grid, *arguments: Structure) -> None:
            parameters = _Parameters(*map(addressof, arguments))
            start(function, *grid, *block, stream(), addressof(parameters), *extra)

        return run


gpu_at = cache(Gpu)
