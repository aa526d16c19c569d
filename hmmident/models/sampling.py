"""Drawing sequences from a model."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from hmmident.algebra.floating import RR
from hmmident.errors import ModelError
from hmmident.models.blocks import as_rows
from hmmident.models.chain import Chain, Step
from hmmident.models.densities import draw_each
from hmmident.models.entries import is_listed
from hmmident.models.keys import Labels
from hmmident.models.laws import whole_number
from hmmident.models.words import gaps, transition_over

MAX_SYMBOLS = 10**9
_CHUNK = 1 << 16


def sample(
    chain: Chain, length: int | None, sequences: int | None, times: Sequence[float] | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Observations and hidden states, each with a row for every sequence unless ``sequences`` is ``None``."""
    if times is not None and not is_listed(times):
        raise ModelError("times must be a list of numbers, one for each observation.")
    if length is None:
        length = chain.length if times is None else len(times)
    if length is None:
        raise ModelError("Give the length of the sequence to draw.")
    length = whole_number("length", length, 1, chain.length or MAX_SYMBOLS)
    count = whole_number("sequences", 1 if sequences is None else sequences, 1, MAX_SYMBOLS // length)
    spans = gaps(chain, times, length) if chain.continuous_time or times is not None else None
    states = _pick(_cumulative(chain.start(RR)[None]), np.zeros(count, dtype=int), rng)
    if chain.time_varying or spans is not None or count > 64:
        outcomes = _walk_together(chain, states, length, spans, rng)
    else:
        table = _cumulative(_moves(chain, chain.steps[0])).tolist()
        outcomes = np.array([_walk(table, int(state), length, rng) for state in states])
    hidden = outcomes if spans is not None else np.column_stack([states, outcomes[:, :-1] % chain.size])
    if chain.steps[0].joint:
        observed = outcomes // chain.size
    elif chain.time_varying:
        observed = np.stack([_emit(chain.step(t), hidden[:, t], rng) for t in range(length)], axis=1)
    else:
        flat = _emit(chain.steps[0], hidden.ravel(), rng)
        observed = flat.reshape(count, length, *flat.shape[1:])
    observed, hidden = _labelled(observed, chain.symbols), _labelled(hidden, chain.states)
    return (observed[0], hidden[0]) if sequences is None else (observed, hidden)


def _labelled(positions: np.ndarray, labels: Labels | None) -> np.ndarray:
    return positions if labels is None else np.array(labels)[positions]


def _moves(chain: Chain, step: Step) -> np.ndarray:
    """Rows over the next state; for Y-indexed matrices, over the symbol and the next state."""
    return as_rows(step.joint.array(RR)) if step.joint else step.moves(RR, chain.size)


def _cumulative(rows: np.ndarray) -> np.ndarray:
    sums = rows.cumsum(axis=1)
    return sums / sums[:, -1:]


def _pick(cumulative: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A draw from each of the given rows, by bisection on all of them at once."""
    uniforms, width = rng.random(len(rows)), cumulative.shape[1]
    below = np.zeros(len(rows), dtype=int)
    for bit in reversed(range((width - 1).bit_length())):
        probe = np.minimum(below + (1 << bit), width)
        below = np.where(cumulative[rows, probe - 1] <= uniforms, probe, below)
    return below


def _walk(table: list[list[float]], state: int, length: int, rng: np.random.Generator) -> np.ndarray:
    rows = table * (len(table[0]) // len(table))
    outcomes = np.empty(length, dtype=int)
    for first in range(0, length, _CHUNK):
        uniforms = rng.random(min(_CHUNK, length - first)).tolist()
        outcomes[first : first + _CHUNK] = [state := bisect_right(rows[state], u) for u in uniforms]
    return outcomes


def _walk_together(chain: Chain, states: np.ndarray, length: int, spans: Any, rng: np.random.Generator) -> np.ndarray:
    outcomes = np.empty((len(states), length), dtype=int)
    for time in range(length):
        if not time or chain.time_varying or (spans is not None and spans[time] != spans[time - 1]):
            moves = _moves(chain, chain.step(time))
            cumulative = _cumulative(moves if spans is None else transition_over(moves, spans[time]))
        outcomes[:, time] = _pick(cumulative, states, rng)
        states = outcomes[:, time] % chain.size
    return outcomes


def _emit(step: Step, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if step.emission:
        return _pick(_cumulative(step.emission.array(RR)), states, rng)
    observations = draw_each(step.laws, states, rng)
    return observations[:, 0] if observations.shape[1] == 1 else observations
