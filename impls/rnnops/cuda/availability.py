"""Whether this machine can run anything on a GPU, and if not, what to do."""

from functools import cache
from types import ModuleType

from rnnops.errors import UnavailableError, import_extra


@cache
def import_cupy() -> ModuleType:
    """CuPy, once it is known to see a GPU."""
    cupy = import_extra("cupy", "cuda")
    import_extra("ml_dtypes", "cuda")  # bfloat16
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise UnavailableError(
            f"no NVIDIA GPU can be used ({error}). Check the driver with nvidia-smi"
        ) from None
    import_extra("cupy.cublas", "cuda")
    return cupy


def gpu_details() -> dict[str, str]:
    cupy = import_cupy()
    runtime = cupy.cuda.runtime
    driver = runtime.driverGetVersion()
    return {
        "gpu": runtime.getDeviceProperties(runtime.getDevice())["name"].decode(),
        "cupy": cupy.__version__,
        "cuda driver": f"{driver // 1000}.{driver % 1000 // 10}",
    }
