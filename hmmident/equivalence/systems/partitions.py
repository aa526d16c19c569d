"""Partitions of the states, refined until the states of a block behave alike."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from hmmident.algebra.fields import Array
from hmmident.models.system import System

Features = tuple[np.ndarray, np.ndarray]
"""Values with a row for each state, and their errors: floats, or residues with errors of zero."""

_BATCH_ENTRIES = 1 << 22


def features(values: Array, upper: Array | None = None) -> Features:
    if upper is None:
        return values.residues, np.broadcast_to(0, values.shape)
    return values, upper - values


def first_members(labels: np.ndarray) -> np.ndarray:
    """The first state of each block."""
    firsts = np.full(labels.max() + 1, len(labels))
    np.minimum.at(firsts, labels, np.arange(len(labels)))
    return firsts


def indicators(labels: np.ndarray, blocks: np.ndarray | None = None) -> np.ndarray:
    """A row for each block, true on its states."""
    return labels == (np.arange(labels.max() + 1) if blocks is None else blocks)[:, None]


def split(labels: np.ndarray, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Cut blocks until each state is within errors of its block's first, in every column. Old labels stay in use."""
    labels, states = labels.copy(), np.arange(len(labels))
    while True:
        local = labels[states]
        leaders = first_members(local)[local]
        differs = np.abs(values - values[leaders]) > errors + errors[leaders]
        if not differs.any():
            return labels
        column = differs.sum(axis=0).argmax()
        order = np.lexsort((values[:, column], local))
        value, error, block = values[order, column], errors[order, column], local[order]
        same_block = block[1:] == block[:-1]
        cuts = same_block & (value[1:] - value[:-1] > error[1:] + error[:-1])
        if not cuts.any():
            # The values drift in steps smaller than their errors: part the far ones from the first.
            cuts = same_block & np.diff(differs[order, column])
        # The lowest piece of each block keeps its label.
        pieces = cuts.cumsum()
        moved = pieces > np.maximum.accumulate(pieces * ~same_block)
        labels[states[order[1:][moved]]] = labels.max() + pieces[moved]
        unsettled = np.bincount(local, differs.any(axis=1))[local] > 0
        states, values, errors = states[unsettled], values[unsettled], errors[unsettled]


def refine(labels: np.ndarray, signatures: Callable[[np.ndarray], Iterable[Features]]) -> np.ndarray:
    """The coarsest refinement in which ``signatures``, of the indicator rows of blocks, are constant on blocks.

    Blocks are numbered in order of their first states.
    """
    pending = np.arange(labels.max() + 1)
    while len(pending) and labels.max() + 1 < len(labels):
        before = labels
        for values, errors in signatures(indicators(before, pending)):
            labels = split(labels, values, errors)
        changed = labels != before
        pending = np.flatnonzero(np.bincount(np.concatenate([before[changed], labels[changed]])))
    return np.argsort(np.argsort(first_members(labels)))[labels]


def future_signatures(system: System, upper: System | None) -> Callable[[np.ndarray], Iterator[Features]]:
    """For ``refine``: the probability of emitting each letter and moving into each block."""

    def signatures(blocks: np.ndarray) -> Iterator[Features]:
        columns = system.field.array(blocks.T)
        if system.emission is not None:
            yield features(system.matrices @ columns, upper and upper.matrices @ columns)
            return
        batch = max(1, _BATCH_ENTRIES // blocks.size)
        for first in range(0, system.letters, batch):
            parts = (None if s is None else s.matrices[first : first + batch] @ columns for s in (system, upper))
            yield features(*(None if p is None else p.swapaxes(0, 1).reshape(system.size, -1) for p in parts))

    return signatures


def by_emission(system: System, upper: System | None) -> np.ndarray:
    """States with the same row of the emission matrix, if there is one, share a label."""
    labels = np.zeros(system.size, dtype=int)
    return labels if system.emission is None else split(labels, *features(system.emission, upper and upper.emission))


def lumping(system: System, upper: System | None = None) -> np.ndarray:
    """The coarsest partition on which the chain with its symbols is lumpable: each block has one future.

    ``system`` is modular, or floating with ``upper`` at the high end of its errors.
    """
    return refine(by_emission(system, upper), future_signatures(system, upper))


def lumped(system: System, labels: np.ndarray) -> System:
    """The system on the blocks of a lumping."""
    return redirected(system, first_members(labels), system.field.array(indicators(labels).T))


def redirected(system: System, kept: np.ndarray, shares: Array) -> System:
    """The system on the states ``kept``, where what entered state i now enters them in the ``shares[i]``."""
    initial = None if system.initial is None else system.initial @ shares
    emission = None if system.emission is None else system.emission[kept]
    return System(system.field, initial, system.matrices[..., kept, :] @ shares, emission, system.final[kept])
