"""The dropout mask between layers: one function of the seed, so every implementation agrees."""

import numpy as np

from rnnops.arrays import Array


def dropout_mask(y: Array, rate: float, seed: int, layer: int) -> Array:
    """Which elements of a layer's time-major output are kept.

    A hash of each element's index takes the place of a generator, whose stream would differ
    between NumPy and CuPy.
    """
    offset, key = np.random.SeedSequence([int(seed), layer]).generate_state(2)
    bits = np.arange(y.size, dtype=np.uint32, like=y)
    bits += offset
    bits *= np.uint32(0x9E3779B1)
    bits ^= key
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        bits ^= bits >> np.uint32(15)
        bits *= np.uint32(multiplier)
    kept: Array = bits >> np.uint32(8) >= np.uint32(round(rate * 2**24))
    return kept.reshape(y.shape)


def apply_dropout(values: Array, mask: Array, rate: float) -> Array:
    """Zero what was dropped and scale the rest. It is linear, so it serves gradients too."""
    if values.itemsize == 2:  # the scale, rounded to 16 bits, would bias every value alike
        return apply_dropout(values.astype(np.float32), mask, rate).astype(values.dtype)
    result: Array = values * mask
    if rate < 1:
        result *= result.dtype.type(1 / (1 - rate))
    return result
