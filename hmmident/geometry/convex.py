"""The one convex minimizer behind Legendre transforms and both projections."""

import math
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
    point = np.minimum(start, ceiling)
    here = expand(point)
    if not math.isfinite(here.value):
        raise ModelError("The potential is not finite at the start. Pass a start inside its domain.")
    if not len(point) or (accept is not None and accept(point, here)):
        return Minimum(point, here, True)
    hessian, diagonal = _second_order(here)
    radius, setbacks = 4 + float(np.abs(point).max()) / 4, 0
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
        trial = _within_bounds(here, target, point, step, ceiling)
        there = expand(trial)
        promised = float(slope @ (point - trial))
        gained = here.value - there.value + float(target @ (trial - point))
        noise = 16 * EPSILON * (1 + abs(here.value) + float(np.abs(target) @ np.abs(point)))
        if abs(promised) <= 16 * noise and gained >= -noise:  # values no longer tell; slopes still do
            gained = float(((here.gradient - target) + (there.gradient - target)) @ (point - trial)) / 2
        better, length = gained >= 1e-4 * promised > 0, float(np.abs(step).max())
        # Near the rounding floor, a few free steps that fail to halve the residual end the search.
        at_floor = residual < 1e-10 or (residual < 1e-5 and max(abs(promised), abs(gained)) <= 16 * noise)
        if at_floor and not (better and length > radius / 8):
            remaining = float((np.abs(_free_slope(there, target, trial, ceiling)) / scale).max())
            setbacks += not (better and remaining < residual / 2)
            if setbacks > (0 if residual < 4 * EPSILON else 4):
                break
        if not better:
            radius = min(radius, length) / 4
        elif accept is not None and accept(trial, there):
            return Minimum(trial, there, True)
        else:
            point, here, radius = trial, there, radius * 4
            hessian, diagonal = _second_order(here)
    return Minimum(point, here, residual < 1e-8)


def _free_slope(here: Expansion, target: np.ndarray, point: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    slope = here.gradient - target
    return np.where((point >= ceiling) & (slope < 0), 0.0, slope)


def _within_bounds(
    here: Expansion, target: np.ndarray, point: np.ndarray, step: np.ndarray, ceiling: np.ndarray
) -> np.ndarray:
    """The step clipped to the bounds, or stopped at the first one when clipping would turn it uphill."""
    clipped, crossing = np.minimum(point + step, ceiling), point + step > ceiling
    move = clipped - point
    if not crossing.any() or move @ (here.gradient - target + here.curvature(move[:, None])[:, 0] / 2) < 0:
        return clipped
    return np.minimum(point + step * (1 + 1e-12) * (move[crossing] / step[crossing]).min(), ceiling)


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
            step = -scale * _iterative_solve(hessian, scale, ridge, scale * slope)
        else:
            step = -scale * np.linalg.solve(scale[:, None] * hessian * scale + np.diag(ridge), scale * slope)
        leaving = at_bound & (step > 0)
        if not leaving.any():
            return step
        held = held | leaving


def conjugate_gradients(
    product: Callable[[np.ndarray], np.ndarray], loads: np.ndarray, accuracy: float, steps: int
) -> tuple[np.ndarray, bool]:
    """Solve a positive definite system for columns of ``loads``, and say whether the residuals fell by ``accuracy``."""
    solution, residual, direction = np.zeros_like(loads), loads, loads
    norms = first = (loads * loads).sum(0)
    for _ in range(steps):
        if (norms <= accuracy**2 * first).all():
            return solution, True
        image = product(direction)
        bends = (direction * image).sum(0)
        lengths = norms / np.where(bends > 0, bends, np.inf)
        solution, residual = solution + lengths * direction, residual - lengths * image
        previous, norms = norms, (residual * residual).sum(0)
        direction = residual + norms / (previous + 1e-300) * direction
    return solution, False


def _iterative_solve(
    curvature: Callable[[np.ndarray], np.ndarray], scale: np.ndarray, ridge: np.ndarray, load: np.ndarray
) -> np.ndarray:
    scale, ridge = scale[:, None], ridge[:, None]
    return conjugate_gradients(lambda x: scale * curvature(scale * x) + ridge * x, load[:, None], 1e-3, 1000)[0][:, 0]
