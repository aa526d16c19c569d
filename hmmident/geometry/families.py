"""Exponential and mixture subfamilies, and the projections onto them (Hayashi, Bregman em, sections II-B to II-G).

The names are the paper's: the e-projection lands in an exponential subfamily, the m-projection in a mixture one.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hmmident.errors import InfeasibleError, ModelError
from hmmident.geometry.arrays import generator_rows, vector
from hmmident.geometry.convex import minimize_tilted
from hmmident.geometry.system import BregmanSystem
from hmmident.results import Block, Result, result


@dataclass(frozen=True, eq=False)
class ExponentialSubfamily:
    """The points ``origin + t @ generators``, eq. (17). The origin defaults to the system's."""

    generators: Any
    origin: Any = None


@dataclass(frozen=True, eq=False)
class MixtureSubfamily:
    """The points whose expectation parameters meet ``constraints @ eta = values``, eq. (21).

    Rows marked in ``at_most`` (one flag, or one a row) are inequalities: a closed convex mixture subfamily.
    """

    constraints: Any
    values: Any
    at_most: Any = False

    def arrays(self, system: BregmanSystem) -> tuple[Any, np.ndarray, np.ndarray]:
        """The rows, their values and their flags, checked against the system."""
        rows = generator_rows(self.constraints, system.dimension, "constraints")
        values = vector(self.values, rows.shape[0], "vector of constraint values")
        flags = np.asarray(self.at_most)
        if flags.dtype != bool or flags.shape not in ((), values.shape):
            raise ModelError(f"at_most must be True, False, or {len(values)} such flags, one a constraint.")
        return rows, values, np.broadcast_to(flags, values.shape)


@result
class Projection(Result):
    """The nearest point of a subfamily."""

    theta: np.ndarray
    coordinates: np.ndarray
    """The coefficients of the generators, or the multipliers ``tau`` of the constraints."""
    divergence: float

    def report(self) -> Iterable[Block]:
        yield f"The nearest point of the subfamily is at divergence {self.divergence:.9g}."


def e_projection(system: BregmanSystem, family: ExponentialSubfamily, theta: Any, start: Any = None) -> Projection:
    """The point of ``family`` that minimizes ``D(theta || point)``: it matches the generators' means (Lemma 4).

    ``start`` is a guess at the coordinates.

    >>> from hmmident.geometry import categorical_system
    >>> table = categorical_system([[0.4, 0.1], [0.1, 0.4]])
    >>> independent = ExponentialSubfamily([[1, 1, 0, 0], [1, 0, 1, 0]], origin=-np.log([4, 1, 1, 4]))
    >>> round(e_projection(table, independent, [0, 0, 0, 0]).divergence, 6)  # the mutual information
    0.192745
    """
    rows, origin = generator_rows(family.generators, system.dimension), system.parameters(family.origin)
    coordinates = system.restrict(rows, origin).natural(rows @ system.gradient(theta), start)
    point = origin + rows.T @ coordinates
    return Projection(point, coordinates, system.divergence(theta, point))


def m_projection(system: BregmanSystem, family: MixtureSubfamily, theta: Any, start: Any = None) -> Projection:
    """The point of ``family`` that minimizes ``D(point || theta)``: ``theta + tau @ constraints`` (Lemmas 5, 8).

    ``start`` is a guess at ``tau``. An empty family raises ``InfeasibleError``.

    >>> from hmmident.geometry import categorical_system
    >>> die = categorical_system(3)
    >>> die.member(m_projection(die, MixtureSubfamily([[1, 0, 0]], [0.5]), [0, 0, 0]).theta)
    array([0.5 , 0.25, 0.25])
    """
    rows, values, at_most = family.arrays(system)
    normal = system.restrict(rows, theta)
    found = minimize_tilted(normal.expand, values, normal.parameters(start), at_most)
    if not found.converged:
        raise InfeasibleError("No member of the system meets the constraints of the mixture subfamily.")
    point = system.parameters(theta) + rows.T @ found.point
    return Projection(point, found.point, system.divergence(point, theta))
