"""The difference between two models' probabilities of a word, as a linear system of polynomials."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from hmmident.algebra.budget import Budget
from hmmident.algebra.ideals import Ideal
from hmmident.algebra.linear import block_diagonal
from hmmident.algebra.polynomial_rows import ConstantSpan, Letters, Row, cleared_row, walk
from hmmident.algebra.polynomials import Polynomial
from hmmident.algebra.strata import Elimination, Finding
from hmmident.algebra.symbolic import RationalFunctions
from hmmident.equivalence.parametrized.coincidences import Densities, Merging
from hmmident.equivalence.systems.linearize import categorical_laws
from hmmident.models.chain import Chain
from hmmident.models.system import System


def _value(row: Row, final: Row) -> Polynomial:
    return sum(a * b for a, b in zip(row, final, strict=True))


def _examine(ideal: Ideal, start: Row, steps: Iterable[Letters], final: Row, time_varying: bool) -> Finding:
    """Whether all differences vanish on the zeros of an ideal. Rows are spanned until one of them does not."""
    spans: dict[int, Elimination] = defaultdict(lambda: Elimination(ideal))

    def keep(row: Row, length: int) -> Row | None:
        row = list(map(ideal.reduce, row))
        return row if ideal.reduce(_value(row, final)) or spans[length * time_varying].extend(row) else None

    for row, _ in walk(start, steps, keep, ideal.budget):
        if value := ideal.reduce(_value(row, final)):
            return Finding(False, [value].copy)
    return Finding(True, lambda: [pivot for span in spans.values() for pivot in span.pivots()])


class Difference:
    """``P(w) - P'(w)`` for two systems on the same letters."""

    def __init__(self, field: RationalFunctions, first: System, second: System) -> None:
        first, second = first.to(field), second.to(field)
        self._start, start_scale = cleared_row(field, np.concatenate([first.start, -second.start]))
        self._letters = Letters.of(field, block_diagonal(field, first.joint, second.joint))
        self._final, final_scale = cleared_row(field, np.concatenate([first.final, second.final]))
        self.denominators = [start_scale, self._letters.denominator, final_scale]
        self.positive: list[Polynomial] = []

    def examine(self, ideal: Ideal) -> Finding:
        return _examine(ideal, self._start, repeat(self._letters), self._final, False)

    def every_value(self, budget: Budget) -> Iterator[Polynomial]:
        """Differences that decide at every point: words shorter than the system's size span all its rows."""
        span, steps = ConstantSpan(budget), repeat(self._letters, len(self._start) - 1)
        return (_value(row, self._final) for row, _ in walk(self._start, steps, lambda row, _: span.keep(row), budget))


class LawDifference:
    """The same for two chains with emission laws, whose letters depend on which densities coincide."""

    def __init__(self, field: RationalFunctions, first: Chain, second: Chain) -> None:
        chains: Sequence[Any] = [chain.at() for chain in (first, second)]
        chains = [chain.function_form() if chain.steps[0].joint else chain for chain in chains]
        self._field, self._continuous_time = field, first.continuous_time
        self._horizon = min(filter(None, (chain.length for chain in chains)), default=None)
        self._time_varying = first.time_varying or second.time_varying
        times = [[(c, c.step(t)) for c in chains] for t in range((self._horizon or 1) if self._time_varying else 1)]
        laws = [[law for chain, step in pair for law in step.laws or categorical_laws(chain, step)] for pair in times]
        self._densities = Densities(field, laws)
        self._moves = [block_diagonal(field, *(step.moves(field, c.size) for c, step in pair)) for pair in times]
        self._start, scale = cleared_row(field, np.concatenate([chains[0].start(field), -chains[1].start(field)]))
        entries = [field.scalar(e) for chain in chains for block in chain.blocks for e in block.expressions.values()]
        self.denominators = [scale, cleared_row(field, entries)[1]]
        self.positive = self._densities.positive()

    def examine(self, ideal: Ideal) -> Finding:
        merging, coincidences = self._densities.merging(ideal)
        steps: Iterable[Letters] = (self._letters(time, merging) for time in range(len(self._moves)))
        if not self._time_varying:
            steps = repeat(self._letters(0, merging), self._horizon or len(self._start))
        final = [self.denominators[0] ** 0] * len(self._start)
        inside, exceptions = _examine(ideal, self._start, steps, final, self._time_varying)
        return Finding(inside, lambda: exceptions() + coincidences)

    def _letters(self, time: int, merging: Merging) -> Letters:
        moves, columns = self._moves[time], self._densities.columns(time, merging)
        if self._continuous_time:
            stay = self._field.eye(len(moves))
            return Letters.of(self._field, np.stack([*(column[:, None] * stay for column in columns), moves]))
        return Letters.of(self._field, np.stack([column[:, None] * moves for column in columns]))
