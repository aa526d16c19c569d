"""Gaussian elimination over any exact field, a block of rows at a time."""

import numpy as np

from hmmident.algebra.fields import Array, Field

_BLOCK = 12


class Echelon:
    """A growing row space in reduced echelon form: the identity on ``pivots`` and ``tail`` on ``free``."""

    def __init__(self, field: Field, width: int) -> None:
        self.field = field
        self.pivots = np.zeros(0, dtype=int)
        self.free = np.arange(width)
        self.tail = field.zeros((0, width))

    def __len__(self) -> int:
        return len(self.pivots)

    def residual(self, rows: Array) -> Array:
        """What is left of ``rows`` on the free columns: zero exactly for members of the space."""
        return rows[:, self.free] - rows[:, self.pivots] @ self.tail if len(self) else rows

    def extend(self, rows: Array) -> np.ndarray:
        """Add ``rows``, and return the indices of those that were independent of all before them."""
        if not len(self.free) or not len(rows):
            return np.zeros(0, dtype=int)
        residual = self.residual(rows)
        candidates = np.flatnonzero(self.field.nonzero(residual).any(axis=1))
        if not len(candidates):
            return candidates
        new, residual = Echelon(self.field, len(self.free)), residual[candidates]
        if len(candidates) <= _BLOCK:
            chosen = new._eliminate(residual)
        else:
            half = min(len(candidates) // 2, max(len(self.free), _BLOCK))
            half = max(half, len(candidates) // 16)
            chosen = np.concatenate([new.extend(residual[:half]), half + new.extend(residual[half:])])
        self.tail = np.concatenate([new.residual(self.tail), new.tail]) if len(self) else new.tail
        self.pivots, self.free = np.concatenate([self.pivots, self.free[new.pivots]]), self.free[new.free]
        return candidates[chosen]

    def _eliminate(self, rows: Array) -> np.ndarray:
        chosen, pivots = [], []
        for index in range(len(rows)):
            support = self.field.nonzero(rows[index])
            if support[pivot := int(support.argmax())]:
                row = rows[index] / rows[index, pivot]
                if len(rows) > 1:
                    rows = rows - rows[:, pivot, None] * row
                rows[index] = row
                chosen.append(index)
                pivots.append(pivot)
        self.pivots, self.free = np.array(pivots), np.delete(self.free, pivots)
        self.tail = rows[chosen][:, self.free]
        return np.array(chosen)

    def rref(self) -> tuple[Array, np.ndarray]:
        order = np.argsort(self.pivots)
        rows = np.concatenate([self.field.eye(len(self)), self.tail[order]], axis=1)
        return rows[:, np.argsort(np.concatenate([self.pivots[order], self.free]))], self.pivots[order]
