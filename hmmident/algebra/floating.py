"""The floating-point back end, and the rule by which singular values decide a rank."""

import math
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.fields import Field

EPSILON = float(np.finfo(float).eps)

CLEAR_GAP = 30.0
"""A singular value counts as non-zero from this multiple of the noise; between the two, the rank is undecided."""


class Rank(NamedTuple):
    """A numerical rank: ``least`` values are clearly non-zero, and ``most`` are above the noise."""

    least: int
    most: int
    gap: float
    """The last value kept, over the first one dropped (or over the noise, when none is)."""

    @property
    def value(self) -> int | None:
        return self.least if self.least == self.most else None


def numerical_rank(values: np.ndarray, noise: float) -> Rank:
    """Count the singular values that errors of norm ``noise`` cannot explain.

    >>> numerical_rank(np.array([1, 0.1, 1e-16]), 1e-15).value, numerical_rank(np.array([1, 3e-15]), 1e-15).value
    (2, None)
    """
    values = np.sort(values)[::-1]
    least, most = int((values > CLEAR_GAP * noise).sum()), int((values > noise).sum())
    kept = float(values[least - 1]) if least else 1.0
    dropped = float(values[least]) if least < len(values) else noise
    return Rank(least, most, kept / dropped if dropped else math.inf)


def separations(rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """How far apart each two rows are: the largest difference of an entry, in multiples of the two ``errors``."""
    ratios = np.zeros((len(rows), len(rows)))
    for column, error in zip(rows.T, errors.T, strict=True):
        np.maximum(ratios, np.abs(column[:, None] - column) / (error[:, None] + error), out=ratios)
    return ratios


class Reals(Field):
    """Floats, for matrices scaled to entries of order 1: what is at most ``tolerance`` counts as zero."""

    exact = False

    def __init__(self, tolerance: float = 1e-12) -> None:
        self.tolerance = tolerance

    def array(self, values: Any) -> np.ndarray:
        return np.asarray(values, dtype=float)

    def nonzero(self, array: np.ndarray) -> np.ndarray:
        return np.abs(array) > self.tolerance

    def rref(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, values, rows = np.linalg.svd(matrix, full_matrices=False)
        rows = rows[: int(self.nonzero(values).sum())]
        pivots = _leading_columns(rows)
        reduced = np.linalg.solve(rows[:, pivots], rows)
        reduced[:, pivots] = np.eye(len(pivots))
        return reduced, pivots


def _leading_columns(rows: np.ndarray) -> np.ndarray:
    """A basis among the columns, taking the earliest that is not much weaker than the strongest."""
    residual, pivots = rows.copy(), []
    for _ in rows:
        norms = np.linalg.norm(residual, axis=0)
        pivots.append(pivot := int((norms > 0.01 * norms.max()).argmax()))
        direction = residual[:, pivot] / norms[pivot]
        residual -= np.outer(direction, direction @ residual)
    return np.sort(np.array(pivots, dtype=int))


RR = Reals()
