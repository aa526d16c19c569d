"""The classical m-step, and the bounds that each m-step proves.

With ``K = exp(tau @ costs)`` and an output law ``q``, the channel ``q[y] K[x,y] / Z[x]`` is a member of the
fixed-marginal Bregman system, whose potential along ``tau`` is the mean of ``log Z``. It is computed here in
factored form, which shares ``K`` between all values of the side information and never forms the channel.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from hmmident.em.rate.problem import Problem
from hmmident.errors import InfeasibleError
from hmmident.geometry.arrays import EPSILON
from hmmident.geometry.convex import Expansion, minimize_tilted

BLOCK_ENTRIES = 15_000
"""Temporaries of this size fit in the cache, and are too small for the allocator to map afresh each time."""
SMALLEST_MASS = 1e-60
"""Output laws stay above this, so that kernel entries below ``exp(NEGLIGIBLE)`` can be dropped."""
NEGLIGIBLE = -230.0


class Tilt(NamedTuple):
    """The channel of an output law and multipliers. The law need not sum to 1."""

    problem: Problem
    output: np.ndarray
    tau: np.ndarray
    kernel: np.ndarray
    """``K``, with each row scaled to a largest entry of 1."""
    sums: np.ndarray
    log_sums: np.ndarray
    """``log Z``, with the scaling undone."""
    row_means: np.ndarray
    means: np.ndarray
    covariance: np.ndarray
    potential: float

    @property
    def dual(self) -> float:
        """The Lagrangian; after an exact m-step, the divergence of the channel from ``output``."""
        return float(self.tau @ self.problem.limits) - self.potential

    @property
    def violation(self) -> np.ndarray:
        excess = self.means - self.problem.limits
        return np.where(self.problem.at_most, np.maximum(excess, 0), np.abs(excess))

    @property
    def feasible(self) -> bool:
        """Whether the limits are met to rounding."""
        floor = 1e-30 if len(self.tau) == 1 else 1e-18  # a tiny limit shares the rounding of the larger ones
        return bool((self.violation <= 1e-11 * (self.problem.limits + self.problem.uncertainty) + floor).all())

    @property
    def rounding(self) -> float:
        """An allowance for the rounding of either bound."""
        sizes = self.means + self.problem.limits + self.problem.uncertainty
        return 16 * EPSILON * (8 + float(np.abs(self.tau) @ sizes) + abs(self.potential))

    def gains(self) -> np.ndarray:
        """``c[s,y]``: the factor by which the e-step multiplies the output law."""
        return ((self.problem.source / self.sums)[:, None] @ self.kernel)[:, 0]

    def gains_in(self, whole: Problem) -> np.ndarray:
        """``gains`` for all outputs of a problem, of which this one uses a few."""
        with np.errstate(divide="ignore", over="ignore"):
            offsets = (np.log(whole.source) - self.log_sums)[..., None]
            parts = (whole.scores(self.tau, rows) + offsets[:, rows] for rows in row_blocks(whole))
            return np.sum([_exp(part, part).sum(1) for part in parts], axis=0)

    def lower(self, gains: np.ndarray) -> float:
        """The dual bound, from the gains of all outputs. It holds for any output law and multipliers."""
        side = self.problem.side
        return self.dual - float(side @ np.log(np.where(side > 0, gains.max(1), 1))) - self.rounding

    def information(self, gains: np.ndarray) -> float:
        """The mutual information of the channel, given the side information."""
        shift = (self.output * gains * np.log(np.maximum(gains, 1e-300))).sum(1)
        return float(self.tau @ self.means - self.potential - self.problem.side @ shift)

    def upper(self, gains: np.ndarray) -> float:
        """The primal bound, or infinity when the channel misses a limit."""
        if not self.feasible:
            return np.inf
        return self.information(gains) + 2 * float(np.abs(self.tau) @ self.violation) + self.rounding

    def channel(self) -> np.ndarray:
        channel = self.kernel * self.output[:, None]
        channel /= self.sums[..., None]
        return channel


def row_blocks(problem: Problem) -> list[slice]:
    """Ranges of inputs whose temporaries fit in the cache."""
    _, sides, inputs, outputs = problem.costs.shape
    height = max(1, BLOCK_ENTRIES // (sides * outputs))
    return [slice(first, first + height) for first in range(0, inputs, height)]


def _exp(logs: np.ndarray, out: np.ndarray) -> np.ndarray:
    """The exponential, with negligible entries set to zero: subnormal numbers would slow every later product."""
    if logs.min() > NEGLIGIBLE:
        return np.exp(logs, out=out)
    kept = logs > NEGLIGIBLE
    return np.multiply(np.exp(np.maximum(logs, NEGLIGIBLE, out=logs), out=out), kept, out=out)


def tilt(problem: Problem, output: np.ndarray, tau: np.ndarray) -> Tilt:
    size, column = len(tau), output[..., None]
    kernel, shifts = np.empty(problem.costs.shape[1:]), np.empty(problem.costs.shape[1:3])
    moments = np.empty((size + 1, size + 1, *problem.source.shape, 1))
    for rows in row_blocks(problem):
        scores = problem.scores(tau, rows)
        shifts[:, rows] = top = scores.max(-1)
        scores -= top[..., None]
        block = _exp(scores, kernel[:, rows])
        moments[-1, -1, :, rows] = block @ column
        for i in range(size):
            weighted = block * problem.costs[i, :, rows]
            moments[i, -1, :, rows] = weighted @ column
            for j in range(i + 1):
                moments[i, j, :, rows] = moments[j, i, :, rows] = (weighted * problem.costs[j, :, rows]) @ column
    sums, weights = moments[-1, -1, ..., 0], problem.weights.ravel()
    row_means = moments[:-1, -1, ..., 0] / sums
    flat_means = row_means.reshape(size, -1)
    squares = (moments[:-1, :-1, ..., 0] / sums).reshape(size, size, -1) @ weights
    covariance = squares - (flat_means * weights) @ flat_means.T
    covariance.flat[:: size + 1] += 8 * EPSILON * squares.diagonal()
    log_sums = np.log(sums) + shifts
    potential = float(weights @ log_sums.ravel())
    return Tilt(problem, output, tau, kernel, sums, log_sums, row_means, flat_means @ weights, covariance, potential)


def expand(problem: Problem, output: np.ndarray, tau: np.ndarray) -> Expansion:
    """The potential along ``tau``, with the ``Tilt`` as its member."""
    found = tilt(problem, output, tau)
    return Expansion(found.potential, found.means, found.covariance.__matmul__, found)


def m_step(problem: Problem, output: np.ndarray, guess: np.ndarray, error: float = 0.0) -> Tilt:
    """The channel nearest to ``output`` that meets the limits, or one whose ``dual`` is about ``error`` short."""
    ceiling = 1 - np.log(output.min())  # no channel is further than this from the output law

    def accept(tau: np.ndarray, here: Expansion) -> bool:
        found = here.member
        if found.dual > ceiling and found.dual - found.rounding > ceiling:
            raise InfeasibleError("No channel meets the limits together.")
        slope = np.abs(here.gradient - problem.limits)
        if not tau.all():
            slope = np.where(tau == 0, found.violation, slope)
        # On an edge of the feasible set, several multipliers would grow without end in pursuit of rounding errors.
        noise = 4 * EPSILON if len(tau) == 1 else min(4 * EPSILON * (1 + np.abs(tau).sum()), 5e-12)
        if (slope <= noise * (problem.limits + problem.uncertainty)).all():
            return True
        return error > 0 and _nearly_solved(found, slope, error)

    found = minimize_tilted(partial(expand, problem, output), problem.limits, guess, problem.at_most, accept)
    return found.expansion.member


def _nearly_solved(found: Tilt, slope: np.ndarray, error: float) -> bool:
    """Whether Newton's next step would gain less than ``error`` and move each multiplier by a small share."""
    variances = found.covariance.diagonal()
    if (slope * slope > error * variances).any():
        return False
    if len(slope) == 1:
        return bool(slope[0] <= 0.02 * min(1, abs(found.tau[0])) * variances[0])
    moving = (found.tau != 0) | (slope > 0)
    excess = (found.means - found.problem.limits)[moving]
    step = np.linalg.solve((found.covariance + np.diag(1e-13 * variances + 1e-200))[moving][:, moving], excess)
    return bool(step @ excess <= error and (np.abs(step) <= 0.02 * np.minimum(1, np.abs(found.tau[moving]))).all())


def first_multipliers(problem: Problem) -> np.ndarray:
    return np.where(problem.scales == 0, 0.0, -1.0)


def uniform_output(problem: Problem) -> np.ndarray:
    outputs = problem.costs.shape[-1]
    return np.full((len(problem.side), outputs), 1 / outputs)
