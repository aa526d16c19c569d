"""Rational equations that can be solved one unknown at a time."""

from collections.abc import Iterable
from typing import NamedTuple

from hmmident.algebra.budget import Budget
from hmmident.algebra.expressions import Expression, call
from hmmident.algebra.polynomials import powers_of
from hmmident.algebra.symbolic import RationalFunction, RationalFunctions


class Solution(NamedTuple):
    """What the equations force. An unknown that they leave free stands for itself in ``values``."""

    values: dict[str, Expression]
    contradicted: bool
    """Whether an equation is left that has no unknown."""
    stuck: bool
    """Whether an equation is left that is linear in no unknown."""


def solve(equations: Iterable[Expression], unknowns: Iterable[str], budget: Budget) -> Solution:
    """Solve ``equation == 0`` for names, through exp, log, sqrt and expit too.

    >>> from hmmident.algebra.parser import parse
    >>> solve([parse("expit(x + y) - 1 + expit(a)"), parse("y - b")], "xy", Budget()).values
    {'y': b, 'x': -(b+a)}
    """
    equations, unknowns = list(equations), set(unknowns)
    values: dict[str, Expression] = {}
    contradicted = stuck = False
    for _ in range(len(unknowns) + 8):
        field = RationalFunctions(equations, budget)
        nodes = {k: node for k, node in enumerate(field.generators) if unknowns.intersection(node.names)}
        try:
            solved, left = solve_in_turn(map(field.scalar, equations), nodes)
        except ZeroDivisionError:
            return Solution(values, True, stuck)
        contradicted |= any(not equation.unknowns & nodes.keys() for equation in left)
        stuck |= any(equation.unknowns & nodes.keys() for equation in left)
        found = {nodes[k].arguments[0]: f.to_expression() for k, f in solved.items() if nodes[k].kind == "name"}
        values = {key: simplified(value.substitute(found)) for key, value in values.items()} | found
        calls = [(nodes[k], value) for k, value in solved.items() if nodes[k].kind != "name"]
        equations = [(node.arguments[0] - _inverse(node.kind, value)).substitute(found) for node, value in calls]
        if not equations:
            return Solution(values, contradicted, stuck)
    return Solution(values, contradicted, True)


def simplified(expression: Expression) -> Expression:
    """The expression in lowest terms, factored."""
    return RationalFunctions([expression]).scalar(expression).to_expression()


def _inverse(function: str, value: RationalFunction) -> Expression:
    """The argument at which ``function`` has this value."""
    for k in value.unknowns:
        if (node := value.field.generators[k]).kind == function:
            if value == node:
                return node.arguments[0]
            if (function == "expit" and 1 - value == node) or (function == "exp" and value * node == 1):
                return -node.arguments[0]
    if function == "sqrt":
        return value.to_expression() ** 2
    inner = value / (1 - value) if function == "expit" else value
    return call("exp" if function == "log" else "log", inner.to_expression())


def solve_in_turn(
    equations: Iterable[RationalFunction], unknowns: Iterable[int]
) -> tuple[dict[int, RationalFunction], list[RationalFunction]]:
    """Solve ``equation == 0`` for generators that occur linearly, simplest equation first, for generic other ones.

    Returns the solutions, and the equations that are left over. Raises ``ZeroDivisionError`` if a solution is a pole.

    >>> from hmmident.algebra.parser import parse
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
