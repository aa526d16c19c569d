"""The quantum m-step, and the bounds that a state proves."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hmmident.em.rate.results import Search
from hmmident.em.rate.states import Member, States
from hmmident.geometry.arrays import EPSILON, entropy
from hmmident.geometry.convex import Expansion, minimize_tilted
from hmmident.geometry.hermitian import WIDE_SPECTRUM

FEASIBILITY = 1e-14
"""A state meets the limit when it misses by no more than this, for a cost of norm about 1."""
SETTLED = FEASIBILITY / 2
"""The relative error of a marginal or a mean cost that rounding alone explains."""


class Task(NamedTuple):
    """Find the least mutual information at mean cost ``limit``, which is below that of every product state."""

    states: States
    limit: float
    equality: bool
    search: Search
    resolution: float = 0.0
    """How far rounding may have moved the limit, or the cost of a state."""
    exact_room: Callable[[np.ndarray, np.ndarray], float] | None = None
    """For a factor of a state ``X`` and a ``Y``: the limit minus ``Tr C X + Tr Y (rho - Tr_B X)``, free of rounding."""
    at_end: bool = False
    """Whether the limit is the least cost. No ``tau`` is best there, so it is held fixed."""
    loosened: float = 0.0
    """How far the limit was raised above a least cost whose states could not be told from the others."""

    @property
    def free(self) -> np.ndarray:
        """The coordinates that an m-step moves. The last of ``Y`` stays, since adding a constant does nothing."""
        potentials = np.arange(len(self.states.reference) - 1)
        return potentials if self.at_end else np.append(potentials, -1)

    @property
    def output_part(self) -> slice:
        return slice(len(self.states.reference), -1)

    @property
    def barrier(self) -> float:
        """The weight of ``-log det`` of the output state, which keeps its logarithm finite and accurate."""
        return max(self.search.gap / (4 * self.states.output_identity.sum()), 1e-14)

    def first_point(self) -> np.ndarray:
        states, identity = self.states, self.states.output_identity
        return np.r_[states.apply(np.log, states.reference), -np.log(identity.sum()) * identity, -1.0]

    def log_output(self, member: Member, barrier: float) -> np.ndarray:
        """The e-step: the logarithm of the output marginal, lifted by ``barrier``."""
        return self.states.apply(
            lambda values: np.log(np.maximum(values, 0) + barrier), member.gradient[self.output_part]
        )

    def dual(self, member: Member) -> float:
        """The Lagrangian; after an exact m-step, the divergence of the state from the product it was tilted from."""
        reference, point = self.states.reference, member.point
        linear = float(point[: len(reference)] @ reference + point[-1] * self.limit)
        return entropy(self.states.spectrum) + linear - member.log_trace

    def rounding(self, member: Member) -> float:
        """An allowance for the rounding of either bound."""
        states, point, width = self.states, member.point, float(np.abs(member.logs).max())
        potentials = float(np.abs(point[: len(states.reference)]) @ states.reference_scales)
        sizes = potentials + abs(member.log_trace) + 2 * abs(point[-1]) * states.cost_rounding(member)
        return 2 * EPSILON * (64 + min(width, WIDE_SPECTRUM) + EPSILON * width + sizes)

    def bound(self, member: Member, log_output: np.ndarray, rough: bool = False) -> float:
        """Record the lower bound of any ``member``, and return about how far its own rate is above the best one.

        ``log_output`` is at least the logarithm of the output marginal. The bound is data processing: a feasible
        state is no nearer to ``member`` than their outputs are to each other. A ``rough`` bound saves a spectrum.
        """
        shift = log_output - member.point[self.output_part]
        dual = self.dual(member)
        if member.point[-1] <= 0:
            largest = (shift @ shift) ** 0.5 if rough else self.states.eigenvalues(shift).max()
            self.search.raise_lower(dual - float(largest) - self.rounding(member))
        rate = dual - float(shift @ member.gradient[self.output_part])
        self.search.record(rate, member.point[-1])
        return rate - self.search.lower

    def certify(self, member: Member, insist: bool = False) -> None:
        """Record the upper bound of the repaired ``member``, if that meets the limit.

        With ``insist``, a state just over the limit is mixed with a colder one that is under it.
        """
        states, limit = self.states, self.limit
        state, colder = states.repaired(member), member
        tolerated = limit + FEASIBILITY * (1 if self.at_end else states.cost_unit)
        for chill in (1e-8, 1e-6, 1e-4, 1e-2, 0.3, 1, 3, 3, 3, 3) if insist and not self.at_end else ():
            if state.cost <= limit:
                break
            colder = self.with_marginal(np.r_[colder.point[:-1], colder.point[-1] * (1 + chill)])
            anchor = states.repaired(colder)
            if anchor.cost < limit:
                state = state.mixed(anchor, (state.cost - limit) / (state.cost - anchor.cost))._replace(cost=limit)
            elif chill > 0.1 and anchor.cost <= tolerated:
                state = state if state.cost <= tolerated else anchor
                break
        if state.cost > tolerated:
            return
        if self.equality and state.cost < limit:
            product = states.product(state)
            state = state.mixed(product, (limit - state.cost) / (product.cost - state.cost))
        # From its low end the rate falls as a root of the cost, faster than the multiplier says.
        excess = max(0.0, state.cost - limit) + 2 * self.loosened
        allowance = 2 * abs(member.point[-1]) * excess + 64 * EPSILON * len(member.logs)
        witness = state, None if self.at_end else member.point
        self.search.reduce_upper(states.information(state) + allowance + self.rounding(member), witness)

    def with_marginal(self, point: np.ndarray, accuracy: float = SETTLED) -> Member:
        """The member with the right reference marginal, at the ``S`` and ``tau`` of ``point``."""
        return self._replace(at_end=True).m_step(point, accuracy=max(accuracy, SETTLED))

    def m_step(self, point: np.ndarray, error: float = 0.0, accuracy: float = SETTLED) -> Member:
        """The state nearest to the product with output ``exp(S)`` that has the right marginal and mean cost."""
        states, free, limit = self.states, self.free, self.limit
        target, scales = (
            np.append(states.reference, limit)[free],
            np.append(states.reference_scales, max(abs(limit), states.cost_unit))[free],
        )
        ceiling = 1 + 2 * entropy(states.spectrum) - states.eigenvalues(point[self.output_part]).min()

        def accept(_: np.ndarray, here: Expansion) -> bool:
            slope = here.gradient - target
            if (np.abs(slope) <= accuracy * scales).all():
                return True  # near the end of the range, the point would run far in pursuit of rounding errors
            if self.at_end:
                return False
            if self.dual(here.member) > ceiling:
                return True  # the limit is out of reach
            variance = np.abs(here.member.hessian().diagonal()[free]) + EPSILON * scales**2 + 1e-300
            return bool((slope * slope / variance).sum() <= error and abs(slope[-1]) <= 0.02 * variance[-1])

        expand = partial(_expand_part, states, point, free)
        return minimize_tilted(expand, target, point[free], free < 0, accept).expansion.member


def _expand_part(states: States, point: np.ndarray, free: np.ndarray, values: np.ndarray) -> Expansion:
    point = point.copy()
    point[free] = values
    member = states.member(point)

    def curvature(columns: np.ndarray) -> np.ndarray:
        return member.hessian()[np.ix_(free, free)] @ columns

    return Expansion(member.log_trace, member.gradient[free], curvature, member)
