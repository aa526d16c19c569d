"""Log densities of all states' laws at fixed observations, and their derivatives in the entries.

Laws of one shape are evaluated together, in arrays with a row for each law and a column for each observation. A
density returns its logarithms and a function that hands their derivatives, times given shares, to a ``Sink``.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from hmmident.local.likelihood.compression import distinct_rows
from hmmident.models.densities import channels, largest_count
from hmmident.models.laws import Law

_LOG_TAU = math.log(2 * math.pi)
_TINY = 1e-300


class Sink(Protocol):
    """Takes derivatives. ``states`` are the laws' rows, and ``places`` their entries."""

    def add(self, states: np.ndarray, places: np.ndarray, shares: np.ndarray, slopes: Any) -> None:
        """One entry of each law has these ``slopes``."""

    def add_normal(self, states: np.ndarray, places: np.ndarray, shares: np.ndarray, scores: Any, inverse: Any) -> None:
        """Each law's covariance has the slopes ``(outer(score, score) - inverse) / 2``, where it is seen."""


Pull = Callable[[np.ndarray, Sink], None]
Density = Callable[[np.ndarray], tuple[np.ndarray, Pull]]


def bind(laws: Sequence[Law], slices: Mapping[str, slice], observations: np.ndarray) -> Density:
    """The density of each of ``laws`` at ``observations``, as a function of the entries that ``slices`` divides."""
    groups: dict[Any, list[int]] = {}
    for state, law in enumerate(laws):
        groups.setdefault(law.shape, []).append(state)
    members = [np.array(states) for states in groups.values()]
    parts = [_alike([laws[k] for k in states], states, slices, observations) for states in members]
    return parts[0] if len(parts) == 1 else partial(_stacked, members, parts)


def _alike(laws: list[Law], states: np.ndarray, slices: Mapping[str, slice], observations: np.ndarray) -> Density:
    law = laws[0]
    places = [
        np.array([slices[item.parameters[key].name].start for item in laws])[:, None] + np.arange(block.numbers.size)
        for key, block in law.parameters.items()
    ]
    if law.parts:
        columns = [own for _, own in channels(law)] if law.family == "independent" else [slice(None)] * len(law.parts)
        parts = [
            _alike([item.parts[k] for item in laws], states, slices, observations[:, own])
            for k, own in enumerate(columns)
        ]
        return partial(_mixture, states, places[0], parts) if places else partial(_independent, parts)
    seen = ~np.isnan(observations)
    values = np.where(seen, observations, 0.0)
    if law.family == "multivariate_normal":
        patterns, which = (seen[:1], None) if seen.all() else distinct_rows(seen)
        masks = [None if which is None else which == k for k in range(len(patterns))]
        parts = [
            partial(_multivariate_normal, states, places[0], places[1], np.flatnonzero(pattern), values, mask)
            for pattern, mask in zip(patterns, masks, strict=True)
        ]
        return partial(_independent, parts)
    x, mask = values[:, 0], None if seen.all() else seen[:, 0]
    formula = _FORMULAS[law.family]
    return partial(_univariate, formula, states, places, x, _constants(law, x), law.trials, mask)


def _constants(law: Law, x: np.ndarray) -> Any:
    """The part of the log density that no parameter moves; minus infinity outside the support."""
    if law.family == "normal":
        return -_LOG_TAU / 2
    if law.family == "exponential":
        return np.where(x < 0, -np.inf, 0.0)
    if (top := largest_count(law)) == 1:
        return np.where(x > 1, -np.inf, 0.0)
    counts, which = np.unique(x, return_inverse=True)

    def constant(k: float) -> float:
        if k > top or law.family == "categorical":
            return -math.inf if k > top else 0.0
        return (0 if top == math.inf else math.lgamma(top + 1) - math.lgamma(top - k + 1)) - math.lgamma(k + 1)

    return np.array([constant(k) for k in counts.tolist()])[which]


def _normal(x: np.ndarray, _: int, mean: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, Any]:
    scores = (x - mean) / sd
    squares = scores * scores
    return -0.5 * squares - np.log(sd), lambda: (scores / sd, (squares - 1) / sd)


def _exponential(x: np.ndarray, _: int, rate: np.ndarray) -> tuple[np.ndarray, Any]:
    return np.log(rate) - rate * x, lambda: (1 / rate - x,)


