"""The low end of a quantum curve: the least feasible cost, and the form in which limits near it are solved.

The least cost is a semidefinite program. Its dual asks for the ``Y`` with the largest ``Tr Y rho`` whose slack
``C - Y (x) I`` is positive semidefinite, and a state is optimal exactly when it lives on the kernel of that slack.
Cooling finds it. After each stage the logarithm of the state becomes the cost, which changes every mean cost by the
same amount and keeps the next stage's numbers small.
"""

from typing import NamedTuple

import numpy as np

from hmmident.em.rate.quantum_steps import FEASIBILITY, Task
from hmmident.em.rate.states import Framed, Full, Member
from hmmident.errors import HmmidentError, InfeasibleError
from hmmident.geometry.hermitian import from_spectrum

NEAR = 1e-5
"""A limit within this of the least cost, for a cost of norm about 1, is solved relative to it."""
STAGES = -np.r_[4.0 ** np.arange(5), 32.0 ** np.arange(2, 10), 2e15]
"""The values of ``tau``. At the last, only costs that are equal to rounding still mix."""
TIED = 3e-14
"""Levels of the slack up to this belong to its kernel."""
END_TAU = -1e12


class _End(NamedTuple):
    slack: Framed
    room: float
    """The limit minus the least cost."""
    floor: float
    """The least mean of the slack."""
    points: np.ndarray
    excesses: np.ndarray
    """The point of each stage, with the slack as the cost, and how far its mean cost is above the least."""


def within_reach(task: Task) -> tuple[Task, np.ndarray | None]:
    """Refuse a limit below the least cost. Restate one that is near it, and give a start for that."""
    end = _low_end(task)
    if end is None:
        return task, None
    if end.room < -max(FEASIBILITY, task.resolution):
        raise InfeasibleError("No state meets the limit.", least=task.limit - end.room)
    room, loosened = end.room, 0.0
    if room <= task.resolution:
        task.search.forget_bounds()  # they were for the limit to its last digit
        if approach := _on_kernel(task, end):
            return approach
        room = loosened = task.resolution
    framed = task._replace(states=end.slack, limit=end.floor + room, loosened=loosened)
    framed.certify(end.slack.member(end.points[-1]))
    return framed, end.points[np.argmax(end.excesses <= room)]


def least_cost(task: Task) -> float:
    """The least mean cost of a state with the right marginal."""
    if not isinstance(task.states, Full):
        return task.states.least_cost
    end = _low_end(task, near=np.inf)
    assert end is not None
    return task.limit - end.room


def _low_end(task: Task, near: float = NEAR) -> _End | None:
    """The end, or None once a state is within the limit by more than ``near``."""
    states, inputs = task.states, len(task.states.spectrum)
    if not isinstance(states, Full):
        return None
    identity, split = np.eye(inputs).ravel(), inputs**2
    points, costs = task.first_point()[None], np.zeros(0)
    potential = np.zeros(split)
    for stage, tau in enumerate(STAGES):
        member = task._replace(states=states).with_marginal(_guess(states, points, tau), -1e-4 / tau)
        cost = states.repaired(member).cost
        if cost + potential @ states.reference < task.limit - near:
            return None
        top = member.log_trace + member.logs.max() - member.point[split]  # S is a constant
        shift = (top * identity - member.point[:split]) / tau
        points, costs = np.vstack([points[:stage], member.point]), np.append(costs, cost) - shift @ states.reference
        points[:, :split] += points[:, -1:] * shift
        points[:, :split] -= points[:, split - 1, None] * identity
        states = slack = Framed.of(states.spectrum, member.vectors, (member.logs - member.logs.max()) / tau)
        potential += shift
    return _matched(task, member, slack, potential, points, costs)


def _guess(states: Full, points: np.ndarray, tau: float) -> np.ndarray:
    """A start for ``tau``: the last point, or the line through the last two, on which cold potentials lie."""
    guesses = [np.append(points[-1, :-1], tau)]
    if len(points) > 1:
        change = points[-1] - points[-2]
        guesses.append(points[-1] + (tau - points[-1, -1]) / change[-1] * change)
    split = len(states.reference)
    return min(guesses, key=lambda point: states.member(point).log_trace - point[:split] @ states.reference)


def _matched(
    task: Task, member: Member, slack: Framed, potential: np.ndarray, points: np.ndarray, costs: np.ndarray
) -> _End:
    """The end, measured against the limit at the coldest ``member``."""
    assert task.exact_room is not None
    weights = np.exp(member.logs)
    room = task.exact_room((member.vectors * np.sqrt(weights))[:, weights > 1e-60], slack.matrix(potential))
    slack = Framed.of(slack.spectrum, slack.basis, slack.levels, from_spectrum(weights, member.vectors))
    if slack.repaired(member).cost > 1e-9:
        raise HmmidentError("The least feasible distortion was not found. Please report the problem.")
    return _End(slack, room, float(weights @ slack.levels), points, costs - costs[-1])


def _on_kernel(task: Task, end: _End) -> tuple[Task, np.ndarray] | None:
    """The task of the least mutual information on the kernel of the slack, if a state there has the right marginal."""
    slack = end.slack
    states = Framed.of(slack.spectrum, slack.basis, np.where(slack.levels <= TIED, 0, np.maximum(slack.levels, 1)))
    confined = task._replace(states=states, limit=0.0, at_end=True)
    member = confined.with_marginal(np.append(end.points[STAGES <= END_TAU][0, :-1], END_TAU))
    return (confined, member.point) if -END_TAU * states.repaired(member).cost <= 1e-10 else None
