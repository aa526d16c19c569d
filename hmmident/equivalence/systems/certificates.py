"""Checking evidence with plain matrix products. Nothing here searches."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import EPSILON
from hmmident.equivalence.systems.measured import Measured
from hmmident.models.system import System

Side = Literal["observable", "reachable"]

_BATCH_ENTRIES = 1 << 19


class Subspace(NamedTuple):
    """Rows that span O or R. Exact ones are the identity on the columns ``pivots``; floating ones are orthonormal."""

    side: Side
    rows: Array
    pivots: np.ndarray


class DirectSum:
    """Two systems on the same letters, run side by side."""

    def __init__(self, first: System, second: System) -> None:
        self.first, self.second = first, second
        self.field, self.letters, self.size = first.field, first.letters, first.size + second.size
        self.final = np.concatenate([first.final, second.final])

    @cached_property
    def start(self) -> Array:
        return np.concatenate([self.first.start, self.second.start])

    def halves(self, rows: Array) -> tuple[Array, Array]:
        return rows[..., : self.first.size], rows[..., self.first.size :]

    def forward(self, rows: Array, letters: slice) -> Array:
        left, right = self.halves(rows)
        return np.concatenate([self.first.forward(left, letters), self.second.forward(right, letters)], axis=-1)

    def backward(self, rows: Array, letters: slice) -> Array:
        left, right = self.halves(rows)
        return np.concatenate([self.first.backward(left, letters), self.second.backward(right, letters)], axis=-1)

    def sides(self, side: Side, rows: Array) -> tuple[Array, Array]:
        """The probabilities that each of the two systems makes of columns of O, or of rows of R."""
        left, right = self.halves(rows)
        if side == "observable":
            return left @ self.first.start, right @ self.second.start
        return left @ self.first.final, right @ self.second.final


def _must_hold(system: System | DirectSum, space: Subspace) -> Iterator[Array]:
    """In batches: the images of the subspace under each letter, and then the final column or the start."""
    act = system.backward if space.side == "observable" else system.forward
    height = max(1, _BATCH_ENTRIES // system.size)
    width = max(1, _BATCH_ENTRIES // space.rows.size)
    for top in range(0, len(space.rows), height):
        for first in range(0, system.letters, width):
            yield act(space.rows[top : top + height], slice(first, first + width)).reshape(-1, system.size)
    yield (system.final if space.side == "observable" else system.start)[None]


def is_invariant(system: System | DirectSum, space: Subspace) -> bool:
    """Whether an exact subspace contains O, or R."""
    free = np.delete(np.arange(system.size), space.pivots)
    tail = space.rows[:, free]
    return _is_identity(system.field, space.rows[:, space.pivots]) and all(
        np.all(rows[:, free] == rows[:, space.pivots] @ tail) for rows in _must_hold(system, space)
    )


def _is_identity(field: Field, matrix: Array) -> bool:
    return bool(np.all(matrix == field.eye(len(matrix))))


def is_balanced(pair: DirectSum, space: Subspace) -> bool:
    """Whether the two systems agree on an invariant subspace of their sum, and hence on every word."""
    stationary = pair.first.initial is None and pair.second.initial is None
    if stationary and space.side == "observable" and space.pivots.max() < pair.first.size:
        # With all pivots among the first system's states, the transition matrix acts on the subspace as on a part of
        # that system, where its eigenvalue 1 is simple. Both stationary laws are then that one fixed row: neither of
        # them, with its very long fractions, is needed.
        return True
    left, right = pair.sides(space.side, space.rows)
    return bool(np.all(left == right))


def float_residual(pair: DirectSum, space: Subspace) -> float:
    """How far orthonormal rows are from proving that two floating-point systems are equivalent."""
    rows = space.rows
    misses = [images - images @ rows.T @ rows for images in _must_hold(pair, space)]
    misses += [np.subtract(*pair.sides(space.side, rows)), rows @ rows.T - np.eye(len(rows))]
    return max(float(np.abs(miss).max()) for miss in misses)


def explained_residual(first: Measured, second: Measured) -> float:
    """The largest residual that the errors of the entries, and rounding, account for."""
    parts = [
        part for each in (first, second) for part in (each.errors.transition, each.errors.emission, each.start_error)
    ]
    errors = sum(float(np.linalg.norm(part)) for part in parts if part is not None)
    return 8 * (errors + EPSILON * (first.system.size + second.system.size))
