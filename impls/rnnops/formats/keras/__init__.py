"""Keras's recurrent layers, live or in a .keras or .h5 file. Keras itself is never imported."""

from rnnops.formats.keras.layers import from_keras

__all__ = ["from_keras"]
