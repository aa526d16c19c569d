"""The values of their parameters at which two models are the same process."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, ClassVar

from hmmident.algebra.budget import DEFAULT_SECONDS, Budget
from hmmident.algebra.ideals import Ideal
from hmmident.algebra.polynomial_rows import ConstantSpan
from hmmident.algebra.polynomials import Polynomial
from hmmident.algebra.strata import ClosedSet, Finding
from hmmident.algebra.symbolic import RationalFunctions
from hmmident.equivalence.parametrized.cases import (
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
from hmmident.equivalence.parametrized.differences import Difference, LawDifference
from hmmident.equivalence.systems.linearize import common_field
from hmmident.models import Model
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
      0 = p - q
      or p = 0
    """
    return _conditions(systems[0][0].field, lambda field: [Difference(field, *pair) for pair in systems], time_limit)


def law_conditions(first: Model, second: Model, time_limit: float | None = DEFAULT_SECONDS) -> Conditions:
    """``equality_conditions`` for models with emission laws, whose letters change where some of the laws coincide.

    >>> import hmmident as hi
    >>> def poisson(*rates):
    ...     return [{"family": "poisson", "rate": rate} for rate in rates]
    >>> law_conditions(hi.HMM([["1-p", "p"], ["p", "1-p"]], poisson("a", "b")), hi.HMM([[1]], poisson(3))).cases
    ((3 - a, 3 - b),)
    """
    pairs = list(zip(first.cohorts, second.cohorts, strict=True))
    field = common_field([first, second])
    return _conditions(field, lambda field: [LawDifference(field, *pair) for pair in pairs], time_limit)


def _conditions(field: Any, make: Callable[[RationalFunctions], list[Any]], time_limit: float | None) -> Conditions:
    field = field if isinstance(field, RationalFunctions) else RationalFunctions([])
    equal = None
    with field.limited(time_limit, "Conditions for equality") as budget:
        with budget.share(0.75):
            differences = make(field)
            poles = nonzero_polynomials(field, (f for difference in differences for f in difference.denominators))
            nonzero = nonzero_polynomials(field, [*poles, *(f for part in differences for f in part.positive)])
            equal = ClosedSet(partial(_examine, differences), nonzero, budget)
            equal.search()
        if equal is None:
            return Conditions((), False, (), False, ())
        products = math.inf if equal.unexamined else math.prod(len(case.generators) for case in equal.cases)
        found: list[Any] = []
        complete = False
        if products > _MOST_PRODUCTS and isinstance(differences[0], Difference):
            found, complete = _word_differences(field, differences, nonzero, budget)
    cases = cases_of(field, equal.cases)
    if not complete and not equal.unexamined:
        found, complete = _union(cases), True
    return Conditions(tuple(dict.fromkeys(found)), complete, cases, not equal.unexamined, assumptions(field, poles))


def _examine(differences: list[Any], ideal: Ideal) -> Finding:
    findings = []
    for difference in differences:
        if not (finding := difference.examine(ideal)).inside:
            return finding
        findings.append(finding)
    return Finding(True, lambda: [polynomial for finding in findings for polynomial in finding.exceptions()])


def _word_differences(
    field: RationalFunctions, differences: list[Difference], nonzero: list[Polynomial], budget: Budget
) -> tuple[list[Any], bool]:
    """Polynomials that vanish wherever the models are equal, and whether they vanish together nowhere else."""
    found: list[Polynomial] = []
    independent, complete = ConstantSpan(budget), False
    with budget.share(0.4):
        budget.step("listing the words' differences")
        for difference in differences:
            found.extend(value for value in difference.every_value(budget) if independent.keep([value]))
        complete = True
    shown = equations(field, found, nonzero, budget)
    return shown, complete and len(shown) == len(found)


def _union(cases: Sequence[Case]) -> list[Any]:
    """Polynomials whose common real zeros are those of the cases: a few products, or one of sums of squares."""
    import sympy

    if math.prod(map(len, cases)) <= _MOST_PRODUCTS:
        return [sympy.Mul(*factors) for factors in product(*cases)]
    return [sympy.Mul(*(sympy.Add(*(f**2 for f in case)) if case[1:] else case[0] for case in cases))]
