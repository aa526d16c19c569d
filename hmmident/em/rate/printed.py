"""Hayashi's Algorithms 9 to 13: the em loop with the m-steps of the paper. The e-step takes the output's marginal."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hmmident.em.faces import minimize_by_faces
from hmmident.em.loop import Step, alternate
from hmmident.em.rate.problem import Problem
from hmmident.em.rate.results import Search
from hmmident.em.rate.tilting import SMALLEST_MASS, Tilt, expand, first_multipliers, m_step, tilt, uniform_output
from hmmident.errors import ModelError
from hmmident.geometry import MixtureSubfamily, categorical_system, m_projection
from hmmident.geometry.arrays import entropy
from hmmident.progress import progress


class Blend(NamedTuple):
    """Algorithm 10's feasible channel, eq. (153): a tilt that overshoots the limit, mixed with no tilt at all."""

    tilted: Tilt
    untilted: Tilt
    share: float

    @property
    def tau(self) -> np.ndarray:
        return self.tilted.tau

    def channel(self) -> np.ndarray:
        return (1 - self.share) * self.tilted.channel() + self.share * self.untilted.channel()

    def upper(self) -> float:
        problem, channel = self.tilted.problem, self.channel()
        joint = problem.weights[..., None] * channel
        information = entropy(joint.sum(1)) + entropy(problem.weights) - entropy(joint) - entropy(problem.side)
        return information + 4 * self.tilted.rounding


def _by_faces(problem: Problem, output: np.ndarray, guess: np.ndarray, gap: float) -> Tilt:
    """Algorithms 9, 12 and 13."""
    if len(guess) == 1:
        return m_step(problem, output, guess)
    return minimize_by_faces(partial(expand, problem, output), problem.limits, guess, problem.at_most).expansion.member


def _by_bisection(problem: Problem, output: np.ndarray, guess: np.ndarray, gap: float) -> Tilt | Blend:
    """Algorithm 10. Doubling finds the bracket, since the paper's lower bound on the curvature is not known."""
    if len(guess) > 1:
        raise ModelError("method='em-bisection' takes one limit. Use method='em' for several.")
    near = untilted = tilt(problem, output, np.zeros(1))
    if untilted.feasible:
        return untilted
    limit = problem.limits[0]
    sign = np.sign(limit - untilted.means[0])
    far = tilt(problem, output, np.array([sign]))
    while sign * (far.means[0] - limit) < 0:
        near, far = far, tilt(problem, output, 2 * far.tau)
    for _ in range(200):
        share = (far.means[0] - limit) / (far.means[0] - untilted.means[0])
        # By convexity these bound the error of the multiplier, eq. (157), and that of the mixture, eq. (158).
        shortfall = (far.means[0] - limit) * (far.tau - near.tau)[0]
        mixing = share * (far.potential - untilted.potential - far.tau[0] * untilted.means[0])
        if max(shortfall, mixing) <= gap / 3 and abs(far.tau - near.tau)[0] <= gap:
            break
        middle = tilt(problem, output, (near.tau + far.tau) / 2)
        near, far = (middle, far) if sign * (middle.means[0] - limit) < 0 else (near, middle)
    return Blend(far, untilted, float(share))


def _in_joint_system(problem: Problem, output: np.ndarray, guess: np.ndarray, gap: float) -> Tilt:
    """Algorithm 11: the m-projection among all joint laws, where the source's law is a constraint too."""
    from scipy import sparse

    base = problem.weights[..., None] * output[:, None] * (1 if problem.banned is None else ~problem.banned)
    marginals = sparse.kron(sparse.eye_array(problem.source.size), np.ones((1, output.shape[1])))
    costs = np.broadcast_to(problem.costs, (len(guess), *base.shape)).reshape(len(guess), -1)
    family = MixtureSubfamily(
        sparse.vstack([sparse.csr_array(costs), marginals]),
        np.r_[problem.limits, problem.weights.ravel()],
        np.r_[problem.at_most, np.zeros(problem.source.size, dtype=bool)],
    )
    start = np.r_[guess, -tilt(problem, output, guess).log_sums.ravel()]
    found = m_projection(categorical_system(base), family, np.zeros(base.size), start)
    return tilt(problem, output, found.coordinates[: len(guess)])


M_STEPS: dict[str, Callable[[Problem, np.ndarray, np.ndarray, float], Tilt | Blend]] = {
    "em": _by_faces,
    "em-bisection": _by_bisection,
    "em-joint": _in_joint_system,
}


def solve(problem: Problem, search: Search, max_iterations: int, method: str) -> None:
    """Run the em loop from the uniform output law until the bounds of ``search`` meet."""
    start = uniform_output(problem)
    guess = m_step(problem, start, first_multipliers(problem)).tau  # also refuses infeasible limits

    def project(output: np.ndarray) -> Step:
        nonlocal guess
        step = M_STEPS[method](problem, output, guess, search.gap)
        found = step.tilted if isinstance(step, Blend) else step
        gains, guess = found.gains(), found.tau
        upper = step.upper() if isinstance(step, Blend) else found.upper(gains)
        search.raise_lower(found.lower(gains))
        search.reduce_upper(upper, (step, None))
        search.record(upper if isinstance(step, Blend) else found.information(gains), found.tau)
        show(f"iteration {len(search.rates)}, gap {search.upper - search.lower:.1e}")
        return Step(found.dual, output * gains, search.upper - search.lower)

    with progress("Rate distortion") as show:
        e_step = partial(np.maximum, SMALLEST_MASS)
        run = alternate(project, e_step, start, tolerance=search.gap, max_iterations=max_iterations)
    search.interrupted = run.status == "interrupted"
