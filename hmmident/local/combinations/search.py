"""The search for a complete set of estimable combinations, one connected group of parameters at a time.

Monomials in the factors of the model's entries come first, then polynomials of low degree. If those do not suffice,
the words' own probabilities do, and their factors give simpler monomials and ratios.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmident.algebra.budget import Budget
from hmmident.algebra.chains import components
from hmmident.algebra.echelon import Echelon
from hmmident.algebra.expressions import FUNCTIONS, Expression, name
from hmmident.algebra.fields import Array
from hmmident.algebra.ideals import Ideal
from hmmident.algebra.polynomials import distinct_factors
from hmmident.algebra.symbolic import RationalFunction, RationalFunctions
from hmmident.local.combinations.fitting import Fitter, Shape, shapes
from hmmident.local.combinations.sampling import Sampler
from hmmident.local.combinations.summary import Summary
from hmmident.local.identifiability.design import Design

_QUICK = 200, 800
"""The most samples and coefficients of a fit that is tried before the words' probabilities."""
_THOROUGH = 5000, 2500
_MOST_DENOMINATORS = 12
_MOST_FACTORS = 120
_LONGEST_SIMPLIFIED = 200
_SECONDS_PER_TERM = 5e-4
"""Time set aside for putting what has been found into SymPy."""


class Group(NamedTuple):
    """Parameters that invisible directions link, and those of them that a smallest fixing takes."""

    names: tuple[str, ...]
    fix: tuple[str, ...]


def connected(incidence: np.ndarray) -> list[np.ndarray]:
    """The sets of columns that the rows of a boolean matrix link. A column in no row is in none."""
    labels = components(incidence.T.astype(float) @ incidence > 0)
    return [np.flatnonzero(labels == label) for label in np.unique(labels[incidence.any(axis=0)])]


def symbolic_field(design: Design, budget: Budget) -> RationalFunctions:
    return RationalFunctions([*map(name, design.model.parameters), *design.distinct_entries], budget)


def _simplicity(function: Expression, is_probability: bool) -> tuple[int, ...]:
    """A sort key. A probability counts as a little shorter than it is, so that b/(a+b) goes before a/b."""
    nodes = list(function.nodes())
    quotients = sum(node.kind == "power" and node.arguments[1] < 0 for node in nodes)
    return sum(node.kind == "name" for node in nodes) - is_probability, not is_probability, quotients, len(nodes)


