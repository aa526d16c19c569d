"""Integer arrays that never overflow: int64 where the result provably fits, Python integers elsewhere."""

from typing import Any

import numpy as np

_SAFE = 1 << 62
_FLINT_FROM = 20_000
"""Multiplications from which a product of large integers repays importing python-flint and converting."""


def compact(values: Any) -> np.ndarray:
    try:
        return np.asarray(values, dtype=np.int64)
    except OverflowError:
        return np.asarray(values, dtype=object)


def magnitude(values: np.ndarray) -> int:
    return max(int(values.max()), -int(values.min())) if values.size else 0


def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype != object and b.dtype != object and magnitude(a) * magnitude(b) < _SAFE:
        return np.asarray(a * b)
    return np.asarray(np.multiply(a, b, dtype=object), dtype=object)


def quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return compact(a // b)


def row_sums(values: np.ndarray) -> np.ndarray:
    fits = values.dtype != object and magnitude(values) * values.shape[-1] < _SAFE
    return compact(values.sum(axis=-1, dtype=np.int64 if fits else object))


def row_multiples(values: np.ndarray) -> np.ndarray:
    """A positive common multiple of each row of positive integers, the least unless int64 wrapped by luck."""
    if values.dtype == object:
        return compact(np.lcm.reduce(values, axis=-1, keepdims=True, initial=1))
    multiples = values.max(axis=-1, keepdims=True, initial=1)
    if (open_rows := (multiples % values).any(axis=-1)).any():
        multiples[open_rows] = np.lcm.reduce(values[open_rows], axis=-1, keepdims=True)
        if (wrapped := ((multiples <= 0) | (multiples % values != 0)).any(axis=-1)).any():
            multiples = multiples.astype(object)
            multiples[wrapped] = row_multiples(values[wrapped].astype(object))
    return multiples


def matrix_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``a @ b`` for matrices. Rows of ``a`` whose sums stay below 2^53 go through BLAS."""
    bound = (1 << 53) // max(1, magnitude(b) * len(b))
    small = (np.abs(a) < bound).all(axis=1) if bound else np.zeros(len(a), dtype=bool)
    if small.all() and bound:
        return (a.astype(float) @ b.astype(float)).astype(np.int64)
    product = np.zeros((len(a), b.shape[1]), dtype=object)
    if small.any():
        product[small] = matrix_product(a[small], b)
    product[~small] = _large_product(a[~small], b)
    return product


def _large_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if len(a) * b.size < _FLINT_FROM or min(len(a), b.shape[1]) < 3:
        return a.astype(object) @ b.astype(object)
    return from_flint(to_flint(a) * to_flint(b))


def to_flint(matrix: np.ndarray) -> Any:
    from flint import fmpz_mat

    return fmpz_mat(*matrix.shape, matrix.ravel().tolist())


def from_flint(matrix: Any) -> np.ndarray:
    return compact(list(map(int, matrix.entries()))).reshape(matrix.nrows(), matrix.ncols())
