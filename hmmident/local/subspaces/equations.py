"""The subspaces of sections 4 and 7, as bases in the m-representation at a ``Point``.

With rows as "from", a direction B is invisible exactly when ``R B[y] O = R (A M[y] - M[y] A) O`` for some A with
``A 1 = 0`` and, if the start p is held, ``p A = 0``. Other choices in the place of R and O give the other subspaces.
"""

from collections.abc import Callable
from functools import wraps

import numpy as np

from hmmident.algebra.fields import Array
from hmmident.algebra.floating import CLEAR_GAP

from hmmident.local.subspaces.rows import Rows, combinations, normalized, rank, relations, require_room, span, stacked
from hmmident.local.subspaces.tangent import Frame, Point


def _once(build: Callable[[Point, bool], Rows]) -> Callable[..., Rows]:
    """Keep a basis with its point: several subspaces may be the same one."""

    @wraps(build)
    def cached(point: Point, choice: bool) -> Rows:
        if (key := (build.__name__, choice)) not in point.bases:
            point.bases[key] = build(point, choice)
        return point.bases[key]

    return cached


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


def _orthogonal_to(point: Point, frame: Frame, vector: Array) -> Array:
    """The combinations of a frame's dual rows that annihilate a vector of its space."""
    return combinations(point.field, Rows(frame.dual), Rows((frame.dual @ vector)[:, None])).array


def factors(point: Point, left: Frame, right: Frame, fixed: bool) -> tuple[Array, Array]:
    """Columns and rows whose products are a basis of the A, as far as the frames tell those apart."""
    columns = _orthogonal_to(point, left, point.system.start) if fixed else left.dual
    return columns, _orthogonal_to(point, right, point.system.final)


def commutators(point: Point, left: Frame, right: Frame, fixed: bool, among: Array | None = None) -> Rows:
    """``left (A M[y] - M[y] A) right`` for a basis of the A, or of those whose rows lie in the span of ``among``."""
    system, field = point.system, point.field
    columns, rows = factors(point, left, right, fixed)
    rows = rows if among is None else among
    shape = len(columns) * len(rows), system.letters * len(left.rows) * len(right.rows)
    require_room(*shape)
    if not shape[0]:
        return Rows(field.zeros(shape))
    before, after = columns @ left.rows.T, rows @ right.rows.T
    moved_before = (system.backward(columns) @ left.rows.T).swapaxes(0, 1)
    moved_after = (system.forward(rows) @ right.rows.T).swapaxes(0, 1)
    first = before[:, None, None, :, None] * moved_after[None, :, :, None, :]
    second = moved_before[:, None, :, :, None] * after[None, :, None, None, :]
    return Rows((first - second).reshape(shape), point.rounding)


def _images(point: Point, left: Frame, right: Frame) -> Array:
    """``left B[y] right`` for the direction B of each single entry, beside the row sums of B."""
    layout, system, field = point.layout, point.system, point.field
    letters, after = field.array(layout.symbol_indicators.T), right.rows.T[layout.target]
    if system.emission is not None:
        letters[layout.moves] = system.emission[layout.source[layout.moves]]
        after[~layout.moves] = (system.matrices @ right.rows.T)[layout.source[~layout.moves]]
    images = (letters[:, :, None] * left.rows.T[layout.source][:, None, :])[..., None] * after[:, None, None, :]
    return np.concatenate([images.reshape(layout.size, -1), field.array(layout.row_indicators.T)], axis=1)


def _solutions(point: Point, left: Frame, right: Frame, allowed: Rows | None, noise: float) -> Rows:
    """The directions of G_1 whose image between the frames is zero, or in the span of ``allowed``."""
    layout, field = point.layout, point.field
    width = layout.letters * len(left.rows) * len(right.rows)
    others = field.zeros((0, width)) if allowed is None else allowed.array
    require_room(layout.size + len(others), max(width, layout.size))
    padded = np.concatenate([others, field.zeros((len(others), layout.rows))], axis=1)
    found = relations(field, Rows(np.concatenate([padded, _images(point, left, right)]), noise))
    idle = 0 if field.exact else len(others) - rank(field, Rows(others, noise))
    return span(field, Rows(found.array[:, len(others) :], found.error), max(len(found.array) - idle, 0))


def _emission_classes(point: Point) -> np.ndarray | None:
    """For each state the first one that emits as it does, if that is clear and the transition matrix is invertible."""
    system = point.system
    assert system.emission is not None
    if point.field.exact:
        differ = [point.field.nonzero(system.emission - row).any(axis=1) for row in system.emission]
        invertible = rank(point.field, Rows(system.matrices)) == system.size
        return np.argmin(differ, axis=1) if invertible else None
    distances = np.array([np.abs(system.emission - row).max(axis=1) for row in system.emission])
    clear = distances > CLEAR_GAP * point.rounding
    invertible = np.linalg.svd(system.matrices, compute_uv=False)[-1] > CLEAR_GAP * point.rounding
    return clear.argmin(axis=1) if invertible and (clear | (distances <= point.rounding)).all() else None


