"""A program's derivative, as another program: reverse-mode differentiation."""

from collections.abc import Callable
from typing import Any, TypeAlias

from rnnops.cells.program import Program, Tracer
from rnnops.math import sigmoid, where
from rnnops.values import COMPARISONS, Value, unwrapped

# Where a gradient counts: wherever each of these conditions, by its index, is as stated. Elsewhere
# it stands for zero and may hold anything, such as 0 times the infinite slope of an unused branch.
Guard: TypeAlias = tuple[tuple[int, bool], ...]
Share: TypeAlias = tuple[Any, Guard]

# (the result's gradient, the result, *the operands) -> the operands' gradients
_RULES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda d, y, x, z: (d, d),
    "sub": lambda d, y, x, z: (d, -d),
    "mul": lambda d, y, x, z: (d * z, d * x),
    "div": lambda d, y, x, z: (d / z, -(d / z * y)),
    "neg": lambda d, y, x: (-d,),
    "sigmoid": lambda d, y, x: (d * (y * (1 - y)),),
    "tanh": lambda d, y, x: (d * (1 - y * y),),
    "silu": lambda d, y, x: (d * (sigmoid(x) + y * (1 - sigmoid(x))),),
    "softplus": lambda d, y, x: (d * sigmoid(x),),
    "log_sigmoid": lambda d, y, x: (d * sigmoid(-x),),
    "exp": lambda d, y, x: (d * y,),
    "log": lambda d, y, x: (d / x,),
    "sqrt": lambda d, y, x: (0.5 * d / y,),
    "abs": lambda d, y, x: (where(x < 0, -d, where(x == 0, 0, d)),),
}


def derivative(program: Program) -> Program:
    """From the program's inputs and its outputs' gradients, to its inputs' gradients."""
    tracer = Tracer(program.inputs + len(program.outputs))
    values: list[Any] = list(tracer.inputs[: program.inputs])

    def fetch(operands: tuple[int | float, ...]) -> list[Any]:
        return [values[each] if isinstance(each, int) else each for each in operands]

    for operation, operands in program.nodes:
        values.append(Value(tracer, tracer(operation, *map(unwrapped, fetch(operands)))))
    shares: list[list[Share]] = [[] for _ in values]
    for output, gradient in zip(program.outputs, tracer.inputs[program.inputs :], strict=True):
        if isinstance(output, int):
            shares[output].append((gradient, ()))

    for index, (operation, operands) in reversed(list(enumerate(program.nodes, program.inputs))):
        if shares[index] and operation not in COMPARISONS:
            gradient, guard = _total(tracer, shares[index])
            parts = _passed_on(operation, gradient, values[index], *fetch(operands))
            for operand, part in zip(operands, parts, strict=True):
                if isinstance(operand, int) and part:
                    shares[operand].append((part[0], guard + part[1]))

    totals = (_total(tracer, each) if each else (0.0, ()) for each in shares[: program.inputs])
    return tracer.program([unwrapped(_masked(tracer, *each)) for each in totals])


def _passed_on(operation: str, d: Value, y: Value, *operands: Any) -> list[Share | None]:
    """Each operand's part of the gradient `d` of the result `y`."""
    if operation in _RULES:
        return [(each, ()) for each in _RULES[operation](d, y, *operands)]
    x = operands[0]
    if operation == "where":
        return [None, (d, ((x.contents, True),)), (d, ((x.contents, False),))]
    if operation == "relu":
        return [(d, (((x <= 0).contents, False),))]
    z = operands[1]
    d = where(x == z, 0.5 * d, d)
    beaten = (x < z, z < x) if operation == "maximum" else (z < x, x < z)
    return [(d, ((each.contents, False),)) for each in beaten]


def _total(tracer: Tracer, shares: list[Share]) -> Share:
    """The sum of a value's shares, which counts wherever one of them does."""
    guards = [guard for _, guard in shares]
    common = tuple(each for each in guards[0] if all(each in guard for guard in guards))
    rests = [tuple(each for each in guard if each not in common) for guard in guards]
    total = sum(_masked(tracer, part, rest) for (part, _), rest in zip(shares, rests, strict=True))
    either_way = any(len(rest) == 1 and ((rest[0][0], not rest[0][1]),) in rests for rest in rests)
    if () in rests or either_way:
        return total, common
    users: Any = sum(_masked(tracer, 1.0, rest) for rest in dict.fromkeys(rests))
    return total, (*common, (users.contents, True))


def _masked(tracer: Tracer, gradient: Any, guard: Guard) -> Any:
    for index, holds in guard:
        condition = Value(tracer, index)
        gradient = where(condition, gradient, 0) if holds else where(condition, 0, gradient)
    return gradient
