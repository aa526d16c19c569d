"""Sparse lists of functions of a step (symbol, state, next state): how they are read, shown and written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import RR
from hmmident.algebra.rational import QQ
from hmmident.errors import ModelError, quoted
from hmmident.local.subspaces.layout import Layout
from hmmident.local.subspaces.rows import require_room
from hmmident.models.blocks import decimal_fractions
from hmmident.models.entries import MAX_ENTRIES, is_listed, read
from hmmident.models.model import public
from hmmident.models.precision import significant_digits
from hmmident.results import count, latex

_ENTRY = re.compile(r"(\w+)\[([0-9:,]{1,60})\]")
_LONGEST_EXACT_DECIMAL = 12
_TERMS_SHOWN = 4


@dataclass(frozen=True, eq=False, repr=False)
class Functions(Sequence):
    """Functions on a model's non-zero entries, stored sparsely. An item is an array like ``joint``, or a ``Pair``."""

    layout: Layout
    field: Field
    starts: np.ndarray
    """Function ``k`` has the terms from ``starts[k]`` up to ``starts[k + 1]``."""
    coordinates: np.ndarray
    weights: Array

    @classmethod
    def indicators(cls, layout: Layout, symbols: Any, coordinates: Any) -> "Functions":
        """The indicators of some symbols, and then those of some entries."""
        groups = [np.flatnonzero(layout.symbol == symbol) for symbol in symbols]
        sizes = np.concatenate([[0, *map(len, groups)], np.ones(len(coordinates), dtype=int)])
        terms = np.concatenate([*groups, np.asarray(coordinates, dtype=int)])
        return cls(layout, QQ, np.cumsum(sizes), terms, QQ.ones(len(terms)))

    @classmethod
    def from_rows(cls, layout: Layout, field: Field, rows: Array) -> "Functions":
        kept = field.nonzero(rows) if field.exact else rows != 0
        return cls(layout, field, np.cumsum([0, *kept.sum(axis=1)]), np.nonzero(kept)[1], rows[kept])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.select(range(len(self))[index])
        return self.layout.public(self.field, self.select([range(len(self))[index]]).dense(self.field)[0])

    def __add__(self, other: "Functions") -> "Functions":
        field = other.field if self.field is QQ else self.field
        starts = np.concatenate([self.starts, other.starts[1:] + self.starts[-1]])
        weights = np.concatenate([field.array(self.weights), field.array(other.weights)])
        return Functions(self.layout, field, starts, np.concatenate([self.coordinates, other.coordinates]), weights)

    def __repr__(self) -> str:
        shown = [self.describe(k) for k in range(min(len(self), 6))] + ["..."] * (len(self) > 6)
        return f"<{count(len(self), 'function')}: {', '.join(map(ascii, shown))}>"

    @cached_property
    def owners(self) -> np.ndarray:
        """The function that each term belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def select(self, indices: Any) -> "Functions":
        """The functions at these positions."""
        indices = np.asarray(indices, dtype=int)
        sizes = self.starts[indices + 1] - self.starts[indices]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        terms = np.arange(starts[-1]) + np.repeat(self.starts[indices] - starts[:-1], sizes)
        return Functions(self.layout, self.field, starts, self.coordinates[terms], self.weights[terms])

    def dense(self, field: Field) -> Array:
        """One row of coordinates for each function."""
        require_room(len(self), self.layout.size)
        rows = field.zeros((len(self), self.layout.size))
        rows[self.owners, self.coordinates] = field.array(self.weights)
        return rows

    @cached_property
    def _values(self) -> list[Any]:
        return public(self.field, self.weights).tolist()

    def _terms(self, index: int) -> Iterator[tuple[int, Any]]:
        terms = slice(*self.starts[range(len(self))[index] :][:2])
        return zip(self.coordinates[terms].tolist(), self._values[terms], strict=True)

    @cached_property
    def symbols(self) -> dict[int, int]:
        """For each function that is the indicator of a symbol, that symbol."""
        layout, sizes = self.layout, np.diff(self.starts)
        own = layout.symbol[self.coordinates]
        first = np.append(own, -1)[self.starts[:-1]]
        odd = np.bincount(self.owners, (own != first[self.owners]) | (self.weights != 1), len(self))
        whole = np.bincount(layout.symbol + 1, minlength=layout.letters + 1)[first + 1] == sizes
        return {k: int(first[k]) for k in np.flatnonzero((first >= 0) & (sizes > 0) & (odd == 0) & whole).tolist()}

    def describe(self, index: int) -> str:
        """A function in words; ``[event]`` is 1 on the steps of that event."""
        if index in self.symbols:
            return f"[symbol {self.layout.symbol_labels[self.symbols[index]]}]"
        terms = [f"{_factor(weight)}[{self.layout.event(place)}]" for place, weight in self._terms(index)]
        if len(terms) > _TERMS_SHOWN:
            terms[_TERMS_SHOWN - 1 :] = [f"{len(terms) - _TERMS_SHOWN + 1} more terms"]
        return " + ".join(terms).replace("+ -", "- ") or "0"

    def to_sympy(self) -> list[Any]:
        """Sums of Kronecker deltas in the symbol ``y``, the state ``i`` and the next state ``j``, counted from 0."""
        import sympy

        layout, letters = self.layout, sympy.symbols("y i j", integer=True)

        def delta(*values: int) -> Any:
            pairs = zip(letters, values, strict=False)
            return sympy.Mul(*(sympy.KroneckerDelta(letter, int(value)) for letter, value in pairs if value >= 0))

        def total(index: int) -> Any:
            terms = self._terms(index)
            return sympy.Add(*(delta(layout.symbol[k], layout.source[k], layout.target[k]) * w for k, w in terms))

        return [delta(self.symbols[k]) if k in self.symbols else total(k) for k in range(len(self))]

    def to_latex(self) -> list[str]:
        """``to_sympy`` in LaTeX."""
        return [latex(expression) for expression in self.to_sympy()]

    def to_list(self) -> list[dict[str, Any]]:
        """The functions as they stand in a file: weights by entry name."""
        whole = "emission[:,{}]" if self.layout.independent else "joint[{},:,:]"
        return [
            {whole.format(self.symbols[k]): 1}
            if k in self.symbols
            else {self.layout.name(place): _written(weight) for place, weight in self._terms(k)}
            for k in range(len(self))
        ]


def _factor(weight: Any) -> str:
    if weight in (1, -1):
        return "-" * (weight == -1)
    if isinstance(weight, float):
        return f"{weight:.4g} "
    return f"{weight} " if isinstance(weight, Fraction) else f"({weight}) "


def _written(weight: Any) -> Any:
    if isinstance(weight, float):
        return weight
    return int(weight) if getattr(weight, "denominator", None) == 1 else str(weight)


def read_functions(layout: Layout, field: Field, items: Any, what: str, *, on_support: bool = False) -> Functions:
    """Users' functions, for a model over ``field``. Values at zero entries are ignored, or refused ``on_support``."""
    if isinstance(items, Functions):
        same = items.layout.shapes == layout.shapes and (items.layout.support == layout.support).all()
        if same and items.field in (QQ, RR, field):
            return Functions(layout, items.field, items.starts, items.coordinates, items.weights)
        items = items.to_list()
    if not is_listed(items):
        raise ModelError(f"The {what} must be a list.")
    owners, places, values, terms = [np.zeros(0, dtype=int)], [np.zeros(0, dtype=int)], [], 0
    for index, item in enumerate(items):
        for where, weights in _terms(layout, item, what):
            if (terms := terms + len(where)) > MAX_ENTRIES:
                raise ModelError(f"The {what} have more than {MAX_ENTRIES:,} terms, which is the limit.")
            owners.append(np.full(len(where), index))
            places.append(where)
            values.extend(weights)
    field, weights = _weights(field, values, what)
    owner, place = np.concatenate(owners), np.concatenate(places)
    nonzero = field.nonzero(weights) if field.exact else weights != 0
    if on_support and (nonzero & (place < 0)).any():
        raise ModelError(f"The {what} moves an entry that is zero in the model. Zeros are structural here.")
    kept = np.flatnonzero(nonzero & (place >= 0))
    if len(np.unique(owner[kept] * layout.size + place[kept])) < len(kept):
        raise ModelError(f"An entry stands twice in one function of the {what}. Give it once, with the sum.")
    starts = np.concatenate([[0], np.cumsum(np.bincount(owner[kept], minlength=len(items)))])
    return Functions(layout, field, starts, place[kept], weights[kept])


