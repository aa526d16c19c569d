"""Equivalence of two floating-point systems.

A "no" is a word whose two probabilities stay apart however the entries move within their errors. Nothing is subtracted
in computing them, so this sees rare events as well as common ones. A "yes" is an invariant subspace of the two systems
together, on which they agree to within those errors. With neither, the question is undecided.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmident.algebra.span import Level
from hmmident.equivalence.comparing.exact_search import Finding
from hmmident.equivalence.comparing.float_maps import by_futures, by_pasts, by_spans
from hmmident.equivalence.systems.certificates import DirectSum, Subspace
from hmmident.equivalence.systems.measured import Measured, error_of
from hmmident.models.system import System

_SHORT_WORDS = 256
_LONGEST_DELAY_BITS = 80
_UNDERFLOW = 1e-290
_BATCH_ENTRIES = 1 << 19


class Starts(NamedTuple):
    """The law of the state after each of ``delays``, with errors."""

    delays: list[int]
    laws: np.ndarray
    errors: np.ndarray


def plain_start(measured: Measured) -> Starts:
    return Starts([0], measured.system.start[None], measured.start_error[None])


def delayed_starts(measured: Measured, bits: int) -> Starts:
    """The start, and the laws after 1, 2, 4... steps: a slow chain shows its last states only then."""
    laws, errors = [measured.system.start], [measured.start_error]
    if measured.system.initial is not None:
        starts, powers = (np.array([getattr(c, part) for c in measured.copies]) for part in ("start", "transition"))
        for _ in range(bits):
            rows = (starts[:, None] @ powers)[:, 0]
            laws.append(rows[0])
            errors.append(error_of(list(rows)) + measured.start_error @ powers[0])
            # Without the rescaling, rounding would double with each squaring and grow into a false difference.
            previous, powers = powers, powers @ powers
            powers /= powers.sum(axis=2, keepdims=True)
            powers[powers < 1e-150] = 0
            if (np.abs(powers - previous) <= 1e-12 * powers).all():
                break
    # Once the powers have settled, later laws equal the last.
    last = np.minimum(np.arange(bits + 1), len(laws) - 1)
    return Starts([0, *(1 << k for k in range(bits))], np.array(laws)[last], np.array(errors)[last])


class Enclosures:
    """The columns ``M[w] @ 1`` of a set of words: at the low end of the errors, as given, and at the high end."""

    def __init__(self, measured: Measured, starts: Starts) -> None:
        self.systems, self.starts = (measured.lower, measured.system, measured.upper), starts
        self.columns = np.ones((3, 1, measured.system.size))
        self._laws = np.array([np.maximum(starts.laws - starts.errors, 0), starts.laws, starts.laws + starts.errors])

    def prepended(self, letters: slice | list[int]) -> np.ndarray:
        """The columns of the words with each of ``letters`` in front, letter by letter."""
        images = [system.backward(rows, letters) for system, rows in zip(self.systems, self.columns, strict=True)]
        return np.array(images).reshape(3, -1, self.columns.shape[2])

    def probabilities(self, columns: np.ndarray) -> np.ndarray:
        """Low, given and high; by start; by word."""
        return self._laws @ columns.swapaxes(1, 2)


def margins(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far two enclosures of probabilities lie apart, relatively; not positive where they overlap."""
    apart = np.maximum(first[0] - second[2], second[0] - first[2]) - _UNDERFLOW
    return apart / np.maximum(np.maximum(first[1], second[1]), _UNDERFLOW)


