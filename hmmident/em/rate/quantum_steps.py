"""The quantum m-step, and the bounds that a state proves."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hmmident.em.rate.results import Search
from hmmident.em.rate.states import Candidate, Face, Full, Member, States
from hmmident.geometry.arrays import EPSILON, entropy
from hmmident.geometry.convex import Expansion, minimize_tilted

FEASIBILITY = 1e-14
"""A state meets the limit when it misses by no more than this, for a cost of norm about 1."""
ON_FACE = 1e-12
"""A state on a face has the right marginal when it misses by no more than this."""


class Task(NamedTuple):
    """Find the least mutual information at mean cost ``limit``, which is below that of every product state."""

    states: States
    limit: float
    equality: bool
    search: Search
    resolution: float = 0.0
    """How far rounding may have moved the limit, or the cost of a state."""

    @property
    def output_part(self) -> slice:
        return slice(len(self.states.reference), -1)

    @property
    def barrier(self) -> float:
        """The weight of ``-log det`` of the output state, which keeps its logarithm finite and accurate."""
        return max(self.search.gap / (4 * self.states.output_identity.sum()), 1e-14)

    def on(self, face: Face | None) -> "Task":
        """The task of the least mutual information among all states on ``face``."""
        return self._replace(states=Full(self.states.spectrum, 0 * self.states.cost, face), limit=0.0)

    def first_point(self) -> np.ndarray:
        states, identity = self.states, self.states.output_identity
        return np.r_[states.apply(np.log, states.reference), -np.log(identity.sum()) * identity, -1.0]

    def log_output(self, member: Member, barrier: float) -> np.ndarray:
        """The e-step: the logarithm of the output marginal, lifted by ``barrier``."""
        return self.states.apply(
            lambda values: np.log(np.maximum(values, 0) + barrier), member.gradient[self.output_part]
        )

    def dual(self, member: Member, limit: float) -> float:
        """The Lagrangian; after an exact m-step, the divergence of the state from the product it was tilted from."""
        reference, point = self.states.reference, member.point
        linear = float(point[: len(reference)] @ reference + point[-1] * limit)
        return entropy(self.states.spectrum) + linear - member.log_trace

    def rounding(self, member: Member) -> float:
        return 2 * EPSILON * (64 + float(np.abs(member.logs).max()) + abs(member.log_trace) + 2 * abs(member.point[-1]))

    def bound(self, member: Member, log_output: np.ndarray, rough: bool = False) -> float:
        """Record the lower bound of any ``member``, and return about how far its own rate is above the best one.

        ``log_output`` is at least the logarithm of the output marginal. The bound is data processing: a feasible
        state is no nearer to ``member`` than their outputs are to each other. A ``rough`` bound saves a spectrum.
        """
        shift = log_output - member.point[self.output_part]
        dual = self.dual(member, self.limit)
        if member.point[-1] <= 0:
            largest = (shift @ shift) ** 0.5 if rough else self.states.eigenvalues(shift).max()
            self.search.raise_lower(dual - float(largest) - self.rounding(member))
        rate = dual - float(shift @ member.gradient[self.output_part])
        self.search.record(rate, member.point[-1])
        return rate - self.search.lower

    def certify(self, member: Member, insist: bool = False) -> bool:
        """Record the upper bound of the repaired ``member``, and say whether that met the limit.

        With ``insist``, a state just over the limit is mixed with a colder one that is under it.
        """
        states, state = self.states, self.states.repaired(member)
        if isinstance(states, Full) and states.face is not None:
            return self._certify_on_face(member, state)
        mean, colder = states.mean_cost(state), member
        for chill in (1e-8, 1e-6, 1e-4, 1e-2, 0.3, 1, 3, 3, 3, 3) if insist else ():
            if mean <= self.limit:
                break
            colder = self.with_marginal(np.r_[colder.point[:-1], colder.point[-1] * (1 + chill)])
            anchor = states.repaired(colder)
            least = states.mean_cost(anchor)
            if least < self.limit:
                state, mean = state.mixed(anchor, (mean - self.limit) / (mean - least)), self.limit
            elif chill > 0.1 and least <= self.limit + FEASIBILITY:
                state, mean = (state, mean) if mean <= self.limit + FEASIBILITY else (anchor, least)
                break
        if mean > self.limit + FEASIBILITY:
            return False
        if self.equality and mean < self.limit:
            product = states.product(state)
            state = state.mixed(product, (self.limit - mean) / (states.mean_cost(product) - mean))
        allowance = 2 * abs(member.point[-1]) * max(0.0, mean - self.limit) + 64 * EPSILON * len(member.logs)
        self.search.reduce_upper(states.information(state) + allowance, (state, member.point))
        return True

    def _certify_on_face(self, member: Member, state: Candidate) -> bool:
        """A repair leaves the face, and the rate falls steeply off it: only one as small as rounding will do."""
        error = self.marginal_error(member)
        if error > ON_FACE:
            return False
        allowance = 64 * (error + EPSILON * len(member.vectors))
        self.search.reduce_upper(self.states.information(state) + allowance, (state, None))
        return True

    def marginal_error(self, member: Member) -> float:
        reference = self.states.reference
        return float(np.abs(member.gradient[: len(reference)] - reference).max())

    def with_marginal(self, point: np.ndarray) -> Member:
        """The member with the right reference marginal, at the ``S`` and ``tau`` of ``point``."""
        free = np.arange(len(self.states.reference))
        expand = partial(_expand_part, self.states, point, free)
        return minimize_tilted(expand, self.states.reference, point[free]).expansion.member

    def m_step(self, point: np.ndarray, limit: float, error: float = 0.0) -> Member:
        """The state nearest to the product with output ``exp(S)`` that has the right marginal and mean cost."""
        free = np.r_[: len(self.states.reference), -1]
        target = np.r_[self.states.reference, limit]
        ceiling = 1 + 2 * entropy(self.states.spectrum) - self.states.eigenvalues(point[self.output_part]).min()

        def accept(_: np.ndarray, here: Expansion) -> bool:
            if self.dual(here.member, limit) > ceiling or here.member.point[-1] < -1e9:
                return True  # the limit is out of reach, or at the end of its range
            slope = here.gradient - target
            if np.abs(slope).max() <= FEASIBILITY / 2:
                return True  # at the end of the range, tau would grow without end in pursuit of rounding errors
            variance = np.abs(here.member.hessian().diagonal()[free]) + EPSILON
            return bool((slope * slope / variance).sum() <= error and abs(slope[-1]) <= 0.02 * variance[-1])

        expand = partial(_expand_part, self.states, point, free)
        return minimize_tilted(expand, target, point[free], free < 0, accept).expansion.member


def _expand_part(states: States, point: np.ndarray, free: np.ndarray, values: np.ndarray) -> Expansion:
    point = point.copy()
    point[free] = values
    member = states.member(point)

    def curvature(columns: np.ndarray) -> np.ndarray:
        return member.hessian()[np.ix_(free, free)] @ columns

    return Expansion(member.log_trace, member.gradient[free], curvature, member)
