"""The one build path: from a variant to a loaded library, through the per-user cache."""

import ctypes
import functools
import hashlib
import os
import shlex
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rnnops import cache
from rnnops.cells import HEADER_DIRECTORY, Cell, header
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
# Each precision is a library of its own.
PRECISION_FLAGS: dict[Precision, tuple[str, ...]] = {
    "float32": (),
    "bfloat16": ("-DRNNOPS_BFLOAT16",),
    "int16": ("-DRNNOPS_INT16",),
    "int8": ("-DRNNOPS_INT8",),
}
_DIAGNOSTIC_LINES = 30
# A longer step is computed one vector at a time: in pairs, it can take a minute to compile.
_MOST_PAIRED_OPERATIONS = 100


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
    multiplications: int  # the instructions that such a word takes
    cells: dict[str, int]  # the address of each built-in struct's `CellCode`, by its name
    pack: Callable[..., object]
    forward: Callable[..., None]
    record: Any = None  # only float32 has these two
    backward: Any = None


def check_loadable(variant: Variant) -> None:
    """Raise UnavailableError if this process cannot run the variant. Loading might even end it."""
    _check_cpu(variant)
    built_by(variant)
    if variant.blas:
        mkl.find()
    if variant.checks_addresses and not hasattr(ctypes.CDLL(None), "__asan_init"):
        settings = (f"{k}={shlex.quote(v)}" for k, v in startup_environment(variant).items())
        raise UnavailableError(
            "AddressSanitizer must be loaded before Python starts. The rnnbench commands see to "
            f"that; anywhere else, start Python with {' '.join(settings)}"
        )


@functools.cache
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


@functools.cache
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


def built_by(
    variant: Variant,
    source: Path | None = None,
    precisions: Sequence[Precision] = (),
    equations: str = "",
) -> str:
    """The version of the variant's compiler or, where that is gone, the one that it had.

    The second holds only if the cache has what it built, in one of `precisions`; by default any.
    """
    try:
        return compiler_version(variant.command)
    except UnavailableError as error:
        version = (cache.read(_version_file(variant)) or b"").decode()
        for precision in precisions or PRECISION_FLAGS:
            if version and cache.read(
                _library_file(variant, version, source, precision, equations)
            ):
                return version
        wanted = source.name if source else " ".join([*precisions, "kernels"])
        wanted = "code for this cell" if equations else wanted
        raise UnavailableError(
            f"{error}. The cache (RNNOPS_CACHE) has no {wanted} that it built "
            "from these sources and flags, for this CPU"
        ) from None


def build_key(variant: Variant) -> str:
    """A digest of all that the binary depends on. Variants with one key are one binary."""
    return _key(variant, built_by(variant), None, "float32")


def build(
    variant: Variant,
    source: Path | None = None,
    precision: Precision = "float32",
    equations: str = "",
) -> Path:
    """The variant's shared library, compiled now unless the cache has it.

    `source` is built in place of the kernels, and may include their headers. It may also include
    "declared.h", whose text is `equations`.
    """
    _check_cpu(variant)
    version = built_by(variant, source, [precision], equations)
    make = functools.partial(
        _compile, variant, source or SOURCE_DIRECTORY / "module.cpp", precision, equations
    )
    path = cache.cached_file(_library_file(variant, version, source, precision, equations), make)
    if not source and cache.read(name := _version_file(variant)) != version.encode():
        with suppress(BuildError):  # a read-only cache has given all that this process needs
            cache.store(name, lambda draft: draft.write_bytes(version.encode()))
    return path


_loaded: dict[tuple[Variant, str, Precision], Library] = {}


def load(variant: Variant, precision: Precision = "float32") -> Library:
    """The entry points of one precision's library. Only the first call builds and loads it."""
    key = (variant, variant.command, precision)
    if key not in _loaded:
        check_loadable(variant)
        path = build(variant, precision=precision)
        entry = cache.load_library(path, ctypes.PyDLL).rnnops_library
        entry.restype = ctypes.py_object
        _loaded[key] = Library(*entry())
    return _loaded[key]


_loaded_cells: dict[tuple[Variant, str, str], int] = {}


def load_cell(variant: Variant, cell: Cell) -> int:
    """The address of a declared cell's `CellCode`. Its library is never unloaded."""
    in_pairs = cell.traits.operations <= _MOST_PAIRED_OPERATIONS
    equations = f"{header(cell)}\nconstexpr bool in_pairs = {str(in_pairs).lower()};\n"
    key = (variant, variant.command, equations)
    if key not in _loaded_cells:
        check_loadable(variant)
        path = build(variant, SOURCE_DIRECTORY / "cell.cpp", equations=equations)
        entry = cache.load_library(path).rnnops_cell
        entry.restype = ctypes.c_void_p
        _loaded_cells[key] = entry()
    return _loaded_cells[key]


def _check_cpu(variant: Variant) -> None:
    if missing := [each for each in variant.cpu_features if each not in cpu_identity()]:
        raise UnavailableError(f"this CPU lacks {', '.join(missing)}. Use native instead")


def _library_file(variant: Variant, version: str, source: Path | None, *more: str) -> str:
    return f"cpu-{_key(variant, version, source, *more)}.so"


def _version_file(variant: Variant) -> str:
    """It holds the version of the compiler that was last used for the variant, by this command."""
    return f"cpu-{_digest(variant, None, variant.command)}.version"


def _key(variant: Variant, version: str, source: Path | None, *more: str) -> str:
    program, *arguments = shlex.split(variant.command)
    # GCC opens with the name that it was called by, though c++ and g++ are one compiler.
    compiler = version.removeprefix(f"{Path(program).name} ")
    return _digest(variant, source, compiler, arguments, *more)


def _digest(variant: Variant, source: Path | None, *more: object) -> str:
    """Of the sources, the flags and the CPU, and whatever more is given."""
    own = [*sorted(SOURCE_DIRECTORY.iterdir()), *sorted(HEADER_DIRECTORY.iterdir())]
    sources = [
        (path.name, path.read_bytes())
        for path in (*own, source)
        if path and path.suffix in (".h", ".cpp")
    ]
    parts = (sources, variant.all_flags, variant.link_flags, cpu_identity(), more)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _compile(
    variant: Variant, source: Path, precision: Precision, equations: str, target: Path
) -> None:
    command = [*shlex.split(variant.command), f"-I{HEADER_DIRECTORY}", f"-I{SOURCE_DIRECTORY}"]
    if equations:  # beside the target, in a directory that goes when the build ends
        target.with_name("declared.h").write_text(equations)
        command += [f"-I{target.parent}"]
    command += [str(source), *variant.all_flags, *PRECISION_FLAGS[precision], *variant.link_flags]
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
