"""The class that every cell extends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from inspect import get_annotations
from typing import TYPE_CHECKING, Any, ClassVar

from rnnops.cells.activations import Activation
from rnnops.cells.tracing import trace
from rnnops.cells.traits import Traits
from rnnops.errors import DeclarationError


@dataclass(frozen=True)
class Cell:
    """One step of a recurrence. A subclass names its gates and defines `step`.

    Its options are the fields of a frozen dataclass, with or without the decorator.
    """

    name: ClassVar[str] = "Cell"  # by default, the class's
    gates: ClassVar[Sequence[str]] = ()  # the blocks of rows in the weights, in order
    recurrent: ClassVar[bool] = True  # False: there is no weight_hh or bias_hh, and u is None
    states: ClassVar[tuple[str, ...]] = ()  # carried besides h
    vectors: ClassVar[tuple[str, ...]] = ()  # learned, with one value for each unit

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for base in filter(lambda each: issubclass(each, Cell), cls.__bases__):
            _as_dataclass(base)  # or a decorator on this class would miss its options
        if "name" not in vars(cls) and cls.step is not Cell.step:
            cls.name = cls.__name__

    if not TYPE_CHECKING:  # a type checker would take this for the constructor's signature

        def __new__(cls, *options, **named):
            _require_typed_options(_as_dataclass(cls))
            return super().__new__(cls)

    def step(self, a: Any, u: Any, state: Any, vectors: Any) -> Mapping[str, Any]:
        """The new `h` and states, by name, for one unit.

        `a` = W x + b and `u` = R h + b' have an attribute for each gate, `state` for the old `h`
        and each of `states`, and `vectors` for each of those.
        """
        raise DeclarationError("it has no step(self, a, u, state, vectors)")

    @property
    def traits(self) -> Traits:
        """Raises DeclarationError if the class does not declare a cell."""
        return trace(self).traits

    @classmethod
    def activation_options(cls) -> tuple[str, ...]:
        """The options that hold an `Activation`. Only the classic cells have such."""
        return ()

    @property
    def activations(self) -> tuple[Activation, ...]:
        return tuple(getattr(self, option) for option in self.activation_options())


def option_names(kind: type[Cell]) -> tuple[str, ...]:
    return tuple(field.name for field in fields(_as_dataclass(kind)))


def why_no_gradient(*cells: Cell) -> str | None:
    """Why the project's own implementations cannot differentiate these cells, if they cannot."""
    return next(filter(None, (cell.traits.no_gradient for cell in cells)), None)


def _as_dataclass(kind: type[Cell]) -> type[Cell]:
    """Not done when the class is made, since a decorator may follow, and cannot come second."""
    for each in reversed(kind.__mro__):
        if issubclass(each, Cell) and "__dataclass_fields__" not in vars(each):
            if "__init__" in vars(each):
                raise DeclarationError(
                    f"{each.__name__} has an __init__; expected its options as the fields of a "
                    "frozen dataclass, such as `rate: float = 0.5`"
                )
            try:
                dataclass(frozen=True)(each)
            except (TypeError, ValueError) as error:
                raise DeclarationError(f"{each.__name__} has a bad option: {error}") from None
    return kind


@lru_cache(maxsize=256)
def _require_typed_options(kind: type[Cell]) -> None:
    """Without a type, a new default for an inherited option is no field, and has no effect."""
    for name in option_names(kind):
        setter = next((each for each in kind.__mro__ if name in vars(each)), None)
        if setter and name not in get_annotations(setter):
            raise DeclarationError(
                f"{setter.__name__} sets the option {name} without a type; expected a field, "
                f"such as `{name}: float = 0.5`"
            )
