"""A ``Block`` is one named array of a model's entries: a matrix, the start, or a parameter of an emission law."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hmmident.algebra.expressions import Expression, name, number, total
from hmmident.algebra.fields import Array, Field
from hmmident.algebra.rational import QQ, RationalArray

Kind = Literal["probabilities", "rates", "unit", "positive", "real", "covariance"]
"""Rows that sum to 1; a generator; a number in [0, 1]; a positive one; any; a symmetric positive definite matrix."""

ROW_TOTALS: dict[str, int] = {"probabilities": 1, "rates": 0}


def as_rows(array: Array) -> Array:
    """A block's array as a matrix of the rows that have a fixed sum; for ``joint``, a row is ``joint[:, i, :]``."""
    if array.ndim == 3:
        return array.swapaxes(0, 1).reshape(array.shape[1], -1)
    return array.reshape(-1, array.shape[-1] if array.ndim else 1)


def from_rows(rows: Array, shape: tuple[int, ...]) -> Array:
    return rows.reshape(shape[1], shape[0], shape[2]).swapaxes(0, 1).copy() if len(shape) == 3 else rows.reshape(shape)


def entry_name(block: str, shape: tuple[int, ...], place: int) -> str:
    """The name of the entry at a flat position, such as ``transition[0,1]``."""
    index = []
    for size in reversed(shape):
        place, position = divmod(place, size)
        index.append(str(position))
    return f"{block}[{','.join(reversed(index))}]" if shape else block


def decimal_fractions(values: np.ndarray) -> RationalArray:
    """Floats as the decimals that they print as: 0.1 is 1/10."""
    distinct, places = np.unique(values, return_inverse=True)
    return QQ.array([Fraction(repr(value)) for value in distinct.tolist()])[places.ravel()].reshape(values.shape)


@dataclass(frozen=True, eq=False)
class Block:
    """Entries are addressed by *place*: their position in the flattened array."""

    name: str
    kind: Kind
    numbers: Array
    """A ``RationalArray`` or floats, zero where an entry is not a number."""
    written: Mapping[int, Expression]
    stars: tuple[int, ...] = ()
    """The places written ``*``, in order."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape

    @property
    def is_numeric(self) -> bool:
        return not self.written and not self.stars

    @cached_property
    def rows(self) -> np.ndarray:
        """The places, arranged by ``as_rows``."""
        return as_rows(np.arange(self.numbers.size).reshape(self.shape))

    def entry_name(self, place: int) -> str:
        return entry_name(self.name, self.shape, place)

    @cached_property
    def remainders(self) -> dict[int, int]:
        """For each row with a ``*``, the place that is no parameter but completes the row's sum."""
        if self.kind not in ROW_TOTALS:
            return {}
        width, height = self.shape[-1], len(self.rows)
        last = {place // width % height: place for place in self.stars}
        return {row: row * (width + 1) for row in last} if self.kind == "rates" else last

    @cached_property
    def expressions(self) -> dict[int, Expression]:
        """Every entry that is not a number, by place. A ``*`` is a parameter named after its entry."""
        entries = {**self.written, **{place: name(self.entry_name(self._source(place))) for place in self.stars}}
        for row, remainder in self.remainders.items():
            places = self.rows[row]
            others = [-entries[place] for place in places.tolist() if place in entries and place != remainder]
            left = ROW_TOTALS[self.kind] - self._decimals.ravel()[places].sum().item()
            entries[remainder] = total([number(left), *others])
        return dict(sorted(entries.items()))

    def _source(self, place: int) -> int:
        if self.kind != "covariance":
            return place
        row, column = sorted(divmod(place, self.shape[0]))
        return row * self.shape[0] + column

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        if not self.written:
            return tuple(key for key, _ in self.star_parameters())
        return tuple(dict.fromkeys(key for entry in self.expressions.values() for key in entry.names))

    @cached_property
    def support(self) -> np.ndarray:
        """Where the entries are not zero for all values."""
        support = np.array(self.numbers != 0).ravel()
        support[[place for place, entry in self.expressions.items() if entry.constant != 0]] = True
        return support.reshape(self.shape)

    @cached_property
    def _decimals(self) -> RationalArray:
        return self.numbers if isinstance(self.numbers, RationalArray) else decimal_fractions(self.numbers)

    @cached_property
    def rational(self) -> RationalArray:
        """``numbers`` as fractions. Floats are read as decimals, and rows of them adjusted to their exact sum."""
        if self.numbers is self._decimals or self.kind not in ROW_TOTALS:
            return self._decimals
        rows = as_rows(self._decimals).copy()
        plain = np.flatnonzero(~np.isin(self.rows, [*self.written, *self.stars]).any(axis=1))
        if self.kind == "rates":
            rows[plain, plain] = rows[plain, plain] - rows[plain].sum(axis=1)
        else:
            rows[plain] = rows[plain] / rows[plain].sum(axis=1)[:, None]
        return from_rows(rows, self.shape)

    def array(self, field: Field, evaluate: Callable[[Expression], Any] | None = None) -> Array:
        """The entries over ``field``. ``evaluate`` turns an expression into something that ``field.array`` takes."""
        fixed = field.array(self.rational if field.exact else self.numbers)
        if self.is_numeric:
            return fixed
        entries = fixed.ravel().copy()
        entries[list(self.expressions)] = field.array(list(map(evaluate or _same, self.expressions.values())))
        return entries.reshape(self.shape)

    def with_numbers(self, numbers: Array) -> "Block":
        """The block with these numbers for all of its entries."""
        return replace(self, numbers=numbers, written={}, stars=())

    def freed(self, zeros: bool) -> "Block":
        """A block of numbers with ``*`` for each unknown: every entry, or without ``zeros`` those off the boundary."""
        free = np.ones(self.shape, dtype=bool)
        if not zeros and self.kind in ("unit", *ROW_TOTALS):
            free = self.support & (self.numbers != 1 if self.kind == "unit" else True)
        if self.kind in ROW_TOTALS:
            free = from_rows(as_rows(free) & (as_rows(free).sum(axis=1, keepdims=True) > 1), self.shape)
        return replace(self, numbers=self.numbers * ~free, stars=tuple(np.flatnonzero(free).tolist()))

    def star_parameters(self) -> Iterator[tuple[str, int]]:
        """The name and the place of each ``*`` that is a parameter."""
        remainders = set(self.remainders.values())
        places = [p for p in self.stars if p not in remainders and p == self._source(p)]
        if len(self.shape) != 2:
            return ((self.entry_name(p), p) for p in places)
        block, width = self.name, self.shape[1]  # a large matrix has many names to spell
        return ((f"{block}[{p // width},{p % width}]", p) for p in places)


def _same(expression: Expression) -> Expression:
    return expression
