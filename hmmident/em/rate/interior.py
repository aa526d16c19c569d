"""The default classical method: a primal-dual interior-point method in the output law.

After the m-step, the divergence is a convex function of the output law ``q`` with gradient ``-gains``. Minimizing it
plus ``sum(q)`` over ``q >= 0`` normalizes ``q`` by itself, and the slack ``1 - gains`` is complementary to ``q``.
Large alphabets are solved on a few outputs, and those with a gain above 1 join as the run goes.
"""

from typing import NamedTuple

import numpy as np

from hmmident.em.rate.problem import Problem
from hmmident.em.rate.results import Search
from hmmident.em.rate.tilting import SMALLEST_MASS, Tilt, first_multipliers, m_step, row_blocks, uniform_output
from hmmident.errors import InfeasibleError, ModelError
from hmmident.progress import progress

FEW_OUTPUTS = 48
MAX_HESSIAN_ENTRIES = 2**27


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
    exact = False
    with progress("Rate distortion") as show, search.interruptible():
        for iteration in range(max_iterations + 1):
            gains = point.tilt.gains()
            all_gains = gains if point.outputs is None else point.tilt.gains_in(problem)
            search.raise_lower(point.tilt.lower(all_gains))
            information = point.tilt.information(gains)
            search.record(information, point.tilt.tau)
            gap = information - search.lower
            if gap <= search.gap or iteration == max_iterations or search.stalled():
                _certify(point, search)
                if search.converged or search.stalled() or iteration == max_iterations:
                    return
                exact = True
            show(f"iteration {iteration}, gap {gap:.1e}")
            floor = search.gap / 8
            if point.outputs is not None:
                point, missing = _with_more_outputs(problem, point, all_gains, search.gap)
                gains, floor = point.tilt.gains(), max(floor, min(missing / 10, point.complementarity))
            point, exact = _advance(point, gains, max(floor, 1e-15), exact)
    if search.upper == np.inf:
        _certify(point, search)


def _certify(point: _Point, search: Search) -> None:
    found = point.tilt if point.tilt.feasible else m_step(point.tilt.problem, point.tilt.output, point.tilt.tau)
    search.reduce_upper(found.upper(found.gains()), (found, point.outputs))


def _centred(found: Tilt, outputs: np.ndarray | None) -> _Point:
    """A start whose barrier matches its distance from the optimum."""
    gains = found.gains()
    barrier = np.maximum(np.abs(found.output * (1 - gains)).mean(1, keepdims=True), 1e-9 / gains.shape[1])
    return _Point(found, np.maximum(1 - gains, 0) + barrier / found.output, outputs)


def _first_point(problem: Problem, start: Start | None) -> _Point:
    uniform = uniform_output(problem)
    output = uniform if start is None else 0.9 * start.output + 0.1 * uniform
    tau = first_multipliers(problem) if start is None else start.tau
    found = m_step(problem, output, tau, 1e-3)
    if output.shape[1] <= 2 * FEW_OUTPUTS:
        return _centred(found, None)
    for _ in range(4):  # e-steps at fixed multipliers cost two products each
        output = np.maximum(found.output * found.gains(), 1e-6 * uniform)
        found = found._replace(output=output, sums=(found.kernel @ output[..., None])[..., 0])
    size, best = FEW_OUTPUTS, float((problem.weights * problem.scores(found.tau).max(-1)).sum())
    needed = float(found.tau @ problem.limits)
    while 2 * size < output.shape[1]:
        outputs = _spread_sample(output, size)
        part = problem.on_outputs(outputs)
        reach = part.scores(found.tau).max(-1)
        if np.isfinite(reach).all() and (problem.weights * reach).sum() >= needed + (best - needed) / 3:
            try:
                masses = np.take_along_axis(output, outputs, 1)
                return _centred(m_step(part, masses / masses.sum(1, keepdims=True), found.tau, 1e-3), outputs)
            except InfeasibleError:
                pass
        size *= 2
    tau, found = found.tau, None  # type: ignore[assignment]
    return _centred(m_step(problem, output, tau, 1e-3), None)


def _spread_sample(output: np.ndarray, size: int) -> np.ndarray:
    """Outputs at even quantiles of the law, so that an ordered alphabet is covered; then the heaviest others."""
    quantiles = np.floor(np.cumsum(np.sqrt(output), 1) / np.sqrt(output).sum(1, keepdims=True) * (0.7 * size) + 0.5)
    priority = output + (np.diff(quantiles, axis=1, prepend=0) > 0)
    return np.argsort(-priority, axis=1)[:, :size]


