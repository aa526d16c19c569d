"""A model's entries as functions of its parameters, with their sparse Jacobian, in any arithmetic."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hmmident.algebra.expressions import FLOATS, Arithmetic, Expression
from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import RR
from hmmident.models.blocks import Block
from hmmident.models.model import Model


class Parametrization:
    """The entries of all blocks in one flat vector, block after block, as a function of the vector of ``names``.

    A point is a sequence of scalars that have Python's operators, and ``arithmetic`` makes constants of their type.

    >>> from hmmident.models import HMM
    >>> entries = Parametrization(HMM([[1]], [["p^2", "*"]]))
    >>> entries.evaluate([0.5]).tolist(), [part.tolist() for part in entries.jacobian([0.5])]
    ([1.0, 0.25, 0.75], [[1, 2], [0, 0], [1.0, -1.0]])
    """

    def __init__(self, model: Model) -> None:
        self.model, self.names = model, model.parameters
        ends = np.cumsum([0, *(block.numbers.size for block in model.blocks)]).tolist()
        self.size: int = ends[-1]
        self.slices = {block.name: slice(*ends[k : k + 2]) for k, block in enumerate(model.blocks)}
        self.expressions: dict[int, Expression] = {
            first + place: entry
            for block, first in zip(model.blocks, ends, strict=False)
            for place, entry in block.expressions.items()
        }
        self._fixed: dict[bool, Array] = {}

    def part(self, entries: Array, block: Block) -> Array:
        """The share of ``block`` in the last axis of ``entries``, in the block's shape."""
        return entries[..., self.slices[block.name]].reshape((*entries.shape[:-1], *block.shape))

    @cached_property
    def _entries(self) -> tuple[list[Expression], np.ndarray]:
        return _distinct(list(self.expressions.values()))

    @cached_property
    def _derivatives(self) -> tuple[np.ndarray, np.ndarray, list[Expression], np.ndarray]:
        column = {key: k for k, key in enumerate(self.names)}
        distinct, which = self._entries
        gradients = [entry.gradient() for entry in distinct]
        terms = [
            (row, column[key], derivative)
            for row, k in zip(self.expressions, which.tolist(), strict=True)
            for key, derivative in gradients[k].items()
        ]
        rows, columns = (np.array([term[axis] for term in terms], dtype=int) for axis in (0, 1))
        return rows, columns, *_distinct([term[2] for term in terms])

    def _values(
        self, expressions: list[Expression], point: Sequence[Any], field: Field, arithmetic: Arithmetic
    ) -> Array:
        values = dict(zip(self.names, point.tolist() if isinstance(point, np.ndarray) else point, strict=True))
        return field.array([entry.evaluate(values, arithmetic) for entry in expressions])

    def evaluate(self, point: Sequence[Any], field: Field = RR, arithmetic: Arithmetic = FLOATS) -> Array:
        if field.exact not in self._fixed:
            parts = [block.rational if field.exact else RR.array(block.numbers) for block in self.model.blocks]
            self._fixed[field.exact] = np.concatenate([part.ravel() for part in parts])
        entries, (distinct, which) = field.array(self._fixed[field.exact]).copy(), self._entries
        entries[list(self.expressions)] = self._values(distinct, point, field, arithmetic)[which]
        return entries

    def jacobian(
        self, point: Sequence[Any], field: Field = RR, arithmetic: Arithmetic = FLOATS
    ) -> tuple[np.ndarray, np.ndarray, Array]:
        """The non-zero derivatives, as the entry's index, the parameter's index and the value of each."""
        rows, columns, distinct, which = self._derivatives
        return rows, columns, self._values(distinct, point, field, arithmetic)[which]


def _distinct(expressions: list[Expression]) -> tuple[list[Expression], np.ndarray]:
    index: dict[Expression, int] = {}
    which = np.array([index.setdefault(entry, len(index)) for entry in expressions], dtype=int)
    return list(index), which
