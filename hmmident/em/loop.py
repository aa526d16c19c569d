"""The one em loop. Every algorithm of this package is a pair of steps handed to ``alternate``."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from hmmident.em.acceleration import ACCELERATIONS, Iterate
from hmmident.errors import ModelError, quoted
from hmmident.geometry.arrays import numbers
from hmmident.results import Block, Result, count, result

Status = Literal["converged", "iteration limit", "interrupted", "stopped", "not finite"]

SETTLING_ITERATIONS = 3
"""The objective must hold still over this many iterations, which include an attempt to extrapolate."""


class Step(NamedTuple):
    """What an m-step returns."""

    objective: float
    """The value to minimize, at the parameters given; ``inf`` or ``nan`` when they are out of bounds."""
    point: Any = None
    """Whatever the e-step needs: the projected point, or expected counts."""
    gap: float | None = None
    """A bound on the distance to the minimum, where there is one. It then decides convergence."""


@result
class Run(Result):
    """The best iterate of an em run, and how the run ended."""

    parameters: np.ndarray
    objective: float
    point: Any
    """What the m-step returned for ``parameters``."""
    gap: float | None
    status: Status
    history: np.ndarray
    """The objective at the start and after each iteration."""
    evaluations: int
    """The number of m-steps, rejected extrapolations included."""
    _derived = ("converged", "iterations")

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def iterations(self) -> int:
        return len(self.history) - 1

    def report(self) -> Iterable[Block]:
        ending = "converged" if self.converged else f"did not converge ({self.status})"
        yield f"The em loop {ending} after {count(self.iterations, 'iteration')}, at objective {self.objective:.12g}."


def alternate(
    m_step: Callable[[np.ndarray], Step],
    e_step: Callable[[Any], np.ndarray],
    start: Any,
    *,
    tolerance: float = 1e-10,
    max_iterations: int = 10_000,
    acceleration: str | None = None,
    repair: Callable[[np.ndarray], np.ndarray] | None = None,
    callback: Callable[[int, Iterate], bool | None] | None = None,
) -> Run:
    """Minimize an objective by ``parameters = e_step(m_step(parameters).point)`` (Hayashi's Algorithm 1).

    The m-step projects onto the mixture family and the e-step onto the exponential family; in a statistician's EM
    they are the E-step and the M-step, and the objective is minus the log-likelihood.

    The run has converged when the step's ``gap`` is within ``tolerance``; without a gap, when the objective has
    moved by no more than that over three iterations and one more plain step. ``acceleration`` is ``"squarem"`` or
    ``"anderson"``; ``repair`` maps an extrapolated point back into the domain. ``callback(iteration, iterate)``
    sees each accepted iterate, and stops the run by returning True. Ctrl-C returns the best iterate so far, with
    status ``"interrupted"``.

    >>> run = alternate(lambda x: Step((x[0] - 2) ** 2, x), lambda x: (x + 2) / 2, [0.0], acceleration="squarem")
    >>> run.converged, run.parameters
    (True, array([2.]))
    """
    check_stopping(tolerance, max_iterations)
    if acceleration not in tuple(ACCELERATIONS):
        raise ModelError(f"Unknown acceleration {quoted(acceleration)}. Use 'squarem', 'anderson' or None.")
    evaluations = 0

    def evaluate(parameters: np.ndarray) -> Iterate:
        nonlocal evaluations
        evaluations += 1
        objective, point, gap = Step(*m_step(parameters))
        if not np.isfinite(objective):
            return Iterate(parameters, np.inf, point, gap, parameters)
        return Iterate(parameters, float(objective), point, gap, np.asarray(e_step(point), dtype=float))

    def attempt(parameters: np.ndarray) -> Iterate:
        if not np.isfinite(parameters).all():
            return Iterate(parameters, np.inf, None, None, parameters)
        with np.errstate(all="ignore"):
            return evaluate(parameters if repair is None else repair(parameters))

    best = current = evaluate(numbers(start, "start"))
    history = [current.objective]
    walk = ACCELERATIONS[acceleration](evaluate, attempt, current)
    confirming = False
    status: Status
    try:
        while True:
            stop = callback is not None and callback(len(history) - 1, current)
            settled = current.gap is None and _settled(history, tolerance)
            if current.objective == np.inf:
                status = "not finite"
            elif (settled and confirming) or (current.gap is not None and current.gap <= tolerance):
                best, status = best if settled else current, "converged"
            elif stop or len(history) > max_iterations:
                status = "stopped" if stop else "iteration limit"
            else:
                if settled:  # a restarted walk begins with a plain step
                    walk = ACCELERATIONS[acceleration](evaluate, attempt, current)
                confirming, current = settled, next(walk)
                best = current if current.no_worse_than(best) else best
                history.append(current.objective)
                continue
            break
    except KeyboardInterrupt:
        status = "interrupted"
    return Run(best.parameters, best.objective, best.point, best.gap, status, np.array(history), evaluations)


def _settled(history: list[float], tolerance: float) -> bool:
    recent = history[-SETTLING_ITERATIONS - 1 :]
    return len(recent) > SETTLING_ITERATIONS and max(recent) - min(recent) <= tolerance


def check_stopping(tolerance: Any, max_iterations: Any, name: str = "tolerance") -> None:
    if not isinstance(tolerance, int | float | np.floating) or not 0 <= tolerance < np.inf:
        raise ModelError(f"The {name} must be a finite number, zero or more, not {quoted(tolerance)}.")
    if not isinstance(max_iterations, int | np.integer) or max_iterations < 0:
        raise ModelError(f"max_iterations must be a whole number, zero or more, not {quoted(max_iterations)}.")
