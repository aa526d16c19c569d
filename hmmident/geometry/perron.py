"""The Perron-Frobenius root and vectors of an irreducible matrix given by the logarithms of its entries.

The matrix is held as ``chain * exp(tilt)``, with ``chain`` stochastic. Adding ``v[j] - v[i] - c`` to the tilt is a
similarity and a scaling; the root is found when every row sums to 1 again. Nothing is raised to a power, so
periodic matrices need no care.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.chains import is_irreducible, stationary_law
from hmmident.errors import HmmidentError, ModelError
from hmmident.geometry.arrays import EPSILON, log, log_mean_exp, log_normalized, log_sum, numbers, softmax
from hmmident.geometry.elimination import Elimination, eliminate
from hmmident.results import Block, Result, count, result

WELL_MIXED = 1e4
"""The largest fundamental matrix for which ordinary linear solves are accurate enough."""


@result
class Perron(Result):
    """The Perron root of a matrix ``A``, its vectors, and the Markov chain ``A[i,j] right[j] / (root right[i])``.

    Derivatives are taken along ``log A + t * direction``.
    """

    log_root: float
    log_right: np.ndarray
    """Scaled so that ``right`` sums to 1."""
    log_transition: np.ndarray
    _derived = ("root", "right", "left", "stationary")

    @property
    def root(self) -> float:
        return float(np.exp(self.log_root))

    @property
    def right(self) -> np.ndarray:
        return np.exp(self.log_right)

    @property
    def log_left(self) -> np.ndarray:
        """Scaled so that ``left @ right`` is 1."""
        return self._log_stationary - self.log_right

    @property
    def left(self) -> np.ndarray:
        return np.exp(self.log_left)

    @cached_property
    def transition(self) -> np.ndarray:
        return np.exp(self.log_transition)

    @cached_property
    def stationary(self) -> np.ndarray:
        """The stationary law of ``transition``, which is ``left * right``."""
        return np.exp(self._log_stationary)

    @property
    def gradient(self) -> np.ndarray:
        """The derivative of ``log_root`` in each log-weight: the stationary law of the chain's steps."""
        return self.stationary[:, None] * self.transition

    def right_derivative(self, direction: Any) -> np.ndarray:
        """The derivative of ``log_right``."""
        change = self.poisson((self.transition * self._checked(direction)).sum(1))
        return change - self.right @ change

    def left_derivative(self, direction: Any) -> np.ndarray:
        """The derivative of ``log_left``."""
        direction = self._checked(direction)
        change = self._reversed.right_derivative(direction.T)
        return change - self.stationary @ (change + self.right_derivative(direction))

    def second_derivative(self, first: Any, second: Any = None) -> float:
        """The second derivative of ``log_root``: the asymptotic covariance of two sums along the chain."""
        scores = [self._score(direction) for direction in (first, first if second is None else second)]
        return float((self.gradient * scores[0] * scores[1]).sum())

    def right_second_derivative(self, first: Any, second: Any = None) -> np.ndarray:
        """The second derivative of ``log_right``."""
        second = first if second is None else second
        cross = self.right @ (self.right_derivative(first) * self.right_derivative(second))
        return self.right_derivative(self._score(first) * self._score(second)) - cross

    def left_second_derivative(self, first: Any, second: Any = None) -> np.ndarray:
        """The second derivative of ``log_left``."""
        first, second = self._checked(first), self._checked(first if second is None else second)
        change = self._reversed.right_second_derivative(first.T, second.T)
        one, other = (self.left_derivative(d) + self.right_derivative(d) for d in (first, second))
        return change - self.stationary @ (change + self.right_second_derivative(first, second) + one * other)

    def poisson(self, rewards: np.ndarray) -> np.ndarray:
        """A solution ``h`` of ``h - transition @ h = rewards - stationary @ rewards``, for a vector or columns."""
        centred = rewards - self.stationary @ rewards
        fundamental = self._fundamental
        return self._elimination.solve_singular(centred) if fundamental is None else fundamental @ centred

    def stationary_response(self, inflows: np.ndarray) -> np.ndarray:
        """The changes of the stationary law that balance extra ``inflows``: columns that each sum to zero."""
        law = self.stationary[:, None]
        change = self._reversed.poisson(inflows / np.maximum(law, 1e-300))
        return law * (change - self.stationary @ change)

    def _score(self, direction: Any) -> np.ndarray:
        """The derivative of ``log_transition``."""
        direction, change = self._checked(direction), self.right_derivative(direction)
        return direction - (self.gradient * direction).sum() + (change - change[:, None])

    def _checked(self, direction: Any) -> np.ndarray:
        direction = numbers(direction, "direction")
        if direction.shape != self.log_transition.shape:
            raise ModelError(
                f"A direction needs the matrix's shape {self.log_transition.shape}, not {direction.shape}."
            )
        return direction

    @cached_property
    def _reversed(self) -> "Perron":
        """The solution for the transposed matrix, whose chain runs backwards in time."""
        logs = self.log_transition.T + (self._log_stationary - self._log_stationary[:, None])
        return Perron(self.log_root, log_normalized(self.log_left), logs)

    @cached_property
    def _fundamental(self) -> np.ndarray | None:
        return _fundamental_matrix(self.transition)

    @cached_property
    def _elimination(self) -> Elimination:
        return eliminate(self.log_transition)

    @cached_property
    def _log_stationary(self) -> np.ndarray:
        logs = self.log_transition
        if logs[logs > -np.inf].min() > -100:
            law = stationary_law(self.transition)
            if law.min() > 1e-200:
                return np.log(law)
        return log_normalized(self._elimination.log_left())  # the probabilities would underflow

    def report(self) -> Iterable[Block]:
        yield f"The Perron root of a matrix on {count(len(self.log_right), 'state')} is exp({self.log_root:.15g})."


