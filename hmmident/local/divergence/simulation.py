"""Mean losses of prediction over simulated sequences."""

import math
from collections.abc import Callable

import numpy as np

from hmmident.local.divergence.sums import Estimate, Pair, loss, starts
from hmmident.local.likelihood.filters import Filters
from hmmident.local.likelihood.guides import Follower, Plan, Walk, guide_of, plan

_WORK = 2e5
"""Simulation ends after this many multiples of its tolerance's reciprocal, in updates of one state."""

_ROUNDING = 1e-11


def simulated(
    pair: Pair, length: int | None, tolerance: float, rng: np.random.Generator, show: Callable[[str], None]
) -> Estimate:
    """The mean loss over independent sequences, until its standard error is within the share ``tolerance``."""
    first, second, (start, other) = pair.first, pair.second, starts(pair, length)
    job = plan(first, start, length, rng, *([Follower(second, other, pair.places)] if second else []))
    if pair.period > 1:
        kept = -(-np.count_nonzero(job.weights) // pair.period) * pair.period
        job = job._replace(weights=np.append(job.weights[job.weights == 0], np.full(kept, 1 / kept)))
    states, steps = first.size + (second.size if second else 0), len(job.weights)
    count, runs, largest = int(np.clip(2**19 // (states * steps**0.5), 64, 2048)), [], 0.0
    is_tame = False  # symbols have no control variate
    if second is not None and first.chain.has_laws:
        is_tame = _mirrors(first, second) or not guide_of(second, other, steps, length is None)
    while True:
        *losses, ratio = _run(pair, job, other, count, rng)
        runs.append(losses)
        largest, (plain, control) = max(largest, ratio), np.concatenate(runs, axis=1)
        if not plain.max() < math.inf:
            return Estimate(math.inf, math.inf, math.inf)
        value, error = _mean(plain)
        # Ratios of densities have mean 1, and subtracting that helps close models. It misleads if the second has
        # mass where the first is not seen to go: for distant models, rare entries and wider supports.
        drift, noise = _mean(control)
        is_safe = is_tame and largest < 2 and abs(drift) <= 4 * noise and error > tolerance * value
        if second and (is_safe or largest < _ROUNDING):
            value, error = _mean(plain + control)
        scale = abs(value) if second else max(abs(value), 1.0 * first.chain.has_laws)
        drawn = len(plain) * steps
        if error <= tolerance * scale or value * value < 1e-48 or drawn * (states + 10) > _WORK / tolerance:
            return Estimate(value, error=error, simulated=drawn)
        show(f"{value:.6g} with standard error {error:.2g}")


def _mirrors(first: Filters, second: Filters) -> bool:
    """Whether the second chain's rare entries are about as common in the first, whose guide then draws their events."""
    own, other = (np.abs([each.entries, 1 - each.entries]) for each in (first, second))
    return first.slices == second.slices and bool(((other <= 10 * own) | (other > 0.02)).all())


def _mean(values: np.ndarray) -> tuple[float, float]:
    return float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values))


def _run(
    pair: Pair, job: Plan, other: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each sequence's loss; the sum of its density ratios less 1; and the largest of their absolute logarithms."""
    first, walk, others = pair.first, Walk(job, count, rng), np.repeat(other, count, axis=2)
    plain, control, largest = np.zeros(count), np.zeros(count), 0.0
    for time, weight in enumerate(job.weights):
        if weight and not first.chain.has_laws:
            plain += weight * walk.ratios * loss(pair, first.masses(walk.laws, time)[:, 0], others, time)
        seen, logs = walk.step(time)
        logs = -logs[0]
        if pair.second is not None:
            others, predicted = pair.followed(others, time, seen)
            logs = -(predicted[0] + logs)
        if first.chain.has_laws and (weight or logs.max() == math.inf):
            plain += (weight or 1) * walk.ratios * logs
            control += weight * walk.ratios * np.expm1(-logs)
            largest = max(largest, float(np.abs(logs).max()))
    return plain, control, largest
