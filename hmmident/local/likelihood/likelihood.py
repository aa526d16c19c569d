"""The log-likelihood of samples as a function of a model's entries, with its gradient from one pass."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from hmmident.errors import ModelError
from hmmident.local.likelihood import kernels, logarithms
from hmmident.local.likelihood.compression import Coded, distinct, distinct_rows, with_words, without_repeats
from hmmident.local.likelihood.data import Sample
from hmmident.local.likelihood.dynamics import stationary, transitions
from hmmident.local.likelihood.laws import Density, bind, relative
from hmmident.models.chain import Chain, Step
from hmmident.models.words import MISSING

SEGMENT_FLOATS = 1 << 21
"""The most filtered probabilities that are kept at a time."""

MAX_FLOATS = 500_000_000


class Slopes:
    """Sums the derivatives in the values, and how many observations bear on each entry of a law."""

    def __init__(self, values: int, entries: int) -> None:
        self.gradient, self.exposure = np.zeros(values), np.zeros(entries)

    def add(self, states: np.ndarray, places: np.ndarray, shares: np.ndarray, slopes: np.ndarray) -> None:
        self.gradient[places] += np.vecdot(shares, slopes)
        self.exposure[places] += shares.sum(axis=1)

    def add_normal(self, states: np.ndarray, places: np.ndarray, shares: np.ndarray, scores: Any, inverse: Any) -> None:
        totals = shares.sum(axis=1)[:, None, None]
        self.gradient[places] += ((scores * shares[:, None]) @ scores.mT - totals * inverse) / 2
        self.exposure[places] += totals


class Evaluation(NamedTuple):
    """The log-likelihood at ``entries``. An entry of a matrix times its ``gradient`` is its expected count."""

    value: float
    entries: np.ndarray
    gradient: np.ndarray
    exposure: np.ndarray


Stage = Callable[[np.ndarray], tuple[float, Callable[[Slopes], None]]]
"""Derives values from the entries. Returns a term of the log-likelihood, and the step back for derivatives."""


class Likelihood:
    """Samples coded as letters of the kernels, over a vector of values that begins with the entries."""

    def __init__(self, samples: list[Sample], slices: Mapping[str, slice]) -> None:
        self.slices = slices
        self.entries = self._end = max(part.stop for part in slices.values())
        self._one = self._reserve(1)
        self._stages: list[Stage] = []
        self._tables: list[tuple[Density, slice]] = []
        self._identities: dict[int, int] = {}
        self._letter_count = self._code_count = 0
        self.positions = 0
        """The number of observations, with repeated sequences counted once."""
        parts = [self._coded(sample) for sample in samples]
        columns = (np.concatenate(column) if len(parts) > 1 else column[0] for column in zip(*parts, strict=True))
        self._letters, self._codes, self._sequences, self._weights, self._words, self._uses = columns
        self._ones = np.concatenate([[self._one], *(k + (d + 1) * np.arange(d) for d, k in self._identities.items())])
        self._states, longest = int(self._sequences[:, 3].max()), int(np.diff(self._sequences[:, :2]).max())
        self._segment = min(longest, max(SEGMENT_FLOATS // (self._states + 1), math.isqrt(longest)))
        # Loops of a known size are faster, but take a second to compile, once for each size.
        known = len(self._codes) * self._states > 30_000 and self._sequences[:, 3].min() == self._states <= 16
        self._hint = (0,) * (self._states if known else 1)
        self._pieces = -(-longest // self._segment)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds of one evaluation, from sizes alone, so that effort does not depend on the clock."""
        products = len(self._codes) + len(self._words) * self._states
        return 1e5 * (1 + len(self._stages)) + products * (self._states + 3) ** 2 * 0.6 + 30 * self._end

    def __call__(self, entries: np.ndarray) -> Evaluation | None:
        """``None`` where the data are impossible, or the entries are no model."""
        values, slopes = np.zeros(self._end), Slopes(self._end, self.entries)
        values[: self.entries], values[self._ones] = entries, 1.0
        with np.errstate(all="ignore"):
            try:
                stages = [stage(values) for stage in self._stages]
            except (ZeroDivisionError, np.linalg.LinAlgError):
                return None
            value = self._run(values, slopes.gradient)
            if value == -math.inf or not slopes.gradient.max() < kernels.LARGEST:
                value = self._run_on_logarithms(values, slopes.gradient)
            if not math.isfinite(value := value + sum(term for term, _ in stages)):
                return None
            for _, pull in reversed(stages):
                pull(slopes)
        return Evaluation(value, entries, slopes.gradient[: self.entries].copy(), slopes.exposure)

    def _run(self, values: np.ndarray, gradient: np.ndarray) -> float:
        size, letters, scales = self._states, self._letters, np.empty(len(self._words))
        work = np.empty((self._segment + 1) * (size + 1)), np.empty((self._pieces + 1, size)), np.empty(2 * size)
        if len(scales):
            kernels.multiply_words(values, letters, self._words, scales, self._hint)
        data = self._codes, self._sequences, self._weights
        value = kernels.forward_backward(values, letters, *data, self._segment, *work, gradient, self._hint)
        if len(scales):
            kernels.differentiate_words(values, letters, self._words, scales, gradient, self._hint)
            value += self._uses @ np.log(scales)
        return float(value)

    @cached_property
    def _spelled_out(self) -> tuple[np.ndarray, np.ndarray]:
        return logarithms.spelled_out(self._codes, self._sequences, self._words)

    def _run_on_logarithms(self, values: np.ndarray, gradient: np.ndarray) -> float:
        logs = np.log(np.maximum(values, 0))
        for density, own in self._tables:
            table = density(values)[0]
            logs[own] = (table - relative(table)[1]).ravel()
        value, counts = logarithms.expected_counts(
            logs, self._letters, *self._spelled_out, self._weights, self._segment
        )
        gradient[:] = np.where(values > 0, counts / values, 0)
        return value

    def _reserve(self, floats: int) -> int:
        self._end += floats
        if self._end > MAX_FLOATS:
            raise ModelError(
                f"These data need more than {MAX_FLOATS:,} densities and transition probabilities at once. "
                "Round the observations or their times, or fit a part of the data."
            )
        return self._end - floats

    def _coded(self, sample: Sample) -> tuple[np.ndarray, ...]:
        """The sample's share of the letters, codes, sequences, weights, words and their uses."""
        chain, size, first = sample.chain, sample.chain.size, self._letter_count
        data, items, moments, spans = _letters(sample)
        data = without_repeats(data) if 2 * len(items) < len(data.codes) else data
        self.positions += len(data.codes)
        uses = data.occurrences(len(items))
        letters = np.empty((len(items), 3), dtype=np.uint64)
        edges = np.searchsorted(moments, range(len(chain.steps) + 1)) if chain.time_varying else (0, len(items))
        for step, own in zip(chain.steps, map(slice, edges, edges[1:]), strict=False):
            if own.stop > own.start:
                letters[own, 0], letters[own, 1] = self._emitting(step, items[own], uses[own])
                letters[own, 2] = self._moving(step, size, items[own], moments[own], spans)
        data, pairs, uses = with_words(data, len(letters), size)
        new = np.arange(len(pairs))
        words = np.column_stack([first + len(letters) + new, first + pairs, np.full(len(new), size)])
        if len(pairs):
            matrices = self._reserve(len(pairs) * size**2) + new * size**2
            added = np.column_stack([np.full(len(new), self._one), 0 * new, matrices])
            letters = np.concatenate([letters, added.astype(np.uint64)])
        ends = self._code_count + np.cumsum(data.lengths)
        sequences = np.column_stack(np.broadcast_arrays(ends - data.lengths, ends, self._start(chain), size))
        self._letter_count, self._code_count = first + len(letters), int(ends[-1])
        codes = (data.codes + first).view(np.uint32)
        return letters, codes, sequences, np.array(data.weights), words.astype(np.uint64), uses

    def _emitting(self, step: Step, items: np.ndarray, uses: np.ndarray) -> tuple[Any, Any]:
        """The place and the stride of each letter's weights."""
        if step.laws:
            first = self._reserve(len(step.laws) * len(items))
            density = bind(step.laws, self.slices, items)
            self._tables.append((density, slice(first, self._end)))
            self._stages.append(partial(_densities, density, uses, slice(first, self._end)))
            return first + np.arange(len(items)), len(items)
        if not step.emission:
            return self._one, 0
        letters, seen = step.emission.shape[1], items != MISSING
        if items.max() >= letters:
            raise ModelError(f"The data hold symbol {items.max()} where {step.emission.name} has only {letters}.")
        return np.where(seen, self.slices[step.emission.name].start + items, self._one), seen * letters

    def _moving(self, step: Step, size: int, items: np.ndarray, moments: np.ndarray, spans: np.ndarray | None) -> Any:
        """The place of each letter's matrix."""
        if step.joint:
            places = self.slices[step.joint.name].start + items.astype(int) * size**2
            if (items == MISSING).any():
                places[items == MISSING] = first = self._reserve(size**2)
                self._stages.append(partial(_summed, self.slices[step.joint.name], slice(first, self._end)))
            return places
        if not step.transition:
            if size not in self._identities:
                self._identities[size] = self._reserve(size**2)
            return self._identities[size]
        if spans is None:
            return self.slices[step.transition.name].start
        first = self._reserve(len(spans) * size**2)
        self._stages.append(partial(_elapsed, spans, self.slices[step.transition.name], slice(first, self._end)))
        return first + moments * size**2

    def _start(self, chain: Chain) -> int:
        if chain.initial_block:
            return self.slices[chain.initial_block.name].start
        first, block = self._reserve(chain.size), chain.steps[0].joint or chain.steps[0].transition
        assert block is not None
        self._stages.append(partial(_stationary, self.slices[block.name], slice(first, self._end)))
        return first