def perron(log_weights: Any) -> Perron:
    """Solve the eigenproblem of ``exp(log_weights)``, an irreducible matrix with ``-inf`` for its zeros.

    The answer is exact for log-weights within rounding of those given. A matrix whose rows sum to 1 within
    rounding is taken to be stochastic, which matters when it is nearly reducible.

    >>> perron([[-np.inf, 2000.0], [0.0, -np.inf]]).log_root
    1000.0
    """
    logs = numbers(log_weights, "log-weights", allow=-np.inf)
    if logs.ndim != 2 or logs.shape[0] != logs.shape[1] or not logs.size:
        raise ModelError(f"The log-weights must be a square matrix, but have shape {logs.shape}.")
    require_irreducible(logs > -np.inf)
    return tilted_perron(log_normalized(logs), np.broadcast_to(log_row_sums(logs)[:, None], logs.shape))


def require_irreducible(pattern: np.ndarray) -> None:
    if not (pattern.any() and is_irreducible(pattern)):
        raise ModelError(
            "The matrix is reducible: some state cannot reach another, so it has no positive Perron vectors. "
            "Pass one communicating class at a time."
        )


def log_row_sums(logs: np.ndarray) -> np.ndarray:
    """The logarithms of the row sums: exactly 0 when all rows sum to 1 within rounding."""
    sums = log_sum(logs)
    return sums if np.abs(sums).max() > 16 * EPSILON else np.zeros_like(sums)


class _Scaling(NamedTuple):
    """A matrix similar to the given one divided by ``exp(log_root)``."""

    log_chain: np.ndarray
    tilt: np.ndarray
    log_right: np.ndarray
    log_root: float
    excess: np.ndarray
    """The logarithms of the row sums, whose extremes enclose the root that is left (Collatz and Wielandt)."""

    def moved(self, change: np.ndarray, growth: float = 0.0) -> "_Scaling":
        tilt = self.tilt + (change - change[:, None]) - growth
        excess = log_mean_exp(self.log_chain, tilt)
        return _Scaling(self.log_chain, tilt, self.log_right + change, self.log_root + growth, excess)

    @property
    def logs(self) -> np.ndarray:
        return self.log_chain + self.tilt

    @property
    def spread(self) -> float:
        return float(self.excess.max() - self.excess.min())

    @property
    def rounding(self) -> float:
        """The spread that the rounding of the tilt alone explains."""
        return 8 * EPSILON * float(((softmax(self.logs)[0] * np.abs(self.tilt)).sum(1) + np.abs(self.excess)).max())


