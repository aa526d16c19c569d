"""Random values for the parameters of models, at which numbers can check what rational functions say."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

import numpy as np

from hmmident.errors import ModelError
from hmmident.models.model import Model

_WIDTHS = [2.0**-k for k in range(10)] * 4 + [sign * 4.0**k for k in range(8) for sign in (1, -1)] * 3
"""Of the ranges to draw from: those that suit probabilities come first."""

_FAR_FACTORS = (-1, 7, -7, 1000, -1000)


class Trial(NamedTuple):
    values: dict[str, Fraction]
    points: list[Model]
    """The models at those values."""


def is_faithful(models: Sequence[Model]) -> bool:
    """Whether a rational function of the entries that is not zero is so in truth.

    Rounded numbers, and identities between exp, log and sqrt, can hide a zero.
    """
    entries = (entry for model in models for block in model.at().blocks for entry in block.expressions.values())
    return all(model.at().exact for model in models) and all(entry.is_rational for entry in entries)


def _valid(models: Sequence[Model], values: dict[str, Fraction]) -> Trial | None:
    try:
        return Trial(values, [model.at({key: values[key] for key in model.parameters}) for model in models])
    except ModelError:
        return None


def _drawn(lowest: float, highest: float, width: float, rng: np.random.Generator) -> Fraction:
    if highest - lowest < math.inf:
        base, width = lowest, (highest - lowest) * min(abs(width), 1)
    elif lowest > -math.inf or highest < math.inf:
        base, width = (lowest, abs(width)) if lowest > -math.inf else (highest, -abs(width))
    else:
        base = 0.0
    return Fraction(f"{base:.12g}") + Fraction(f"{width * rng.uniform(0.05, 0.95):.3g}")


def trials(models: Sequence[Model], count: int, rng: np.random.Generator) -> Iterator[Trial]:
    """Up to ``count`` random values that make all the models valid; then more, on other branches of square roots."""
    models = [model.at() for model in models]
    keys = dict.fromkeys(key for model in models for key in model.parameters)
    bounds = {key: ends for model in models for key, ends in model.bounds.items()}
    draws = ({k: _drawn(*bounds.get(k, (-math.inf, math.inf)), width, rng) for k in keys} for width in _WIDTHS)
    last = None
    for last in islice(filter(None, (_valid(models, values) for values in draws)), count):
        yield last
    if last is not None:
        far = (last.values | {key: last.values[key] * f} for key in _under_roots(models) for f in _FAR_FACTORS)
        yield from filter(None, (_valid(models, values) for values in far))


def _under_roots(models: Sequence[Model]) -> list[str]:
    entries = {entry: None for model in models for block in model.blocks for entry in block.written.values()}
    roots = (node for entry in entries for node in entry.nodes() if node.kind == "sqrt")
    return list(dict.fromkeys(key for root in roots for key in root.names))
