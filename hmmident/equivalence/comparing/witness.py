"""From a separating word in letters to one that the models themselves can be asked about."""

from collections.abc import Iterator

import numpy as np

from hmmident.algebra.floating import RR
from hmmident.equivalence.systems.linearize import Linearized, categorical_laws
from hmmident.models.chain import Chain
from hmmident.models.densities import draw, log_density
from hmmident.models.laws import Law
from hmmident.models.words import Word, float_power

_DRAWS = 8
_SMALL_COUNTS = 128
_PLAUSIBLE = 15.0
"""Observations within this of the largest log density are preferred: those further out may underflow."""


def witness(linear: Linearized, letters: list[int], delay: int) -> tuple[Word, int]:
    """The word and its delay, for two chains. With emission laws or rates, the chains must have numbers."""
    if linear.symbols is None:
        word = Word(_observations(linear, letters, delay))
    else:
        word = Word(linear.symbols[letter] for letter in letters)
        word.positions = tuple(letters) if linear.by_position else None
    if linear.speed is None:
        return word, delay
    best = max(_timings(len(word), delay, float(linear.speed)), key=lambda times: _contrast(linear.chains, word, times))
    word.times = tuple(best.tolist())
    return word, 0


def _timings(length: int, delay: int, speed: float) -> Iterator[np.ndarray]:
    """The probabilities are analytic in the times, and differ somewhere if those of the uniformized chains do."""
    rng = np.random.default_rng(0)
    for first in {0.0, delay / speed}:
        for exponent in range(-2, 41, 2):
            gap = 2.0**exponent / speed
            yield first + gap * np.arange(length)
            yield first + gap * rng.integers(1, 8, length).cumsum()


def _contrast(chains: list[Chain], word: Word, times: np.ndarray) -> float:
    one, other = (chain.log_probability(word, times=times.tolist()) for chain in chains)
    return 0.0 if one == other else float(f"{-np.expm1(-abs(one - other)):.1g}")


def _observations(linear: Linearized, letters: list[int], delay: int) -> list[object]:
    """Replace one letter after another by the observation that keeps the two densities furthest apart.

    A letter is a combination of the densities' values, so if it separates the chains then some observation does.
    """
    systems, rng = [system.to(RR) for system in linear.systems], np.random.default_rng(0)
    word: list[object] = []
    laws = [_state_laws(chain, system.size) for chain, system in zip(linear.chains, systems, strict=True)]
    rows = [float_power(system.transition, delay, system.start) for system in systems]
    for time in range(len(letters)):
        active = [np.flatnonzero(row > 0) for row in rows]
        sources = [own[state] for own, states in zip(laws, active, strict=True) for state in states]
        candidates = _candidates(sources, rng)
        logs = [
            np.array([log_density(own[k], candidates) for k in ks]).reshape(len(ks), len(candidates)).T
            for own, ks in zip(laws, active, strict=True)
        ]
        scale = np.maximum(np.concatenate(logs, axis=1).max(axis=1, keepdims=True), -1e300)
        onward = [
            np.exp(log - scale) * row[states] @ system.transition[states]
            for log, row, states, system in zip(logs, rows, active, systems, strict=True)
        ]
        one, other = (own @ system.future(letters[time + 1 :]) for own, system in zip(onward, systems, strict=True))
        # Among contrasts that are about as good, take the most likely observation, and the one with fewest digits.
        contrast = np.abs(one - other) / np.maximum(one + other, 1e-300)
        likelihood = scale[:, 0] + np.log(np.maximum(one + other, 1e-300))
        if (plausible := contrast * (likelihood > likelihood.max() - _PLAUSIBLE)).max() > 1e-9 * contrast.max():
            contrast = plausible
        best = int(np.where(contrast >= contrast.max() / 2, likelihood.round(), -np.inf).argmax())
        total = max(own[best].sum() for own in onward)
        rows = [own[best] / total for own in onward]
        kinds = sources[0].coordinates
        values = [int(x) if kind == "count" else float(x) for x, kind in zip(candidates[best], kinds, strict=True)]
        word.append(values[0] if len(values) == 1 else tuple(values))
    return word


def _candidates(laws: list[Law], rng: np.random.Generator) -> np.ndarray:
    """Draws from each law, short decimals first; and, since no draw shows a rare count, one draw with small counts."""
    draws = np.concatenate([draw(law, _DRAWS, rng) for law in laws]).astype(float)
    with np.errstate(over="ignore"):
        rounded = [np.where(np.abs(draws) < 1e15, draws.round(digits), draws) for digits in (1, 4)]
    counts = [k for k, kind in enumerate(laws[0].coordinates) if kind == "count"]
    smallest = np.arange(max(2, _SMALL_COUNTS // max(1, len(counts))))[:, None]
    varied = [np.where(np.arange(draws.shape[1]) == k, smallest, rounded[1][0]) for k in counts]
    return np.concatenate([*rounded, draws, *varied])


def _state_laws(chain: Chain, size: int) -> list[Law]:
    """The law of each state of the chain's system, which may be unrolled in time."""
    steps = [step.laws or categorical_laws(chain, step) for step in chain.steps]
    return [steps[min(state // chain.size, len(steps) - 1)][state % chain.size] for state in range(size)]
