"""Shorter data with the same likelihood: repeated sequences become weights, and frequent words become letters."""

from typing import NamedTuple

import numpy as np

_ROUNDS = 6
"""Each at most doubles the length of a word. The rows of much longer products could underflow."""

_WORD_FLOATS = 1 << 20
"""The most entries of all the words' matrices. More would not stay in the cache, and save nothing."""

_SHORT = 64
_WORTH_COMPRESSING = 1000


class Coded(NamedTuple):
    """Sequences of letter codes, end to end."""

    codes: np.ndarray
    lengths: np.ndarray
    weights: np.ndarray

    def occurrences(self, letters: int) -> np.ndarray:
        """The weighted number of uses of each letter."""
        if (self.weights == self.weights[0]).all():
            # In pieces, as bincount makes a copy in 64 bits.
            pieces = np.array_split(self.codes, 1 + len(self.codes) // max(1 << 20, letters))
            return self.weights[0] * np.sum([np.bincount(piece, minlength=letters) for piece in pieces], axis=0)
        return np.bincount(self.codes, np.repeat(self.weights, self.lengths), letters)


def distinct(keys: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """``np.unique`` with the inverse, for whole numbers below ``limit``; without sorting where they are dense."""
    if limit > 4 * len(keys) + 1024:
        found, which = np.unique(keys, return_inverse=True)
        return found, which.astype(np.int32)
    present = np.zeros(limit, dtype=bool)
    present[keys] = True
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[keys]


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of a matrix, bit for bit, and the position of each row among them."""
    rows = np.ascontiguousarray(rows)
    keys = rows.view(f"V{rows.itemsize * rows.shape[1]}" if rows.shape[1] > 1 else f"i{rows.itemsize}").ravel()
    found, which = np.unique(keys, return_inverse=True)
    return found.view(rows.dtype).reshape(-1, rows.shape[1]), which


def without_repeats(data: Coded) -> Coded:
    """Short sequences once each, with their weights added up."""
    short = data.lengths <= _SHORT
    if short.sum() < 32:
        return data
    firsts = np.cumsum(data.lengths) - data.lengths
    parts = [Coded(data.codes[np.repeat(~short, data.lengths)], data.lengths[~short], data.weights[~short])]
    for length in np.unique(data.lengths[short]).tolist():
        alike = data.lengths == length
        rows, which = distinct_rows(data.codes[firsts[alike, None] + np.arange(length)])
        parts.append(Coded(rows.ravel(), np.full(len(rows), length), np.bincount(which, data.weights[alike])))
    return Coded(*map(np.concatenate, zip(*parts, strict=True)))


def with_words(data: Coded, letters: int, states: int) -> tuple[Coded, np.ndarray, np.ndarray]:
    """The data with new letters for frequent pairs; the two letters of each; and its weighted number of uses.

    A word costs one product of matrices, and saves a product with a vector wherever it stands.

    >>> data, pairs, uses = with_words(Coded(np.tile([0, 1], 600), np.array([1200]), np.ones(1)), 2, 2)
    >>> len(data.codes), pairs.tolist(), uses.tolist()
    (600, [[0, 1]], [600.0])
    """
    pairs, uses = [np.zeros((0, 2), dtype=int)], [np.zeros(0)]
    for _ in range(_ROUNDS):
        if len(data.codes) < _WORTH_COMPRESSING or 4 * letters > len(data.codes):
            break
        before, room = len(data.codes), _WORD_FLOATS // states**2 - sum(map(len, pairs))
        data, merged = _merged(data, letters, max(8, 2 * states), room)
        pairs.append(merged)
        uses.append(data.occurrences(letters + len(merged))[letters:])
        letters += len(merged)
        if len(data.codes) > 0.9 * before or len(merged) > room // 2:
            break
    return data, np.concatenate(pairs), np.concatenate(uses)


def _merged(data: Coded, letters: int, frequent: int, most: int) -> tuple[Coded, np.ndarray]:
    """One round: join the letters at places 2k and 2k + 1 where that pair is frequent and within one sequence."""
    half, ends = len(data.codes) // 2, np.cumsum(data.lengths)
    keys = data.codes[: 2 * half : 2].astype(np.int64) * letters + data.codes[1 : 2 * half : 2]
    keys[ends[(ends % 2 == 1) & (ends < 2 * half)] // 2] = letters**2
    found, which = distinct(keys, letters**2 + 1)
    del keys
    counts = np.bincount(which) * (found < letters**2)
    chosen = counts >= (frequent if len(counts) <= most else max(frequent, np.sort(counts)[-most - 1] + 1))
    joined = chosen[which]
    codes, kept = data.codes.copy(), np.ones(len(data.codes), dtype=bool)
    np.copyto(codes[: 2 * half : 2], (letters - 1 + np.cumsum(chosen, dtype=np.int32))[which], where=joined)
    kept[1 : 2 * half : 2] = ~joined
    lengths = np.add.reduceat(kept, ends - data.lengths, dtype=np.int32).astype(int)
    return Coded(codes[kept], lengths, data.weights), np.column_stack(np.divmod(found[chosen], letters))