def _times_log(counts: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """``counts * log(chances)``, where 0 times log 0 is 0."""
    logs = counts * np.log(np.maximum(chances, _TINY))
    return logs if chances.min() > 0 else np.where((counts > 0) & (chances <= 0), -np.inf, logs)


def _poisson(x: np.ndarray, _: int, rate: np.ndarray) -> tuple[np.ndarray, Any]:
    return _times_log(x, rate) - rate, lambda: (x / np.maximum(rate, 1e-100) - 1,)


def _binomial(x: np.ndarray, trials: int, p: np.ndarray) -> tuple[np.ndarray, Any]:
    logs = _times_log(x, p) + _times_log(trials - x, 1 - p)
    return logs, lambda: (x / np.maximum(p, _TINY) - (trials - x) / np.maximum(1 - p, _TINY),)


def _categorical(x: np.ndarray, _: int, row: np.ndarray) -> tuple[np.ndarray, Any]:
    masses = row[:, np.minimum(x, row.shape[1] - 1).astype(int)]
    return np.log(masses), lambda: ((x == k) / np.maximum(masses, _TINY) for k in range(row.shape[1]))


_FORMULAS: dict[str, Callable[..., tuple[np.ndarray, Any]]] = {
    "normal": _normal,
    "exponential": _exponential,
    "poisson": _poisson,
    "binomial": _binomial,
    "bernoulli": _binomial,
    "categorical": _categorical,
}


def _univariate(
    formula: Callable[..., tuple[np.ndarray, Any]],
    states: np.ndarray,
    places: list[np.ndarray],
    x: np.ndarray,
    constants: Any,
    trials: int,
    seen: np.ndarray | None,
    entries: np.ndarray,
) -> tuple[np.ndarray, Pull]:
    logs, slopes = formula(x, trials, *(entries[own] for own in places))
    logs += constants

    def pull(shares: np.ndarray, sink: Sink) -> None:
        shares = shares if seen is None else shares * seen
        for own, slope in zip((column for block in places for column in block.T), slopes(), strict=True):
            sink.add(states, own, shares, slope)

    return logs if seen is None else np.where(seen, logs, 0.0), pull


def _multivariate_normal(
    states: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    columns: np.ndarray,
    observations: np.ndarray,
    seen: np.ndarray | None,
    entries: np.ndarray,
) -> tuple[np.ndarray, Pull]:
    """The marginal law of ``columns``, at the observations in which just those are ``seen``."""
    width = means.shape[1]
    places = covariances.reshape(-1, width, width)[:, columns][:, :, columns]
    factor = np.linalg.cholesky(entries[places])
    whitening = np.linalg.inv(factor)
    white = whitening @ (observations.T[columns] - entries[means[:, columns, None]])
    constants = np.log(factor.diagonal(axis1=1, axis2=2)).sum(axis=1) + len(columns) * _LOG_TAU / 2
    logs = -0.5 * np.einsum("kcn,kcn->kn", white, white) - constants[:, None]

    def pull(shares: np.ndarray, sink: Sink) -> None:
        shares, scores = shares if seen is None else shares * seen, whitening.mT @ white
        for k, column in enumerate(columns):
            sink.add(states, means[:, column], shares, scores[:, k])
        sink.add_normal(states, places, shares, scores, whitening.mT @ whitening)

    return logs if seen is None else np.where(seen, logs, 0.0), pull


def _independent(parts: list[Density], entries: np.ndarray) -> tuple[np.ndarray, Pull]:
    logs: Any = 0.0
    pulls = []
    for part in parts:
        own, part_pull = part(entries)
        logs = logs + own
        pulls.append(part_pull)

    def pull(shares: np.ndarray, sink: Sink) -> None:
        for each in pulls:
            each(shares, sink)

    return logs, pull


def _mixture(
    states: np.ndarray, places: np.ndarray, parts: list[Density], entries: np.ndarray
) -> tuple[np.ndarray, Pull]:
    logs, pulls = zip(*(part(entries) for part in parts), strict=True)
    weights = entries[places].T[:, :, None]
    terms = np.array(logs) + np.log(weights)
    largest = np.maximum(terms.max(axis=0), -1e300)
    terms = np.exp(terms - largest)
    totals = terms.sum(axis=0)

    def pull(shares: np.ndarray, sink: Sink) -> None:
        for k, posterior in enumerate(terms / np.maximum(totals, _TINY)):
            sink.add(states, places[:, k], shares, posterior / np.maximum(weights[k], _TINY))
            pulls[k](shares * posterior, sink)

    return np.log(totals) + largest, pull


def _stacked(members: list[np.ndarray], parts: list[Density], entries: np.ndarray) -> tuple[np.ndarray, Pull]:
    logs, pulls = zip(*(part(entries) for part in parts), strict=True)

    def pull(shares: np.ndarray, sink: Sink) -> None:
        for states, each in zip(members, pulls, strict=True):
            each(shares[states], sink)

    return np.concatenate(logs)[np.argsort(np.concatenate(members))], pull


def relative(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The densities over each observation's largest, and the logarithm of that one. None underflows to zero."""
    largest = np.maximum(logs.max(axis=0), -1e300)
    ratios = logs - largest
    if ratios.min() < -500:
        ratios = np.where(logs > -np.inf, np.maximum(ratios, -500), -np.inf)
    return np.exp(ratios, out=ratios), largest
