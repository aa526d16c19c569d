"""The matrices A and C of the equations, as products of a column and a row."""

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.local.subspaces.rows import Rows, combinations, product, require_room
from hmmident.local.subspaces.tangent import Frame, Point


def orthogonal_to(point: Point, frame: Frame, vector: Array) -> Array:
    """The combinations of a frame's dual rows that annihilate a vector of its space."""
    return combinations(point.field, Rows(frame.dual), Rows((frame.dual @ vector)[:, None])).array


def factors(point: Point, left: Frame, right: Frame, fixed: bool) -> tuple[Array, Array]:
    """Columns and rows whose products are a basis of the A, as far as the frames tell those apart."""
    columns = orthogonal_to(point, left, point.system.start) if fixed else left.dual
    return columns, orthogonal_to(point, right, point.system.final)


def outer(columns: Array, rows: Array) -> Array:
    """Every column times every row, flat. Axes between the first and the last, such as letters, are shared."""
    shape = len(columns) * len(rows), columns.shape[-1] * rows.shape[-1]
    shape = shape[0], shape[1] * int(np.prod(np.broadcast_shapes(columns.shape[1:-1], rows.shape[1:-1])))
    require_room(*shape)
    return (columns[:, None, ..., None] * rows[None, :, ..., None, :]).reshape(shape)


def between(field: Field, left: Array, matrices: Array, right: Array) -> Array:
    """``left @ matrix @ right.T`` for a stack of matrices, flat."""
    count, height, width = matrices.shape
    half = product(field, matrices.reshape(count * height, width), right.T).reshape(count, height, len(right))
    whole = product(field, half.swapaxes(1, 2).reshape(count * len(right), height), left.T)
    return whole.reshape(count, len(right), len(left)).swapaxes(1, 2).reshape(count, len(left) * len(right))


def commutators(point: Point, left: Frame, right: Frame, columns: Array, rows: Array) -> Array:
    """``left (A M[y] - M[y] A) right`` for each product A of a column and a row."""
    system = point.system
    if not len(columns) or not len(rows):
        return point.field.zeros((0, system.letters * len(left.rows) * len(right.rows)))
    first = outer((columns @ left.rows.T)[:, None], (system.forward(rows) @ right.rows.T).swapaxes(0, 1))
    return first - outer((system.backward(columns) @ left.rows.T).swapaxes(0, 1), (rows @ right.rows.T)[:, None])


def commutator(field: Field, changes: Array, matrix: Array) -> Array:
    """``A @ matrix - matrix @ A`` for a stack of A, flat."""
    count, size = len(changes), len(matrix)
    after = product(field, changes.reshape(count * size, size), matrix).reshape(count, size, size)
    before = product(field, changes.swapaxes(1, 2).reshape(count * size, size), matrix.T).reshape(count, size, size)
    return (after - before.swapaxes(1, 2)).reshape(count, size * size)
