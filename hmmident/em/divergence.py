"""The least divergence from a mixture subfamily to an exponential one: Hayashi's Algorithms 1 to 8."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hmmident.em.error_bounds import inexact_dual_bound, sublinear_bound
from hmmident.em.faces import faces, minimize_by_faces
from hmmident.em.loop import Run, Step, alternate, check_stopping
from hmmident.errors import InfeasibleError, ModelError, quoted
from hmmident.geometry import BregmanSystem, Expansion, ExponentialSubfamily, MixtureSubfamily
from hmmident.geometry.arrays import generator_rows
from hmmident.geometry.convex import minimize_tilted
from hmmident.results import Block, Result, result

M_STEPS = ("exact", "faces", "primal", "dual")


@result
class LeastDivergence(Result):
    """The nearest pair of points that the em loop found."""

    divergence: float
    mixture_point: np.ndarray
    exponential_point: np.ndarray
    """The e-projection of ``mixture_point``. Both are natural parameters of the system."""
    error_bound: float | None
    """The paper's bound on the excess over the least divergence, when a radius was given and a theorem applies."""
    run: Run
    _derived = ("converged",)

    @property
    def converged(self) -> bool:
        return self.run.converged

    def report(self) -> Iterable[Block]:
        yield f"The least divergence found between the families is {self.divergence:.9g}."
        yield from self.run.report()
        if self.error_bound is None:
            yield "It may be a local minimum, unless e-projection never increases a divergence (condition B1)."
        else:
            yield f"Under condition B1 and the given radius, it is within {self.error_bound:.3g} of the minimum."


class _MStep(NamedTuple):
    feasible: np.ndarray
    """The point of the mixture subfamily."""
    followed: np.ndarray
    """The point that the e-step projects: the same, except in Algorithm 4."""


def minimize_divergence(
    system: BregmanSystem,
    mixture: MixtureSubfamily | Callable[[np.ndarray], np.ndarray],
    exponential: ExponentialSubfamily,
    start: Any = None,
    *,
    m_step: str = "exact",
    error: float = 1e-6,
    radius: float | None = None,
    **options: Any,
) -> LeastDivergence:
    """Minimize ``D(theta || theta')`` over ``theta`` in ``mixture`` and ``theta'`` in ``exponential``.

    ``start`` holds coordinates in the exponential subfamily. For a closed convex family that is no polyhedron,
    ``mixture`` is its m-projection, a function from ``theta`` to ``theta``. ``m_step`` is one of

    - ``"exact"``: Algorithms 1, 2 and 5;
    - ``"faces"``: Algorithm 6, which solves the equations of each face;
    - ``"primal"``: Algorithms 3 and 7, a feasible point within ``error`` of the least divergence;
    - ``"dual"``: Algorithms 4 and 8, multipliers within ``error`` of the best, and a feasible point near theirs.

    Giving ``radius`` (see ``error_bounds``) asserts condition (B1). Other options go to ``alternate``.

    >>> from hmmident.geometry import categorical_system
    >>> agree_mostly = MixtureSubfamily([[1, 0, 0, 1], [1, 1, 0, 0]], [0.9, 0.5])
    >>> independent = ExponentialSubfamily([[1, 1, 0, 0], [1, 0, 1, 0]])
    >>> round(minimize_divergence(categorical_system(4), agree_mostly, independent, [1, 1]).divergence, 6)
    0.368064
    """
    if m_step not in M_STEPS or (callable(mixture) and m_step != "exact"):
        raise ModelError(f"m_step must be one of {M_STEPS}, and 'exact' for a function; it is {quoted(m_step)}.")
    check_stopping(error, 0, "error")
    if callable(mixture):
        found = _solve(
            system, lambda theta: _MStep(*[system.parameters(mixture(theta))] * 2), exponential, start, options
        )
    elif m_step == "dual":
        found = _solve_each_face(system, mixture, exponential, start, error, options)
    else:
        found = _solve(system, _projector(system, mixture, m_step, error), exponential, start, options)
    if radius is None or m_step == "primal" or options.get("acceleration"):
        return found
    steps = len(found.run.history)
    if m_step != "dual" or callable(mixture):
        return replace(found, error_bound=sublinear_bound(steps, radius))
    depth = int(mixture.arrays(system)[2].sum())
    return replace(found, error_bound=inexact_dual_bound(steps, radius, error, error, depth))


