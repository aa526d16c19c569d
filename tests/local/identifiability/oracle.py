"""The Jacobian of enumerated words, by central differences in 150 digits. Nothing here uses the package's algebra."""

from fractions import Fraction
from itertools import product

import mpmath
import numpy as np

DIGITS = 150


def number(value):
    value = Fraction(value)
    return mpmath.mpf(value.numerator) / value.denominator


def stationary(transition):
    size = len(transition)
    balance = (transition - np.eye(size, dtype=int)).T
    balance[-1] = 1
    return np.array(list(mpmath.lu_solve(balance.tolist(), [0] * (size - 1) + [1])))


def words(start, joint, length):
    """The probabilities of all words of ``length`` letters. ``start=None`` is the stationary law."""
    rows = [stationary(joint.sum(axis=0)) if start is None else start]
    for _ in range(length):
        rows = [row @ matrix for row, matrix in product(rows, joint)]
    return [row.sum() for row in rows]


def joint_of(transition, emission):
    return np.array(emission).T[:, :, None] * np.array(transition)


def analyse(probabilities, values):
    """The rank of ``probabilities(**values)`` in its arguments, and the names that its null space moves."""
    with mpmath.workdps(DIGITS):
        step, point = mpmath.mpf(10) ** -50, {key: number(value) for key, value in values.items()}
        columns = [
            np.subtract(*(probabilities(point | {key: point[key] + sign * step}) for sign in (1, -1))) / (2 * step)
            for key in point
        ]
        rows, pivots = _reduced(np.array(columns).T)
        free = [k for k in range(len(point)) if k not in pivots]
        seen = {pivot for row, pivot in zip(rows, pivots, strict=True) if all(abs(row[free]) < 1e-40)}
    return len(pivots), {key for k, key in enumerate(point) if k not in seen}


def _reduced(matrix):
    pivots = []
    while len(pivots) < len(matrix):
        done, rest = len(pivots), abs(matrix[len(pivots) :])
        row, column = np.unravel_index(rest.argmax(), rest.shape)
        if rest[row, column] < 1e-70:
            break
        matrix[[done, done + row]] = matrix[[done + row, done]]
        pivot = matrix[done] / matrix[done, column]
        matrix = matrix - np.outer(matrix[:, column], pivot)
        matrix[done] = pivot
        pivots.append(int(column))
    return matrix[: len(pivots)], pivots


def of_numbers(planted, length, is_stationary=False, known_initial=False):
    """``analyse`` for a model of numbers: the non-zero entries of each row but the last are the parameters."""
    blocks = planted._asdict()
    free = [key for key in blocks if key != "initial" or not (is_stationary or known_initial)]
    places = {}
    for key in free:
        for row in np.ndindex(blocks[key].shape[:-1]):
            *support, last = np.flatnonzero(blocks[key][row])
            for column in support:
                places[f"{key}[{','.join(map(str, (*row, column)))}]"] = key, (*row, column), (*row, last)

    def probabilities(values):
        arrays = {key: np.frompyfunc(number, 1, 1)(block) for key, block in blocks.items()}
        for name, (key, place, last) in places.items():
            arrays[key][last] += arrays[key][place] - values[name]
            arrays[key][place] = values[name]
        joint = joint_of(arrays["transition"], arrays["emission"])
        return words(None if is_stationary else arrays["initial"], joint, length)

    return analyse(probabilities, {name: blocks[key][place] for name, (key, place, _) in places.items()})
