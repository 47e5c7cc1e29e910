"""The fused CPU kernels, in their build variants."""

import os
from dataclasses import dataclass

import numpy as np

from rnnops.cpu import build as builder
from rnnops.cpu.build import Variant
from rnnops.cpu.layer import fused_layers
from rnnops.driver import Stack
from rnnops.errors import UnavailableError
from rnnops.implementation import Precision
from rnnops.rnn import RNN

__all__ = ["AVX2", "CLANG", "GCC", "GENERIC", "NATIVE", "FusedCPU", "Variant"]


@dataclass(frozen=True)
class FusedCPU:
    """The one source, built one way."""

    name: str
    variant: Variant

    def unavailable(self) -> str | None:
        try:
            builder.check_buildable(self.variant)
        except UnavailableError as error:
            return str(error)
        return None

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if precision != "float32":
            return f"the CPU kernels compute in float32, not {precision}"
        return None

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> Stack:
        return Stack(rnn, fused_layers(builder.load(self.variant), rnn, threads), np)

    def build(self) -> str:
        bits = 32 * builder.load(self.variant).lanes
        return f"{bits}-bit vectors, by {builder.compiler_version(self.variant.command)}"

    def details(self) -> dict[str, str]:
        return {
            "compiler": builder.compiler_version(self.variant.command),
            "flags": " ".join(self.variant.all_flags),
            "build": builder.build_key(self.variant),
        }


_THIS_CPU = ("-march=native",) if os.uname().machine == "x86_64" else ("-mcpu=native",)

NATIVE = FusedCPU("native", Variant(flags=_THIS_CPU))
GCC = FusedCPU("gcc", Variant("g++", _THIS_CPU))
CLANG = FusedCPU("clang", Variant("clang++", _THIS_CPU))
AVX2 = FusedCPU("avx2", Variant(flags=("-march=x86-64-v3",), cpu_features=("avx2", "fma", "bmi2")))
GENERIC = FusedCPU("generic", Variant())
