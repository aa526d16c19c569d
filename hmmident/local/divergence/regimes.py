"""Rates of chains that never forget their start, because they have several closed classes or a period.

A regime is a closed class with a phase of its period. One long sequence follows one regime of the first chain, and
is predicted in the end by the best one of the second. Filters may take arbitrarily long to find that out.
"""

import math
from collections.abc import Callable

import numpy as np

from hmmident.algebra.chains import distances, reachable
from hmmident.errors import ModelError
from hmmident.local.divergence.sums import Estimate, Pair
from hmmident.local.likelihood.filters import Filters
from hmmident.models.words import float_power

MAX_REGIMES = 2000


def _phases(filters: Filters) -> list[list[np.ndarray]]:
    """For each closed class that the chain may end in, the states of each phase."""
    pattern, classes = filters.transition[:, 0] > 0, []
    for states in filters.classes():
        own = pattern[np.ix_(states, states)]
        levels = distances(own, states == states[0])
        period = int(np.gcd.reduce((levels[:, None] + 1 - levels)[own]))
        classes.append([states[levels % period == phase] for phase in range(period)])
    return classes


def _regimes(filters: Filters, period: int) -> list[list[np.ndarray]]:
    """For each class, the long-run law at multiples of ``period``, split among the phases that it reaches."""
    law = float_power(filters.transition[:, 0], period << 50, filters.start()[:, 0, 0])
    classes = ([law * np.isin(np.arange(len(law)), states) for states in phases] for phases in _phases(filters))
    return [reached for parts in classes if (reached := [part for part in parts if part.any()])]


def _lingering(filters: Filters, period: int) -> list[np.ndarray]:
    """A law on the transient states that the chain can stay among for ever, if there are any."""
    moves = filters.transition[:, 0]
    law = float_power(moves, period * filters.size, filters.start()[:, 0, 0])
    transient = ~np.isin(np.arange(len(law)), np.concatenate(filters.classes()))
    return [(law > 0) * np.where(transient, 1, 1e-6)] if law[transient].any() else []


def by_regimes(pair: Pair, estimate: Callable[[Pair], Estimate]) -> Estimate | None:
    """The mean, over the first chain's regimes, of the least rate among the second's; ``None`` if each has just one."""
    first, second = pair.first, pair.second
    periods = [[len(phases) for phases in _phases(each)] for each in (first, second) if each is not None]
    if all(own == [1] for own in periods):
        return None
    period = math.lcm(*(each for own in periods for each in own))
    _refuse_many(period)
    classes = _regimes(first, period)
    if second is None or second.chain.stationary:  # all phases of a class then have the same rate
        sources = [(sum(part.sum() for part in parts), parts[0]) for parts in classes]
    else:
        sources = [(part.sum(), part) for parts in classes for part in parts]
    rivals = []
    if second is not None:
        rivals = [part for parts in _regimes(second, period) for part in parts] + _lingering(second, period)
    _refuse_many(len(sources) * len(rivals))
    parts = [
        _least([estimate(pair._replace(origins=(law, rival), period=period)) for rival in rivals or [law]])
        for _, law in sources
    ]
    weights, columns = np.array([weight for weight, _ in sources]), np.array(parts).T
    value, lower, upper = (columns[:3] @ weights).tolist()
    if len(rivals) > 1 and second is not None and not _emits_everything(second):
        upper = math.inf  # an early symbol may rule out the best rival
    return Estimate(value, lower, upper, math.hypot(*columns[3] * weights), int(columns[4].sum()))


def _emits_everything(filters: Filters) -> bool:
    step = filters.steps[0]
    if step.emission is None or filters.chain.steps[0].joint:
        return False
    return bool(step.emission[reachable(filters.transition[:, 0] > 0, filters.start()[:, 0, 0] > 0), 0].all())


def _least(estimates: list[Estimate]) -> Estimate:
    _, lower, upper, _, drawn = zip(*estimates, strict=True)
    return min(estimates)._replace(lower=min(lower), upper=min(upper), simulated=sum(drawn))


def _refuse_many(number: int) -> None:
    if number > MAX_REGIMES:
        raise ModelError(f"The closed classes and periods make over {MAX_REGIMES:,} pairs of regimes. Give length.")
