"""R, O and the order of an exact system."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmident.algebra.echelon import Echelon
from hmmident.algebra.fields import Array
from hmmident.algebra.linear import annihilator
from hmmident.equivalence.systems.certificates import Side
from hmmident.equivalence.systems.partitions import redirected
from hmmident.equivalence.systems.residues import FAILURE_PROBABILITY, chance_of_bad_prime, images, proved_spans
from hmmident.models.system import System


class Growth(NamedTuple):
    """Dimensions by word length, from 0: of O, of R, and of R modulo the kernel."""

    observable: tuple[int, ...]
    reachable: tuple[int, ...]
    visible: tuple[int, ...]


def _growth(image: System) -> Growth:
    futures, pasts = image.observable().complete(), image.reachable().complete()
    observable, reachable = (np.cumsum([len(level.vectors) for level in span.levels]) for span in (futures, pasts))
    visible = reachable
    if observable[-1] < image.size:
        seen = np.concatenate([level.vectors for level in pasts.levels]) @ futures.echelon.rref()[0].T
        visible = np.searchsorted(Echelon(image.field, seen.shape[1]).extend(seen), reachable)
    return Growth(*(tuple(dimensions.tolist()) for dimensions in (observable, reachable, visible)))


def _length(dimensions: tuple[int, ...]) -> int:
    return dimensions.index(dimensions[-1])


def exact_frame(system: System, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows Y and columns P with ``Y @ P = I`` such that the ``Y @ M[y] @ P`` are a minimal realization."""
    identity = system.field.eye(system.size)
    sides: list[Side] = ["observable", "reachable"]
    rows, columns = identity, identity
    while sides:
        # After one side has cut the system down, the other is most often full, which one prime proves.
        for space in proved_spans(system, tuple(sides), rng):
            sides.remove(space.side)
            if len(space.pivots) < system.size:
                break
        if len(space.pivots) == system.size:
            break
        if space.side == "observable":
            rows, columns = rows[space.pivots], space.rows.T if columns is identity else columns @ space.rows.T
            system = redirected(system, space.pivots, space.rows.T) if sides else system
        else:
            rows, columns = space.rows if rows is identity else space.rows @ rows, columns[:, space.pivots]
            system = _on_reachable(system, space.rows, space.pivots) if sides else system
    return rows, columns


def _on_reachable(system: System, rows: Array, pivots: np.ndarray) -> System:
    return System(system.field, system.start[pivots], system.forward(rows)[..., pivots], None, rows @ system.final)


class ExactSpaces:
    """Dimensions and lengths come from random primes, within ``failure_probability``; bases are proved on demand."""

    tolerance = 0.0

    def __init__(self, system: System, rng: np.random.Generator) -> None:
        self.system, self.field, self._rng = system, system.field, rng
        self.gaps: dict[str, float] = {}
        self._found: list[Growth] = []
        growth = self._draw()
        # A bad prime can only lower dimensions, so one that finds them full has proved them.
        if growth.visible[-1] < system.size:
            growth = self._growth
        self.observable_dimension, self.reachable_dimension, self.order = (dimensions[-1] for dimensions in growth)

    def _draw(self) -> Growth:
        self._found.append(_growth(*next(images([self.system], self._rng))))
        longest = max(len(dimensions) for growth in self._found for dimensions in growth)
        self._chance = chance_of_bad_prime([self.system], longest)
        return self._found[-1]

    @cached_property
    def _growth(self) -> Growth:
        while self._chance ** len(self._found) > FAILURE_PROBABILITY:
            self._draw()
        return Growth(*(max(each, key=lambda d: (d[-1], d)) for each in zip(*self._found, strict=True)))

    @property
    def failure_probability(self) -> float:
        """It covers the lengths too, whose further primes are drawn when they are asked for."""
        return min(self._chance ** len(self._found), FAILURE_PROBABILITY)

    @property
    def kernel_length(self) -> int:
        return _length(self._growth.observable)

    @property
    def span_length(self) -> int:
        return _length(self._growth.reachable)

    @property
    def reachable_length(self) -> int:
        return _length(self._growth.visible)

    @cached_property
    def _futures(self) -> tuple[Array, np.ndarray]:
        if self.observable_dimension == self.system.size:
            return self.field.eye(self.system.size), np.arange(self.system.size)
        return next(proved_spans(self.system, ("observable",), self._rng))[1:]

    @property
    def observable(self) -> Array:
        return self._futures[0]

    @cached_property
    def reachable(self) -> Array:
        if self.reachable_dimension == self.system.size:
            return self.field.eye(self.system.size)
        return next(proved_spans(self.system, ("reachable",), self._rng)).rows

    @cached_property
    def kernel(self) -> Array:
        return annihilator(self.field, *self._futures)
