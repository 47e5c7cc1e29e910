"""Whether a peer's packages are here."""

import importlib
from importlib.util import find_spec


def why_missing(extra: str, *packages: str) -> str | None:
    """The first of these packages that is not installed, with the remedy. It imports none."""
    for package in packages:
        if find_spec(package) is None:
            return (
                f'{package} is not installed. In a clone of rnnbench, run: pip install ".[{extra}]"'
            )
    return None


def why_not_importable(module: str) -> str | None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        return f"{module} cannot be imported: {error}"
    return None
