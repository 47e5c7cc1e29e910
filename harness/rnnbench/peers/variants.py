"""Users' own builds of the CPU kernels, from `[tool.rnnbench.variants]`."""

import re
from pathlib import Path
from typing import Any

from rnnbench import settings
from rnnbench.peers.names import LAYER_TARGETS, TARGETS
from rnnops import InputError, UnavailableError
from rnnops.cpu import NATIVE, FusedCPU, Variant, build
from rnnops.registry import BUILT_IN, find

_EXPECTED = {
    "compiler": "a command, such as clang++",
    "flags": 'a list of strings, such as ["-march=native", "-O3"]',
    "blas": '"mkl"',
}


def defined(directory: Path = Path()) -> dict[str, FusedCPU]:
    """The variants in this directory's pyproject.toml, by name."""
    tables = settings.read(directory / settings.FILE).get(settings.VARIANTS, {})
    if not isinstance(tables, dict):
        raise _bad("", f"is {tables!r}; expected a table for each variant")
    return {name: FusedCPU(name, _variant(name, table)) for name, table in tables.items()}


def startup_environment(spec: str, directory: Path) -> dict[str, str]:
    """What a worker for this implementation must start with. Faults are left for it to report."""
    try:
        built_in = BUILT_IN.get(spec, "").startswith("rnnops.cpu:")
        found = find(spec) if built_in else defined(directory).get(spec)
        return build.startup_environment(found.variant) if isinstance(found, FusedCPU) else {}
    except (InputError, UnavailableError):
        return {}


def _variant(name: str, table: Any) -> Variant:
    if not re.fullmatch(r"[A-Za-z0-9][\w.+-]*", name, re.ASCII):
        raise _bad("", f"has {name!r}; expected a name of letters, digits and hyphens")
    if name in BUILT_IN or name in TARGETS | LAYER_TARGETS:
        raise _bad("", f"has {name!r}, which is built in; expected another name")
    if not isinstance(table, dict):
        raise _bad("", f"has {name} = {table!r}; expected a table of {', '.join(_EXPECTED)}")
    for key, value in table.items():
        if key not in _EXPECTED:
            raise _bad(f".{name}", f"has {key!r}; expected {', '.join(_EXPECTED)}")
        if not _is_valid(key, value):
            raise _bad(f".{name}", f"has {key} = {value!r}; expected {_EXPECTED[key]}")
    flags = tuple(table.get("flags", NATIVE.variant.flags))
    return Variant(table.get("compiler"), flags, blas=table.get("blas"))


def _is_valid(key: str, value: Any) -> bool:
    if key == "blas":
        return bool(value == "mkl")
    words = value if key == "flags" else [value]
    return isinstance(words, list) and all(
        isinstance(each, str) and each.strip() and each.isprintable() for each in words
    )


def _bad(subtable: str, fault: str) -> InputError:
    return InputError(f"{settings.FILE}: [tool.rnnbench.{settings.VARIANTS}{subtable}] {fault}")
