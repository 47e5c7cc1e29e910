"""The errors that rnnops raises on purpose. Each message is meant to be shown as it is."""

import importlib
from types import ModuleType


class Error(Exception):
    """The base of every deliberate error."""


class InputError(Error, ValueError):
    """An argument has the wrong shape, value or name."""


class InputTypeError(InputError, TypeError):
    """An argument has the wrong type."""


class FormatError(InputError):
    """A model file cannot be read."""


class DeclarationError(InputError):
    """A cell's class does not declare a cell."""


class UnsupportedError(Error, NotImplementedError):
    """The implementation does not compute this RNN, precision or derivative."""


class UnavailableError(Error, RuntimeError):
    """This machine lacks a package, a compiler or a device."""


class BuildError(Error, RuntimeError):
    """The compiler rejected the kernels."""


class DeviceMemoryError(Error, MemoryError):
    """The GPU has too little free memory for the call."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnavailableError(
            f"{module} cannot be imported ({error}). "
            f'In a clone of rnnbench, run: pip install ".[{extra}]"'
        ) from error
