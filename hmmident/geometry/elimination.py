"""Gaussian elimination of ``diag(outflow + slack) - rates``, held as logarithms and free of subtraction.

Each pivot is rebuilt from the sum of its row, as Grassmann, Taksar and Heyman do for stationary laws, so couplings
of any size keep their relative accuracy. The state with the largest pivot goes first, which leaves for last a state
where the chain lingers.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmmident.geometry.arrays import log, log_sum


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


class _Arithmetic(NamedTuple):
    zero: float
    add: np.ufunc
    multiply: np.ufunc
    divide: np.ufunc
    row_sums: Callable[[np.ndarray], np.ndarray]


_PLAIN = _Arithmetic(0.0, np.add, np.multiply, np.divide, lambda rows: rows.sum(1))
_LOGARITHMS = _Arithmetic(-np.inf, np.logaddexp, np.add, np.subtract, log_sum)


def eliminate(log_rates: np.ndarray, log_slack: np.ndarray | None = None) -> Elimination:
    """Factor the matrix of irreducible ``log_rates``, whose diagonal is ignored."""
    work = np.column_stack([log_rates, np.full(len(log_rates), -np.inf) if log_slack is None else log_slack])
    np.fill_diagonal(work, -np.inf)
    try:
        with np.errstate(under="raise", over="raise"):
            factors, order = _factored(np.exp(work), _PLAIN)
        return Elimination(log(factors), order)
    except FloatingPointError:  # logarithms are slower, but have no range to leave
        return Elimination(*_factored(work, _LOGARITHMS))


def _factored(work: np.ndarray, arithmetic: _Arithmetic) -> tuple[np.ndarray, np.ndarray]:
    """Eliminate in place. A step touches only the rows that lead to its state."""
    order, pivots = np.arange(len(work)), arithmetic.row_sums(work)
    for k in range(len(work)):
        chosen = k + int(pivots[k:].argmax())
        pair, swapped = [k, chosen], [chosen, k]
        work[pair], order[pair], pivots[pair] = work[swapped], order[swapped], pivots[swapped]
        work[:, pair] = work[:, swapped]
        work[k, k] = pivots[k]
        rows = k + 1 + np.flatnonzero(work[k + 1 :, k] > arithmetic.zero)
        work[rows, k] = multipliers = arithmetic.divide(work[rows, k], pivots[k])
        rest = arithmetic.multiply(multipliers[:, None], work[k, k + 1 :])
        arithmetic.add(rest, work[rows, k + 1 :], out=rest)
        rest[np.arange(len(rows)), rows - k - 1] = arithmetic.zero
        work[rows, k + 1 :], pivots[rows] = rest, arithmetic.row_sums(rest)
    return work[:, :-1], order
