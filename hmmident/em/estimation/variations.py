"""Variations on a fit, as ways out of a maximum that is only local."""

from itertools import combinations

import numpy as np

from hmmident.em.estimation.problem import Problem
from hmmident.local.likelihood.chart import Chart
from hmmident.local.likelihood.likelihood import Evaluation


class Variations:
    """A false maximum typically spends two states on one regime, and one state on two: merge a pair, and split another.

    The entries drawn take no heed of what the model fixes or ties.
    """

    def __init__(self, problem: Problem, found: Evaluation, rng: np.random.Generator) -> None:
        self.chart, self.entries, self.rng = problem.chart, found.entries, rng
        self.chain = chain = self.chart.model.cohorts[0]
        self._own = _emitting(self.chart)
        alike = len({len(own) for own in self._own}) == 1
        self._emitting = np.array(self._own) if alike else np.zeros((chain.size, 0), dtype=int)
        blocks = filter(None, (step.transition or step.joint for step in chain.steps))
        places = [self.chart.places(block).ravel() for block in blocks]
        self._moves = np.concatenate([np.zeros(0, dtype=int), *places]).reshape(-1, chain.size, chain.size)
        exposure = problem.exposure(found)
        self._visits = np.array([exposure[np.r_[own, self._moves[:, k, 0]]].mean() for k, own in enumerate(self._own)])
        self._pairs = self._closest_pairs()
        merged = (problem.likelihood(self._merged(*pair)) for pair in self._pairs)
        self._losses = np.array([1e100 if each is None else max(found.value - each.value, 0) for each in merged])
        self._turns: list[int] = []

    @property
    def has_spare_state(self) -> bool:
        """Whether some state adds hardly more to the log-likelihood than its parameters would gain from noise."""
        return bool(self._losses.min(initial=np.inf) < 10 + 1.5 * (2 * self.chain.size + self._emitting.shape[1]))

    def shaken(self) -> np.ndarray:
        """Noise in all rows: small data have maxima that differ only in which entries are 0."""
        noise = self.rng.gamma(0.3, size=self.chart.size) + 1e-4
        entries, start = self._blended(self.entries, noise, self.rng.uniform(0.2, 0.7)), self.chain.initial_block
        if start and self.entries[own := self.chart.places(start)].max() > 0.99:
            # One sequence has a maximum for each state that it may have begun in.
            entries[own] = self.rng.gamma(0.1, size=len(own)) + 1e-8
        return entries

    def regrouped(self, fresh: np.ndarray) -> np.ndarray:
        """Two states merged, and the one so freed put beside another, on the way to a state of the guess ``fresh``."""
        if not self._pairs:
            return fresh
        chances = 1 / (self._losses + 10)
        kept, new = self.rng.permutation(self._pairs[self.rng.choice(len(chances), p=chances / chances.sum())])
        entries, old, way = self._merged(kept, new), self._next_but(kept, new), self.rng.uniform(0.2, 1)
        offered = self.rng.choice(np.argsort(self._distances(fresh)[:, old])[:3])
        entries[self._own[new]] = fresh[self._own[new]]
        entries[self._emitting[new]] = (1 - way) * entries[self._emitting[old]] + way * fresh[self._emitting[offered]]
        entries[self._moves] = self._split(entries[self._moves], old, new)
        if self.chain.initial_block:
            places = self.chart.places(self.chain.initial_block)
            entries[places[[old, new]]] = entries[places[old]] / 2
        return self._blended(entries, fresh, 0.02)

    def _next_but(self, kept: int, new: int) -> int:
        """Each state has its turn to be split before any has a second."""
        self._turns = [k for k in self._turns if k not in (kept, new)] or [
            k for k in self.rng.permutation(self.chain.size).tolist() if k not in (kept, new)
        ]
        return self._turns.pop() if self._turns else kept

    def _distances(self, others: np.ndarray) -> np.ndarray:
        """Squared, from what each state of ``others`` emits to what each of the fit does."""
        known, offered = self.entries[self._emitting], others[self._emitting]
        if self.chain.has_laws:
            scales = known.std(axis=0) + offered.std(axis=0) + 1e-300
            known, offered = known / scales, offered / scales
        else:
            known, offered = np.sqrt(known), np.sqrt(offered)
        return np.array([((row - known) ** 2).sum(axis=1) for row in offered])

    def _closest_pairs(self) -> list[tuple[int, int]]:
        """By Ward's criterion, under which a rare state is close to any."""
        costs = self._distances(self.entries) / (1 / self._visits + 1 / self._visits[:, None])
        return sorted(combinations(range(self.chain.size), 2), key=costs.__getitem__)[: min(self.chain.size + 2, 16)]

    def _merged(self, kept: int, gone: int) -> np.ndarray:
        """The entries with ``kept`` as the mean of the two, and no way into ``gone``."""
        entries, shares = self.entries.copy(), self._visits[[kept, gone]] / self._visits[[kept, gone]].sum()
        entries[self._emitting[kept]] = shares @ entries[self._emitting[[kept, gone]]]
        entries[self._moves[:, kept]] = shares @ entries[self._moves[:, [kept, gone]]]
        rows = [np.delete(self._moves, gone, axis=1)]
        for places in rows + ([self.chart.places(self.chain.initial_block)] if self.chain.initial_block else []):
            entries[places[..., kept]] += entries[places[..., gone]]
            entries[places[..., gone]] = 0
        return entries

    def _split(self, moves: np.ndarray, old: int, new: int) -> np.ndarray:
        """Matrices in which ``new`` moves much as ``old`` does, and lasts as long."""
        moves[:, new] = moves[:, old]
        stay = moves[:, old, old].copy()
        across = (moves[:, old].sum(axis=1) - stay) * self.rng.uniform(0.05, 0.5)
        across = across if self.chain.continuous_time else np.minimum(across, stay / 2)
        moves[:, :, new] = moves[:, :, old] = moves[:, :, old] / 2
        moves[:, old, new] = moves[:, new, old] = across
        pair = np.isin(range(self.chain.size), (old, new))
        moves *= np.exp(0.5 * self.rng.standard_normal(moves.shape) * (pair | pair[:, None]))
        moves[:, old, old] = moves[:, new, new] = stay - across
        return moves

    def _blended(self, entries: np.ndarray, others: np.ndarray, share: float) -> np.ndarray:
        """Add to each row of probabilities or rates this share of its sum, in the proportions of ``others``."""
        own, entries = np.isin(self.chart.kinds, ("probabilities", "rates")), entries.copy()
        rows = self.chart.row_of[own]
        entries[own] += share * others[own] * (np.bincount(rows, entries[own]) / np.bincount(rows, others[own]))[rows]
        return entries


def _emitting(chart: Chart) -> list[np.ndarray]:
    """For each state, the places of all that it emits by."""
    chain = chart.model.cohorts[0]

    def places(state: int) -> np.ndarray:
        parts = [chart.places(step.emission)[state] for step in chain.steps if step.emission]
        parts += [chart.places(block).ravel() for step in chain.steps if step.laws for block in step.laws[state].blocks]
        return np.concatenate([np.zeros(0, dtype=int), *parts])

    return [places(state) for state in range(chain.size)]
