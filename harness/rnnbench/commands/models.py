"""The options that go with `--model`, and the list of the layers that were found."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from rnnbench.problems.models import ModelOptions, Models, listing, read_models
from rnnbench.report.terminal import print_table

Steps: TypeAlias = Annotated[
    list[int] | None,
    typer.Option(min=1, help="Steps to time a --model at; repeatable. Default: 1 and 100."),
]
Batch: TypeAlias = Annotated[
    list[int] | None,
    typer.Option(min=1, help="Rows to time a --model at; repeatable. Default: 1."),
]
Input: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Your own input for a --model: a .npy of (steps, batch, inputs) or (steps, inputs).",
    ),
]
Weights: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The weights of a Darknet .cfg. Default: the .weights beside it."
    ),
]
Dialect: TypeAlias = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Which Darknet saved the --model: pjreddie or alexeyab."),
]
Nonlinearity: TypeAlias = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="tanh or relu, for a plain RNN in a PyTorch --model."),
]


def listed(paths: Sequence[Path], options: ModelOptions) -> Models:
    """What the model files hold. Their layers are shown now, before the long part of a run."""
    models = read_models(paths, options)
    if models.layers:
        print_table(*listing(models))
    return models