def _try_words(pair: list[Enclosures], levels: Iterator[tuple[np.ndarray, np.ndarray]]) -> Finding:
    """Try a tree of words, given as (letters, parents) by level, and each of its words with every letter in front."""
    words: list[list[int]] = [[]]
    letters, largest = pair[0].systems[0].letters, 0.0
    while True:
        level = next(levels, None)
        batch, kept = max(1, _BATCH_ENTRIES // pair[0].columns[0].size), []
        for first in range(0, letters, batch):
            columns = [each.prepended(slice(first, first + batch)) for each in pair]
            one, other = (each.probabilities(own) for each, own in zip(pair, columns, strict=True))
            largest = max(largest, float(np.abs(one[1] - other[1]).max()))
            if (margin := margins(one, other)).max() > 0:
                start = int((margin.max(axis=1) > margin.max() / 10).argmax())
                letter, parent = divmod(first * len(words) + int(margin[start].argmax()), len(words))
                return Finding(False, [letter, *words[parent]], pair[0].starts.delays[start], difference=largest)
            if level is not None:
                places = (level[0] - first) * len(words) + level[1]
                kept.append([own[:, places[(places >= 0) & (places < own.shape[1])]] for own in columns])
        if level is None:
            return Finding(None, difference=largest)
        words = [[letter, *words[parent]] for letter, parent in zip(*(part.tolist() for part in level), strict=True)]
        for each, own in zip(pair, zip(*kept, strict=True), strict=True):
            each.columns = np.concatenate(own, axis=1)


def _all_short_words(letters: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    count = 1
    while letters > 1 and count * letters**2 <= _SHORT_WORDS:
        yield np.divmod(np.arange(count * letters), count)
        count *= letters


def short_words(first: Measured, second: Measured) -> Finding:
    """Try every word up to a length at which there are about ``_SHORT_WORDS``."""
    pair = [Enclosures(each, plain_start(each)) for each in (first, second)]
    return _try_words(pair, _all_short_words(first.system.letters))


def _basis_words(first: System, second: System) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Words that span O for the floats' exact binary values. Pivoting in floats would miss rare states."""
    from hmmident.equivalence.systems.residues import images, span_of

    levels: Iterator[Level] = iter(
        span_of(DirectSum(*next(images([first, second], np.random.default_rng(0)))), "observable")
    )
    next(levels)
    return ((level.letters, level.parents) for level in levels)


def _letters_differ(first: System, second: System) -> bool:
    """Whether the first symbol's law differs by more than rounding: only then is it worth enclosing at once."""
    one, other = ((s.matrices.sum(axis=2) if s.emission is None else s.emission.T) @ s.start for s in (first, second))
    return bool(np.abs(one - other).max() > 1e-14)


def _stages(first: Measured, second: Measured) -> Iterator[Finding | Subspace | None]:
    """From cheap to costly. The general map comes last: its residual is blind to what is rare or late."""
    both = (first, second)
    if _letters_differ(first.system, second.system):
        yield _try_words([Enclosures(each, plain_start(each)) for each in both], iter(()))
    yield by_futures(first, second)
    yield short_words(first, second)
    yield by_pasts(first, second)
    bits = 0 if first.system.initial is None and second.system.initial is None else _LONGEST_DELAY_BITS
    enclosures = [Enclosures(each, delayed_starts(each, bits)) for each in both]
    yield _try_words(enclosures, _basis_words(first.system, second.system))
    yield by_spans(first, second)


def float_search(first: Measured, second: Measured) -> Finding:
    difference = 0.0
    for found in _stages(first, second):
        if isinstance(found, Subspace):
            return Finding(True, subspace=found, difference=difference)
        if found is not None:
            difference = max(difference, found.difference or 0.0)
            if found.equivalent is False:
                return found._replace(difference=difference)
    return Finding(None, difference=difference)


def separates(first: Measured, second: Measured, letters: list[int], delay: int) -> bool:
    """Whether one word's two probabilities stay apart within the errors."""
    probabilities = []
    for measured in (first, second):
        enclosures = Enclosures(measured, delayed_starts(measured, delay.bit_length()))
        for letter in reversed(letters):
            enclosures.columns = enclosures.prepended([letter])
        probabilities.append(enclosures.probabilities(enclosures.columns)[:, -1])
    return bool(margins(*probabilities) > 0)
