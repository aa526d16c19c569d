"""How to simulate a chain with tiny probabilities: in short sequences, drawn from a guide that makes them common.

A score squared is about as large as its event is rare, so a plain simulation that misses the event is wrong, and
cannot tell. Each draw from the guide counts by its likelihood ratio.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hmmident.local.likelihood.filters import Filters, Operators, schedule
from hmmident.models.laws import Law

_PILOTS = 64


class Plan(NamedTuple):
    """What is to be simulated for one cohort."""

    filters: Filters
    start: np.ndarray
    weights: np.ndarray
    """Of each step."""
    guide: tuple[Filters, np.ndarray] | None
    """With its start."""
    memory: float
    """The steps over which the filters may remember their start, if they have not been seen to forget it; or 0."""


def plan(filters: Filters, start: np.ndarray, length: int | None, rng: np.random.Generator) -> Plan:
    burn_in = None if length else _forgetting(filters, start, rng)
    weights = schedule(filters, length, burn_in)
    memory = 0 if length or burn_in else filters.relaxation()
    share = min(0.02, 1 / len(weights))
    seldom = (start[:, 0, 0] < share) & (length is None)
    return Plan(filters, start, weights, _guide(filters, start, share, seldom), memory)


def _plain(step: Operators) -> Operators:
    emission, moves = (None if part is None else part[..., :1, :] for part in step[:2])
    return Operators(emission, moves, step.laws)


def _forgetting(filters: Filters, start: np.ndarray, rng: np.random.Generator) -> int | None:
    """Steps after which a filter has forgotten its start, if that is well before a slow chain forgets its state."""
    if (most := filters.burn_in()) < 100:
        return None
    plain, laws = filters.with_steps([_plain(filters.steps[0])], filters.entries), _raised(start[:, :1], 0.1, (0,))
    laws = np.concatenate([np.repeat(laws, _PILOTS, axis=2), laws * rng.gamma(1, size=(len(laws), 1, _PILOTS))], axis=2)
    for time in range(1, most * 2 // 3):
        seen = plain.draw(laws[:, :, :_PILOTS], time, rng)
        laws = plain.advanced(laws, time, np.concatenate([seen, seen]))[0]
        own, other = np.split(laws, 2, axis=2)
        if (np.abs(own - other) <= 1e-3 * own + 1e-200).all():
            return time * 3 // 2 + 2 * filters.size
    return None


def _guide(filters: Filters, start: np.ndarray, share: float, seldom: np.ndarray) -> tuple[Filters, np.ndarray] | None:
    """The chain with ``share`` of each row for its rare entries; ``None`` if that would change little.

    It also lingers in the states that are ``seldom`` visited, as only a long stay tells them from noise.
    """
    stays, entries = (1 + 3 * np.diag(seldom))[:, None], filters.entries.copy()
    steps, pairs = [], [(start[:, :1], first := _raised(start[:, :1], 0.1, (0,)))]
    for emission, moves, laws in map(_plain, filters.steps):
        bolder = None if moves is None else _raised(moves * stays, share, (0, 3))
        if bolder is not None and len(bolder) > 1:
            symbols = bolder.sum(axis=3).transpose(1, 2, 0)
        else:
            symbols = None if emission is None else _raised(emission, share, (2,))
        steps.append(Operators(symbols, bolder, tuple(_bolder(law, share) for law in laws)))
        pairs += [
            (old, new) for old, new in ((emission, symbols), (moves, bolder)) if old is not None and new is not None
        ]
    for block in (block for step in steps for law in step.laws for block in law.blocks):
        entries[filters.slices[block.name]] = np.ravel(block.numbers)
    changed = entries != filters.entries
    pairs += [(filters.entries[changed], entries[changed]), (np.abs(1 - filters.entries), np.abs(1 - entries))]
    return (filters.with_steps(steps, entries), first) if any((new > 4 * old).any() for old, new in pairs) else None


def _bolder(law: Law, share: float) -> Law:
    """The law with its rare outcomes and components at about ``share``."""
    parameters = {}
    for key, block in law.parameters.items():
        numbers = law.floats(key)
        if block.kind == "probabilities":
            numbers = _raised(numbers, share, (0,))
        elif block.kind == "unit" and 0 < numbers < 1:
            numbers = np.clip(numbers, share / law.trials, 1 - share / law.trials)
        elif law.family == "poisson" and numbers > 0:
            numbers = np.maximum(numbers, share)
        parameters[key] = block.with_numbers(np.asarray(numbers))
    return replace(law, parameters=parameters, parts=tuple(_bolder(part, share / len(law.parts)) for part in law.parts))


def _raised(rows: np.ndarray, share: float, axes: tuple[int, ...]) -> np.ndarray:
    """Laws along ``axes``, whose entries between 0 and ``share`` have at least that much together."""
    rare = (rows > 0) & (rows < share)
    rows = np.maximum(rows, rare * share / np.maximum(rare.sum(axis=axes, keepdims=True), 1))
    return rows / rows.sum(axis=axes, keepdims=True)
