"""A declared cell's step in as few PyTorch operations as someone would write by hand."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import permutations

from rnnops.cells import Program
from rnnops.values import COMPARISONS


class Varies(IntEnum):
    """What a value depends on, which decides how often it must be computed."""

    NEVER = 0  # numbers and vectors
    WITH_INPUT = 1  # for all steps at once
    WITH_STATE = 2  # in the loop


@dataclass(eq=False)
class Term:
    """An input or a number if it has no operands, and otherwise a function of PyTorch's."""

    operation: str
    varies: Varies
    operands: tuple["Term", ...] = ()
    number: float | None = None


def terms_of(program: Program, inputs: Sequence[Term]) -> list[Term]:
    """The program's outputs. Comparisons give masks, so they are cast where a number is needed."""
    numbers: dict[float, Term] = {}

    def term(operand: Term | float) -> Term:
        if isinstance(operand, Term):
            return operand
        return numbers.setdefault(operand, Term("number", Varies.NEVER, number=operand))

    def as_number(operand: Term | float) -> Term:
        found = term(operand)
        return _call("cast", found) if found.operation in COMPARISONS else found

    def compute(operation: str, *operands: Term | float) -> Term:
        if operation != "where":
            return _call(operation, *map(as_number, operands))
        mask, first, second = term(operands[0]), *map(as_number, operands[1:])
        if mask.operation not in COMPARISONS:
            mask = _call("ne", mask, term(0.0))
        chosen = _call("where", mask, first, second)
        # Numbers are float32 or wider, and here no other operand sets the type.
        return chosen if None in (first.number, second.number) else _call("cast", chosen)

    outputs = [as_number(each) for each in program.run(compute, inputs)]
    _fuse(outputs)
    return outputs


def in_order(outputs: Sequence[Term]) -> list[Term]:
    """All that the outputs need, each after its operands."""
    done: dict[Term, None] = {}
    waiting = list(outputs)[::-1]
    while waiting:
        if missing := [each for each in waiting[-1].operands if each not in done]:
            waiting += missing[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)


def _call(operation: str, *operands: Term) -> Term:
    return Term(operation, max(each.varies for each in operands), operands)


def _fuse(outputs: Sequence[Term]) -> None:
    """Rewrites terms in place. One that is used twice stays, or it would be computed twice."""
    terms = in_order(outputs)
    uses = Counter([*outputs, *(each for term in terms for each in term.operands)])
    for term in terms:
        inner = [each for each in term.operands if uses[each] == 1 and each.varies == term.varies]
        for rule in (_lerp, _addcmul, _division_hoisted):
            if better := next(rule(term, inner), None):
                term.operation, term.operands = better.operation, better.operands
                break


def _orders(term: Term, operation: str) -> Iterator[tuple[Term, ...]]:
    """Both orders of a sum's or a product's operands, and none of any other term's."""
    return permutations(term.operands) if term.operation == operation else iter(())


def _lerp(term: Term, inner: list[Term]) -> Iterator[Term]:
    """(1 - w) * start + w * end, or start + w * (end - start)."""
    found = []
    for left, right in _orders(term, "add"):
        for weight, end in _orders(right, "mul"):
            if end.operation == "sub" and end.operands[1] is left:
                found.append((left, end.operands[0], weight))
            for rest, start in _orders(left, "mul"):
                if rest.operation == "sub" and rest.operands[1] is weight:
                    found += [(start, end, weight)] if rest.operands[0].number == 1 else []
    # Unlike the other functions, lerp wants all its operands of one type.
    return (_call("lerp", *each) for each in found if all(one.number is None for one in each))


def _addcmul(term: Term, inner: list[Term]) -> Iterator[Term]:
    for addend, product in _orders(term, "add"):
        if product.operation == "mul" and product in inner:
            yield _call("addcmul", addend, *product.operands)


def _division_hoisted(term: Term, inner: list[Term]) -> Iterator[Term]:
    """(b + a * state) / d, where only the state changes in the loop: divide a and b beforehand."""
    if term.operation != "div" or (above := term.operands[0]).operation != "addcmul":
        return
    divisor, (addend, *factors) = term.operands[1], above.operands
    factor, state = sorted(factors, key=lambda each: each.varies)
    known = max(each.varies for each in (addend, factor, divisor)) < state.varies
    if above in inner and known and divisor.number is None:
        yield _call("addcmul", _call("div", addend, divisor), _call("div", factor, divisor), state)
