"""The rational back end."""

from fractions import Fraction
from operator import attrgetter
from typing import Any

import numpy as np

from hmmident.algebra import integers
from hmmident.algebra.fields import ExactArray, Field
from hmmident.algebra.integers import compact, quotient, times

_FLINT_FROM = 80
"""Entries from which elimination repays importing python-flint."""


class Rationals(Field):
    def array(self, values: Any) -> "RationalArray":
        if isinstance(values, RationalArray):
            return values
        if not isinstance(values, np.ndarray):
            values = np.array(values, dtype=None if isinstance(values, np.generic) else object)
        if values.dtype.kind in "ib":
            return RationalArray(values.astype(np.int64), np.ones(values.shape, dtype=np.int64))
        flat = values.ravel().tolist()
        parts = (compact(list(map(attrgetter(part), flat))) for part in ("numerator", "denominator"))
        return RationalArray(*(part.reshape(values.shape) for part in parts))

    def nonzero(self, array: "RationalArray") -> np.ndarray:
        return np.asarray(array.numerators != 0)

    def rref(self, matrix: "RationalArray") -> tuple["RationalArray", np.ndarray]:
        if matrix.size < _FLINT_FROM:
            return super().rref(matrix)
        reduced, denominator, rank = integers.to_flint(matrix.integer_rows()[0]).rref()
        rows = integers.from_flint(reduced)[:rank]
        return reduced_fractions(rows, compact(int(denominator) or 1)), (rows != 0).argmax(axis=1)

    def __reduce__(self) -> str:
        return "QQ"


QQ = Rationals()


class RationalArray(ExactArray):
    """Fractions in lowest terms, as an array of numerators and one of positive denominators.

    >>> thirds = QQ.array([[1, 2], [2, 1]]) / 3
    >>> (thirds @ thirds)[0].tolist()
    [Fraction(5, 9), Fraction(4, 9)]
    """

    __slots__ = ("denominators", "numerators")
    field = QQ

    def __init__(self, numerators: np.ndarray, denominators: np.ndarray) -> None:
        self.numerators, self.denominators = numerators, denominators

    @property
    def parts(self) -> tuple[np.ndarray, np.ndarray]:
        return self.numerators, self.denominators

    def _from_parts(self, *parts: Any) -> "RationalArray":
        return RationalArray(*(compact(part) if isinstance(part, int) else np.asarray(part) for part in parts))

    def tolist(self) -> Any:
        pairs = zip(*(part.ravel().tolist() for part in self.parts), strict=True)
        known: dict[tuple[int, int], Fraction] = {}
        flat = [known[pair] if pair in known else known.setdefault(pair, Fraction(*pair)) for pair in pairs]
        return np.fromiter(flat, dtype=object, count=len(flat)).reshape(self.shape).tolist()

    def floats(self) -> np.ndarray:
        return np.asarray(self.numerators / self.denominators, dtype=float)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self.floats() if dtype is not None and np.dtype(dtype) == float else super().__array__(dtype)

    def integer_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Integers, and a column of one denominator per row, whose quotient is this array."""
        multiples = integers.row_multiples(self.denominators)
        return compact(times(self.numerators, quotient(multiples, self.denominators))), multiples

    def sum(self, axis: int | None = None) -> "RationalArray":
        terms: Any = self.ravel() if axis is None else np.moveaxis(self, axis, -1)  # type: ignore[type-var]
        rows, multiples = terms.integer_rows()
        return reduced_fractions(integers.row_sums(rows), multiples[..., 0])

    def __setitem__(self, index: Any, values: Any) -> None:
        values = QQ.array(values)
        if any(part.dtype == object for part in values.parts):
            self.numerators, self.denominators = (part.astype(object, copy=False) for part in self.parts)
        for mine, theirs in zip(self.parts, values.parts, strict=True):
            mine[index] = theirs if theirs.ndim else theirs.item()

    def __add__(self, other: Any) -> "RationalArray":
        (a, b), (c, d) = self.parts, QQ.array(other).parts
        return reduced_fractions(compact(times(a, d) + times(c, b)), times(b, d))

    def __neg__(self) -> "RationalArray":
        return RationalArray(times(self.numerators, np.array(-1)), self.denominators.copy())

    def __sub__(self, other: Any) -> "RationalArray":
        return self + -QQ.array(other)

    def __mul__(self, other: Any) -> "RationalArray":
        (a, b), (c, d) = self.parts, QQ.array(other).parts
        return reduced_fractions(times(a, c), times(b, d))

    def __truediv__(self, other: Any) -> "RationalArray":
        c, d = QQ.array(other).parts
        if not c.all():
            raise ZeroDivisionError("division by zero")
        return self * RationalArray(d, c)

    def __matmul__(self, other: Any) -> "RationalArray":
        other = QQ.array(other)
        if other.ndim == 1:
            return (self @ other[:, None])[..., 0]
        if other.ndim > 2:
            pairs = zip(self if self.ndim == other.ndim else [self] * len(other), other, strict=True)
            return np.stack([left @ right for left, right in pairs])  # type: ignore[return-value]
        left = self.reshape(int(np.prod(self.shape[:-1])), self.shape[-1])
        return _product(left, other).reshape(*self.shape[:-1], other.shape[1])


def reduced_fractions(numerators: np.ndarray, denominators: np.ndarray) -> RationalArray:
    """The quotients of two integer arrays."""
    divisors = compact(np.gcd(numerators, denominators, dtype=np.result_type(numerators, denominators)))
    if (denominators < 0).any() if denominators.ndim else denominators.item() < 0:
        divisors = times(divisors, np.where(denominators < 0, -1, 1))
    return RationalArray(quotient(numerators, divisors), quotient(denominators, divisors))


def _product(left: RationalArray, right: RationalArray) -> RationalArray:
    if left.shape[1] <= 8 or len(left) * right.shape[1] <= 64:
        return _cleared_product(left, right)
    # Echelon forms and lumpings are mostly zeros and ones: a column with one entry only picks a column of the other.
    columns, rows = (QQ.nonzero(factor).sum(axis=0) <= 1 for factor in (right, left.T))
    if rows.mean() > columns.mean():
        return _product(right.T, left.T).T
    if not columns.any():
        transposed = (_wide(right.denominators[:2]) or _wide(left.denominators[:2])) and not _wide(
            left.T.denominators[:2]
        )
        return _cleared_product(right.T, left.T).T if transposed else _cleared_product(left, right)
    picked = QQ.nonzero(right).argmax(axis=0)
    product, weights = left[:, picked], right[picked, np.arange(len(picked))]
    if len(scaled := np.flatnonzero(columns & (weights != 1))):
        product[:, scaled] = product[:, scaled] * weights[scaled]
    if not columns.all():
        used = QQ.nonzero(right[:, ~columns]).any(axis=1)
        product[:, ~columns] = _product(left[:, used], right[used][:, ~columns])
    return product


def _cleared_product(left: RationalArray, right: RationalArray) -> RationalArray:
    # The entries of a stochastic row share a denominator and those of a column do not. So clear rows only: move the
    # right factor's row denominators into the left one, where zeros keep most of them apart.
    right_integers, inner = right.integer_rows()
    if (inner != 1).any():
        left = left * RationalArray(np.ones(1, dtype=np.int64), inner.T)
    left_integers, outer = left.integer_rows()
    return reduced_fractions(integers.matrix_product(left_integers, right_integers), outer)


def _wide(denominators: np.ndarray) -> bool:
    """Whether the common denominator of a row is far larger than any single one."""
    return integers.magnitude(integers.row_multiples(denominators)) > integers.magnitude(denominators) ** 2 << 64
