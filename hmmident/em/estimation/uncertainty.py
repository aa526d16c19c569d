"""Standard errors from the observed information, on the face of the domain where the estimate lies."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmmident.em.estimation.problem import Problem
from hmmident.local.likelihood.likelihood import Evaluation

_STEP = 1e-3
"""Of the differences of the gradient, in standard errors of the complete data."""


class Curvature(NamedTuple):
    """The observed information at a maximum, as sets of directions in the parameters."""

    whitening: np.ndarray
    """All directions, each a complete-data standard error long."""
    spread: np.ndarray
    """Those that the data determine, each a standard error long: the covariance is ``spread @ spread.T``."""
    flat: np.ndarray
    """Those along which the likelihood is flat to within rounding, each the least that a standard error could be."""
    is_maximum: bool
    elsewhere: np.ndarray | None = None
    """At a singular estimate, ``spread`` at another point of its ridge. An error that differs there is arbitrary."""

    def errors(self, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For functions with these gradients: standard errors, which are undetermined, which the boundary holds."""
        scales = np.abs(gradients).max(axis=1, keepdims=True, initial=1e-300)
        whole, spread, flat = (np.linalg.norm(gradients / scales @ part, axis=1) for part in self[:3])
        # That includes a coefficient which is infinite as one of its entries is 0, however well the others are known.
        held = (spread < 1e-3 * whole) & (flat < 1e-2 * whole)
        other = spread if self.elsewhere is None else np.linalg.norm(gradients / scales @ self.elsewhere, axis=1)
        return spread * scales[:, 0], ~held & ((flat >= spread) | (np.abs(other - spread) > 0.05 * spread)), held


def binding(problem: Problem, point: np.ndarray, found: Evaluation) -> np.ndarray:
    """Which constraints hold the estimate: it is near their limit, and far less than one observation away."""
    domain, chart = problem.domain, problem.chart
    slacks, curvature = domain.slacks(point), problem.curvature(found)
    rows, columns, slopes = chart.derivatives(point)
    curvature = np.concatenate([curvature, np.bincount(columns, curvature[rows] * slopes**2, len(point))])
    return (slacks < 1e-4 * (1 + np.abs(domain.limits))) & (slacks**2 * curvature[domain.places] < 1e-5)


def along_ridge(
    problem: Problem, point: np.ndarray, value: float, flat: np.ndarray
) -> tuple[np.ndarray, Evaluation] | None:
    """Another point with the same likelihood, halfway to where a straight line on the ridge ends."""
    step = flat @ np.cos(np.arange(flat.shape[1]) * 2.4)
    step *= min(1, (1 + np.linalg.norm(point)) / np.linalg.norm(step))
    for length in 0.5 ** np.arange(10):
        for move in (length * step, -length * step):
            end, middle = problem.evaluate(point + move), problem.evaluate(point + move / 2)
            if end is not None and middle is not None and min(end.value, middle.value) > value - 1e-6:
                return point + move / 2, middle
    return None


def observed_curvature(
    problem: Problem, point: np.ndarray, found: Evaluation, show: Callable[[str], None]
) -> Curvature:
    chart, domain = problem.chart, problem.domain
    whitening, held = problem.whitening(point, found), binding(problem, point, found)
    normals, gradient = domain.normals(point), chart.pull(point, found.gradient)
    directions, forces = whitening, np.zeros(0)
    if held.any():
        rows = normals[held] @ whitening
        lengths = np.linalg.norm(rows, axis=1) + 1e-300
        left, values, right = np.linalg.svd(rows / lengths[:, None])
        rank = int((values > 1e-9).sum())
        directions = whitening @ right[rank:].T
        forces = left[:, :rank] @ (right[:rank] @ (gradient @ whitening) / values[:rank]) / lengths

    def slope(at: np.ndarray, there: Evaluation | None = None) -> np.ndarray:
        """The gradient of the Lagrangian: a curved boundary bends the likelihood along it."""
        there = there or problem.likelihood(domain.clamped(chart.entries(at)))
        if there is None:
            return np.full(directions.shape[1], np.nan)
        pulled = chart.pull(at, there.gradient)
        return (pulled if chart.is_affine else pulled - forces @ domain.normals(at)[held]) @ directions

    with np.errstate(divide="ignore"):
        room = (domain.slacks(point)[~held, None] / np.abs(normals[~held] @ directions)).min(axis=0, initial=np.inf)
    central = problem.likelihood.cost * len(room) < 2e8 or problem.observations < 1e4
    residual, columns = slope(point, found), []
    for k, step in enumerate(np.minimum(_STEP if central else _STEP / 30, room / 30)):
        show(f"standard errors, {k} of {len(room)}")
        behind = slope(point - step * directions[:, k]) if central else residual
        columns.append((behind - slope(point + step * directions[:, k])) / (step * (1 + central)))
    information = np.reshape(columns, (len(room), len(room)))
    # A direction in which the model ends at once tells nothing.
    undefined = ~np.isfinite(information).all(axis=1)
    information[undefined] = information[:, undefined] = 0
    values, vectors = np.linalg.eigh((information + information.T) / 2)
    # Off the exact maximum, a curved ridge has a curvature in proportion to what is left of the gradient.
    noise = 1e-8 + np.abs(information - information.T).max(initial=0)
    noise += np.linalg.norm(residual) * min(1, 30 / problem.observations**0.5)
    clear, axes = values > 3 * noise, directions @ vectors
    parts = axes[:, clear] / np.sqrt(values[clear]), axes[:, ~clear] / np.sqrt(3 * noise)
    is_level = np.linalg.norm(residual) < 0.03
    return Curvature(whitening, *parts, bool(is_level and values.min(initial=0) > -max(1e-3, 30 * noise)))