def _within_classes(point: Point, classes: np.ndarray, fixed: bool) -> Rows:
    """Corollary 2: only A that mix states with equal emissions keep an HMM an HMM, and they move no emission."""
    layout, field, transition = point.layout, point.field, point.system.matrices
    column, state = np.nonzero((classes[:, None] == classes) & (classes != np.arange(layout.states)))
    if not len(column):
        return Rows(field.zeros((0, layout.size)))
    require_room(len(column), len(layout.support))
    before, after = point.whole.rows[column], point.whole.rows[state] - point.whole.rows[classes[state]]
    moved = before[:, :, None] * (after @ transition)[:, None, :] - transition.T[column][:, :, None] * after[:, None, :]
    rows = np.concatenate(
        [moved.reshape(len(column), -1), field.zeros((len(column), layout.letters * layout.states))], 1
    )
    conditions = [rows[:, ~layout.support]] + ([point.system.start[column][:, None] * after] if fixed else [])
    return _on_support(point, rows, np.concatenate(conditions, axis=1))


def _on_support(point: Point, rows: Array, conditions: Array) -> Rows:
    """The span of the combinations of rows over all entries that meet the conditions."""
    field, conditions = point.field, conditions[:, np.asarray(conditions != 0, dtype=bool).any(axis=0)]
    kept = combinations(field, Rows(rows[:, point.layout.places], point.rounding), Rows(conditions, point.rounding))
    dimension = len(kept.array)
    if not field.exact and len(point.kernel):
        # Some A commute with the model. Count them on a matrix that is linear in the entries, whose error is known.
        dimension -= len(rows) - rank(field, Rows(np.concatenate([rows, conditions], axis=1), point.rounding))
    return span(field, kept, dimension)


@_once
def similarities(point: Point, fixed: bool) -> Rows:
    """N_2, or with a ``fixed`` start N_2,P. For an HMM, Theorem 7.1 and Corollaries 2 and 3, cut to the support."""
    if point.layout.independent and (classes := _emission_classes(point)) is not None:
        return _within_classes(point, classes, fixed)
    allowed = commutators(point, point.whole, point.whole, fixed)
    if point.layout.independent:
        return _solutions(point, point.whole, point.whole, allowed, point.rounding)
    return _on_support(point, allowed.array, allowed.array[:, ~point.layout.support])


def similarity_dimension(point: Point, fixed: bool) -> int | None:
    """With full support every A counts, except those that commute with the model, whose rows lie in K."""
    if point.layout.independent or not point.layout.full:
        return None
    size, hidden = point.layout.states, commutators(point, point.whole, point.whole, fixed, point.kernel)
    idle = len(hidden.array) - rank(point.field, Rows(hidden.array, point.noise))
    return (size - fixed) * (size - 1) - idle


@_once
def unseen(point: Point, printed: bool) -> Rows:
    """N_P: the directions with ``R B[y] O = 0``; as ``printed``, those with ``(R + K) B[y] O = 0``."""
    left = point.printed if printed else point.reachable
    if printed and len(left.rows) == len(point.reachable.rows):
        return unseen(point, False)
    if len(left.rows) == len(point.observable.rows) == point.layout.states:
        return Rows(point.field.zeros((0, point.layout.size)))
    return _solutions(point, left, point.observable, None, point.noise)


def unseen_dimension(point: Point, printed: bool) -> int | None:
    if point.layout.independent or not point.layout.full:
        return None
    size, left = point.layout.states, len((point.printed if printed else point.reachable).rows)
    return point.layout.letters * (size**2 - left * len(point.observable.rows)) - (size - left)


def invisible(point: Point) -> Rows:
    """The directions that move no word's probability: N_2 or N_2,P plus N_P, and only then cut to the model."""
    if point.minimal:
        return similarities(point, point.fixed)
    allowed = commutators(point, point.reachable, point.observable, point.fixed)
    return _solutions(point, point.reachable, point.observable, allowed, point.noise)


def invisible_dimension(point: Point, printed: bool = False) -> int | None:
    """With full support, ``(m - 1) r o`` directions are visible, and ``o - 1`` more from a fixed start."""
    layout = point.layout
    if layout.independent or not layout.full:
        return None
    left, right = len((point.printed if printed else point.reachable).rows), len(point.observable.rows)
    return layout.size - layout.rows - (layout.letters - 1) * left * right - point.fixed * (right - 1)


def total(point: Point, *parts: Rows) -> Rows:
    """The sum of subspaces."""
    filled = [part for part in parts if len(part.array)]
    return span(point.field, stacked(*filled)) if len(filled) > 1 else [*filled, *parts][0]


def intersection(point: Point, first: Rows, second: Rows) -> Rows:
    field = point.field
    padded = Rows(np.concatenate([first.array, field.zeros(second.array.shape)]), first.error)
    common = combinations(field, padded, stacked(first, second))
    return span(field, common, len(common.array))
