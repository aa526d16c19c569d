"""Plausible entries to start from: states as clusters of the data."""

from typing import Any

import numpy as np

from hmmident.local.likelihood.chart import Chart
from hmmident.local.likelihood.data import Sample
from hmmident.models.chain import Step
from hmmident.models.densities import channels
from hmmident.models.laws import Law

_WINDOWS = 1500
_WIDEST = 48
_MOST_FEATURES = 256

Labelled = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Windows of the data, a state for each, and a transition matrix."""


def guess(chart: Chart, samples: list[Sample], rng: np.random.Generator, turn: int) -> np.ndarray:
    """A value for every entry, whatever the model fixes or ties. The way of guessing changes with ``turn``."""
    entries = np.ones(chart.size)
    for block in chart.model.blocks:
        if block.kind in ("probabilities", "rates"):
            entries[chart.places(block)] = rng.gamma(rng.choice([0.7, 1.5, 4]), size=block.shape) + 0.02
        elif block.kind in ("unit", "covariance"):
            entries[chart.places(block)] = 0.5 if block.kind == "unit" else np.eye(block.shape[0])
    for sample in samples:
        if sample.chain.time_varying:
            _guess_steps(chart, sample, entries, rng)
        else:
            _guess_chain(chart, sample, entries, rng, turn)
    return entries


def _guess_chain(chart: Chart, sample: Sample, entries: np.ndarray, rng: np.random.Generator, turn: int) -> None:
    chain, step = sample.chain, sample.chain.steps[0]
    if chain.has_laws:
        ways: tuple[Any, ...] = (_by_values, _by_regimes, _by_chance)
    elif _is_persistent(sample.observations[:20_000]):
        ways = (_by_regimes, _by_regimes, _by_chance, _by_regimes, _by_words, _by_chance)
    else:
        ways = (_by_words, _by_chance, _by_chance, _by_words, _by_chance, _by_regimes)
    windows, labels, moves = ways[turn % len(ways)](sample, rng, turn)
    if step.transition:
        spans = np.ones(1) if sample.spans is None or not sample.spans.any() else sample.spans[sample.spans > 0]
        entries[chart.places(step.transition)] = moves / (np.median(spans[:10_000]) if chain.continuous_time else 1)
    if chain.has_laws:
        return _guess_laws(chart, step, windows, labels, entries, rng)
    informed = ways[turn % len(ways)] is not _by_chance
    emission = _frequencies(windows, labels, chain.size, len(chain.symbol_labels), rng, 30 * informed)
    if step.emission:
        entries[chart.places(step.emission)] = emission
    elif step.joint:
        entries[chart.places(step.joint)] *= emission.T[:, :, None] * moves
    return None


def _is_persistent(symbols: np.ndarray) -> bool:
    """Whether a symbol is repeated more often than by chance."""
    chance = ((np.bincount(symbols + 1) / len(symbols)) ** 2).sum()
    return bool((symbols[1:] == symbols[:-1]).sum() > chance * (len(symbols) - 1))


def _windows(sample: Sample, width: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Stretches of the data at random, and where each begins."""
    total, wanted = len(sample.observations), max(_WINDOWS, 100 * sample.chain.size)
    firsts = rng.integers(max(1, total - width + 1), size=min(wanted, 2 * total))
    return sample.observations[np.minimum(firsts[:, None] + np.arange(width), total - 1)], firsts


def _moves(size: int, leaving: float, shape: float, rng: np.random.Generator) -> np.ndarray:
    rows = rng.gamma(shape, size=(size, size)) + 0.02
    return leaving * rows / rows.sum(axis=1, keepdims=True) + (1 - leaving) * np.eye(size)