def tilted_perron(log_chain: np.ndarray, tilt: np.ndarray) -> Perron:
    """``perron`` of ``chain * exp(tilt)``, for an irreducible chain taken to be exactly stochastic."""
    scaling = _Scaling(log_chain, tilt, np.zeros(len(tilt)), 0.0, log_mean_exp(log_chain, tilt))
    if scaling.spread > 8:
        scaling = scaling.moved(*_max_plus_eigenpair(scaling.logs))
    solved = _newton(scaling) if scaling.spread > 0 else scaling
    scaling = solved or _noda(scaling)
    found = Perron(scaling.log_root, log_normalized(scaling.log_right), log_normalized(scaling.logs))
    # Rounding in the vector cancels from the stationary mean, so a root set by weak couplings keeps its digits.
    remainder = scaling.excess.mean() if solved else found.stationary @ scaling.excess
    return replace(found, log_root=found.log_root + float(remainder))


def _max_plus_eigenpair(logs: np.ndarray) -> tuple[np.ndarray, float]:
    """A scaling after which each row's largest entry is 1: Karp's largest cycle mean, then longest paths."""
    size = len(logs)
    walks = np.zeros((size + 1, size))
    for length in range(size):
        walks[length + 1] = (logs + walks[length]).max(1)
    mean = float(((walks[-1] - walks[:-1]) / np.arange(size, 0, -1)[:, None]).min(0).max())
    paths = logs - mean - 4 * size * EPSILON * abs(mean)  # rounding must not leave a cycle of positive weight
    for k in range(size):
        paths = np.maximum(paths, paths[:, k, None] + paths[k])
    return paths[:, paths.diagonal().argmax()], mean


def _fundamental_matrix(transition: np.ndarray) -> np.ndarray | None:
    """An inverse of ``I - transition`` on its range, or None when the chain mixes too slowly to trust it."""
    try:
        inverse = np.linalg.inv(np.eye(len(transition)) - transition + 1 / len(transition))
    except np.linalg.LinAlgError:
        return None
    return inverse if np.abs(inverse).max() < WELL_MIXED else None


def _newton(scaling: _Scaling) -> _Scaling | None:
    """Newton's method on the log row sums, or None when the chain is not well mixed."""
    for _ in range(12):
        fundamental = _fundamental_matrix(softmax(scaling.logs)[0])
        if fundamental is None:
            return None
        change = fundamental @ scaling.excess
        scaling = scaling.moved(change, float(change.mean()))
        if np.ptp(change) < 1e-8:
            return scaling
    return None


def _polished(scaling: _Scaling) -> _Scaling:
    """Newton's method for a slowly mixing chain, or the start if that does not settle.

    Inverse iteration leaves the row sums a rounding error apart, which is large against a weak coupling.
    """
    trial = scaling
    for _ in range(8):
        chain = Perron(0.0, trial.log_right, log_normalized(trial.logs))
        with np.errstate(all="ignore"):
            change = chain.poisson(trial.excess)
        if not np.ptp(change) < 1:
            break
        trial = trial.moved(change, float(chain.stationary @ trial.excess))
        if np.ptp(change) < 1e-8:
            return trial
    return scaling


def _noda(scaling: _Scaling) -> _Scaling:
    """Inverse iteration shifted by the largest row sum (Noda), which converges from any start."""
    stalls = 0
    for _ in range(200 + 20 * len(scaling.excess)):
        top = float(scaling.excess.max())
        factors = eliminate(scaling.logs - top, log(-np.expm1(scaling.excess - top)))
        # Once the shift is the root, the null vector finishes at once, however many orders of magnitude it spans.
        finished = scaling.moved(factors.log_right(), top)
        if finished.spread <= finished.rounding:
            return finished
        scaling = scaling.moved(factors.log_solution(), top)
        if -scaling.excess.max() <= scaling.rounding:
            stalls += 1
            scaling = min(scaling, finished, key=lambda candidate: candidate.spread)
            if stalls > 2 and scaling.spread < 1e-11 + 1e3 * scaling.rounding:
                return _polished(scaling)
    raise HmmidentError("The Perron root did not converge. Please report the matrix.")
