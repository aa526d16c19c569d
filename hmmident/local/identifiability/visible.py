"""The visible row space at a point, in exact arithmetic: the span of the gradients of all words' probabilities."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from hmmident.algebra.echelon import Echelon
from hmmident.algebra.expressions import Expression
from hmmident.algebra.fields import Array
from hmmident.algebra.linear import annihilator
from hmmident.algebra.modular import Modular
from hmmident.errors import ModelError
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.letters import Functionals, Ties, draw
from hmmident.local.identifiability.points import ModularPoint, Point, random_coordinates
from hmmident.local.identifiability.words import full_spread, seen_times, sweep_words
from hmmident.models.chain import Chain
from hmmident.models.system import System

MAX_PARAMETERS = 5000
MAX_WORK = 3e11
"""Unknowns x steps of a word x entries of a step's matrices."""

_BATCH_ENTRIES = 1 << 21
_SHORT = 9
"""Words of up to this length cost less than finding out how long they need to be."""


class Visible:
    """The gradients' span at ``point``. Columns follow ``names``."""

    def __init__(self, point: Point, rng: np.random.Generator) -> None:
        self.point, self.field, self.names = point, point.field, point.design.names
        self.echelon = Echelon(point.field, len(self.names))
        self.times = [word_times(point, chain, rng) for chain in point.design.model.cohorts]
        check_work(point.design, self.times)
        pending, group = list(zip(point.design.model.cohorts, self.times, strict=True)), 64
        while pending and len(self.echelon.free):
            self._add(pending[:group], rng)
            pending, group = pending[group:], 8 * group

    def _add(self, chains: list[tuple[Chain, np.ndarray]], rng: np.random.Generator) -> None:
        """Add words until one brings nothing new. A row sums one word of each chain."""
        ties, batch = Ties(), 384
        limit = max(4, _BATCH_ENTRIES // max(width(chain, len(seen)) for chain, seen in chains))
        while words := min(len(self.echelon.free), batch, limit):
            spreads = ((chain, full_spread(self.field, seen, words)) for chain, seen in chains)
            rows = sum(sweep_words(self.point, chain, spread, rng, ties).gradients() for chain, spread in spreads)
            if len(self.echelon.extend(rows)) < words:
                return

    @property
    def rank(self) -> int:
        return len(self.echelon)

    @property
    def values(self) -> Array:
        """The unknowns at the point."""
        return self.point.values

    @cached_property
    def rref(self) -> tuple[Array, np.ndarray]:
        """The visible row space in reduced echelon form, and its pivot columns."""
        return self.echelon.rref()

    @cached_property
    def directions(self) -> Array:
        """The invisible directions: a row for each column that is no pivot, with 1 there."""
        return annihilator(self.field, *self.rref)

    def moved(self) -> np.ndarray:
        """Which unknowns some invisible direction moves."""
        moved = np.ones(len(self.names), dtype=bool)
        moved[self.echelon.pivots] = self.field.nonzero(self.echelon.tail).any(axis=1)
        return moved

    def moved_names(self) -> frozenset[str]:
        """The unknowns, and the entries that complete their rows, that some invisible direction moves."""
        flags = np.concatenate([self.moved(), self._outside(self.point.remainder_gradients())])
        return frozenset(compress([*self.names, *self.point.design.remainders], flags))

    def moves(self, functions: Sequence[Expression]) -> np.ndarray:
        """Which of ``functions`` some invisible direction moves."""
        return self._outside(self.point.gradients(functions))

    def _outside(self, gradients: Array) -> np.ndarray:
        return np.asarray(self.field.nonzero(self.echelon.residual(gradients)).any(axis=1))


def visible_space(
    design: Design, field: Modular, rng: np.random.Generator, values: Mapping[str, Fraction | int] | None = None
) -> Visible:
    """The visible space modulo a prime, at ``values`` (by default the model's own) and random other parameters.

    Raises ``ZeroDivisionError`` if the point is a pole, or has no unique stationary law, modulo this prime.

    >>> from hmmident.models import HMM
    >>> design = Design(HMM([[1, 0], [0, 1]], [["1-p", "p"], [1, 0]], ["psi", "*"], length=1))
    >>> space = visible_space(design, Modular(1009), np.random.default_rng(0), {"psi": 1, "p": 3})
    >>> space.names, space.rref[0].tolist()
    (('psi', 'p'), [[1, 673]])
    """
    check_size(design)
    coordinates = {**random_coordinates(design.model.parameters, rng), **(design.values if values is None else values)}
    return Visible(ModularPoint(design, field, coordinates), rng)


def check_size(design: Design, limit: int = MAX_PARAMETERS, kind: str = "this structure") -> None:
    if len(design.names) > limit:
        raise ModelError(f"The model has {len(design.names):,} parameters; the limit for {kind} is {limit:,}.")


def width(chain: Chain, steps: int) -> int:
    """About how many numbers a sweep holds for each word."""
    step = chain.steps[0]
    laws = sum(block.numbers.size for law in step.laws for block in law.blocks)
    per_step = chain.size * (step.letters or 1 if step.joint else 1) + (step.letters or laws)
    return steps * per_step + sum(len(block.expressions) for block in chain.blocks)


def check_work(design: Design, times: list[np.ndarray]) -> None:
    moves = ((chain.steps[0].joint or chain.steps[0].transition, chain) for chain in design.model.cohorts)
    sizes = [block.numbers.size if block else chain.size for block, chain in moves]
    if (work := len(design.names) * sum(size * len(seen) for size, seen in zip(sizes, times, strict=True))) > MAX_WORK:
        raise ModelError(
            f"The rank needs {work:.1g} operations ({len(design.names):,} parameters, and words of up to "
            f"{max(map(len, times)):,} steps); the limit is {MAX_WORK:.1g}."
        )


def word_times(point: Point, chain: Chain, rng: np.random.Generator) -> np.ndarray:
    """The steps of words that show all there is to see of ``chain``: true where an observation is made."""
    limit = point.design.length(chain)
    if chain.time_varying:
        return seen_times(chain, limit or 1, False)
    # A derivative is a linear system of 2d states, so it vanishes if it does on words of up to 2d - 1 letters.
    enough = 2 * chain.size - 1
    if min(enough, limit or enough) > _SHORT and isinstance(point.field, Modular):
        system = letter_system(point, chain, rng)
        enough = determining_length(system.reachable().complete().length, system.observable().complete().length)
    return seen_times(chain, min(enough, limit or enough), limit is not None and limit < enough)


def determining_length(reachable_length: int, observable_length: int) -> int:
    """A length beyond which words show nothing new, from the lengths at which R and O stop growing.

    If a derivative vanishes on words up to this length, then along prefixes one letter longer than R needs, the
    derivative of ``start @ M[w]`` modulo the kernel is a linear function of that row. So it is along all prefixes.
    """
    return reachable_length + observable_length + 1


def float_pace(rates: np.ndarray) -> float:
    """A step for which ``I + step * rates`` is stochastic and invertible: its eigenvalues stay 1/4 away from zero."""
    return 0.375 / (float(np.abs(rates).max()) or 1)


def letter_system(point: Point, chain: Chain, rng: np.random.Generator, ties: Ties | None = None) -> System:
    """A homogeneous chain as a linear system with the same R and O: laws become random letters, rates a short step."""
    field, step, size = point.field, chain.steps[0], chain.size
    matrices = point.block(step.joint) if step.joint else point.moves(chain)
    emission: Any = point.block(step.emission) if step.emission else None
    if chain.continuous_time:
        pace = draw(field, 1, rng) if field.exact else float_pace(matrices)
        matrices = field.eye(size) + matrices * pace
    if step.laws:
        letters = size if field.exact else size + math.isqrt(size) + 4
        functionals = Functionals(point, step.laws, field.ones(letters), rng, ties or Ties())
        emission = np.stack([functionals.read(law).value for law in step.laws])
        if not field.exact:
            emission = (emission - emission.min() + 0.1) / (1.1 * letters * (np.ptp(emission) + 0.1))
        emission = np.concatenate([emission, (1 - emission.sum(axis=1))[:, None]], axis=1)
    return System(field, point.start(chain), matrices, emission, field.ones(size))
