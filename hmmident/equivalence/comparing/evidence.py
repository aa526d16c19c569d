"""One pair of chains, what the search found for it, and everything that follows from that on demand."""

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.linear import solve
from hmmident.algebra.rational import QQ
from hmmident.equivalence.comparing.exact_search import exact_search
from hmmident.equivalence.comparing.float_maps import best_similarity
from hmmident.equivalence.comparing.float_search import float_search, separates, short_words
from hmmident.equivalence.systems.certificates import (
    DirectSum,
    Subspace,
    explained_residual,
    float_residual,
    is_balanced,
    is_invariant,
)
from hmmident.equivalence.systems.linearize import Linearized
from hmmident.equivalence.systems.residues import symbolic_span
from hmmident.models.realization import Realization

_PROOF_SECONDS = 2.0
"""With parameters, a "yes" that takes longer to prove rests on random points until ``verify`` is called."""


def arithmetic_of(field: Field) -> str:
    return "exact" if field is QQ else "symbolic" if field.exact else "floating"


def limited(field: Field, seconds: float, title: str) -> AbstractContextManager[Any]:
    """Symbolic arithmetic runs against the clock; the others need none."""
    return field.limited(seconds, title) if hasattr(field, "limited") else nullcontext()


class Evidence:
    """The search runs on the states that can be visited; subspaces and realizations refer to those."""

    def __init__(self, linear: Linearized, rng: np.random.Generator, time_limit: float) -> None:
        self.linear, self.field, self._rng, self._time_limit = linear, linear.systems[0].field, rng, time_limit
        self._visited = [system.visited() for system in linear.systems]
        self.systems = [system.restricted(kept) for system, kept in zip(linear.systems, self._visited, strict=True)]
        if self.field.exact:
            with limited(self.field, _PROOF_SECONDS, "Proving the equivalence"):
                self.finding = exact_search(self.systems[0], self.systems[1], rng)
            return
        # Where a zero may be a rounded number, an unvisited state may be a rare one, which a "no" must allow for.
        whole = linear.measured()
        self.measured = [each.restricted(kept) for each, kept in zip(whole, self._visited, strict=True)]
        self.finding = float_search(*self.measured)
        if self.finding.equivalent is False and any(a.may_leave(b) for a, b in zip(whole, self._visited, strict=True)):
            self.measured, self.systems = whole, linear.systems
            self.finding = float_search(*whole)

    @cached_property
    def subspace(self) -> Subspace:
        with limited(self.field, self._time_limit, "Finding the map between the models"):
            return self.finding.subspace or symbolic_span(DirectSum(*self.systems), "observable")

    @cached_property
    def residual(self) -> float:
        return 0.0 if self.field.exact else float_residual(DirectSum(*self.systems), self.subspace)

    @cached_property
    def difference(self) -> float:
        """The largest difference in a word's probability. A lumping needs no words, so some are tried now."""
        seen = self.finding.difference or 0.0
        return max(seen, short_words(*self.measured).difference or 0.0) if self.finding.equivalent else seen

    def verify(self) -> bool:
        finding, pair = self.finding, DirectSum(*self.systems)
        if finding.equivalent and self.field.exact:
            with limited(self.field, self._time_limit, "Checking the map between the models"):
                return is_invariant(pair, self.subspace) and is_balanced(pair, self.subspace)
        if finding.equivalent:
            return float_residual(pair, self.subspace) <= explained_residual(*self.measured)
        if finding.letters is None:
            return False
        if not self.field.exact:
            return separates(self.measured[0], self.measured[1], finding.letters, finding.delay)
        one, other = (system.probability(finding.letters) for system in self.systems)
        return bool(np.any(one != other))

    @cached_property
    def relabelling(self) -> tuple[int, ...] | None:
        from hmmident.equivalence.comparing.matching import exact_relabelling, float_relabelling

        first, second = self.linear.systems
        if first.size != second.size:
            return None
        if self.field.exact:
            return exact_relabelling(first, second, self._rng)
        return float_relabelling(*self.linear.measured())

    @cached_property
    def _frames(self) -> list[tuple[Array, Array]]:
        from hmmident.equivalence.spaces.exact import exact_frame
        from hmmident.equivalence.spaces.floating import FloatSpaces

        if not self.field.exact:
            return [FloatSpaces(each.with_structural_zeros()).frame() for each in self.measured]
        with limited(self.field, self._time_limit, "Minimizing the models"):
            return [exact_frame(system, self._rng) for system in self.systems]

    @cached_property
    def realizations(self) -> tuple[Realization, ...]:
        pairs = zip(self.systems, self._frames, strict=True)
        return tuple(Realization(system, *frame, self.linear.symbols) for system, frame in pairs)

    @cached_property
    def similarity(self) -> Array | None:
        """The subspace says which rows of the two systems have the same future; read that in minimal coordinates."""
        (rows, columns), (other_rows, other_columns) = self._frames
        if len(rows) != len(other_rows):
            return None
        left, right = DirectSum(*self.systems).halves(self.subspace.rows)
        if self.subspace.side == "observable":
            matrix, target = right @ other_rows.T, left @ rows.T
        else:
            matrix, target = left @ columns, right @ other_columns
        with limited(self.field, self._time_limit, "Finding the map between the models"):
            found: Any = solve(self.field, matrix, target) if self.field.exact else np.linalg.lstsq(matrix, target)[0]
        found = found.T if self.subspace.side == "observable" else found
        return found if self.field.exact else best_similarity(self.realizations[0], self.realizations[1], found)
