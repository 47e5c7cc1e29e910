"""Moving a case's arrays to where its implementation works, and the results back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rnnops import Gradients, Implementation
from rnnops.arrays import Array, to_host
from rnnops.cuda.availability import import_cupy
from rnnops.implementation import device_of


def mover_for(implementation: Implementation) -> Callable[[Array], Array]:
    """The suite holds a GPU's arrays itself. The library's copies would hide a kernel's conduct."""
    return import_cupy().asarray if device_of(implementation) == "cuda" else np.asarray


def fetched(results: Any) -> Any:
    """A call's outputs in main memory, and no copies if they are there. What is no array stays."""
    return tuple(map(_plain, results))


def fetched_gradients(gradients: Gradients) -> Gradients:
    weights = tuple(tuple(each.map(_plain) for each in layer) for layer in gradients.weights)
    return Gradients._make([*fetched(gradients[:3]), weights])


def is_array(result: object) -> bool:
    dtype = getattr(result, "dtype", None)
    return isinstance(dtype, np.dtype) and not dtype.hasobject


def _plain(result: Any) -> Any:
    """Of no class of the kernel's, which the judging process may be unable to import."""
    return np.asarray(to_host(result)) if is_array(result) else result
