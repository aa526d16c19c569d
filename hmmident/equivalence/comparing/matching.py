"""Whether one system is another with its states renamed."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from hmmident.equivalence.comparing.float_maps import side_by_side
from hmmident.equivalence.systems.measured import Measured
from hmmident.equivalence.systems.partitions import by_emission, features, future_signatures, refine, split
from hmmident.equivalence.systems.residues import images
from hmmident.models.system import System

_DEAD_ENDS = 200


def exact_relabelling(first: System, second: System, rng: np.random.Generator) -> tuple[int, ...] | None:
    one, other = next(images([first, second], rng))
    stationary = first.initial is None and second.initial is None
    start = None if stationary else np.concatenate([one.start, other.start])
    for order in _matchings(side_by_side(one, other, start), None):
        renamed = second.restricted(order)
        factored = first.emission is not None and second.emission is not None
        parts = (["matrices", "emission"] if factored else ["joint"]) + ([] if stationary else ["start"])
        if all(np.all(getattr(first, part) == getattr(renamed, part)) for part in parts):
            return tuple(order.tolist())
    return None


def float_relabelling(first: Measured, second: Measured) -> tuple[int, ...] | None:
    start = np.concatenate([first.system.start, second.system.start])
    highest = start + np.concatenate([first.start_error, second.start_error])
    both, upper = side_by_side(first.system, second.system, start), side_by_side(first.upper, second.upper, highest)
    return next((tuple(order.tolist()) for order in _matchings(both, upper)), None)


def _transposed(system: System) -> System:
    return replace(system, matrices=system.matrices.swapaxes(-1, -2))


def _matchings(both: System, upper: System | None) -> Iterator[np.ndarray]:
    """Colour refinement on moves out of and into each state; where states stay alike, try pairing them.

    With every state paired, the signatures are the entries themselves, so each result is a relabelling.
    """
    size, labels = both.size // 2, by_emission(both, upper)
    if both.initial is not None:
        labels = split(labels, *features(both.initial[:, None], upper and upper.start[:, None]))
    ahead, behind = future_signatures(both, upper), future_signatures(_transposed(both), upper and _transposed(upper))
    stack, dead_ends = [iter([labels])], 0
    while stack and dead_ends < _DEAD_ENDS:
        if (trial := next(stack[-1], None)) is None:
            stack.pop()
            continue
        labels = refine(trial, lambda blocks: chain(ahead(blocks), behind(blocks)))
        counts = np.bincount(labels[:size], minlength=labels.max() + 1)
        if (2 * counts != np.bincount(labels)).any():
            dead_ends += 1
        elif counts.max() == 1:
            yield np.argsort(labels[size:])[labels[:size]]
        else:
            stack.append(_pairings(labels, np.flatnonzero(labels == counts.argmax())))


def _pairings(labels: np.ndarray, block: np.ndarray) -> Iterator[np.ndarray]:
    for partner in block[len(block) // 2 :]:
        trial = labels.copy()
        trial[[block[0], partner]] = labels.max() + 1
        yield trial
