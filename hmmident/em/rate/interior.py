"""The default classical method: a primal-dual interior-point method in the output law.

After the m-step, the divergence is a convex function of the output law ``q`` with gradient ``-gains``. Minimizing it
plus ``sum(q)`` over ``q >= 0`` normalizes ``q`` by itself, and the slack ``1 - gains`` is complementary to ``q``.
Large alphabets are solved on a few outputs, and those with a gain above 1 join as the run goes.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hmmident.em.rate.newton_system import DIRECT_SIZE, newton_solver
from hmmident.em.rate.problem import Problem
from hmmident.em.rate.results import Search
from hmmident.em.rate.tilting import SMALLEST_MASS, Tilt, first_multipliers, m_step, uniform_output
from hmmident.errors import InfeasibleError
from hmmident.progress import progress

FEW_OUTPUTS = 64
PRICING_ROUNDS = 10
"""A large alphabet that still needs new outputs after this many rounds is smooth or dense: all outputs then join."""


class Start(NamedTuple):
    """The solution of a nearby problem."""

    output: np.ndarray
    tau: np.ndarray


class _Point(NamedTuple):
    tilt: Tilt
    slack: np.ndarray
    outputs: np.ndarray | None
    """The outputs in use for each value of the side information; None for all."""

    @property
    def complementarity(self) -> float:
        return float(self.tilt.problem.side @ (self.tilt.output * self.slack).sum(1))


class _Direction(NamedTuple):
    output: np.ndarray
    slack: np.ndarray
    tau: np.ndarray
    barrier: float


def solve(problem: Problem, search: Search, max_iterations: int, start: Start | None = None) -> None:
    """Tighten the bounds of ``search`` until they meet. Its witness is a ``Tilt`` with the outputs that it uses."""
    point = _first_point(problem, start)
    exact, rounds = False, 0
    with progress("Rate distortion") as show, search.interruptible():
        for iteration in range(max_iterations + 1):
            gains = point.tilt.gains()
            all_gains = gains if point.outputs is None else point.tilt.gains_in(problem)
            search.raise_lower(point.tilt.lower(all_gains))
            information = point.tilt.information(gains) + float(point.tilt.tau @ (problem.limits - point.tilt.means))
            search.record(information, point.tilt.tau)
            gap = information - search.lower
            if gap <= search.gap or iteration == max_iterations or search.stalled():
                point = _certified(point, search)
                if search.converged or search.stalled() or iteration == max_iterations:
                    return
                gains, exact = point.tilt.gains(), True
            show(f"iteration {iteration}, gap {gap:.1e}")
            if point.outputs is not None:
                grown = _with_more_outputs(problem, point, all_gains, search.gap, rounds >= PRICING_ROUNDS)
                if grown is not point:
                    point, gains, rounds = grown, grown.tilt.gains(), rounds + 1
                    search.restart_patience()
                del grown
            # The barrier must not fall far below the gap that the gains show, or the steps become short.
            floor = max(search.gap / 8, min(gap / 1000, point.complementarity), 1e-15)
            point, exact = _advance(point, gains, floor, exact)
    if search.upper == np.inf:
        _certified(point, search)


def _certified(point: _Point, search: Search) -> _Point:
    found = m_step(point.tilt.problem, point.tilt.output, point.tilt.tau)
    search.reduce_upper(found.upper(found.gains()), (found, point.outputs))
    return point._replace(tilt=found)


def _centred(found: Tilt, outputs: np.ndarray | None) -> _Point:
    """A start whose barrier matches its distance from the optimum."""
    gains = found.gains()
    barrier = np.maximum(np.abs(found.output * (1 - gains)).mean(1, keepdims=True), 1e-9 / gains.shape[1])
    return _Point(found, np.maximum(1 - gains, 0) + barrier / found.output, outputs)


def _first_point(problem: Problem, start: Start | None, few: bool = True) -> _Point:
    uniform = uniform_output(problem)
    output = uniform if start is None else 0.9 * start.output + 0.1 * uniform
    found = m_step(problem, output, first_multipliers(problem) if start is None else start.tau, 1e-3)
    if output.shape[1] <= 2 * FEW_OUTPUTS:
        return _centred(found, None)
    for _ in range(4):  # e-steps at fixed multipliers cost two products each
        output = np.maximum(found.output * found.gains(), 1e-6 * uniform)
        found = found._replace(output=output, sums=(found.kernel @ output[..., None])[..., 0])
    tau = found.tau
    del found
    sampled = _on_few_outputs(problem, output, tau) if few else None
    return sampled or _centred(m_step(problem, output, tau, 1e-3), None)


def _on_few_outputs(problem: Problem, output: np.ndarray, tau: np.ndarray) -> _Point | None:
    """A start on a sample of the outputs that meets the limits with room to spare, if a small one does."""
    best, needed = (problem.weights * problem.scores(tau).max(-1)).sum(), tau @ problem.limits
    size = FEW_OUTPUTS
    while 2 * size < output.shape[1]:
        outputs = _spread_sample(output, size)
        part = problem.on_outputs(outputs)
        reach = part.scores(tau).max(-1)
        if np.isfinite(reach).all() and (problem.weights * reach).sum() >= needed + (best - needed) / 3:
            masses = np.take_along_axis(output, outputs, 1)
            with suppress(InfeasibleError):
                return _centred(m_step(part, masses / masses.sum(1, keepdims=True), tau, 1e-3), outputs)
        size *= 2
    return None


def _spread_sample(output: np.ndarray, size: int) -> np.ndarray:
    """Outputs at even quantiles of the law, so that an ordered alphabet is covered; then the heaviest others."""
    quantiles = np.floor(np.cumsum(np.sqrt(output), 1) / np.sqrt(output).sum(1, keepdims=True) * (0.7 * size) + 0.5)
    priority = output + (np.diff(quantiles, axis=1, prepend=0) > 0)
    return np.argsort(-priority, axis=1)[:, :size]


def _with_more_outputs(problem: Problem, point: _Point, gains: np.ndarray, gap: float, hurry: bool) -> _Point:
    """The point with the most promising unused outputs added."""
    found, outputs = point.tilt, point.outputs
    assert outputs is not None
    size, total = outputs.shape[1], gains.shape[1]
    excess = np.log(np.clip(gains, 1e-300, 1e300)) + np.log(found.output.sum(1, keepdims=True))
    excess -= np.minimum(np.take_along_axis(excess, outputs, 1).max(1, keepdims=True), 0)
    np.put_along_axis(excess, outputs, -np.inf, 1)
    # Neighbours in an ordered alphabet are near duplicates: one from each peak is enough.
    wanted = excess > gap / 8
    wanted[:, 1:] &= excess[:, 1:] >= excess[:, :-1]
    wanted[:, :-1] &= excess[:, :-1] > excess[:, 1:]
    count = min(int(wanted.sum(1).max()), size // 2)
    if not count:
        return point
    if total > DIRECT_SIZE and (hurry or size + count > total / 2):
        return _first_point(problem, Start(uniform_output(problem), found.tau), few=False)
    joining = np.argsort(-(excess + 1e4 * wanted), axis=1)[:, :count]
    barrier = point.complementarity / size
    slack = np.maximum(np.abs(np.take_along_axis(excess, joining, 1)), np.sqrt(barrier * size)).clip(max=1)
    outputs = np.hstack([outputs, joining])
    output = np.hstack([found.output, np.maximum(barrier / slack, SMALLEST_MASS)])
    found = m_step(problem.on_outputs(outputs), output, found.tau, 0.1 * point.complementarity)
    return _Point(found, np.hstack([point.slack, slack]), outputs)


def _advance(point: _Point, gains: np.ndarray, floor: float, exact: bool) -> tuple[_Point, bool]:
    """One Newton step, with a line search on the barrier function. A hard search makes later m-steps exact."""
    found, side = point.tilt, point.tilt.problem.side
    small = point.outputs is None and gains.shape[1] <= 2 * FEW_OUTPUTS
    step = _direction(point, gains, floor, small and not exact)
    error = 0.0 if exact else 0.03 * step.barrier * gains.shape[1]

    def merit(trial: Tilt) -> float:
        return trial.dual + float(side @ (trial.output - step.barrier * np.log(trial.output)).sum(1))

    keep = max(0.99, 1 - point.complementarity)
    length, before = min(1.0, keep * _room(found.output, step.output)), merit(found)
    slope = min(0.0, float(side @ ((1 - gains - step.barrier / found.output) * step.output).sum(1)))
    # Along limits that are nearly dependent, the predicted change of the multipliers is noise.
    turn = step.tau if np.abs(step.tau).max() <= 100 * (1 + np.abs(found.tau).max()) else 0 * step.tau
    for attempt in range(20):
        output = np.maximum(found.output + length * step.output, SMALLEST_MASS)
        trial = m_step(found.problem, output, found.tau + length * turn, error)
        if merit(trial) <= before + 0.01 * length * slope + 4 * error + found.rounding:
            break
        if attempt == 3 and not exact:
            return point._replace(tilt=m_step(found.problem, found.output, found.tau)), True
        length, trial = length / 3, found
    slack = point.slack + min(1.0, keep * _room(point.slack, step.slack)) * step.slack
    centre = step.barrier / trial.output
    return _Point(trial, np.clip(slack, centre / 100, centre * 1e6), point.outputs), exact


def _room(values: np.ndarray, change: np.ndarray) -> float:
    """The longest step that keeps ``values`` positive."""
    return 1 / max(1e-9, float(-(change / values).min()))


def _direction(point: _Point, gains: np.ndarray, floor: float, correct: bool) -> _Direction:
    """The Newton direction, towards a barrier chosen by Mehrotra's rule from the step with no barrier.

    With ``correct``, a second solve makes up for the curvature of that step.
    """
    found, slack = point.tilt, point.slack
    output, side = found.output, found.problem.side
    changes, loads = newton_solver(found, slack / output), np.empty((*output.shape, 2))
    loads[..., 0], loads[..., 1] = gains - 1, 1 / output
    moves, turns = changes(loads)
    bold_slack = -slack * (1 + moves[..., 0] / output)
    primal = min(1.0, _room(output, moves[..., 0])) * moves[..., 0]
    dual = min(1.0, _room(slack, bold_slack)) * bold_slack
    now, reached = point.complementarity, float(side @ ((output + primal) * (slack + dual)).sum(1))
    barrier = max(min(0.3, max(1e-3 if correct else 1e-2, (reached / now) ** 2)) * now, floor) / output.shape[1]
    if correct:
        aim = barrier - primal * dual
        move, turn = (change[..., 0] for change in changes((gains - 1 + aim / output)[..., None]))
        if side @ ((1 - gains - barrier / output) * move).sum(1) < 0:  # still downhill
            return _Direction(move, (aim - slack * move) / output - slack, turn, barrier)
    move = moves[..., 0] + barrier * moves[..., 1]
    return _Direction(move, (barrier - slack * move) / output - slack, turns @ [1, barrier], barrier)
