"""A second attempt at several limits that lie just inside an edge of the feasible set.

Across the edge the means hardly vary, and that variance is lost in the rounding of their covariance matrix. The
multipliers of the first attempt point across it. Their combination of the measures, taken as a measure of its own,
has that small variance to full accuracy.
"""

from contextlib import suppress

import numpy as np

from hmmident.em.rate import interior
from hmmident.em.rate.problem import Problem, row_minima
from hmmident.em.rate.results import Search
from hmmident.errors import InfeasibleError
from hmmident.geometry.arrays import EPSILON


def tighten(problem: Problem, given: np.ndarray, search: Search, max_iterations: int) -> None:
    """Improve the bounds of a ``search`` that rounding has stalled. ``given`` holds the user's limits."""
    tau = search.taus[-1]
    if not tau.any():
        return
    if search.witness is None:  # the limits may contradict each other in their last digits
        sizes = np.divide(given, problem.scales, out=0 * tau, where=np.isfinite(given) & (problem.scales != 0))
        problem = problem._replace(uncertainty=problem.uncertainty + 1 + np.abs(sizes))
    mixing = np.vstack([np.eye(len(tau)), -tau / np.abs(tau).max()])
    restated, again = _with_combination(problem, mixing[-1]), Search(search.gap, search.lower)
    with suppress(InfeasibleError):  # the limits are then out of reach by no more than their rounding
        interior.solve(restated, again, max_iterations)
    search.interrupted = again.interrupted
    for rate, multipliers in zip(again.rates, again.taus, strict=True):
        search.record(rate, multipliers @ mixing)
    search.raise_lower(again.lower)
    if again.witness is not None:
        found, outputs = again.witness
        search.reduce_upper(again.upper, (found._replace(tau=found.tau @ mixing), outputs))


def _with_combination(problem: Problem, shares: np.ndarray) -> Problem:
    """The same problem with one more limit, which follows from the others."""
    cost = np.tensordot(shares, problem.costs, 1)
    banned = np.zeros(cost.shape, dtype=bool) if problem.banned is None else problem.banned
    minima = row_minima(cost, banned)
    cost = np.where(banned, 0, cost - minima[..., None])
    uncertainty = np.abs(shares) @ (problem.limits + problem.uncertainty)
    room = max(shares @ problem.limits - (problem.weights * minima).sum(), EPSILON * uncertainty)
    return problem._replace(
        costs=np.concatenate([problem.costs, cost[None]]),
        limits=np.append(problem.limits, room),
        at_most=np.append(problem.at_most, problem.at_most.all()),
        scales=np.append(problem.scales, 1.0),
        uncertainty=np.append(problem.uncertainty, uncertainty),
    )
