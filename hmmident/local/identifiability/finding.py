"""What one method found out about a design's rank."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmmident.algebra.floating import CLEAR_GAP
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.points import Point
from hmmident.local.identifiability.visible import Visible


class Kernel(NamedTuple):
    """Invisible directions in floating point: orthonormal rows, in units where an unknown counts ``scales`` times."""

    point: Point
    basis: np.ndarray
    scales: np.ndarray
    drifts: np.ndarray
    """How ``basis`` changes under each of a few roundings."""
    error: float
    """The size of those changes, with that of the arithmetic's own errors."""
    smallest: float
    """The least non-zero probability. A direction may move a function by no more than that."""

    def moves(self, gradients: np.ndarray) -> list[bool | None]:
        """Whether each gradient has a part along the directions that rounding does not explain."""
        gradients = gradients / self.scales
        gradients /= np.maximum(np.linalg.norm(gradients, axis=1, keepdims=True), 1e-300)
        parts = np.linalg.norm(gradients @ self.basis.T, axis=1)
        errors = np.maximum(np.linalg.norm(self.drifts @ gradients.T, axis=1).max(axis=0), self.error / 2)
        sharp = min(CLEAR_GAP**-3, self.smallest / 3)
        return [
            True if part > 2 * error else False if error < sharp else None
            for part, error in zip(parts.tolist(), errors.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class Finding:
    """The rank lies between ``least`` and ``most``."""

    design: Design
    """The design that the evidence is about. It may hold some of the unknowns fixed, once they are known visible."""
    least: int
    most: int
    method: str
    moved: frozenset[str] | None = None
    """The unknowns that invisible directions move, if that is known."""
    failure_probability: float | None = None
    gap: float | None = None
    unique: bool = False
    spaces: tuple[Visible, ...] = ()
    kernel: Kernel | None = None
    follows_generic: bool = False
    """Whether the directions move what they do at almost all points."""
    sharp: bool = True
    """False if words' gradients have small singular values also far from the point."""
    nearest: int | None = None
    """The rank of a model within the rounding, where that may be chance and so is not taken for the rank."""

    @property
    def rank(self) -> int | None:
        return self.least if self.least == self.most else None
