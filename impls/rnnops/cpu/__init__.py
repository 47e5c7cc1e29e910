"""The fused CPU kernels, in their build variants."""

import os
from dataclasses import dataclass, replace
from typing import ClassVar

# For `compile`'s default threads. A server may give up its right to read it after its imports.
import proclimits  # noqa: F401

from rnnops.cells import is_usual, struct_name
from rnnops.cpu import build as builder
from rnnops.cpu import mkl
from rnnops.cpu.build import Variant
from rnnops.cpu.layer import FusedStack
from rnnops.errors import UnavailableError
from rnnops.implementation import Precision
from rnnops.rnn import RNN

__all__ = [
    "AVX2",
    "BINARY",
    "CLANG",
    "CLANG_MKL",
    "GCC",
    "GENERIC",
    "MKL",
    "NATIVE",
    "SANITIZE",
    "FusedCPU",
    "Variant",
]

BINARY = "binary"  # the detail that two variants share only if they are one binary
_LONGEST_INTEGER_ROW = 2**16  # so that no sum overflows 32 bits


@dataclass(frozen=True)
class FusedCPU:
    """The one source, built one way."""

    name: str
    variant: Variant
    extended: ClassVar[bool] = True  # it takes declared cells, heads and projected input
    thread_safe: ClassVar[bool] = True

    def unavailable(self) -> str | None:
        try:
            builder.check_loadable(self.variant)
        except UnavailableError as error:
            return str(error)
        return None

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if self.variant.blas and precision != "float32":
            return f"MKL's products are used in float32, not {precision}"
        if precision not in builder.PRECISION_FLAGS:
            return f"the CPU kernels compute in float32, int16, bfloat16 or int8, not {precision}"
        depth = max(0 if rnn.projected else rnn.input_size, rnn.hidden_size, rnn.output_size)
        if precision in ("int16", "int8") and depth > _LONGEST_INTEGER_ROW:
            return f"an {precision} row has at most {_LONGEST_INTEGER_ROW:,} values, not {depth:,}"
        return None

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> FusedStack:
        library = builder.load(self.variant, precision)
        if rnn.cell.traits.declared:
            code = builder.load_cell(self.variant, rnn.cell)
        else:
            usual = all(is_usual(cell, rnn.has_peepholes) for cell in rnn.cells)
            code = library.cells[struct_name(rnn.cell, usual)]
        return FusedStack(library, code, rnn, threads)

    def build(self) -> str:
        bits = 32 * builder.load(self.variant).lanes
        products = f" and MKL {mkl.find().version}" if self.variant.blas else ""
        return f"{bits}-bit vectors{products}, by {builder.built_by(self.variant)}"

    def details(self) -> dict[str, str]:
        return {
            "compiler": builder.built_by(self.variant),
            "flags": " ".join(self.variant.all_flags),
            **({"mkl": mkl.find().version} if self.variant.blas else {}),
            BINARY: builder.build_key(self.variant),
        }


_THIS_CPU = ("-march=native",) if os.uname().machine == "x86_64" else ("-mcpu=native",)

NATIVE = FusedCPU("native", Variant(flags=_THIS_CPU))
GCC = FusedCPU("gcc", Variant("g++", _THIS_CPU))
CLANG = FusedCPU("clang", Variant("clang++", _THIS_CPU))
AVX2 = FusedCPU("avx2", Variant(flags=("-march=x86-64-v3",), cpu_features=("avx2", "fma", "bmi2")))
GENERIC = FusedCPU("generic", Variant())
MKL = FusedCPU("mkl", replace(GCC.variant, blas="mkl"))
CLANG_MKL = FusedCPU("clang-mkl", replace(CLANG.variant, blas="mkl"))
# With the default vectors, since the sanitizers do not look at AVX-512's masked loads and stores.
_SANITIZING = ("-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
SANITIZE = FusedCPU("sanitize", Variant("g++", _SANITIZING))
