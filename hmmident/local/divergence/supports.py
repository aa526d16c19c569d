"""Whether one chain can emit what another cannot, however rarely. That makes their divergence infinite."""

import math

import numpy as np

from hmmident.algebra.chains import reachable
from hmmident.local.divergence.sums import Pair, starts
from hmmident.local.likelihood.filters import Filters
from hmmident.models.densities import largest_count
from hmmident.models.laws import Law

_MOST_SETS = 5000


def escapes(pair: Pair, length: int | None) -> bool:
    """True if such a word is found. Sums and simulation catch any that this search does not reach, if it is likely."""
    first, second = pair.first, pair.second
    assert second is not None
    if pair.places is None:
        return pair.origins is None and _exceeds(_ranges(first), _ranges(second))
    seen: set[bytes] = set()
    laws, others = (first.start(), second.start()) if pair.origins is None else starts(pair, None)
    for time in range(length or _MOST_SETS):
        possible, (predicted, _) = first.masses(laws, time)[:, 0] > 0, pair.predicted(others, time)
        if (possible & (predicted == 0)).any():
            return True
        symbols, parents = np.nonzero(possible)
        if len(symbols) * (first.size + second.size) > 1e7:
            break
        laws, others = (
            first.advanced(laws[:, :, parents], time, symbols)[0],
            pair.followed(others[:, :, parents], time, symbols)[0],
        )
        patterns = np.concatenate([laws, others])[:, 0].T > 0
        seen = set() if first.chain.time_varying or second.chain.time_varying else seen
        fresh = [k for k, row in enumerate(patterns) if (key := row.tobytes()) not in seen and not seen.add(key)]  # type: ignore[func-returns-value]
        if not fresh or len(seen) > _MOST_SETS:
            break
        laws, others = np.split(patterns[fresh].T[:, None].astype(float), [first.size])
    return False


def rules_out(pair: Pair) -> bool:
    """Whether what the first chain emits may tell the second more about its next state than its moves alone do."""
    second = pair.second
    assert second is not None
    used, (emission, moves, laws) = visited(second), second.step(0)
    if emission is None:
        emitted = _ranges(pair.first)
        is_solid = all(_is_solid(law) for law, own in zip(laws, used, strict=True) if own)
        return not is_solid or any(_exceeds(emitted, ends[None]) for ends in _ranges(second))
    assert moves is not None
    return not emission[used, 0].all() or bool(((moves[:, used, 0] > 0) != (moves[0, used, 0] > 0)).any())


def visited(filters: Filters) -> np.ndarray:
    """Marks the states that the chain can be in."""
    if filters.chain.time_varying:
        return np.ones(filters.size, dtype=bool)
    return reachable(filters.transition[:, 0] > 0, filters.start()[:, 0, 0] > 0)


def _exceeds(ranges: np.ndarray, others: np.ndarray) -> bool:
    return bool((ranges[:, 0] < others[:, 0].min(axis=0)).any() or (ranges[:, 1] > others[:, 1].max(axis=0)).any())


def _ranges(filters: Filters) -> np.ndarray:
    """For each state that the chain can be in, the two ends of each coordinate's support."""
    used = visited(filters)
    return np.array([_range(law) for step in filters.steps for law, own in zip(step.laws, used, strict=True) if own])


def _is_solid(law: Law) -> bool:
    """Whether the support surely fills its range."""
    if law.family == "mixture":
        parts = [part for part, weight in zip(law.parts, law.floats("weights"), strict=True) if weight]
        return any(_is_solid(part) and np.array_equal(_range(part), _range(law)) for part in parts)
    if law.family == "categorical":
        return bool(np.trim_zeros(law.floats("probabilities")).all())
    return all(map(_is_solid, law.parts))


def _range(law: Law) -> np.ndarray:
    if law.family == "independent":
        return np.hstack([_range(part) for part in law.parts])
    if law.family == "mixture":
        ends = np.array([_range(part) for part in law.parts])[law.floats("weights") > 0]
        return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])
    if "mean" in law.parameters:
        return np.tile([[-math.inf], [math.inf]], len(law.coordinates))
    if law.family == "categorical":
        return np.flatnonzero(law.floats("probabilities"))[[0, -1], None].astype(float)
    if "p" in law.parameters:
        return law.trials * np.array([[law.floats("p") == 1], [law.floats("p") > 0]], dtype=float)
    return np.array([[0.0], [largest_count(law)]])
