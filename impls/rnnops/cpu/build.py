"""The one build path: from a variant to a loaded library, through the per-user cache."""

import ctypes
import hashlib
import os
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rnnops.cache import cached_file
from rnnops.cells import HEADER_DIRECTORY
from rnnops.cpu import mkl
from rnnops.cpu.machine import cpu_identity
from rnnops.errors import BuildError, UnavailableError
from rnnops.implementation import Precision

SOURCE_DIRECTORY = Path(__file__).parent / "kernels"
COMMON_FLAGS = (
    *("-std=c++17", "-O2", "-Wall", "-Wextra"),
    "-ffp-contract=off",  # see multiply_add in simd.h
    "-fno-tree-slp-vectorize",  # it merges scalar fields into loads that stall every step
    *("-shared", "-fPIC", "-fvisibility=hidden", "-pthread"),
)
_DIAGNOSTIC_LINES = 30


@dataclass(frozen=True)
class Variant:
    """One way to build the kernels."""

    compiler: str | None = None  # a command; None for $CXX, or else c++
    flags: tuple[str, ...] = ()
    cpu_features: tuple[str, ...] = ()  # that the result needs, as /proc/cpuinfo names them
    blas: Literal["mkl"] | None = None  # what does the matrix products; None for our own tile

    @property
    def command(self) -> str:
        return self.compiler or os.environ.get("CXX", "").strip() or "c++"

    @property
    def all_flags(self) -> tuple[str, ...]:
        return (*COMMON_FLAGS, *(["-DRNNOPS_MKL"] if self.blas else []), *self.flags)

    @property
    def link_flags(self) -> tuple[str, ...]:
        """Apart from the others, since they name paths, which results must not."""
        return mkl.link_flags() if self.blas else ()

    @property
    def checks_addresses(self) -> bool:
        return any(flag.startswith("-fsanitize=") and "address" in flag for flag in self.flags)


class Library(NamedTuple):
    """What kernels/module.cpp exports."""

    lanes: int
    per_word: int  # weights in 32 bits
    pack: Callable[..., object]
    forward: Callable[..., None]
    record: Any = None  # only float32 has these two
    backward: Any = None


def check_buildable(variant: Variant) -> None:
    """Raise UnavailableError if this machine cannot build the variant or cannot run it."""
    if missing := [each for each in variant.cpu_features if each not in cpu_identity()]:
        raise UnavailableError(f"this CPU lacks {', '.join(missing)}. Use native instead")
    compiler_version(variant.command)
    if variant.blas:
        mkl.find()


def check_loadable(variant: Variant) -> None:
    """Raise UnavailableError if this process cannot run the variant. Loading might even end it."""
    check_buildable(variant)
    if variant.checks_addresses and not hasattr(ctypes.CDLL(None), "__asan_init"):
        settings = (f"{k}={shlex.quote(v)}" for k, v in startup_environment(variant).items())
        raise UnavailableError(
            "AddressSanitizer must be loaded before Python starts. The rnnbench commands see to "
            f"that; anywhere else, start Python with {' '.join(settings)}"
        )


@cache
def startup_environment(variant: Variant) -> dict[str, str]:
    """The variables that a process must start with, to be able to load the variant."""
    if not variant.checks_addresses:
        return {}
    if "clang" in compiler_version(variant.command):
        raise UnavailableError("only GCC's AddressSanitizer is supported. Name g++ as the compiler")
    libraries = []
    for name in ("libasan.so", "libstdc++.so"):  # the first looks into the second as it starts
        path = _run([*shlex.split(variant.command), f"-print-file-name={name}"]).stdout.strip()
        if not Path(path).is_absolute():
            raise UnavailableError(f"{variant.command} has no {name}. Install it, or use native")
        libraries.append(str(Path(path).resolve()))
    # Python does not free everything at exit. A failed allocation must stay a MemoryError.
    options = "detect_leaks=0:allocator_may_return_null=1"
    return {"LD_PRELOAD": ":".join(libraries), "ASAN_OPTIONS": options}


@cache
def compiler_version(command: str) -> str:
    remedy = "Install it (on Debian: apt install g++ clang), or name one in CXX and use native"
    try:
        answer = _run([*shlex.split(command), "--version"])
    except (OSError, ValueError) as error:
        cause = "was not found" if isinstance(error, FileNotFoundError) else f"cannot run ({error})"
        raise UnavailableError(f"the C++ compiler {command!r} {cause}. {remedy}") from None
    if answer.returncode or not answer.stdout.strip():
        raise UnavailableError(f"the C++ compiler {command!r} does not answer --version. {remedy}")
    return answer.stdout.strip().splitlines()[0]


def build_key(variant: Variant, source: Path | None = None) -> str:
    """A digest of all that the binary depends on. Variants with one key are one binary."""
    own = [*sorted(SOURCE_DIRECTORY.iterdir()), *sorted(HEADER_DIRECTORY.iterdir())]
    sources = [
        (path.name, path.read_bytes())
        for path in (*own, source)
        if path and path.suffix in (".h", ".cpp")
    ]
    program, *arguments = shlex.split(variant.command)
    # GCC opens with the name that it was called by, though c++ and g++ are one compiler.
    version = compiler_version(variant.command).removeprefix(f"{Path(program).name} ")
    parts = (version, arguments, variant.all_flags, variant.link_flags, cpu_identity(), sources)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def build(variant: Variant, source: Path | None = None) -> Path:
    """The variant's shared library, compiled now unless the cache has it.

    `source` is built in place of the kernels, and may include their headers.
    """
    check_buildable(variant)
    make = partial(_compile, variant, source or SOURCE_DIRECTORY / "module.cpp")
    return cached_file(f"cpu-{build_key(variant, source)}.so", make)


_loaded: dict[tuple[Variant, str, Precision], Library] = {}


def load(variant: Variant, precision: Precision = "float32") -> Library:
    """The entry points of one precision's library. Only the first call builds and loads it."""
    key = (variant, variant.command, precision)
    if key not in _loaded:
        check_loadable(variant)
        lower = () if precision == "float32" else (f"-DRNNOPS_{precision.upper()}",)
        path = build(replace(variant, flags=(*variant.flags, *lower)))
        try:
            entry = ctypes.PyDLL(str(path)).rnnops_library
        except (OSError, AttributeError) as error:
            raise BuildError(
                f"the built kernels cannot be loaded ({error}). Delete {path} to build them again"
            ) from None
        entry.restype = ctypes.py_object
        _loaded[key] = Library(*entry())
    return _loaded[key]


def _compile(variant: Variant, source: Path, target: Path) -> None:
    command = [*shlex.split(variant.command), f"-I{HEADER_DIRECTORY}", f"-I{SOURCE_DIRECTORY}"]
    command += [str(source), *variant.all_flags, *variant.link_flags]
    command += ["-o", str(target)]
    answer = _run(command)
    if answer.returncode or not target.exists():
        said = (answer.stderr + answer.stdout).strip().splitlines()[:_DIAGNOSTIC_LINES]
        heading = f"{variant.command} failed to build the CPU kernels"
        raise BuildError(
            "\n".join([f"{heading} (exit status {answer.returncode}):", shlex.join(command), *said])
        )


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
