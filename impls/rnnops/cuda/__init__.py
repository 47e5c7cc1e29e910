"""The implementations that run on a GPU. Importing this loads neither CuPy nor NVRTC."""

from collections.abc import Callable
from functools import cache

from rnnops.cuda.availability import (
    current_arch,
    driver_version,
    gpu_details,
    import_cupy,
    why_gpu_lacks,
)
from rnnops.errors import UnavailableError
from rnnops.implementation import Kernel, Precision
from rnnops.reference import Reference
from rnnops.rnn import RNN

_MOST_HEADS = 2**15 - 1  # a grid has at most 65,535 layers, for the heads of both directions


class _OnGpu:
    device = "cuda"

    def unavailable(self) -> str | None:
        try:
            self._require()
        except UnavailableError as error:
            return str(error)
        return None

    def details(self) -> dict[str, str]:
        return gpu_details()

    def _require(self) -> None:
        import_cupy()


class GpuReference(_OnGpu, Reference):
    """The plain equations, on CuPy."""


class Cuda(_OnGpu):
    """The fused kernels."""

    name = "cuda"
    extended = True
    thread_safe = True

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if precision not in ("float32", "float16", "bfloat16"):
            return f"the CUDA kernels compute in float32, float16 or bfloat16, not {precision}"
        if rnn.heads > _MOST_HEADS:
            return f"the CUDA kernels take at most {_MOST_HEADS} heads, not {rnn.heads}"
        return why_gpu_lacks(precision)

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> Kernel:
        return _preparer()(rnn, precision)

    def build(self, arch: str | None = None) -> str:
        """Compile every kernel: for `arch`, which needs no GPU, or else for the current GPU."""
        from rnnops.cuda import build

        number = _usable_arch() if arch is None else build.arch_number(arch)
        return build.describe(build.build_all(number), number)

    def details(self) -> dict[str, str]:
        from rnnops.cuda.build import nvrtc_version

        return gpu_details() | {"nvrtc": str(nvrtc_version())}

    def _require(self) -> None:
        _usable_arch()


def _usable_arch() -> int:
    from rnnops.cuda.build import require_loadable

    require_loadable(arch := current_arch(), driver_version(import_cupy()))
    return arch


@cache
def _preparer() -> Callable[[RNN, Precision], Kernel]:
    """Training prepares at every step, so the checks and imports happen once."""
    _usable_arch()
    from rnnops.cuda.arguments import FORMATS
    from rnnops.cuda.gpu import gpu_at
    from rnnops.cuda.layer import CudaKernel

    current = import_cupy().cuda.runtime.getDevice
    return lambda rnn, precision: CudaKernel(gpu_at(current()), rnn, FORMATS[precision])


REFERENCE_GPU = GpuReference("reference-gpu")
CUDA = Cuda()
