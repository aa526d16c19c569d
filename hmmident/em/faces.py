"""The m-step onto a polyhedron, face by face (Hayashi's Lemma 10; Algorithms 6, 8 and 12)."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from hmmident.errors import ModelError
from hmmident.geometry.convex import Expansion, Minimum, minimize_tilted

MAX_FACE_INEQUALITIES = 12


def faces(at_most: np.ndarray) -> Iterator[np.ndarray]:
    """For each subset of the inequalities, smallest first, flags of the constraints that hold with equality."""
    optional = np.flatnonzero(at_most)
    if len(optional) > MAX_FACE_INEQUALITIES:
        raise ModelError(
            f"{len(optional)} inequalities have too many faces to search; the limit is {MAX_FACE_INEQUALITIES}. "
            "The default method has no such limit."
        )
    for size in range(len(optional) + 1):
        for chosen in combinations(optional, size):
            tight = ~at_most
            tight[list(chosen)] = True
            yield tight


def minimize_by_faces(
    expand: Callable[[np.ndarray], Expansion], target: np.ndarray, start: np.ndarray, at_most: np.ndarray
) -> Minimum:
    """``minimize_tilted``, by solving the equations of one face after another, the face of ``start`` first.

    A solution that is feasible and has multipliers of the right sign is the nearest one, and ends the search.
    """
    for tight in (~at_most | (start < 0), *faces(at_most)):
        basis = np.eye(len(start))[:, tight]

        def on_face(tau: np.ndarray, basis: np.ndarray = basis) -> Expansion:
            whole = expand(basis @ tau)
            return Expansion(whole.value, whole.gradient @ basis, lambda x: basis.T @ whole.curvature(basis @ x), whole)

        found = minimize_tilted(on_face, target[tight], start[tight])
        tau, whole = basis @ found.point, found.expansion.member
        feasible = (whole.gradient <= target + 1e-14 * np.abs(target))[~tight].all()
        if found.converged and feasible and (tau[at_most] <= 0).all():
            return Minimum(tau, whole, True)
    return minimize_tilted(expand, target, start, at_most)  # rounding hid the face, or there is none
