"""The linear system behind a model: a start, a matrix for each letter, and a final column."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hmmident.algebra.chains import closed_classes, reachable, stationary_law
from hmmident.algebra.fields import Array, Field
from hmmident.algebra.products import product_of
from hmmident.algebra.span import InvariantSpan

EVERY = slice(None)


@dataclass(frozen=True, eq=False)
class System:
    """``P(w) = start @ M[w1] @ ... @ M[wn] @ final``, with arrays over ``field``.

    With ``emission``, ``matrices`` is the one transition matrix and ``M[y] = diag(emission[:, y]) @ matrices`` is
    never formed. Without, ``matrices`` is the stack ``M``.
    """

    field: Field
    initial: Array | None
    """``None`` for the stationary law, which is costly in exact arithmetic and so found on demand, as ``start``."""
    matrices: Array
    emission: Array | None
    final: Array

    @property
    def size(self) -> int:
        return self.matrices.shape[-1]

    @property
    def letters(self) -> int:
        return len(self.matrices) if self.emission is None else self.emission.shape[1]

    @cached_property
    def start(self) -> Array:
        return stationary_law(self.transition, self.field) if self.initial is None else self.initial

    @cached_property
    def transition(self) -> Array:
        """The sum of the letters' matrices."""
        return self.matrices.sum(axis=0) if self.emission is None else self.matrices

    @cached_property
    def joint(self) -> Array:
        return self.matrices if self.emission is None else self.emission.T[:, :, None] * self.matrices

    def forward(self, rows: Array, letters: slice | list[int] = EVERY) -> Array:
        """``rows @ M[y]`` for each letter, stacked."""
        if self.emission is None:
            return rows @ self.matrices[letters]
        weighted = self.emission.T[letters][:, None, :] * rows
        return (weighted.reshape(-1, self.size) @ self.matrices).reshape(weighted.shape)

    def backward(self, rows: Array, letters: slice | list[int] = EVERY) -> Array:
        """``(M[y] @ rows.T).T`` for each letter, stacked."""
        if self.emission is None:
            return (self.matrices[letters] @ rows.T).swapaxes(1, 2)
        return self.emission.T[letters][:, None, :] * (self.matrices @ rows.T).T

    def reachable(self) -> InvariantSpan:
        """R, the span of the rows ``start @ M[w]``. Exact fields only."""
        return InvariantSpan(self.field, self.start[None], self.forward, self.letters)

    def observable(self) -> InvariantSpan:
        """O, the span of the columns ``M[w] @ final``, as rows. Exact fields only."""
        return InvariantSpan(self.field, self.final[None], self.backward, self.letters)

    def future(self, word: Iterable[int]) -> Array:
        """The column ``M[w] @ final``."""
        column = self.final[None]
        for letter in reversed(list(word)):
            column = self.backward(column, [letter])[0]
        return column[0]

    def probability(self, word: Sequence[int]) -> Array:
        """``start @ M[w] @ final``, as an array of one number."""
        if self.emission is None:
            factors = {letter: [self.matrices[letter]] for letter in set(word)}
        else:
            factors = {letter: [self.emission[:, letter], self.matrices] for letter in set(word)}
        return product_of(self.start, [factor for letter in word for factor in factors[letter]], self.final)

    def to(self, field: Field) -> "System":
        arrays = (self.initial, self.matrices, self.emission, self.final)
        return System(field, *(None if array is None else field.array(array) for array in arrays))

    def with_letters(self, letters: Iterable[int]) -> "System":
        """The system on these letters in this order; one outside its range is never emitted."""
        order = [letter if letter < self.letters else -1 for letter in letters]
        if order == list(range(self.letters)):
            return self
        if self.emission is None:
            return replace(self, matrices=np.concatenate([self.matrices, self.matrices[:1] * 0])[order])
        return replace(self, emission=np.concatenate([self.emission, self.emission[:, :1] * 0], axis=1)[:, order])

    def restricted(self, states: np.ndarray) -> "System":
        """The system on a set of states that the chain never leaves and that holds the start."""
        if len(states) == self.size and (states == np.arange(self.size)).all():
            return self
        initial, emission = (None if array is None else array[states] for array in (self.initial, self.emission))
        return System(self.field, initial, self.matrices[..., states, :][..., states], emission, self.final[states])

    def visited(self) -> np.ndarray:
        """The states that the chain can be in."""
        if self.pattern.all():
            return np.arange(self.size)
        if self.initial is None:
            return closed_classes(self.pattern)[0]
        return np.flatnonzero(reachable(self.pattern, np.asarray(self.initial != 0, dtype=bool)))

    @cached_property
    def pattern(self) -> np.ndarray:
        """Which states lead to which in one step."""
        support = np.asarray(self.matrices != 0, dtype=bool)
        return np.asarray(support.any(axis=0)) if self.emission is None else support
