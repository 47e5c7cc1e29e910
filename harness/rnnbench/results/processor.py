"""What kind of processor this is. Its name may say little: "AMD EPYC" on x86, nothing on Arm."""

import re
from pathlib import Path

from rnnbench.results.records import Processor

# Those that a kernel can gain by. Other flags come and go with Linux and the microcode.
_INSTRUCTION_SETS = """sse4_2 avx fma f16c avx2 avx_vnni avx512f avx512_vnni avx512_bf16 avx512_fp16
amx_tile asimd asimdhp asimddp bf16 i8mm sve sve2 sme"""


def this_processor() -> Processor:
    sizes = {level: own[0] for level, own in sorted(data_caches(virtual=False).items())}
    return described_by(Path("/proc/cpuinfo").read_text(), sizes)


def described_by(cpuinfo: str, caches: dict[str, int]) -> Processor:
    def values(*fields: str) -> list[str]:
        """Of all CPUs, since a chip may have cores of several kinds."""
        found = re.findall(rf"^(?:{'|'.join(fields)})[ \t]*:(.*)$", cpuinfo, re.MULTILINE)
        return sorted({word for value in found for word in value.split()})

    flags = values("flags", "Features")
    return Processor(
        vendor="+".join(values("vendor_id", "CPU implementer")),
        family="+".join(values("cpu family", "CPU architecture")),
        model="+".join(values("model", "CPU part")),
        instruction_sets=tuple(each for each in _INSTRUCTION_SETS.split() if each in flags),
        caches=caches,
    )


def data_caches(*, virtual: bool) -> dict[str, list[int]]:
    """By level, the sizes of the data caches that this process can reach, the largest first.

    On a `virtual` machine, CPUs that are said to share a cache may each have one.
    """
    from rnnops.resources import allowed_cpus  # a gate's workers may have an rnnops without it

    found: dict[str, dict[str, int]] = {}
    for cpu in allowed_cpus():
        for size in Path(f"/sys/devices/system/cpu/cpu{cpu}/cache").glob("index*/size"):
            kind, level, sharers, kibibytes = (
                size.with_name(name).read_text().strip()
                for name in ("type", "level", "shared_cpu_list", "size")
            )
            if kind != "Instruction" and (count := int(kibibytes.removesuffix("K"))):
                found.setdefault(f"L{level}", {})[str(cpu) if virtual else sharers] = 1024 * count
    return {name: sorted(own.values(), reverse=True) for name, own in found.items()}
