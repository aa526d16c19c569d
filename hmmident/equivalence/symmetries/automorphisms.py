"""The group of permutations of states that preserve a coloured table of entries, by a chain of stabilizers.

The order is the product of the orbits' sizes along the chain, so a group of d! elements costs d searches.
Each search singles out states and refines the others' marks. networkx's matchers cannot be stopped on time, and
stall on a ring of 12 states with tied probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from hmmident.algebra.budget import Budget

_ODD = np.uint64(0x9E3779B97F4A7C15)


def _mixed(*parts: Any) -> np.ndarray:
    """A hash of each position of integer arrays. A collision can slow the search, but not change its result."""
    mixed = np.zeros(1, dtype=np.uint64)
    for part in parts:
        mixed = (mixed ^ np.asarray(part).astype(np.uint64)) * _ODD + _ODD
        mixed = (mixed ^ mixed >> np.uint64(29)) * _ODD
    return mixed ^ mixed >> np.uint64(32)


def _sums(groups: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros(size, dtype=np.uint64)
    np.add.at(sums, groups, values)
    return sums


@dataclass(frozen=True, eq=False)
class Cells:
    """Entries, each of a ``kind`` and from one state to another, or to the same. All fields are integer arrays.

    A permutation must keep each state's layer and each cell's kind and colour, and take ties to ties.
    """

    layers: np.ndarray
    kinds: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    colours: np.ndarray
    ties: np.ndarray
    """Cells with the same number here are tied."""

    def _keys(self, permutation: np.ndarray) -> np.ndarray:
        size = len(self.layers)
        return (self.kinds * size + permutation[self.sources]) * size + permutation[self.targets]

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self._keys(np.arange(len(self.layers)))
        return np.sort(keys), np.argsort(keys)

    def image(self, permutation: np.ndarray) -> np.ndarray | None:
        """Where a permutation of the states takes each cell, if it preserves the table."""
        (known, order), keys = self._index, self._keys(permutation)
        places = known.searchsorted(keys).clip(max=len(known) - 1)
        image, ties = order[places], np.zeros_like(self.ties)
        ties[self.ties] = self.ties[image]
        checks = known[places] == keys, self.colours[image] == self.colours, ties[self.ties] == self.ties[image]
        return image if np.all(checks) and np.all(self.layers[permutation] == self.layers) else None

    def refined(self, marks: np.ndarray, budget: Budget) -> np.ndarray:
        """Marks that tell states apart as far as their surroundings do."""
        size, classes = len(marks), 0
        while classes < (classes := len(np.unique(marks))) < size:
            budget.check()
            cells = _mixed(self.kinds, self.colours, marks[self.sources], marks[self.targets])
            cells = _mixed(cells, _sums(self.ties, cells, len(cells))[self.ties])
            marks = _mixed(marks, _sums(self.sources, cells, size), _sums(self.targets, cells, size))
        return marks


class Group:
    """The permutations that preserve ``cells`` and pass ``accept``.

    That is given a permutation's image of the cells, and the cells to judge it by: all, or those that a part of the
    search has settled. Until ``search`` has ended, ``order`` is a lower bound.
    """

    def __init__(self, cells: Cells, accept: Callable[[np.ndarray, np.ndarray], bool], budget: Budget) -> None:
        self.order, self.complete = 1, False
        self.generators: list[np.ndarray] = []
        self._cells, self._accept, self._budget = cells, accept, budget

    def search(self) -> None:
        marks, chain = self._cells.refined(_mixed(self._cells.layers), self._budget), []
        while not (settled := _is_single(marks)).all():
            chain.append((marks, state := int(settled.argmin())))
            marks = self._singled(marks, state)
        orbits = nx.utils.UnionFind()
        for earlier, state in reversed(chain):
            self._budget.step(f"{len(self.generators)} generators found")
            alike = np.flatnonzero(earlier == earlier[state]).tolist()
            stabilizer = self.order
            for other in alike:
                if orbits[other] != orbits[state] and self._add(marks, self._singled(earlier, other)):
                    for pair in enumerate(self.generators[-1].tolist()):
                        orbits.union(*pair)
                    self.order = stabilizer * sum(orbits[k] == orbits[state] for k in alike)
            marks = earlier
        self.complete = True

    def _singled(self, marks: np.ndarray, state: int) -> np.ndarray:
        return self._cells.refined(_mixed(marks, np.arange(len(marks)) == state), self._budget)

    def _add(self, marks: np.ndarray, others: np.ndarray) -> bool:
        """Look for a member that takes each state to one whose mark in ``others`` is its own in ``marks``."""
        self._budget.check()
        if not np.array_equal(np.sort(marks), np.sort(others)):
            return False
        # Matching like states in their order succeeds at once wherever they are interchangeable.
        permutation = np.argsort(others, kind="stable")[np.argsort(np.argsort(marks, kind="stable"))]
        image, settled = self._cells.image(permutation), _is_single(marks)
        if image is not None and self._accept(image, np.arange(len(image))):
            self.generators.append(permutation)
            return True
        among = np.flatnonzero(settled[self._cells.sources] & settled[self._cells.targets])
        if settled.all() or (image is not None and not self._accept(image, among)):
            return False
        finer = self._singled(marks, state := int(settled.argmin()))
        return any(self._add(finer, self._singled(others, k)) for k in np.flatnonzero(others == marks[state]).tolist())


def _is_single(marks: np.ndarray) -> np.ndarray:
    _, classes, sizes = np.unique(marks, return_inverse=True, return_counts=True)
    return sizes[classes] == 1
