"""Continue a text, one byte at a time, with a character model that Darknet trained."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import rnnops


def with_temperature(network: rnnops.Network, temperature: float) -> rnnops.Network:
    *layers, last = network.layers
    if not isinstance(last, rnnops.Softmax) or last.groups != 1:
        raise rnnops.InputError("the network does not end in one [softmax] over the next byte")
    if network.input_size != network.output_size or network.input_size > 256:
        raise rnnops.InputError(
            f"the network has {network.input_size} inputs and {network.output_size} outputs; "
            "expected one of each per byte, so at most 256"
        )
    return rnnops.Network((*layers, replace(last, temperature=temperature)))


def continuation(network: rnnops.Network, text: bytes, impl: str, seed: int) -> Iterator[int]:
    """The stream takes the whole text as one chunk, and then each byte that it chose itself."""
    if not text or max(text) >= network.input_size:
        raise rnnops.InputError(
            f"the text is {text!r}; expected one or more bytes, all below {network.input_size}"
        )
    one_hot = np.eye(network.input_size, dtype=np.float32)
    stream, generator = rnnops.compile(network, impl).stream(), np.random.default_rng(seed)
    chunk = list(text)
    while True:
        chances = stream(one_hot[chunk, None])[-1, 0].astype(np.float64)
        if not np.isfinite(chances).all():
            raise rnnops.InputError("the network gives NaN; is the dialect right?")
        chunk = [int(generator.choice(len(chances), p=chances / chances.sum()))]
        yield chunk[0]


def main(
    cfg: Path,
    weights: Path,
    text: Annotated[str, typer.Argument(help="The seed text.")],
    dialect: Annotated[str, typer.Option(help="pjreddie or alexeyab: which Darknet trained it.")],
    length: Annotated[int, typer.Option(min=0, max=10**9, help="Bytes to add.")] = 1000,
    temperature: Annotated[float, typer.Option(help="Lower is more cautious.")] = 0.7,
    seed: Annotated[int, typer.Option(min=0, help="Of the random choices.")] = 0,
    impl: str = "native",
) -> None:
    """Continue TEXT with the character model in CFG and WEIGHTS."""
    pending = os.fsencode(text)  # shown with the first new byte, when all has been accepted
    try:
        network = with_temperature(rnnops.load_darknet(cfg, weights, dialect), temperature)
        for byte in islice(continuation(network, pending, impl, seed), length):
            sys.stdout.buffer.write(pending + bytes([byte]))
            sys.stdout.buffer.flush()
            pending = b""
    except rnnops.Error as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None
    sys.stdout.buffer.write(pending + b"\n")


if __name__ == "__main__":
    typer.run(main)
