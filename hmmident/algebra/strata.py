"""Closed sets of parameter values, such as where a rank drops, found by linear algebra on ever smaller strata.

On the zeros of an ideal, an elimination gives the answer wherever its pivots do not vanish. If that is "outside the
set", the zeros of the pivots are the next strata. If it is "inside", the closure is inside too. Each step enlarges the
ideal, so the search ends.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from hmmident.algebra.budget import Budget
from hmmident.algebra.ideals import Ideal, outermost
from hmmident.algebra.polynomials import Polynomial, common_divisor, complexity, distinct_factors, factored


class Elimination:
    """Gaussian elimination without fractions on rows of polynomials, modulo an ideal."""

    def __init__(self, ideal: Ideal) -> None:
        self.ideal = ideal
        self._rows: list[tuple[int, list[Polynomial]]] = []
        self._above: list[Polynomial] = []
        self._below: list[Polynomial] = []

    def __len__(self) -> int:
        return len(self._rows)

    def extend(self, row: Sequence[Polynomial]) -> bool:
        """Add a row of normal forms, and tell whether it was independent of those before it."""
        above: list[Polynomial] = []
        below: list[Polynomial] = []
        row = _primitive(row, above)
        for column, earlier in self._rows:
            if row[column]:
                self.ideal.budget.afford(row[column], earlier[column])
                shared = row[column].gcd(earlier[column])
                scale, multiple = earlier[column] / shared, row[column] / shared
                below.append(scale)
                row = _primitive([self._cross(scale, a, multiple, b) for a, b in zip(row, earlier, strict=True)], above)
        if not any(row):
            return False
        column = min((k for k, entry in enumerate(row) if entry), key=lambda k: complexity(row[k]))
        self._rows.append((column, row))
        self._above += [*above, row[column]]
        self._below += below
        return True

    def _cross(self, a: Polynomial, b: Polynomial, c: Polynomial, d: Polynomial) -> Polynomial:
        self.ideal.budget.afford(a, b)
        self.ideal.budget.afford(c, d)
        return self.ideal.reduce(a * b - c * d)

    def pivots(self) -> list[Polynomial]:
        """Irreducible polynomials off whose zeros the rows that were kept are independent."""
        if not self.ideal.is_known_prime:
            return distinct_factors(self._above)
        # Without zero divisors the multipliers cancel, which leaves the factors of one minor.
        powers: Counter[str] = Counter()
        factors = {}
        for sign, polynomials in ((1, self._above), (-1, self._below)):
            for polynomial in polynomials:
                self.ideal.budget.afford(polynomial, polynomial)
                for factor, multiplicity in factored(polynomial)[1]:
                    factors[str(factor)] = factor
                    powers[str(factor)] += sign * multiplicity
        return [factors[key] for key in +powers]


def _primitive(row: Sequence[Polynomial], divisors: list[Polynomial]) -> list[Polynomial]:
    if not any(row):
        return list(row)
    divisors.append(divisor := common_divisor(row))
    return [entry / divisor for entry in row]


class Finding(NamedTuple):
    """Whether the zeros of an ideal are ``inside`` the set, wherever none of the ``exceptions`` vanishes."""

    inside: bool
    exceptions: Callable[[], list[Polynomial]]


class ClosedSet:
    """A set that is closed where no polynomial in ``nonzero`` vanishes. After ``search`` it is the union of ``cases``.

    If time runs out, ``cases`` are parts of it, and the rest lies among the zeros of the ideals in ``unexamined``.
    """

    def __init__(self, examine: Callable[[Ideal], Finding], nonzero: Sequence[Polynomial], budget: Budget) -> None:
        self.cases: list[Ideal] = []
        self._examine, self._budget, self._numbers = examine, budget, count(1)
        self._queue = [(0, 0, Ideal(budget, nonzero=tuple(distinct_factors(nonzero))))]

    @property
    def unexamined(self) -> list[Ideal]:
        return [ideal for *_, ideal in sorted(self._queue)]

    def search(self) -> None:
        while self._queue:
            self._budget.step(f"{len(self.cases)} cases found, {len(self._queue)} to examine")
            # The largest strata go first, since a case that is found settles all within it.
            ideal = self._queue[0][-1]
            smaller = [] if any(map(ideal.implies, self.cases)) else self._settle(ideal)
            heapq.heappop(self._queue)
            for stratum in smaller:
                equations = len(stratum.solved) + min(len(stratum.basis), 2)
                heapq.heappush(self._queue, (equations, next(self._numbers), stratum))

    def _settle(self, ideal: Ideal) -> list[Ideal]:
        """The strata within ``ideal`` that remain open."""
        inside, exceptions = self._examine(ideal)
        if not inside:
            factors = distinct_factors(exceptions())
            return [
                part for k, factor in enumerate(factors) for part in ideal.without(factors[:k]).components([factor])
            ]
        for factor in [] if ideal.is_known_prime else distinct_factors(exceptions()):
            if rest := ideal.saturation(factor):
                return [*ideal.without([factor]).components(rest), *ideal.components([factor])]
        self.cases = outermost([*self.cases, ideal])
        return []
