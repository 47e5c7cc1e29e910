"""The options that go with `--model`."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from rnnbench.problems.models import ModelOptions

Steps: TypeAlias = Annotated[
    list[int] | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Steps to time a --model at; repeatable. Default: the model's own, or 1 and 100.",
    ),
]
Batch: TypeAlias = Annotated[
    list[int] | None,
    typer.Option(
        min=1,
        metavar="N",
        help="The batch size to time a --model at; repeatable. Default: the model's own, or 1.",
    ),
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


Direction: TypeAlias = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="forward or bidirectional, for a quantised PyTorch --model that does not tell.",
    ),
]
Train: TypeAlias = Annotated[
    bool, typer.Option("--train", help="Time the training of a --model, and not its inference.")
]
Dims: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=SIZE",
        help="A free axis of an ONNX --model, as batch=8, or an input's shape, as audio=1,576; "
        "repeatable. Default: a guess.",
    ),
]
Feeds: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        metavar="INPUT=VALUE",
        help="A .npy file or a number for an input of an ONNX --model; repeatable.",
    ),
]


def options_among(values: Mapping[str, Any]) -> ModelOptions:
    """From a command's options by name, as the parser leaves them. It need not have them all."""
    given = {each.name: value for each in fields(ModelOptions) if (value := values.get(each.name))}
    for name in given.keys() & {"input", "weights"}:
        given[name] = Path(given[name])
    return ModelOptions(**given)
