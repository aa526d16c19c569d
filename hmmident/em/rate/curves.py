"""Whole rate distortion curves, each point started from the one before."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hmmident.em.rate import classical, quantum
from hmmident.em.rate.classical import DEFAULT_GAP
from hmmident.em.rate.problem import checked_measures
from hmmident.em.rate.results import QuantumRateDistortion, RateDistortion, RateDistortionCurve
from hmmident.errors import InfeasibleError, ModelError
from hmmident.geometry.arrays import law, numbers

DEFAULT_POINTS = 41


def rate_distortion_curve(
    source: Any, distortion: Any, limits: Any = DEFAULT_POINTS, equality: bool = False, *, gap: float = DEFAULT_GAP
) -> RateDistortionCurve:
    """The classical rate at each of ``limits``; with several measures, at each row of them.

    A whole number asks for that many even steps from the least feasible distortion to the one at which the rate
    stops falling. A matrix ``source[s][x]`` is a joint law with side information.

    >>> rate_distortion_curve([0.5, 0.5], [[0, 1], [1, 0]], 3).rates.round(6)
    array([0.693147, 0.130812, 0.      ])
    """
    conditional = numbers(source, "source law").ndim == 2
    joint = np.atleast_2d(law(source, "source law", 1 + conditional))
    if isinstance(limits, int | np.integer):
        limits = _grid(*_classical_range(joint, checked_measures(joint, distortion, 0.0, conditional)[0][0]), limits)
    limits = _checked_limits(limits)
    measures = checked_measures(joint, distortion, limits[0], conditional)[0]
    nearby = None

    def solve(limit: np.ndarray) -> RateDistortion:
        nonlocal nearby
        options = equality, gap, "fast", None, conditional, limit.ndim > 0
        nearby = classical.solve(joint, measures, np.atleast_1d(limit), *options, nearby)
        return nearby

    return _curve(solve, limits)


def quantum_rate_distortion_curve(
    reference_state: Any,
    distortion: Any,
    limits: Any = DEFAULT_POINTS,
    equality: bool = False,
    *,
    gap: float = DEFAULT_GAP,
) -> RateDistortionCurve:
    """The quantum rate at each of ``limits``, or at that many even steps, as in ``rate_distortion_curve``.

    >>> quantum_rate_distortion_curve(np.eye(2) / 2, "fidelity", 4).rates.round(6)
    array([1.386294, 0.549306, 0.143841, 0.      ])
    """
    source = quantum.checked_source(reference_state, distortion)
    if isinstance(limits, int | np.integer):
        limits = _grid(*_quantum_range(source), limits)
    start = None

    def solve(limit: np.ndarray) -> QuantumRateDistortion:
        nonlocal start
        found, start = quantum.solve(source, limit, equality, gap, "fast", None, start)
        return found

    return _curve(solve, _checked_limits(limits))


def _classical_range(joint: np.ndarray, measure: np.ndarray) -> tuple[float, float]:
    weighted = np.where(joint[..., None] > 0, measure, 0) * joint[..., None]
    least, silent = weighted.min(-1).sum(), weighted.sum(1).min(-1).sum()
    if least == np.inf:
        raise InfeasibleError("Some source letter has infinite distortion at every output.", least=np.inf)
    if silent == np.inf:  # the rate never reaches zero: end where the limit stops binding
        silent = classical.solve(
            joint, measure[None], _largest(weighted), False, DEFAULT_GAP, "fast", None, True, False
        ).distortion
    return least, silent


def _largest(weighted: np.ndarray) -> np.ndarray:
    return np.array([weighted.max(-1, where=np.isfinite(weighted), initial=-np.inf).sum()])


def _quantum_range(source: quantum.Source) -> tuple[float, float]:
    silent = float(source.product_costs.min())
    if source.distortion is None:
        return 0.0, silent
    return min(silent, quantum.least_distortion(source)), silent


def _grid(first: float, last: float, points: Any) -> np.ndarray:
    if not 2 <= points <= 100_000:
        raise ModelError(f"A curve needs from 2 to 100,000 points, not {points}. Pass a list for particular limits.")
    return np.linspace(first, last, points)


def _checked_limits(limits: Any) -> np.ndarray:
    array = numbers(limits, "limits")
    if array.ndim not in (1, 2) or not array.size:
        raise ModelError("The limits must be a number of points, a list, or with several measures a list of rows.")
    return array


def _curve(solve: Callable[[np.ndarray], Any], limits: np.ndarray) -> RateDistortionCurve:
    order = np.lexsort(limits.reshape(len(limits), -1).T)
    rows = {}
    for k in order:
        found = solve(limits[k])
        if found.status == "interrupted":
            raise KeyboardInterrupt
        rows[k] = found.rate, found.lower, found.upper, found.multiplier, found.converged
    rates, lower, upper, multipliers, converged = map(np.array, zip(*(rows[k] for k in sorted(rows)), strict=True))
    return RateDistortionCurve(limits, rates, lower, upper, multipliers, bool(converged.all()))
