"""Candidates for Y-indexed matrices: ``A M[y] - M[y] A + C[y]``, where C vanishes between two frames."""

from functools import partial

import numpy as np

from hmmident.algebra.fields import Array
from hmmident.local.subspaces.products import between, commutator, commutators, factors, outer
from hmmident.local.subspaces.rows import Rows, product, require_room
from hmmident.local.subspaces.solutions import Candidates, Solutions
from hmmident.local.subspaces.tangent import Frame, Point

_Factors = tuple[Array, Array]


def candidates(point: Point, left: Frame, right: Frame, with_basis: bool) -> Candidates:
    """The A come first, if ``with_basis``; then for each letter the C that ``left`` misses, and the rest of them."""
    field, layout, system = point.field, point.layout, point.system
    columns, rows = factors(point, left, right, False)
    basis = columns[: len(columns) * with_basis], rows
    unreached = point.complement(left)
    hidden = [(unreached, point.whole.rows), (left.dual, point.complement(right))]
    sizes = [len(first) * len(second) for first, second in (basis, *hidden * layout.letters)]
    symbol, source, target = np.unravel_index(np.flatnonzero(~layout.support), layout.shapes["joint"])
    require_room(sum(sizes), len(symbol) + len(unreached))
    conditions = field.zeros((sum(sizes), len(symbol) + len(unreached)))
    starts = np.cumsum([0, *sizes])
    if sizes[0] and len(symbol):
        onward, back = system.forward(rows)[symbol, :, target].T, system.backward(columns)[symbol, :, source].T
        conditions[: sizes[0], : len(symbol)] = _at(columns[:, source], onward) - _at(back, rows[:, target])
    for k, (first, second) in enumerate(hidden * layout.letters):
        own, part = np.flatnonzero(symbol == k // 2), slice(starts[k + 1], starts[k + 2])
        conditions[part, own] = _at(first[:, source[own]], second[:, target[own]])
        if k % 2 == 0:
            conditions[part, len(symbol) :] = np.repeat(field.eye(len(unreached)), layout.states, axis=0)
    moved = outer(product(field, basis[0], system.start[:, None]), product(field, rows, right.rows.T))
    idle = partial(commuting, point) if left is right is point.whole else None
    noise = point.noise_between(left, right)
    return Candidates(Rows(conditions, noise), moved, partial(_combined, point, basis, hidden), idle=idle)


def commuting(point: Point, fixed: bool) -> int:
    """How many of the A commute with the model. Their rows lie in K, and so do those of their commutators."""
    if not len(kernel := point.kernel):
        return 0
    if "commuting" not in point.solutions:
        coordinates = Frame(*reversed(point.frame(kernel)))
        conditions = Rows(commutators(point, point.whole, coordinates, point.whole.rows, kernel), point.noise)
        starts = outer(point.system.start[:, None], point.field.eye(len(kernel)))
        point.solutions["commuting"] = Solutions(point.field, Candidates(conditions, starts))
    return point.solutions["commuting"].count(fixed)


def _at(columns: Array, rows: Array) -> Array:
    """Some entries of every column times every row, from the factors at those entries."""
    return (columns[:, None] * rows[None]).reshape(len(columns) * len(rows), columns.shape[1])


def _combined(point: Point, basis: _Factors, hidden: list[_Factors], weights: Array) -> Array:
    field, layout, size, used = point.field, point.layout, point.layout.states, 0
    require_room(len(weights), len(layout.support))

    def next_matrices(columns: Array, rows: Array) -> Array:
        nonlocal used
        part = weights[:, used : (used := used + len(columns) * len(rows))]
        return between(field, columns.T, part.reshape(len(weights), len(columns), len(rows)), rows.T)

    changes = next_matrices(*basis).reshape(len(weights), size, size)
    parts = [
        sum((next_matrices(*pair) for pair in hidden), start=commutator(field, changes, matrix))
        for matrix in point.system.joint
    ]
    return np.concatenate(parts, axis=1)[:, layout.places]