def _letters(sample: Sample) -> tuple[Coded, np.ndarray, np.ndarray, np.ndarray | None]:
    """Codes for the distinct pairs of an observation and a moment (a step, or the span that follows).

    Returns them with the observation and the moment of each code, and the distinct spans.
    """
    chain, observations, lengths, spans, moments = sample.chain, sample.observations, sample.lengths, None, None
    if sample.spans is not None:
        following = np.append(sample.spans[1:], 0.0)
        following[sample.firsts - 1] = 0
        if not chain.stationary and (waits := sample.spans[sample.firsts]).any():
            observations = np.insert(observations, sample.firsts, np.nan if chain.has_laws else MISSING, axis=0)
            following, lengths = np.insert(following, sample.firsts, waits), lengths + 1
        # Differences of evenly spaced times agree only up to rounding.
        mantissas, exponents = np.frexp(following)
        spans, moments = np.unique(np.ldexp(np.round(mantissas * 2**40), exponents - 40), return_inverse=True)
    elif chain.time_varying:
        moments = np.arange(len(observations)) - np.repeat(sample.firsts, lengths)
    if not chain.has_laws:
        items, codes = distinct(observations - MISSING, len(chain.symbol_labels) + 1)
        items = items + MISSING
    elif 4 * len(distinct_rows(observations[:4000])[0]) < 3 * len(observations[:4000]):
        items, codes = distinct_rows(observations)
    else:
        items, codes = observations, np.arange(len(observations))
    if moments is None:
        return Coded(codes.astype(np.int32, copy=False), lengths, sample.weights), items, np.zeros(len(items)), None
    keys, codes = distinct(moments * len(items) + codes, (int(moments.max()) + 1) * len(items))
    return Coded(codes, lengths, sample.weights), items[keys % len(items)], keys // len(items), spans


