"""The information as a sum of squared scores: over all words, or over simulated sequences.

The scores of successive observations, each given its past, are uncorrelated, so their informations add. Sums are
kept as triangular roots ``R``, with ``R.T @ R`` the information. A matrix would lose every direction that is 1e16
times weaker than the strongest, and nearly redundant models have such directions.
"""

import numpy as np

from hmmident.local.likelihood.filters import Filters, merged
from hmmident.local.likelihood.guides import Plan, Walk

GROUPS = 32
"""Independent groups of simulated sequences, whose spread gives the error of the simulation."""

RESOLUTION = 1e-13
"""A singular value of the scores that is smaller, relative to the largest, may be rounding."""

_TREE_FLOATS = 1 << 22
_TREE_WORK = 1 << 24
_BATCH_FLOATS = 1 << 16
_SETTLED = 1e-5


def joined(*roots: np.ndarray) -> np.ndarray:
    """The root of the sum, for stacks of roots too."""
    return np.asarray(np.linalg.qr(np.concatenate(roots, axis=-2), mode="r"))


def _scores(masses: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
    """The score of each next symbol, times the root of its weighted probability; axes (symbol, parameter, filter)."""
    chances = masses[:, :1]
    return masses[:, 1:] * np.sqrt(weights * (chances > 0) / np.maximum(chances, 1e-300))


def enumerated(filters: Filters, laws: np.ndarray, length: int | None) -> np.ndarray | None:
    """The root for ``length`` symbols, or for one after a long past, by summing over words; ``None`` if too many."""
    if filters.chain.has_laws:
        return None
    size, weights, work = filters.duals - 1, np.ones(1), 0
    total, changes = np.zeros((size, size)), []
    for time in range(length or 10_000):
        masses = filters.masses(laws, time)
        root = joined(np.zeros((size, size)), _scores(masses, weights).transpose(0, 2, 1).reshape(-1, size))
        if length is None:
            changes.append(_change(total, root))
            if _has_settled(changes, 2 * filters.size + 2, filters.relaxation() if changes[-1] < _SETTLED else np.inf):
                return root
        total = root if length is None else joined(total, root)
        if time + 1 == length:
            return total
        chances = masses[:, 0] * weights
        floats = int((possible := chances > 1e-200).sum()) * filters.duals * max(filters.size, len(masses))
        if floats > _TREE_FLOATS or (work := work + floats + 2000) > _TREE_WORK:
            break
        laws, weights = merged(filters.branches(laws, time, possible), chances[possible])
    return None


def _change(old: np.ndarray, new: np.ndarray) -> float:
    """The largest relative change of the information in any direction that rounding leaves visible."""
    _, values, axes = np.linalg.svd(new)
    white = axes.T / np.maximum(values, 1e-8 * values.max(initial=0) + 1e-150) if len(values) else axes
    before, after = old @ white, new @ white
    return float(np.abs(after.T @ after - before.T @ before).max(initial=0))


def _has_settled(changes: list[float], least: int, relaxation: float) -> bool:
    """Every visible direction shows within ``least`` symbols. Later changes fall at least as the chain forgets."""
    if len(changes) < least or relaxation == np.inf:
        return False
    recent, earlier = max(changes[-2:]), max(changes[-4:-2])
    steps = min(relaxation, 2 / (1 - recent / earlier)) if recent < earlier else relaxation
    return recent * steps < _SETTLED


def batch_size(filters: Filters) -> int:
    """Filters to run together: enough to hide the interpreter, and few enough to stay in the cache."""
    return GROUPS * int(np.clip(_BATCH_FLOATS // (GROUPS * filters.size * filters.duals), 1, 64))


def simulated(plan: Plan, rng: np.random.Generator) -> np.ndarray:
    """One batch of sequences: an estimate of the root from each group. Symbols are averaged over, not drawn, last."""
    filters, weights = plan.filters, plan.weights
    count, size = batch_size(filters), filters.duals - 1
    walk, roots = Walk(plan, count, rng), np.zeros((GROUPS, size, size))
    pending: list[np.ndarray] = []
    for time, weight in enumerate(_thinned(filters, weights) * (GROUPS / count)):
        if weight and not filters.chain.has_laws:
            pending.append(_scores(filters.masses(walk.laws, time), weight * walk.ratios))
        logs = walk.step(time)[1]
        if weight and filters.chain.has_laws:
            pending.append(logs[None, 1:] * np.sqrt(weight * walk.ratios))
        if pending and (time + 1 == len(weights) or sum(map(len, pending)) * count > GROUPS * (4 * size + 256)):
            scores = np.concatenate(pending).reshape(-1, size, GROUPS, count // GROUPS)
            roots, pending = joined(roots, scores.transpose(2, 0, 3, 1).reshape(GROUPS, -1, size)), []
    return roots


def _thinned(filters: Filters, weights: np.ndarray) -> np.ndarray:
    """Where squaring the scores costs more than filtering, and all steps are alike, use only some of them."""
    if weights[0] or (emission := filters.steps[0].emission) is None:
        return weights
    stride = int(np.clip(emission.shape[2] * filters.duals / (2 * filters.size**2), 1, 6))
    used = np.where(np.arange(len(weights))[::-1] % stride == 0, weights, 0)
    return used / used.sum()
