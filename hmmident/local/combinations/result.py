"""``combinations``, and what it returns."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from hmmident.algebra.budget import DEFAULT_SECONDS, budgeted
from hmmident.algebra.expressions import FLOATS, Expression, name, product, total
from hmmident.algebra.solving import simplified
from hmmident.equivalence.parametrized.cases import Expressions, formula
from hmmident.io import convert
from hmmident.local.combinations.directions import Directions, symbolic_directions
from hmmident.local.combinations.reparametrization import Reparametrization, Reparametrizer
from hmmident.local.combinations.sampling import Sampler, generic_design, with_sampler
from hmmident.local.combinations.search import Group, Search
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.points import sample_values
from hmmident.results import Block, count, listing, result


@result
class Combinations(Expressions):
    """Independent estimable functions, as a sequence of SymPy expressions: single parameters, then ``combined``.

    They are estimable locally and at generic values. Label switching, for one, may still exchange them.
    """

    _derived: ClassVar = ("combined", "complete", "fix", "unresolved")

    expressions: tuple[Any, ...]
    rank: int
    """How many a complete set has."""
    identifiable: tuple[str, ...]
    _design: Design
    _values: Mapping[str, Any]
    _functions: tuple[Expression, ...]
    _groups: tuple[Group, ...]
    _resolved: tuple[Group, ...]

    @property
    def combined(self) -> tuple[Any, ...]:
        """The members that are not single parameters."""
        return self.expressions[len(self.identifiable) :]

    @property
    def complete(self) -> bool:
        """Whether every estimable function is, locally, a function of these."""
        return len(self) == self.rank

    @property
    def fix(self) -> tuple[str, ...]:
        """A smallest set of parameters that, fixed at generic values, leaves all others identifiable."""
        return tuple(key for group in self._groups for key in group.fix)

    @property
    def unresolved(self) -> tuple[str, ...]:
        """The parameters of which further combinations are estimable, but were not found."""
        return tuple(key for group in self._groups if group not in self._resolved for key in group.names)

    def directions(self, time_limit: float | None = DEFAULT_SECONDS) -> Directions:
        """The invisible directions as polynomials in the parameters.

        >>> import hmmident as hi
        >>> hi.combinations(hi.builders.occupancy(1)).directions().vectors
        ({'psi': -psi, 'p': p},)
        """
        return symbolic_directions(self._design, self._functions, self._groups, self._resolved, time_limit)

    def reparametrization(self, time_limit: float | None = DEFAULT_SECONDS, rng: Any = None) -> Reparametrization:
        """A model of full rank. Its parameters are the combinations, where these can be solved for the old ones.

        >>> import hmmident as hi
        >>> new = hi.combinations(hi.builders.cormack_jolly_seber(4)).reparametrization()
        >>> new.definitions, new.substitution
        ({'theta1': p4*phi3}, {'phi3': theta1, 'p4': 1})
        """

        def run(sampler: Sampler) -> Reparametrization:
            return Reparametrizer(sampler, self._values, budget).run(self._functions, self._groups, self._resolved)

        with budgeted(time_limit, "Reparametrization") as budget:
            return with_sampler(self._design, rng, run)

    def report(self) -> Iterator[Block]:
        if not self._groups:
            yield f"At generic values all {count(self.rank, 'parameter')} are locally identifiable."
            return
        found = "This set is complete." if self.complete else f"Only {len(self):,} of them were found."
        yield f"At generic values the model has {count(self.rank, 'locally estimable combination')}. {found}"
        if self.identifiable:
            yield f"Parameters by themselves: {listing(self.identifiable)}."
        if self.combined:
            yield "Combined:"
            yield from map(formula, self.combined)
        if not self.complete:
            yield f"The search reached its limits before it had all combinations of {listing(self.unresolved)}."
        yield f"Fixing {listing(self.fix)} removes the redundancy."


def combinations(
    model: Any,
    known_initial: bool = False,
    zeros: str = "structural",
    *,
    time_limit: float | None = DEFAULT_SECONDS,
    rng: Any = None,
) -> Combinations:
    """The functions of the parameters that sequences determine: those constant along every invisible direction.

    The answer is the generic one for the model's structure, whatever its values. The first three arguments are as for
    ``identifiability``. When ``time_limit`` seconds have passed, what has been found is returned.

    >>> import hmmident as hi
    >>> found = combinations(hi.builders.cormack_jolly_seber(4))
    >>> list(found), found.complete
    ([phi1, phi2, p2, p3, p4*phi3], True)
    """
    design = generic_design(model := convert(model), known_initial, zeros)

    def run(sampler: Sampler) -> Combinations:
        search = Search(sampler, budget)
        with budget.share(1):
            search.run()
        moved = {key for group in search.groups for key in group.names}
        identifiable = tuple(key for key in design.names if key not in moved)
        functions = _in_order(design, search.chosen())
        unresolved = search.unresolved()
        return Combinations(
            tuple(function.to_sympy() for function in (*map(name, identifiable), *functions)),
            search.rank,
            identifiable,
            design,
            model.freed(known_initial, zeros).values,
            tuple(functions),
            tuple(search.groups),
            tuple(group for group in search.groups if group not in unresolved),
        )

    with budgeted(time_limit, "Estimable combinations") as budget:
        return with_sampler(design, rng, run)


def _in_order(design: Design, functions: list[Expression]) -> list[Expression]:
    """The functions tidied, in the order of their parameters."""
    if not functions:
        return []
    places = {key: k for k, key in enumerate(design.model.parameters)}
    valid = {key: float(value) for key, value in sample_values(design, np.random.default_rng(0), 1000).items()}
    return sorted((_tidied(f, valid) for f in functions), key=lambda f: sorted(map(places.__getitem__, f.names)))


def _tidied(function: Expression, valid: Mapping[str, float]) -> Expression:
    """The function factored, without a constant factor, and with factors that are positive at a ``valid`` point."""
    return _positive(simplified(function), valid)


def _positive(factor: Expression, valid: Mapping[str, float]) -> Expression:
    if factor.kind == "product":
        return product(_positive(part, valid) for part in factor.arguments if part.constant is None)
    if factor.kind == "power":
        return _positive(factor.arguments[0], valid) ** factor.arguments[1]
    with suppress(ArithmeticError, ValueError):
        if factor.kind == "sum" and factor.evaluate(valid, FLOATS) < 0:
            return total(-term for term in factor.arguments)
    return factor
