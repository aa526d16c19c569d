"""The subspaces of sections 4 and 7, as bases in the m-representation at a ``Point``.

With rows as "from", a direction B is invisible exactly when ``R B[y] O = R (A M[y] - M[y] A) O`` for some A with
``A 1 = 0`` and, if the start p is held, ``p A = 0``. Other choices in the place of R and O give the other subspaces.
"""

from typing import NamedTuple

import numpy as np

from hmmident.algebra.fields import Array
from hmmident.local.subspaces import general, independent
from hmmident.local.subspaces.rows import Rows, combinations, normalized, require_room, span, stacked
from hmmident.local.subspaces.solutions import Solutions
from hmmident.local.subspaces.tangent import Frame, Point


def _row_differences(point: Point, rows: np.ndarray) -> Rows:
    """A basis of the directions that keep the sums of the marked rows."""
    layout = point.layout
    require_room(layout.size, layout.size)
    basis, last = np.eye(layout.size, dtype=np.int64), layout.last_in_row[layout.row]
    held = np.flatnonzero(rows[layout.row])
    basis[held, last[held]] -= 1
    return span(point.field, Rows(point.field.array(basis[basis.any(axis=1)])))


def all_functions(point: Point) -> Rows:
    """G; for an HMM, G_0."""
    return _row_differences(point, np.arange(point.layout.rows) >= point.layout.states)


def stochastic(point: Point) -> Rows:
    """G_1, equations (20) and (97)."""
    return _row_differences(point, np.ones(point.layout.rows, dtype=bool))


def cuts(point: Point) -> np.ndarray:
    """For each edge of a spanning forest of the chain, the indicator of the states beyond it.

    The forest takes the likeliest moves, so that the flows across its cuts stay far from dependent however nearly
    reducible the chain is.
    """
    layout = point.layout
    strength = np.zeros((layout.states, layout.states))
    sizes = np.ones(layout.size) if point.field.exact else point.entries
    np.maximum.at(strength, (layout.source[layout.moves], layout.target[layout.moves]), sizes[layout.moves])
    strength = np.maximum(strength, strength.T)
    beyond, has_edge = np.eye(layout.states, dtype=np.int64), np.zeros(layout.states, dtype=bool)
    best, parents = np.zeros(layout.states), np.zeros(layout.states, dtype=int)
    for _ in range(layout.states):
        state = int(best.argmax())
        if best[state] > 0:
            beyond[:, state] += beyond[:, parents[state]]
            has_edge[state] = True
        best[state] = -1
        closer = (best >= 0) & (strength[state] > best)
        best[closer], parents[closer] = strength[state, closer], state
    return beyond[has_edge]


def directions(point: Point, functions: np.ndarray) -> Array:
    """Integer functions times the entries."""
    return normalized(point.field, point.field.array(functions) * point.entries)


def trivial(point: Point) -> Rows:
    """N: the functions ``f(j) - f(i) + c``, which leave the model as it is."""
    functions = point.layout.coboundaries(cuts(point))
    return span(point.field, Rows(directions(point, functions), point.rounding), len(functions))


def _solutions(point: Point, left: Frame, right: Frame, with_basis: bool = True) -> Solutions:
    """The directions of G_1 that equal some ``A M[y] - M[y] A`` between the frames, or zero unless ``with_basis``."""
    if (key := (len(left.rows), len(right.rows), with_basis)) not in point.solutions:
        found = (independent if point.layout.independent else general).candidates(point, left, right, with_basis)
        point.solutions[key] = Solutions(point.field, found)
    return point.solutions[key]


class Equations(NamedTuple):
    """A subspace at a point: the solutions between two frames, perhaps with the start held."""

    point: Point
    left: Frame
    right: Frame
    with_basis: bool
    fixed: bool = False

    @property
    def _is_empty(self) -> bool:
        if self.left is self.right is self.point.whole and not self.with_basis:
            return True
        return self.point.layout.independent and bool(self.point.states.regular_gap)

    def dimension(self) -> int:
        if self._is_empty:
            return 0
        point, layout, left, right = self.point, self.point.layout, len(self.left.rows), len(self.right.rows)
        if layout.independent or not layout.full:
            return _solutions(point, self.left, self.right, self.with_basis).count(self.fixed)
        idle = general.commuting(point, self.fixed) if self.left is self.right is point.whole else 0
        hidden = layout.letters * (layout.states**2 - left * right) - (layout.states - left)
        return hidden + self.with_basis * (left - self.fixed) * (right - 1) - idle

    def is_proof(self) -> bool:
        """Whether the dimension modulo a prime is the true one. At a minimal point a prime can only raise it."""
        if self._is_empty or self.point.layout.independent or not self.point.minimal:
            return self._is_empty and self.point.minimal
        return self.point.layout.full or _solutions(self.point, self.left, self.right).is_least(self.fixed)

    def spanning(self) -> Rows:
        if self._is_empty:
            return Rows(self.point.field.zeros((0, self.point.layout.size)))
        return _solutions(self.point, self.left, self.right, self.with_basis).spanning(self.fixed)

    def basis(self) -> Rows:
        field = self.point.field
        return span(field, self.spanning(), None if field.exact else self.dimension())


def similarities(point: Point, fixed: bool) -> Equations:
    """N_2, or with a ``fixed`` start N_2,P. For an HMM, Theorem 7.1 and Corollaries 2 and 3, cut to the support."""
    return Equations(point, point.whole, point.whole, True, fixed)


def unseen(point: Point, printed: bool) -> Equations:
    """N_P: the directions with ``R B[y] O = 0``; as ``printed``, those with ``(R + K) B[y] O = 0``."""
    return Equations(point, point.printed if printed else point.reachable, point.observable, False)


def invisible(point: Point, printed: bool = False) -> Equations:
    """The directions that move no word's probability: N_2 or N_2,P plus N_P, and only then cut to the model."""
    return Equations(point, point.printed if printed else point.reachable, point.observable, True, point.fixed)


def printed_dimension(point: Point) -> int | None:
    """The dimension of the paper's sum, where it makes no difference that its terms are cut to the model first."""
    layout = point.layout
    return invisible(point, True).dimension() if point.minimal or (layout.full and not layout.independent) else None


def total(point: Point, *parts: Rows) -> Rows:
    """The sum of subspaces."""
    filled = [part for part in parts if len(part.array)]
    return span(point.field, stacked(*filled)) if len(filled) > 1 else [*filled, *parts][0]


def intersection(point: Point, first: Rows, second: Rows) -> Rows:
    field = point.field
    padded = Rows(np.concatenate([first.array, field.zeros(second.array.shape)]), first.error)
    common = combinations(field, padded, stacked(first, second))
    return span(field, common, len(common.array))
