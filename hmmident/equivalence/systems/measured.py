"""A floating-point system together with how far each of its entries may be off."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from hmmident.algebra.chains import stationary_law
from hmmident.algebra.fields import Array
from hmmident.algebra.floating import EPSILON, RR
from hmmident.algebra.staircase import spread
from hmmident.errors import ModelError, quoted
from hmmident.models.blocks import as_rows, from_rows
from hmmident.models.precision import Precision
from hmmident.models.system import System

COMPUTED = Precision(128 * EPSILON)
"""Floats are results of computations, so none is trusted further than this."""

_PARTS = ("initial", "matrices", "emission")
_COPIES = 4
_SPREAD_MARGIN = 8.0
"""Turns the spread of a few perturbed copies into a bound."""


def precision_from(tolerance: float | None) -> Precision | None:
    """The precision of each of two entries that count as equal when they lie within ``tolerance``."""
    if tolerance is None:
        return None
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < 1:
        raise ModelError(f"tolerance must be a number from 0 to below 1, not {quoted(tolerance)}.")
    return Precision(float(tolerance) / 2, float(tolerance) / 2)


def row_errors(values: np.ndarray, precision: Precision, zeros: bool) -> np.ndarray:
    """Errors of stochastic rows: each entry's own, and its share of the row's through rescaling."""
    rows = as_rows(values)
    errors = rows * max(precision.relative, COMPUTED.relative)
    if precision.absolute:
        errors = np.maximum(errors, precision.absolute)
    errors += rows * np.add.reduce(errors, axis=1, keepdims=True)
    return from_rows(errors if zeros else np.where(rows > 0, errors, 0), values.shape)


@dataclass(frozen=True, eq=False)
class Measured:
    system: System
    errors: System
    """A bound for each entry of ``system``; its ``initial`` is ``None`` too for a stationary start."""

    @classmethod
    def of(cls, system: System, precision: Precision, zeros: bool = False) -> "Measured":
        """With ``zeros``, a zero may be a small entry that was rounded away."""
        parts = (system.initial, system.matrices, system.emission)
        initial, matrices, emission = (None if part is None else row_errors(part, precision, zeros) for part in parts)
        return cls(system, System(RR, initial, matrices, emission, system.final))

    def restricted(self, states: np.ndarray) -> "Measured":
        """``states`` are in order."""
        if len(states) == self.system.size:
            return self
        return Measured(self.system.restricted(states), self.errors.restricted(states))

    def may_leave(self, states: np.ndarray) -> bool:
        """Whether the errors would let the chain be outside ``states``."""
        return len(states) < self.system.size and bool(np.delete(self.errors.transition[states], states, axis=1).any())

    def with_structural_zeros(self) -> "Measured":
        pairs = ((getattr(self.system, name), getattr(self.errors, name)) for name in _PARTS)
        initial, matrices, emission = (None if x is None else np.where(x > 0, error, 0) for x, error in pairs)
        return Measured(self.system, System(RR, initial, matrices, emission, self.errors.final))

    def _shifted(self, moved: Callable[[Any, Any], np.ndarray]) -> System:
        system, errors = self.system, self.errors
        emission = None if system.emission is None else moved(system.emission, errors.emission)
        return System(RR, system.initial, moved(system.matrices, errors.matrices), emission, system.final)

    @cached_property
    def lower(self) -> System:
        """The system with each matrix at the low end of its range. The start is not shifted: see ``start_error``."""
        return self._shifted(lambda values, errors: np.maximum(values - errors, 0))

    @cached_property
    def upper(self) -> System:
        return self._shifted(np.add)

    @cached_property
    def copies(self) -> list[System]:
        """The system, and then stochastic systems drawn within its errors."""
        rng = np.random.default_rng(self.system.size)

        def drawn(values: Array, errors: Array) -> Array:
            if values is None:
                return None
            noise = rng.uniform(-0.5, 0.5, values.shape)
            rows = as_rows(np.abs(values + errors * (noise + np.copysign(0.5, noise))))
            return from_rows(rows / rows.sum(axis=1, keepdims=True), values.shape)

        draws = ({n: drawn(getattr(self.system, n), getattr(self.errors, n)) for n in _PARTS} for _ in range(_COPIES))
        return [self.system, *(replace(self.system, **parts) for parts in draws)]

    @cached_property
    def start_error(self) -> np.ndarray:
        if self.errors.initial is not None:
            return self.errors.initial
        # Relative changes of at most r in the entries change no stationary probability by more than 2 d r
        # (O'Cinneide, Numer. Math. 65, 1993). Where that says little, measure.
        transition = self.system.transition
        relative = 2 * len(transition) * (self.errors.transition / np.maximum(transition, 1e-300)).max()
        return relative * self.system.start if relative < 1e-9 else error_of([copy.start for copy in self.copies])


def visiting_weights(system: System, rate: float) -> np.ndarray:
    """The share of time in each state, if the chain starts afresh at ``rate``: a positive row of R."""
    return np.maximum(stationary_law(system.transition + rate * system.start), 1e-140)


def error_of(copies: list[np.ndarray]) -> np.ndarray:
    """A bound on the error of a quantity that was computed from each of ``Measured.copies``."""
    return _SPREAD_MARGIN * spread(np.array(copies)) + COMPUTED.relative * np.abs(copies[0])
