"""Classical rate distortion at a given distortion (Hayashi, Bregman em, section V)."""

from typing import Any

import numpy as np

from hmmident.em.loop import check_stopping
from hmmident.em.rate import edge, interior, printed
from hmmident.em.rate.problem import Problem, checked_measures, nearest_feasible, out_of_reach, standard_form
from hmmident.em.rate.results import RateDistortion, Search
from hmmident.errors import InfeasibleError, ModelError, quoted
from hmmident.geometry.arrays import EPSILON, law

METHODS = ("fast", *printed.M_STEPS)
DEFAULT_GAP = 1e-9


def rate_distortion(
    source: Any,
    distortion: Any,
    limit: Any,
    equality: bool = False,
    *,
    gap: float = DEFAULT_GAP,
    method: str = "fast",
    max_iterations: int | None = None,
) -> RateDistortion:
    """The least mutual information, in nats, of a channel whose mean distortion is at most ``limit``, eq. (134).

    ``distortion[x][y]`` may be negative, or ``inf`` for a pair that must not occur. With ``distortion[i][x][y]``
    and one limit for each ``i``, all are met (section V-D). With ``equality`` they are met exactly. The bounds end
    within ``gap`` of each other. ``method="em"`` runs Algorithm 9 or 12, ``"em-bisection"`` Algorithm 10 and
    ``"em-joint"`` Algorithm 11. Limits that no channel meets raise ``InfeasibleError``.

    >>> found = rate_distortion([0.5, 0.5], [[0, 1], [1, 0]], 0.1)
    >>> round(found.bits, 6), found.channel.round(6).tolist()
    (0.531004, [[0.9, 0.1], [0.1, 0.9]])
    """
    joint = law(source, "source law")[None]
    measures, limits = checked_measures(joint, distortion, limit, conditional=False)
    return solve(joint, measures, limits, equality, gap, method, max_iterations, False, np.ndim(limit) > 0)


def conditional_rate_distortion(
    joint_sx: Any,
    distortion: Any,
    limit: Any,
    equality: bool = False,
    *,
    gap: float = DEFAULT_GAP,
    method: str = "fast",
    max_iterations: int | None = None,
) -> RateDistortion:
    """The least ``I(X; Y | S)`` when encoder and decoder both see ``S``, eq. (191). ``method="em"`` is Algorithm 13.

    ``joint_sx[s][x]`` is the joint law. A distortion may depend on the side information, as ``[s][x][y]`` or
    ``[i][s][x][y]``. All else is as in ``rate_distortion``.

    >>> round(conditional_rate_distortion([[0.4, 0.1], [0.1, 0.4]], [[0, 1], [1, 0]], 0.05).rate, 6)
    0.301887
    """
    joint = law(joint_sx, "joint law of side information and source", axes=2)
    measures, limits = checked_measures(joint, distortion, limit, conditional=True)
    return solve(joint, measures, limits, equality, gap, method, max_iterations, True, np.ndim(limit) > 0)


def iteration_cap(gap: float, method: str, methods: tuple[str, ...], max_iterations: int | None) -> int:
    """Check the options that all solvers share, and return the cap that applies."""
    if method not in methods:
        raise ModelError(f"Unknown method {quoted(method)}. Use one of {methods}.")
    cap = (2000 if method == "fast" else 10_000) if max_iterations is None else max_iterations
    check_stopping(gap, cap, "gap")
    return cap


