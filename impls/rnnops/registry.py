"""Finding an implementation by name."""

import pkgutil
from functools import cache

from rnnops.errors import InputError, InputTypeError, UnavailableError
from rnnops.implementation import Implementation

ENTRY_POINT_GROUP = "rnnops.implementations"

BUILT_IN = {
    "reference": "rnnops.reference:REFERENCE",
    "native": "rnnops.cpu:NATIVE",
    "gcc": "rnnops.cpu:GCC",
    "clang": "rnnops.cpu:CLANG",
    "avx2": "rnnops.cpu:AVX2",
    "generic": "rnnops.cpu:GENERIC",
    "mkl": "rnnops.cpu:MKL",
    "clang-mkl": "rnnops.cpu:CLANG_MKL",
    "sanitize": "rnnops.cpu:SANITIZE",
    "reference-gpu": "rnnops.cuda:REFERENCE_GPU",
    "cuda": "rnnops.cuda:CUDA",
}


def registered() -> dict[str, str]:
    """Every name with its MODULE:OBJECT. A plug-in cannot take a built-in name."""
    from importlib.metadata import entry_points  # slow to import, and rarely needed

    plugins = entry_points(group=ENTRY_POINT_GROUP)
    return BUILT_IN | {each.name: each.value for each in plugins if each.name not in BUILT_IN}


def find(impl: str | Implementation) -> Implementation:
    """The implementation with this name or at this MODULE:OBJECT. A class is instantiated."""
    if isinstance(impl, str) and impl in BUILT_IN:
        return _built_in(impl)
    found = _load(impl) if isinstance(impl, str) else impl
    if isinstance(found, type):
        found = found()
    missing = [each for each in ("name", "unsupported", "prepare") if not hasattr(found, each)]
    if missing:
        raise InputTypeError(f"impl {impl!r} is no Implementation: it lacks {', '.join(missing)}")
    return found  # type: ignore[return-value]


@cache  # training compiles at every step
def _built_in(name: str) -> Implementation:
    return _load(name)  # type: ignore[return-value]


def _load(name: str) -> object:
    target = name if ":" in name else BUILT_IN.get(name) or registered().get(name)
    if target is None:
        raise InputError(
            f"impl is {name!r}; expected MODULE:OBJECT or one of {', '.join(registered())}"
        )
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UnavailableError(f"impl {name!r} cannot be loaded: {error}") from error
