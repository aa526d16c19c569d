"""Spans and linear relations of rows, over any field. In floats they carry an error, and an unclear rank is refused."""

from typing import NamedTuple

import numpy as np

from hmmident.algebra import linear
from hmmident.algebra.chains import components
from hmmident.algebra.echelon import Echelon
from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import EPSILON, RR, numerical_rank
from hmmident.algebra.rational import QQ
from hmmident.errors import ModelError, UndecidedError

MAX_DENSE_ENTRIES = 40_000_000
_FEW = 100
"""Up to this many rows, finding their blocks saves nothing."""
_LARGEST_ERROR = 0.02
"""Past this error a small singular value says nothing: it may be one that is clearly not zero."""


class TooLargeError(ModelError):
    """The job needs a dense matrix past the size limit."""


class Rows(NamedTuple):
    array: Array
    error: float = 0.0
    """In floats, a bound on the norm of the error of ``array``, whose rows have norms of order 1."""


def require_room(rows: int, columns: int) -> None:
    if rows * columns > MAX_DENSE_ENTRIES:
        raise TooLargeError(
            f"This needs a dense {rows:,} by {columns:,} matrix; the limit is {MAX_DENSE_ENTRIES:,} entries. "
            "Use a smaller model: minimize() removes redundant states."
        )


def stacked(*parts: Rows) -> Rows:
    return Rows(np.concatenate([part.array for part in parts]), sum(part.error for part in parts))


def product(field: Field, left: Array, right: Array) -> Array:
    """``left @ right`` for matrices that may be empty."""
    return left @ right if left.size and right.size else field.zeros((len(left), right.shape[1]))


def normalized(field: Field, array: Array) -> Array:
    """In floats, the rows scaled to norm 1."""
    if field.exact:
        return array
    array = array / np.maximum(np.abs(array).max(axis=1, keepdims=True, initial=0), 1e-300)
    return array / np.maximum(np.linalg.norm(array, axis=1, keepdims=True), 1)


def _noise(rows: Rows, values: np.ndarray) -> float:
    return rows.error + 4 * EPSILON * np.sqrt(max(rows.array.shape)) * max(1.0, values[0])


def _clear_rank(values: np.ndarray, noise: float) -> int:
    found = numerical_rank(values, noise)
    if found.value is None or (found.most < len(values) and noise > _LARGEST_ERROR):
        raise UndecidedError(
            f"The model's rounding hides a dimension: a singular value of {values[found.least]:.1e} is too near the "
            f"noise, {noise:.1e}. Give more digits, or fractions, or build the model with exact=True."
        )
    return found.value


def rank(field: Field, rows: Rows) -> int:
    if not rows.array.size:
        return 0
    if field.exact:
        return len(_independent(field, rows.array if len(rows.array) > rows.array.shape[1] else rows.array.T))
    values = np.linalg.svd(rows.array, compute_uv=False)
    return _clear_rank(values, _noise(rows, values))


def span(field: Field, rows: Rows, dimension: int | None = None) -> Rows:
    """A basis of the span: in reduced echelon form, or orthonormal. Floats trust a ``dimension`` that is given."""
    if not rows.array.size or dimension == 0:
        return Rows(rows.array[:0])
    if field.exact:
        return Rows(field.rref(rows.array)[0])
    _, values, basis = np.linalg.svd(rows.array, full_matrices=False)
    noise = _noise(rows, values)
    dimension = _clear_rank(values, noise) if dimension is None else dimension
    return Rows(basis[:dimension], noise / max(values[dimension - 1], noise) if dimension else 0.0)


def relations(field: Field, rows: Rows) -> Rows:
    """A basis of the coefficients ``c`` with ``c @ rows == 0``."""
    if not rows.array.size:
        return Rows(field.eye(len(rows.array)))
    if field.exact:
        return Rows(_by_blocks(field, rows.array) if len(rows.array) > _FEW else linear.nullspace(field, rows.array.T))
    square = np.linalg.qr(rows.array.T, mode="r") if rows.array.shape[1] > len(rows.array) else rows.array.T
    _, values, basis = np.linalg.svd(square)
    found = _clear_rank(values, noise := _noise(rows, values))
    return Rows(basis[found:], noise / values[found - 1] if found else 0.0)


