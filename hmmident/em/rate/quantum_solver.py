"""Solvers for quantum rate distortion: accelerated joint updates, Newton's method, and Algorithm 14 as printed."""

from collections.abc import Callable
from operator import itemgetter

import numpy as np

from hmmident.em.acceleration import Iterate
from hmmident.em.loop import Run, Step, alternate
from hmmident.em.rate.quantum_end import within_reach
from hmmident.em.rate.quantum_steps import Task
from hmmident.em.rate.states import Member
from hmmident.geometry.arrays import EPSILON
from hmmident.geometry.hermitian import exp_differences
from hmmident.progress import progress

REVIEW_INTERVAL = 40
NEARLY_LINEAR = 0.1
"""The size of an update below which the Hessian hardly changes."""
COSTLY_HESSIAN = 5e7
"""Multiplications, past which slow progress of the cheap iteration is still better than Newton's method."""

Show = Callable[[str], None]


def solve(task: Task, method: str, max_iterations: int, start: np.ndarray | None = None) -> None:
    """Tighten the bounds of the task's search until they meet."""
    search = task.search
    with progress("Quantum rate distortion") as show, search.interruptible():
        if method == "em":
            _printed(task, max_iterations, show)
            return
        point = _accelerated(task, task.first_point() if start is None else start, max_iterations, show)
        if not search.converged and not search.interrupted:
            _newton(task, point, max_iterations, show)


def _cost_variance(task: Task, member: Member) -> float:
    """The derivative of the mean cost in ``tau``."""
    cost = task.states.cost_between(member.vectors)
    return max(float(np.vdot(cost, exp_differences(member.logs) * cost).real - member.gradient[-1] ** 2), EPSILON)


def _accelerated(task: Task, start: np.ndarray, max_iterations: int, show: Show) -> np.ndarray:
    """Update ``Y``, ``S`` and ``tau`` together, from one eigendecomposition a step, under Anderson mixing.

    Once the updates are small, one Hessian turns them into the steps of a chord method, if it is cheap enough.
    """
    states, search, output = task.states, task.search, task.output_part
    log_reference = states.apply(np.log, states.reference)
    variance, measured_at, reviewed = 1.0, np.inf, np.inf
    chord: np.ndarray | None = None

    def step(point: np.ndarray) -> Step:
        nonlocal variance, measured_at
        if not -1e6 < point[-1] < 0:
            return Step(np.inf)
        member = states.member(point)
        log_output = task.log_output(member, task.barrier)
        marginal = member.gradient[: output.start]
        correction = log_reference - states.apply(lambda values: np.log(np.maximum(values, 1e-30)), marginal)
        # Aiming a little below the limit leaves room for the repair of the marginal.
        excess = member.gradient[-1] - task.limit - search.gap / (4 * min(point[-1], -1))
        if chord is None and abs(point[-1] - measured_at) > -0.2 * point[-1]:
            variance, measured_at = _cost_variance(task, member), point[-1]
        turn = min(max(-excess / variance, min(point[-1], -1)), -point[-1] / 3)
        change = np.concatenate([correction, log_output - point[output], [turn]])
        size = float(change @ change) ** 0.5
        if task.bound(member, log_output, size > 100 * search.gap) <= search.gap >= abs(excess * point[-1]):
            task.certify(member)
        show(f"iteration {len(search.rates)}")
        image = point + (relaxation * change if chord is None else chord @ change)
        return Step(size, (image, member), search.upper - search.lower)

    def too_slow(iteration: int, current: Iterate) -> bool:
        nonlocal reviewed
        if iteration % REVIEW_INTERVAL == 0:
            before, reviewed = reviewed if iteration else np.inf, current.objective
            if reviewed > before / (2 if states.hessian_work > COSTLY_HESSIAN else 30):
                return True
        return len(search.rates) > max_iterations // 2

    def run(point: np.ndarray, stop: Callable[[int, Iterate], bool]) -> Run:
        found = alternate(
            step,
            itemgetter(0),
            point,
            tolerance=search.gap,
            max_iterations=max_iterations,
            acceleration="anderson",
            callback=lambda *now: too_slow(*now) or stop(*now),
        )
        search.interrupted = found.status == "interrupted"
        return found

    # All three updates fall short of the fixed point, so mild over-relaxation saves steps.
    relaxation = np.repeat([1.3, 1.8, 1.5], [output.start, len(start) - output.start - 1, 1])
    near = NEARLY_LINEAR if states.hessian_work <= 2 * COSTLY_HESSIAN else 0.0
    found = run(start, lambda _, current: current.objective < near)
    if found.status == "stopped" and (first := found.objective) < near:
        chord = _chord(task, found.point[1], variance)
        point = found.parameters + chord @ ((found.point[0] - found.parameters) / relaxation)
        trial = run(point, lambda iteration, current: current.objective > first / 2 ** (iteration - 3))
        chord, found = None, trial if trial.objective < first else found
        if not search.converged and not search.interrupted:
            found = run(found.parameters, lambda *_: False)
    return found.parameters


