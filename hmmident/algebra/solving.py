"""Rational equations that can be solved one unknown at a time."""

from collections.abc import Iterable

from hmmident.algebra.polynomials import powers_of
from hmmident.algebra.symbolic import RationalFunction


def solve_in_turn(
    equations: Iterable[RationalFunction], unknowns: Iterable[int]
) -> tuple[dict[int, RationalFunction], list[RationalFunction]]:
    """Solve ``equation == 0`` for generators that occur linearly, simplest equation first, for generic other ones.

    Returns the solutions, and the equations that are left over. Raises ``ZeroDivisionError`` if a solution is a pole.

    >>> from hmmident.algebra.parser import parse
    >>> from hmmident.algebra.symbolic import RationalFunctions
    >>> field = RationalFunctions(equations := [parse("x*y - a"), parse("x*(1-y) - b")])
    >>> solve_in_turn(map(field.scalar, equations), [0, 1])
    ({0: a + b, 1: a/(a + b)}, [])
    """
    open_unknowns = set(unknowns)
    solved: dict[int, RationalFunction] = {}
    left = [(equation, equation.unknowns) for equation in equations if equation]
    while step := _linear_step(left, open_unknowns):
        unknown, value = step
        open_unknowns.remove(unknown)
        solved = {k: f.substitute(unknown, value) if unknown in f.unknowns else f for k, f in solved.items()}
        solved[unknown] = value
        changed = [equation.substitute(unknown, value) for equation, present in left if unknown in present]
        left = [item for item in left if unknown not in item[1]] + [(f, f.unknowns) for f in changed if f]
    return solved, [equation for equation, _ in left]


def _linear_step(
    equations: list[tuple[RationalFunction, set[int]]], unknowns: set[int]
) -> tuple[int, RationalFunction] | None:
    for equation, present in sorted(equations, key=lambda item: (len(item[1] & unknowns), item[0].terms)):
        degrees, field = equation.numerator.degrees(), equation.field
        choices = [(k, powers_of(equation.numerator, k)) for k in sorted(present & unknowns) if degrees[k] == 1]
        if choices:
            # A zero of the slope is a solution that division would lose, so slopes with few unknowns go first.
            unknown, (constant, slope) = min(choices, key=lambda c: len(field.polynomial(c[1][1]).unknowns & unknowns))
            return unknown, -field.polynomial(constant) / field.polynomial(slope)
    return None
