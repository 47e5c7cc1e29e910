"""The kernels' arguments: the structs of kernels/arguments.cuh, which documents each field."""

from ctypes import Structure, c_int, c_longlong, c_void_p
from typing import Any, NamedTuple

from rnnops.cells import OPTIONS


class Format(NamedTuple):
    """A number format that the kernels read and write."""

    name: str
    code: int  # `Format` in numbers.cuh
    size: int
    struct: str


FORMATS = {
    each.name: each
    for each in (
        Format("float32", 0, 4, "Float32"),
        Format("float16", 1, 2, "Float16"),
        Format("bfloat16", 2, 2, "BFloat16"),
    )
}
FLOAT32 = FORMATS["float32"]
CHUNK_BYTES = 16


def _each(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Product(Structure):
    _fields_ = _each(
        c_int,
        "gates width depth pitch first_thread threads bands slices "
        "vectors_at vector_pitch partials_at outputs slice_pitch",
    )


Options = c_int * (OPTIONS.itemsize // 4)


class Layer(Structure):
    _fields_ = (
        *_each(c_int, "hidden state directions"),
        ("reversed", c_int * 2),
        *_each(c_int, "units rows sets shared_bytes"),
        ("products", Product * 2),
        ("options", Options * 2),
        ("weight_format", c_int),
        *_each(c_void_p * 2, "bias_ih bias_hh unit_vectors"),
        ("tiles", c_void_p),
        ("heads", c_int),
    )


class Call(Structure):
    _fields_ = (
        *_each(c_int, "steps batch format"),
        *_each(c_void_p, "lengths h_in c_in h_out c_out sequence input_sums tape totals"),
        ("vectors", c_void_p * 2),
        *_each(c_int, "first_row first_chain round"),
        *_each(c_void_p, "products carries"),
    )


class Matrices(Structure):
    _fields_ = (
        ("at", c_void_p * 2 * 2),
        *_each(c_int, "transposed chunks"),
        ("tiles", c_void_p),
    )


class Conversion(Structure):
    _fields_ = (
        *_each(c_void_p, "source target lengths"),
        ("size", c_longlong),
        *_each(c_int, "width batch source_format target_format"),
    )


class Sharing(Structure):
    _fields_ = (
        *_each(c_void_p, "source target"),
        ("size", c_longlong),
        *_each(c_int, "width terms copies source_format target_format"),
    )


class RowSum(Structure):
    _fields_ = (*_each(c_void_p, "source target"), *_each(c_int, "rows width format"))
