"""The densities of emission laws, and draws from them. Laws here have numbers for all their parameters."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from hmmident.models.laws import FINITE, Law

_LOG_TAU = math.log(2 * math.pi)
_LARGEST_POISSON = 1e18
"""Larger counts fit no integer array, and their law is normal to within 1e-9."""


def channels(law: Law) -> Iterator[tuple[Law, slice]]:
    """Each channel of an independent law, with its coordinates in an observation."""
    first = 0
    for part in law.parts:
        yield part, slice(first, first := first + len(part.coordinates))


def log_density(law: Law, observations: np.ndarray) -> np.ndarray:
    """The log density, or log mass, of each row of ``observations``. NaN is a missing coordinate."""
    if law.family == "independent":
        return np.sum([log_density(part, observations[:, columns]) for part, columns in channels(law)], axis=0)
    if law.family == "multivariate_normal":
        return _multivariate_normal(law.floats("mean"), law.floats("covariance"), observations)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if law.family == "mixture":
            parts = np.array([log_density(part, observations) for part in law.parts])
            return np.logaddexp.reduce(parts + np.log(law.floats("weights"))[:, None], axis=0)
        x = observations[:, 0]
        return np.where(np.isnan(x), 0.0, _univariate(law, np.nan_to_num(x)))


def _univariate(law: Law, x: np.ndarray) -> np.ndarray:
    if law.family == "normal":
        return -0.5 * (((x - law.floats("mean")) / law.floats("sd")) ** 2 + _LOG_TAU) - np.log(law.floats("sd"))
    if law.family == "exponential":
        return np.where(x >= 0, np.log(law.floats("rate")) - law.floats("rate") * x, -np.inf)
    counts, places = np.unique(x, return_inverse=True)
    return np.array([_log_mass(law, count) for count in counts.tolist()], dtype=float)[places]


def _log_mass(law: Law, count: float) -> float:
    if not 0 <= count <= min(largest_count(law), 1e300) or count != int(count):
        return -math.inf
    if law.family == "poisson":
        return count * math.log(law.floats("rate")) - float(law.floats("rate")) - math.lgamma(count + 1)
    if law.family == "categorical":
        return np.log(law.floats("probabilities")[int(count)])
    p, failures = law.floats("p"), law.trials - count
    ways = math.lgamma(law.trials + 1) - math.lgamma(count + 1) - math.lgamma(failures + 1)
    return ways + (count * np.log(p) if count else 0) + (failures * np.log1p(-p) if failures else 0)


def largest_count(law: Law) -> float:
    """The end of the support of a univariate law that is not a mixture."""
    if law.family == "categorical":
        return law.parameters["probabilities"].shape[0] - 1
    return law.trials if law.family in FINITE else math.inf


def _multivariate_normal(mean: np.ndarray, covariance: np.ndarray, observations: np.ndarray) -> np.ndarray:
    seen, result = ~np.isnan(observations), np.zeros(len(observations))
    for pattern in seen[:1] if seen.all() else np.unique(seen, axis=0):
        rows = (seen == pattern).all(axis=1)
        factor = np.linalg.cholesky(covariance[np.ix_(pattern, pattern)])
        scores = (observations[rows][:, pattern] - mean[pattern]) @ np.linalg.inv(factor).T
        result[rows] = -0.5 * ((scores**2).sum(axis=1) + pattern.sum() * _LOG_TAU) - np.log(factor.diagonal()).sum()
    return result


def exact_mass(law: Law, observation: np.ndarray) -> Fraction:
    """The probability of one observation under a law with finite support."""
    if law.family == "independent":
        return math.prod((exact_mass(part, observation[columns]) for part, columns in channels(law)), start=Fraction(1))
    (values,) = (block.rational.tolist() for block in law.parameters.values())
    if law.family == "mixture":
        return Fraction(sum(w * exact_mass(part, observation) for w, part in zip(values, law.parts, strict=True)))
    if np.isnan(count := observation[0]):
        return Fraction(1)
    if not 0 <= count <= largest_count(law) or count != (k := int(count)):
        return Fraction(0)
    if law.family == "categorical":
        return values[k]
    return math.comb(law.trials, k) * values**k * (1 - values) ** (law.trials - k)


def draw(law: Law, size: int, rng: np.random.Generator) -> np.ndarray:
    """``size`` observations, one in each row."""
    match law.family:
        case "independent":
            return np.hstack([draw(part, size, rng) for part in law.parts])
        case "mixture":
            return draw_each(law.parts, rng.choice(len(law.parts), size, p=law.floats("weights")), rng)
        case "multivariate_normal":
            return rng.multivariate_normal(law.floats("mean"), law.floats("covariance"), size, method="cholesky")
        case "normal":
            return rng.normal(law.floats("mean"), law.floats("sd"), (size, 1))
        case "exponential":
            return rng.exponential(1 / law.floats("rate"), (size, 1))
        case "poisson":
            if (rate := law.floats("rate")) > _LARGEST_POISSON:
                return rng.normal(rate, np.sqrt(rate), (size, 1)).round()
            return rng.poisson(rate, (size, 1))
        case "categorical":
            return rng.choice(int(largest_count(law)) + 1, (size, 1), p=law.floats("probabilities"))
    return rng.binomial(law.trials, law.floats("p"), (size, 1))


def draw_each(laws: tuple[Law, ...], which: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One observation from ``laws[k]`` for each k in ``which``."""
    parts = [draw(law, size, rng) for law, size in zip(laws, np.bincount(which, minlength=len(laws)), strict=True)]
    grouped = np.concatenate(parts)
    observations = np.empty_like(grouped)
    observations[np.argsort(which, kind="stable")] = grouped
    return observations