def _with_more_outputs(problem: Problem, point: _Point, gains: np.ndarray, gap: float) -> tuple[_Point, float]:
    """The point with the most promising unused outputs added, and the share of the gap that they stood for."""
    found, outputs = point.tilt, point.outputs
    assert outputs is not None
    size, total = outputs.shape[1], gains.shape[1]
    inside = np.take_along_axis(gains, outputs, 1).max(1, keepdims=True)
    excess = np.log(np.clip(gains, 1e-300, 1e300)) - np.log(np.minimum(inside, 1 / found.output.sum(1, keepdims=True)))
    np.put_along_axis(excess, outputs, -np.inf, 1)
    # Neighbours in an ordered alphabet are near duplicates: one from each peak is enough.
    padded = np.pad(excess, ((0, 0), (1, 1)), constant_values=-np.inf)
    wanted = (excess > gap / 8) & (excess >= padded[:, :-2]) & (excess > padded[:, 2:])
    count = min(int(wanted.sum(1).max()), size // 2)
    if not count:
        return point, 0.0
    count = total - size if size + count > 0.6 * total else count
    joining = np.argsort(-(excess + 1e4 * wanted), axis=1)[:, :count]
    barrier = point.complementarity / size
    slack = np.maximum(np.abs(np.take_along_axis(excess, joining, 1)), barrier * size).clip(max=1)
    outputs, slack = np.hstack([outputs, joining]), np.hstack([point.slack, slack])
    output = np.hstack([found.output, np.maximum(barrier / slack[:, size:], SMALLEST_MASS)])
    if size + count == total:
        order = np.argsort(outputs, 1)
        output, slack, outputs = np.take_along_axis(output, order, 1), np.take_along_axis(slack, order, 1), None
    part = problem if outputs is None else problem.on_outputs(outputs)
    missing = float(problem.side @ np.maximum(excess.max(1), 0))
    return _Point(m_step(part, output, found.tau, 1e-3 * point.complementarity), slack, outputs), missing


def _advance(point: _Point, gains: np.ndarray, floor: float, exact: bool) -> tuple[_Point, bool]:
    """One Newton step, with a line search on the barrier function. A hard search makes later m-steps exact."""
    found, side = point.tilt, point.tilt.problem.side
    step = _direction(point, gains, floor)
    error = 0.0 if exact else 1e-3 * step.barrier * gains.shape[1]

    def merit(trial: Tilt) -> float:
        return trial.dual + float(side @ (trial.output - step.barrier * np.log(trial.output)).sum(1))

    keep = max(0.99, 1 - point.complementarity)
    length, before = min(1.0, keep * _room(found.output, step.output)), merit(found)
    slope = min(0.0, float(side @ ((1 - gains - step.barrier / found.output) * step.output).sum(1)))
    for attempt in range(20):
        output = np.maximum(found.output + length * step.output, SMALLEST_MASS)
        trial = m_step(found.problem, output, found.tau + length * step.tau, error)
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


def _direction(point: _Point, gains: np.ndarray, floor: float) -> _Direction:
    """The Newton direction, towards a barrier chosen by Mehrotra's rule from the step with no barrier."""
    found, slack = point.tilt, point.slack
    output, side = found.output, found.problem.side
    moves, turns = _newton_solve(found, slack / output, np.stack([gains - 1, 1 / output], -1))
    bold = moves[..., 0]
    bold_slack = -slack * (1 + bold / output)
    reached = (output + min(1.0, _room(output, bold)) * bold) * (
        slack + min(1.0, _room(slack, bold_slack)) * bold_slack
    )
    now = point.complementarity
    share = min(0.5, max(1e-3, (float(side @ reached.sum(1)) / now) ** 2))
    barrier = max(share * now, floor) / output.shape[1]
    move = bold + barrier * moves[..., 1]
    return _Direction(move, (barrier - slack * move) / output - slack, turns @ [1, barrier], barrier)


def _newton_solve(found: Tilt, diagonal: np.ndarray, loads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Changes of the output law and of ``tau`` for two loads. The first also removes the m-step's residual."""
    problem = found.problem
    sides, size = diagonal.shape
    if sides * size * size > MAX_HESSIAN_ENTRIES:
        raise ModelError(f"The solution uses {size:,} outputs, too many for a Newton step. Use a coarser alphabet.")
    active = (found.tau != 0) | (~problem.at_most & (problem.scales != 0))
    ratios = (problem.source / found.sums)[:, None]
    coupling = -(ratios * found.row_means[active][:, :, None]) @ found.kernel
    for rows in row_blocks(problem):
        coupling += ratios[..., rows] @ (found.kernel[:, rows] * problem.costs[active, :, rows])
    coupling = coupling[:, :, 0].transpose(1, 2, 0)
    solved = np.linalg.solve(_hessian(found, diagonal), np.concatenate([loads, coupling], -1))
    projected = np.tensordot(problem.side, coupling.swapaxes(1, 2) @ solved, 1)
    schur = found.covariance[active][:, active] + projected[:, 2:]
    schur.flat[:: len(schur) + 1] = schur.diagonal() * (1 + 1e-13) + 1e-200
    projected[:, 0] += (found.means - problem.limits)[active]
    turns = np.zeros((len(active), 2))
    turns[active] = -np.linalg.solve(schur, projected[:, :2])
    return solved[..., :2] + solved[..., 2:] @ turns[active], turns


def _hessian(found: Tilt, diagonal: np.ndarray) -> np.ndarray:
    """``K' diag(p / Z^2) K + diag(diagonal)`` for each value of the side information."""
    factors = np.sqrt(found.problem.source) / found.sums
    factors[factors < 1e-50] = 0
    scaled = found.kernel * factors[..., None]
    hessian = scaled.swapaxes(1, 2) @ scaled
    entries = np.einsum("sii->si", hessian)
    entries += diagonal + 1e-14 * entries
    return hessian
