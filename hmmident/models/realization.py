"""Linear realizations: what a hidden Markov model is, without the demand that its numbers be probabilities."""

from functools import cached_property
from typing import Any

import numpy as np

from hmmident.algebra.fields import Array
from hmmident.errors import ModelError
from hmmident.models.keys import Labels
from hmmident.models.model import public
from hmmident.models.system import System
from hmmident.models.words import MISSING, encode
from hmmident.results import count, plain


class Realization:
    """``P(w) = initial @ joint[w1] @ ... @ joint[wn] @ final``, with entries of either sign.

    It is a model seen in other coordinates: a row x over the model's states has the coordinates ``x @ projection``,
    and coordinates c stand for the row ``c @ embedding``.
    """

    def __init__(self, system: System, rows: Array, columns: Array, symbols: Labels | None) -> None:
        self._system, self._rows, self._columns = system, rows, columns
        self.symbols = symbols
        """The letters' labels; ``None`` when they stand for emission laws."""
        self.order = len(rows)

    @cached_property
    def initial(self) -> np.ndarray:
        return public(self._system.field, self._system.start @ self._columns)

    @cached_property
    def joint(self) -> np.ndarray:
        return public(self._system.field, self._system.forward(self._rows) @ self._columns)

    @cached_property
    def final(self) -> np.ndarray:
        return public(self._system.field, self._rows @ self._system.final)

    @cached_property
    def projection(self) -> np.ndarray:
        return public(self._system.field, self._columns)

    @cached_property
    def embedding(self) -> np.ndarray:
        return public(self._system.field, self._rows)

    def probability(self, word: Any) -> Any:
        """The probability of a word, from these matrices alone."""
        if self.symbols is None:
            raise ModelError("This realization's letters stand for emission laws; ask the model for densities.")
        row = self.initial
        for letter in encode(self.symbols, len(self.symbols), word):
            row = row @ self.joint.sum(axis=0) if letter == MISSING else row @ self.joint[letter] * (letter >= 0)
        return row @ self.final

    def to_dict(self) -> dict[str, Any]:
        return {name: plain(getattr(self, name)) for name in ("order", "symbols", "initial", "joint", "final")}

    def __repr__(self) -> str:
        return f"<Realization: order {self.order}, {count(self._system.letters, 'letter')}>"