def _terms(layout: Layout, item: Any, what: str) -> Iterator[tuple[np.ndarray, list[Any]]]:
    if not isinstance(item, Mapping):
        if layout.independent and not (is_listed(item) and len(item) == 2):
            raise ModelError(f"For an HMM, a function of the {what} is a pair: (transition part, emission part).")
        item = dict(zip(layout.shapes, item if layout.independent else [item], strict=True))
    for key, value in item.items():
        if key not in layout.shapes:
            places = _named_entries(layout, key)
            yield places, [value] * len(places)
            continue
        try:
            array = np.asarray(value, dtype=None if isinstance(value, np.ndarray) else object)
        except ValueError:
            array = np.zeros(0)
        if array.shape != layout.shapes[key]:
            raise ModelError(f"In the {what}, a function of {key} needs its shape {layout.shapes[key]}.")
        kept = np.asarray(array != 0, dtype=bool)
        yield layout.coordinates[key][kept], array[kept].tolist()


def _named_entries(layout: Layout, key: Any) -> np.ndarray:
    match = _ENTRY.fullmatch(str(key).replace(" ", ""))
    shape, parts = (layout.shapes.get(match[1], ()), match[2].split(",")) if match else ((), [""])
    pairs = zip(parts, shape, strict=False)
    if not match or len(parts) != len(shape) or not all(p == ":" or (p.isdigit() and int(p) < n) for p, n in pairs):
        raise ModelError(
            f"{quoted(key)} is no entry of the model. Write one like {layout.name(0)}, with : for every index."
        )
    return np.ravel(layout.coordinates[match[1]][tuple(slice(None) if p == ":" else int(p) for p in parts)])


def _weights(field: Field, values: list[Any], what: str) -> tuple[Field, Array]:
    """The weights over the rationals, as floats if they were rounded, or over ``field`` if they hold its names."""
    if not values:
        return QQ, QQ.zeros(0)
    written = read(f"the weights of the {what}", "real", np.fromiter(values, dtype=object, count=len(values)), 1)
    known = {name for node in getattr(field, "generators", ()) for name in node.names}
    if written.stars or any(
        not set(entry.names) <= known or not entry.is_rational for entry in written.expressions.values()
    ):
        raise ModelError(f"The weights of the {what} must be numbers, or rational in parameters that have no value.")
    numbers = QQ.zeros(len(values)) if written.fractions is None else written.fractions
    if written.decimals is not None:
        if not known and (significant_digits(written.decimals) > _LONGEST_EXACT_DECIMAL).any():
            return RR, numbers.floats() + written.decimals
        numbers = numbers + decimal_fractions(written.decimals)
    if not written.expressions:
        return QQ, numbers
    weights = field.array(numbers)
    weights[list(written.expressions)] = field.array(list(written.expressions.values()))
    return field, weights
