"""The singular locus: the values of the parameters at which a model's rank is below its generic rank."""

from collections.abc import Iterator
from typing import Any, ClassVar

from hmmident.algebra.budget import DEFAULT_SECONDS, budgeted
from hmmident.algebra.expressions import ONE
from hmmident.algebra.ideals import Ideal
from hmmident.algebra.polynomial_rows import Row, cleared_row
from hmmident.algebra.polynomials import Polynomial, variables
from hmmident.algebra.strata import ClosedSet, Elimination, Finding
from hmmident.algebra.symbolic import RationalFunction, RationalFunctions
from hmmident.equivalence.parametrized.cases import (
    Case,
    assumption_lines,
    assumptions,
    case_lines,
    cases_of,
    nonzero_polynomials,
)
from hmmident.equivalence.parametrized.coincidences import Merging
from hmmident.local.combinations.sampling import generic_design, with_sampler
from hmmident.local.combinations.search import symbolic_field
from hmmident.local.combinations.summary import Summary
from hmmident.local.identifiability.design import Design
from hmmident.results import Block, Result, result


@result
class SingularLocus(Result):
    """Where the rank drops, as a union of cases. In each, some irreducible SymPy polynomials vanish together."""

    _derived: ClassVar = ("factors",)

    generic_rank: int
    cases: tuple[Case, ...]
    boundary: tuple[Case, ...]
    """Further cases, which need a probability or a rate to be zero or negative."""
    complete: bool
    """Whether the rank is proved to be the generic one everywhere else."""
    unexamined: tuple[Case, ...]
    """If time ran out, the rest of the locus lies within these."""
    assumptions: tuple[Any, ...]
    """What must not vanish for the model to be defined."""

    @property
    def factors(self) -> tuple[Any, ...]:
        """The polynomials that are one of ``cases`` by themselves."""
        return tuple(case[0] for case in self.cases if len(case) == 1)

    def report(self) -> Iterator[Block]:
        generic = f"its generic value, {self.generic_rank:,},"
        if self.cases:
            yield f"The rank falls below {generic} {'exactly ' * (self.complete and not self.boundary)}when"
            yield from case_lines(self.cases)
        elif self.complete:
            yield f"The rank has {generic} wherever all unknown probabilities and rates are positive."
        if self.boundary:
            yield "On or beyond the boundary, where a probability or a rate is not positive, it falls when"
            yield from case_lines(self.boundary)
        if self.complete and self.cases and self.boundary:
            yield "It falls nowhere else."
        if not self.complete:
            yield "The search reached its limits. Give a larger time_limit, or fix parameters with model.at()."
        if self.unexamined and all(self.unexamined):
            yield "Any further singular point has"
            yield from case_lines(self.unexamined)
        yield from assumption_lines("The model is defined only where", self.assumptions)


class _Jacobian:
    """The gradients of an exhaustive summary as rows of polynomials, made as they are needed."""

    def __init__(self, design: Design, field: RationalFunctions, rank: int) -> None:
        self._names, self._field, self._rank = design.names, field, rank
        self.summary = Summary(design, field, design.model.cohorts)
        self._known: dict[Merging, tuple[list[Row], Iterator[RationalFunction]]] = {}

    def _rows(self, merging: Merging) -> Iterator[Row]:
        rows, upcoming = self._known.setdefault(merging, ([], self.summary.functions(merging)))
        yield from tuple(rows)
        for function in upcoming:
            gradient = function.gradient()
            rows.append(cleared_row(self._field, [self._field.scalar(gradient.get(key, 0)) for key in self._names])[0])
            yield rows[-1]

    def examine(self, ideal: Ideal) -> Finding:
        (merging, coincidences), elimination = self.summary.densities.merging(ideal), Elimination(ideal)
        rows = self._rows(merging)
        while len(elimination) < self._rank and (row := next(rows, None)):
            elimination.extend(list(map(ideal.reduce, row)))
        return Finding(len(elimination) < self._rank, lambda: elimination.pivots() + coincidences)


def singular_locus(
    model: Any,
    known_initial: bool = False,
    zeros: str = "structural",
    *,
    time_limit: float | None = DEFAULT_SECONDS,
    rng: Any = None,
) -> SingularLocus:
    """The parameter values at which more directions are invisible than at generic ones. For small models.

    The answer is for the model's structure, whatever its values. The first three arguments are as for
    ``identifiability``. When ``time_limit`` seconds have passed, the cases that have been proved are returned.

    >>> import hmmident as hi
    >>> singular_locus(hi.builders.gilbert_elliott()).factors
    (h - k, -p - r + 1)
    """
    design = generic_design(model, known_initial, zeros)
    rank = with_sampler(design, rng, lambda sampler: max(sampler.another()[0].visible.rank for _ in range(2)))
    locus, nonzero = None, []
    with budgeted(time_limit, "Singular locus") as budget:
        field = symbolic_field(design, budget)
        with budget.share(1):
            jacobian = _Jacobian(design, field, rank)
            nonzero = nonzero_polynomials(field, [*jacobian.summary.start_denominators, *_poles(design, field)])
            locus = ClosedSet(jacobian.examine, nonzero + jacobian.summary.densities.positive(), budget)
            locus.search()
        if locus is None:
            return SingularLocus(rank, (), (), False, ((),), ())
        budget.lift()
    signed = _nonnegative(design, field)
    outside = [case for case in locus.cases if _leaves_interior(case, signed)]
    unexamined = [ideal for ideal in locus.unexamined if not any(map(ideal.implies, locus.cases))]
    return SingularLocus(
        rank,
        cases_of(field, [case for case in locus.cases if case not in outside]),
        cases_of(field, outside),
        not unexamined,
        cases_of(field, unexamined) if _is_small(unexamined) else ((),),
        assumptions(field, nonzero),
    )


def _is_small(ideals: list[Ideal]) -> bool:
    return sum(len(polynomial) for ideal in ideals for polynomial in ideal.generators) <= 200


def _poles(design: Design, field: RationalFunctions) -> list[Polynomial]:
    """The denominators of the entries and of their derivatives."""
    entries = [field.scalar(entry) for entry in design.distinct_entries]
    slopes = [slope for entry in entries for slope in entry.gradient().values()]
    return [cleared_row(field, [function])[1] for function in entries + slopes]


def _nonnegative(design: Design, field: RationalFunctions) -> list[Polynomial]:
    """The numerators of the entries that are positive in the interior, or, on the diagonal of rates, negative."""
    blocks = [block for block in design.model.blocks if block.kind not in ("real", "covariance")]
    entries = {entry for block in blocks for entry in block.expressions.values()}
    entries |= {ONE - entry for block in blocks if block.kind == "unit" for entry in block.expressions.values()}
    functions = [field.scalar(entry) for entry in entries]
    return [cleared_row(field, [function])[0][0] for function in functions if function.unknowns]


def _leaves_interior(case: Ideal, entries: list[Polynomial]) -> bool:
    """Whether an entry vanishes on the case, or a sum of positive terms does."""
    positive = {
        k
        for entry in entries
        if entry.total_degree() == len(entry) == 1 and entry.coeffs()[0] > 0
        for k in variables(entry)
    }
    sums = (f for f in case.generators if variables(f) <= positive)
    return not all(map(case.reduce, entries)) or any(len({c > 0 for c in f.coeffs()}) == 1 for f in sums)
