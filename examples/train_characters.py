"""Train one character model twice from one seed, with torch.nn and with rnnops.torch."""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple

import torch
import typer
from matplotlib.figure import Figure
from torch import Tensor

import rnnops.torch

EMBEDDING, HIDDEN, LAYERS = 32, 128, 2
WINDOW, BATCH = 64, 32


class Cell(StrEnum):
    LSTM = "lstm"
    GRU = "gru"
    RNN = "rnn"


class Curve(NamedTuple):
    seconds: list[float]
    losses: list[float]


class CharacterModel(torch.nn.Module):
    def __init__(self, cell: Cell, characters: int) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(characters, EMBEDDING)
        self.recurrence = getattr(torch.nn, cell.name)(EMBEDDING, HIDDEN, LAYERS)
        self.scores = torch.nn.Linear(HIDDEN, characters)

    def forward(self, windows: Tensor) -> Tensor:
        """The loss of guessing each character from those before it."""
        y, _ = self.recurrence(self.embedding(windows[:-1]))
        return torch.nn.functional.cross_entropy(
            self.scores(y).flatten(0, 1), windows[1:].flatten()
        )


def read_text(path: Path | None) -> str:
    """The file, or else the library's own source, which is always at hand."""
    paths = [path] if path else sorted(Path(rnnops.__file__).parent.rglob("*.py"))
    try:
        text = "".join(each.read_text(encoding="utf-8-sig") for each in paths)
    except UnicodeDecodeError:
        raise typer.BadParameter(f"{path} is not UTF-8 text") from None
    if len(text) <= WINDOW:
        raise typer.BadParameter(f"{path} has {len(text)} characters; expected over {WINDOW}")
    return text


def train(model: CharacterModel, windows: Tensor, steps: int, seed: int) -> Curve:
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    generator = torch.Generator().manual_seed(seed)
    model(windows[:1].T).backward()  # the first call compiles the kernels: keep it off the clock
    curve, start = Curve([], []), time.perf_counter()
    for _ in range(steps):
        loss = model(windows[torch.randint(len(windows), (BATCH,), generator=generator)].T)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        curve.losses.append(loss.item())
        curve.seconds.append(time.perf_counter() - start)
    return curve


def plot(curves: dict[str, Curve], title: str, out: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="seconds", ylabel="loss, nats per character")
    for name, curve in curves.items():
        axes.plot(curve.seconds, curve.losses, label=name, linewidth=1)
    axes.legend()
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out)


def main(
    text: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="What to learn, instead of rnnops' source."),
    ] = None,
    cell: Cell = Cell.GRU,
    steps: Annotated[int, typer.Option(min=1)] = 300,
    seed: int = 0,
    out: Annotated[Path, typer.Option(dir_okay=False)] = Path("reports/local/training.png"),
) -> None:
    """Plot the loss against time for torch.nn's layer and for the fused one."""
    corpus = read_text(text)
    codes = {character: code for code, character in enumerate(sorted(set(corpus)))}
    windows = torch.tensor([codes[each] for each in corpus]).unfold(0, WINDOW + 1, 1)
    curves = {}
    for name in ("torch.nn", "rnnops.torch"):
        torch.manual_seed(seed)
        model = CharacterModel(cell, len(codes))
        if name == "rnnops.torch":
            rnnops.torch.convert(model)  # the only difference between the two runs
        seconds, losses = curves[name] = train(model, windows, steps, seed)
        print(f"{name}: loss {losses[0]:.4f} to {losses[-1]:.4f} in {seconds[-1]:.2f} s")
    plot(curves, f"{steps} steps of a {LAYERS}-layer {cell.name} of {HIDDEN} units", out)
    print(f"Wrote {out}")


if __name__ == "__main__":
    typer.run(main)
