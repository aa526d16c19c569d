"""The combinations of candidate directions that meet linear conditions. Counting them needs no basis."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.local.subspaces.rows import Rows, product, rank, relations


class Candidates(NamedTuple):
    """Changes of the entries, of which a subspace holds some combinations."""

    conditions: Rows
    """A row for each candidate, of what must cancel: its changes of the zeros, and of the rows' sums."""
    starts: Array
    """How each of the first candidates would move the start, as far as words can show."""
    combine: Callable[[Array], Array] | None = None
    """The directions that rows of weights on the candidates give."""
    listed: Array = None
    """The candidates' own directions, in the place of ``combine``."""
    idle: Callable[[bool], int] | None = None
    """How many independent combinations are the zero direction, with the start fixed or not."""


class Solutions:
    """With a ``fixed`` start, only the combinations count that keep it."""

    def __init__(self, field: Field, candidates: Candidates) -> None:
        self.field, self._candidates = field, candidates
        self._size, self._error = len(candidates.conditions.array), candidates.conditions.error

    def _relations(self, conditions: Array) -> Rows | None:
        """Weights under which the rows cancel; ``None`` if all do."""
        field = self.field
        used = field.nonzero(conditions) if field.exact else conditions != 0
        return relations(field, Rows(conditions[:, used.any(axis=0)], self._error)) if used.any() else None

    @cached_property
    def _free(self) -> Rows | None:
        return self._relations(self._candidates.conditions.array)

    @cached_property
    def _starts(self) -> Array:
        """How each of the free solutions moves the start; in floats, each candidate."""
        field, starts = self.field, self._candidates.starts
        if field.exact and self._free:
            return product(field, self._free.array[:, : len(starts)], starts)
        return np.concatenate([starts, field.zeros((self._size - len(starts), starts.shape[1]))])

    @cached_property
    def _held(self) -> Rows | None:
        if not self.field.exact:
            # One decision on all conditions: a second would inherit the error of the first, multiplied.
            return self._relations(np.hstack([self._candidates.conditions.array, self._starts]))
        kept = self._relations(self._starts)
        return Rows(product(self.field, kept.array, self._free.array)) if kept and self._free else kept or self._free

    def _combinations(self, fixed: bool) -> int:
        if fixed and self.field.exact:
            return self._combinations(False) - rank(self.field, Rows(self._starts))
        weights = self._held if fixed else self._free
        return len(weights.array) if weights else self._size

    def count(self, fixed: bool) -> int:
        """The dimension of the solutions."""
        idle = self._candidates.idle
        return self._combinations(fixed) - (idle(fixed) if idle else 0)

    def is_least(self, fixed: bool) -> bool:
        """Whether the conditions are as independent as their number allows. The start's sum is no condition."""
        conditions = self._candidates.conditions.array.shape[1] + fixed * (self._candidates.starts.shape[1] - 1)
        return self.count(fixed) == max(self._size - conditions, 0)

    def spanning(self, fixed: bool) -> Rows:
        """Rows that span the solutions."""
        field, weights, (_, _, combine, listed, _) = self.field, self._held if fixed else self._free, self._candidates
        error = self._error + (weights.error if weights else 0.0)
        if combine:
            return Rows(combine(weights.array if weights else field.eye(self._size)), error)
        return Rows(product(field, weights.array, listed) if weights else listed, error)
