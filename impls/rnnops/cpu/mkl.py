"""Finding Intel's MKL, as PyPI's `mkl` package installs it."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rnnops.errors import UnavailableError


class Installation(NamedTuple):
    version: str
    library: Path


@cache
def find() -> Installation:
    from importlib.metadata import distributions  # slow to import, and other variants do without

    if os.uname().machine != "x86_64":
        raise UnavailableError("MKL runs only on x86-64. Use native instead")
    for package in distributions(name="mkl"):
        for file in package.files or ():
            if file.name.startswith("libmkl_rt.so"):
                return Installation(package.version, Path(file.locate()).resolve())
    raise UnavailableError(
        'MKL is not installed. In a clone of rnnbench, run: pip install ".[mkl]"'
    )


def link_flags() -> tuple[str, ...]:
    """By path, since the package has no unversioned name for the library."""
    library = find().library
    return (str(library), "-Xlinker", f"-rpath={library.parent}")
