"""The conditions of Corollary 2: every state is reached and emits differently, and the transition matrix is invertible.

Then R and O are the whole space, and no direction is invisible. Each condition is measured in multiples of what
rounding can do to it, which in exact arithmetic is 0 or infinite.
"""

import math
from functools import cached_property

import numpy as np

from hmmident.algebra.chains import components, reachable
from hmmident.algebra.fields import Array
from hmmident.algebra.floating import CLEAR_GAP, separations
from hmmident.algebra.linear import rank
from hmmident.algebra.modular import ModularArray
from hmmident.models.precision import Precision
from hmmident.models.system import System

_APART = 2.0
_INVERTIBLE = 5.0
"""A sum of independent, uniform rounding errors reaches this multiple of their bounds' norm with a chance of 1e-16."""


class States:
    """How a system's states differ. ``errors`` are those of the emission matrix, if not given by ``precision``."""

    def __init__(self, system: System, precision: Precision | None = None, errors: np.ndarray | None = None) -> None:
        self.system, self.precision, self._errors = system, precision or Precision(), errors

    @cached_property
    def reached(self) -> np.ndarray:
        system = self.system
        if system.initial is not None:
            return reachable(system.pattern, np.asarray(system.initial != 0, dtype=bool))
        return np.isin(np.arange(system.size), system.visited())

    @cached_property
    def _separations(self) -> np.ndarray:
        """In floats: how far apart each two states' emissions are."""
        emission = self.system.emission
        assert emission is not None
        errors = self.precision.error(emission) + 1e-290 if self._errors is None else self._errors
        return separations(emission, errors)

    @cached_property
    def labels(self) -> np.ndarray:
        """States share a label unless they clearly emit differently."""
        field, emission = self.system.field, self.system.emission
        assert emission is not None
        if not field.exact:
            return components(self._separations <= CLEAR_GAP)
        if isinstance(emission, ModularArray):
            return np.unique(emission.residues, axis=0, return_inverse=True)[1].ravel()
        return components(np.array([~field.nonzero(emission - row).any(axis=1) for row in emission]))

    @property
    def has_clear_labels(self) -> bool:
        """In floats: whether states with one label emit alike to within rounding."""
        return bool((self._separations[self.labels == self.labels[:, None]] <= _APART).all())

    def _invertibility(self, basis: Array | None = None) -> float:
        """The determinant of the transition matrix on ``basis``, over the change that rounding typically makes."""
        field, matrix = self.system.field, self.system.matrices
        if field.exact:
            images = matrix if basis is None else basis @ matrix.T
            return math.inf if rank(field, images) == len(images) else 0.0
        try:
            inverse = (
                np.linalg.inv(matrix) if basis is None else basis.T @ np.linalg.solve(basis @ matrix @ basis.T, basis)
            )
        except np.linalg.LinAlgError:
            return 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            changes = np.abs(inverse.T) * np.where(matrix > 0, self.precision.error(matrix), 0)
            # Either is enough: no errors within the bounds can reach zero, or independent ones fall far short of it.
            change = min(np.linalg.norm(changes), changes.sum() * 2 / _INVERTIBLE)
        return float(1 / change) if change > 0 else 0.0

    def is_invertible(self, basis: Array) -> bool:
        """Whether the transition matrix is clearly invertible on an invariant space of columns, given as rows."""
        return self._invertibility(basis) > _INVERTIBLE

    @cached_property
    def regular_gap(self) -> float:
        """How clearly Corollary 2 applies; 0 if it does not."""
        system = self.system
        if system.emission is None or not self.reached.all():
            return 0.0
        if system.field.exact:
            apart = math.inf if self.labels.max() + 1 == system.size else 0.0
        else:
            apart = float(self._separations[~np.eye(system.size, dtype=bool)].min(initial=np.inf))
        invertibility = self._invertibility() if apart > _APART else 0.0
        return min(apart, invertibility) if invertibility > _INVERTIBLE else 0.0

    def entangled(self) -> np.ndarray:
        """The states that are never reached or emit like another."""
        return (np.bincount(self.labels)[self.labels] > 1) | ~self.reached