def _densities(density: Density, uses: np.ndarray, own: slice, values: np.ndarray) -> tuple[float, Any]:
    logs, pull = density(values)
    table, largest = relative(logs)
    values[own] = table.ravel()
    return float(uses @ largest), lambda slopes: pull(table * slopes.gradient[own].reshape(table.shape), slopes)


def _summed(joint: slice, own: slice, values: np.ndarray) -> tuple[float, Any]:
    values[own] = values[joint].reshape(-1, own.stop - own.start).sum(axis=0)

    def pull(slopes: Slopes) -> None:
        slopes.gradient[joint].reshape(-1, own.stop - own.start)[:] += slopes.gradient[own]

    return 0.0, pull


def _elapsed(spans: np.ndarray, rates: slice, own: slice, values: np.ndarray) -> tuple[float, Any]:
    size = math.isqrt(rates.stop - rates.start)
    matrices, back = transitions(values[rates].reshape(size, size), spans)
    values[own] = matrices.ravel()

    def pull(slopes: Slopes) -> None:
        slopes.gradient[rates] += back(slopes.gradient[own].reshape(matrices.shape)).ravel()

    return 0.0, pull


def _stationary(moves: slice, own: slice, values: np.ndarray) -> tuple[float, Any]:
    size = own.stop - own.start
    values[own], response = stationary(values[moves].reshape(-1, size, size).sum(axis=0))

    def pull(slopes: Slopes) -> None:
        # A row's sum is fixed, so a constant may be added to its gradient. This one keeps expected counts positive.
        gains = response @ np.minimum(slopes.gradient[own], 1e100)
        slopes.gradient[moves].reshape(-1, size, size)[:] += values[own, None] * (gains - gains.min())

    return 0.0, pull
