"""Solvers for quantum rate distortion: accelerated joint updates, Newton's method, and Algorithm 14 as printed."""

from collections.abc import Callable

import numpy as np

from hmmident.em.loop import Step, alternate
from hmmident.em.rate.quantum_steps import FEASIBILITY, Task, least_cost
from hmmident.em.rate.states import Member
from hmmident.errors import InfeasibleError
from hmmident.geometry.arrays import EPSILON
from hmmident.geometry.hermitian import adjoint, exp_differences
from hmmident.progress import progress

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
    cost = adjoint(member.vectors) @ task.states.cost @ member.vectors
    return float(np.vdot(cost, exp_differences(member.logs) * cost).real - member.gradient[-1] ** 2) + EPSILON


def _accelerated(task: Task, start: np.ndarray, max_iterations: int, show: Show) -> np.ndarray:
    """Update ``Y``, ``S`` and ``tau`` together, from one eigendecomposition a step, under Anderson mixing."""
    states, search, output = task.states, task.search, task.output_part
    log_reference = states.apply(np.log, states.reference)

    def step(point: np.ndarray) -> Step:
        if not -1e6 < point[-1] < 0:
            return Step(np.inf)
        member = states.member(point)
        log_output = task.log_output(member, task.barrier)
        marginal = member.gradient[: output.start]
        correction = log_reference - states.apply(lambda values: np.log(np.maximum(values, 1e-30)), marginal)
        # Aiming a little below the limit leaves room for the repair of the marginal.
        excess = member.gradient[-1] - task.limit - search.gap / (4 * min(point[-1], -1))
        turn = np.clip(-excess / _cost_variance(task, member), min(point[-1], -1), -point[-1] / 2)
        change = np.r_[correction, log_output - point[output], turn]
        if task.bound(member, log_output) <= search.gap and abs(excess * point[-1]) <= search.gap:
            task.certify(member)
        show(f"iteration {len(search.rates)}")
        return Step(float(np.linalg.norm(change)), point + change, search.upper - search.lower)

    run = alternate(
        step,
        lambda image: image,
        start,
        tolerance=search.gap,
        max_iterations=max_iterations,
        acceleration="anderson",
        callback=lambda iteration, _: len(search.rates) > min(max_iterations, 150),
    )
    search.interrupted = run.status == "interrupted"
    return run.parameters


def _first_m_step(task: Task, point: np.ndarray) -> tuple[Member, float]:
    """A feasible member and the mean cost to aim at; or ``InfeasibleError``, with the least cost."""
    member = task.m_step(point, task.limit)
    task.certify(member)
    aim = task.limit + task.search.gap / (16 * min(member.point[-1], -1))
    if member.point[-1] > -1e5:
        aimed = task.m_step(member.point, aim)
        task.certify(aimed)
        if task.search.upper < np.inf and aimed.point[-1] > 2 * member.point[-1] - 1:
            return aimed, aim
    if task.search.upper < np.inf:
        return member, task.limit
    least = least_cost(task)
    if least > task.limit + FEASIBILITY:
        raise InfeasibleError("No state meets the limit.", least=least)
    aim = max(least, task.limit) + FEASIBILITY / 2
    return task.m_step(task.first_point(), aim), aim


def _newton(task: Task, point: np.ndarray, max_iterations: int, show: Show) -> None:
    """Newton's method in ``S`` after exact m-steps, along the path of a ``log det`` barrier on the output state."""
    states, search, output = task.states, task.search, task.output_part
    size = states.output_identity.sum()
    barrier = max(task.barrier, 1e-3 / size)
    point = task.first_point()
    member, aim = _first_m_step(task, point)
    search.restart_patience()
    while True:
        gap = task.bound(member, task.log_output(member, task.barrier / 2))
        task.certify(member)
        if search.converged or search.stalled() or len(search.rates) > max_iterations:
            return
        show(f"iteration {len(search.rates)}, gap {gap:.1e}")
        logs = member.point[output]
        slope = states.apply(np.exp, logs) - member.gradient[output] - barrier * states.output_identity
        direction = _direction(task, member, slope, barrier)
        if -slope @ direction[output] <= barrier * size or gap <= 3 * barrier * size:
            barrier = max(task.barrier, min(barrier / 5, barrier**1.3))
            slope = states.apply(np.exp, logs) - member.gradient[output] - barrier * states.output_identity
            direction = _direction(task, member, slope, barrier)
        member = _line_search(task, member, direction, float(slope @ direction[output]), barrier, aim)


def _direction(task: Task, member: Member, slope: np.ndarray, barrier: float) -> np.ndarray:
    """The Newton direction of ``S``, with the response of the m-step's multipliers."""
    states, output, hessian = task.states, task.output_part, member.hessian()
    free = np.r_[: output.start, -1]
    inner = hessian[np.ix_(free, free)]
    inner.flat[:: len(free) + 1] = np.abs(inner.diagonal()) * (1 + 1e-13) + 1e-30
    response = np.linalg.solve(inner, hessian[free, output])
    lifted = states.apply(lambda values: np.maximum(values, 0) + barrier, member.gradient[output])
    reduced = states.metric(lifted) - hessian[output, output] + hessian[output, free] @ response
    move = -np.linalg.solve(reduced, slope)
    # The step is one in the eigenvalues, not in their logarithms: when a vanishing one should fall tenfold it is -9.
    move = states.apply(lambda values: np.sign(values) * np.log1p(np.abs(values)), move)
    direction = np.empty_like(member.point)
    direction[output], direction[free] = move, -response @ move
    return direction


def _line_search(task: Task, member: Member, direction: np.ndarray, slope: float, barrier: float, aim: float) -> Member:
    states, output = task.states, task.output_part

    def merit(trial: Member) -> float:
        logs = states.eigenvalues(trial.point[output])
        return task.dual(trial, aim) + float((np.exp(logs) - barrier * logs).sum())

    before, length = merit(member), 1.0
    for _ in range(12):
        trial = task.m_step(member.point + length * direction, aim, (1e-3 * barrier) ** 2)
        if merit(trial) <= before + 0.01 * length * min(slope, 0) + 4 * task.rounding(member):
            return trial
        length /= 3
    point = member.point.copy()
    point[output] = task.log_output(member, barrier)  # a plain em step never goes uphill
    return task.m_step(point, aim)


def _printed(task: Task, max_iterations: int, show: Show) -> None:
    """Algorithm 14, from the maximally mixed output."""
    search, output = task.search, task.output_part
    member, aim = _first_m_step(task, task.first_point())

    def m_step(logs: np.ndarray) -> Step:
        nonlocal member
        point = member.point.copy()
        point[output] = logs
        member = task.m_step(point, aim)
        log_output = task.log_output(member, task.barrier)
        task.bound(member, log_output)
        task.certify(member)
        show(f"iteration {len(search.rates)}, gap {search.upper - search.lower:.1e}")
        return Step(task.dual(member, aim), log_output, search.upper - search.lower)

    run = alternate(
        m_step, lambda logs: logs, member.point[output], tolerance=search.gap, max_iterations=max_iterations
    )
    search.interrupted = run.status == "interrupted"
