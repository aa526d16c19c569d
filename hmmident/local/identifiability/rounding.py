"""A floating-point design at its point, at points within its rounding, and the spaces R and O of its chains."""

import math
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from hmmident.algebra.fields import Field
from hmmident.algebra.floating import CLEAR_GAP, EPSILON, RR, Reals
from hmmident.equivalence.spaces import spaces
from hmmident.errors import ModelError
from hmmident.local.identifiability.chance import gap_of
from hmmident.local.identifiability.corollary import States
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.letters import Ties, leaves
from hmmident.local.identifiability.points import Point, real_point, sample_values
from hmmident.local.identifiability.theory import is_split
from hmmident.local.identifiability.visible import determining_length, float_pace, letter_system
from hmmident.models.blocks import ROW_TOTALS, Block
from hmmident.models.chain import Chain
from hmmident.models.precision import Precision

COMPUTED = Precision(16 * EPSILON)
"""Floats come out of computations, which leave more than one rounding."""


def fixed_draws() -> np.random.Generator:
    """Arbitrary numbers that are the same every time, so that a verdict near a threshold does not vary by run."""
    return np.random.default_rng(0)


def precision_of(design: Design) -> Precision:
    return design.source.precision.coarser(COMPUTED)


class Rounded:
    """The points that a floating design's numbers may stand for."""

    def __init__(self, design: Design) -> None:
        self.design, self.precision = design, precision_of(design)
        self.values = sample_values(design, fixed_draws(), 1 << 30)
        try:
            self.point = self.shifted(RR, 0, 0.0)
        except (ArithmeticError, ValueError):
            raise ModelError("An entry has no finite derivative at the model's values.") from None

    def shifted(self, field: Field, seed: int, reach: float, precision: Precision | None = None) -> Point:
        """The point with each given number moved by about ``reach`` times its error. Zeros and row sums are kept."""
        design, rng, precision = self.design, np.random.default_rng(seed), precision or self.precision

        def shifts(numbers: np.ndarray) -> np.ndarray:
            room = np.minimum(np.abs(numbers), np.abs(1 - numbers) + (numbers != 1))
            sizes = np.minimum(abs(reach) * precision.error(numbers), 0.9 * room) * np.sign(reach)
            return sizes * rng.uniform(0.5, 1, numbers.shape) * rng.choice([-1, 1], numbers.shape)

        if design.is_free and design.is_one_point:
            point, given = real_point(design, field, self.values), design.source.at()
        else:
            moves = shifts(np.array([float(value) for value in design.values.values()])).tolist()
            moved = {key: x + Fraction(move) for (key, x), move in zip(design.values.items(), moves, strict=True)}
            point, given = real_point(design, field, self.values | moved), design.model
        numbers = np.concatenate([RR.array(block.numbers).ravel() for block in given.blocks])
        entries = field.array(numbers) + field.array(shifts(numbers))
        for block in given.blocks:
            places = design.parametrization.slices[block.name]
            _take_numbers(point.entries[places], entries[places], block)
        _ = point.jacobian
        return point

    @cached_property
    def smallest(self) -> float:
        """The least non-zero probability, or rate over the largest of its matrix."""
        least = 1.0
        for block in self.design.model.blocks:
            entries = np.abs(self.point.block(block)).ravel()
            if block.kind in ("probabilities", "rates", "unit") and entries.any():
                scale = entries.max() if block.kind == "rates" else 1.0
                least = min(least, entries[entries > 0].min() / scale)
        return least


def _take_numbers(entries: np.ndarray, moved: np.ndarray, block: Block) -> None:
    """Write ``moved`` into ``entries`` where ``block`` has numbers that are free to move, and restore their sums."""
    if block.kind not in ROW_TOTALS:
        if block.is_numeric:
            entries[:] = (
                (moved.reshape(block.shape) + moved.reshape(block.shape).T).ravel() / 2
                if block.kind == "covariance"
                else moved
            )
        return
    plain = np.flatnonzero(~np.isin(block.rows, list(block.expressions)).any(axis=1))
    rows = moved[block.rows[plain]]
    if block.kind == "rates":
        rows[np.arange(len(plain)), plain] -= rows.sum(axis=1)
    else:
        rows /= rows.sum(axis=1, keepdims=True)
    entries[block.rows[plain]] = rows


class Frames:
    """What floats can tell of one homogeneous chain's states, and of its R and O."""

    def __init__(self, point: Point, chain: Chain) -> None:
        self.design, self.chain, self.precision = point.design, chain, precision_of(point.design)
        ties = Ties(self.precision)
        self.system = letter_system(point, chain, fixed_draws(), ties)
        self.doubtful = ties.doubtful
        self._moves = point.moves(chain)
        self._finite = [
            np.concatenate([[], *(point.block(block).ravel() for block in law.blocks if _is_weight(block))])
            for law in chain.steps[0].laws
        ]

    @cached_property
    def system_precision(self) -> Precision:
        """The precision of ``system``, whose entries for rates and laws are derived from the model's."""
        relative, absolute = self.precision
        if self.chain.continuous_time:
            absolute *= float_pace(self._moves)
        return Precision(relative, absolute)

    @cached_property
    def spaces(self) -> Any:
        return spaces(self.system, self.system_precision)

    @cached_property
    def states(self) -> States:
        emission, laws = self.system.emission, self.chain.steps[0].laws
        if emission is None or not laws:
            return States(self.system, self.system_precision)
        # Random letters of unequal densities differ outright; only weights and finite laws carry errors over.
        trials = max(sum(leaf.trials for leaf in leaves(law)) for law in laws)
        largest = max(float(self.precision.error(numbers).max(initial=0)) for numbers in self._finite)
        errors = np.full(emission.shape, np.inf)
        errors[:, :-1] = np.ptp(emission[:, :-1]) * largest * trials**0.5 + 64 * EPSILON * emission[:, :-1].max()
        return States(self.system, self.system_precision, errors)

    @property
    def regular_gap(self) -> float:
        return self.states.regular_gap

    @cached_property
    def bases(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Orthonormal rows that span R and O, if their dimensions are decided."""
        if self.regular_gap:
            return np.eye(self.chain.size), np.eye(self.chain.size)
        if self.spaces.reachable_dimension is None or self.spaces.observable_dimension is None:
            return None
        return self.spaces.reachable, self.spaces.observable

    @cached_property
    def tolerance(self) -> float:
        return 0.0 if self.regular_gap else self.spaces.tolerance

    @property
    def gap(self) -> float:
        """The gap behind the dimensions of R and O, where those rest on one."""
        return gap_of(self.spaces) if self.bases and not self.regular_gap else math.inf

    @property
    def field(self) -> Reals:
        return Reals(3 * self.tolerance + 1e-13)

    @cached_property
    def entangled(self) -> np.ndarray | None:
        """The states that are never reached or emit like another; ``None`` if R or O does not clearly split."""
        if self.regular_gap:
            return np.zeros(self.chain.size, dtype=bool)
        if self.system.emission is None or self.bases is None or self.tolerance > 0.1 / CLEAR_GAP:
            return None
        return self.states.entangled() if is_split(self.field, self.states, *self.bases) else None

    @cached_property
    def is_long_enough(self) -> bool:
        length = self.design.length(self.chain)
        if length is None or length >= 2 * self.chain.size - 1:
            return True
        lengths = self.spaces.span_length, self.spaces.kernel_length
        return None not in lengths and length >= determining_length(*lengths)


def _is_weight(block: Block) -> bool:
    return block.kind in ("probabilities", "unit")
