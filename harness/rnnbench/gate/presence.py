"""Runs in a worker: is the implementation missing from this side, or there and perhaps broken?"""

from importlib import import_module

from rnnbench.workers.process import Session
from rnnops import InputError
from rnnops.registry import registered

_ADAPTERS = ("onnx", "torch", "torch-cuda")


def module_and_object(impl: str) -> tuple[str, str]:
    """Both are empty for a name that stands for no module, such as a variant's."""
    first, colon, second = registered().get(impl, impl).partition(":")
    if not colon:
        return "", ""
    return (second, "") if first in _ADAPTERS else (first, second)


def is_missing(session: Session) -> bool:
    module, name = module_and_object(session.impl)
    if not module:
        try:
            return session.implementation is None
        except InputError:
            return True
    return lacks_object(module, name)


def lacks_object(module: str, name: str) -> bool:
    try:
        found = import_module(module)
    except ModuleNotFoundError as error:  # perhaps of something that the module imports
        return f"{module}.".startswith(f"{error.name}.")
    return bool(name) and not hasattr(found, name.partition(".")[0])
