"""A Bregman system: a convex potential and what follows from it (Hayashi, Bregman em, section II)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from hmmident.errors import InfeasibleError, ModelError
from hmmident.geometry.arrays import EPSILON, generator_rows, vector
from hmmident.geometry.convex import Expansion, minimize_tilted

MAX_HESSIAN_DIMENSION = 10_000
HESSIAN_COLUMNS = 256


@dataclass(frozen=True, eq=False)
class BregmanSystem:
    """A smooth convex potential ``F`` of natural parameters ``theta``.

    The parameters may be redundant: then ``F`` is linear along some directions, the Hessian is singular, and
    ``natural`` returns one of the parameter vectors of the member.

    >>> from hmmident.geometry import categorical_system
    >>> coin = categorical_system([0.5, 0.5], generators=[[0, 1]])
    >>> coin.member(coin.natural([0.25])).round(12)
    array([0.75, 0.25])
    """

    dimension: int
    expand: Callable[[np.ndarray], Expansion] = field(repr=False)
    """Potential, gradient, Hessian product and member from one evaluation. Its argument is not checked."""
    origin: np.ndarray | None = field(default=None, repr=False)
    """A point of the domain, where searches start. Zero when None."""
    guess: Callable[[np.ndarray], np.ndarray] | None = field(default=None, repr=False)
    """A closed form for ``natural``, to be checked by its search. Not finite where it does not apply."""

    def at(self, theta: Any) -> Expansion:
        """``expand``, for a checked ``theta`` in the domain."""
        here = self.expand(self.parameters(theta))
        if not np.isfinite(here.value):
            raise ModelError("The potential is not finite at these parameters. Choose a point inside its domain.")
        return here

    def parameters(self, theta: Any = None) -> np.ndarray:
        """``theta`` as a checked vector; the origin for None."""
        if theta is None:
            return np.zeros(self.dimension) if self.origin is None else self.origin
        return vector(theta, self.dimension, "parameter vector")

    def potential(self, theta: Any) -> float:
        """``F(theta)``."""
        return self.at(theta).value

    def gradient(self, theta: Any) -> np.ndarray:
        """The expectation (mixture) parameters ``eta``."""
        return self.at(theta).gradient

    def member(self, theta: Any) -> Any:
        """The normalized law, channel, chain or state at ``theta``."""
        return self.at(theta).member

    def hessian(self, theta: Any) -> np.ndarray:
        """The Hessian of ``F``, which is the Fisher information."""
        size = self.dimension
        if size > MAX_HESSIAN_DIMENSION:
            raise ModelError(
                f"A Hessian of {size:,} parameters is past the limit of {MAX_HESSIAN_DIMENSION:,}. "
                "Use hessian_product, or restrict the system."
            )
        curvature, hessian = self.at(theta).curvature, np.empty((size, size))
        for first in range(0, size, HESSIAN_COLUMNS):
            columns = np.eye(size, min(HESSIAN_COLUMNS, size - first), -first)
            hessian[:, first : first + HESSIAN_COLUMNS] = curvature(columns)
        return (hessian + hessian.T) / 2

    def hessian_product(self, theta: Any, direction: Any) -> np.ndarray:
        """The Hessian times ``direction``, without forming it."""
        return self.at(theta).curvature(self.parameters(direction)[:, None])[:, 0]

    def divergence(self, first: Any, second: Any) -> float:
        """``D(first || second)`` of eq. (29): the relative entropy of the members, or its rate for chains."""
        here, difference = self.at(first), self.parameters(first) - self.parameters(second)
        return max(0.0, float(here.gradient @ difference) - here.value + self.potential(second))

    def natural(self, eta: Any, start: Any = None) -> np.ndarray:
        """The ``theta`` whose gradient is ``eta``. On the boundary, a finite ``theta`` that matches it to rounding."""
        eta = self.parameters(eta)
        if start is None and self.guess is not None:
            with np.errstate(all="ignore"):
                guess = self.guess(eta)
            if np.isfinite(guess).all():
                if np.abs(self.gradient(guess) - eta).sum() <= 64 * EPSILON * np.abs(eta).sum() + EPSILON * len(eta):
                    return guess
                start = guess
        found = minimize_tilted(self.expand, eta, self.parameters(start))
        if not found.converged:
            raise InfeasibleError("No member of the family has these expectation parameters.")
        return found.point

    def legendre(self, eta: Any, start: Any = None) -> float:
        """The Legendre transform ``F*(eta) = sup eta @ theta - F(theta)``, eq. (35)."""
        theta = self.natural(eta, start)
        return float(self.parameters(eta) @ theta) - self.potential(theta)

    def restrict(self, generators: Any, origin: Any = None) -> "BregmanSystem":
        """The system of the exponential subfamily ``origin + t @ generators``, eq. (20). Rows may be SciPy sparse."""
        rows = generator_rows(generators, self.dimension)
        return BregmanSystem(rows.shape[0], partial(_expand_restricted, self.expand, rows, self.parameters(origin)))


def _expand_restricted(
    expand: Callable[[np.ndarray], Expansion], rows: Any, origin: np.ndarray, theta: np.ndarray
) -> Expansion:
    whole = expand(origin + rows.T @ theta)
    return Expansion(
        whole.value, rows @ whole.gradient, lambda columns: rows @ whole.curvature(rows.T @ columns), whole.member
    )
