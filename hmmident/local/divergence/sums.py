"""Mean losses of prediction: summed over words, or bounded by such sums."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.chains import reachable
from hmmident.local.likelihood.filters import Filters, merged

_TREE_FLOATS = 1 << 20
_TREE_WORK = 1 << 22
_GAP = 1e-10


class Estimate(NamedTuple):
    value: float
    lower: float = -math.inf
    upper: float = math.inf
    error: float = 0.0
    simulated: int = 0


class Pair(NamedTuple):
    """The chain that emits, and perhaps one that predicts, with the place of each symbol in its alphabet or -1."""

    first: Filters
    second: Filters | None = None
    places: np.ndarray | None = None
    origins: tuple[np.ndarray, np.ndarray] | None = None
    """Where a simulation starts the two chains, if not at their long-run laws. Their phases recur every ``period``."""
    period: int = 1

    def predicted(self, laws: np.ndarray, time: int) -> tuple[np.ndarray, np.ndarray]:
        """The second chain's probability of each of the first's symbols, and of all its others together."""
        assert self.second is not None and self.places is not None
        masses = self.second.masses(laws, time)[:, 0]
        places = self.places[: self.first.step(time).letters]
        shared = (places >= 0) & (places < len(masses))
        return masses[places * shared] * shared[:, None], np.delete(masses, places[shared], axis=0).sum(axis=0)

    def followed(self, laws: np.ndarray, time: int, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.second is not None
        return self.second.advanced(laws, time, seen if self.places is None else self.places[seen])


def long_run(filters: Filters, origin: np.ndarray | None = None) -> np.ndarray:
    """One filter at the stationary law of the closed class that holds ``origin``, or else of the only one."""
    if origin is None:
        return filters.settled(filters.classes()[0])
    return filters.settled(np.flatnonzero(reachable(filters.transition[:, 0] > 0, origin > 0)))


def starts(pair: Pair, length: int | None) -> tuple[np.ndarray, np.ndarray]:
    """One filter of each chain: at its start, or for a rate in its long run."""
    first, second = pair.first, pair.second or pair.first
    if length is not None:
        return first.start(), second.start()
    if pair.origins is not None:
        own, other = ((law / law.sum())[:, None, None] for law in pair.origins)
        return own, other
    return long_run(first), long_run(second)


def _surprise(chances: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """``-sum(chances * log(predicted))`` over the symbols."""
    return -(chances * np.log(np.where(chances > 0, predicted, 1))).sum(axis=0)


def _excess(chances: np.ndarray, predicted: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
    """The divergence of each prediction, as a sum of terms that are not negative: close models lose no digits."""
    ratios = predicted / np.where(chances > 0, chances, 1)
    return np.where(chances > 0, chances * (ratios - 1 - np.log(ratios)), predicted).sum(axis=0) + elsewhere


def loss(pair: Pair, chances: np.ndarray, others: np.ndarray, time: int) -> np.ndarray:
    return _surprise(chances, chances) if pair.second is None else _excess(chances, *pair.predicted(others, time))


def summed(pair: Pair, length: int) -> Estimate | None:
    """The loss on a sequence of ``length`` symbols, or ``None`` if there are too many words."""
    (laws, others), weights, total, work = starts(pair, length), np.ones(1), 0.0, 0
    for time in range(length):
        chances = pair.first.masses(laws, time)[:, 0]
        total += float(loss(pair, chances, others, time) @ weights)
        if time + 1 == length or total == math.inf:
            break
        symbols, parents = np.nonzero(chances * weights > 1e-200)
        floats = len(symbols) * (len(laws) + len(others) + len(chances))
        if floats > 4 * _TREE_FLOATS or (work := work + floats + 2000) > 4 * _TREE_WORK:
            return None
        laws = pair.first.advanced(laws[:, :, parents], time, symbols)[0]
        others = laws if pair.second is None else pair.followed(others[:, :, parents], time, symbols)[0]
        both, weights = merged(np.concatenate([laws, others]), chances[symbols, parents] * weights[parents])
        laws, others = both[: len(laws)], both[len(laws) :]
    return Estimate(total, total, total)


def bracketed(pair: Pair) -> Estimate:
    """Bounds on the rate from the last n symbols, for the largest n that is cheap.

    Given more of the past, a prediction is a mixture of those made from each state n symbols ago. So the entropy rate
    lies between the entropies given that state and not given it (Birch's bounds), and the second chain's probability
    of a symbol between the least and the largest from any of its states.
    """
    first, second = pair.first, pair.second
    start, other = map(long_run, (first, second or first), pair.origins or (None, None))
    # Each word has a filter from every state and, last, one from the long-run law.
    laws, others = (np.concatenate([np.eye(len(law))[:, None, law.ravel() > 0], law], axis=2) for law in (start, other))
    weights, width, work = np.append(start[start > 0], 1.0)[None], others.shape[2], 0
    best = Estimate(0.0, 0.0)
    for _ in range(2000):
        chances = first.masses(laws, 0)[:, 0].reshape(-1, *weights.shape)
        entropies = (_surprise(chances, chances) * weights).sum(axis=0)
        value, lower, upper = entropies[-1], entropies[:-1].sum(), entropies[-1]
        if second is not None:
            predicted, elsewhere = pair.predicted(others, 0)
            predicted, own = predicted.reshape(len(chances), -1, width), chances[:, :, -1]
            alive = others.sum(axis=(0, 1)).reshape(-1, width) > 0
            value = _excess(own, predicted[:, :, -1], elsewhere[width - 1 :: width]) @ weights[:, -1]
            ends = predicted.max(axis=2), predicted.min(axis=2, where=alive, initial=1)
            least, most = (_surprise(own, end) @ weights[:, -1] for end in ends)
            lower, upper = least - upper, most - lower
        best = Estimate(float(value), max(best.lower, float(lower)), min(best.upper, float(upper)))
        symbols, parents = np.nonzero(chances[:, :, -1] * weights[:, -1] > 1e-200)
        floats = len(symbols) * (len(chances) + len(laws)) * (weights.shape[1] + width * (second is not None))
        if not best.upper - best.lower > _GAP or floats > _TREE_FLOATS or (work := work + floats + 2000) > _TREE_WORK:
            break
        laws = _branched(first.advanced, laws, weights.shape[1], symbols, parents)
        others = laws if second is None else _branched(pair.followed, others, width, symbols, parents)
        weights = chances[symbols, parents] * weights[parents]
    rounding = 1e-11 * (1 + abs(best.lower)) if best.lower < math.inf else 0
    lower, upper = max(0.0, best.lower - rounding), best.upper + rounding
    return Estimate(min(max(best.value, lower), upper), lower, upper)


def _branched(advance: Callable[..., Any], laws: np.ndarray, width: int, symbols: Any, parents: Any) -> np.ndarray:
    chosen = (parents[:, None] * width + np.arange(width)).ravel()
    return advance(np.take(laws, chosen, axis=2), 0, np.repeat(symbols, width))[0]
