"""The coordinates of the tangent space: one for each entry of the model that is not zero."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.chains import closed_classes
from hmmident.algebra.fields import Array, Field
from hmmident.models.hmm import Homogeneous
from hmmident.models.model import public


class Pair(NamedTuple):
    """A function on an ``HMM``'s entries. It stands for ``transition[i, j] + emission[i, y]`` (section 7.2)."""

    transition: np.ndarray
    emission: np.ndarray


class Layout:
    """The non-zero entries of ``joint``, or of ``transition`` and then ``emission``, in their flat order."""

    def __init__(self, model: Homogeneous) -> None:
        blocks = tuple(model.at().steps[0].blocks)
        self.shapes = {block.name: block.shape for block in blocks}
        self.independent = "emission" in self.shapes
        self.state_labels, self.symbol_labels = model.state_labels, model.symbol_labels
        self.states, self.letters = model.size, len(self.symbol_labels)
        self._pattern = model.at().pattern
        self.support = np.concatenate([block.support.ravel() for block in blocks])
        self.places = np.flatnonzero(self.support)
        self.size, self.full = len(self.places), bool(self.support.all())
        self.symbol, self.source, self.target = self._indices()
        self.moves = self.target >= 0
        self.row = np.where(self.moves, self.source, self.states + self.source)
        self.rows = self.states * len(blocks)
        """The number of rows that sum to 1; ``row`` says in which one each coordinate lies."""

    def _indices(self) -> tuple[np.ndarray, ...]:
        """Each coordinate's symbol, state and next state; -1 where it has none."""
        if not self.independent:
            return np.unravel_index(self.places, self.shapes["joint"])
        moves = self.places < self.states**2
        source, target = np.divmod(self.places, self.states)
        emitter, symbol = np.divmod(self.places - self.states**2, self.letters)
        return np.where(moves, -1, symbol), np.where(moves, source, emitter), np.where(moves, target, -1)

    @cached_property
    def coordinates(self) -> dict[str, np.ndarray]:
        """For each block, the coordinate of every entry; -1 at the zeros."""
        return self.split(np.where(self.support, np.cumsum(self.support) - 1, -1))

    @cached_property
    def ergodic(self) -> bool:
        """Whether the chain has one closed class."""
        return self.full or len(closed_classes(self._pattern)) == 1

    @cached_property
    def last_in_row(self) -> np.ndarray:
        last = np.zeros(self.rows, dtype=int)
        np.maximum.at(last, self.row, np.arange(self.size))
        return last

    @cached_property
    def row_indicators(self) -> np.ndarray:
        return (self.row == np.arange(self.rows)[:, None]).astype(np.int64)

    @cached_property
    def symbol_indicators(self) -> np.ndarray:
        return (self.symbol == np.arange(self.letters)[:, None]).astype(np.int64)

    @cached_property
    def shifts(self) -> np.ndarray:
        """The pairs that stand for the zero function: a constant moved from a state's transitions to its emissions."""
        indicators = self.row_indicators
        return indicators[self.states :] - indicators[: self.states] if self.independent else indicators[:0]

    def coboundaries(self, potentials: np.ndarray) -> np.ndarray:
        """The constant 1, and the functions ``f(j) - f(i)`` for the rows ``f`` of ``potentials``."""
        differences = potentials[:, self.target] - potentials[:, self.source]
        return np.concatenate([np.ones((1, self.size), dtype=np.int64), differences]) * self.moves

    def gather(self, *blocks: Array) -> Array:
        """The coordinates of one array for each block."""
        return np.concatenate([block.ravel() for block in blocks])[self.places]

    def split(self, flat: Array) -> dict[str, Array]:
        """The blocks that lie one after the other along the last axis."""
        parts, first = {}, 0
        for name, shape in self.shapes.items():
            last = first + int(np.prod(shape))
            parts[name], first = flat[..., first:last].reshape((*flat.shape[:-1], *shape)), last
        return parts

    def scatter(self, field: Field, vectors: Array) -> dict[str, Array]:
        """The blocks of a vector of coordinates, or of a stack of them."""
        flat = field.zeros((*vectors.shape[:-1], len(self.support)))
        flat[..., self.places] = vectors
        return self.split(flat)

    def public(self, field: Field, vector: Array) -> Any:
        """A vector as users get it: an array like ``joint``, or a ``Pair``."""
        parts = [public(field, part) for part in self.scatter(field, vector).values()]
        return Pair(*parts) if self.independent else parts[0]

    def name(self, coordinate: int) -> str:
        """The entry's name, such as ``transition[0,1]``."""
        symbol, source, target = self.symbol[coordinate], self.source[coordinate], self.target[coordinate]
        if not self.independent:
            return f"joint[{symbol},{source},{target}]"
        return f"transition[{source},{target}]" if symbol < 0 else f"emission[{source},{symbol}]"

    def event(self, coordinate: int) -> str:
        """The step that the entry is the probability of, in the model's labels."""
        symbol, source, target = self.symbol[coordinate], self.source[coordinate], self.target[coordinate]
        move = "" if target < 0 else f" -> {self.state_labels[target]}"
        emission = "" if symbol < 0 else f" emits {self.symbol_labels[symbol]}"
        return f"{self.state_labels[source]}{move}{emission}"
