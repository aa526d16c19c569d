"""Whether one chain can emit what another cannot, however rarely. That makes their divergence infinite."""

import math

import numpy as np

from hmmident.algebra.chains import reachable
from hmmident.local.divergence.sums import Pair
from hmmident.local.likelihood.filters import Filters
from hmmident.models.densities import largest_count
from hmmident.models.laws import Law

_MOST_SETS = 5000


def escapes(pair: Pair, length: int | None) -> bool:
    """True if such a word is found. Sums and simulation catch any that this search does not reach, if it is likely."""
    first, second = pair.first, pair.second
    assert second is not None
    if pair.places is None:
        (lowest, highest), (least, most) = _ranges(first), _ranges(second)
        return bool((lowest < least).any() or (highest > most).any())
    seen: set[bytes] = set()
    laws, others = first.start(), second.start()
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


def _ranges(filters: Filters) -> tuple[np.ndarray, np.ndarray]:
    """The ends of each coordinate's support, over the states that the chain can be in."""
    used = np.ones(filters.size, dtype=bool)
    if not filters.chain.time_varying:
        used = reachable(filters.transition[:, 0] > 0, filters.start()[:, 0, 0] > 0)
    ends = np.array([_range(law) for step in filters.steps for law, own in zip(step.laws, used, strict=True) if own])
    return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)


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
