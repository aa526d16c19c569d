"""What one method found out about a design's rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmmident.algebra.expressions import Expression
from hmmident.algebra.floating import CLEAR_GAP
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.points import Point
from hmmident.local.identifiability.visible import Visible


class Kernel(NamedTuple):
    """Invisible directions in floating point: orthonormal rows, in units where an unknown counts ``scales`` times."""

    point: Point
    basis: np.ndarray
    scales: np.ndarray
    error: float

    def shares(self, gradients: np.ndarray) -> np.ndarray:
        """How much of each gradient lies along the invisible directions, in multiples of the error."""
        gradients = gradients / self.scales
        sizes = np.maximum(np.linalg.norm(gradients, axis=1), 1e-300)
        return np.linalg.norm(gradients @ self.basis.T, axis=1) / sizes / self.error

    def moves(self, functions: Sequence[Expression]) -> list[bool | None]:
        shares = self.shares(self.point.gradients(functions)).tolist()
        sharp = self.error < 1 / CLEAR_GAP
        return [True if share > CLEAR_GAP / 3 else False if share <= 1 and sharp else None for share in shares]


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

    @property
    def rank(self) -> int | None:
        return self.least if self.least == self.most else None
