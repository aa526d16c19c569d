"""How precisely a model's numbers are known, judged from their digits and their floating type."""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from hmmident.algebra.floating import EPSILON

TYPED_DIGITS = 4
"""People type at most this many significant digits; longer decimals were rounded by a program."""

_FEWEST_DIGITS = 3
"""No one rounds to fewer significant digits: 0.9 beside 0.001 is 0.900."""

COARSEST_ROUNDING = 0.005
"""A typed 0.9 may stand for 0.904, but hardly for 0.86."""

_POWERS = np.array([float(10**k) for k in range(23)])


class Precision(NamedTuple):
    """An entry ``x`` may be off by the larger of ``relative * |x|`` and ``absolute``."""

    relative: float = 0.0
    absolute: float = 0.0

    def error(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(self.relative * np.abs(values), self.absolute)

    def coarser(self, other: "Precision") -> "Precision":
        return Precision(*map(max, self, other))


DOUBLE = Precision(EPSILON)
SINGLE = Precision(float(np.finfo(np.float32).eps))


def _exponents(values: np.ndarray) -> np.ndarray:
    return np.floor(np.log10(values) + 1e-15).astype(int)


def significant_digits(values: np.ndarray) -> np.ndarray:
    """The digits of each float's shortest decimal: 0 for whole numbers, 17 for more than 15.

    >>> significant_digits(np.array([1.0, 0.25, 1e-30, 0.00054964, 1 / 3])).tolist()
    [0, 2, 1, 5, 17]
    """
    flat = np.abs(values).ravel()
    digits = np.where(flat == np.round(flat), 0, 17)
    places = np.flatnonzero((digits > 0) & (flat >= 1e-8))
    exponents = _exponents(flat[places])
    for count in range(15, 0, -1):
        scales = _POWERS[np.maximum(count - 1 - exponents, 0)]
        fits = np.round(flat[places] * scales) / scales == flat[places]
        places, exponents = places[fits], exponents[fits]
        if not len(places):
            break
        digits[places] = count
    for place in np.flatnonzero((flat < 1e-8) & (flat > 0)).tolist():
        count = len(Decimal(repr(float(flat[place]))).as_tuple().digits)
        digits[place] = count if count <= 15 else 17
    return digits.reshape(values.shape)


def is_long(values: np.ndarray) -> np.ndarray:
    """Which floats have more digits than people type, both in all and after the point.

    >>> is_long(np.array([0.1234, 0.12345, 1e-9, 1013.25])).tolist()
    [False, True, False, False]
    """
    fractions = np.where(values == np.round(values), 0, values)
    return (significant_digits(values) > TYPED_DIGITS) & (np.round(fractions, TYPED_DIGITS) != fractions)


def rounding_of_one(row: np.ndarray, decimals: np.ndarray) -> float:
    """How far below 1 an entry that prints as 1 may be, if it has as many digits as the row's other ``decimals``."""
    digits = int(significant_digits(decimals).max())
    return 0.5 * 10.0 ** -max(digits, _FEWEST_DIGITS) if digits and (row == 1).any() else 0.0


def precision_of_entries(values: np.ndarray) -> Precision:
    """``precision_of_digits`` for a whole model: a rate of 617.3 does not show that 0.9 may stand for 0.86."""
    precision = precision_of_digits(values)
    if precision.absolute <= COARSEST_ROUNDING:
        return precision
    large = np.abs(values[(values != np.round(values)) & (np.abs(values) > 1)])
    return Precision(
        min(precision.absolute / float(large.min(initial=np.inf)) or 1, COARSEST_ROUNDING), COARSEST_ROUNDING
    )


def precision_of_digits(values: np.ndarray) -> Precision:
    """The rounding that would print as these floats, by their longest ones.

    >>> precision_of_digits(np.array([0.125, 0.002, 1.0])), precision_of_digits(np.array([0.1235, 0.002341]))
    (Precision(relative=0.0005, absolute=0.0005), Precision(relative=0.0005, absolute=5e-07))
    """
    whole, values = np.abs(values[values == np.round(values)]), np.abs(values[values != np.round(values)])
    if not len(values):
        return DOUBLE
    digits, exponents = significant_digits(values), _exponents(values)
    if digits.max() > 9 and values.max() < 1e38 and (values.astype(np.float32) == values).all():
        return SINGLE
    decimals = digits - 1 - exponents
    if digits.max() > 15:
        # Even 16 decimals cut small entries short.
        small = values < 1e-3
        is_cut = small.any() and TYPED_DIGITS < digits[small].max() <= 14 and decimals[small].max() <= 18
        return Precision(EPSILON, float(f"5e{-1 - max(decimals[small].max(), 16)}")) if is_cut else DOUBLE
    absolute = float(f"5e{-1 - decimals.max()}")
    if decimals[exponents == exponents.max()].max() == decimals.max():
        # A fixed number of decimals, unless these are the many significant digits of a format that drops the units.
        whole = whole if digits.max() <= TYPED_DIGITS else whole[whole < 10.0 ** digits.max()]
        largest = float(max(values.max(), whole.max(initial=1)))
        return Precision(max(absolute / largest, EPSILON), absolute)
    return Precision(float(f"5e-{max(digits.max(), _FEWEST_DIGITS)}"), absolute)