def _first_sharers(support: np.ndarray) -> np.ndarray:
    """For each row, the rows that are the first to use one of its columns."""
    linked, (row, column) = np.zeros((len(support), len(support)), dtype=bool), np.nonzero(support)
    linked[row, support.argmax(axis=0)[column]] = True
    return linked


def _by_blocks(field: Field, rows: Array) -> Array:
    """Exact relations. But for a few wide ones, the rows often fall into blocks that share no column."""
    support = field.nonzero(rows)
    found, solved = [field.array(np.eye(len(rows), dtype=np.int64)[~support.any(axis=1)])], []
    reach = _first_sharers(support).sum(axis=1)
    wide = np.flatnonzero(reach > 4 * max(np.median(reach), 1))
    support[wide] = False
    linked = _first_sharers(support)
    labels = components(linked | linked.T)
    left = [rows[np.ix_(wide, ~support.any(axis=0))].T]
    for block in (np.flatnonzero(labels == label) for label in np.unique(labels[support.any(axis=1)])):
        reduced, chosen = field.rref(rows[np.ix_(np.append(block, wide), support[block].any(axis=0))].T)
        own, size = chosen[chosen < len(block)], len(block)
        found.append(field.zeros((size - len(own), len(rows))))
        found[-1][:, block] = linear.annihilator(field, reduced[: len(own), :size], own)
        solved.append((block[own], reduced[: len(own), size:]))
        left.append(reduced[len(own) :, size:])
    weights = relations(field, Rows(np.concatenate(left).T)).array
    through_wide = field.zeros((len(weights), len(rows)))
    through_wide[:, wide] = weights
    for places, slopes in solved:
        through_wide[:, places] = -product(field, weights, slopes.T)
    return np.concatenate([*found, through_wide])


def combinations(field: Field, rows: Rows, conditions: Rows) -> Rows:
    """The combinations of ``rows`` under which the rows of ``conditions`` add up to zero."""
    if not conditions.array.size or (field.exact and not field.nonzero(conditions.array).any()):
        return rows
    found = relations(field, conditions)
    return Rows(product(field, found.array, rows.array), found.error + rows.error)


def _independent(field: Field, rows: Array) -> np.ndarray:
    """The indices of exact rows that are independent of those before them."""
    # Rationals are eliminated fastest in one call, which gives pivot columns.
    return field.rref(rows.T)[1] if field is QQ and rows.size else Echelon(field, rows.shape[1]).extend(rows)


def new_rows(field: Field, basis: Rows, rows: Rows) -> np.ndarray:
    """The indices of the ``rows`` that are independent of a ``span`` and of the rows before them."""
    if field.exact:
        chosen = _independent(field, np.concatenate([basis.array, rows.array]))
        return chosen[chosen >= len(basis.array)] - len(basis.array)
    residuals = rows.array - rows.array @ basis.array.T @ basis.array
    noise = basis.error + _noise(rows, np.ones(1))
    directions, inverse = np.zeros_like(residuals), np.zeros((min(residuals.shape),) * 2)
    kept: list[int] = []
    for index, row in enumerate(residuals):
        size = len(kept)
        along = directions[:size] @ row
        row = row - along @ directions[:size]
        row -= (directions[:size] @ row) @ directions[:size]
        # The coefficients of the relation multiply the error of the rows.
        coefficients, length = along @ inverse[:size, :size], np.linalg.norm(row)
        if _clear_rank(np.array([length / np.hypot(1, np.linalg.norm(coefficients))]), noise):
            directions[size] = row / length
            inverse[size, : size + 1] = np.append(-coefficients, 1) / length
            kept.append(index)
    return np.array(kept, dtype=int)


def pivots(field: Field, rows: Array, dimension: int, preference: Array) -> np.ndarray:
    """Columns that are a basis for ``rows``, whose rank is ``dimension``.

    Columns of greater ``preference``, a weight in (0, 1], are taken first, unless that is ill-conditioned.
    """
    if dimension and (field is QQ or not field.exact):
        from scipy.linalg import qr

        weighted = normalized(RR, np.asarray(rows, dtype=float)) * preference
        chosen = np.sort(qr(weighted, mode="r", pivoting=True, overwrite_a=True)[1][:dimension])
        if not field.exact or linear.rank(field, rows[:, chosen]) == dimension:
            return chosen
    order = np.argsort(-preference, kind="stable")
    return np.sort(order[_independent(field, rows.T[order])]) if dimension else order[:0]
