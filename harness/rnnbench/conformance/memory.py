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
    """A call's outputs in main memory. What is no GPU array stays as it is, to be judged."""
    return tuple(map(to_host, results))


def fetched_gradients(gradients: Gradients) -> Gradients:
    weights = tuple(tuple(each.map(to_host) for each in layer) for layer in gradients.weights)
    return Gradients._make([*fetched(gradients[:3]), weights])
