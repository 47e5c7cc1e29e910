"""The recurrent shapes of Baidu's DeepBench, each with as many inputs as hidden units."""

from itertools import product
from typing import TypeAlias

# A cell, and the hidden sizes, batches and steps that are combined in every way.
_Grid: TypeAlias = tuple[str, tuple[int, ...], tuple[int, ...], tuple[int, ...]]

_FEW, _MANY = (1, 2, 4), (16, 32, 64, 128)
_WIDE, _LONG = (1536, 2048, 2560, 2816), (187, 375, 750, 1500)

_INFERENCE: list[_Grid] = [
    ("relu", (32,), (1,), (672,)),
    ("relu", (64,), (1,), (96,)),
    ("lstm", (256,), _FEW, (150,)),
    ("lstm", (512, 1024, 2048), _FEW, (25,)),
    ("lstm", (1536,), _FEW, (50,)),
    ("gru", (512,), _FEW, (1,)),
    ("gru", (1024,), _FEW, (1500,)),
    ("gru", _WIDE, _FEW, _LONG),
]
_TRAINING: list[_Grid] = [
    ("relu", (1760, 2048, 2560), _MANY, (50,)),
    ("lstm", (256,), (16, 32, 64), (150,)),
    ("lstm", (512, 1024, 2048, 4096), _MANY, (25,)),
    ("lstm", (1536,), (8, 16, 32), (50,)),
    ("gru", (512,), (32,), (1,)),
    ("gru", (1024,), (32, 64), (1500,)),
    ("gru", _WIDE, (32,), _LONG),
]


def deepbench_tokens(*, training: bool) -> list[str]:
    return [
        f"{cell}-t{steps}-n{batch}-i{hidden}-h{hidden}{'-train' if training else ''}"
        for cell, *sizes in (_TRAINING if training else _INFERENCE)
        for hidden, batch, steps in product(*sizes)
    ]
