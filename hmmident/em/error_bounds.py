"""The a priori error bounds of Hayashi's em paper. Each holds only under the conditions it names.

``iterations`` counts m-steps, so it is the paper's ``t - 1``. ``radius`` bounds the divergence from the optimal
member of the exponential family to the start; for rate distortion from a uniform start, the log of the number of
outputs will do. (B1) says that e-projection does not increase divergences.
"""

import math

from hmmident.errors import ModelError


def _check(iterations: int, *amounts: float) -> None:
    if iterations < 1 or not all(amount >= 0 for amount in amounts):
        raise ModelError("An error bound needs at least one iteration, and no negative radius, error or rate.")


def sublinear_bound(iterations: int, radius: float) -> float:
    """Exact steps under (B1): Theorems 2 and 6, eq. (101) and (142).

    >>> sublinear_bound(100, 2.0)
    0.02
    """
    _check(iterations, radius)
    return radius / iterations


def linear_bound(iterations: int, radius: float, contraction: float) -> float:
    """Exact steps under (B1+) with ``beta = contraction``: Theorems 3 and 7, eq. (104) as an inequality.

    >>> linear_bound(4, 2.0, 0.5)
    0.25
    """
    _check(iterations, radius, contraction)
    return contraction ** (iterations - 1) * radius


def inexact_primal_bound(iterations: int, radius: float, error: float, gamma: float) -> float:
    """Algorithms 3 and 7 under (B1), with the Hessian ratio ``gamma`` of eq. (50): Theorems 4 and 8, eq. (107).

    >>> inexact_primal_bound(4, 1.0, 0.0, 2.0)
    0.25
    """
    _check(iterations, radius, error, gamma)
    return radius / iterations + 2 * gamma * math.sqrt(radius * error) + (gamma + 1) * error


def inexact_dual_bound(iterations: int, radius: float, error: float, repair_error: float, depth: int = 0) -> float:
    """Algorithm 4 under (B1): Theorem 5, eq. (114). With the polyhedron's ``depth``, Algorithm 8: Theorem 9.

    >>> inexact_dual_bound(4, 1.0, 0.125, 0.125)
    0.5
    """
    _check(iterations, radius, error, repair_error, depth)
    return (depth + 1) * (radius / iterations + error + repair_error)
