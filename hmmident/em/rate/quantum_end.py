"""The low end of a quantum curve: the least feasible cost, and the subspace that holds the states which attain it.

The least cost is a semidefinite program. Its dual asks for the ``Y`` with the largest ``Tr Y rho`` whose slack
``C - Y (x) I`` is positive semidefinite, and a state is optimal exactly when it lives on the kernel of that slack.
Cooling finds the dimension of the kernel, and Newton's method on these conditions finds the kernel to rounding.
"""

from typing import NamedTuple

import numpy as np

from hmmident.em.rate.quantum_steps import FEASIBILITY, ON_FACE, Task
from hmmident.em.rate.states import Face, Full, Member
from hmmident.geometry.arrays import EPSILON
from hmmident.geometry.hermitian import adjoint, from_spectrum, to_real

COLD = -1e4
"""From this multiplier on, each stage of cooling is tried as a start for Newton's method."""
NEAR = 1e-5
"""A limit within this of the least cost, for a cost of norm about 1, is solved relative to it."""


class End(NamedTuple):
    least: float
    face: Face | None = None
    slack: np.ndarray | None = None
    """Both are None where the optimal states could not be told from the others."""


def low_end(task: Task) -> End | None:
    """The least mean cost of a state with the right marginal; None once a state is well within the task's limit."""
    states, point = task.states, task.first_point()
    if not isinstance(states, Full):
        return End(states.least_cost)
    free = np.arange(len(states.reference))
    least, before = np.inf, None
    while point[-1] > -1e14:
        member = task.with_marginal(point)
        least = min(least, states.mean_cost(states.repaired(member)))
        task.certify(member)
        if least < task.limit - NEAR:
            return None
        if point[-1] < COLD and (end := _polished(states, member)) and _is_attained(task, end):
            return end
        floor = (member.log_trace + member.logs.max() - member.point[free] @ states.reference) / point[-1]
        if point[-1] < -1e9 and not floor <= task.limit < least - FEASIBILITY:
            break
        # The potentials grow linearly in tau.
        point = member.point + (
            4 * (member.point - before) if before is not None else 3 * np.eye(len(point))[-1] * point
        )
        before = member.point
    return End(least)


def _polished(states: Full, member: Member) -> End | None:
    """The exact end near a cold ``member``, if Newton's method converges to one (Overton's iteration)."""
    rank = int((member.logs > -2 * np.sqrt(-member.point[-1])).sum())
    identity = np.eye(len(states.spectrum)).ravel()
    potential = (member.log_trace * identity - member.point[: len(identity)]) / member.point[-1]
    state, before = from_spectrum(np.exp(member.logs), member.vectors), np.inf
    for _ in range(12):
        slacks, vectors = np.linalg.eigh(states.cost - states.on_reference(potential))
        if rank < len(slacks) and slacks[rank] <= max(4 * np.abs(slacks[:rank]).max(), 1e-9):
            return None
        weights, turn = np.linalg.eigh(adjoint(vectors[:, :rank]) @ state @ vectors[:, :rank])
        kernel = vectors[:, :rank] @ turn
        block = to_real(from_spectrum(slacks[:rank], adjoint(turn)))
        face = Face.of(states, kernel)
        missing = states.reference - face.action @ np.diag(weights).ravel()
        error = max(np.abs(slacks[:rank]).max() / (1 + slacks[-1]), np.abs(missing).max())
        if error <= 16 * EPSILON or (before / 2 < error <= 256 * EPSILON):
            least = float(weights @ np.einsum("nk,nk->k", kernel.conj(), states.cost @ kernel).real)
            slack = from_spectrum(slacks[rank:], vectors[:, rank:])
            return End(least + float(potential @ missing), face, slack)
        # The kernel turns with Y, which supplies the part of the marginal that no state on it can.
        bend = states.turning(kernel * np.sqrt(np.maximum(weights, 0)), vectors[:, rank:] / np.sqrt(slacks[rank:]))
        move, idle = face.inverse.T @ block, face.idle
        move += idle @ _solve_where_definite(idle.T @ bend @ idle, idle.T @ (missing - bend @ move))
        change = states.matrix(face.inverse @ (missing - bend @ move))
        state, potential, before = kernel @ (np.diag(weights) + change) @ adjoint(kernel), potential + move, error
    return None


def _is_attained(task: Task, end: End) -> bool:
    """Whether some state on the face has the right marginal, which proves the face optimal."""
    confined = task.on(end.face)
    return confined.marginal_error(confined.with_marginal(confined.first_point())) <= ON_FACE


def _solve_where_definite(matrix: np.ndarray, load: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-13 * max(1.0, values.max(initial=0))
    return vectors[:, kept] @ (load @ vectors[:, kept] / values[kept])
