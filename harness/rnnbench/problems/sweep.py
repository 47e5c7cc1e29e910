"""Random cells, options and sizes, on which no kernel can have been tuned."""

from random import Random

from rnnbench.problems.cells import find_cell
from rnnbench.problems.shapes import Shape
from rnnbench.problems.tokens import read_token
from rnnbench.problems.workload_tokens import spelling

SHAPES = 60
RANGES = {"t": (1, 1000), "n": (1, 256), "i": (8, 2048), "h": (8, 2048)}

# These keep the slowest peer's call, its preparation and the float64 check short.
_MOST_OPERATIONS = 1.5e9
_MOST_WEIGHTS = 6_000_000  # unless the hidden size needs more
_MOST_ACTIVATIONS = 2_000_000
_LEAST_ROWS = 8  # a step of fewer rows costs as much, since it waits for its weights

_CELLS = {"lstm": 9, "gru": 8, "tanh": 2, "relu": 1}
# Bounded ones, since the input's part of a pre-activation may be large here.
_ACTIVATIONS = {
    "lstm": ("act.hard_sigmoid.tanh.tanh", "act.sigmoid.softsign.softsign"),
    "gru": ("act.hard_sigmoid.tanh", "act.sigmoid.softsign"),
}


def sweep_tokens(seed: int) -> list[str]:
    """Each size comes once from every sixtieth of its range, so that no seed is an easy one."""
    random = Random(seed)
    parts = {key: random.sample(range(SHAPES), SHAPES) for key in RANGES}
    parts["h"].sort()
    tokens = []
    for index in range(SHAPES):
        places = {key: (own[index] + random.random()) / SHAPES for key, own in parts.items()}
        sizes = {key: _size(random, RANGES[key], place) for key, place in places.items()}
        sizes["l"] = random.choices([1, 2, 3], [7, 2, 1])[0]
        cell = random.choices(list(_CELLS), list(_CELLS.values()))[0]
        tokens.append(_cut_to_fit(random, cell, sizes, _options(random, cell, sizes["h"])))
    return tokens


def _cut_to_fit(random: Random, cell: str, sizes: dict[str, int], options: list[str]) -> str:
    """Drawing again in place of cutting would leave mostly short calls, which flatter us."""
    while True:
        words = [cell, *(f"{key}{size}" for key, size in sizes.items()), *options]
        recipe = read_token("-".join(words))
        shape = Shape.described_by(recipe, find_cell(recipe.cell).cell)
        if shape.weights > max(_MOST_WEIGHTS, _least_room(shape)):
            if "bi" in options:
                options.remove("bi")
                continue
            key = "l" if sizes["l"] > 1 else "i"
        elif _is_too_long(shape, recipe.steps, recipe.batch):
            key = random.choice("tn")
        else:
            return spelling(recipe)
        sizes[key] = max(1, sizes[key] * 3 // 4)


def _least_room(shape: Shape) -> float:
    """For the weights that the hidden size brings with it, and for a few inputs."""
    return 1.1 * (shape.recurrent_weights + shape.projection * shape.hidden)


def _is_too_long(shape: Shape, steps: int, batch: int) -> bool:
    operations = 2 * shape.weights * steps * max(batch, _LEAST_ROWS)
    return operations > _MOST_OPERATIONS or shape.activations(steps, batch) > _MOST_ACTIVATIONS


def _options(random: Random, cell: str, hidden: int) -> list[str]:
    """No peer has a projection together with the rarer options, so they are drawn apart."""
    chances = {"nobias": 0.1}
    if cell == "lstm" and random.random() < 0.15:
        words = [f"proj{random.randint(hidden // 8, hidden // 2)}"]
        words += random.choices(["", "bi"], [3, 1])
    else:
        words = random.choices(["", "bi", "rev"], [13, 5, 2])
        chances["clip"] = 0.1
        chances |= {"lstm": {"peep": 0.15, "coupled": 0.1}, "gru": {"before": 0.3}}.get(cell, {})
        if cell in _ACTIVATIONS:
            chances[random.choice(_ACTIVATIONS[cell])] = 0.15
    return words + [word for word, chance in chances.items() if random.random() < chance]


def _size(random: Random, ends: tuple[int, int], place: float) -> int:
    """Log-uniform. Half of the larger ones are multiples of 16, as people's sizes mostly are."""
    low, high = ends
    size = int(low * ((high + 1) / low) ** place)
    return (
        16 * round(size / 16) if 16 <= size <= high - high % 16 and random.random() < 0.5 else size
    )
