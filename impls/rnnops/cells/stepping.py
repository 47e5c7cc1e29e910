"""Calling a cell's `step`."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Protocol

from rnnops.errors import DeclarationError
from rnnops.values import Compute, Value, unwrapped


class Declaration(Protocol):
    """What a subclass of `Cell` declares."""

    @property
    def name(self) -> str: ...
    @property
    def gates(self) -> Sequence[str]: ...
    @property
    def recurrent(self) -> bool: ...
    @property
    def states(self) -> tuple[str, ...]: ...
    @property
    def vectors(self) -> tuple[str, ...]: ...

    def step(self, a: Any, u: Any, state: Any, vectors: Any) -> Mapping[str, Any]: ...


class _Named:
    """Values as attributes."""

    def __init__(
        self, kind: str, names: Sequence[str], compute: Compute, contents: Sequence[Any]
    ) -> None:
        values = {name: Value(compute, each) for name, each in zip(names, contents, strict=True)}
        vars(self).update(values, _kind=kind)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        known = ", ".join(each for each in vars(self) if each != "_kind") or "none"
        raise DeclarationError(f"there is no {self._kind} {name!r}; the cell has {known}")

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise DeclarationError(
            f"the {self._kind} {name!r} is assigned to; return new states instead"
        )


def run_step(
    cell: Declaration,
    compute: Compute,
    a: Sequence[Any],
    u: Sequence[Any] | None,
    state: Sequence[Any],
    vectors: Sequence[Any],
) -> list[Any]:
    """The new h and states, from whatever `compute` works on. A result may be a float.

    The arguments are in the order of the cell's gates, of h and its states, and of its vectors.
    """
    names = ("h", *cell.states)
    new = cell.step(
        _Named("gate", cell.gates, compute, a),
        None if u is None else _Named("gate", cell.gates, compute, u),
        _Named("state", names, compute, state),
        _Named("vector", cell.vectors, compute, vectors),
    )
    expected = f"expected a dictionary with exactly {', '.join(map(repr, names))}"
    if not isinstance(new, Mapping):
        raise DeclarationError(f"step returns a {type(new).__name__}; {expected}")
    for name in (*names, *new):
        if name not in new:
            raise DeclarationError(f"step does not return {name!r}; {expected}")
        if name not in names:
            raise DeclarationError(f"step returns {name!r}, which `states` lacks; {expected}")
    return [unwrapped(new[name]) for name in names]
