"""Random calls of the layers that PyTorch has, from one step of one row up.

A converted layer reads its weights in every call, so small calls are where it could fall behind.
"""

from collections.abc import Iterator
from random import Random

_CELLS = ("lstm", "gru", "lstm", "gru", "tanh", "lstm", "gru", "relu")
_WIDTHS = (8, 1024)
_MOST_PRODUCTS = 3e8  # roughly, in one call: it keeps PyTorch's time and the float64 check short


def single_step_tokens(seed: int) -> list[str]:
    """Every other one is a stream, for which PyTorch's users take `LSTMCell` and its like."""
    random, tokens = Random(f"steps {seed}"), []
    for index, (cell, _, batch, inputs, hidden) in enumerate(_sizes(random, 24, 1, 16)):
        layers = random.choices([1, 2], [3, 1])[0]
        mode = "-stream" * (index % 2)
        tokens.append(f"{cell}-t1-n{batch}-i{inputs}-h{hidden}-l{layers}{mode}")
    return tokens


def layer_tokens(seed: int) -> list[str]:
    """Each cell's smallest call, then random ones. A third of those train."""
    random = Random(f"layers {seed}")
    tokens = [
        f"{cell}-t1-n1-i8-h8{mode}"
        for cell in ("lstm", "gru", "tanh")
        for mode in ("", "-stream", "-train")
    ]
    for index, (cell, steps, batch, inputs, hidden) in enumerate(_sizes(random, 48, 128, 64)):
        layers, directions = random.choices([1, 2], [3, 1], k=2)
        weights = 4 * layers * directions * hidden * (inputs + hidden)
        steps = max(1, min(steps, int(_MOST_PRODUCTS / (weights * batch))))
        mode = "-train" if index % 3 == 0 else "-ragged" * (steps > 1 and random.random() < 0.2)
        sizes = f"t{steps}-n{batch}-i{inputs}-h{hidden}-l{layers}"
        tokens.append(f"{cell}-{sizes}{'-bi' * (directions - 1)}{mode}")
    return tokens


def _sizes(
    random: Random, count: int, most_steps: int, most_rows: int
) -> Iterator[tuple[str, int, int, int, int]]:
    """Cells, steps, rows, inputs and hidden units."""
    cells = random.sample(_CELLS, count, counts=[count // len(_CELLS)] * len(_CELLS))
    ranges = (1, most_steps), (1, most_rows), _WIDTHS, _WIDTHS
    steps, rows, inputs, hidden = (_spread(random, count, *ends) for ends in ranges)
    return zip(cells, steps, rows, inputs, hidden, strict=True)


def _spread(random: Random, count: int, low: int, high: int) -> list[int]:
    """Log-uniform, and each from another part of the range, so that no seed is an easy one."""
    places = ((part + random.random()) / count for part in random.sample(range(count), count))
    return [int(low * ((high + 1) / low) ** place) for place in places]
