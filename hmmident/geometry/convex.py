"""The one convex minimizer behind Legendre transforms and both projections."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hmmident.errors import ModelError
from hmmident.geometry.arrays import EPSILON

DENSE_DIMENSION = 600
"""Above this, Newton steps use conjugate gradients and no Hessian is formed."""


class Expansion(NamedTuple):
    """A convex potential at one point, to second order."""

    value: float
    gradient: np.ndarray
    curvature: Callable[[np.ndarray], np.ndarray]
    """Multiplies a matrix of columns by the Hessian."""
    member: Any = None
    """The law, channel, chain or state that the point stands for."""


class Minimum(NamedTuple):
    point: np.ndarray
    expansion: Expansion
    converged: bool


def minimize_tilted(
    expand: Callable[[np.ndarray], Expansion],
    target: np.ndarray,
    start: np.ndarray,
    nonpositive: np.ndarray | None = None,
    accept: Callable[[np.ndarray, Expansion], bool] | None = None,
) -> Minimum:
    """Minimize ``potential(x) - target @ x``, with ``x <= 0`` where ``nonpositive``, by damped projected Newton.

    The damping keeps each coordinate's step near a trusted radius, which copes with singular Hessians and with
    starts where the potential is flat. ``accept`` may end the search early.
    """
    ceiling = np.full(len(start), np.inf) if nonpositive is None else np.where(nonpositive, 0.0, np.inf)
    point, radius = np.minimum(start, ceiling), 4.0
    here = expand(point)
    if not np.isfinite(here.value):
        raise ModelError("The potential is not finite at the start. Pass a start inside its domain.")
    if not len(point) or (accept is not None and accept(point, here)):
        return Minimum(point, here, True)
    hessian, diagonal = _second_order(here)
    for _ in range(400):
        slope = _free_slope(here, target, point, ceiling)
        scale = np.abs(target) + np.sqrt(diagonal) + 1e-300
        residual = float((np.abs(slope) / scale).max())
        if residual <= 1e-20 or (np.abs(slope) <= 8 * EPSILON * np.abs(target)).all():
            return Minimum(point, here, True)
        if not 1e-40 < radius < 1e40:
            break
        damping = np.abs(slope) / radius + 1e-13 * diagonal + 1e-300
        step = _bounded_step(hessian, diagonal, damping, here.gradient - target, point >= ceiling)
        trial = np.minimum(point + step, ceiling)
        there = expand(trial)
        promised = float(slope @ (point - trial))
        gained = here.value - there.value + float(target @ (trial - point))
        noise = 16 * EPSILON * (1 + abs(here.value) + float(np.abs(target) @ np.abs(point)))
        if abs(promised) <= noise and np.isfinite(there.value):  # values no longer tell; slopes still do
            remaining = float((np.abs(_free_slope(there, target, trial, ceiling)) / scale).max())
            if residual < 1e-10 and remaining > residual / 2:
                break
            better = remaining < residual and gained >= -noise
        else:
            better = gained >= 1e-4 * promised > 0
        if better and accept is not None and accept(trial, there):
            return Minimum(trial, there, True)
        if better:
            point, here, radius = trial, there, radius * 4
            hessian, diagonal = _second_order(here)
        elif residual < 1e-10:
            break
        else:
            radius = min(radius, float(np.abs(step).max())) / 4
    return Minimum(point, here, residual < 1e-8)


def _free_slope(here: Expansion, target: np.ndarray, point: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    slope = here.gradient - target
    return np.where((point >= ceiling) & (slope < 0), 0.0, slope)


def _second_order(here: Expansion) -> tuple[Any, np.ndarray]:
    """The Hessian, as a matrix or as a product, and its diagonal or a stand-in of the same size."""
    size = len(here.gradient)
    if size <= DENSE_DIMENSION:
        hessian = here.curvature(np.eye(size))
        return hessian, np.abs(hessian.diagonal())
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (size, 8))
    return here.curvature, np.sqrt((here.curvature(probes) ** 2).mean(1))


def _bounded_step(
    hessian: Any, diagonal: np.ndarray, damping: np.ndarray, slope: np.ndarray, at_bound: np.ndarray
) -> np.ndarray:
    """The Newton step, with coordinates held that it would push through the bound they are on."""
    if len(slope) == 1 and not callable(hessian):
        return -slope / (diagonal + damping)
    held = at_bound & (slope <= 0)
    while True:
        scale = np.where(held, 0.0, 1 / np.sqrt(diagonal + damping))
        ridge = np.where(held, 1.0, damping * scale * scale)
        if callable(hessian):
            step = -scale * _conjugate_gradients(hessian, scale, ridge, scale * slope)
        else:
            step = -scale * np.linalg.solve(scale[:, None] * hessian * scale + np.diag(ridge), scale * slope)
        leaving = at_bound & (step > 0)
        if not leaving.any():
            return step
        held = held | leaving


def _conjugate_gradients(
    curvature: Callable[[np.ndarray], np.ndarray], scale: np.ndarray, ridge: np.ndarray, load: np.ndarray
) -> np.ndarray:
    solution, residual, direction = np.zeros_like(load), load, load
    norm = first = float(load @ load)
    for _ in range(1000):
        image = scale * curvature((scale * direction)[:, None])[:, 0] + ridge * direction
        bend = float(direction @ image)
        if norm <= 1e-6 * first or bend <= 0:
            break
        solution, residual = solution + norm / bend * direction, residual - norm / bend * image
        previous, norm = norm, float(residual @ residual)
        direction = residual + norm / previous * direction
    return solution