def solve(
    joint: np.ndarray,
    measures: np.ndarray,
    limits: np.ndarray,
    equality: bool,
    gap: float,
    method: str,
    max_iterations: int | None,
    conditional: bool,
    several: bool,
    nearby: RateDistortion | None = None,
) -> RateDistortion:
    """Solve a checked problem, starting from the solution of a ``nearby`` one if there is one."""
    cap, search = iteration_cap(gap, method, METHODS, max_iterations), Search(gap)
    try:
        problem = standard_form(joint, measures, limits, equality)
        channel = _silent_channel(problem)
        if channel is not None:
            search.reduce_upper(0.0, None)
        elif method == "fast":
            interior.solve(problem, search, cap, _start(problem, nearby))
            if len(limits) > 1 and search.stalled() and not search.converged and not search.interrupted:
                edge.tighten(problem, limits, search, cap - len(search.rates))
        else:
            printed.solve(problem, search, cap, method)
    except InfeasibleError as error:
        if len(limits) == 1 or error.least == np.inf:
            raise
        raise out_of_reach(limits, nearest_feasible(joint, measures, limits, equality)) from None
    search.require_witness()
    tau = np.zeros(len(limits))
    if channel is None:
        channel, tau = _whole_channel(problem, *search.witness), search.witness[0].tau
    multipliers = _multipliers(problem, np.array([*search.taus, tau]), limits, search.upper > 0)
    output = (problem.source[:, None] @ channel)[:, 0]
    del problem
    _serve_unused_rows(channel, joint, measures)
    with np.errstate(invalid="ignore"):
        means = np.array([(joint * (channel * m).sum(-1, where=channel > 0)).sum(where=joint > 0) for m in measures])
    return RateDistortion(
        **search.outcome(cap),
        channel=channel if conditional else channel[0],
        output=output if conditional else output[0],
        distortion=means if several else float(means[0]),
        multiplier=multipliers[-1] if several else float(multipliers[-1, 0]),
        multiplier_history=multipliers[:-1] if several else multipliers[:-1, 0],
    )


def _silent_channel(problem: Problem) -> np.ndarray | None:
    """A channel that ignores the input and meets the limits, if one is plain to see (Lemmas 16 and 20)."""
    means = (problem.source[:, None] @ problem.costs)[:, :, 0]
    used = (problem.weights > 0)[..., None]
    usable = np.ones(means.shape[1:], dtype=bool) if problem.banned is None else ~(problem.banned & used).any(1)
    if not usable.any(1).all():
        return None
    sides, limits = np.arange(len(problem.side)), problem.limits
    worst = (means / np.maximum(limits, 1e-100)[:, None, None]).max(0) if len(limits) > 1 else means[0]
    low, high = np.where(usable, worst, np.inf).argmin(1), np.where(usable, worst, -np.inf).argmax(1)
    least, most = means[:, sides, low] @ problem.side, means[:, sides, high] @ problem.side
    rounding, equality = 8 * EPSILON * (limits + problem.uncertainty), not problem.at_most.all()
    if (least > limits + rounding).any() or (equality and (len(limits) > 1 or most[0] < limits[0] - rounding[0])):
        return None
    share = float(np.clip((limits - least)[0] / (most - least)[0], 0, 1)) if equality and most[0] > least[0] else 0.0
    channel = np.zeros((*problem.source.shape, means.shape[-1]))
    channel[sides, :, low] = 1 - share
    channel[sides, :, high] += share
    return channel


def _start(problem: Problem, nearby: RateDistortion | None) -> interior.Start | None:
    if nearby is None or not np.isfinite(nearby.multiplier).all() or not np.any(nearby.multiplier):
        return None
    return interior.Start(nearby.output.reshape(len(problem.side), -1), -nearby.multiplier * problem.scales)


def _whole_channel(problem: Problem, found: Any, outputs: np.ndarray | None) -> np.ndarray:
    if outputs is None:
        return found.channel()
    channel = np.zeros((*problem.source.shape, problem.costs.shape[-1]))
    np.put_along_axis(channel, outputs[:, None], found.channel(), -1)
    return channel


def _multipliers(problem: Problem, taus: np.ndarray, limits: np.ndarray, binding: bool) -> np.ndarray:
    """Minus ``taus``, in the units of the original distortions."""
    ends = np.where(np.isfinite(limits) & binding, np.copysign(np.inf, problem.scales), 0.0)
    with np.errstate(over="ignore"):
        return np.where(problem.scales == 0, ends, -taus / np.where(problem.scales == 0, 1, problem.scales) + 0.0)


def _serve_unused_rows(channel: np.ndarray, joint: np.ndarray, measures: np.ndarray) -> None:
    """Send each input of probability zero to its best output, in place."""
    sides, inputs = np.nonzero(joint == 0)
    channel[sides, inputs] = 0
    channel[sides, inputs, measures[:, sides % measures.shape[1], inputs].max(0).argmin(-1)] = 1
