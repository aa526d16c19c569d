"""Many forward filters at once, each with its derivatives in the parameters.

Arrays are *dual*: index 0 of their middle axis is a value, and the rest are its derivatives. The laws of the filters
have the axes (state, dual, filter), which keeps the long axis last.
"""

import math
from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.chains import closed_classes, reachable
from hmmident.local.likelihood.dynamics import stationary, transitions
from hmmident.local.likelihood.laws import bind, relative
from hmmident.models.blocks import Block
from hmmident.models.chain import Chain
from hmmident.models.densities import draw_each
from hmmident.models.laws import Law

LONGEST_BURN_IN = 4000
_HORIZON = 3000


class Operators(NamedTuple):
    """One step of a chain, in dual arrays."""

    emission: np.ndarray | None
    """(state, dual, symbol)."""
    moves: np.ndarray | None
    """(symbol, state, dual, next state); with one matrix for all symbols, the first axis has length 1."""
    laws: tuple[Law, ...]

    @staticmethod
    def of_joint(moves: np.ndarray) -> "Operators":
        """A step with a matrix for each symbol, whose row sums are the emissions."""
        return Operators(np.ascontiguousarray(moves.sum(axis=3).transpose(1, 2, 0)), moves, ())

    @property
    def letters(self) -> int:
        return 0 if self.emission is None else self.emission.shape[2]


