"""The subspaces of sections 4 and 7, as bases in the m-representation at a ``Point``.

With rows as "from", a direction B is invisible exactly when ``R B[y] O = R (A M[y] - M[y] A) O`` for some A with
``A 1 = 0`` and, if the start p is held, ``p A = 0``. Other choices in the place of R and O give the other subspaces.
"""

from collections.abc import Callable
from functools import wraps

import numpy as np

from hmmident.algebra.fields import Array
from hmmident.algebra.floating import CLEAR_GAP
from hmmident.local.subspaces.rows import Rows, combinations, normalized, product, rank, require_room, span, stacked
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


def _outer(columns: Array, rows: Array) -> Array:
    """For stacks ``[k][y][i]`` and ``[l][y][j]``, the products ``[k l][y i j]``."""
    shape = len(columns) * len(rows), max(columns.shape[1], rows.shape[1]) * columns.shape[2] * rows.shape[2]
    require_room(*shape)
    return (columns[:, None, :, :, None] * rows[None, :, :, None, :]).reshape(shape)


def commutators(point: Point, left: Frame, right: Frame, columns: Array, rows: Array) -> Array:
    """``left (A M[y] - M[y] A) right`` for each product A of a column and a row."""
    system = point.system
    if not len(columns) or not len(rows):
        return point.field.zeros((0, system.letters * len(left.rows) * len(right.rows)))
    first = _outer((columns @ left.rows.T)[:, None], (system.forward(rows) @ right.rows.T).swapaxes(0, 1))
    return first - _outer((system.backward(columns) @ left.rows.T).swapaxes(0, 1), (rows @ right.rows.T)[:, None])


def _hidden_factors(point: Point, left: Frame, right: Frame) -> list[tuple[Array, Array]]:
    """Columns and rows whose products are a basis of the matrices C with ``left C right = 0``."""
    pairs = (point.complement(left), point.whole.rows), (left.dual, point.complement(right))
    return [(columns, rows) for columns, rows in pairs if len(columns) and len(rows)]


def _general_candidates(point: Point, left: Frame, right: Frame, basis: tuple[Array, Array]) -> list[Array]:
    letters = point.field.eye(point.layout.letters)[:, :, None]
    parts = [commutators(point, point.whole, point.whole, *basis)]
    for columns, rows in _hidden_factors(point, left, right):
        parts += [_outer(columns[:, None] * letter, rows[:, None]) for letter in letters]
    return parts


def _independent_candidates(point: Point, left: Frame, right: Frame, basis: tuple[Array, Array]) -> list[Array]:
    """Changes of an HMM's entries, each beside what it leaves of the equation for every letter but the last.

    Summed over the letters, the equation says that the transition matrix moves by ``A T - T A`` and a hidden part.
    """
    layout, system, field = point.layout, point.system, point.field
    transition, emission, size = system.matrices, system.emission, layout.states
    assert emission is not None
    scales, onward = emission.T[: max(layout.letters - 1, 1)], transition @ right.rows.T

    def through(vectors: Array, matrix: Array) -> Array:
        return ((vectors[:, None] * scales).reshape(-1, size) @ matrix).reshape(len(vectors), len(scales), -1)

    def moving(change: Array, rest: Array) -> Array:
        return np.concatenate([change, field.zeros((len(change), size * layout.letters)), rest], axis=1)

    parts, (columns, rows) = [], basis
    if len(columns) and len(rows):
        change = _outer(columns[:, None], (rows @ transition)[:, None])
        change = change - _outer((columns @ transition.T)[:, None], rows[:, None])
        rest = _outer(through(columns, left.rows.T), (rows @ onward)[:, None])
        parts.append(moving(change, rest - _outer((columns @ left.rows.T)[:, None], through(rows, onward))))
    for columns, rows in _hidden_factors(point, left, right):
        rest = _outer(through(columns, left.rows.T), (rows @ right.rows.T)[:, None])
        parts.append(moving(_outer(columns[:, None], rows[:, None]), rest))
    emitting = ~layout.moves
    require_room(int(emitting.sum()), len(layout.support) + len(scales) * len(left.rows) * len(right.rows))
    states, letters = layout.source[emitting], field.array(layout.symbol_indicators[: len(scales), emitting].T)
    rest = (letters[:, :, None] * left.rows.T[states][:, None])[..., None] * onward[states][:, None, None]
    units = field.array(layout.places[emitting][:, None] == np.arange(len(layout.support)))
    return [*parts, np.concatenate([units, rest.reshape(len(states), -1)], axis=1)]


def _candidates(point: Point, left: Frame, right: Frame, basis: tuple[Array, Array]) -> tuple[Array, Rows]:
    """Changes of all entries, those of the A in ``basis`` first, and what must cancel in a combination of them."""
    layout = point.layout
    parts = (_independent_candidates if layout.independent else _general_candidates)(point, left, right, basis)
    require_room(sum(map(len, parts)), parts[0].shape[1])
    candidates = np.concatenate(parts)
    rows, rest = candidates[:, : len(layout.support)], candidates[:, len(layout.support) :]
    sums = product(point.field, rows[:, layout.places], point.field.array(layout.row_indicators.T))
    noise = point.rounding if left is right is point.whole else point.noise
    return rows, Rows(np.concatenate([rest, sums], axis=1), noise)