class Search:
    """Collects estimable functions. Each is checked at a point, and modulo a prime, that no fit has seen."""

    def __init__(self, sampler: Sampler, budget: Budget) -> None:
        self._sampler, self._design, self._budget = sampler, sampler.design, budget
        visible = sampler[0].visible
        names, free = np.array(visible.names, dtype=object), visible.echelon.free
        parts = connected(visible.field.nonzero(visible.directions))
        self.rank = visible.rank
        self.groups = [Group(tuple(names[part]), tuple(names[np.intersect1d(part, free)])) for part in parts]
        self._moved = np.flatnonzero(visible.moved())
        self._owed = 0.0
        self._pool: dict[Expression, Array] = {}
        self._fitted: set[tuple[Group, Shape]] = set()
        self._unknowns: dict[Group, list[Expression]] = {}
        if self.groups:
            self._check = sampler.another()[0].visible
            self._span = Echelon(self._check.field, len(self._moved))

    @cached_property
    def field(self) -> RationalFunctions:
        return symbolic_field(self._design, self._budget)

    @cached_property
    def _entries(self) -> list[Expression]:
        """The entries, and the arguments of the functions in them."""
        entries = dict.fromkeys(e for block in self._design.model.blocks for e in block.expressions.values())
        calls = (node for entry in entries for node in entry.nodes() if node.kind in FUNCTIONS)
        return [*entries, *dict.fromkeys(node.arguments[0] for node in calls)]

    @cached_property
    def _stationary(self) -> list[Expression]:
        """The stationary probabilities of chains of two states; longer ones have none that is short."""
        field = symbolic_field(self._design, Budget())
        chains = (chain for chain in self._design.model.cohorts if chain.stationary and chain.size == 2)
        return [chain.start(field)[0].to_expression() for chain in chains if chain.parameters]

    def unresolved(self) -> list[Group]:
        """The groups in which something estimable is not yet a function of what has been found."""
        if not self.groups:
            return []
        rows, pivots = self._check.rref
        moved = np.isin(pivots, self._moved)
        missing = self._check.field.nonzero(self._span.residual(rows[moved][:, self._moved])).any(axis=1)
        names = {self._design.names[pivot] for pivot in pivots[moved][missing]}
        return [group for group in self.groups if names.intersection(group.names)]

    def chosen(self) -> list[Expression]:
        """The simplest independent functions among those found."""
        if not self._pool:
            return []
        pool = sorted(self._pool, key=lambda f: _simplicity(f, f in self._stationary))
        gradients = np.stack([self._pool[function] for function in pool])
        return [pool[k] for k in Echelon(self._check.field, len(self._moved)).extend(gradients)]

    def run(self) -> None:
        """Search until the set is complete, or ``TimeLimitError``."""
        if self.groups:
            self._offer(self._stationary)
        for group in self.groups:
            self._budget.step(f"monomials in {len(group.names)} parameters")
            entries = [entry for entry in self._entries if not set(entry.names).isdisjoint(group.names)]
            self._offer(entries)
            factors = self._factors(group, map(self.field.scalar, entries))
            fitter = Fitter(self._sampler, factors, self._budget)
            self._offer(fitter.monomials())
            if not self._design.is_rational or group in self.unresolved():
                self._offer(fitter.polynomials(Shape(len(group.names), 1)))
        for group in (groups := self.unresolved()):
            with self._budget.share(0.5 / len(groups)):
                self._fit(group, [], *_QUICK)
        if groups := self.unresolved():
            words: list[RationalFunction] = []
            with self._budget.share(0.6):
                self._read_words(groups, words)
            for group in groups:
                with self._budget.share(0.4 / len(groups)):
                    self._simplify(group, words)
        for group in self.unresolved():
            self._fit(group, [], *_THOROUGH)

    def _offer(self, functions: Iterable[Expression]) -> int:
        """Keep the functions that are estimable, and count those that are new."""
        self._budget.check(self._owed)
        if not (functions := [function for function in functions if function not in self._pool]):
            return 0
        gradients, check = self._check.point.gradients(functions), self._check
        estimable = np.flatnonzero(~check.field.nonzero(check.echelon.residual(gradients)).any(axis=1))
        self._pool |= {functions[k]: gradients[k][self._moved] for k in estimable}
        return len(self._span.extend(gradients[estimable][:, self._moved]))

    def _factors(self, group: Group, functions: Iterable[RationalFunction]) -> list[Expression]:
        """The group's parameters, and then the irreducible factors of ``functions`` that involve them."""
        parts = [part for function in functions for part in (function.numerator, function.denominator)]
        factors = map(self.field.to_expression, distinct_factors(parts))
        involved = (factor for factor in factors if not set(factor.names).isdisjoint(group.names))
        return list(dict.fromkeys([*map(name, group.names), *involved]))

    def _fit(self, group: Group, denominators: list[Expression], most_samples: int, most_terms: int) -> None:
        """Fit polynomials of rising degree while the group is unresolved; or ratios, as far as the limits allow."""
        unknowns = self._unknowns_of(group)
        fitter = Fitter(self._sampler, [*unknowns, *denominators], self._budget)
        for shape in shapes(len(unknowns), min(most_terms, most_samples * len(group.fix))):
            self._budget.step(f"degree {shape.degree} in {len(unknowns)} unknowns")
            for k, below in enumerate(denominators, len(unknowns)):
                if below.degree <= shape.degree <= below.degree + 1:
                    self._offer(fitter.polynomials(shape, k))
            if not denominators and (group, shape) not in self._fitted:
                self._offer(fitter.polynomials(shape))
                self._fitted.add((group, shape))
                if group not in self.unresolved():
                    return

    def _unknowns_of(self, group: Group) -> list[Expression]:
        """The names and calls in which the group's directions are rational."""
        if group not in self._unknowns:
            others = [key for key in self._design.model.parameters if key not in group.names]
            names = {*group.names, *self._influences(group, others)}
            self._unknowns[group] = [node for node in self.field.generators if names.intersection(node.names)]
        return self._unknowns[group]

    def _influences(self, group: Group, others: list[str]) -> list[str]:
        """Those of ``others`` on which the group's directions depend, found by halving."""
        if not others:
            return []
        self._budget.check()
        base = self._sampler[0]
        other = self._sampler.draw({key: value for key, value in base.coordinates.items() if key not in others})
        columns = np.isin(self._design.names, group.names)
        if not self._sampler.field.nonzero((base.visible.directions - other.visible.directions)[:, columns]).any():
            return []
        half = len(others) // 2
        return self._influences(group, others[:half]) + self._influences(group, others[half:]) if half else others

    def _read_words(self, groups: list[Group], words: list[RationalFunction]) -> None:
        self._budget.step("the probabilities of words")
        names = {key for group in groups for key in group.names}
        unknowns = {k for k, node in enumerate(self.field.generators) if names.intersection(node.names)}
        chains = (chain for chain in self._design.model.cohorts if names.intersection(chain.parameters))
        summary = Summary(self._design, self.field, chains)
        for function in summary.functions(summary.densities.merging(Ideal(self._budget))[0]):
            self._budget.check(self._owed + function.terms * _SECONDS_PER_TERM)
            if function.unknowns & unknowns and self._offer([function.to_expression()]):
                self._owed += function.terms * _SECONDS_PER_TERM
                words.append(function)
                if not self.unresolved():
                    return

    def _simplify(self, group: Group, words: list[RationalFunction]) -> None:
        """Look for simpler functions among the products and quotients of the words' factors."""
        self._budget.step("simplifying")
        entries = [self.field.scalar(entry) for entry in self._entries if not set(entry.names).isdisjoint(group.names)]
        words = [word for word in words if word.terms <= _LONGEST_SIMPLIFIED]
        factors = self._factors(group, entries + words)[:_MOST_FACTORS]
        self._offer(Fitter(self._sampler, factors, self._budget).monomials())
        below = self._factors(group, [self.field.polynomial(function.denominator) for function in entries + words])
        self._fit(group, below[::-1][:_MOST_DENOMINATORS], *_QUICK)
