"""Cells as users would declare them, and seeded random ones."""

import random
from dataclasses import dataclass

import rnnops
from rnnops import math
from rnnops.math import relu, sigmoid, tanh


class Leaky(rnnops.Cell):
    gates = ("f", "g")
    states = ("c",)
    vectors = ("leak",)

    def step(self, a, u, state, vectors):
        c = sigmoid(a.f + u.f + vectors.leak) * state.c + tanh(a.g + u.g)
        return {"h": tanh(c), "c": c}


class IndRNN(rnnops.Cell):
    gates = ("h",)
    recurrent = False
    vectors = ("v",)

    def step(self, a, u, state, vectors):
        return {"h": relu(a.h + vectors.v * state.h)}


class UserLSTM(rnnops.Cell):
    gates = ("i", "f", "g", "o")
    states = ("c",)

    def step(self, a, u, state, vectors):
        c = sigmoid(a.f + u.f) * state.c + sigmoid(a.i + u.i) * tanh(a.g + u.g)
        return {"h": sigmoid(a.o + u.o) * tanh(c), "c": c}


class UserGRU(rnnops.Cell):
    gates = ("r", "z", "n")

    def step(self, a, u, state, vectors):
        z = sigmoid(a.z + u.z)
        return {"h": (1 - z) * tanh(a.n + sigmoid(a.r + u.r) * u.n) + z * state.h}


# Between them these use all that a step may, and each is continuous for any x and y.
_TERMS = (
    lambda x, y: math.sigmoid(x) * y,
    lambda x, y: math.tanh(x - y),
    lambda x, y: math.relu(x) - 0.5 * y,
    lambda x, y: math.silu(x + y),
    lambda x, y: math.softplus(x) * -y,
    lambda x, y: math.log_sigmoid(x) + y / 3,
    lambda x, y: math.exp(-math.abs(x)) + y,
    lambda x, y: math.log(1 + x * x) - y,
    lambda x, y: y / math.sqrt(x * x + 0.5),
    lambda x, y: math.minimum(x, 0.25 + y),
    lambda x, y: math.maximum(x, -0.5) + y,
    lambda x, y: math.where(
        x > -1, math.sqrt(x + 2), 1 + (x + 1) * tanh(y)
    ),  # NaN in the unused branch
    lambda x, y: math.where(x == 0, x * y, x) + (y <= 0.125) * (y - 0.125),
    lambda x, y: math.where((x >= 0.25) * (x != 0), 0.5 - x, x * (x < 1)) + y,
)


@dataclass(frozen=True)
class RandomCell(rnnops.Cell):
    """Its counts of gates, states and vectors follow from the seed, as its equations do.

    Each has half of the terms: an even seed the first, third and so on, and an odd one the rest.
    """

    seed: int = 0

    @property
    def gates(self):
        return tuple(f"g{index}" for index in range(1 + (2 * self.seed + 2) % 5))

    @property
    def recurrent(self):
        return self.seed % 4 != 3

    @property
    def states(self):
        return tuple(f"s{index}" for index in range((self.seed + 2) % 4))

    @property
    def vectors(self):
        return tuple(f"v{index}" for index in range((self.seed + 1) % 3))

    def step(self, a, u, state, vectors):
        choices = random.Random(self.seed)
        values = [getattr(vectors, name) for name in self.vectors]
        values += [getattr(state, name) for name in self.states]
        values += [state.h] if u is None or choices.random() < 0.5 else []
        for gate in self.gates:
            own, other = getattr(a, gate), getattr(u, gate, 0)
            values.append(own + other if choices.random() < 0.6 else own - 0.5 * other)
        unused = choices.sample(values, len(values))
        terms = _TERMS[self.seed % 2 :: 2]
        for term in choices.sample(terms, len(terms)):
            x, y = (unused.pop(0) if unused else choices.choice(values) for _ in range(2))
            values.append(term(x, y))
            unused.append(values[-1])
        new = {name: tanh(choices.choice(values[-len(terms) :])) for name in self.states}
        return new | {"h": tanh(0.5 * sum(unused))}


def random_cell(seed):
    return RandomCell(seed)
