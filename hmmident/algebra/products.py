"""Long products of matrices between a row and a column."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.fields import Array
from hmmident.algebra.integers import compact
from hmmident.algebra.rational import RationalArray

_FLINT_FROM = 30_000
"""Bits from which arithmetic repays importing python-flint."""


class _Cleared(NamedTuple):
    """The non-zero entries of a matrix, row by row, as integers over one denominator."""

    rows: np.ndarray
    firsts: np.ndarray
    """Where each of ``rows`` begins in ``columns`` and ``entries``."""
    columns: np.ndarray
    entries: np.ndarray
    scales: np.ndarray
    """What brings each of ``rows`` from its own denominator to the common one."""
    denominator: int


def _cleared(factor: RationalArray) -> _Cleared:
    integers, denominators = (factor[:, None] if factor.ndim == 1 else factor).integer_rows()
    places = np.nonzero(integers)
    rows, firsts = np.unique(places[0], return_index=True)
    own = denominators[rows, 0].astype(object)
    common = math.lcm(*set(own))
    columns = places[0] if factor.ndim == 1 else places[1]
    return _Cleared(rows, firsts, columns, integers[places].astype(object), common // own, common)


def product_of(row: Array, factors: Sequence[Array], column: Array) -> Array:
    """``row @ factors[0] @ ... @ factors[-1] @ column``, as an array of one number.

    A vector among the factors stands for its diagonal matrix. Fractions are reduced only at the end: greatest common
    divisors would cost far more than the products.

    >>> from hmmident.algebra.rational import QQ
    >>> product_of(QQ.ones(2), [QQ.array([1, 2]) / 3, QQ.array([[1, 1], [0, 1]]) / 2], QQ.ones(2)).tolist()
    [Fraction(2, 3)]
    """
    # From the right, so that the row, whose exact entries may be very long, is met once.
    if not isinstance(column, RationalArray):
        for factor in reversed(factors):
            column = factor * column if factor.ndim == 1 else factor @ column
        return row @ column[:, None]
    factors = [row[None], *factors, column]
    cleared = {key: _cleared(factor) for key, factor in {id(factor): factor for factor in factors}.items()}
    matrices = [cleared[id(factor)] for factor in reversed(factors)]
    one, fraction = _number_types(sum(matrix.denominator.bit_length() for matrix in matrices))
    integers, denominator = np.full(len(column), one, dtype=object), one
    for matrix in matrices:
        sums = np.add.reduceat(matrix.entries * integers[matrix.columns], matrix.firsts) * matrix.scales
        integers, denominator = np.zeros(len(column), dtype=object), denominator * matrix.denominator
        integers[matrix.rows] = sums
    value = fraction(integers[0], denominator)
    return RationalArray(compact([int(value.numerator)]), compact([int(value.denominator)]))


def _number_types(bits: int) -> tuple[Any, Any]:
    """The integer 1 and the type of fractions to work with."""
    if bits < _FLINT_FROM:
        return 1, Fraction
    from flint import fmpq, fmpz

    return fmpz(1), fmpq
