"""Gradients of the probabilities of random weighted words, by one batched forward and backward pass.

A weighted word has at each step a random combination of the letters. Such words span all words of their length,
and of every shorter one, so their gradients span the visible row space.
"""

from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.linear import inverse
from hmmident.algebra.modular import ModularArray
from hmmident.local.identifiability.letters import Functionals, Reading, Ties, draw
from hmmident.local.identifiability.points import Point
from hmmident.models.blocks import Block
from hmmident.models.chain import Chain, Step


class _Stage(NamedTuple):
    """One step of the model, with random letters for all the times at which it applies."""

    step: Step
    weights: Array
    """By time and word: a column of weights for joint matrices, or else a row of one weight for each state."""
    letters: Array | list[Reading]
    moves: Array | None
    pace: Array | None
    """In continuous time the chain moves by ``I + pace * rates``."""


class Sweep:
    """Carries a batch of words through a chain and collects their derivatives in its entries.

    ``spread`` has a row for each time and a column for each word; see ``letters``.
    """

    def __init__(self, point: Point, chain: Chain, spread: Array, rng: np.random.Generator, ties: Ties) -> None:
        self._point, self._chain, self._field, self._rng, self._ties = point, chain, point.field, rng, ties
        self._length, self._words = spread.shape
        self._slopes: dict[str, Array] = {}
        if chain.time_varying:
            self._stages = [self._stage(chain.steps[t], spread[t : t + 1]) for t in range(self._length)]
        else:
            self._stages = [self._stage(chain.steps[0], spread)]

    def _stage(self, step: Step, spread: Array) -> _Stage:
        point, field, pace = self._point, self._field, None
        if step.laws:
            functionals = Functionals(point, step.laws, spread.reshape(-1), self._rng, self._ties)
            letters: Any = [functionals.read(law) for law in step.laws]
            weights = np.stack([reading.value for reading in letters], axis=1)
        else:
            letters = 1 + spread[:, :, None] * draw(field, (*spread.shape, step.letters), self._rng)
            weights = letters.reshape(spread.size, -1) @ point.block(step.emission).T if step.emission else letters
        block = step.joint or step.transition
        moves = None if block is None else point.block(block).reshape(-1, self._chain.size)
        if moves is not None and self._chain.continuous_time:
            pace = draw(field, (*spread.shape, 1), self._rng)
            pace = pace if field.exact else (2 + pace) / 3 / (np.abs(moves).max() or 1)
        return _Stage(step, weights.reshape(*spread.shape, *((-1, 1) if step.joint else (1, -1))), letters, moves, pace)

    def run(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Differentiate ``rows[k] @ M[word k] @ columns[k]``. Returns the rows and the columns carried through."""
        history = []
        for stage in self._stages:
            arrived, emitted = [], []
            for t in range(len(stage.weights)):
                arrived.append(rows)
                rows = (stage.weights[t] * rows[:, None, :]).reshape(self._words, -1)
                emitted.append(rows if stage.pace is None else rows * stage.pace[t])
                if stage.moves is not None:
                    rows = emitted[-1] @ stage.moves if stage.pace is None else rows + emitted[-1] @ stage.moves
            history.append((arrived, emitted))
        for stage, (arrived, emitted) in zip(reversed(self._stages), reversed(history), strict=True):
            columns = self._backward(stage, arrived, emitted, columns)
        return rows, columns

    def _backward(self, stage: _Stage, arrived: list[Array], emitted: list[Array], columns: Array) -> Array:
        ahead, moved = [], []
        for t in reversed(range(len(stage.weights))):
            ahead.append(columns)
            if stage.moves is not None:
                product = columns @ stage.moves.T
                columns = product if stage.pace is None else columns + product * stage.pace[t]
            moved.append(columns)
            terms = stage.weights[t] * columns.reshape(self._words, -1, self._chain.size)
            columns = terms.sum(axis=1) if stage.step.joint else terms[:, 0]
        step = stage.step
        if block := step.joint or step.transition:
            self.add_outer(block, emitted, ahead[::-1])
        if step.emission and len(self._point.varying[step.emission.name]):
            self.add_outer(step.emission, list(np.stack(arrived) * np.stack(moved[::-1])), list(stage.letters))
        if step.laws:
            self._add_laws(stage.letters, np.stack(arrived) * np.stack(moved[::-1]))
        return columns

    def _add_laws(self, readings: list[Reading], occupancy: Array) -> None:
        for state, reading in enumerate(readings):
            weights = occupancy[:, :, state].T[:, None, :]
            for block, slopes in reading.slopes:
                if len(places := self._point.varying[block.name]):
                    by_word = slopes[:, places].reshape(len(occupancy), self._words, -1).swapaxes(0, 1)
                    self._add(block, (weights @ by_word)[:, 0])

    def add_outer(self, block: Block, lefts: list[Array], rights: list[Array]) -> None:
        """Add to each word's derivatives in ``block`` the outer products of its rows in ``lefts`` and ``rights``."""
        places = self._point.varying[block.name]
        if not len(places):
            return
        if len(lefts) > 1 and 8 * len(places) > block.numbers.size:
            dense = np.stack(lefts, axis=2) @ np.stack(rights, axis=1)
            self._add(block, dense.reshape(self._words, -1)[:, places])
            return
        rows, columns = np.divmod(places, block.shape[-1])
        for left, right in zip(lefts, rights, strict=True):
            self._add(block, left[:, rows] * right[:, columns])

    def _add(self, block: Block, slopes: Array) -> None:
        self._slopes[block.name] = self._slopes[block.name] + slopes if block.name in self._slopes else slopes

    def add_start(self, start: Array, columns: Array) -> None:
        """Add the derivatives of ``start @ columns[k]`` through the start."""
        chain, field = self._chain, self._field
        if (states := self._point.design.recurrent(chain)) is None:
            assert chain.initial_block is not None
            self.add_outer(chain.initial_block, [field.ones((self._words, 1))], [columns])
            return
        # The stationary law solves law @ [balance, 1] = (0, ..., 0, 1), with the last balance equation left out.
        balance, diagonal = self._point.moves(chain)[np.ix_(states, states)].copy(), np.diag_indices(len(states))
        balance[diagonal] = 0
        balance[diagonal] = -balance.sum(axis=1)
        balance[:, -1] = field.ones(len(states))
        solved = columns[:, states] @ (inverse(field, balance) if field.exact else np.linalg.inv(balance)).T
        potential = field.zeros(columns.shape)
        potential[:, states[:-1]] = -solved[:, :-1]
        block = chain.steps[0].joint or chain.steps[0].transition
        assert block is not None
        left = np.tile(start, (self._words, block.numbers.size // chain.size**2))
        self.add_outer(block, [left], [potential])

    def gradients(self, absolute: bool = False) -> Array:
        """The words' gradients in the unknowns. With ``absolute``, the sums of their terms' sizes, for floats."""
        point, total = self._point, self._field.zeros((self._words, len(self._point.design.names)))
        slices = point.design.parametrization.slices
        blocks = [block.name for block in self._chain.blocks if block.name in self._slopes]
        if not blocks:
            return total
        entries = np.concatenate([point.varying[key] + slices[key].start for key in blocks])
        rows, columns, factors = point.jacobian
        terms = np.arange(*rows.searchsorted([entries[0], entries[-1] + 1]))
        terms = terms[np.isin(rows[terms], entries)]
        terms = terms[np.argsort(columns[terms], kind="stable")]
        slopes = np.concatenate([self._slopes[key] for key in blocks], axis=1)
        products = slopes[:, entries.searchsorted(rows[terms])] * factors[terms]
        unknowns, firsts = np.unique(columns[terms], return_index=True)
        total[:, unknowns] = _segment_sums(np.abs(products) if absolute else products, firsts)
        return total


def _segment_sums(terms: Array, firsts: np.ndarray) -> Array:
    if isinstance(terms, ModularArray):
        parts = (terms.residues, terms.residues.astype(float))
        return terms.field.remainder(*(np.add.reduceat(part, firsts, axis=1) for part in parts))
    return np.add.reduceat(terms, firsts, axis=1)


def sweep_words(point: Point, chain: Chain, spread: Array, rng: np.random.Generator, ties: Ties) -> Sweep:
    """The sweep of whole words, from the chain's start."""
    field, words = point.field, spread.shape[1]
    sweep, start = Sweep(point, chain, spread, rng, ties), point.start(chain)
    _, columns = sweep.run(np.tile(start, (words, 1)), field.ones((words, chain.size)))
    if point.design.known_initial and point.design.recurrent(chain) is None:
        # A known start is as good as an observed one, also for parameters that it shares with other entries.
        columns = columns + draw(field, columns.shape, rng)
    sweep.add_start(start, columns)
    return sweep


def seen_times(chain: Chain, observations: int, limited: bool) -> np.ndarray:
    """Which steps of a word are observed.

    In continuous time, the gap between two of a ``limited`` number of observations is any polynomial in the rates.
    With its derivative that has fewer than 2d terms, which unobserved steps supply.
    """
    gap = 2 * chain.size - 1 if chain.continuous_time and limited else 1
    return np.arange((observations - 1) * gap + 1) % gap == 0


def full_spread(field: Field, seen: np.ndarray, words: int) -> Array:
    return field.array(np.repeat(seen[:, None], words, axis=1).astype(np.int64))
