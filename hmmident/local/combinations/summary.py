"""An exhaustive summary: rational functions of the parameters that hold all that the sequences show, shortest first.

They are the probabilities of words, in a basis that keeps them short: "anything" is a letter in place of the most
complicated one.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np

from hmmident.algebra.polynomial_rows import ConstantSpan, Letters, Row, cleared_row, integer_coefficients, walk
from hmmident.algebra.polynomials import Polynomial
from hmmident.algebra.symbolic import RationalFunction, RationalFunctions
from hmmident.equivalence.parametrized.coincidences import Densities, Merging
from hmmident.local.identifiability.design import Design
from hmmident.models.chain import Chain, Step


class Summary:
    """The summary of some of a design's cohorts."""

    def __init__(self, design: Design, field: RationalFunctions, chains: Iterable[Chain]) -> None:
        self._design, self._field = design, field
        self._starts = [(chain, *cleared_row(field, chain.start(field))) for chain in chains]
        steps = [step for chain, *_ in self._starts for step in chain.steps if step.laws]
        self._places = {id(step): k for k, step in enumerate(steps)}
        self.densities = Densities(field, [step.laws for step in steps])
        self.start_denominators = [denominator for *_, denominator in self._starts]

    def functions(self, merging: Merging) -> Iterator[RationalFunction]:
        """Each up to a constant factor. At any point their gradients span those of all words' probabilities."""
        streams, seen = [self._of_chain(*start, merging) for start in self._starts], set()
        for _, function in heapq.merge(*streams, key=lambda item: item[0]):
            if function.unknowns and (key := (str(function.numerator), str(function.denominator))) not in seen:
                seen.add(key)
                yield function

    def _of_chain(
        self, chain: Chain, start: Row, scale: Polynomial, merging: Merging
    ) -> Iterator[tuple[int, RationalFunction]]:
        if self._design.known_initial and not chain.stationary:
            yield from ((0, self._quotient(entry, scale)) for entry in start)
        span, scales = ConstantSpan(self._field.budget), [scale]

        def steps() -> Iterator[Letters]:
            for letters in self._steps(chain, merging):
                scales.append(scales[-1] * letters.denominator)
                yield letters

        def keep(row: Row, length: int) -> Row | None:
            is_like_shorter = not chain.time_varying and scales[length] == scale
            return span.keep(row, 0 if is_like_shorter else length)

        for row, length in walk(start, steps(), keep, self._field.budget):
            yield length, self._quotient(sum(row), scales[length])

    def _quotient(self, *parts: Polynomial) -> RationalFunction:
        above, below = (self._field.polynomial(integer_coefficients(self._field, part)) for part in parts)
        return above / below

    def _steps(self, chain: Chain, merging: Merging) -> Iterable[Letters]:
        if chain.time_varying:
            return (self._letters(chain, step, merging) for step in chain.steps[: chain.length])
        # A derivative is a linear system of 2d states, so words of up to 2d - 1 letters show all of it.
        enough = 2 * chain.size - 1
        return repeat(self._letters(chain, chain.steps[0], merging), min(enough, chain.length or enough))

    def _letters(self, chain: Chain, step: Step, merging: Merging) -> Letters:
        """In continuous time, to see and to wait are separate letters."""
        field, moves, stay = self._field, step.moves(self._field, chain.size), self._field.eye(chain.size)
        if step.joint:
            seen = _all_but_hardest(list(step.joint.array(field)))
        else:
            seen = [
                column[:, None] * (stay if chain.continuous_time else moves) for column in self._columns(step, merging)
            ]
        anything = moves if chain.time_varying or chain.continuous_time else moves - stay
        return Letters.of(field, np.stack([*seen, anything]))

    def _columns(self, step: Step, merging: Merging) -> list[np.ndarray]:
        if step.emission:
            return _all_but_hardest(list(step.emission.array(self._field).T))
        return self.densities.columns(self._places[id(step)], merging, derivatives=True)


def _all_but_hardest(arrays: list[np.ndarray]) -> list[np.ndarray]:
    return sorted(arrays, key=lambda array: sum(entry.terms for entry in array.flat))[:-1]
