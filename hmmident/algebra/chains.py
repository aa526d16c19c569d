"""Reachability and stationary laws of Markov chains."""

import numpy as np

from hmmident.algebra import integers
from hmmident.algebra.fields import Array, Field
from hmmident.algebra.rational import RationalArray, reduced_fractions


def distances(pattern: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Steps from the states marked in ``start`` to each state along the boolean ``pattern``; -1 if there is no path."""
    steps, frontier, step = np.where(start, 0, -1), start, 0
    while (frontier := pattern[frontier].any(axis=0) & (steps < 0)).any():
        steps[frontier] = step = step + 1
    return steps


def reachable(pattern: np.ndarray, start: np.ndarray) -> np.ndarray:
    return distances(pattern, start) >= 0


def closed_classes(pattern: np.ndarray) -> list[np.ndarray]:
    """The recurrent classes, each as an array of states."""
    states, classes = np.arange(len(pattern)), []
    backwards, unsettled = np.ascontiguousarray(pattern.T), np.ones(len(pattern), dtype=bool)
    while unsettled.any():
        state = int(unsettled.argmax())
        while True:
            ahead, behind = distances(pattern, states == state), reachable(backwards, states == state)
            beyond = np.where(behind, -1, ahead)
            if beyond.max() < 0:
                break
            state = int(beyond.argmax())
        classes.append(np.flatnonzero(ahead >= 0))
        unsettled &= ~behind
    return classes


def is_irreducible(pattern: np.ndarray) -> bool:
    first = np.arange(len(pattern)) == 0
    return bool(pattern.all() or (reachable(pattern, first).all() and reachable(pattern.T, first).all()))


def least_inflow(transition: np.ndarray, initial: np.ndarray | None = None) -> float:
    """Of the state that is hardest to enter, the chance of the likeliest way in: by a move, or from ``initial``."""
    moves = np.where(np.eye(len(transition), dtype=bool), 0, transition)
    inflows = np.maximum(moves.max(axis=0), 0 if initial is None else initial)
    return float(inflows[inflows > 0].min(initial=1))


def stationary_law(matrix: Array, field: Field | None = None) -> Array:
    """The stationary law of a transition matrix, or of a generator, with one closed class. The diagonal is not read.

    Floats go through Grassmann, Taksar and Heyman's elimination, which subtracts nothing and so keeps every entry
    accurate to rounding. Raises ``ZeroDivisionError`` if the law is not unique.

    >>> stationary_law(np.array([[1, 1e-14], [3e-14, 1]])).round(12).tolist()
    [0.75, 0.25]
    """
    field = field or getattr(matrix, "field", None)
    if field is not None and field.exact:
        return _exact_law(matrix, field)
    if (matrix > 0).all():
        return _eliminate(matrix)
    classes = closed_classes(matrix > 0)
    if len(classes) > 1:
        raise ZeroDivisionError("the stationary law is not unique")
    law = np.zeros(len(matrix))
    law[classes[0]] = _eliminate(matrix[np.ix_(classes[0], classes[0])])
    return law


def _eliminate(matrix: np.ndarray) -> np.ndarray:
    factors, size = np.array(matrix, dtype=float), len(matrix)
    exits = np.ones(size)
    for k in range(size - 1):
        factors[k, k + 1 :] += factors[k, :k] @ factors[:k, k + 1 :]
        factors[k + 1 :, k] += factors[k + 1 :, :k] @ factors[:k, k]
        exits[k] = max(factors[k, k + 1 :].sum(), 1e-300)
        factors[k, k + 1 :] /= exits[k]
    law = np.ones(size)
    for k in range(size - 2, -1, -1):
        law[k] = law[k + 1 :] @ factors[k + 1 :, k] / exits[k]
        if law[k] > 1:
            law[k:] /= law[k]
    return law / law.sum()


def _exact_law(matrix: Array, field: Field) -> Array:
    size, diagonal = len(matrix), np.diag_indices(len(matrix))
    balance = matrix.copy()
    balance[diagonal] = matrix[diagonal] - matrix.sum(axis=1)
    # The balance equations sum to zero, so the normalization can take the place of the last.
    system = np.concatenate([balance[:, :-1], field.ones((size, 1))], axis=1)
    last = np.eye(size, 1, 1 - size, dtype=np.int64)
    if isinstance(system, RationalArray) and size > 8:
        rows, scales = system.integer_rows()
        solution, denominator = integers.to_flint(rows.T).solve(integers.to_flint(last)).numer_denom()
        numerators = integers.times(integers.from_flint(solution), scales)[:, 0]
        return reduced_fractions(numerators, integers.compact(int(denominator)))
    rows, pivots = field.rref(np.concatenate([system.T, field.array(last)], axis=1))
    if pivots.tolist() != list(range(size)):
        raise ZeroDivisionError("the stationary law is not unique")
    return rows[:, size]


def components(linked: np.ndarray) -> np.ndarray:
    """A label for each connected component of a symmetric boolean pattern, numbered from 0."""
    nodes, labels = np.arange(len(linked)), np.arange(len(linked))
    for node in np.flatnonzero(linked.sum(axis=1) > linked.diagonal()).tolist():
        if labels[node] == node:
            labels[reachable(linked, nodes == node)] = node
    return np.unique(labels, return_inverse=True)[1]
