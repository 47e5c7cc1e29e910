"""Compiling the kernels with NVRTC, which needs no GPU, through the per-user cache."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from rnnops.cache import cached_bytes
from rnnops.cells import HEADER_DIRECTORY
from rnnops.cuda.availability import OLDEST_ARCH, Version, old_driver
from rnnops.cuda.variants import Variant, all_variants
from rnnops.errors import BuildError, InputError, UnavailableError, import_extra
from rnnops.resources import available_cpus

SOURCE_DIRECTORY = Path(__file__).parent / "kernels"
_OPTIONS = ("-std=c++17", "-default-device", "--ptxas-options=-v")
_FIRST_NVRTC_WITH_CACHE = Version(12, 9)


class Binary(NamedTuple):
    cubin: bytes
    registers: int
    spilled_bytes: int


@cache
def nvrtc_version() -> Version:
    try:
        _, major, minor = _nvrtc().nvrtcVersion()
    except RuntimeError as error:
        raise UnavailableError(
            f"NVRTC cannot be loaded ({str(error).splitlines()[0]}). "
            'In a clone of rnnbench, run: pip install ".[nvrtc]"'
        ) from None
    return Version(major, minor)


def require_loadable(arch: int, driver: Version) -> None:
    """That NVRTC can build for this GPU, and that its driver will take the result."""
    if arch < OLDEST_ARCH:
        raise UnavailableError(f"this GPU is sm_{arch}; the kernels need sm_{OLDEST_ARCH} or later")
    nvrtc = nvrtc_version()
    if driver.major < nvrtc.major:  # machine code, unlike PTX, loads on an earlier minor version
        raise old_driver(driver, f"NVRTC {nvrtc}")
    if arch not in _known_archs():
        raise UnavailableError(f"NVRTC {nvrtc} cannot build for sm_{arch}. Install a later one")


def arch_number(arch: str) -> int:
    match = re.fullmatch(r"sm_(\d+)", arch)
    known = _known_archs()
    if not match or int(match[1]) not in known:
        raise InputError(f"arch is {arch!r}; expected one of sm_{', sm_'.join(map(str, known))}")
    return int(match[1])


def build(variant: Variant, arch: int) -> Binary:
    """The variant's machine code, compiled now unless the cache has it."""
    options = [*_OPTIONS, f"-arch=sm_{arch}", *variant.definitions()]
    key = repr((_sources_digest(), str(nvrtc_version()), variant.source, variant.header, options))
    name = f"cuda-{hashlib.sha256(key.encode()).hexdigest()[:24]}.bin"
    usage, _, cubin = cached_bytes(name, lambda: _compile(variant, options)).partition(b"\n")
    return Binary(cubin, *map(int, usage.split()))


def build_all(arch: int) -> dict[Variant, Binary]:
    variants = list(all_variants(arch))
    with ThreadPoolExecutor(available_cpus()) as pool:  # NVRTC releases the GIL
        return dict(zip(variants, pool.map(lambda each: build(each, arch), variants), strict=True))


def describe(binaries: dict[Variant, Binary], arch: int) -> str:
    """A line for each kernel, and one for them all."""
    lines = [
        f"{binary.registers:4} registers {binary.spilled_bytes:4} bytes spilled  {variant}"
        for variant, binary in binaries.items()
    ]
    spilling = sum(binary.spilled_bytes > 0 for binary in binaries.values())
    lines.append(
        f"{len(binaries)} kernels for sm_{arch} by NVRTC {nvrtc_version()}, with at most "
        f"{max(binary.registers for binary in binaries.values())} registers, {spilling} of them "
        "with spills: compiled, not run"
    )
    return "\n".join(lines)


def _nvrtc() -> ModuleType:
    return import_extra("cuda.bindings.nvrtc", "nvrtc")


def _known_archs() -> list[int]:
    nvrtc_version()
    return [each for each in _nvrtc().nvrtcGetSupportedArchs()[1] if each >= OLDEST_ARCH]


@cache
def _sources() -> dict[str, bytes]:
    paths = [*SOURCE_DIRECTORY.glob("*.cu*"), *HEADER_DIRECTORY.glob("*.h")]
    return {path.name: path.read_bytes() for path in sorted(paths)}


@cache
def _sources_digest() -> str:
    return hashlib.sha256(repr(_sources()).encode()).hexdigest()


def _compile(variant: Variant, options: list[str]) -> bytes:
    """A line with the registers and spilled bytes, then the cubin."""
    generated = {name: text.encode() for name, text in variant.generated().items()}
    nvrtc, sources = _nvrtc(), _sources() | generated
    _, program = nvrtc.nvrtcCreateProgram(
        sources[variant.source],
        variant.source.encode(),
        len(sources),
        list(sources.values()),
        [name.encode() for name in sources],
    )
    try:
        flags = [option.encode() for option in options]
        if nvrtc_version() >= _FIRST_NVRTC_WITH_CACHE:  # which would hide the assembler's report
            flags.append(b"-no-cache")
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log_bytes = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log_bytes)
        log = log_bytes.decode(errors="replace").rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise BuildError(f"NVRTC failed to build {variant}:\n{log}")
        cubin = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    registers = max(map(int, re.findall(r"Used (\d+) registers", log)))
    spilled = sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))
    return f"{registers} {spilled}\n".encode() + cubin
