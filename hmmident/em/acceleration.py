"""Ways to walk a fixed-point iteration. Each yields the iterates it accepts, the first by a plain step.

An extrapolated point is accepted only when its objective is no worse than the current one, up to rounding.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hmmident.geometry.arrays import EPSILON

ANDERSON_MEMORY = 20


class Iterate(NamedTuple):
    """One evaluation of the em map."""

    parameters: np.ndarray
    objective: float
    point: Any
    gap: float | None
    image: np.ndarray
    """The parameters after one m-step and one e-step."""

    @property
    def residual(self) -> np.ndarray:
        return (self.image - self.parameters).ravel()

    def no_worse_than(self, other: "Iterate") -> bool:
        return self.objective <= other.objective + 16 * EPSILON * (1 + abs(other.objective))


Evaluate = Callable[[np.ndarray], Iterate]


def plain(evaluate: Evaluate, attempt: Evaluate, current: Iterate) -> Iterator[Iterate]:
    """No acceleration."""
    while True:
        current = evaluate(current.image)
        yield current


def squarem(evaluate: Evaluate, attempt: Evaluate, current: Iterate) -> Iterator[Iterate]:
    """Varadhan and Roland's squared extrapolation, with a step length cap that grows on success."""
    cap = 4.0
    while True:
        second = evaluate(current.image)
        yield second
        first_step, bend = current.residual, second.residual - current.residual
        length = min(cap, float(np.linalg.norm(first_step) / (np.linalg.norm(bend) + 1e-100)))
        jump = (2 * length * first_step + length**2 * bend).reshape(current.parameters.shape)
        trial = attempt(current.parameters + jump) if length > 1 else second
        if not trial.no_worse_than(second) and np.isfinite(trial.objective):
            trial = attempt(trial.image)  # one plain step often repairs an overshoot in the fast directions
        if trial is not second and trial.no_worse_than(second):
            cap = cap * 4 if length == cap else cap
            second = trial
            yield trial
        elif length > 1:
            cap = max(2.0, length / 4)
        current = evaluate(second.image)
        yield current


def anderson(evaluate: Evaluate, attempt: Evaluate, current: Iterate) -> Iterator[Iterate]:
    """Anderson mixing: the combination of recent images whose residuals cancel best."""
    residuals: list[np.ndarray] = []
    images: list[np.ndarray] = []
    reach = 1.0
    while True:
        following = None
        if residuals:
            jump = _least_squares(np.array(residuals), current.residual) @ np.array(images)
            trial = attempt(current.image - reach * jump.reshape(current.image.shape))
            following = trial if trial.no_worse_than(current) else None
            reach = min(1.0, reach * 2) if following else max(reach / 4, 1 / 64)
            if following is None:
                del residuals[:-2], images[:-2]
        following = following or evaluate(current.image)
        residuals.append(following.residual - current.residual)
        images.append((following.image - current.image).ravel())
        del residuals[:-ANDERSON_MEMORY], images[:-ANDERSON_MEMORY]
        current = following
        yield current


def _least_squares(rows: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The combination of ``rows`` nearest to ``target``, with a ridge for rows that are nearly dependent."""
    gram = rows @ rows.T
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-12) + 1e-200
    return np.linalg.solve(gram, rows @ target)


ACCELERATIONS = {None: plain, "squarem": squarem, "anderson": anderson}
