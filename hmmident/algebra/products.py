"""Long products of matrices with one column."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmmident.algebra.fields import Array
from hmmident.algebra.integers import compact
from hmmident.algebra.rational import RationalArray, reduced_fractions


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


def product_with(factors: Sequence[Array], column: Array) -> Array:
    """``factors[0] @ ... @ factors[-1] @ column``. A vector stands for its diagonal matrix.

    Fractions are reduced only at the end: greatest common divisors would cost far more than the products.

    >>> from hmmident.algebra.rational import QQ
    >>> product_with([QQ.array([1, 2]) / 3, QQ.array([[1, 1], [0, 1]]) / 2], QQ.ones(2)).tolist()
    [Fraction(1, 3), Fraction(1, 3)]
    """
    if not isinstance(column, RationalArray):
        for factor in reversed(factors):
            column = factor * column if factor.ndim == 1 else factor @ column
        return column
    cleared = {key: _cleared(factor) for key, factor in {id(factor): factor for factor in factors}.items()}
    (integers,), ((denominator,),) = (part.astype(object) for part in column[None].integer_rows())
    for factor in reversed(factors):
        matrix, image = cleared[id(factor)], np.zeros(len(integers), dtype=object)
        image[matrix.rows] = np.add.reduceat(matrix.entries * integers[matrix.columns], matrix.firsts) * matrix.scales
        integers, denominator = image, denominator * matrix.denominator
    return reduced_fractions(compact(integers), compact(denominator))
