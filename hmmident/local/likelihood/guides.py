"""How to simulate a chain with tiny probabilities: in short sequences, drawn from a guide that makes them common.

A rare event can carry all of an information or a divergence, so a plain simulation that misses it is wrong, and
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


class Follower(NamedTuple):
    """A chain that filters what is drawn."""

    filters: Filters
    start: np.ndarray
    places: np.ndarray | None = None
    """Of the drawn symbols in its own alphabet."""


class Walk:
    """Sequences drawn step by step, with their likelihood ``ratios`` of the chain to its guide."""

    def __init__(self, plan: Plan, count: int, rng: np.random.Generator) -> None:
        self.plan, self.rng, self.ratios = plan, rng, np.ones(count)
        self.laws = np.repeat(plan.start, count, axis=2)
        self._leading = np.repeat(plan.guide[1], count, axis=2) if plan.guide else self.laws

    def step(self, time: int) -> tuple[np.ndarray, np.ndarray]:
        """The next observations, and the dual logarithms of the chain's predictions of them."""
        filters, guide = self.plan.filters, self.plan.guide
        seen = guide[0].draw(self._leading, time, self.rng) if guide else filters.draw(self.laws, time, self.rng)
        self.laws, logs = filters.advanced(self.laws, time, seen)
        if guide:
            self._leading, guided = guide[0].advanced(self._leading, time, seen)
            self.ratios = self.ratios * np.exp(logs[0] - guided[0])
        return seen, logs


def plan(filters: Filters, start: np.ndarray, length: int | None, rng: np.random.Generator, *others: Follower) -> Plan:
    """``others`` filter the same sequences, so these must last until they too have forgotten their starts."""
    own = Follower(filters, start)
    waits = {each.filters: None if length else _forgetting(own, each, rng) for each in (own, *others)}
    weights = max((schedule(each, length, burn_in) for each, burn_in in waits.items()), key=len)
    memory = 0 if length or waits[filters] else filters.relaxation()
    return Plan(filters, start, weights, guide_of(filters, start, len(weights), length is None), memory)


def _plain(step: Operators) -> Operators:
    emission, moves = (None if part is None else part[..., :1, :] for part in step[:2])
    return Operators(emission, moves, step.laws)


def _forgetting(source: Follower, follower: Follower, rng: np.random.Generator) -> int | None:
    """Steps after which a filter has forgotten its start, if that is well before a slow chain forgets its state."""
    if (most := follower.filters.burn_in()) < 100:
        return None
    (drawing, start), (plain, laws) = (
        (each.with_steps([_plain(each.steps[0])], each.entries), _raised(law[:, :1], 0.1, (0,)))
        for each, law, _ in (source, follower)
    )
    walk = Walk(Plan(drawing, start, np.ones(most), None, 0), _PILOTS, rng)
    laws = np.concatenate([np.repeat(laws, _PILOTS, axis=2), laws * rng.gamma(1, size=(len(laws), 1, _PILOTS))], axis=2)
    for time in range(1, most * 2 // 3):
        seen = walk.step(time)[0]
        seen = seen if follower.places is None else follower.places[seen]
        laws = plain.advanced(laws, time, np.concatenate([seen, seen]))[0]
        own, other = np.split(laws, 2, axis=2)
        if (np.abs(own - other) <= 1e-3 * own + 1e-200).all():
            return time * 3 // 2 + 2 * plain.size
    return None


def guide_of(filters: Filters, start: np.ndarray, length: int, settled: bool) -> tuple[Filters, np.ndarray] | None:
    """The chain with about one rare event in ``length`` steps; ``None`` if that would change little.

    From a ``settled`` start it also lingers in seldom visited states, as only a long stay tells them from noise.
    """
    share = min(0.02, 1 / length)
    seldom = (start[:, 0, 0] > 0) & (start[:, 0, 0] < min(share, 0.1 / filters.size)) & settled
    stays, entries = (1 + 3 * np.diag(seldom))[:, None], filters.entries.copy()
    steps, pairs = [], [(start[:, :1], first := _raised(start[:, :1], 0.1, (0,)))]
    for emission, moves, laws in map(_plain, filters.steps):
        bolder = None if moves is None else _raised(moves * stays, share, (0, 3))
        if bolder is not None and len(bolder) > 1:
            symbols = Operators.of_joint(bolder).emission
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
