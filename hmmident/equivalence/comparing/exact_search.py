"""Equivalence of two exact systems: a shortest separating word, or an invariant subspace on which they agree."""

from contextlib import suppress
from itertools import cycle
from typing import NamedTuple

import numpy as np

from hmmident.algebra.budget import TimeLimitError
from hmmident.algebra.rational import QQ
from hmmident.algebra.span import InvariantSpan
from hmmident.equivalence.systems.certificates import DirectSum, Side, Subspace, is_balanced
from hmmident.equivalence.systems.residues import FAILURE_PROBABILITY, Prover, chance_of_missed_word, images, span_of
from hmmident.models.system import System

_SIDES: tuple[Side, ...] = ("observable", "reachable")


class Finding(NamedTuple):
    """What a search found: ``letters`` after ``delay`` steps for a "no", or a ``subspace`` for a "yes"."""

    equivalent: bool | None
    letters: list[int] | None = None
    delay: int = 0
    subspace: Subspace | None = None
    failure_probability: float | None = None
    difference: float | None = None


def _separating_word(pair: DirectSum, span: InvariantSpan, longest: float) -> list[int] | None:
    for length, level in enumerate(span):
        one, other = pair.sides("observable", level.vectors)
        if len(differing := np.flatnonzero(one.residues != other.residues)):
            return span.word(length, int(differing[0]))
        if length >= longest:
            break
    return None


def exact_search(first: System, second: System, rng: np.random.Generator) -> Finding:
    """Probabilities that differ modulo a prime differ, so a "no" is certain; that no shorter word exists holds within
    ``failure_probability``. A "yes" is certain when it has a subspace. Only with parameters may it lack one."""
    pair, word, draws = DirectSum(first, second), None, 0
    prover = Prover(pair)
    for side, image in zip(cycle(_SIDES), images([first, second], rng), strict=False):
        residues = DirectSum(*image)
        side = side if word is None and first.field is QQ else "observable"
        span = span_of(residues, side)
        if side == "observable":
            word = _separating_word(residues, span, np.inf if word is None else len(word) - 1) or word
            draws += 1
        with suppress(TimeLimitError):
            if word is None and (space := prover.offer(side, span)) and is_balanced(pair, space):
                return Finding(True, subspace=space, failure_probability=0.0)
        if word is None and first.field is QQ:
            continue
        # Only one word must not be missed: a shortest that separates, which is shorter than the number of states.
        length = pair.size if word is None else len(word) - 1
        chance = chance_of_missed_word([first, second], length) ** draws if length else 0.0
        if chance <= FAILURE_PROBABILITY:
            return Finding(word is None, word, failure_probability=chance)
    raise AssertionError("there are always more primes")
