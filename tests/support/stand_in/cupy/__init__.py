"""Takes CuPy's place in a process that has this folder's parent on its path.

Its arrays lie in main memory, and are as strict as CuPy's: NumPy cannot read one, and none mixes
with a NumPy array. So code that forgets a transfer fails here as it would on a GPU.
"""

from types import SimpleNamespace

import numpy as np

__version__ = "stand-in"


def _unwrapped(value):
    if isinstance(value, np.ndarray) and value.ndim:
        raise TypeError("an array in main memory is mixed with one on the GPU")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value.memory if isinstance(value, ndarray) else value


def wrapped(value):
    """Arrays as the device's own, without a copy."""
    if isinstance(value, list | tuple):
        return type(value)(map(wrapped, value))
    return ndarray(value) if isinstance(value, np.ndarray) else value


def _on_device(function):
    def call(*arguments, **keywords):
        keywords = {name: _unwrapped(value) for name, value in keywords.items()}
        return wrapped(function(*_unwrapped(arguments), **keywords))

    return call


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __cuda_array_interface__ = None
    data = SimpleNamespace(device_id=0)

    def __init__(self, memory):
        self.memory = memory

    def get(self):
        return self.memory.copy()

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_function__(self, function, types, arguments, keywords):
        return _on_device(function)(*arguments, **keywords)

    def __array_ufunc__(self, ufunc, method, *arguments, **keywords):
        return _on_device(getattr(ufunc, method))(*arguments, **keywords)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.memory, name)
        return _on_device(found) if callable(found) else wrapped(found)

    def __len__(self):
        return len(self.memory)

    def __getitem__(self, index):
        return wrapped(self.memory[_unwrapped(index)])

    def __setitem__(self, index, value):
        self.memory[_unwrapped(index)] = _unwrapped(value)


def array(values, dtype=None, order="K"):
    return ndarray(np.array(asnumpy(values), dtype, order=order))


def asarray(values):
    return values if isinstance(values, ndarray) else array(values)


def asnumpy(values):
    return values.get() if isinstance(values, ndarray) else values


def get_default_memory_pool():
    return SimpleNamespace(used_bytes=lambda: 0)


_STREAM = SimpleNamespace(ptr=0, synchronize=lambda: None)
cuda = SimpleNamespace(
    Device=lambda index: SimpleNamespace(compute_capability="75"),
    get_current_stream=lambda index=0: _STREAM,
    memory=SimpleNamespace(OutOfMemoryError=MemoryError),
    runtime=SimpleNamespace(
        deviceSynchronize=lambda: None,
        driverGetVersion=lambda: 13000,
        getDevice=lambda: 0,
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda index: {"name": b"a stand-in", "multiProcessorCount": 40},
        setDevice=lambda index: None,
    ),
)
