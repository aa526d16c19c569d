"""The last digits: quasi-Newton steps under the constraints, which land on a boundary that em only approaches."""

from collections.abc import Iterator

import numpy as np

from hmmident.em.estimation.problem import Problem
from hmmident.em.estimation.quadratic import nearest_step
from hmmident.local.likelihood.likelihood import Evaluation

_CALM_STEPS = 2


def ascent(
    problem: Problem, point: np.ndarray, found: Evaluation, tolerance: float
) -> Iterator[tuple[np.ndarray, Evaluation, bool]]:
    """Better and better points, each with whether the ascent has converged; it ends there, or where it is stuck.

    The inverse Hessian is ``factor @ factor.T``. It starts as that of the complete data, so that the first step is
    one of em, and learns the missing information by BFGS updates.
    """
    chart, domain = problem.chart, problem.domain
    noise = 4e-15 * abs(found.value) + 1e-15 * problem.observations
    factor, gradient = problem.whitening(point, found), chart.pull(point, found.gradient)
    calm, age = 0, 0
    while np.isfinite(gradient.sum() + factor.sum()):
        free, slacks = gradient @ factor, np.maximum(domain.slacks(point), 0)
        white = nearest_step(free, factor, domain.normals(point), slacks)
        slope = np.inf if white is None else float(free @ white)
        if not age and calm and abs(slope) < 100 * (tolerance + noise):
            yield point, found, True
            return
        calm = calm * bool(age) + 1 if slope < tolerance + noise else 0
        moved = None
        if white is not None and slope > 1e-20 and calm <= _CALM_STEPS:
            moved = _searched(problem, point, found.value, factor @ white, slope, noise)
        if moved is not None and white is not None:
            length, point, found = moved
            previous, gradient = gradient, chart.pull(point, found.gradient)
            factor, age = _updated(factor, length * white, previous - gradient), age + 1
            yield point, found, False
        elif age:
            # The learnt matrix may have gone astray: only a step of em can confirm that nothing is left to gain.
            factor, age = problem.whitening(point, found), 0
        else:
            yield point, found, abs(slope) < 1e-4 + noise
            return


def _searched(
    problem: Problem, point: np.ndarray, value: float, step: np.ndarray, slope: float, noise: float
) -> tuple[float, np.ndarray, Evaluation] | None:
    """Backtrack until the gain is a share of what the slope promises."""
    length = 1.0
    for _ in range(25):
        trial = problem.domain.restored(point + length * step)
        found = None if trial is None else problem.evaluate(trial)
        if trial is None or found is None:
            length /= 3
        elif (gain := found.value - value) >= 1e-4 * length * slope - noise:
            return length, trial, found
        else:
            length *= max(0.1, length * slope / (2 * (length * slope - gain)))
    return None


def _updated(factor: np.ndarray, white: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS in product form. Where the function is not concave, Powell's damping lengthens the next step instead."""
    seen, size = change @ factor, float(white @ white)
    if (bend := float(seen @ white)) < 0.1 * size:
        share = 0.9 * size / (size - bend)
        seen, bend = share * seen + (1 - share) * white, 0.1 * size
    return factor + np.outer(factor @ white, white / np.sqrt(bend * size) - seen / bend)
