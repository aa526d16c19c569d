"""Gaussian elimination of ``diag(outflow + slack) - rates``, held as logarithms and free of subtraction.

Each pivot is rebuilt from the sum of its row, as Grassmann, Taksar and Heyman do for stationary laws, so couplings
of any size keep their relative accuracy. The state with the largest pivot goes first, which leaves for last a state
where the chain lingers.
"""

from typing import NamedTuple

import numpy as np

from hmmident.geometry.arrays import log_sum


class Elimination(NamedTuple):
    """Triangular factors in elimination order: multipliers below the diagonal, rates above, pivots on it."""

    factors: np.ndarray
    order: np.ndarray

    def _restored(self, values: np.ndarray) -> np.ndarray:
        return values[np.argsort(self.order)]

    def _back(self, log_load: np.ndarray, log_last: float) -> np.ndarray:
        solution = np.full(len(log_load), log_last)
        for k in range(len(solution) - 2, -1, -1):
            inflow = np.logaddexp.reduce(self.factors[k, k + 1 :] + solution[k + 1 :], initial=log_load[k])
            solution[k] = inflow - self.factors[k, k]
        return self._restored(solution)

    def log_solution(self) -> np.ndarray:
        """The solution for a right-hand side of ones, up to a factor; the right null vector if there is no slack."""
        load = np.zeros(len(self.order))
        for k in range(1, len(load)):
            load[k] = np.logaddexp.reduce(self.factors[k, :k] + load[:k], initial=0.0)
        return self._back(load + self.factors[-1, -1] - load[-1], 0.0)

    def log_right(self) -> np.ndarray:
        """The vector that every row but the last annihilates."""
        return self._back(np.full(len(self.order), -np.inf), 0.0)

    def log_left(self) -> np.ndarray:
        """The vector that every column but the last annihilates."""
        left = np.zeros(len(self.order))
        for k in range(len(left) - 2, -1, -1):
            left[k] = np.logaddexp.reduce(self.factors[k + 1 :, k] + left[k + 1 :])
        return self._restored(left)

    def solve_singular(self, load: np.ndarray) -> np.ndarray:
        """A solution for a signed right-hand side in the range of a matrix that has no slack."""
        factors, solution = np.exp(self.factors), load[self.order]
        for k in range(1, len(solution)):
            solution[k] += factors[k, :k] @ solution[:k]
        solution[-1] = 0
        for k in range(len(solution) - 2, -1, -1):
            pivot = max(factors[k, k], 1e-290)  # an escape rarer than this has a variance past the floats' range
            solution[k] = (solution[k] + factors[k, k + 1 :] @ solution[k + 1 :]) / pivot
        return self._restored(solution)


def eliminate(log_rates: np.ndarray, log_slack: np.ndarray | None = None) -> Elimination:
    """Factor the matrix of irreducible ``log_rates``, whose diagonal is ignored."""
    size = len(log_rates)
    work = np.column_stack([log_rates, np.full(size, -np.inf) if log_slack is None else log_slack])
    order = np.arange(size)
    for k in range(size):
        np.fill_diagonal(work[k:, k:], -np.inf)
        pivots = log_sum(work[k:, k:])
        chosen = k + int(pivots.argmax())
        pair, swapped = [k, chosen], [chosen, k]
        work[pair], order[pair] = work[swapped], order[swapped]
        work[:, pair] = work[:, swapped]
        work[k, k] = pivots.max()
        work[k + 1 :, k] -= work[k, k]
        rest = work[k + 1 :, k + 1 :]
        np.logaddexp(rest, work[k + 1 :, k, None] + work[k, k + 1 :], out=rest)
    return Elimination(work[:, :size], order)