def _solutions(point: Point, left: Frame, right: Frame, fixed: bool, idle: int = 0) -> Rows:
    """The directions of G_1 that equal some ``A M[y] - M[y] A`` between the frames."""
    field, size = point.field, point.layout.size
    if not field.exact:
        return _on_support(point, *_candidates(point, left, right, factors(point, left, right, fixed)), idle)
    # Without the condition on the start the equations often fall apart by rows of A, and they serve N_2 and N_2,P.
    if (key := (len(left.rows), len(right.rows))) not in point.bases:
        columns, rows = basis = factors(point, left, right, False)
        changes, conditions = _candidates(point, left, right, basis)
        starts = field.zeros((len(changes), len(right.rows)))
        if len(rows):
            starts[: len(columns) * len(rows)] = _outer(
                (columns @ point.system.start)[:, None, None], (rows @ right.rows.T)[:, None]
            )
        point.bases[key] = _allowed(point, np.concatenate([changes, starts], axis=1), conditions)
    changes, starts = point.bases[key].array[:, :size], point.bases[key].array[:, size:]
    return span(field, combinations(field, Rows(changes), Rows(starts)) if fixed else Rows(changes))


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
    held = point.system.start[column][:, None] * after if fixed else rows[:, :0]
    return _on_support(point, rows, Rows(held, point.rounding), 0 if field.exact else _idle(point, fixed))


def _allowed(point: Point, rows: Array, conditions: Rows) -> Rows:
    """The combinations of rows over all entries that meet the conditions and keep the zeros, without those entries.

    Columns after the entries are carried along.
    """
    field, zeros = point.field, np.flatnonzero(~point.layout.support)
    others, error = np.delete(np.arange(rows.shape[1]), zeros), conditions.error
    if field.exact and point.layout.independent:
        # An HMM's conditions are sparse and leave few combinations, so they go first.
        rows = combinations(field, Rows(rows), conditions).array
        return combinations(field, Rows(rows[:, others]), Rows(rows[:, zeros]))
    every = np.concatenate([rows[:, zeros], conditions.array], axis=1)
    every = every[:, field.nonzero(every).any(axis=0) if field.exact else every.any(axis=0)]
    return combinations(field, Rows(rows[:, others], error), Rows(every, error))


def _on_support(point: Point, rows: Array, conditions: Rows, idle: int = 0) -> Rows:
    """A basis of what is ``_allowed``. In floats, ``idle`` of those combinations are known to be zero."""
    kept = _allowed(point, rows, conditions)
    return span(point.field, kept, None if point.field.exact else max(len(kept.array) - idle, 0))


def _idle(point: Point, fixed: bool) -> int:
    """How many of the A commute with the model. Their rows lie in K."""
    columns = factors(point, point.whole, point.whole, fixed)[0]
    hidden = commutators(point, point.whole, point.whole, columns, point.kernel)
    return len(hidden) - rank(point.field, Rows(hidden, point.noise))


@_once
def similarities(point: Point, fixed: bool) -> Rows:
    """N_2, or with a ``fixed`` start N_2,P. For an HMM, Theorem 7.1 and Corollaries 2 and 3, cut to the support."""
    if point.layout.independent and (classes := _emission_classes(point)) is not None:
        return _within_classes(point, classes, fixed)
    return _solutions(point, point.whole, point.whole, fixed, 0 if point.field.exact else _idle(point, fixed))


def similarity_dimension(point: Point, fixed: bool) -> int | None:
    """With full support, every A counts that does not commute with the model."""
    if point.layout.independent or not point.layout.full:
        return None
    return (point.layout.states - fixed) * (point.layout.states - 1) - _idle(point, fixed)


@_once
def unseen(point: Point, printed: bool) -> Rows:
    """N_P: the directions with ``R B[y] O = 0``; as ``printed``, those with ``(R + K) B[y] O = 0``."""
    left = point.printed if printed else point.reachable
    if printed and len(left.rows) == len(point.reachable.rows):
        return unseen(point, False)
    if len(left.rows) == len(point.observable.rows) == point.layout.states:
        return Rows(point.field.zeros((0, point.layout.size)))
    return _on_support(point, *_candidates(point, left, point.observable, (point.whole.rows[:0],) * 2))


def unseen_dimension(point: Point, printed: bool) -> int | None:
    if point.layout.independent or not point.layout.full:
        return None
    size, left = point.layout.states, len((point.printed if printed else point.reachable).rows)
    return point.layout.letters * (size**2 - left * len(point.observable.rows)) - (size - left)


def invisible(point: Point) -> Rows:
    """The directions that move no word's probability: N_2 or N_2,P plus N_P, and only then cut to the model."""
    if point.minimal:
        return similarities(point, point.fixed)
    return _solutions(point, point.reachable, point.observable, point.fixed)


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
