"""Rows of polynomials carried along words: the symbolic forward pass, without fractions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq_mpoly, fmpq_mpoly_ctx

from hmmident.algebra.budget import Budget
from hmmident.algebra.polynomials import Polynomial
from hmmident.algebra.symbolic import RationalFunctions

Row = list[Polynomial]


def rational_coefficients(polynomial: Polynomial) -> Polynomial:
    """An integer polynomial in the ring with rational coefficients, where ideals live."""
    return fmpq_mpoly(polynomial, fmpq_mpoly_ctx.from_context(polynomial.context()))


def integer_coefficients(field: RationalFunctions, polynomial: Polynomial) -> Polynomial:
    """A rational multiple of ``polynomial`` among the field's own."""
    scale = np.lcm.reduce([int(c.denominator) for c in polynomial.coeffs()], dtype=object, initial=1)
    return field.context.from_dict({powers: (c * scale).numerator for powers, c in polynomial.terms()}).primitive()[1]


def cleared_row(field: RationalFunctions, functions: Iterable[Any]) -> tuple[Row, Polynomial]:
    """Numerators with rational coefficients, and their common denominator: 1, unless it holds an unknown."""
    numerators, common = field.cleared(list(functions))
    content = common.leading_coefficient()
    return [rational_coefficients(f) / content for f in numerators], rational_coefficients(common) / content


class Letters(NamedTuple):
    """Each letter's matrix as its non-zero entries (row, column, numerator), over one common ``denominator``."""

    matrices: list[list[tuple[int, int, Polynomial]]]
    denominator: Polynomial

    @classmethod
    def of(cls, field: RationalFunctions, stack: np.ndarray) -> "Letters":
        places = np.argwhere(field.nonzero(stack)).tolist()
        numerators, denominator = cleared_row(field, (stack[tuple(place)] for place in places))
        matrices: list[list[tuple[int, int, Polynomial]]] = [[] for _ in stack]
        for (letter, i, j), numerator in zip(places, numerators, strict=True):
            matrices[letter].append((i, j, numerator))
        return cls(matrices, denominator)

    def images(self, rows: Iterable[Row], budget: Budget) -> Iterator[Row]:
        """Each row times each letter's numerators."""
        for row in rows:
            for matrix in self.matrices:
                image = [self.denominator * 0] * len(row)
                for i, j, entry in matrix:
                    if row[i]:
                        budget.afford(row[i], entry)
                        image[j] = image[j] + row[i] * entry
                yield image


def walk(
    start: Row, steps: Iterable[Letters], keep: Callable[[Row, int], Row | None], budget: Budget
) -> Iterator[tuple[Row, int]]:
    """The rows that words lead to, with the words' lengths, shortest first. Only what ``keep`` returns goes on."""
    level, upcoming = iter([start]), iter(steps)
    for length in count():
        frontier = []
        for row in level:
            if kept := keep(row, length):
                frontier.append(kept)
                yield kept, length
        if not frontier or (letters := next(upcoming, None)) is None:
            return
        level = letters.images(frontier, budget)


class ConstantSpan:
    """The combinations of rows with constant coefficients. Unlike a rank, membership holds at every point."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._rows: dict[tuple[int, int, Any], Sequence[Polynomial]] = {}

    def keep(self, row: Row, part: int = 0) -> Row | None:
        """Add the row and return it, unless it is in the span already. Each ``part`` is a span of its own."""
        rest = row
        while (first := next((k for k, entry in enumerate(rest) if entry), None)) is not None:
            self._budget.check()
            if (known := self._rows.setdefault((part, first, rest[first].monomial(0)), rest)) is rest:
                return row
            ratio = rest[first].leading_coefficient() / known[first].leading_coefficient()
            rest = [mine - ratio * theirs for mine, theirs in zip(rest, known, strict=True)]
        return None
