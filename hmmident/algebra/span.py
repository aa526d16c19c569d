"""The smallest invariant span of a vector: the one routine behind every exact order, kernel and verdict."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hmmident.algebra.echelon import Echelon
from hmmident.algebra.fields import Array, Field

Action = Callable[[Array, slice], Array]
"""Maps rows of shape (n, d) and a range of letters to their images, of shape (letters, n, d)."""

_BATCH_ENTRIES = 1 << 21


class Level(NamedTuple):
    """The vectors that words of one length add: each is the image of a vector of the level before under a letter."""

    vectors: Array
    letters: np.ndarray
    parents: np.ndarray


class InvariantSpan:
    """The span of ``start``'s rows and their images under all words, grown a word length at a time.

    Iterating yields each ``Level`` as it is found, so a caller may stop early; ``complete`` runs to the end.
    It takes O(letters * d^3) field operations.
    """

    def __init__(self, field: Field, start: Array, act: Action, letters: int) -> None:
        self.echelon = Echelon(field, start.shape[1])
        self._act, self._letters = act, letters
        chosen = self.echelon.extend(start)
        self.levels = [Level(start[chosen], chosen[:0], chosen[:0])]

    def __iter__(self) -> Iterator[Level]:
        yield from tuple(self.levels)
        while (level := self._next_level()) is not None:
            self.levels.append(level)
            yield level

    def _next_level(self) -> Level | None:
        frontier = self.levels[-1].vectors
        if not len(frontier):
            return None
        batch = max(1, _BATCH_ENTRIES // frontier.size)
        vectors, places = [], []
        for first in range(0, self._letters, batch):
            if not len(self.echelon.free):
                break
            images = self._act(frontier, slice(first, first + batch)).reshape(-1, frontier.shape[1])
            chosen = self.echelon.extend(images)
            vectors.append(images[chosen])
            places.append(first * len(frontier) + chosen)
        if not sum(map(len, places)):
            return None
        return Level(np.concatenate(vectors), *np.divmod(np.concatenate(places), len(frontier)))

    def complete(self) -> "InvariantSpan":
        for _ in self:
            pass
        return self

    @property
    def length(self) -> int:
        """The length of the longest word that was needed."""
        return len(self.levels) - 1

    def word(self, length: int, index: int) -> list[int]:
        """The letters that made vector ``index`` of level ``length``, the last one applied first."""
        letters = []
        for level in self.levels[length:0:-1]:
            letters.append(int(level.letters[index]))
            index = level.parents[index]
        return letters