class Filters:
    """A chain of numbers, whose ``entries`` move along the columns of ``tangents``."""

    def __init__(
        self,
        chain: Chain,
        slices: Mapping[str, slice] | None = None,
        entries: np.ndarray | None = None,
        tangents: np.ndarray | None = None,
        spacing: float = 1.0,
    ) -> None:
        if slices is None or entries is None or tangents is None:
            parts = [np.asarray(block.numbers, dtype=float).ravel() for block in chain.blocks]
            ends = np.cumsum([0, *map(len, parts)]).tolist()
            slices = {block.name: slice(*ends[k : k + 2]) for k, block in enumerate(chain.blocks)}
            entries, tangents = np.concatenate(parts), np.zeros((ends[-1], 0))
        self.chain, self.slices, self.entries, self.tangents = chain, slices, entries, tangents
        self.size, self.duals = chain.size, 1 + tangents.shape[1]
        self.steps = [self._operators(step, spacing) for step in chain.steps]

    def _dual(self, block: Block) -> np.ndarray:
        """The block's entries, with the dual axis before the last."""
        own = self.slices[block.name]
        return (
            np.column_stack([self.entries[own], self.tangents[own]]).reshape(*block.shape, -1).swapaxes(-1, -2).copy()
        )

    def _operators(self, step: Any, spacing: float) -> Operators:
        if step.joint:
            return Operators.of_joint(self._dual(step.joint))
        moves = self._dual(step.transition) if step.transition else None
        if moves is not None and self.chain.continuous_time:
            # The derivative of the exponential is its own adjoint at the transposed matrix.
            (matrix,), derivative = transitions(moves[:, 0].T, np.array([spacing]))
            moves = np.stack([matrix.T, *(derivative(moves[None, :, k]) for k in range(1, self.duals))], axis=1)
        return Operators(step.emission and self._dual(step.emission), None if moves is None else moves[None], step.laws)

    def with_steps(self, steps: list[Operators], entries: np.ndarray) -> "Filters":
        """Filters without derivatives, which move by other ``steps``, with the laws' parameters in ``entries``."""
        other = copy(self)
        other.steps, other.entries, other.duals = steps, entries, 1
        return other

    def step(self, time: int) -> Operators:
        return self.steps[time if self.chain.time_varying else 0]

    @property
    def transition(self) -> np.ndarray:
        """The dual transition matrix of a homogeneous chain."""
        assert self.steps[0].moves is not None
        return self.steps[0].moves.sum(axis=0)

    def classes(self) -> list[np.ndarray]:
        """The closed classes that the chain may end in."""
        pattern = self.transition[:, 0] > 0
        classes = closed_classes(pattern)
        if self.chain.initial_block is None:
            return classes
        reached = reachable(pattern, self._dual(self.chain.initial_block)[0] > 0)
        return [states for states in classes if reached[states[0]]]

    def start(self) -> np.ndarray:
        """One filter, before any observation."""
        if self.chain.initial_block is None:
            return self.settled(self.classes()[0])
        return self._dual(self.chain.initial_block).T[:, :, None]

    def settled(self, states: np.ndarray) -> np.ndarray:
        """One filter at the stationary law of a closed class."""
        moves, laws = self.transition[states][:, :, states], np.zeros((self.size, self.duals, 1))
        law, response = stationary(moves[:, 0])
        laws[states, 0, 0], laws[states, 1:, 0] = law, (np.tensordot(law, moves[:, 1:], 1) @ response).T
        return laws

    def relaxation(self) -> float:
        """The steps over which the hidden chain forgets its state. The filters forget about as fast, or faster."""
        moduli = np.abs(np.linalg.eigvals(self.transition[:, 0]))
        return 1 / (1 - moduli[moduli < 1 - 1e-13].max(initial=0))

    def burn_in(self) -> int:
        return min(LONGEST_BURN_IN, math.ceil(10 * self.relaxation()) + 2 * self.size)

    def masses(self, laws: np.ndarray, time: int) -> np.ndarray:
        """Each filter's probability of each next symbol, with the axes (symbol, dual, filter)."""
        emission = self.step(time).emission
        assert emission is not None
        return _product(laws, emission)

    def draw(self, laws: np.ndarray, time: int, rng: np.random.Generator) -> np.ndarray:
        """For each filter, a next observation from its own prediction."""
        step = self.step(time)
        chances = laws[:, 0] if step.emission is None else step.emission[:, 0].T @ laws[:, 0]
        sums = np.cumsum(chances, axis=0)
        drawn = (sums <= rng.random(laws.shape[2]) * sums[-1]).sum(axis=0)
        return draw_each(step.laws, drawn, rng).astype(float) if step.laws else drawn

    def advanced(self, laws: np.ndarray, time: int, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The filters after one observation each, and the dual logarithm of its predicted probability or density."""
        step, shifts = self.step(time), 0.0
        if step.moves is not None and len(step.moves) > 1:
            following = np.empty_like(laws)
            for symbol in np.unique(seen).tolist():
                following[:, :, seen == symbol] = _product(laws[:, :, seen == symbol], step.moves[symbol])
        else:
            weights, shifts = (
                self._densities(step, seen, laws) if step.emission is None else (step.emission.take(seen, axis=2), 0.0)
            )
            following = laws * weights[:, :1]
            following[:, 1:] += laws[:, :1] * weights[:, 1:]
            following = following if step.moves is None else _product(following, step.moves[0])
        totals = following.sum(axis=0)
        with np.errstate(divide="ignore"):
            logs = np.log(totals[0]) + shifts
        following *= (inverse := 1 / np.maximum(totals[0], 1e-300))
        totals *= inverse
        following[:, 1:] -= following[:, :1] * totals[1:]
        totals[0] = logs
        return following, totals

    def _densities(self, step: Operators, seen: np.ndarray, laws: np.ndarray) -> tuple[np.ndarray, Any]:
        with np.errstate(divide="ignore"):
            logs, pull = bind(step.laws, self.slices, seen)(self.entries)
        sink = _Tangents(self.tangents, np.zeros((self.size, self.duals, len(seen))))
        sink.weights[:, 0], shifts = relative(np.where(laws[:, 0] > 0, logs, -np.inf))
        if self.duals > 1:
            pull(sink.weights[:, 0], sink)
        return sink.weights, shifts

    def branches(self, laws: np.ndarray, time: int, possible: np.ndarray) -> np.ndarray:
        """The filters after each (symbol, filter) that is marked ``possible``."""
        symbols, parents = np.nonzero(possible)
        return self.advanced(np.take(laws, parents, axis=2), time, symbols)[0]


def merged(laws: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Words that leave the same filter are one from here on, as after a symbol that reveals the state."""
    flat = laws.reshape(-1, len(weights))
    if len(weights) > 4096:
        return laws, weights
    keys = np.cos(np.arange(1, len(flat) + 1)) @ np.arcsinh(flat * 1e3)
    _, first, which = np.unique(keys.round(11), return_index=True, return_inverse=True)
    return laws[:, :, first], np.bincount(which, weights)


def schedule(filters: Filters, length: int | None, burn_in: int | None = None) -> np.ndarray:
    """The weight of each step of a simulated sequence."""
    if length is None:
        burn_in = burn_in or filters.burn_in()
        kept = max(2 * burn_in, 64)
        return np.concatenate([np.zeros(burn_in), np.full(kept, 1 / kept)])
    weights = np.ones(length if filters.chain.time_varying else min(length, _HORIZON))
    if length > len(weights):  # the last steps stand for all that follow
        weights[-_HORIZON // 4 :] += (length - _HORIZON) / (_HORIZON // 4)
    return weights


def _product(laws: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Each law times a dual matrix, by the product rule."""
    size, duals, columns = matrix.shape
    result = (matrix[:, 0].T @ laws.reshape(size, -1)).reshape(columns, duals, -1)
    if duals > 1:
        result[:, 1:] += (matrix[:, 1:].T.reshape(-1, size) @ laws[:, 0]).reshape(columns, duals - 1, -1)
    return result


class _Tangents(NamedTuple):
    """A ``Sink`` that keeps the observations apart."""

    tangents: np.ndarray
    weights: np.ndarray

    def add(self, states: np.ndarray, places: np.ndarray, shares: np.ndarray, slopes: Any) -> None:
        rows, columns = np.nonzero(tangents := self.tangents[places])
        self.weights[states[rows], 1 + columns] += tangents[rows, columns, None] * (shares * slopes)[rows]

    def add_normal(self, states: np.ndarray, places: np.ndarray, shares: np.ndarray, scores: Any, inverse: Any) -> None:
        for row, column in np.ndindex(*places.shape[1:]):
            slopes = (scores[:, row] * scores[:, column] - inverse[:, row, column, None]) / 2
            self.add(states, places[:, row, column], shares, slopes)
