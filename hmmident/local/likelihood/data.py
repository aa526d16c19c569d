"""Sequences as users hold them, checked against a model and sorted by cohort."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain as joined
from typing import Any, NamedTuple

import numpy as np

from hmmident.errors import ModelError, quoted
from hmmident.local.likelihood.compression import distinct
from hmmident.models.chain import Chain
from hmmident.models.model import Model
from hmmident.models.words import MISSING, encode, gaps
from hmmident.results import count

MAX_OBSERVATIONS = 10**9


class Sample(NamedTuple):
    """The sequences of one cohort, end to end."""

    chain: Chain
    observations: np.ndarray
    """Positions in the alphabet, or ``MISSING``; with emission laws, rows of floats or NaN."""
    lengths: np.ndarray
    weights: np.ndarray
    spans: np.ndarray | None
    """In continuous time, the time that passes before each observation."""

    @property
    def firsts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def seen(self) -> np.ndarray:
        return self.observations != MISSING if self.observations.ndim == 1 else ~np.isnan(self.observations).all(1)

    @property
    def longest(self) -> int:
        """The length of the longest sequence, without missing values at its end, which pad arrays."""
        if (seen := self.seen)[self.firsts + self.lengths - 1].all():
            return int(self.lengths.max())
        return max(1, int((np.maximum.reduceat(seen * np.arange(1, len(seen) + 1), self.firsts) - self.firsts).max()))

    @property
    def size(self) -> float:
        """The weighted number of observations that are not missing."""
        seen = self.seen
        return float(self.weights @ (self.lengths if seen.all() else np.add.reduceat(seen, self.firsts, dtype=int)))


def read_samples(model: Model, sequences: Any, weights: Any, cohorts: Any, times: Any) -> list[Sample]:
    """One ``Sample`` for each cohort that has data."""
    listed = _sequences(model, _plain(sequences, "sequences"), weights is not None or cohorts is not None)
    lengths = np.full(len(listed), listed.shape[1]) if isinstance(listed, np.ndarray) else np.array([*map(len, listed)])
    if lengths.sum() > MAX_OBSERVATIONS:
        raise ModelError(f"The data hold {lengths.sum():,} observations; the limit is {MAX_OBSERVATIONS:,}.")
    weights, cohorts = _weights(weights, len(listed)), _cohorts(model, cohorts, lengths)
    times, used = _times(model, times, len(listed)), (weights > 0) & (lengths > 0)
    samples = []
    for k in np.unique(cohorts[used]).tolist():
        chain, own = model.cohorts[k], np.flatnonzero(used & (cohorts == k))
        if chain.length and (longest := lengths[own].max()) > chain.length:
            raise ModelError(
                f"Sequence {own[lengths[own].argmax()]} has {longest:,} observations, but its model shows only "
                f"{chain.length:,}. Give a list of sequences, one for each individual."
            )
        flat = _flattened(listed, own)
        observations = _numbers(chain, flat) if chain.has_laws else _positions(chain, flat)
        spans = np.concatenate([gaps(chain, times[i], lengths[i]) for i in own]) if chain.continuous_time else None
        samples.append(Sample(chain, observations, lengths[own], weights[own], spans))
    if not any(sample.size for sample in samples):
        raise ModelError("There is nothing to fit: the sequences are empty, missing or of weight 0.")
    return samples


def _is_sequence(item: Any) -> bool:
    return hasattr(item, "__len__") and not isinstance(item, str | bytes | Mapping) and getattr(item, "ndim", 1) > 0


def _plain(data: Any, name: str) -> Any:
    """A list, a string or an array; what pandas or a mask marks as missing becomes ``None``."""
    if hasattr(data, "isna"):
        return data.to_numpy(dtype=object, na_value=None) if np.any(data.isna()) else data.to_numpy()
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), None, data.data.astype(object))  # type: ignore[call-overload]
    if isinstance(data, Mapping | set | bytes) or not hasattr(data, "__iter__") or getattr(data, "ndim", 1) == 0:
        raise ModelError(f"{name} must be a sequence of observations, or a list of such sequences, not {quoted(data)}.")
    if isinstance(data, list | str):
        return data
    return np.asarray(data) if hasattr(data, "__array__") else list(data)


def _sequences(model: Model, data: Any, several: bool) -> Any:
    """A list of sequences, or an array with a row for each."""
    chain = model.cohorts[0]
    first: Any = next((item for item in data if item is not None), None)
    if isinstance(first, str) and not isinstance(data, str) and not chain.has_laws:
        labels = {str(label) for cohort in model.cohorts for label in cohort.symbol_labels}
        spelled = all(len(label) == 1 for label in labels) and all(isinstance(item, str) for item in data)
        is_one = not spelled or not set(first) <= labels or all(len(item) <= 1 for item in data)
        return [data] if is_one else list(data)
    if not _is_sequence(first):
        return [data]
    regular = isinstance(data, np.ndarray) and data.ndim > 1
    if _width(chain) > 1:
        rows = (_plain(item, "A sequence") for item in data if _is_sequence(item))
        inner = next((value for row in rows for value in row if value is not None), None)
        if not _is_sequence(inner):
            return [data]
    elif regular and not several and chain.length is None and data[0].size == 1:
        # A column of single observations, as scikit-learn has it. A list of lists is always one of sequences.
        return [data.reshape(-1)]
    return data if regular else [_plain(item, "Each sequence") for item in data]


def _width(chain: Chain) -> int:
    return len(chain.steps[0].laws[0].coordinates) if chain.has_laws else 1


def _flattened(listed: Any, own: np.ndarray) -> Any:
    if isinstance(listed, np.ndarray):
        return (listed if len(own) == len(listed) else listed[own]).reshape(-1, *listed.shape[2:])
    parts = [listed[k] for k in own.tolist()]
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, np.ndarray) for part in parts) and len({(x.dtype, x.shape[1:]) for x in parts}) == 1:
        return np.concatenate(parts)
    return list(joined.from_iterable(parts))


def _positions(chain: Chain, flat: Any) -> np.ndarray:
    if isinstance(flat, np.ndarray) and flat.dtype != object and flat.size == len(flat):
        flat = flat.reshape(-1)
        small = flat.dtype.kind in "iu" and flat.min() >= 0
        symbols, which = distinct(flat, int(flat.max()) + 1) if small else np.unique(flat, return_inverse=True)
        return _encoded(chain, symbols.tolist())[which]
    try:
        known = dict.fromkeys(flat)
    except TypeError:
        if all(_is_sequence(item) and len(item) == 1 for item in flat):
            return _positions(chain, [item[0] for item in flat])
        raise ModelError("Each observation of this model is one symbol, but the data hold lists of them.") from None
    codes = dict(zip(known, _encoded(chain, list(known)).tolist(), strict=True))
    # A NaN that an array hands out is a new object each time, and equal to no key.
    return np.fromiter((codes.get(symbol, MISSING) for symbol in flat), np.int32, len(flat))


def _encoded(chain: Chain, symbols: list[Any]) -> np.ndarray:
    labels = chain.symbol_labels
    texts = set(map(str, labels))
    whole = [isinstance(x, bool | np.bool_) or (isinstance(x, float | np.floating) and x.is_integer()) for x in symbols]
    symbols = [int(x) if is_whole and str(x) not in texts else x for x, is_whole in zip(symbols, whole, strict=True)]
    try:
        return np.array(encode(chain.symbols, len(labels), symbols), dtype=np.int32)
    except ModelError as error:
        unlabelled = f" Its symbols are 0 to {len(labels) - 1}: give it symbols, to match other labels."
        raise ModelError(f"{error}{'' if chain.symbols else unlabelled} Write None for a missing one.") from None


def _numbers(chain: Chain, flat: Any) -> np.ndarray:
    width = _width(chain)
    if width > 1 and getattr(flat, "ndim", 1) == 1:
        flat = [row if _is_sequence(row) or (row is not None and row == row) else [math.nan] * width for row in flat]
    try:
        rows = np.asarray(flat, dtype=float).reshape(len(flat), width)
    except (TypeError, ValueError):
        raise ModelError(f"Each observation of this model is {count(width, 'number')}, or None if missing.") from None
    if (np.abs(rows) > 1e100).any():
        raise ModelError("The data hold an infinite value, or one above 1e100. Write None or NaN for a missing one.")
    counts = rows[:, [kind == "count" for kind in chain.steps[0].laws[0].coordinates]]
    if (wrong := (counts < 0) | (counts > np.floor(counts))).any():
        raise ModelError(f"The model emits counts, but the data hold {counts[wrong][0]:g}.")
    return rows


def _vector(name: str, given: Any, size: int) -> np.ndarray:
    try:
        vector = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise ModelError(f"{name} must be numbers, one for each sequence.") from None
    if vector.ndim > 1 or vector.size != size:
        raise ModelError(f"{name} has {count(vector.size, 'number')} for {count(size, 'sequence')}.")
    return vector.reshape(size)


def _weights(given: Any, size: int) -> np.ndarray:
    weights = np.ones(size) if given is None else _vector("weights", given, size)
    if not ((weights >= 0) & (weights < 1e18)).all():
        raise ModelError("weights count how often each sequence was seen: they must be from 0 to 1e18.")
    return weights


def _cohorts(model: Model, given: Any, lengths: np.ndarray) -> np.ndarray:
    chains = model.cohorts
    if given is not None:
        cohorts = _vector("cohorts", given, len(lengths))
        if not np.isin(cohorts, range(len(chains))).all():
            raise ModelError(f"cohorts must give each sequence's position among the cohorts, 0 to {len(chains) - 1}.")
        return cohorts.astype(int)
    if len(chains) == 1:
        return np.zeros(len(lengths), dtype=int)
    by_length = {chain.length: k for k, chain in enumerate(chains)}
    if len(by_length) < len(chains) or not set(lengths.tolist()) <= by_length.keys():
        raise ModelError("The lengths of the sequences do not tell their cohorts. Give cohorts, one for each sequence.")
    return np.array([by_length[length] for length in lengths.tolist()])


def _times(model: Model, given: Any, size: int) -> Sequence[Any]:
    if given is None:
        return [None] * size
    if not any(chain.continuous_time for chain in model.cohorts):
        raise ModelError("times go with a model that has rates.")
    times = _plain(given, "times")
    if not len(times) or not (times[0] is None or _is_sequence(times[0])):
        return [times] * size
    if len(times) != size:
        raise ModelError(f"times has {count(len(times), 'list')} for {count(size, 'sequence')}.")
    return times
