"""Whether this machine can run anything on a GPU, and if not, what to do."""

from functools import cache
from types import ModuleType
from typing import NamedTuple

from rnnops.errors import UnavailableError, import_extra

# Compute capabilities, as in sm_75.
OLDEST_ARCH, FIRST_ARCH_WITH_BFLOAT16, FIRST_ARCH_WITH_CLUSTERS = 75, 80, 90
_OLDEST_CUDA = 12


class Version(NamedTuple):
    """Of CUDA."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


@cache
def import_cupy() -> ModuleType:
    """CuPy, once it is known to see a GPU."""
    cupy = import_extra("cupy", "cuda")
    import_extra("ml_dtypes", "cuda")  # bfloat16
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        # With no driver at all the status is the same, and the version is 0.
        if "InsufficientDriver" in str(error) and (driver := driver_version(cupy)).major:
            raise old_driver(driver, "this build of CuPy") from None
        raise UnavailableError(
            f"no NVIDIA GPU can be used ({error}). Check the driver with nvidia-smi"
        ) from None
    import_extra("cupy.cublas", "cuda")
    return cupy


def driver_version(cupy: ModuleType) -> Version:
    """The newest CUDA that the driver supports."""
    number = cupy.cuda.runtime.driverGetVersion()
    return Version(number // 1000, number % 1000 // 10)


def old_driver(driver: Version, newer: str) -> UnavailableError:
    remedy = "Update the driver"
    if driver.major == _OLDEST_CUDA:
        remedy += ', or use a new environment with: pip install ".[cuda12]"'
    return UnavailableError(
        f"the NVIDIA driver supports CUDA up to {driver}, which is too old for {newer}. {remedy}"
    )


def current_arch() -> int:
    return _arch_at(import_cupy().cuda.runtime.getDevice())


@cache
def _arch_at(index: int) -> int:
    return int(import_cupy().cuda.Device(index).compute_capability)


def why_gpu_lacks(precision: str) -> str | None:
    """Why the current GPU has no products in this precision. None if it has, or there is no GPU."""
    try:
        if precision == "bfloat16" and (arch := current_arch()) < FIRST_ARCH_WITH_BFLOAT16:
            return f"this GPU is sm_{arch}; bfloat16 needs sm_{FIRST_ARCH_WITH_BFLOAT16} or later"
    except UnavailableError:
        pass  # `prepare` says so
    return None


def gpu_details() -> dict[str, str]:
    cupy = import_cupy()
    properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
    return {
        "gpu": properties["name"].decode(),
        "arch": f"sm_{current_arch()}",
        "multiprocessors": str(properties["multiProcessorCount"]),
        "cupy": cupy.__version__,
        "cuda driver": str(driver_version(cupy)),
    }
