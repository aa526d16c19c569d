"""The values of their parameters at which two models are the same process."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product, repeat
from typing import Any, ClassVar

import numpy as np

from hmmident.algebra.budget import DEFAULT_SECONDS, Budget
from hmmident.algebra.ideals import Ideal
from hmmident.algebra.linear import block_diagonal
from hmmident.algebra.polynomial_rows import ConstantSpan, Letters, Row, cleared_row, walk
from hmmident.algebra.polynomials import Polynomial
from hmmident.algebra.strata import ClosedSet, Elimination, Finding
from hmmident.algebra.symbolic import RationalFunctions
from hmmident.equivalence.cases import (
    Case,
    Expressions,
    assumption_lines,
    assumptions,
    case_lines,
    cases_of,
    equations,
    formula,
    nonzero_polynomials,
)
from hmmident.models.system import System
from hmmident.results import Block, result

_MOST_PRODUCTS = 8


@result
class Conditions(Expressions):
    """The polynomials that vanish together where two models are the same process, as a sequence.

    Zeros are taken without regard to the parameters' ranges, and only where both models are defined.
    """

    _derived: ClassVar = ("polynomials",)

    expressions: tuple[Any, ...]
    complete: bool
    """Whether their vanishing is proved sufficient. It is always necessary."""
    cases: tuple[Case, ...]
    """The models are the same process wherever all polynomials of one case vanish."""
    all_cases: bool
    """Whether they are proved to differ everywhere else."""
    assumptions: tuple[Any, ...]
    """What must not vanish for both models to be defined."""

    @property
    def polynomials(self) -> tuple[Any, ...]:
        return self.expressions

    def report(self) -> Iterator[Block]:
        if self.cases == ((),):
            yield "The models are the same process for all values of the parameters."
        elif self.all_cases and not self.cases:
            yield "The models differ for all values of the parameters."
        elif self.all_cases:
            yield "The models are the same process exactly when"
            yield from case_lines(self.cases)
        else:
            yield from self._partial_report()
        if self.cases or not self.all_cases:
            yield from assumption_lines("Both models are defined only where", self.assumptions)

    def _partial_report(self) -> Iterator[Block]:
        if self.complete:
            yield "The models are the same process exactly when all of these are zero:"
        elif self.expressions:
            yield "Time ran out. The models can be the same process only where these are zero, and more may be needed:"
        else:
            yield "Time ran out before any condition was found. Give a larger time_limit, or some values."
        yield from map(formula, self.expressions)
        if self.complete:
            yield "Time ran out while these equations were being solved."
        if self.cases:
            yield "Perhaps among other cases, they are the same process when"
            yield from case_lines(self.cases)


class _Difference:
    """The linear system of ``P(w) - P'(w)``, with its denominators cleared."""

    def __init__(self, field: RationalFunctions, first: System, second: System) -> None:
        first, second = first.to(field), second.to(field)
        self.start, start_scale = cleared_row(field, np.concatenate([first.start, -second.start]))
        self.letters = Letters.of(field, block_diagonal(field, first.joint, second.joint))
        self.final, final_scale = cleared_row(field, np.concatenate([first.final, second.final]))
        self.denominators = [start_scale, self.letters.denominator, final_scale]

    def value(self, row: Row) -> Polynomial:
        return sum(a * b for a, b in zip(row, self.final, strict=True))

    def examine(self, ideal: Ideal, spanned: Elimination) -> Polynomial | None:
        """A shortest word's difference that the ideal does not make zero. If none, ``spanned`` ends as the span."""

        def keep(row: Row, _: int) -> Row | None:
            row = list(map(ideal.reduce, row))
            return row if ideal.reduce(self.value(row)) or spanned.extend(row) else None

        rows = (row for row, _ in walk(self.start, repeat(self.letters), keep, ideal.budget))
        return next(filter(None, (ideal.reduce(self.value(row)) for row in rows)), None)

    def every_value(self, budget: Budget) -> Iterator[Polynomial]:
        """Differences that decide at every point: words shorter than the system's size span all its rows."""
        span, steps = ConstantSpan(budget), repeat(self.letters, len(self.start) - 1)
        return (self.value(row) for row, _ in walk(self.start, steps, lambda row, _: span.keep(row), budget))


def equality_conditions(
    systems: Sequence[tuple[System, System]], time_limit: float | None = DEFAULT_SECONDS
) -> Conditions:
    """The conditions under which both systems of each pair give every word the same probability.

    The pairs are on common letters, over one field of rational functions. Nothing here is randomized.

    >>> import hmmident as hi
    >>> coins = [hi.HMM([[1]], [[heads, "*"]]) for heads in ("p*q", "p^2")]
    >>> field = hi.Cohorts(coins).field
    >>> equality_conditions([(coins[0].system(field), coins[1].system(field))])
    The models are the same process exactly when
      0 = p
      or 0 = p - q
    """
    field = systems[0][0].field
    field = field if isinstance(field, RationalFunctions) else RationalFunctions([])
    differences: list[_Difference] = []
    nonzero: list[Polynomial] = []
    with field.limited(time_limit, "Conditions for equality") as budget:
        with budget.share(0.9):
            differences = [_Difference(field, *pair) for pair in systems]
            nonzero = nonzero_polynomials(field, (f for difference in differences for f in difference.denominators))
        if not differences:
            return Conditions((), False, (), False, ())
        equal = ClosedSet(partial(_examine, differences), nonzero, budget)
        with budget.share(0.6):
            equal.search()
        necessary, complete = _polynomials(differences, equal, budget)
        shown = equations(field, necessary, nonzero, budget)
    return Conditions(
        tuple(dict.fromkeys(shown)),
        complete and len(shown) == len(necessary),
        cases_of(field, equal.cases),
        not equal.unexamined,
        assumptions(field, nonzero),
    )


def _examine(differences: list[_Difference], ideal: Ideal) -> Finding:
    spans = [Elimination(ideal) for _ in differences]
    for difference, spanned in zip(differences, spans, strict=True):
        if (value := difference.examine(ideal, spanned)) is not None:
            return Finding(False, [value].copy)
    return Finding(True, lambda: [pivot for spanned in spans for pivot in spanned.pivots()])


def _polynomials(differences: list[_Difference], equal: ClosedSet, budget: Budget) -> tuple[list[Polynomial], bool]:
    """Polynomials that vanish wherever the models are equal, and whether they vanish together nowhere else."""
    found: list[Polynomial] = []
    choices = [case.generators for case in equal.cases]
    if equal.unexamined or math.prod(map(len, choices)) > _MOST_PRODUCTS:
        with budget.share(0.5):
            budget.step("listing the words' differences")
            independent = ConstantSpan(budget)
            for difference in differences:
                found.extend(value for value in difference.every_value(budget) if independent.keep([value]))
            return found, True
    if equal.unexamined or math.prod(map(len, choices)) > _MOST_PRODUCTS**3:
        return found, False
    return [math.prod(factors, start=differences[0].denominators[0] ** 0) for factors in product(*choices)], True
