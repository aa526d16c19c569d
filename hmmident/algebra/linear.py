"""Ranks, kernels and solutions, over any field."""

import numpy as np

from hmmident.algebra.fields import Array, Field


def rank(field: Field, matrix: Array) -> int:
    return len(field.rref(matrix)[1])


def nullspace(field: Field, matrix: Array) -> Array:
    """Rows ``v`` that span the solutions of ``matrix @ v == 0``."""
    return annihilator(field, *field.rref(matrix))


def annihilator(field: Field, rows: Array, pivots: np.ndarray) -> Array:
    """``nullspace`` of a matrix that is the identity on the columns ``pivots``: one row for each other column."""
    free = np.delete(np.arange(rows.shape[1]), pivots)
    kernel = np.concatenate([field.eye(len(free)), -rows[:, free].T], axis=1)
    return kernel[:, np.argsort(np.concatenate([free, pivots]))]


def solve(field: Field, matrix: Array, right: Array) -> Array | None:
    """One solution ``x`` of ``matrix @ x == right``, or ``None``."""
    if right.ndim == 1:
        solution = solve(field, matrix, right[:, None])
        return None if solution is None else solution[:, 0]
    width = matrix.shape[1]
    if not field.exact:
        solution = np.linalg.lstsq(matrix, right)[0]
        return None if field.nonzero(matrix @ solution - right).any() else solution
    rows, pivots = field.rref(np.concatenate([matrix, right], axis=1))
    if len(pivots) and pivots[-1] >= width:
        return None
    solution = field.zeros((width, right.shape[1]))
    solution[pivots] = rows[:, width:]
    return solution


def inverse(field: Field, matrix: Array) -> Array:
    """The inverse of a square matrix. Raises ``ZeroDivisionError`` if it is singular."""
    if (solution := solve(field, matrix, field.eye(len(matrix)))) is None:
        raise ZeroDivisionError("the matrix is singular")
    return solution


def block_diagonal(field: Field, first: Array, second: Array) -> Array:
    """The direct sum of two matrices, or of two stacks of matrices."""
    upper = [first, field.zeros((*first.shape[:-1], second.shape[-1]))]
    lower = [field.zeros((*second.shape[:-1], first.shape[-1])), second]
    return np.concatenate([np.concatenate(upper, axis=-1), np.concatenate(lower, axis=-1)], axis=-2)
