"""The implementations that run on a GPU. Importing this loads neither CuPy nor NVRTC."""

from collections.abc import Callable
from functools import cache

from rnnops.cuda.availability import gpu_details, import_cupy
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

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if precision not in ("float32", "float16", "bfloat16"):
            return f"the CUDA kernels compute in float32, float16 or bfloat16, not {precision}"
        if rnn.heads > _MOST_HEADS:
            return f"the CUDA kernels take at most {_MOST_HEADS} heads, not {rnn.heads}"
        return None

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> Kernel:
        return _preparer()(rnn, precision)

    def build(self, arch: str | None = None) -> str:
        """Compile every kernel: for `arch`, which needs no GPU, or else for the current GPU."""
        from rnnops.cuda import build

        number = _current_arch() if arch is None else build.arch_number(arch)
        return build.describe(build.build_all(number), number)

    def details(self) -> dict[str, str]:
        from rnnops.cuda.build import nvrtc_version

        return gpu_details() | {"nvrtc": nvrtc_version(), "arch": f"sm_{_current_arch()}"}

    def _require(self) -> None:
        _current_arch()


def _current_arch() -> int:
    from rnnops.cuda.build import OLDEST_ARCH, nvrtc_version

    arch = int(import_cupy().cuda.Device().compute_capability)
    if arch < OLDEST_ARCH:
        raise UnavailableError(f"this GPU is sm_{arch}; the kernels need sm_{OLDEST_ARCH} or later")
    nvrtc_version()
    return arch


@cache
def _preparer() -> Callable[[RNN, Precision], Kernel]:
    """Training prepares at every step, so the checks and imports happen once."""
    _current_arch()
    from rnnops.cuda.arguments import FORMATS
    from rnnops.cuda.gpu import gpu_at
    from rnnops.cuda.layer import CudaKernel

    current = import_cupy().cuda.runtime.getDevice
    return lambda rnn, precision: CudaKernel(gpu_at(current()), rnn, FORMATS[precision])


REFERENCE_GPU = GpuReference("reference-gpu")
CUDA = Cuda()