def _solve(
    system: BregmanSystem,
    project: Callable[[np.ndarray], _MStep],
    exponential: ExponentialSubfamily,
    start: Any,
    options: dict[str, Any],
) -> LeastDivergence:
    rows, origin = generator_rows(exponential.generators, system.dimension), system.parameters(exponential.origin)
    family = system.restrict(rows, origin)
    guess = family.parameters(start)

    def m_step(coordinates: np.ndarray) -> Step:
        theta = origin + rows.T @ coordinates
        if not np.isfinite(system.expand(theta).value):
            return Step(np.inf)
        step = project(theta)
        repair = 0 if step.feasible is step.followed else system.divergence(step.feasible, step.followed)
        return Step(system.divergence(step.feasible, theta) - repair, step)

    def e_step(step: _MStep) -> np.ndarray:
        nonlocal guess
        guess = family.natural(rows @ system.gradient(step.followed), guess)
        return guess

    family.at(guess)
    run = alternate(m_step, e_step, guess, **options)
    point = run.point.feasible
    foot = origin + rows.T @ e_step(_MStep(point, point))
    return LeastDivergence(system.divergence(point, foot), point, foot, None, run)


def _solve_each_face(
    system: BregmanSystem,
    mixture: MixtureSubfamily,
    exponential: ExponentialSubfamily,
    start: Any,
    error: float,
    options: dict[str, Any],
) -> LeastDivergence:
    """Algorithm 8: Algorithm 4 on the span of each face, and the best answer that lies in the family."""
    rows, values, at_most = mixture.arrays(system)
    answers = []
    for tight in faces(at_most):
        project = _projector(system, MixtureSubfamily(rows[tight], values[tight]), "dual", error)
        with suppress(InfeasibleError):
            found = _solve(system, project, exponential, start, options)
            if (rows @ system.gradient(found.mixture_point) <= values + 1e-12 * (1 + np.abs(values))).all():
                answers.append(found)
            if found.run.status == "interrupted":
                answers = [replace(answer, run=found.run) for answer in answers]
                break
    if not answers:
        raise InfeasibleError("No face gave a point of the mixture subfamily: it is empty, or needs more iterations.")
    return min(answers, key=lambda answer: answer.divergence)


def _projector(
    system: BregmanSystem, mixture: MixtureSubfamily, kind: str, error: float
) -> Callable[[np.ndarray], _MStep]:
    """The m-step, which starts each search from the previous multipliers."""
    rows, values, at_most = mixture.arrays(system)
    guess = np.zeros(len(values))
    previous: np.ndarray | None = None

    def project(theta: np.ndarray) -> _MStep:
        nonlocal guess, previous
        normal, potential = system.restrict(rows, theta), system.potential(theta)
        step = None

        def close_enough(tau: np.ndarray, here: Expansion) -> bool:
            """Weak duality: ``tau`` bounds the least divergence from below, and a feasible point from above."""
            nonlocal step
            tilted = theta + rows.T @ tau
            feasible = _repaired(system, rows, values, ~at_most | (tau < 0) | (here.gradient > values), tilted)
            if feasible is None or (rows @ system.gradient(feasible) > values + 1e-12 * (1 + np.abs(values))).any():
                return False
            reached = system.divergence(feasible, theta)
            if reached - (tau @ values - here.value + potential) > error:
                return False
            if kind == "primal" and previous is not None and reached > system.divergence(previous, theta):
                return False
            step = _MStep(feasible, feasible if kind == "primal" else tilted)
            return True

        guess = guess if np.isfinite(normal.expand(guess).value) else np.zeros_like(guess)
        if kind == "faces":
            found = minimize_by_faces(normal.expand, values, guess, at_most)
        else:
            found = minimize_tilted(normal.expand, values, guess, at_most, None if kind == "exact" else close_enough)
        if not found.converged:
            raise InfeasibleError("No member of the system meets the constraints of the mixture subfamily.")
        step = step or _MStep(*[theta + rows.T @ found.point] * 2)
        guess, previous = found.point, step.feasible
        return step

    return project


def _repaired(
    system: BregmanSystem, rows: Any, values: np.ndarray, tight: np.ndarray, theta: np.ndarray
) -> np.ndarray | None:
    """The point that meets the ``tight`` constraints by a linear move of the expectation parameters, eq. (111)."""
    here, normals = system.at(theta), rows[tight]
    moves = here.curvature(normals.T @ np.eye(int(tight.sum())))
    kappa = np.linalg.lstsq(normals @ moves, values[tight] - normals @ here.gradient)[0]
    if np.abs(normals.T @ kappa).max() > 0.25:  # so long a move may leave the set of expectation parameters
        return None
    found = minimize_tilted(system.expand, here.gradient + moves @ kappa, theta)
    return found.point if found.converged else None
