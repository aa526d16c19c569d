"""What the cells of a data file mean for a model: symbols, numbers or missing values."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from hmmident.errors import ModelError, quoted, suggestion
from hmmident.io.tables import doubtful_thousands, folded, number, whole
from hmmident.models import Model
from hmmident.results import listing

MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", "-"])

_LIKE_A_NUMBER = re.compile(r"[-+(<>~.,]*\d|#\S|[-+]?inf$", re.IGNORECASE)
_TRUTH = {"false": 0, "true": 1}


class BadCell(Exception):
    """The cell at ``position`` is no observation. The reader adds the line."""

    def __init__(self, position: int, reason: str) -> None:
        super().__init__(reason)
        self.position = position


def check_thousands(cells: Sequence[str], separator: str) -> None:
    if (position := doubtful_thousands(cells, separator)) is not None:
        cell = cells[position]
        readings = f"{number(cell):g} or {cell[:-4]}{cell[-3:]}"
        raise BadCell(
            position, f"{quoted(cell)} could be {readings}. Write decimal points and no thousands separators."
        )


class Observations:
    """The kind of observation that a model emits."""

    def __init__(self, model: Model) -> None:
        kinds = {chain.steps[0].laws[0].coordinates if chain.has_laws else () for chain in model.cohorts}
        if len(kinds) > 1:
            raise ModelError("The cohorts emit different kinds of observation, so one file cannot hold their data.")
        self.coordinates: tuple[str, ...] = kinds.pop()
        """Empty for symbols."""
        self.width = len(self.coordinates) or 1
        self.symbols = {str(label): label for chain in model.cohorts for label in chain.symbol_labels}
        alike = Counter(map(folded, self.symbols))
        self._folded = {key: label for text, label in self.symbols.items() if alike[key := folded(text)] == 1}
        self.lengths = {chain.length for chain in model.cohorts}

    def value(self, cell: str, channel: int = 0) -> Any:
        """A label or ``None``; with emission laws, a float or NaN."""
        return self._number(cell, self.coordinates[channel]) if self.coordinates else self._symbol(cell)

    def _symbol(self, cell: str) -> Any:
        if cell in self.symbols:
            return self.symbols[cell]
        if (text := folded(cell)) in self._folded:
            return self._folded[text]
        if (value := _TRUTH.get(text, whole(cell))) is not None and str(value) in self.symbols:
            return self.symbols[str(value)]
        if text in MISSING:
            return None
        raise BadCell(0, f"{quoted(cell)} is not a symbol of the model.")

    def _hint(self, cell: str) -> str:
        if not self.symbols:
            return ""
        if whole(cell) == len(self.symbols) and list(self.symbols.values()) == list(range(len(self.symbols))):
            return f" Its symbols count from 0; if the data count from 1, give the model the symbols 1 to {cell}."
        return suggestion(cell, self.symbols) or f" Its symbols are {listing(map(quoted, self.symbols), 8)}."

    def _number(self, cell: str, coordinate: str) -> float:
        if (text := cell.casefold()) in MISSING:
            return math.nan
        if not math.isfinite(value := _TRUTH.get(text, number(cell))):
            raise BadCell(0, f"{quoted(cell)} is not a number. Write numbers plainly, and NA for a missing one.")
        if coordinate == "count" and (value < 0 or value % 1):
            raise BadCell(0, f"{quoted(cell)} is not a count: a whole number from 0.")
        return value

    def column(self, cells: Sequence[str], separator: str, channel: int = 0) -> Any:
        """The values of many cells: a list of labels, or an array of floats."""
        if self.coordinates:
            check_thousands(cells, separator)
        if self.coordinates and self.coordinates[channel] == "real":
            with suppress(ValueError):
                if not np.isinf(floats := np.array(cells, dtype=float)).any():
                    return floats
        known = dict.fromkeys(cells)
        for cell in known:
            try:
                known[cell] = self.value(cell, channel)
            except BadCell as error:
                raise BadCell(cells.index(cell), f"{error}{self._hint(cell)}") from None
        values = list(map(known.__getitem__, cells))
        return np.array(values, dtype=float) if self.coordinates else values

    def is_label(self, cell: str) -> bool:
        return cell in self.symbols or folded(cell) in self._folded

    def is_one(self, cell: str) -> bool:
        """Whether the cell is an observation, or a missing one."""
        try:
            self._number(cell, "real") if self.coordinates else self._symbol(cell)
        except BadCell:
            return False
        return True

    def is_run(self, cell: str) -> bool:
        """Whether the cell is several symbols of one character each, such as ``0110`` or ``ACGT``."""
        spelled = len(cell) > 1 and set(map(len, self.symbols)) == {1}
        return spelled and not self.is_one(cell) and all(self.is_one(letter) for letter in set(cell))

    def is_data(self, cell: str) -> bool:
        """Whether the cell is an observation, a run of them, or a likely slip for one."""
        if _LIKE_A_NUMBER.match(cell) or not cell.isprintable() or self.is_one(cell) or self.is_run(cell):
            return True
        if set(map(len, self.symbols)) == {1} and len(cell) > 8:
            return 4 * sum(letter in self._folded for letter in cell[:1000].casefold()) > 3 * len(cell[:1000])
        words = re.findall(r"[^\W\d]{3,}", text := folded(cell[:100]))
        return bool(suggestion(text, self._folded)) or any(word in self._folded for word in words)
