"""Symbolic emission laws as letters that stay right at special values, where some of their densities coincide.

Distinct normal, Poisson and exponential densities and their derivatives are linearly independent. So each density is a
letter, and on the zeros of an ideal the letters of the densities that coincide there are merged.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.budget import TimeLimitError
from hmmident.algebra.ideals import Ideal
from hmmident.algebra.polynomial_rows import cleared_row
from hmmident.algebra.polynomials import Polynomial, complexity
from hmmident.algebra.symbolic import RationalFunctions
from hmmident.equivalence.systems.letters import (
    Reader,
    atom_of,
    events_of,
    finite_factors,
    term_count,
    terms_of,
    weights_of,
)
from hmmident.models.laws import Law
from hmmident.models.precision import Precision

MAX_LETTERS = 4096

Merging = tuple[int, ...]
"""For each density, the first one that is taken to be the same."""


class _Density(NamedTuple):
    """One mixture component of one state's law: a product of infinite laws, and of finite ones."""

    state: int
    families: tuple[str, ...]
    parameters: np.ndarray
    masses: np.ndarray
    """The component's weight times what tells its finite laws apart."""


class Densities:
    """The densities in several lists of laws, such as one for each step. Only those of one list are compared."""

    def __init__(self, field: RationalFunctions, lists: Sequence[Sequence[Law]]) -> None:
        self._field, self._lists = field, lists
        self._densities: list[_Density] = []
        self._places: list[range] = []
        for laws in lists:
            first = len(self._densities)
            self._densities += _densities(field, laws)
            self._places.append(range(first, len(self._densities)))

    def positive(self) -> list[Polynomial]:
        """The numerators of the laws' rates, and of sums of two standard deviations: equal variances mean equal sds."""
        found = []
        for laws in self._lists:
            blocks = [block for law in laws for block in law.blocks if block.kind == "positive"]
            sds = [block.array(self._field).item() for block in blocks if block.name.endswith(".sd")]
            found += [block.array(self._field).item() for block in blocks]
            found += [one + other for one, other in combinations_with_replacement(sds, 2)]
        return [cleared_row(self._field, [function])[0][0] for function in found]

    def merging(self, ideal: Ideal) -> tuple[Merging, list[Polynomial]]:
        """Which densities coincide on the zeros of ``ideal``, and polynomials of which one vanishes if more do."""
        firsts, differences = list(range(len(self._densities))), []
        for i, j in (pair for places in self._places for pair in combinations(places, 2)):
            one, other = self._densities[i], self._densities[j]
            if one.families == other.families:
                gaps = map(ideal.reduce, cleared_row(self._field, one.parameters - other.parameters)[0])
                if (gap := min(filter(None, gaps), key=complexity, default=None)) is None:
                    firsts[j] = firsts[i]
                else:
                    differences.append(gap)
        return tuple(firsts), differences

    def columns(self, which: int, merging: Merging, derivatives: bool = False) -> list[np.ndarray]:
        """The columns of an emission matrix for one list of laws.

        With ``derivatives``, each density times each of its parameters is a letter too: that shows how they change.
        """
        columns: dict[tuple[int, ...], np.ndarray] = defaultdict(lambda: self._field.zeros(len(self._lists[which])))
        for place in self._places[which]:
            state, _, parameters, masses = self._densities[place]
            for slot, factor in enumerate([1, *(parameters if derivatives else ())]):
                for event, mass in enumerate(masses):
                    columns[slot, event, merging[place]][state] += factor * mass
        return [columns[key] for key in sorted(columns) if self._field.nonzero(columns[key]).any()]


def _densities(field: RationalFunctions, laws: Sequence[Law]) -> list[_Density]:
    _check_letters(sum(map(term_count, laws)))
    states, terms = zip(*((state, term) for state, law in enumerate(laws) for term in terms_of(law)), strict=True)
    readers = [Reader(field, Precision(), False)] * len(terms)
    masses: Any = weights_of(terms, readers)[:, None]
    for finite in filter(any, zip(*map(finite_factors, terms), strict=True)):
        # Twice the laws ask for twice the moments, which their derivatives need.
        events = np.column_stack([field.ones(len(terms)), events_of([*finite, *finite], readers * 2)[: len(terms)]])
        _check_letters(masses.shape[1] * events.shape[1])
        masses = (events[:, :, None] * masses[:, None, :]).reshape(len(terms), -1)
    atoms = (atom_of(term, readers[0]) for term in terms)
    return [_Density(state, *atom, row) for state, atom, row in zip(states, atoms, masses, strict=True)]


def _check_letters(letters: int) -> None:
    if letters > MAX_LETTERS:
        raise TimeLimitError(f"The emission laws need more than {MAX_LETTERS:,} letters.")
