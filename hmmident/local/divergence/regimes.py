"""Rates of chains that never forget their start: with several classes, a period, or symbols that rule out states.

One long sequence ends in one closed class of the first chain. In the end it is predicted by the best class and phase
of the second that it has not ruled out, also by a transient one. Filters may take arbitrarily long to find that out.
"""

import math
from collections.abc import Callable

import numpy as np

from hmmident.algebra.chains import distances
from hmmident.errors import ModelError
from hmmident.geometry.perron import perron
from hmmident.local.divergence.endings import Ending, endings, synchronizes
from hmmident.local.divergence.sums import Estimate, Pair, long_run
from hmmident.local.divergence.supports import rules_out, visited
from hmmident.local.likelihood.filters import Filters, Operators

MAX_REGIMES = 2000


def _classes(filters: Filters) -> list[np.ndarray]:
    """Each class of states that the chain can reach and stay in for ever, as a row of marks for each of its phases."""
    pattern, used = filters.transition[:, 0] > 0, visited(filters)
    if pattern.all():
        return [used[None]]
    from scipy.sparse.csgraph import connected_components

    labels, found = connected_components(pattern, connection="strong")[1], []
    inner = pattern & (labels[:, None] == labels)
    for label in np.unique(labels[used & inner.any(axis=1)]):
        states = labels == label
        levels = distances(inner, np.arange(len(labels)) == states.argmax())
        period = int(np.gcd.reduce((levels[states, None] + 1 - levels)[inner[states]]))
        found.append(states & (levels % period == np.arange(period)[:, None]))
    return found


def _held(filters: Filters, classes: list[np.ndarray]) -> tuple[Filters, list[float]]:
    """The chain given that it stays in its class for ever (Doob's transform), and the cost of that for each step."""
    step, moves, costs = filters.step(0), filters.transition[:, 0], []
    assert step.moves is not None
    factors = np.ones_like(moves)
    for states in (phases.any(axis=0) for phases in classes):
        leaks = moves[states][:, ~states].sum(axis=1)
        costs.append(0.0)
        if leaks.any():
            found = perron(np.log(moves[np.ix_(states, states)]))
            leak = found.left @ leaks / found.left.sum()
            costs[-1] = -math.log1p(-leak) if leak < 0.5 else -found.log_root
            factors[states] = 0
            factors[np.ix_(states, states)] = np.exp(found.log_right - found.log_right[:, None] - found.log_root)
    scaled = np.where(step.moves > 0, step.moves * factors[:, None], 0)
    held = Operators.of_joint(scaled) if len(scaled) > 1 else step._replace(moves=scaled)
    return filters.with_steps([held], filters.entries), costs


def by_regimes(pair: Pair, estimate: Callable[[Pair], Estimate], rng: np.random.Generator) -> Estimate | None:
    """The mean, over the ways that a sequence can end, of the least rate among the second chain's classes.

    ``None`` if both chains forget their starts, so that their stationary laws will do.
    """
    first, own, classes = pair.first, _classes(pair.first), [] if pair.second is None else _classes(pair.second)
    phase_count = sum(map(len, classes))
    blind = pair.second is None or not rules_out(pair) or (phase_count == 1 and synchronizes(pair, rng))
    if blind and phase_count <= 1 and sum(map(len, own)) == 1:
        return None
    ends = endings(pair, blind)
    second, costs = (None, []) if pair.second is None else _held(pair.second, classes)
    if len(ends) * phase_count > MAX_REGIMES:
        raise ModelError(f"The classes and periods make over {MAX_REGIMES:,} pairs of regimes. Give length.")
    settled = [] if second is None else [long_run(second, rivals[0]).ravel() for rivals in classes]

    def least(end: Ending) -> Estimate:
        phases = next(phases for phases in own if (phases & end.states).any())
        law = long_run(first, end.states).ravel() * end.states * phases[(phases & end.states).any(axis=1).argmax()]
        if second is None:
            return estimate(Pair(first, None, None, (law, law), len(phases)))
        found = [Estimate(math.inf, math.inf)]
        for rivals, weights, cost in zip(classes, settled, costs, strict=True):
            period = math.lcm(len(phases), len(rivals))
            for rival in filter(np.any, rivals & end.support):
                part = estimate(Pair(first, second, pair.places, (law, weights * rival), period))
                found.append(part._replace(value=part.value + cost, lower=part.lower + cost, upper=part.upper + cost))
        _, lowers, uppers, _, drawn = zip(*found, strict=True)
        return min(found)._replace(lower=min(lowers), upper=min(uppers), simulated=sum(drawn))

    chances, columns = np.array([end.chance for end in ends]), np.array([least(end) for end in ends]).T
    value, lower, upper = (columns[:3] @ np.maximum(chances, 1e-300)).tolist()
    return Estimate(value, lower, upper, math.hypot(*columns[3] * chances), int(columns[4].sum()))
