"""What the build and the work plan need to know about this CPU."""

from functools import cache
from itertools import takewhile
from pathlib import Path

_IDENTIFYING = (
    *("vendor_id", "cpu family", "model", "flags"),  # x86-64
    *("CPU implementer", "CPU part", "Features"),  # Arm
)
_COMMON_L2_BYTES = 1 << 20


@cache
def cpu_identity() -> tuple[str, ...]:
    """The model and features of the first CPU: all that `-march=native` depends on."""
    with Path("/proc/cpuinfo").open() as lines:
        fields = (line.partition(":") for line in takewhile(str.strip, lines))
        return tuple(
            word
            for name, _, value in fields
            if name.strip() in _IDENTIFYING
            for word in value.split()
        )


@cache
def l2_bytes() -> int:
    try:
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return 1024 * int(size.strip().removesuffix("K")) or _COMMON_L2_BYTES
    except (OSError, ValueError):  # many virtual machines do not tell
        return _COMMON_L2_BYTES
