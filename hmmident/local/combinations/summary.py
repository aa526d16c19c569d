"""An exhaustive summary: rational functions of the parameters that hold all that the sequences show, shortest first.

They are the probabilities of words, in a basis that keeps them short: "anything" is a letter in place of the most
complicated one.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import combinations, repeat
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.budget import TimeLimitError
from hmmident.algebra.ideals import Ideal
from hmmident.algebra.polynomial_rows import ConstantSpan, Letters, cleared_row, integer_coefficients, walk
from hmmident.algebra.polynomials import Polynomial, complexity
from hmmident.algebra.symbolic import RationalFunction, RationalFunctions
from hmmident.equivalence.letters import _atom, _by_coordinate, _count, _events, _Reader, _terms, _weights
from hmmident.local.identifiability.design import Design
from hmmident.models.chain import Chain, Step
from hmmident.models.precision import Precision

MAX_LETTERS = 4096

Merging = tuple[int, ...]
"""For each density in the model, the first one that is taken to be the same."""


class _Density(NamedTuple):
    """One mixture component of one state's law, as a normal, Poisson or exponential density times finite laws."""

    state: int
    families: tuple[str, ...]
    parameters: np.ndarray
    masses: np.ndarray
    """The component's weight times what tells its finite laws apart."""


class Summary:
    """Distinct densities and their derivatives are linearly independent, so each density is a letter, and so is its
    product with each of its parameters. Where densities coincide, their letters merge."""

    def __init__(self, design: Design, field: RationalFunctions, chains: Iterable[Chain]) -> None:
        self._design, self._field, self._chains = design, field, list(chains)
        self._starts = [cleared_row(field, chain.start(field)) for chain in self._chains]
        self._densities: list[_Density] = []
        self._places: dict[int, range] = {}
        for step in (step for chain in self._chains for step in chain.steps if step.laws):
            first = len(self._densities)
            self._densities += _densities(field, step)
            self._places[id(step)] = range(first, len(self._densities))

    @property
    def start_denominators(self) -> list[Polynomial]:
        return [denominator for _, denominator in self._starts]

    def merging(self, ideal: Ideal) -> tuple[Merging, list[Polynomial]]:
        """Which densities coincide on the zeros of ``ideal``, and polynomials that vanish wherever more do."""
        firsts, differences = list(range(len(self._densities))), []
        for i, j in (pair for places in self._places.values() for pair in combinations(places, 2)):
            one, other = self._densities[i], self._densities[j]
            if one.families == other.families:
                gaps = map(ideal.reduce, cleared_row(self._field, one.parameters - other.parameters)[0])
                if (gap := min(filter(None, gaps), key=complexity, default=None)) is None:
                    firsts[j] = firsts[i]
                else:
                    differences.append(gap)
        return tuple(firsts), differences

    def functions(self, merging: Merging) -> Iterator[RationalFunction]:
        """Each up to a constant factor. At any point their gradients span those of all words' probabilities."""
        streams = [
            self._of_chain(chain, *start, merging) for chain, start in zip(self._chains, self._starts, strict=True)
        ]
        seen = set()
        for _, function in heapq.merge(*streams, key=lambda item: item[0]):
            if function.unknowns and (key := (str(function.numerator), str(function.denominator))) not in seen:
                seen.add(key)
                yield function

    def _of_chain(
        self, chain: Chain, start: list[Polynomial], scale: Polynomial, merging: Merging
    ) -> Iterator[tuple[int, RationalFunction]]:
        if self._design.known_initial and not chain.stationary:
            yield from ((0, self._quotient(entry, scale)) for entry in start)
        span, scales = ConstantSpan(self._field.budget), [scale]

        def steps() -> Iterator[Letters]:
            for letters in self._steps(chain, merging):
                scales.append(scales[-1] * letters.denominator)
                yield letters

        def keep(row: list[Polynomial], length: int) -> list[Polynomial] | None:
            is_comparable = not chain.time_varying and scales[length] == scale
            return span.keep(row, 0 if is_comparable else length)

        for row, length in walk(start, steps(), keep, self._field.budget):
            yield length, self._quotient(sum(row), scales[length])

    def _quotient(self, above: Polynomial, below: Polynomial) -> RationalFunction:
        field = self._field
        return field.polynomial(integer_coefficients(field, above)) / field.polynomial(
            integer_coefficients(field, below)
        )

    def _steps(self, chain: Chain, merging: Merging) -> Iterable[Letters]:
        if chain.time_varying:
            return (self._letters(chain, step, merging) for step in chain.steps[: chain.length])
        # A derivative is a linear system of 2d states, so words of up to 2d - 1 letters show all of it.
        enough = 2 * chain.size - 1
        return repeat(self._letters(chain, chain.steps[0], merging), min(enough, chain.length or enough))

    def _letters(self, chain: Chain, step: Step, merging: Merging) -> Letters:
        field, moves, stay = self._field, step.moves(self._field, chain.size), self._field.eye(chain.size)
        if step.joint:
            seen = _all_but_hardest(list(step.joint.array(field)))
        else:
            columns = (
                _all_but_hardest(list(step.emission.array(field).T)) if step.emission else self._columns(step, merging)
            )
            seen = [column[:, None] * (stay if chain.continuous_time else moves) for column in columns]
        anything = moves if chain.time_varying or chain.continuous_time else moves - stay
        return Letters.of(field, np.stack([*seen, anything]))

    def _columns(self, step: Step, merging: Merging) -> list[np.ndarray]:
        """The emission matrix of a step with laws."""
        columns: dict[Hashable, np.ndarray] = defaultdict(lambda: self._field.zeros(len(step.laws)))
        for place in self._places[id(step)]:
            state, _, parameters, masses = self._densities[place]
            for slot, factor in enumerate([1, *parameters]):
                for event, mass in enumerate(masses):
                    columns[slot, event, merging[place]][state] += factor * mass
        return [column for _, column in sorted(columns.items(), key=lambda item: item[0]) if column.any()]  # type: ignore[arg-type,return-value]


def _all_but_hardest(arrays: list[np.ndarray]) -> list[np.ndarray]:
    return sorted(arrays, key=lambda array: sum(entry.terms for entry in array.flat))[:-1]


def _densities(field: RationalFunctions, step: Step) -> list[_Density]:
    _check_letters(sum(map(_count, step.laws)))
    states, terms = zip(*((state, term) for state, law in enumerate(step.laws) for term in _terms(law)), strict=True)
    readers = [_Reader(field, Precision(), False)] * len(terms)
    masses: Any = _weights(terms, readers)[:, None]
    for finite in filter(any, zip(*map(_by_coordinate, terms), strict=True)):
        # Twice the laws ask for twice the moments, which their derivatives need.
        events = np.column_stack([field.ones(len(terms)), _events([*finite, *finite], readers * 2)[: len(terms)]])
        _check_letters(masses.shape[1] * events.shape[1])
        masses = (events[:, :, None] * masses[:, None, :]).reshape(len(terms), -1)
    atoms: Sequence[Any] = [_atom(term, readers[0]) for term in terms]
    return [_Density(state, *atom, row) for state, atom, row in zip(states, atoms, masses, strict=True)]


def _check_letters(letters: int) -> None:
    if letters > MAX_LETTERS:
        raise TimeLimitError(f"The emission laws need more than {MAX_LETTERS:,} letters.")