def _chord(task: Task, member: Member, variance: float) -> np.ndarray:
    """Minus the inverse of the derivative of the joint update, at ``member``."""
    states, output, slopes = task.states, task.output_part, member.hessian().copy()
    marginal, lifted = (
        states.apply(lambda values: np.maximum(values, 0) + task.barrier, member.gradient[part])
        for part in (slice(output.start), output)
    )
    slopes[: output.start] = np.linalg.solve(states.metric(marginal), slopes[: output.start])
    slopes[output] = -np.linalg.solve(states.metric(lifted), slopes[output])
    slopes[-1] /= variance
    np.einsum("ii->i", slopes)[output] += 1
    # The ridge stands in for directions without effect, such as a constant added to Y.
    return np.linalg.inv(slopes + 1e-3 * np.eye(len(slopes)))


def _newton(task: Task, point: np.ndarray, max_iterations: int, show: Show) -> None:
    """Newton's method in the output state after exact m-steps, along the path of a ``log det`` barrier."""
    task, start = within_reach(task)
    states, search, output = task.states, task.search, task.output_part
    size = states.output_identity.sum()
    barrier = max(task.barrier, 1e-3 / size)
    point = start if start is not None else point.copy() if point[-1] > -100 else task.first_point()
    point[output] = task.log_output(states.member(point), barrier)
    member = task.m_step(point)
    task.certify(member, insist=True)
    search.restart_patience()
    settled = 0
    while True:
        gap = task.bound(member, task.log_output(member, task.barrier / 2))
        settled += barrier == task.barrier and gap <= search.gap / 2 + 4 * task.rounding(member)
        ending = settled > 4 or search.stalled() or len(search.rates) > max_iterations
        task.certify(member, insist=ending or gap <= search.gap / 2)
        if search.converged or ending:
            return
        show(f"iteration {len(search.rates)}, gap {gap:.1e}")
        # The Hessian keeps the barrier that the point is centred for, which makes the step follow the path.
        reduced, response = _reduced_hessian(task, member, barrier)
        slope = states.apply(np.exp, member.point[output]) - member.gradient[output] - barrier * states.output_identity
        if slope @ np.linalg.solve(reduced, slope) <= barrier / 2:
            lowered = max(task.barrier, barrier / 12)
            slope, barrier = slope + (barrier - lowered) * states.output_identity, lowered
            if barrier > task.barrier:
                search.restart_patience()
        member = _line_search(task, member, -np.linalg.solve(reduced, slope), slope, response, barrier)


def _reduced_hessian(task: Task, member: Member, barrier: float) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian in ``S`` of the divergence after the m-step, and the response of the m-step's multipliers."""
    states, output, hessian = task.states, task.output_part, member.hessian()
    free = task.free
    inner = hessian[np.ix_(free, free)]
    inner.flat[:: len(free) + 1] = np.abs(inner.diagonal()) * (1 + 1e-13) + 1e-100
    response = -np.linalg.solve(inner, hessian[free, output])
    lifted = states.apply(lambda values: np.maximum(values, 0) + barrier, member.gradient[output])
    outer = states.log_curvature(states.apply(np.exp, member.point[output]), lifted)
    return outer - hessian[output, output] - hessian[output, free] @ response, response


def _line_search(
    task: Task, member: Member, move: np.ndarray, slope: np.ndarray, response: np.ndarray, barrier: float
) -> Member:
    """Search along a straight line of output states, on which the merit is convex, with tangent ``move`` in ``S``."""
    states, output = task.states, task.output_part
    state = states.apply(np.exp, member.point[output])
    change = states.metric(state) @ move

    def merit(trial: Member) -> float:
        logs = states.eigenvalues(trial.point[output])
        return task.dual(trial) + float((np.exp(logs) - barrier * logs).sum())

    before, length = merit(member), 1.0
    while length > 1e-9 and states.eigenvalues(0.95 * state + length * change).min() <= 0:
        length *= 0.8
    for _ in range(8):
        point = member.point.copy()
        point[output] = states.apply(lambda values: np.log(np.maximum(values, 1e-15)), state + length * change)
        point[task.free] += response @ (point - member.point)[output]
        trial = task.m_step(point, (1e-3 * barrier) ** 2)
        if merit(trial) <= before + 0.01 * length * min(float(slope @ move), 0) + 4 * task.rounding(member):
            return trial
        length /= 3
    point = member.point.copy()
    point[output] = task.log_output(member, barrier)  # a plain em step never goes uphill
    return task.m_step(point)


def _printed(task: Task, max_iterations: int, show: Show) -> None:
    """Algorithm 14, from the maximally mixed output."""
    task, start = within_reach(task)
    search, output = task.search, task.output_part
    member = task.m_step(task.first_point() if start is None else start)
    task.certify(member, insist=True)

    def m_step(logs: np.ndarray) -> Step:
        nonlocal member
        point = member.point.copy()
        point[output] = logs
        member = task.m_step(point)
        log_output = task.log_output(member, task.barrier)
        gap = task.bound(member, log_output)
        task.certify(member, insist=gap <= search.gap)
        show(f"iteration {len(search.rates)}, gap {search.upper - search.lower:.1e}")
        return Step(task.dual(member), log_output, search.upper - search.lower)

    run = alternate(
        m_step, lambda logs: logs, member.point[output], tolerance=search.gap, max_iterations=max_iterations
    )
    search.interrupted = run.status == "interrupted"