def _by_regimes(sample: Sample, rng: np.random.Generator, turn: int) -> Labelled:
    """States that last: clusters of windows. It is not known how long they last, so the width changes by turns."""
    chain = sample.chain
    widest = min(_WIDEST, int(sample.lengths.max()), max(2, len(sample.observations) // (8 * chain.size)))
    width = round(widest ** (0.25 + 0.75 * ((0.7 + 0.618 * turn) % 1)))
    windows, firsts = _windows(sample, width, rng)
    if chain.has_laws:
        features = _moments(windows, turn % 2 == 1)
    else:
        features = np.sqrt(_counts(windows, len(chain.symbol_labels)))
    labels = _in_order(sample, firsts, _clusters(features, chain.size, rng, 8), turn)
    return windows, labels, _moves(chain.size, 1 / width, 2, rng)


def _by_values(sample: Sample, rng: np.random.Generator, turn: int) -> Labelled:
    """States as clusters of single observations."""
    (windows, firsts), size = _windows(sample, 1, rng), sample.chain.size
    labels = _in_order(sample, firsts, _clusters(_moments(windows, False), size, rng, 8), turn)
    return windows, labels, _moves(size, rng.choice([0.2, 1]) if turn else 0.3, 2, rng)


def _by_words(sample: Sample, rng: np.random.Generator, turn: int) -> Labelled:
    """States that follow a pattern: clusters of the short words around a time, with moves from their counts."""
    size, letters, length = sample.chain.size, len(sample.chain.symbol_labels), int(rng.integers(2, 5))
    windows, _ = _windows(sample, length + 1, rng)
    words, now = np.concatenate([windows[:, :-1], windows[:, 1:]]), int(rng.integers(length))
    emphasis = np.where(np.arange(length) == now, 1.5, rng.uniform(0.3, 1, length))
    features = np.hstack([_counts(words[:, [k]], letters) * emphasis[k] for k in range(length)])
    before, after = np.split(_clusters(features, size, rng, 2), 2)
    counts = np.bincount(before * size + after, minlength=size**2).reshape(size, size) + 0.1
    return windows[:, [now]], before, 0.8 * counts / counts.sum(axis=1, keepdims=True) + 0.2 * _moves(size, 1, 1, rng)


def _by_chance(sample: Sample, rng: np.random.Generator, turn: int) -> Labelled:
    (windows, _), size = _windows(sample, 1, rng), sample.chain.size
    if sample.chain.has_laws:
        labels = _clusters(_moments(windows, False), size, rng, 0)
    else:
        labels = rng.integers(size, size=len(windows))
    return windows, labels, _moves(size, rng.choice([0.2, 1, 1, 1]), rng.choice([0.3, 0.7, 2]), rng)


def _in_order(sample: Sample, firsts: np.ndarray, labels: np.ndarray, turn: int) -> np.ndarray:
    """A chain with zeros may pass its states in order: on every other turn, number the clusters by their times."""
    size = sample.chain.size
    if turn % 2 or sample.chain.pattern.all():
        return labels
    times = firsts - sample.firsts[np.searchsorted(sample.firsts, firsts, side="right") - 1]
    return np.argsort(np.argsort(np.bincount(labels, times, size) / (np.bincount(labels, None, size) + 1e-9)))[labels]


def _guess_steps(chart: Chart, sample: Sample, entries: np.ndarray, rng: np.random.Generator) -> None:
    """Random matrices will do for symbols. With laws, states are clusters of whole sequences, or of each step."""
    chain = sample.chain
    if not chain.has_laws:
        return
    chosen = rng.choice(len(sample.lengths), min(_WINDOWS, 2 * len(sample.lengths)))
    times = np.arange(sample.lengths.max())
    rows = sample.observations[np.minimum(sample.firsts[chosen, None] + times, len(sample.observations) - 1)]
    rows[times >= sample.lengths[chosen, None]] = np.nan
    labels = _clusters(_moments(rows.reshape(len(rows), 1, -1), False), chain.size, rng, rng.choice([0, 8]))
    separately = rng.random() < 0.5 and any(step.transition for step in chain.steps)
    for time, step in zip(times, chain.steps, strict=False):
        labels = _clusters(_moments(rows[:, time, None], False), chain.size, rng, 8) if separately else labels
        _guess_laws(chart, step, rows[:, time, None], labels, entries, rng)


def _counts(windows: np.ndarray, letters: int) -> np.ndarray:
    """How often each symbol is in each window; the symbols of a large alphabet share columns."""
    columns = min(letters, _MOST_FEATURES) + 1
    keys = np.where(windows < 0, columns - 1, windows % (columns - 1)) + columns * np.arange(len(windows))[:, None]
    return np.bincount(keys.ravel(), minlength=len(windows) * columns).reshape(-1, columns)[:, :-1]


def _frequencies(
    windows: np.ndarray, labels: np.ndarray, size: int, letters: int, rng: np.random.Generator, shape: float
) -> np.ndarray:
    """Each cluster's frequencies of symbols, smoothed, times gamma noise of this shape (or of a wide one)."""
    keys = labels[:, None] * (letters + 1) + windows + 1
    counts = np.bincount(keys.ravel(), minlength=size * (letters + 1)).reshape(size, -1)[:, 1:] + 0.1
    rows = counts / counts.sum(axis=1, keepdims=True) + 0.1 * counts.sum(axis=0) / counts.sum()
    rows = rows ** (1 if shape else rng.choice([0.3, 1]))
    rows *= rng.gamma(shape or rng.choice([0.5, 1.5]), size=rows.shape) + 0.01
    return rows / rows.sum(axis=1, keepdims=True)


def _filled(rows: np.ndarray) -> np.ndarray:
    """``rows`` with each column's mean for what is missing."""
    seen = ~np.isnan(rows)
    return rows if seen.all() else np.where(seen, rows, np.nansum(rows, axis=0) / np.maximum(seen.sum(axis=0), 1))


def _moments(windows: np.ndarray, spread: bool) -> np.ndarray:
    rows = _filled(windows.reshape(-1, windows.shape[-1]))
    scores = ((rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-300)).reshape(windows.shape)
    return np.hstack([scores.mean(axis=1), 2 * np.abs(scores).mean(axis=1)]) if spread else scores.mean(axis=1)


def _clusters(features: np.ndarray, size: int, rng: np.random.Generator, rounds: int) -> np.ndarray:
    """k-means from greedy k-means++ seeds; without ``rounds``, the cells of seeds that are drawn evenly."""
    norms = np.vecdot(features, features)

    def distances(centres: np.ndarray) -> np.ndarray:
        return np.maximum(norms - 2 * centres @ features.T + np.vecdot(centres, centres)[:, None], 0)

    seeds = rng.integers(len(features), size=size)
    nearest = distances(features[seeds[:1]])[0]
    for k in range(1, size if rounds else 0):
        tried = np.searchsorted(np.cumsum(nearest + 1e-12), rng.random(2 + size // 4) * nearest.sum())
        options = np.minimum(distances(features[tried]), nearest)
        seeds[k], nearest = tried[best := options.sum(axis=1).argmin()], options[best]
    centres = features[seeds] + 1e-3 * rng.standard_normal((size, features.shape[1]))
    for _ in range(rounds):
        members = distances(centres).argmin(axis=0) == np.arange(size)[:, None]
        centres = (members @ features + 1e-6 * centres) / (members.sum(axis=1)[:, None] + 1e-6)
    return distances(centres).argmin(axis=0)


def _guess_laws(chart: Chart, step: Step, windows: np.ndarray, labels: np.ndarray, entries: Any, rng: Any) -> None:
    everything = _filled(windows.reshape(-1, windows.shape[-1]))
    owners = np.repeat(labels, windows.shape[1])
    for state, law in enumerate(step.laws):
        _guess_law(chart, law, everything[owners == state], everything, entries, rng)


def _guess_law(chart: Chart, law: Law, own: np.ndarray, everything: np.ndarray, entries: Any, rng: Any) -> None:
    """The law with the moments of ``own``, drawn a little towards those of ``everything``."""
    own = own if len(own) else everything[rng.integers(len(everything), size=3)]
    places = [chart.places(block) for block in law.parameters.values()]
    if law.family == "independent":
        for part, columns in channels(law):
            _guess_law(chart, part, own[:, columns], everything[:, columns], entries, rng)
    elif law.family == "mixture":
        labels = _clusters(_moments(own[:, None], rng.random() < 0.3), len(law.parts), rng, rng.choice([0, 4]))
        entries[places[0]] = np.bincount(labels, minlength=len(law.parts)) + 0.1 * len(own)
        for k, part in enumerate(law.parts):
            _guess_law(chart, part, own[labels == k], everything, entries, rng)
    elif law.family == "categorical":
        counts = np.bincount(np.minimum(own[:, 0], len(places[0])).astype(int), minlength=len(places[0]) + 1)[:-1]
        entries[places[0]] = counts + len(own) * 0.2 * entries[places[0]] / entries[places[0]].sum()
    else:
        for place, value in zip(places, _by_moments(law, own, everything, rng), strict=True):
            entries[place] = np.reshape(value, place.shape)


def _by_moments(law: Law, own: np.ndarray, everything: np.ndarray, rng: np.random.Generator) -> tuple[Any, ...]:
    mean = own.mean(axis=0)
    if law.family in ("normal", "multivariate_normal"):
        overall = everything.var(axis=0)
        overall = np.where(overall > 0, overall, 1e-4 * mean**2 + (mean == 0))
        own_part = (own - mean).T @ (own - mean) / len(own)
        covariance = own_part + np.diag(own_part.diagonal() / 10 + overall * (1e-3 + 1 / len(own)))
        mean = mean + 0.1 * np.sqrt(covariance.diagonal()) * rng.standard_normal(len(mean))
        return mean, np.sqrt(covariance) if law.family == "normal" else covariance
    if law.family in ("poisson", "exponential"):
        mean = (np.abs(mean) + 0.03 * (np.abs(everything).mean() or 1)) * np.exp(0.05 * rng.standard_normal())
        return (mean if law.family == "poisson" else 1 / mean,)
    return (0.8 * np.clip(mean / law.trials, 0, 1) + 0.2 * rng.uniform(0.1, 0.9),)
